//! Hosts, groups and their variables.
//!
//! [`Inventory::load`] reads each source into a `Graph` of hosts, groups and the variables that the sources define. All
//! else is derived on demand and dropped at any change: the `Structure` (each group's members, each host's ancestors)
//! and a host's variables, which are a few shared layers that include each `VarsDir`'s files. A pattern gives a
//! [`Selection`] of [`HostId`]s. Plugins that are not native are reached through [`PythonPlugins`].

mod address;
mod graph;
mod node_set;
mod pattern;
mod python;
mod sources;
mod structure;
mod variables;
mod vars_dir;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use callsheet_config::Config;
use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dialect, Dict, List, Str, Value};
use callsheet_yaml::Loader;

pub use address::parse_address;
pub use graph::HostId;
use graph::{Graph, GroupId};
pub use pattern::Selection;
pub use python::{InventoryChanges, PythonPlugins};
use structure::Structure;
pub use variables::{Definition, Owner};
use vars_dir::VarsDir;

/// A host's facts from earlier runs.
pub type CachedFacts = dyn Fn(&str) -> Option<Dict> + Send + Sync;

#[derive(Clone)]
pub struct Options {
    pub loader: Arc<Loader>,
    pub config: Arc<Config>,
    pub dialect: Dialect,
    pub extra_vars: Dict,
    pub python: Option<Arc<dyn PythonPlugins>>,
}

/// A clone shares whatever was worked out so far. A change only drops that; it is worked out again when asked for.
#[derive(Clone)]
pub struct Inventory {
    options: Arc<Options>,
    cached_facts: Option<Arc<CachedFacts>>,
    sources: Arc<[String]>,
    graph: Graph,
    source_dirs: Vec<Arc<VarsDir>>,
    playbook_vars_dirs: Vec<Arc<VarsDir>>,
    /// What tasks changed, to do again after a refresh.
    additions: Vec<Arc<Addition>>,
    /// Set when a source that Ansible would have read fails here. Going on without it would be a different run.
    is_incomplete: bool,
    structure: OnceLock<Arc<Structure>>,
    variables: OnceLock<Arc<variables::Cache>>,
}

enum Addition {
    Host { name: String, groups: Vec<String>, variables: Dict },
    Membership { host: HostId, group: String, parents: Vec<String> },
}

/// One group as its sources gave it.
pub struct GroupView<'a> {
    pub name: &'a Str,
    pub children: Vec<&'a Str>,
    /// Its own hosts, without those of its children.
    pub hosts: Vec<HostId>,
    pub priority: i64,
}

impl Inventory {
    /// Reads paths and comma-separated host lists, in order.
    pub fn load(sources: &[String], options: &Options) -> Result<Self> {
        Self::load_with_facts(sources, options, None)
    }

    /// As [`Inventory::load`], with a fact cache for `constructed` sources to read.
    pub fn load_with_facts(
        sources: &[String],
        options: &Options,
        cached_facts: Option<Arc<CachedFacts>>,
    ) -> Result<Self> {
        let environment = options.config.environment();
        let absolute = |source: &String| match source.contains(',') && !environment.directory.join(source).exists() {
            true => source.clone(),
            false => environment.resolve(source, None).to_string_lossy().into_owned(),
        };
        let mut inventory = Self {
            options: Arc::new(options.clone()),
            cached_facts,
            sources: sources.iter().filter(|source| !source.is_empty()).map(absolute).collect(),
            graph: Graph::new(&options.config),
            source_dirs: Vec::new(),
            playbook_vars_dirs: Vec::new(),
            additions: Vec::new(),
            is_incomplete: false,
            structure: OnceLock::new(),
            variables: OnceLock::new(),
        };
        sources::read_all(&mut inventory)?;
        Ok(inventory)
    }

    /// Reads the sources again. Hosts keep their ids, and what tasks added stays.
    pub fn refresh(&mut self) -> Result<()> {
        let mut fresh = self.clone();
        fresh.edit().forget();
        fresh.playbook_vars_dirs = self.playbook_vars_dirs.iter().map(|dir| VarsDir::new(dir.path())).collect();
        sources::read_all(&mut fresh)?;
        self.additions.iter().try_for_each(|addition| fresh.apply(addition).map(drop))?;
        *self = fresh;
        Ok(())
    }

    /// The sources, with paths made absolute: `ansible_inventory_sources`.
    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// Warnings that this inventory or a clone of it has gathered.
    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        self.graph.warnings.take()
    }

    /// One more than the highest [`HostId`].
    pub fn id_count(&self) -> usize {
        self.graph.hosts.len()
    }

    /// A host by name. `localhost`, `127.0.0.1` and `::1` always find one.
    pub fn host(&self, name: &str) -> Option<HostId> {
        self.graph.find(name).or_else(|| self.graph.localhost(name))
    }

    pub fn name(&self, id: HostId) -> &Str {
        self.graph.name(id)
    }

    /// `inventory_hostname_short`.
    pub fn short_name(&self, id: HostId) -> &str {
        let name = self.name(id).as_str();
        if name.parse::<std::net::IpAddr>().is_ok() { name } else { name.split('.').next().unwrap_or(name) }
    }

    /// Every host in the order first seen, without the implicit localhost.
    pub fn hosts(&self) -> &[HostId] {
        &self.graph.order
    }

    /// The names of [`Inventory::hosts`].
    pub fn host_names(&self) -> List {
        self.structure().host_names.clone()
    }

    /// The `groups` variable.
    pub fn groups(&self) -> Dict {
        self.structure().groups_variable(&self.graph)
    }

    /// The `group_names` variable.
    pub fn group_names(&self, id: HostId) -> List {
        self.structure().lineage(id).names.clone()
    }

    pub fn group(&self, name: &str) -> Option<GroupView<'_>> {
        let id = self.graph.find_group(name)?;
        let group = self.graph.group(id);
        let children = group.children.iter().map(|child| &self.graph.group(*child).name).collect();
        Some(GroupView {
            name: &group.name,
            children,
            hosts: self.graph.own_hosts(id).collect(),
            priority: group.priority,
        })
    }

    /// Takes `group_vars` and `host_vars` from beside this playbook, and from no other.
    pub fn set_playbook_dir(&mut self, directory: &Path) {
        if !matches!(&self.playbook_vars_dirs[..], [only] if only.path() == directory) {
            self.playbook_vars_dirs.clear();
            self.add_playbook_dir(directory);
        }
    }

    /// Takes `group_vars` and `host_vars` from this directory too, over those of earlier ones.
    pub fn add_playbook_dir(&mut self, directory: &Path) {
        self.playbook_vars_dirs.retain(|dir| dir.path() != directory);
        self.playbook_vars_dirs.push(VarsDir::new(directory));
        self.variables.take();
    }

    pub fn playbook_dirs(&self) -> Vec<PathBuf> {
        self.playbook_vars_dirs.iter().map(|dir| dir.path().to_owned()).collect()
    }

    /// The `add_host` task; `name` carries no port. Tells whether anything changed.
    pub fn add_host(&mut self, name: &str, groups: &[impl AsRef<str>], variables: Dict) -> Result<bool> {
        self.record(Addition::Host { name: name.to_owned(), groups: owned(groups), variables })
    }

    /// The `group_by` task. Tells whether anything changed.
    pub fn add_to_group(&mut self, host: HostId, group: &str, parents: &[impl AsRef<str>]) -> Result<bool> {
        self.record(Addition::Membership { host, group: group.to_owned(), parents: owned(parents) })
    }

    fn record(&mut self, addition: Addition) -> Result<bool> {
        let changed = self.apply(&addition)?;
        self.additions.push(Arc::new(addition));
        Ok(changed)
    }

    fn apply(&mut self, addition: &Addition) -> Result<bool> {
        let before = self.graph.changes;
        let applied = match addition {
            Addition::Host { name, groups, variables } => self.graph.add_task_host(name, groups, variables),
            Addition::Membership { host, group, parents } => self.graph.add_task_group(*host, group, parents),
        };
        let changed = self.graph.changes != before;
        if changed {
            self.edit();
        }
        applied.map(|()| changed)
    }

    fn edit(&mut self) -> &mut Graph {
        self.structure.take();
        self.variables.take();
        &mut self.graph
    }

    fn structure(&self) -> &Structure {
        self.structure.get_or_init(|| Arc::new(Structure::of(&self.graph)))
    }

    fn members(&self, group: GroupId) -> &[HostId] {
        self.structure().members(&self.graph, group)
    }
}

fn owned(names: &[impl AsRef<str>]) -> Vec<String> {
    names.iter().map(|name| name.as_ref().to_owned()).collect()
}

fn path_value(path: &Path) -> Value {
    callsheet_bytes::from_os(path).into()
}
