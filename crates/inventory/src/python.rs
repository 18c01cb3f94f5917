//! What Python plugins see of the inventory, and how their changes come back.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use callsheet_source::{Diagnostic, Result};
use callsheet_templar::Kind;
use callsheet_value::{Dict, Value, dict};

use crate::graph::{ALL, GroupId};
use crate::vars_dir::Entity;
use crate::{HostId, Inventory, sources};

/// Runs the inventory and vars plugins that are not native.
pub trait PythonPlugins: Send + Sync {
    /// Fails if ansible-core can't be loaded.
    fn start(&self, plugin: &str) -> Result<()>;

    /// What `plugin` adds to the inventory that the earlier sources made. `None` if the source is not for that plugin.
    fn read(&self, plugin: &str, source: &str, so_far: &Inventory) -> Result<Option<InventoryChanges>>;

    fn has_vars_plugins(&self) -> bool;

    /// What vars plugins find in a directory for a host or group, as a JSON object. `snapshot` holds it and its
    /// relatives.
    fn variables(&self, dir: &Path, name: &str, is_host: bool, snapshot: Dict) -> Result<String>;

    /// Whether the project has a filter or test of this name.
    fn defines(&self, kind: Kind, name: &str) -> bool;
}

/// What a plugin did to its copy of the inventory.
pub struct InventoryChanges {
    /// As the JSON of an inventory script, with `_meta.hostvars` in the order in which hosts were added.
    pub added: String,
    /// In words. No removal is supported.
    pub removed: Vec<String>,
}

impl Inventory {
    /// Every host and group with the variables that the sources give it, as Ansible's inventory objects hold them.
    pub fn snapshot(&self) -> Dict {
        self.snapshot_of((0..self.graph.groups.len()).map(GroupId).collect(), self.hosts())
    }

    /// As `snapshot`, for a host and its groups, or for a group with its ancestors and all that is in it.
    pub(crate) fn snapshot_around(&self, entity: Entity) -> Dict {
        let (mut groups, hosts) = match entity {
            Entity::Host(host) => (self.graph.with_ancestors(&self.graph.host(host).groups), &[host][..]),
            Entity::Group(group) => (self.graph.with_ancestors(&[group]), self.members(group)),
        };
        if let Entity::Group(group) = entity {
            let mut pending = self.graph.group(group).children.clone();
            while let Some(child) = pending.pop() {
                if groups.insert(child) {
                    pending.extend(&self.graph.group(child).children);
                }
            }
        }
        self.snapshot_of(groups.into_iter().chain([ALL]).collect(), hosts)
    }

    fn snapshot_of(&self, groups: BTreeSet<GroupId>, hosts: &[HostId]) -> Dict {
        let graph = &self.graph;
        let included: HashSet<_> = hosts.iter().collect();
        let describe = |&id: &GroupId| {
            let group = graph.group(id);
            let children = group.children.iter().filter(|child| groups.contains(child));
            // One host's snapshot must not cost as much as its groups are large.
            let members: Vec<_> = match hosts {
                [only] => Vec::from_iter(graph.host(*only).groups.contains(&id).then_some(*only)),
                _ => graph.own_hosts(id).filter(|host| included.contains(host)).collect(),
            };
            let about = dict! {
                "hosts" => Value::list(members.iter().map(|host| graph.name(*host))),
                "children" => Value::list(children.map(|child| &graph.group(*child).name)),
                "vars" => graph.combine(&group.variables),
                "priority" => group.priority,
            };
            (&group.name, about)
        };
        let variables = hosts.iter().map(|host| (graph.name(*host), graph.combine(&graph.host(*host).variables)));
        dict! { "hosts" => variables.collect::<Dict>(), "groups" => groups.iter().map(describe).collect::<Dict>() }
    }

    /// Applies what a plugin changed during a run. `author` names it in errors.
    pub fn apply_changes(&mut self, author: &str, changes: &InventoryChanges) -> Result<()> {
        self.add_changes(author, changes)?;
        self.edit().reconcile();
        Ok(())
    }

    pub(crate) fn add_changes(&mut self, author: &str, changes: &InventoryChanges) -> Result<()> {
        if let Some(what) = changes.removed.first() {
            self.is_incomplete = true;
            return Err(Diagnostic::new(format!("{author} removed {what}, which callsheet does not support")));
        }
        let added = self.options.loader.load_json(author, &changes.added)?;
        sources::read_plugin(self, &added)
    }
}
