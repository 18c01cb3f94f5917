//! The inventory in the shapes that `ansible-inventory` prints.

use std::collections::HashSet;

use callsheet_inventory::{GroupView, HostId, Inventory};
use callsheet_source::Result;
use callsheet_value::{Dict, Str, Value, dict};

pub struct Export<'a> {
    pub inventory: &'a Inventory,
    pub extra_vars: &'a Dict,
    /// The hosts within `--limit`.
    pub allowed: HashSet<HostId>,
    /// Leave a group's variables on the group, instead of giving them to each host.
    pub keeps_group_variables: bool,
}

/// What has been written in full; a later mention is only a name.
#[derive(Default)]
struct Seen {
    groups: HashSet<Str>,
    hosts: HashSet<HostId>,
}

fn without_empty(mut parts: Dict) -> Dict {
    parts.retain(|_, value| value.is_truthy());
    parts
}

impl Export<'_> {
    pub fn host_variables(&self, host: HostId) -> Result<Dict> {
        let mut variables = match self.keeps_group_variables {
            true => self.inventory.own_variables(host)?,
            false => self.inventory.variables(host)?.merged(self.extra_vars, false),
        };
        variables.retain(|name, _| !matches!(name.as_str(), Some("inventory_file" | "inventory_dir")));
        Ok(variables)
    }

    fn group_variables(&self, group: &GroupView) -> Result<Dict> {
        let mut variables = self.inventory.group_variables(group.name)?;
        variables.extend((group.priority != 1).then_some(("ansible_group_priority", group.priority)));
        Ok(variables)
    }

    fn exported_variables(&self, group: &GroupView) -> Result<Dict> {
        if self.keeps_group_variables { self.group_variables(group) } else { Ok(Dict::new()) }
    }

    fn hosts<'a>(&'a self, group: &'a GroupView) -> impl Iterator<Item = HostId> + 'a {
        group.hosts.iter().copied().filter(|host| group.name.as_str() != "all" && self.allowed.contains(host))
    }

    fn hosts_with_variables(&self, group: &GroupView, seen: &mut Seen) -> Result<Dict> {
        let mut variables = |host| if seen.hosts.insert(host) { self.host_variables(host) } else { Ok(Dict::new()) };
        self.hosts(group).map(|host| Ok((self.inventory.name(host), variables(host)?))).collect()
    }

    /// Every group once, each before its children.
    fn groups(&self) -> Vec<GroupView<'_>> {
        let (mut groups, mut seen, mut waiting) = (Vec::new(), HashSet::new(), vec!["all"]);
        while let Some(name) = waiting.pop() {
            if let Some(group) = self.inventory.group(name).filter(|_| seen.insert(name)) {
                waiting.extend(group.children.iter().rev().map(|child| child.as_str()));
                groups.push(group);
            }
        }
        groups
    }

    /// As an inventory script answers. `profile` names the JSON's flavour, where the dialect has one.
    pub fn script(&self, profile: Option<&str>) -> Result<Dict> {
        let mut answer = Dict::new();
        for group in self.groups() {
            let parts = dict! {
                "hosts" => Value::list(self.hosts(&group).map(|host| self.inventory.name(host))),
                "children" => Value::list(group.children.iter().copied()),
                "vars" => self.exported_variables(&group)?,
            };
            answer.insert(group.name, without_empty(parts));
        }
        let hosts = self.inventory.hosts().iter().filter(|host| self.allowed.contains(host));
        let variables = hosts.map(|host| Ok((self.inventory.name(*host), self.host_variables(*host)?)));
        let mut meta = dict! { "hostvars" => without_empty(variables.collect::<Result<_>>()?) };
        meta.extend(profile.map(|profile| ("profile", profile)));
        answer.insert("_meta", meta);
        Ok(without_empty(answer))
    }

    /// As a YAML inventory.
    pub fn tree(&self) -> Result<Dict> {
        Ok(without_empty(dict! { "all" => self.branch("all", &mut Seen::default())? }))
    }

    fn branch(&self, name: &str, seen: &mut Seen) -> Result<Dict> {
        let Some(group) = self.inventory.group(name) else { return Ok(Dict::new()) };
        let mut children = Dict::new();
        for &child in &group.children {
            if seen.groups.insert(child.clone()) {
                children.extend(without_empty(dict! { child => self.branch(child, seen)? }).iter());
            } else {
                children.insert(child, Dict::new());
            }
        }
        let (hosts, variables) = (self.hosts_with_variables(&group, seen)?, self.exported_variables(&group)?);
        Ok(without_empty(dict! { "children" => children, "hosts" => hosts, "vars" => variables }))
    }

    /// As a TOML inventory.
    pub fn tables(&self) -> Result<Dict> {
        let (mut tables, mut seen) = (Dict::new(), Seen::default());
        for group in self.groups() {
            let parts = dict! {
                "children" => Value::list(group.children.iter().copied().filter(|_| group.name.as_str() != "all")),
                "hosts" => self.hosts_with_variables(&group, &mut seen)?,
                "vars" => self.exported_variables(&group)?,
            };
            tables.insert(group.name, without_empty(parts));
        }
        Ok(without_empty(tables))
    }

    pub fn graph(&self, name: &str, with_variables: bool, depth: usize, text: &mut String) -> Result<()> {
        let Some(group) = self.inventory.group(name) else { return Ok(()) };
        graph_line(&format!("@{name}:"), depth, text);
        group.children.iter().try_for_each(|child| self.graph(child, with_variables, depth + 1, text))?;
        for &host in group.hosts.iter().filter(|_| name != "all") {
            graph_line(self.inventory.name(host), depth + 1, text);
            if with_variables {
                graph_variables(&self.host_variables(host)?, depth + 2, text);
            }
        }
        if with_variables {
            graph_variables(&self.group_variables(&group)?, depth + 1, text);
        }
        Ok(())
    }
}

fn graph_line(line: &str, depth: usize, text: &mut String) {
    text.extend(["  |".repeat(depth).as_str(), if depth > 0 { "--" } else { "" }, line, "\n"]);
}

fn graph_variables(variables: &Dict, depth: usize, text: &mut String) {
    let mut variables: Vec<_> = variables.iter().collect();
    variables.sort_by_cached_key(|(name, _)| name.to_text());
    variables.iter().for_each(|(name, value)| graph_line(&format!("{{{name} = {value}}}"), depth, text));
}
