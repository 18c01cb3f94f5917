//! What is known of every host, whatever play or task is running.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use callsheet_config::{Config, keys};
use callsheet_inventory::{HostId, Inventory};
use callsheet_playbook::combine;
use callsheet_source::{Result, Span};
use callsheet_templar::{Hosts, Variables};
use callsheet_value::{Dict, List, Str, Undefined, Value, dict};
use parking_lot::RwLock;

use super::{CachePlugin, Facts, KeepSearching, Search, names_in};
use crate::Options;
use crate::rules::Rules;

/// What tasks have found out about a host, or set for it.
#[derive(Clone, Default)]
pub(crate) struct HostRuntimeVars {
    pub facts: Facts,
    /// From `include_vars`.
    pub included: Dict,
    /// From `set_fact` and `register`.
    pub set: Dict,
}

/// Replaced when the inventory changes. What is learned of a host changes in place, in its slot.
#[derive(Clone)]
pub(crate) struct VariableStore {
    pub inventory: Arc<Inventory>,
    /// By host id. Filled on first use, so that only the cached facts that are needed get read.
    slots: Vec<Arc<OnceLock<RwLock<Arc<HostRuntimeVars>>>>>,
    pub extra: Dict,
    /// The magic variables of the whole run.
    pub magic: Dict,
    pub dir: PathBuf,
    pub merge: bool,
    pub inject: bool,
    /// How many of a task's directories supply `group_vars` and `host_vars`. With none, the playbook's does.
    vars_dirs: usize,
    cache: Option<Arc<dyn CachePlugin>>,
    /// The keys of `hostvars`, in a dialect where they include the implicit localhost.
    names_with_localhost: Option<OnceLock<List>>,
}

impl VariableStore {
    pub fn new(
        inventory: Inventory,
        config: &Config,
        options: &Options,
        rules: &Rules,
        forks: usize,
        cache: Option<Arc<dyn CachePlugin>>,
    ) -> Self {
        let mut store = Self {
            inventory: Arc::new(inventory),
            slots: Vec::new(),
            extra: options.extra_vars.clone(),
            magic: run_variables(config, options, rules, forks),
            dir: PathBuf::new(),
            merge: config.text(keys::DEFAULT_HASH_BEHAVIOUR).as_deref() == Some("merge"),
            inject: config.flag(keys::INJECT_FACTS_AS_VARS),
            vars_dirs: match config.text(keys::PLAYBOOK_VARS_ROOT).as_deref() {
                Some("all") => usize::MAX,
                Some("bottom") => 1,
                _ => 0,
            },
            cache,
            names_with_localhost: rules.hostvars_lists_localhost.then(OnceLock::new),
        };
        store.change_inventory(|_| ());
        store
    }

    pub fn change_inventory<T>(&mut self, change: impl FnOnce(&mut Inventory) -> T) -> T {
        let changed = change(Arc::make_mut(&mut self.inventory));
        self.names_with_localhost.iter_mut().for_each(|names| drop(names.take()));
        self.slots.resize_with(self.inventory.id_count(), Arc::default);
        changed
    }

    pub fn enter_dir(&mut self, dir: &Path) {
        self.dir = dir.to_owned();
        self.magic.insert("playbook_dir", callsheet_bytes::from_os(dir));
        self.change_inventory(|inventory| inventory.set_playbook_dir(dir));
    }

    /// The store for a task with this search path, if `playbook_vars_root` makes it another.
    pub fn seen_from(&self, search_path: &[PathBuf]) -> Option<Arc<Self>> {
        // The playbook's directory, which ends every search path, counts only for the tasks that stand in it.
        let own = search_path.len().saturating_sub(1).max(1);
        let dirs = search_path.get(..own.min(self.vars_dirs))?;
        let (first, others) = dirs.split_first().filter(|_| dirs != [self.dir.clone()])?;
        let mut store = self.clone();
        store.change_inventory(|inventory| {
            inventory.set_playbook_dir(first);
            others.iter().for_each(|dir| inventory.add_playbook_dir(dir));
        });
        Some(Arc::new(store))
    }

    fn slot(&self, id: HostId) -> &RwLock<Arc<HostRuntimeVars>> {
        self.slots[id.0 as usize].get_or_init(|| {
            let cached = self.cache.as_ref().and_then(|cache| cache.load(self.inventory.name(id)));
            let mut facts = cached.map(|raw| Facts::of(raw, self.inject)).unwrap_or_default();
            if !self.inject && !facts.injected.contains("ansible_local") {
                facts.injected.insert("ansible_local", Dict::new());
            }
            RwLock::new(Arc::new(HostRuntimeVars { facts, ..HostRuntimeVars::default() }))
        })
    }

    pub fn runtime_vars(&self, id: HostId) -> Arc<HostRuntimeVars> {
        self.slot(id).read().clone()
    }

    pub fn update(&self, id: HostId, change: impl FnOnce(&mut HostRuntimeVars)) {
        change(Arc::make_mut(&mut self.slot(id).write()));
    }

    pub fn add_facts(&self, id: HostId, new: &Facts) -> Result<()> {
        self.update(id, |HostRuntimeVars { facts, .. }| {
            facts.raw = combine(&facts.raw, &new.raw, false);
            facts.namespaced = combine(&facts.namespaced, &new.namespaced, false);
            facts.injected = combine(&facts.injected, &new.injected, false);
        });
        self.cache
            .as_ref()
            .map_or(Ok(()), |cache| cache.store(self.inventory.name(id), &self.runtime_vars(id).facts.raw))
    }

    pub fn clear_facts(&self, id: HostId) {
        self.cache.iter().for_each(|cache| cache.forget(self.inventory.name(id)));
        self.update(id, |runtime_vars| runtime_vars.facts = Facts::default());
    }

    pub fn host(self: &Arc<Self>, id: HostId) -> HostVars {
        HostVars { runtime_vars: self.runtime_vars(id), store: self.clone(), id }
    }

    pub fn hostvars(self: &Arc<Self>) -> Arc<dyn Hosts> {
        Arc::new(HostVarsProvider(self.clone()))
    }
}

fn run_variables(config: &Config, options: &Options, rules: &Rules, forks: usize) -> Dict {
    let [major, minor, revision] = [rules.version.major, rules.version.minor, rules.version.patch].map(i64::from);
    let full = format!("{major}.{minor}.{revision}");
    let path = |path: &Path| callsheet_bytes::from_os(path);
    let texts = |texts: &[String]| Value::list(texts.iter().map(String::as_str));
    let mut magic = dict! {
        "ansible_version" => dict! {
            "string" => full.as_str(), "full" => full.as_str(), "major" => major, "minor" => minor, "revision" => revision,
        },
        "ansible_check_mode" => options.check,
        "ansible_diff_mode" => options.diff,
        "ansible_forks" => forks,
        "ansible_verbosity" => i64::from(options.verbosity),
        "ansible_inventory_sources" => texts(&options.inventory_sources),
        "ansible_run_tags" => texts(&options.tags),
        "ansible_skip_tags" => texts(&options.skip_tags),
        "ansible_config_file" => config.file().map(path),
        "ansible_playbook_python" => callsheet_config::python(config).as_deref().map_or("/usr/bin/python3".into(), path),
    };
    magic.extend(options.limit.as_deref().map(|limit| ("ansible_limit", limit)));
    magic
}

struct HostVarsProvider(Arc<VariableStore>);

impl Hosts for HostVarsProvider {
    fn names(&self) -> List {
        let names = self.0.inventory.host_names();
        let Some(with_localhost) = &self.0.names_with_localhost else { return names };
        let localhost = Value::from("localhost");
        let listed = || names.iter().chain((!names.contains(&localhost)).then_some(&localhost)).collect();
        with_localhost.get_or_init(listed).clone()
    }

    fn variables(&self, host: &str) -> Option<Arc<dyn Variables>> {
        Some(Arc::new(self.0.host(self.0.inventory.host(host)?)))
    }
}

/// One host's variables at one moment, without those of any play: what `hostvars` shows.
#[derive(Clone)]
pub(crate) struct HostVars {
    pub store: Arc<VariableStore>,
    pub id: HostId,
    pub runtime_vars: Arc<HostRuntimeVars>,
}

impl HostVars {
    pub(super) const COMPUTED: [&str; 5] =
        ["inventory_hostname", "inventory_hostname_short", "group_names", "groups", "ansible_facts"];

    pub(super) fn identity(&self, name: &str) -> Option<Value> {
        let inventory = &self.store.inventory;
        Some(match name {
            "groups" => inventory.groups().into(),
            "group_names" => inventory.group_names(self.id).into(),
            "inventory_hostname" => inventory.name(self.id).into(),
            "inventory_hostname_short" => inventory.short_name(self.id).into(),
            _ => return None,
        })
    }

    /// As `identity`, unless one of the `stronger` layers gives the host another name or other groups.
    pub(super) fn identity_under(
        &self,
        name: &Str,
        stronger: impl FnOnce(&mut Search<'_>) -> KeepSearching,
    ) -> Option<Value> {
        let own = self.identity(name)?;
        let mut search = Search { name, merge: false, found: None };
        if name.as_str() != "groups" {
            stronger(&mut search);
        }
        Some(search.found.unwrap_or(own))
    }

    pub(super) fn search_set(&self, search: &mut Search<'_>) -> KeepSearching {
        search.layers([&self.runtime_vars.set, &self.runtime_vars.included])
    }

    pub(super) fn search_known(&self, search: &mut Search<'_>) -> KeepSearching {
        search.layer(&self.runtime_vars.facts.injected)?;
        if search.name.as_str() == "ansible_facts" {
            search.offer(Some(&self.runtime_vars.facts.namespaced.clone().into()))?;
        }
        match self.store.inventory.layers(self.id) {
            Ok(layers) => search.layers(layers.iter().rev()),
            Err(unreadable) => search.offer(Some(&Undefined::deferred(unreadable.into()))),
        }
    }

    /// The weakest first.
    pub(super) fn known(&self) -> impl DoubleEndedIterator<Item = &Dict> {
        self.store.inventory.layers(self.id).unwrap_or_default().iter().chain([&self.runtime_vars.facts.injected])
    }

    fn stack(&self) -> impl DoubleEndedIterator<Item = &Dict> {
        self.known().chain([&self.runtime_vars.included, &self.runtime_vars.set, &self.store.extra, &self.store.magic])
    }

    fn search_written(&self, search: &mut Search<'_>) -> KeepSearching {
        search.layers([&self.store.magic, &self.store.extra])?;
        self.search_set(search)
    }

    fn search(&self, search: &mut Search<'_>) -> KeepSearching {
        self.search_written(search)?;
        self.search_known(search)
    }
}

impl Variables for HostVars {
    fn get(&self, name: &Str) -> Option<Value> {
        self.identity_under(name, |search| self.search_written(search)).or_else(|| {
            let mut search = Search { name, merge: self.store.merge, found: None };
            self.search(&mut search);
            search.found
        })
    }

    fn names(&self) -> Vec<Str> {
        names_in(self.stack(), &Self::COMPUTED)
    }

    fn origin(&self, name: &str) -> Option<Span> {
        self.stack().rev().find_map(|layer| layer.entry(name))?.0.span()
    }
}
