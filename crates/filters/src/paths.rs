//! Paths as `os.path` treats them, and files on the controller.

use std::fs::Metadata;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use callsheet_bytes::{from_os, to_path};
use callsheet_jinja::call::Builtin;
use callsheet_jinja::{Context, Result, bail, builtins};
use callsheet_value::{Error, List, Str, Value};

pub(crate) const FILTERS: &[Builtin] = builtins![
    "basename" => basename(p),
    "dirname" => dirname(p),
    "splitext" => split_extension(p),
    "path_join" => join(paths),
    "normpath" => normalized(path),
    "commonpath" => common(paths),
    "relpath" => relative(context, path, start = "."),
    "realpath" => real(context, path),
    "expanduser" => expand_user(context, path),
    "expandvars" => expand_variables(context, path),
    "fileglob" => glob(context, pathname),
    "win_basename" => windows_basename(p),
    "win_dirname" => windows_dirname(p),
    "win_splitdrive" => windows_split_drive(p),
];

pub(crate) const TESTS: &[Builtin] = builtins![
    "abs" | "is_abs" => is_absolute(path),
    "exists" => exists(context, path),
    "file" | "is_file" => is_file(context, path),
    "directory" | "is_dir" => is_directory(context, path),
    "link" | "is_link" => is_link(context, path),
    "link_exists" => link_exists(context, path),
    "same_file" | "is_same_file" => is_same_file(context, path, other),
    "mount" | "is_mount" => is_mount(context, path),
    "vaulted_file" => is_vaulted(context, path),
];

const MAX_LINKS: usize = 40;

/// The directory, without its last separators unless it is the root, and the name.
fn halves<'a>(path: &'a str, separators: &[char]) -> (&'a str, &'a str) {
    let (head, tail) = path.split_at(path.rfind(separators).map_or(0, |at| at + 1));
    (Some(head.trim_end_matches(separators)).filter(|head| !head.is_empty()).unwrap_or(head), tail)
}

fn basename(path: Str) -> Value {
    halves(&path, &['/']).1.into()
}

fn dirname(path: Str) -> Value {
    halves(&path, &['/']).0.into()
}

fn split_extension(path: Str) -> Value {
    let name = halves(&path, &['/']).1.trim_start_matches('.');
    let (stem, extension) = path.split_at(path.len() - name.rfind('.').map_or(0, |at| name.len() - at));
    Value::tuple([stem, extension])
}

fn texts(paths: &[Value]) -> Result<Vec<&str>> {
    let texts: Option<Vec<_>> = paths.iter().map(Value::as_str).collect();
    texts.filter(|texts| !texts.is_empty()).ok_or_else(|| Error::new("expected a path, or a list of one or more"))
}

fn join(paths: Value) -> Result<String> {
    if paths.as_list().is_none() && paths.as_str().is_none() {
        bail!("|path_join expects string or sequence, got {} instead.", paths.type_name());
    }
    let joined: PathBuf = texts(paths.one_or_many())?.into_iter().collect();
    Ok(joined.display().to_string())
}

fn parts(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

fn normalized(path: Str) -> String {
    let root = match path.len() - path.trim_start_matches('/').len() {
        slashes @ 0..=2 => &path[..slashes],
        _ => "/",
    };
    let mut kept = Vec::new();
    for part in parts(&path) {
        match kept.last() {
            Some(last) if part == ".." && *last != ".." => drop(kept.pop()),
            None if part == ".." && !root.is_empty() => {}
            _ => kept.push(part),
        }
    }
    if root.is_empty() && kept.is_empty() { ".".into() } else { format!("{root}{}", kept.join("/")) }
}

fn shared_parts(a: &str, b: &str) -> usize {
    parts(a).zip(parts(b)).take_while(|(a, b)| a == b).count()
}

fn common(paths: Value) -> Result<String> {
    let paths = texts(paths.as_list().unwrap_or_default())?;
    let root = if paths[0].starts_with('/') { "/" } else { "" };
    if paths.iter().any(|path| path.starts_with('/') == root.is_empty()) {
        bail!("Can't mix absolute and relative paths");
    }
    let count = paths.iter().map(|path| shared_parts(paths[0], path)).min().unwrap_or(0);
    Ok(format!("{root}{}", parts(paths[0]).take(count).collect::<Vec<_>>().join("/")))
}

fn absolute(context: &dyn Context, path: &str) -> Result<String> {
    if path.starts_with('/') {
        return Ok(path.into());
    }
    context.reads_outside()?;
    Ok(from_os(std::env::current_dir().unwrap_or_default().join(to_path(path))))
}

fn relative(context: &dyn Context, path: Str, start: Str) -> Result<String> {
    if path.is_empty() {
        bail!("no path specified");
    }
    let (path, start) = (normalized(absolute(context, &path)?.into()), normalized(absolute(context, &start)?.into()));
    let shared = shared_parts(&path, &start);
    Ok(normalized(
        parts(&start).skip(shared).map(|_| "..").chain(parts(&path).skip(shared)).collect::<Vec<_>>().join("/").into(),
    ))
}

/// Unlike `canonicalize`, it needs nothing to exist.
fn real(context: &dyn Context, path: Str) -> Result<String> {
    context.reads_outside()?;
    let mut pending: Vec<String> = parts(&absolute(context, &path)?).rev().map(String::from).collect();
    let (mut resolved, mut links) = (PathBuf::from("/"), 0);
    while let Some(part) = pending.pop() {
        match resolved.join(to_path(&part)).read_link() {
            _ if part == ".." => drop(resolved.pop()),
            Ok(target) if links < MAX_LINKS => {
                links += 1;
                resolved.extend(target.is_absolute().then_some("/"));
                pending.extend(parts(&from_os(&target)).rev().map(String::from));
            }
            _ => resolved.push(to_path(&part)),
        }
    }
    Ok(from_os(resolved))
}

fn expand_user(context: &dyn Context, path: Str) -> Result<Value> {
    if !path.starts_with('~') {
        return Ok(path.into());
    }
    context.reads_outside()?;
    Ok(from_os(callsheet_source::expand_home(&path, None)).into())
}

fn expand_variables(context: &dyn Context, path: Str) -> Result<String> {
    context.reads_outside()?;
    Ok(callsheet_source::expand_variables(&path, |name| std::env::var(name).ok()))
}

fn glob(context: &dyn Context, pattern: Str) -> Result<List> {
    context.reads_outside()?;
    let mut found = vec![String::new()];
    for piece in pattern.split_inclusive('/') {
        let part = piece.trim_end_matches('/');
        let matching = |dir: &String| -> Vec<String> {
            if !part.contains(['*', '?', '[']) {
                return vec![format!("{dir}{piece}")];
            }
            let entries = Path::new(".").join(to_path(dir)).read_dir().into_iter().flatten().flatten();
            let names = entries.map(|entry| from_os(entry.file_name()));
            let names = names.filter(|name| {
                callsheet_regex::fnmatch(part, name) && (part.starts_with('.') || !name.starts_with('.'))
            });
            names.map(|name| format!("{dir}{name}{}", &piece[part.len()..])).collect()
        };
        found = found.iter().flat_map(matching).collect();
    }
    Ok(found.into_iter().filter(|path| to_path(path).is_file()).collect())
}

const WINDOWS: [char; 2] = ['/', '\\'];

fn drive(path: &str) -> (&str, &str) {
    let is_share = path.get(..2).is_some_and(|start| start.chars().all(|c| WINDOWS.contains(&c)));
    path.split_at(match path.char_indices().nth(1) {
        _ if is_share => path.match_indices(WINDOWS).nth(3).map_or(path.len(), |(at, _)| at),
        Some((at, ':')) => at + 1,
        _ => 0,
    })
}

fn windows_basename(path: Str) -> Value {
    halves(drive(&path).1, &WINDOWS).1.into()
}

fn windows_dirname(path: Str) -> String {
    let (drive, rest) = drive(&path);
    [drive, halves(rest, &WINDOWS).0].concat()
}

fn windows_split_drive(path: Str) -> Value {
    let (drive, rest) = drive(&path);
    Value::tuple([drive, rest])
}

fn is_absolute(path: Str) -> bool {
    path.starts_with('/')
}

fn outside<'a>(context: &dyn Context, path: &'a Str) -> Result<&'a Path> {
    context.reads_outside().map(|()| Path::new(path.as_str()))
}

fn exists(context: &dyn Context, path: Str) -> Result<bool> {
    Ok(outside(context, &path)?.exists())
}

fn is_file(context: &dyn Context, path: Str) -> Result<bool> {
    Ok(outside(context, &path)?.is_file())
}

fn is_directory(context: &dyn Context, path: Str) -> Result<bool> {
    Ok(outside(context, &path)?.is_dir())
}

fn is_link(context: &dyn Context, path: Str) -> Result<bool> {
    Ok(outside(context, &path)?.is_symlink())
}

fn link_exists(context: &dyn Context, path: Str) -> Result<bool> {
    Ok(outside(context, &path)?.symlink_metadata().is_ok())
}

fn identity(found: Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}

fn is_same_file(context: &dyn Context, a: Str, b: Str) -> Result<bool> {
    let of = |path: &Str| {
        outside(context, path)?.metadata().map(identity).map_err(|error| Error::new(format!("{path}: {error}")))
    };
    Ok(of(&a)? == of(&b)?)
}

fn is_mount(context: &dyn Context, path: Str) -> Result<bool> {
    let path = outside(context, &path)?;
    let both = path.metadata().map(identity).ok().zip(path.join("..").metadata().map(identity).ok());
    Ok(!path.is_symlink() && both.is_some_and(|(own, parent)| own.0 != parent.0 || own == parent))
}

fn is_vaulted(context: &dyn Context, path: Str) -> Result<bool> {
    let mut start = Vec::new();
    let read = std::fs::File::open(outside(context, &path)?).and_then(|file| file.take(64).read_to_end(&mut start));
    read.map(|_| callsheet_vault::is_encrypted(&start))
        .map_err(|error| Error::new(format!("cannot read {path}: {error}")))
}
