//! A directory's `group_vars` and `host_vars`. A file is read only when a host needs it.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use callsheet_config::keys;
use callsheet_source::{Diagnostic, Result, reason};
use callsheet_value::{Dict, Value};
use parking_lot::Mutex;

use crate::graph::GroupId;
use crate::{HostId, Inventory, Options};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Group,
    Host,
}

#[derive(Clone, Copy)]
pub enum Entity {
    Group(GroupId),
    Host(HostId),
}

impl Entity {
    pub fn kind_and_name(self, inventory: &Inventory) -> (Kind, &str) {
        match self {
            Self::Group(id) => (Kind::Group, &inventory.graph.group(id).name),
            Self::Host(id) => (Kind::Host, inventory.name(id)),
        }
    }
}

pub struct VarsDir {
    path: PathBuf,
    /// The names in `group_vars` and in `host_vars`, so that ten thousand hosts without files cost no system calls.
    listings: [OnceLock<HashSet<OsString>>; 2],
    loaded: Mutex<HashMap<(Kind, String), Vec<Dict>>>,
    answered: Mutex<HashMap<(Kind, String), Dict>>,
}

pub fn sorted_entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<_> =
        entries.map_err(|error| Diagnostic::new(format!("cannot list {}: {}", dir.display(), reason(&error))))?;
    entries.sort();
    Ok(entries)
}

impl VarsDir {
    pub fn new(path: &Path) -> Arc<Self> {
        Arc::new(Self {
            path: path.to_owned(),
            listings: Default::default(),
            loaded: Mutex::default(),
            answered: Mutex::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What vars plugins say, each asked once until `forget_answers`.
    pub fn of_plugins(&self, entity: Entity, inventory: &Inventory) -> Result<Option<Dict>> {
        let options = &inventory.options;
        let Some(python) = options.python.as_ref().filter(|python| python.has_vars_plugins()) else { return Ok(None) };
        let (kind, name) = entity.kind_and_name(inventory);
        let key = (kind, name.to_owned());
        if let Some(known) = self.answered.lock().get(&key) {
            return Ok(Some(known.clone()).filter(|known| !known.is_empty()));
        }
        let answer = python.variables(&self.path, name, kind == Kind::Host, inventory.snapshot_around(entity))?;
        let variables = options.loader.load_json("<vars plugin>", &answer)?.as_dict().cloned().unwrap_or_default();
        self.answered.lock().insert(key, variables.clone());
        Ok(Some(variables).filter(|variables| !variables.is_empty()))
    }

    pub fn forget_answers(&self) {
        self.answered.lock().clear();
    }

    /// The content of each file for this group or host, in order.
    pub fn variables(&self, kind: Kind, name: &str, options: &Options) -> Result<Vec<Dict>> {
        let dir = self.path.join(if kind == Kind::Group { "group_vars" } else { "host_vars" });
        let listing = self.listings[kind as usize].get_or_init(|| {
            fs::read_dir(&dir).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
        });
        if listing.is_empty() {
            return Ok(Vec::new());
        }
        let key = (kind, name.to_owned());
        if let Some(known) = self.loaded.lock().get(&key) {
            return Ok(known.clone());
        }
        let extensions = options.config.list(keys::YAML_FILENAME_EXTENSIONS);
        let extensions: Vec<_> = extensions.iter().map(|extension| extension.trim_start_matches('.')).collect();
        let candidates =
            [name.to_owned()].into_iter().chain(extensions.iter().map(|ending| format!("{name}.{ending}")));
        let mut present = candidates.filter(|name| listing.contains(OsStr::new(name))).map(|name| dir.join(name));
        let mut files = Vec::new();
        if let Some(first) = present.find(|path| path.exists()) {
            gather(first, &extensions, &mut files)?;
        }
        let loaded: Vec<_> = files.iter().map(|file| load(file, options)).collect::<Result<_>>()?;
        Ok(self.loaded.lock().entry(key).or_insert(loaded).clone())
    }
}

fn gather(path: PathBuf, extensions: &[&str], files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    for entry in sorted_entries(&path)? {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        let is_wanted = match entry.extension() {
            _ if name.starts_with('.') || name.ends_with('~') => false,
            Some(extension) => entry.is_file() && extensions.iter().any(|known| extension == *known),
            None => entry.is_file() || entry.is_dir(),
        };
        if is_wanted {
            gather(entry, extensions, files)?;
        }
    }
    Ok(())
}

fn load(file: &Path, options: &Options) -> Result<Dict> {
    match options.loader.load(file)? {
        Value::Dict(variables) => Ok(variables),
        empty if !empty.is_truthy() => Ok(Dict::new()),
        other => {
            let message =
                format!("{} must hold a dictionary of variables, not a {}", file.display(), other.type_name());
            Err(Diagnostic::new(message).at(other.span()).hint("write each variable as `name: value`"))
        }
    }
}
