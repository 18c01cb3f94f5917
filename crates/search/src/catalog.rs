//! Which module or plugin a name means, by Ansible's search order.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callsheet_source::{Diagnostic, Result, closest};

use callsheet_yaml::Loader;
use parking_lot::{Mutex, RwLock};

use crate::collections::{BUILTIN, Collections, Route, split};
use crate::successors::successor;

const MOST_REDIRECTS: usize = 16;

/// Where the configuration says to look.
#[derive(Default)]
pub struct Places {
    /// By plugin kind: `modules`, `action`, `filter`, `lookup`, `module_utils` and so on.
    pub plugins: HashMap<String, Vec<PathBuf>>,
    pub collections: Vec<PathBuf>,
    /// The installed ansible-core's package directory.
    pub core: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plugin {
    /// Fully qualified, after redirects; a project's own plugin keeps its short name.
    pub name: String,
    pub file: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// One of ours, by its short name.
    Native(&'static str),
    /// At least one of the two is there.
    Python { module: Option<Plugin>, action: Option<Plugin> },
}

/// What a task's action stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// The one name that all its aliases share.
    pub name: String,
    pub found: Found,
}

/// Gives the short and the full name of a native action or module, from any of its names.
type Natives = fn(&str) -> Option<(&'static str, String)>;

/// A name, and the `collections` keyword in force.
type Asked = (String, Vec<String>);

pub struct Catalog {
    pub(crate) loader: Arc<Loader>,
    natives: Natives,
    native_names: fn() -> Vec<&'static str>,
    configured: HashMap<String, Vec<PathBuf>>,
    pub(crate) collections: Collections,
    /// Modules and actions that no task may name.
    rejected: Vec<String>,
    /// Endings of the files in a directory of modules that are no modules.
    not_modules: Vec<String>,
    /// Directories of the playbooks and roles loaded so far.
    homes: RwLock<Vec<PathBuf>>,
    /// By kind, the plugin files in those directories and the configured ones.
    listings: Mutex<HashMap<String, Arc<HashMap<String, PathBuf>>>>,
    actions: Mutex<HashMap<Asked, Arc<Resolved>>>,
    pub(crate) warnings: Mutex<Vec<Diagnostic>>,
    /// The members of the action groups read so far.
    pub(crate) groups: Mutex<HashMap<String, Vec<String>>>,
}

enum Located {
    Native(&'static str, String),
    File(Plugin),
}

impl Catalog {
    pub fn new(places: Places, loader: Arc<Loader>, natives: Natives) -> Self {
        Self {
            loader,
            natives,
            native_names: Vec::new,
            configured: places.plugins,
            collections: Collections::new(places.collections, places.core),
            homes: RwLock::default(),
            listings: Mutex::default(),
            actions: Mutex::default(),
            warnings: Mutex::default(),
            groups: Mutex::default(),
            rejected: Vec::new(),
            not_modules: Vec::new(),
        }
    }

    /// Takes no file with one of these endings for a module.
    pub fn ignoring(self, not_modules: Vec<String>) -> Self {
        Self { not_modules, ..self }
    }

    /// Refuses tasks that name one of these modules.
    pub fn rejecting(self, rejected: Vec<String>) -> Self {
        Self { rejected, ..self }
    }

    /// From now on the plugins and collections beside this playbook count.
    pub fn add_playbook_dir(&self, dir: &Path) {
        self.collections.prefer(dir.join("collections"));
        self.groups.lock().clear();
        self.add_home(dir);
    }

    /// From now on `library/` and the `*_plugins/` in this directory count.
    pub fn add_home(&self, dir: &Path) {
        if !self.homes.read().iter().any(|home| home == dir) {
            self.homes.write().push(dir.to_owned());
            let holds_plugins = |entry: std::fs::DirEntry| {
                let name = entry.file_name();
                name == "library" || name.to_string_lossy().ends_with("_plugins")
            };
            if dir.read_dir().into_iter().flatten().flatten().any(holds_plugins) {
                self.listings.lock().clear();
                self.actions.lock().clear();
                self.groups.lock().clear();
            }
        }
    }

    pub fn homes(&self) -> Vec<PathBuf> {
        self.homes.read().clone()
    }

    pub fn collection_roots(&self) -> Vec<PathBuf> {
        self.collections.roots()
    }

    pub fn collection_dir(&self, collection: &str) -> Option<PathBuf> {
        self.collections.dir(collection)
    }

    /// The collection that a path lies in.
    pub fn collection_of(path: &Path) -> Option<String> {
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        let top = parts.iter().rposition(|part| part == "ansible_collections")?;
        Some(format!("{}.{}", parts.get(top + 1)?, parts.get(top + 2)?))
    }

    /// `a.b.c.d` as the collection `a.b` and the name `c.d`.
    pub fn split(name: &str) -> Option<(&str, &str)> {
        split(name)
    }

    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// The existing directories that hold the project's and the user's plugins of a kind, first to win first.
    pub fn dirs(&self, kind: &str) -> Vec<PathBuf> {
        let subdir = match kind {
            "modules" => "library".to_owned(),
            "module_utils" | "doc_fragments" => kind.to_owned(),
            _ => format!("{kind}_plugins"),
        };
        let homes = self.homes();
        let configured = self.configured.get(kind).into_iter().flatten().cloned();
        homes.iter().map(|home| home.join(&subdir)).chain(configured).filter(|dir| dir.is_dir()).collect()
    }

    /// The project's and the user's plugins of a kind, by name.
    pub fn local(&self, kind: &str) -> Arc<HashMap<String, PathBuf>> {
        if let Some(known) = self.listings.lock().get(kind) {
            return known.clone();
        }
        let mut files = HashMap::new();
        for dir in self.dirs(kind) {
            list_plugins(&dir, &|name| self.is_plugin(kind, name), 3, &mut files);
        }
        self.listings.lock().entry(kind.to_owned()).or_insert(Arc::new(files)).clone()
    }

    /// A plugin that is a file: the project's, a collection's or ansible-core's own.
    pub fn plugin(&self, kind: &str, name: &str, collections: &[String]) -> Result<Option<Plugin>> {
        Ok(match self.locate(kind, name, collections, false)? {
            Some(Located::File(plugin)) => Some(plugin),
            _ => None,
        })
    }

    /// Whether ansible-core sends a short name on to a collection.
    pub fn is_redirected(&self, kind: &str, name: &str) -> bool {
        matches!(self.collections.route(BUILTIN, kind, name, &self.loader), Some(Route::Redirect(_)))
    }

    /// Whether a module's collection gives it an action plugin of another name.
    pub fn names_action(&self, module: &str) -> bool {
        let routing = split(module)
            .filter(|(collection, _)| *collection != BUILTIN)
            .and_then(|(collection, short)| self.collections.routing(collection, "modules", short, &self.loader));
        routing.is_some_and(|routing| routing.contains("action_plugin"))
    }

    /// Whether an action plugin says that it runs once for all hosts, as `add_host` does.
    pub fn runs_once(action: &Resolved) -> bool {
        let Found::Python { action: Some(plugin), .. } = &action.found else { return false };
        let says_so = |line: &str| line.replace(' ', "").starts_with("BYPASS_HOST_LOOP=True");
        callsheet_source::read_text(&plugin.file).is_ok_and(|source| source.lines().any(says_so))
    }

    /// What a task that names `name` runs, under the `collections` keyword in force.
    pub fn action(&self, name: &str, collections: &[String]) -> Result<Arc<Resolved>> {
        let key = (name.to_owned(), collections.to_vec());
        if let Some(known) = self.actions.lock().get(&key) {
            return Ok(known.clone());
        }
        let resolved = match self.resolve(name, collections) {
            Ok(Some(resolved)) => resolved,
            missing => match successor(name).and_then(|new| self.resolve(&new, collections).ok()?) {
                Some(resolved) => {
                    let warning = format!("`{name}` no longer exists; its successor `{}` runs instead", resolved.name);
                    self.warnings.lock().push(Diagnostic::new(warning));
                    resolved
                }
                None => return Err(missing.err().unwrap_or_else(|| self.unknown(name))),
            },
        };
        if self.rejected.iter().any(|rejected| resolved.name.trim_start_matches("ansible.builtin.") == rejected) {
            return Err(Diagnostic::new(format!("couldn't resolve module/action '{name}': it is on the reject list"))
                .hint("the list is in the file that plugin_filters_cfg names"));
        }
        Ok(self.actions.lock().entry(key).or_insert(Arc::new(resolved)).clone())
    }

    pub(crate) fn resolve(&self, name: &str, collections: &[String]) -> Result<Option<Resolved>> {
        let action = self.locate("action", name, collections, true)?;
        let module = self.locate("modules", name, collections, true)?;
        let file = |located| if let Some(Located::File(plugin)) = located { Some(plugin) } else { None };
        if let (Some(Located::Native(short, full)), Some(Located::Native(..)) | None) = (&action, &module) {
            return Ok(Some(Resolved { name: full.clone(), found: Found::Native(short) }));
        }
        if let (None, Some(Located::Native(short, full))) = (&action, &module) {
            return Ok(Some(Resolved { name: full.clone(), found: Found::Native(short) }));
        }
        let (module, action) = (file(module), file(action));
        // A module that names its action keeps its own name; one whose action is redirected takes the action's.
        let is_own = |module: &&Plugin| action.is_none() || self.names_action(&module.name);
        let Some(named) = module.as_ref().filter(is_own).or(action.as_ref()) else { return Ok(None) };
        let name = named.name.clone();
        Ok(Some(Resolved { name, found: Found::Python { module, action } }))
    }

    fn locate(&self, kind: &str, name: &str, collections: &[String], natives: bool) -> Result<Option<Located>> {
        if split(name).is_some() {
            return self.follow(kind, name.to_owned(), natives);
        }
        for collection in collections.iter().map(String::as_str).chain(["ansible.legacy"]) {
            if let Some(located) = self.follow(kind, format!("{collection}.{name}"), natives)? {
                return Ok(Some(located));
            }
        }
        Ok(None)
    }

    /// Looks a full name up, through any redirects.
    fn follow(&self, kind: &str, mut name: String, natives: bool) -> Result<Option<Located>> {
        for _ in 0..MOST_REDIRECTS {
            let Some((mut collection, short)) = split(&name) else { return Ok(None) };
            if collection == "ansible.legacy" {
                let local = self.local(kind);
                // A leading underscore marks a deprecated module, or an alias.
                if let Some(file) = local.get(short).or_else(|| local.get(&format!("_{short}"))) {
                    return Ok(Some(Located::File(Plugin { name: short.to_owned(), file: file.clone() })));
                }
                collection = BUILTIN;
            }
            if natives && let Some((short, full)) = (self.natives)(if collection == BUILTIN { short } else { &name }) {
                return Ok(Some(Located::Native(short, full)));
            }
            let file = self.file_in(collection, kind, short);
            // ansible-core's routing table is large, and never overrides a file that it ships.
            let shipped =
                collection == BUILTIN && (file.is_some() || self.file_in(BUILTIN, "modules", short).is_some());
            match (!shipped).then(|| self.collections.route(collection, kind, short, &self.loader)).flatten() {
                Some(Route::Redirect(to)) => name = to,
                Some(Route::Removed(why)) => return Err(Diagnostic::new(format!("`{name}` has been removed. {why}"))),
                None => {
                    return Ok(file.map(|file| Located::File(Plugin { name: format!("{collection}.{short}"), file })));
                }
            }
        }
        Err(Diagnostic::new(format!("the redirects of `{name}` form a loop")))
    }

    fn file_in(&self, collection: &str, kind: &str, name: &str) -> Option<PathBuf> {
        let dir = match (collection, kind) {
            (BUILTIN, "modules") => self.collections.core()?.join(kind),
            (BUILTIN, _) => self.collections.core()?.join("plugins").join(kind),
            _ => self.collections.dir(collection)?.join("plugins").join(kind),
        };
        let stem = dir.join(name.replace('.', "/"));
        let python = stem.with_extension("py");
        if python.is_file() {
            return Some(python);
        }
        let mut others = HashMap::new();
        if kind == "modules" && collection != BUILTIN {
            list_plugins(stem.parent()?, &|name| self.is_plugin(kind, name), 0, &mut others);
        }
        others.remove(&*stem.file_name()?.to_string_lossy())
    }

    /// A module may be written in any language. PowerShell's are left to Ansible's own search.
    fn is_plugin(&self, kind: &str, file: &str) -> bool {
        match kind {
            "modules" => !file.ends_with(".ps1") && !self.not_modules.iter().any(|ending| file.ends_with(ending)),
            _ => file.ends_with(".py"),
        }
    }

    /// The modules that have this collection's prefix, or none.
    fn module_names(&self, collection: &str) -> Vec<String> {
        let mut files = HashMap::new();
        let is_core = matches!(collection, "" | "ansible.builtin" | "ansible.legacy");
        let directory = match is_core {
            true => self.collections.core().map(|core| core.join("modules")),
            false => self.collection_dir(collection).map(|directory| directory.join("plugins/modules")),
        };
        directory.inspect(|directory| list_plugins(directory, &|_| true, 0, &mut files));
        if is_core {
            files.extend((*self.local("modules")).clone());
        }
        let natives = (self.native_names)().into_iter().filter(|name| {
            is_core || (self.natives)(name).is_some_and(|(_, full)| split(&full).is_some_and(|it| it.0 == collection))
        });
        natives.map(str::to_owned).chain(files.into_keys()).collect()
    }

    /// For suggesting a native module where a name is misspelt.
    pub fn suggesting(mut self, native_names: fn() -> Vec<&'static str>) -> Self {
        self.native_names = native_names;
        self
    }

    fn unknown(&self, name: &str) -> Diagnostic {
        let error = Diagnostic::new(format!(
            "couldn't resolve module/action '{name}'. This often indicates a misspelling, missing collection, or \
             incorrect module path."
        ));
        let (collection, short) = split(name).unwrap_or(("", name));
        if let Some(meant) = closest(short, self.module_names(collection).iter().map(String::as_str)) {
            return error.hint(format!("did you mean `{}{meant}`?", &name[..name.len() - short.len()]));
        }
        match split(name) {
            Some((collection, _))
                if !collection.starts_with("ansible.") && self.collection_dir(collection).is_none() =>
            {
                error.hint(format!("install its collection: ansible-galaxy collection install {collection}"))
            }
            _ if self.collections.core().is_none() => error
                .hint("if it is one of Ansible's own, install ansible-core, or name its Python in CALLSHEET_PYTHON"),
            _ => error,
        }
    }
}

/// Adds a directory's plugins, leaving those found earlier.
fn list_plugins(dir: &Path, is_plugin: &dyn Fn(&str) -> bool, depth: usize, files: &mut HashMap<String, PathBuf>) {
    let mut paths: Vec<_> = dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_by_key(|path| (path.is_dir(), path.extension().is_none_or(|end| end != "py"), path.clone()));
    for path in paths {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if path.is_dir() {
            if depth > 0 && stem != "__pycache__" {
                list_plugins(&path, is_plugin, depth - 1, files);
            }
        } else if stem != "__init__" && is_plugin(&path.to_string_lossy()) {
            files.entry(stem).or_insert(path);
        }
    }
}
