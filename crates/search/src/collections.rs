//! Installed collections and their `runtime.yml`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use callsheet_value::{Dict, Value};
use callsheet_yaml::Loader;
use parking_lot::{Mutex, RwLock};

pub(crate) const BUILTIN: &str = "ansible.builtin";

pub(crate) enum Route {
    Redirect(String),
    Removed(String),
}

pub(crate) struct Collections {
    roots: RwLock<Vec<PathBuf>>,
    /// The installed ansible-core's package directory.
    core: Option<PathBuf>,
    runtimes: Mutex<HashMap<String, Dict>>,
}

/// `a.b.c.d` as the collection `a.b` and the name `c.d`.
pub(crate) fn split(name: &str) -> Option<(&str, &str)> {
    let (second_dot, _) = name.match_indices('.').nth(1)?;
    let is_word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    name.split('.').all(is_word).then(|| (&name[..second_dot], &name[second_dot + 1..]))
}

impl Collections {
    pub fn new(roots: Vec<PathBuf>, core: Option<PathBuf>) -> Self {
        Self { roots: RwLock::new(roots), core, runtimes: Mutex::default() }
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.roots.read().clone()
    }

    pub fn prefer(&self, root: PathBuf) {
        let mut roots = self.roots.write();
        if root.is_dir() && !roots.contains(&root) {
            roots.insert(0, root);
            self.runtimes.lock().clear();
        }
    }

    pub fn core(&self) -> Option<&Path> {
        self.core.as_deref()
    }

    pub fn dir(&self, collection: &str) -> Option<PathBuf> {
        let (namespace, name) = collection.split_once('.')?;
        let within = |root: &PathBuf| {
            let top =
                if root.ends_with("ansible_collections") { root.clone() } else { root.join("ansible_collections") };
            top.join(namespace).join(name)
        };
        self.roots.read().iter().map(within).find(|dir| dir.is_dir())
    }

    pub fn runtime(&self, collection: &str, loader: &Loader) -> Dict {
        if let Some(known) = self.runtimes.lock().get(collection) {
            return known.clone();
        }
        let file = match collection {
            BUILTIN => self.core().map(|core| core.join("config/ansible_builtin_runtime.yml")),
            _ => self.dir(collection).map(|dir| dir.join("meta/runtime.yml")),
        };
        let runtime = file.and_then(|file| loader.load(&file).ok()?.as_dict().cloned()).unwrap_or_default();
        self.runtimes.lock().insert(collection.to_owned(), runtime.clone());
        runtime
    }

    pub fn routing(&self, collection: &str, kind: &str, name: &str, loader: &Loader) -> Option<Dict> {
        let runtime = self.runtime(collection, loader);
        runtime.get("plugin_routing")?.as_dict()?.get(kind)?.as_dict()?.get(name)?.as_dict().cloned()
    }

    pub fn route(&self, collection: &str, kind: &str, name: &str, loader: &Loader) -> Option<Route> {
        let entry = self.routing(collection, kind, name, loader)?;
        if let Some(tombstone) = entry.get("tombstone").and_then(Value::as_dict) {
            return Some(Route::Removed(tombstone.get("warning_text").map(Value::to_text).unwrap_or_default()));
        }
        entry.get("redirect").map(|to| Route::Redirect(to.to_text()))
    }
}
