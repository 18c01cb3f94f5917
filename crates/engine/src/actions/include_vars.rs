//! `include_vars`. Values are stored unrendered.

use std::path::{Path, PathBuf};

use callsheet_regex::Regex;
use callsheet_search::expand_home;
use callsheet_templar::Error;
use callsheet_value::{Dict, Value, dict};

use super::Args;
use crate::files::{is_vault, source_file};
use crate::task::{Call, Effect, Plan, Reply};

pub(super) const OPTIONS: &str =
    "file _raw_params name hash_behaviour dir depth files_matching ignore_files extensions ignore_unknown_extensions";

pub(super) fn include_vars(call: &Call<'_>, args: Args) -> Result<Plan, Error> {
    let (mut loaded, mut files, mut hidden) = (Dict::new(), Vec::new(), false);
    let merge = match args.text("hash_behaviour").as_deref() {
        None | Some("replace") => false,
        Some("merge") => true,
        Some(other) => return Err(Error::new(format!("hash_behaviour must be merge or replace, not {other}"))),
    };
    let read = chosen_files(call, &args).and_then(|paths| {
        paths.iter().try_for_each(|path| {
            match call.engine().project.loader.load(path)? {
                Value::None => {}
                Value::Dict(more) => loaded = callsheet_playbook::combine(&loaded, &more, false),
                _ => return Err(Error::new(format!("{} must be stored as a dictionary/hash", path.display()))),
            }
            hidden |= is_vault(path);
            files.push(Value::from(callsheet_bytes::from_os(path)));
            Ok(())
        })
    });
    if let Err(error) = read {
        let mut reply = call.failed_result(error.clone());
        reply.result.extend(dict! { "message" => error.message(), "ansible_facts" => Dict::new(), "ansible_included_var_files" => files }.iter());
        return Ok(reply.into());
    }
    if let Some(name) = args.get("name") {
        loaded = dict! { name => loaded };
    }
    if merge {
        let merged =
            |(name, new): (&Value, &Value)| match (name.as_text().and_then(|name| call.scope.stored(name)), new) {
                (Some(Value::Dict(old)), Value::Dict(new)) => (name.clone(), old.merged(new, true).into()),
                _ => (name.clone(), new.clone()),
            };
        loaded = loaded.iter().map(merged).collect();
    }
    let result = dict! { "ansible_included_var_files" => files, "ansible_facts" => loaded.clone() };
    Ok(Reply { hidden, ..result.into() }.with(Effect::Load { host: call.facts_for, values: loaded }).into())
}

fn chosen_files(call: &Call<'_>, args: &Args) -> Result<Vec<PathBuf>, Error> {
    let file = args.text("file").or(args.text("_raw_params")).filter(|name| !name.is_empty());
    let of_dirs = OPTIONS.split(' ').skip_while(|option| *option != "dir").any(|option| args.get(option).is_some());
    match (file, args.text("dir")) {
        (Some(_), _) if of_dirs => {
            Err(Error::new("You are mixing file only and dir only arguments, these are incompatible"))
        }
        (Some(file), _) => Ok(vec![source_file(call, "vars", file.trim())?]),
        (None, Some(dir)) => dir_files(&dir_path(call, &dir), args),
        (None, None) => {
            Err(Error::new("Could not find file on the Ansible Controller: include_vars needs a file or a dir"))
        }
    }
}

fn dir_path(call: &Call<'_>, name: &str) -> PathBuf {
    let (task, name) = (call.task(), expand_home(name));
    let beside = task.span.and_then(|span| Some(span.path().parent()?.to_owned())).unwrap_or_default();
    match task.context.role.as_ref().map(|role| &role.definition.path) {
        Some(role) if name.starts_with("vars") => role.join(name),
        Some(role) => role.join("vars").join(name),
        None => beside.join(name),
    }
}

fn dir_files(top: &Path, args: &Args) -> Result<Vec<PathBuf>, Error> {
    if !top.is_dir() {
        return Err(Error::new(format!(
            "{} {}",
            top.display(),
            if top.exists() { "is not a directory" } else { "directory does not exist" }
        )));
    }
    let compile = |pattern: &str| {
        Regex::new(pattern).map_err(|error| Error::new(format!("Invalid regular expression: {pattern}: {error}")))
    };
    let matching = args.text("files_matching").map(|pattern| compile(&pattern)).transpose()?;
    let ignored = args
        .texts("ignore_files")
        .iter()
        .flat_map(|text| text.split_whitespace())
        .map(|pattern| compile(&format!("{pattern}$")))
        .collect::<Result<Vec<_>, _>>()?;
    let endings = if args.get("extensions").is_some() {
        args.texts("extensions")
    } else {
        ["yaml", "yml", "json"].map(String::from).to_vec()
    };
    let mut paths = Vec::new();
    walk(top, args.number("depth")?.map(|depth| depth as usize).filter(|depth| *depth > 0).unwrap_or(64), &mut paths);
    paths.sort_by_key(|path| (path.parent().map(|dir| dir.as_os_str().to_owned()), path.clone()));
    let mut chosen = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let finds = |pattern: &Regex| pattern.is_found(&name).unwrap_or(false);
        if ignored.iter().any(finds) || matching.as_ref().is_some_and(|pattern| !finds(pattern)) {
            continue;
        }
        if endings.iter().any(|known| path.extension().unwrap_or_default() == known.as_str()) {
            chosen.push(path);
        } else if !args.flag("ignore_unknown_extensions", false)? {
            return Err(Error::new(format!(
                "{} does not have a valid extension: {}",
                path.display(),
                endings.join(", ")
            )));
        }
    }
    Ok(chosen)
}

fn walk(dir: &Path, depth: usize, files: &mut Vec<PathBuf>) {
    for path in dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if !path.is_dir() {
            files.push(path);
        } else if depth > 1 {
            walk(&path, depth - 1, files);
        }
    }
}
