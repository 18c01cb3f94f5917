//! Actions that offer the controller's files to a module, which asks only for those it needs.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use callsheet_playbook::split_words;
use callsheet_regex::Regex;
use callsheet_templar::Error;
use callsheet_value::{Dict, Value, dict, json};

use super::Args;
use crate::files::{Offered, source_file, unreadable};
use crate::task::{Call, Plan};

pub(super) fn file_name(path: &Path) -> String {
    callsheet_bytes::from_os(path.file_name().unwrap_or_default())
}

fn mode_of(metadata: &Metadata) -> String {
    format!("0{:03o}", metadata.mode() & 0o7777)
}

pub(super) fn preserve_mode(args: &mut Args, source: &Metadata) {
    if args.get("mode").and_then(Value::as_str) == Some("preserve") {
        args.0.insert("mode", mode_of(source));
    }
}

/// Lets a diff name the source by its path on the controller.
pub(super) fn set_origin(args: &mut Args, dir: Option<&Path>) {
    args.0.extend(dir.map(|dir| ("_origin", callsheet_bytes::from_os(dir))));
}

/// Where a task's source files come from.
struct Sources<'a> {
    call: &'a Call<'a>,
    decrypt: bool,
}

impl<'a> Sources<'a> {
    fn new(call: &'a Call<'a>, args: &mut Args) -> Result<Self, Error> {
        let decrypt = args.flag("decrypt", true)?;
        args.take("decrypt");
        Ok(Self { call, decrypt })
    }

    fn find(&self, name: &str) -> Result<PathBuf, Error> {
        Ok(source_file(self.call, "files", name)?)
    }

    fn offer(&self, path: &Path) -> Result<(Offered, Metadata), Error> {
        let engine = self.call.engine();
        Ok(engine.files.offer(path, self.decrypt.then_some(&*engine.project.loader))?)
    }

    /// Runs `module` with one file on offer.
    fn send(&self, module: &str, mut args: Args, path: &Path) -> Result<Plan, Error> {
        let (offered, metadata) = self.offer(path)?;
        preserve_mode(&mut args, &metadata);
        args.0.extend(dict! { "_offer" => 0, "_original_basename" => file_name(path) }.iter());
        self.call.module(module, args.0, vec![offered])
    }
}

pub(super) fn copy(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let sources = Sources::new(call, &mut args)?;
    let follow_links = args.flag("local_follow", true)?;
    let source = args.text("src").filter(|source| !source.is_empty());
    let destination = args.text("dest").filter(|path| !path.is_empty());
    let content = args.take("content");
    let problem = match (&source, &content, &destination) {
        (None, None, _) => Some("src (or content) is required"),
        (_, _, None) => Some("dest is required"),
        (Some(_), Some(_), _) => Some("src and content are mutually exclusive"),
        (_, Some(_), Some(path)) if path.ends_with('/') => Some("can not use content with a dir as dest"),
        _ => None,
    };
    if let Some(problem) = problem {
        return Ok(call.failed_result(Error::new(problem)).into());
    }
    if args.flag("remote_src", false)? && content.is_none() {
        return call.module("copy", args.0, Vec::new());
    }
    args.take("src");
    args.take("remote_src");
    if let Some(content) = content {
        let bytes = match &content {
            Value::Dict(_) | Value::List(_) | Value::Tuple(_) => {
                json::dump(&content, &json::Options::default()).into_bytes()
            }
            other => other.to_bytes(),
        };
        args.0.insert("_offer", 0);
        return call.module("copy", args.0, vec![Offered::of(bytes)]);
    }
    let name = source.unwrap_or_default();
    let path = sources.find(&name)?;
    if !path.is_dir() {
        set_origin(&mut args, path.parent());
        return sources.send("copy", args, &path);
    }
    let mut tree = Tree { sources, follow_links, entries: Vec::new(), files: Vec::new(), above: Vec::new() };
    // With a final slash the directory's contents are meant, and without it the directory itself.
    let top = if name.ends_with('/') || name.ends_with("/.") {
        PathBuf::new()
    } else {
        path.file_name().unwrap_or_default().into()
    };
    tree.add_dir(&path, &top)?;
    set_origin(&mut args, if top.as_os_str().is_empty() { Some(&path) } else { path.parent() });
    args.0.insert("_tree", tree.entries);
    call.module("copy", args.0, tree.files)
}

struct Tree<'a> {
    sources: Sources<'a>,
    follow_links: bool,
    entries: Vec<Value>,
    files: Vec<Offered>,
    /// The directories being listed. A link to one of them stays a link.
    above: Vec<PathBuf>,
}

impl Tree<'_> {
    fn add(&mut self, relative: &Path, kind: &str, more: Dict) {
        self.entries
            .push(dict! { "path" => callsheet_bytes::from_os(relative), "kind" => kind }.merged(&more, false).into());
    }

    fn add_dir(&mut self, dir: &Path, relative: &Path) -> Result<(), Error> {
        let failed = |error| unreadable(dir, &error);
        if !self.above.is_empty() {
            self.add(relative, "directory", dict! { "mode" => mode_of(&dir.metadata().map_err(failed)?) });
        }
        self.above.push(dir.canonicalize().map_err(failed)?);
        for path in listing(dir)? {
            let relative = relative.join(path.file_name().unwrap_or_default());
            let can_follow = || {
                self.follow_links
                    && path.canonicalize().is_ok_and(|real| !self.above.iter().any(|dir| dir.starts_with(&real)))
            };
            match path.read_link() {
                Ok(target) if !can_follow() => {
                    self.add(&relative, "link", dict! { "target" => callsheet_bytes::from_os(&target) })
                }
                _ if path.is_dir() => self.add_dir(&path, &relative)?,
                _ => {
                    let (offered, metadata) = self.sources.offer(&path)?;
                    self.add(&relative, "file", dict! { "offer" => self.files.len(), "mode" => mode_of(&metadata) });
                    self.files.push(offered);
                }
            }
        }
        self.above.pop();
        Ok(())
    }
}

fn listing(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries =
        dir.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>());
    let mut paths = entries.map_err(|error| unreadable(dir, &error))?;
    paths.sort();
    Ok(paths)
}

pub(super) fn assemble(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let sources = Sources::new(call, &mut args)?;
    let (Some(source), Some(_)) = (args.text("src"), args.get("dest")) else {
        return Err(Error::new("src and dest are required"));
    };
    if args.flag("remote_src", true)? {
        return call.module("assemble", args.0, Vec::new());
    }
    let dir = sources.find(&source)?;
    if !dir.is_dir() {
        return Err(Error::new(format!("Source ({}) is not a directory", dir.display())));
    }
    let pattern = args
        .text("regexp")
        .map(|pattern| Regex::new(&pattern))
        .transpose()
        .map_err(|error| Error::new(error.to_string()))?;
    let delimiter = args
        .text("delimiter")
        .filter(|text| !text.is_empty())
        .map(|text| callsheet_value::literal::unescape(&text).unwrap_or(text));
    let (hidden_too, mut whole, mut is_first) = (!args.flag("ignore_hidden", false)?, Vec::new(), true);
    for path in listing(&dir)? {
        let name = file_name(&path);
        if !path.is_file()
            || name.starts_with('.') && !hidden_too
            || pattern.as_ref().is_some_and(|pattern| !pattern.is_found(&name).unwrap_or(false))
        {
            continue;
        }
        for piece in [None, delimiter.as_deref()].into_iter().filter(|_| !is_first) {
            whole.extend(&*callsheet_bytes::encode(piece.unwrap_or_default()));
            whole.extend((whole.last() != Some(&b'\n')).then_some(b'\n'));
        }
        whole.extend(if sources.decrypt {
            call.engine().project.loader.bytes(&path)?
        } else {
            callsheet_source::read_bytes(&path)?
        });
        is_first = false;
    }
    for name in ["src", "remote_src", "regexp", "delimiter", "ignore_hidden"] {
        args.take(name);
    }
    args.0.extend(dict! { "_offer" => 0, "_original_basename" => file_name(&dir) }.iter());
    let plan = call.module("copy", args.0, vec![Offered::of(whole)])?;
    if !call.mode.diff {
        return Ok(plan);
    }
    // `copy` lists its diffs, and `assemble` has just one.
    Ok(Plan::later(|call| {
        let mut reply = call.carry_out(plan)?;
        let only = reply.result.get("diff").and_then(|diffs| diffs.as_list()?.first().cloned());
        reply.result.extend(only.map(|diff| ("diff", diff)));
        Ok(reply)
    }))
}

pub(super) fn unarchive(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let sources = Sources::new(call, &mut args)?;
    if args.get("copy").is_some() {
        if args.get("remote_src").is_some() {
            return Err(Error::new("parameters are mutually exclusive: ('copy', 'remote_src')"));
        }
        let is_remote = !args.flag("copy", true)?;
        args.take("copy");
        args.0.insert("remote_src", is_remote);
    }
    let (Some(source), Some(_)) = (args.text("src"), args.get("dest")) else {
        return Err(Error::new("src (or content) and dest are required"));
    };
    if args.flag("remote_src", false)? {
        return call.module("unarchive", args.0, Vec::new());
    }
    args.take("src");
    match (sources.find(&source), args.text("creates")) {
        (Ok(path), _) => sources.send("unarchive", args, &path),
        // An archive that was cleaned away is no fault once it is unpacked.
        (Err(missing), Some(creates)) => Ok(Plan::later(move |call| {
            let seen = call.carry_out(call.module(
                "stat",
                dict! { "path" => creates.as_str(), "get_checksum" => false },
                Vec::new(),
            )?)?;
            let exists =
                seen.result.get("stat").and_then(|stat| stat.as_dict()?.get("exists")).is_some_and(Value::is_truthy);
            exists
                .then(|| dict! { "skipped" => true, "msg" => format!("skipped, since {creates} exists") }.into())
                .ok_or(missing)
        })),
        (Err(missing), None) => Err(missing),
    }
}

pub(super) fn script(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let sources = Sources::new(call, &mut args)?;
    let line = match (args.take("_raw_params"), args.take("cmd")) {
        (Some(line), None) | (None, Some(line)) => line.to_text(),
        (Some(_), Some(_)) => return Err(Error::new("parameters are mutually exclusive: _raw_params|cmd")),
        (None, None) => return Err(Error::new("one of the following is required: _raw_params, cmd")),
    };
    let line = line.trim();
    let first =
        split_words(line).ok().and_then(|words| words.first().copied()).or(line.split(' ').next()).unwrap_or_default();
    let name = shlex::split(first).and_then(|words| words.into_iter().next()).unwrap_or_else(|| first.to_owned());
    args.0.insert("_arguments", line[first.len()..].trim_start());
    sources.send("script", args, &sources.find(&name)?)
}

pub(super) fn uri(call: &Call<'_>, mut args: Args) -> Result<Plan, Error> {
    let sources = Sources::new(call, &mut args)?;
    let is_remote = args.flag("remote_src", false)?;
    let Some(source) = args.text("src").filter(|source| !is_remote && !source.is_empty()) else {
        let names_files = |body: &Dict| {
            body.values().filter_map(Value::as_dict).any(|part| part.contains("filename") && !part.contains("content"))
        };
        if !is_remote
            && args.text("body_format").as_deref() == Some("form-multipart")
            && args.get("body").and_then(Value::as_dict).is_some_and(names_files)
        {
            return Ok(Plan::Python("a multipart body that names files".into()));
        }
        return call.module("uri", args.0, Vec::new());
    };
    args.take("src");
    args.0.insert("_offer", 0);
    call.module("uri", args.0, vec![sources.offer(&sources.find(&source)?)?.0])
}
