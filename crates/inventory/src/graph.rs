//! Hosts and groups as the sources state them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use callsheet_config::{Config, keys};
use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dict, Str, Value, dict};
use indexmap::IndexSet;
use parking_lot::Mutex;

/// Dense, and the same for one name throughout a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostId(pub u32);

impl HostId {
    /// The localhost that exists when no source names one. It is in no group.
    pub const IMPLICIT_LOCALHOST: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupId(pub usize);

pub const ALL: GroupId = GroupId(0);
pub const UNGROUPED: GroupId = GroupId(1);
const LOCAL_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

#[derive(Clone)]
pub struct Host {
    name: Str,
    /// False once a refresh no longer finds it.
    listed: bool,
    pub groups: Vec<GroupId>,
    /// Each definition, earliest first.
    pub variables: Vec<Dict>,
}

#[derive(Clone)]
pub struct Group {
    pub name: Str,
    /// Never shrinks: a host that left `ungrouped` is skipped when this is read.
    hosts: Vec<HostId>,
    pub children: Vec<GroupId>,
    pub parents: Vec<GroupId>,
    pub variables: Vec<Dict>,
    pub priority: i64,
}

/// Shared by the clones of an inventory. Each warning is given once.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<(IndexSet<Diagnostic>, usize)>>);

impl Warnings {
    pub fn add(&self, warning: Diagnostic) {
        self.0.lock().0.insert(warning);
    }

    pub fn take(&self) -> Vec<Diagnostic> {
        let (all, taken) = &mut *self.0.lock();
        all.iter().skip(std::mem::replace(taken, all.len())).cloned().collect()
    }
}

#[derive(Clone)]
pub struct Graph {
    pub hosts: Vec<Host>,
    pub order: Vec<HostId>,
    pub groups: Vec<Group>,
    host_ids: HashMap<Str, HostId>,
    group_ids: HashMap<Str, GroupId>,
    listed_localhost: Option<HostId>,
    /// The implicit localhost goes by the first name that it is asked for.
    implicit_name: Arc<OnceLock<Str>>,
    /// `inventory_file` and `inventory_dir` for the hosts that appear next.
    pub origin: Dict,
    pub merges_dicts: bool,
    replaces_odd_characters: bool,
    warns_of_odd_characters: bool,
    /// Counts changes, so that a task can tell whether it made one.
    pub changes: u64,
    pub warnings: Warnings,
}

pub fn no_origin() -> Dict {
    dict! { "inventory_file" => Value::None, "inventory_dir" => Value::None }
}

/// A name that can be written as a variable's.
pub fn safe_group_name(name: &str) -> String {
    let is_safe = |at, c: char| c == '_' || c.is_alphanumeric() && !(at == 0 && c.is_numeric());
    name.char_indices().map(|(at, c)| if is_safe(at, c) { c } else { '_' }).collect()
}

impl Graph {
    pub fn new(config: &Config) -> Self {
        let python = callsheet_config::python(config).unwrap_or_else(|| "/usr/bin/python3".into());
        let local =
            dict! { "ansible_python_interpreter" => crate::path_value(&python), "ansible_connection" => "local" };
        let odd_characters = config.text(keys::TRANSFORM_INVALID_GROUP_CHARS).unwrap_or_default();
        let mut graph = Self {
            hosts: vec![Host { name: "localhost".into(), listed: false, groups: Vec::new(), variables: vec![local] }],
            order: Vec::new(),
            groups: Vec::new(),
            host_ids: HashMap::new(),
            group_ids: HashMap::new(),
            listed_localhost: None,
            implicit_name: Arc::default(),
            origin: no_origin(),
            merges_dicts: config.text(keys::DEFAULT_HASH_BEHAVIOUR).as_deref() == Some("merge"),
            replaces_odd_characters: matches!(odd_characters.as_str(), "always" | "silently"),
            warns_of_odd_characters: matches!(odd_characters.as_str(), "always" | "never"),
            changes: 0,
            warnings: Warnings::default(),
        };
        graph.forget();
        graph
    }

    /// Drops everything but the hosts' ids.
    pub fn forget(&mut self) {
        for host in &mut self.hosts {
            host.listed = false;
            host.groups.clear();
        }
        self.order.clear();
        self.groups.clear();
        self.group_ids.clear();
        self.listed_localhost = None;
        self.new_group("all".into());
        self.new_group("ungrouped".into());
        self.link(ALL, UNGROUPED);
    }

    pub fn find(&self, name: &str) -> Option<HostId> {
        self.host_ids.get(name).copied().filter(|id| self.host(*id).listed)
    }

    pub fn localhost(&self, name: &str) -> Option<HostId> {
        LOCAL_NAMES.contains(&name).then(|| {
            self.listed_localhost.unwrap_or_else(|| {
                self.implicit_name.get_or_init(|| name.into());
                HostId::IMPLICIT_LOCALHOST
            })
        })
    }

    pub fn host(&self, id: HostId) -> &Host {
        &self.hosts[id.index()]
    }

    pub fn name(&self, id: HostId) -> &Str {
        self.implicit_name.get().filter(|_| id == HostId::IMPLICIT_LOCALHOST).unwrap_or(&self.host(id).name)
    }

    pub fn find_group(&self, name: &str) -> Option<GroupId> {
        let replaced = || self.replaces_odd_characters.then(|| self.group_ids.get(safe_group_name(name).as_str()))?;
        self.group_ids.get(name).or_else(replaced).copied()
    }

    pub fn group(&self, id: GroupId) -> &Group {
        &self.groups[id.0]
    }

    pub fn own_hosts(&self, id: GroupId) -> impl Iterator<Item = HostId> {
        self.group(id)
            .hosts
            .iter()
            .copied()
            .filter(move |host| id != UNGROUPED || self.host(*host).groups.contains(&id))
    }

    /// Finds or makes a host. Only its first mention gives it a port and an origin.
    pub fn add_host(&mut self, name: &str, port: Option<u32>) -> Result<HostId> {
        if let Some(known) = self.find(name) {
            return Ok(known);
        }
        if name.is_empty() {
            return Err(Diagnostic::new("a host's name is empty"));
        }
        let port = port.map(|port| dict! { "ansible_port" => port });
        let variables = [self.origin.clone()].into_iter().chain(port).collect();
        let host = Host { name: name.into(), listed: true, groups: Vec::new(), variables };
        let id = *self.host_ids.entry(host.name.clone()).or_insert(HostId(self.hosts.len() as u32));
        match self.hosts.get_mut(id.index()) {
            Some(earlier) => *earlier = host,
            None => self.hosts.push(host),
        }
        self.order.push(id);
        self.changes += 1;
        if LOCAL_NAMES.contains(&name) && *self.listed_localhost.get_or_insert(id) != id {
            let message = format!("A duplicate localhost-like entry was found ({name}); the first one is `localhost`");
            self.warnings.add(Diagnostic::new(message));
        }
        Ok(id)
    }

    /// Finds or makes a group.
    pub fn add_group(&mut self, name: &str) -> Result<GroupId> {
        if let Some(known) = self.find_group(name) {
            return Ok(known);
        }
        if name.is_empty() {
            return Err(Diagnostic::new("a group's name is empty"));
        }
        let safe = safe_group_name(name);
        if safe != name && self.warns_of_odd_characters {
            let outcome = if self.replaces_odd_characters { "and automatically replaced" } else { "but not replaced" };
            self.warnings.add(Diagnostic::new(format!("Invalid characters were found in group names {outcome}")));
        }
        Ok(self.new_group(if self.replaces_odd_characters { safe.into() } else { name.into() }))
    }

    fn new_group(&mut self, name: Str) -> GroupId {
        let id = GroupId(self.groups.len());
        self.group_ids.insert(name.clone(), id);
        let (hosts, children, parents, variables) = Default::default();
        self.groups.push(Group { name, hosts, children, parents, variables, priority: 1 });
        self.changes += 1;
        id
    }

    pub fn join(&mut self, host: HostId, group: GroupId) {
        let groups = &mut self.hosts[host.index()].groups;
        if !groups.contains(&group) {
            groups.push(group);
            self.groups[group.0].hosts.push(host);
            self.changes += 1;
        }
    }

    pub fn add_child(&mut self, parent: GroupId, child: GroupId) -> Result<()> {
        let may_loop = parent == child || !self.group(child).children.is_empty();
        if child == ALL || may_loop && self.with_ancestors(&[parent]).contains(&child) {
            let (parent, child) = (&self.group(parent).name, &self.group(child).name);
            let message = format!("Adding group '{child}' as child to '{parent}' creates a recursive dependency loop");
            return Err(Diagnostic::new(message));
        }
        self.link(parent, child);
        Ok(())
    }

    fn link(&mut self, parent: GroupId, child: GroupId) {
        if !self.group(child).parents.contains(&parent) {
            self.groups[child.0].parents.push(parent);
            self.groups[parent.0].children.push(child);
            self.changes += 1;
        }
    }

    pub fn with_ancestors(&self, groups: &[GroupId]) -> HashSet<GroupId> {
        let (mut found, mut waiting) = (HashSet::new(), groups.to_vec());
        while let Some(group) = waiting.pop() {
            if found.insert(group) {
                waiting.extend(&self.group(group).parents);
            }
        }
        found
    }

    pub fn define_for_host(&mut self, host: HostId, variables: Dict) {
        if !variables.is_empty() {
            self.hosts[host.index()].variables.push(variables);
            self.changes += 1;
        }
    }

    pub fn define_for_group(&mut self, group: GroupId, mut variables: Dict) -> Result<()> {
        let group = &mut self.groups[group.0];
        if let Some((key, priority)) = variables.entry("ansible_group_priority") {
            let invalid = || Diagnostic::new("ansible_group_priority must be a whole number").at(key.span());
            group.priority = priority.as_number_like().ok_or_else(invalid)? as i64;
            variables.remove("ansible_group_priority");
        }
        group.variables.extend(Some(variables).filter(|variables| !variables.is_empty()));
        Ok(())
    }

    /// Later definitions over earlier ones.
    pub fn combine<'a>(&self, definitions: impl IntoIterator<Item = &'a Dict>) -> Dict {
        let mut definitions = definitions.into_iter().filter(|variables| !variables.is_empty());
        let mut combined = definitions.next().cloned().unwrap_or_default();
        for (name, value) in definitions.flat_map(Dict::iter) {
            let earlier = if self.merges_dicts { combined.get_any(name) } else { None };
            let value = match (earlier, value) {
                (Some(Value::Dict(earlier)), Value::Dict(later)) => earlier.merged(later, true).into(),
                _ => value.clone(),
            };
            combined.redefine(name.clone(), value);
        }
        combined
    }

    /// Puts parentless groups under `all`, and exactly the groupless hosts in `ungrouped`.
    pub fn reconcile(&mut self) {
        (1..self.groups.len()).for_each(|group| self.reconcile_group(GroupId(group)));
        for host in self.order.clone() {
            self.reconcile_host(host);
            if self.group_ids.contains_key(self.name(host)) {
                let message = format!("Found both group and host with same name: {}", self.name(host));
                self.warnings.add(Diagnostic::new(message));
            }
        }
    }

    fn reconcile_group(&mut self, group: GroupId) {
        if group != ALL && self.group(group).parents.is_empty() {
            self.link(ALL, group);
        }
    }

    fn reconcile_host(&mut self, host: HostId) {
        let groups = &mut self.hosts[host.index()].groups;
        if groups.iter().any(|group| ![ALL, UNGROUPED].contains(group)) {
            groups.retain(|group| *group != UNGROUPED);
        } else if host != HostId::IMPLICIT_LOCALHOST {
            self.join(host, UNGROUPED);
        }
    }

    pub fn add_task_host(&mut self, name: &str, groups: &[String], variables: &Dict) -> Result<()> {
        let is_new = self.find(name).is_none();
        let host = self.add_host(name, None)?;
        if is_new {
            self.join(host, ALL);
        }
        let before = self.combine(&self.host(host).variables);
        if self.combine([&before, variables]) != before {
            self.define_for_host(host, variables.clone());
        }
        for name in groups {
            let group = self.add_group(name)?;
            self.join(host, group);
            self.reconcile_group(group);
        }
        self.reconcile_host(host);
        Ok(())
    }

    pub fn add_task_group(&mut self, host: HostId, name: &str, parents: &[String]) -> Result<()> {
        if !self.host(host).listed && host != HostId::IMPLICIT_LOCALHOST {
            return Ok(());
        }
        let group = self.add_group(name)?;
        for parent in parents {
            let parent = self.add_group(parent)?;
            self.reconcile_group(parent);
            self.add_child(parent, group)?;
        }
        self.reconcile_group(group);
        self.join(host, group);
        self.reconcile_host(host);
        Ok(())
    }
}
