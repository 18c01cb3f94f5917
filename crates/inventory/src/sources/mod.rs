//! Reads sources: finds each one's format, and walks directories.

mod constructed;
mod ini;
mod script;
mod toml;
mod tree;

use std::path::Path;

use callsheet_config::keys;
use callsheet_regex::Regex;
use callsheet_source::{Diagnostic, Result, short_name};
use callsheet_value::dict;

use self::constructed::Support;
use crate::address::{expand_ranges, parse_with_ranges, range_mistake};
use crate::graph::no_origin;
use crate::vars_dir::{VarsDir, sorted_entries};
use crate::{HostId, Inventory, parse_address, path_value};

pub use script::read_plugin;

const DEFAULT_SOURCE: &str = "/etc/ansible/hosts";

pub fn read_all(inventory: &mut Inventory) -> Result<()> {
    inventory.source_dirs.clear();
    let mut any_read = false;
    for source in inventory.sources.clone().iter() {
        let path = Path::new(source);
        let dir = if path.is_dir() { Some(path) } else { path.parent().filter(|_| path.is_absolute()) };
        if let Some(dir) = dir {
            inventory.source_dirs.retain(|known| known.path() != dir);
            inventory.source_dirs.push(VarsDir::new(dir));
        }
        any_read |= read(inventory, source)?;
    }
    let graph = inventory.edit();
    graph.origin = no_origin();
    graph.reconcile();
    let config = &inventory.options.config;
    if !any_read && config.flag(keys::INVENTORY_UNPARSED_IS_FAILED) {
        let error = Diagnostic::new("No inventory was parsed, please check your configuration and options.");
        return Err(inventory.take_warnings().iter().fold(error, |error, warning| error.note(&warning.message)));
    }
    if !any_read && config.flag(keys::INVENTORY_UNPARSED_WARNING) {
        inventory.graph.warnings.add(Diagnostic::new("No inventory was parsed, only implicit localhost is available"));
    }
    Ok(())
}

/// Whether anything could be read from it.
fn read(inventory: &mut Inventory, source: &str) -> Result<bool> {
    let path = Path::new(source);
    let outcome = if path.is_dir() {
        let read_any = read_dir(inventory, path)?;
        if read_any { Ok(()) } else { Err(Diagnostic::new("nothing in this directory could be read")) }
    } else if source == DEFAULT_SOURCE && !path.exists() {
        return Ok(false);
    } else {
        read_one(inventory, source)?
    };
    let Err(mut problem) = outcome else { return Ok(true) };
    problem.message = format!("Unable to parse {source} as an inventory source: {}", problem.message);
    if inventory.is_incomplete || inventory.options.config.flag(keys::INVENTORY_ANY_UNPARSED_IS_FAILED) {
        return Err(problem);
    }
    inventory.graph.warnings.add(problem);
    Ok(false)
}

fn read_dir(inventory: &mut Inventory, dir: &Path) -> Result<bool> {
    const STRAY_ENDINGS: [&str; 9] =
        [".old", ".rpmsave", ".rpmnew", ".dpkg-old", ".dpkg-dist", ".dpkg-new", ".save", "#", "README"];
    let config = inventory.options.config.clone();
    let endings = config.list(keys::INVENTORY_IGNORE_EXTS);
    let patterns = config.list(keys::INVENTORY_IGNORE_PATTERNS).iter().map(|pattern| Regex::new(pattern)).collect();
    let patterns: Vec<_> =
        Result::map_err(patterns, |error| Diagnostic::new(format!("invalid inventory_ignore_patterns: {error}")))?;
    let mut any_read = false;
    for entry in sorted_entries(dir)? {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.')
            || matches!(&*name, "group_vars" | "host_vars" | "vars_plugins")
            || endings.iter().any(|ending| name.ends_with(ending))
            || patterns.iter().any(|pattern| pattern.is_found(&name).unwrap_or(false))
        {
            continue;
        }
        if STRAY_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            let message = format!("{} looks like a backup or a note, but is read as inventory", entry.display());
            inventory.graph.warnings.add(Diagnostic::new(message).hint("move it out of the inventory directory"));
        }
        any_read |= read(inventory, &entry.to_string_lossy())?;
    }
    Ok(any_read)
}

/// Tries each enabled format. The outer error ends the run; the inner one is the complaint of the likeliest format.
fn read_one(inventory: &mut Inventory, source: &str) -> Result<Result<()>> {
    let path = Path::new(source);
    let dir = path.parent().filter(|_| path.exists()).map(path_value);
    inventory.edit().origin = dict! { "inventory_file" => source, "inventory_dir" => dir };
    let mut complaints = Vec::new();
    for plugin in inventory.options.config.list(keys::INVENTORY_ENABLED) {
        let plugin = short_name(&plugin);
        let named = if plugin == "auto" { named_plugin(inventory, path) } else { None };
        if let Some(named) = named.as_ref().filter(|named| !is_native(named) && inventory.options.python.is_none()) {
            // Going on without this source's hosts and variables would be a different run.
            let error = Diagnostic::new(format!("{source} needs the inventory plugin `{named}`, which needs Python"));
            return Err(error.hint("install ansible-core, or name its Python in CALLSHEET_PYTHON"));
        }
        match attempt(inventory, named.as_deref().unwrap_or(plugin), source) {
            Ok(true) => return Ok(Ok(())),
            Ok(false) => {}
            Err(problem) if named.is_some() || inventory.is_incomplete => return Ok(Err(problem)),
            Err(problem) => {
                let problem = problem.note(format!("Failed to parse {source} with {plugin} plugin"));
                complaints.push((plugin == "yaml" && !looks_like_yaml(path), problem));
            }
        }
    }
    Ok(Err(match complaints.into_iter().min_by_key(|(unlikely, _)| *unlikely) {
        Some((_, problem)) => problem,
        None if path.exists() => Diagnostic::new("no enabled inventory plugin reads such a file"),
        None => Diagnostic::new("there is no such file").hint("to name hosts directly, add a comma: -i host1,"),
    }))
}

fn is_native(plugin: &str) -> bool {
    matches!(plugin, "auto" | "host_list" | "advanced_host_list" | "script" | "yaml" | "ini" | "toml" | "constructed")
}

fn looks_like_yaml(path: &Path) -> bool {
    let text = callsheet_source::read_text(path).unwrap_or_default();
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    path.extension().is_some() || first.is_some_and(|line| line.ends_with(':') || line.starts_with(['{', '-']))
}

fn has_extension(path: &Path, any_of: &[impl AsRef<str>]) -> bool {
    path.extension()
        .is_some_and(|extension| any_of.iter().any(|known| extension == known.as_ref().trim_start_matches('.')))
}

/// The `plugin` key of a YAML file.
fn written_plugin(inventory: &Inventory, path: &Path) -> Option<String> {
    let content =
        has_extension(path, &["yml", "yaml", "config"]).then(|| inventory.options.loader.load(path).ok())??;
    Some(content.as_dict()?.get("plugin")?.as_str()?.to_owned())
}

fn named_plugin(inventory: &Inventory, path: &Path) -> Option<String> {
    written_plugin(inventory, path).map(|written| short_name(&written).to_owned())
}

/// False if the source is not of this kind.
fn attempt(inventory: &mut Inventory, plugin: &str, source: &str) -> Result<bool> {
    let (path, options) = (Path::new(source), inventory.options.clone());
    let is_list = source.contains(',') && !path.exists();
    let is_yaml = path.extension().is_none() || has_extension(path, &options.config.list(keys::yaml::YAML_EXTENSIONS));
    match plugin {
        "host_list" | "advanced_host_list" if is_list => read_list(inventory, source, plugin != "host_list")?,
        "script" if script::is_program(path) => script::run(inventory, path)?,
        "yaml" if path.exists() && is_yaml => tree::read(inventory, &options.loader.load(path)?)?,
        "ini" if path.exists() && !has_extension(path, &["toml"]) => ini::read(inventory, path)?,
        "toml" if path.exists() && has_extension(path, &["toml"]) => {
            tree::read(inventory, &toml::load(path, &options)?)?
        }
        "constructed" if named_plugin(inventory, path).is_some_and(|named| named == plugin) => {
            if constructed::read(inventory, path)? == Support::NeedsPython {
                return read_in_python(inventory, plugin, source);
            }
        }
        _ if is_native(plugin) => return Ok(false),
        _ if options.python.is_none() => return Ok(false),
        _ => return read_in_python(inventory, plugin, source),
    }
    Ok(true)
}

fn read_in_python(inventory: &mut Inventory, plugin: &str, source: &str) -> Result<bool> {
    let Some(python) = inventory.options.python.clone() else {
        inventory.is_incomplete = true;
        let error = Diagnostic::new("it uses a lookup, or a filter or test that is not native, and so needs Python");
        return Err(error.hint("check the names; or install ansible-core, or name its Python in CALLSHEET_PYTHON"));
    };
    // A plugin refuses a file that calls it by another name than it was loaded by.
    let written = written_plugin(inventory, Path::new(source)).filter(|written| short_name(written) == plugin);
    let plugin = written.as_deref().unwrap_or(plugin);
    // A plugin's own error only loses its source, as under Ansible. Python that does not start is no such error.
    python.start(plugin).inspect_err(|_| inventory.is_incomplete = true)?;
    let Some(changes) = python.read(plugin, source, inventory)? else { return Ok(false) };
    inventory.add_changes(source, &changes).map(|()| true)
}

fn read_list(inventory: &mut Inventory, list: &str, with_ranges: bool) -> Result<()> {
    for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        if let Some(mistake) = range_mistake(entry).filter(|_| with_ranges) {
            let warning = format!("Unable to parse address from hostname, leaving unchanged: `{entry}`: {mistake}");
            inventory.graph.warnings.add(Diagnostic::new(warning));
            inventory.edit().add_host(entry, None)?;
        } else if with_ranges {
            add_hosts(inventory, entry)?;
        } else {
            let (name, port) = parse_address(entry).unwrap_or((entry, None));
            inventory.edit().add_host(name, port)?;
        }
    }
    Ok(())
}

/// Adds the hosts of an entry such as `node[1:4]:2222`.
fn add_hosts(inventory: &mut Inventory, entry: &str) -> Result<Vec<HostId>> {
    let (pattern, port) = parse_with_ranges(entry).unwrap_or((entry, None));
    let limit = inventory.options.config.int(keys::CALLSHEET_MAX_RANGE_HOSTS).unwrap_or_default();
    let Some(names) = expand_ranges(pattern, limit.max(1) as usize)? else {
        inventory.is_incomplete = true;
        let problem = format!("invalid host range in `{pattern}`: it names more hosts than the limit of {limit}");
        return Err(Diagnostic::new(problem).hint("if that is meant, raise CALLSHEET_MAX_RANGE_HOSTS"));
    };
    let graph = inventory.edit();
    names.iter().map(|name| graph.add_host(name, port)).collect()
}
