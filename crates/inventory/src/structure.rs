//! What follows from the graph: each group's members, and each host's groups in order of precedence.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use callsheet_value::{Dict, List, Value};
use indexmap::IndexSet;

use crate::graph::{ALL, Graph, GroupId, HostId};

/// A host's groups and their ancestors, `all` aside. Hosts with equal groups share one.
pub struct Lineage {
    /// From lowest precedence to highest.
    pub groups: Vec<GroupId>,
    pub names: List,
}

pub struct Structure {
    pub host_names: List,
    lineages: Vec<Arc<Lineage>>,
    members: Vec<OnceLock<Vec<HostId>>>,
    groups_variable: OnceLock<Dict>,
}

impl Structure {
    pub fn of(graph: &Graph) -> Self {
        let depths = depths(graph);
        let lineage = |own: &[GroupId]| {
            let mut groups: Vec<_> = graph.with_ancestors(own).into_iter().filter(|group| *group != ALL).collect();
            groups.sort_by_key(|group| graph.group(*group).name.as_str());
            let names = groups.iter().map(|group| &graph.group(*group).name).collect();
            groups.sort_by_key(|group| (depths[group.0], graph.group(*group).priority));
            Arc::new(Lineage { groups, names })
        };
        let mut known = HashMap::new();
        Self {
            host_names: graph.order.iter().map(|host| graph.name(*host)).collect(),
            lineages: (graph.hosts.iter())
                .map(|host| known.entry(&host.groups).or_insert_with(|| lineage(&host.groups)).clone())
                .collect(),
            members: vec![OnceLock::new(); graph.groups.len()],
            groups_variable: OnceLock::new(),
        }
    }

    pub fn lineage(&self, host: HostId) -> &Lineage {
        &self.lineages[host.index()]
    }

    /// The group's own hosts, then its children's, breadth first.
    pub fn members(&self, graph: &Graph, group: GroupId) -> &[HostId] {
        self.members[group.0].get_or_init(|| {
            let (mut groups, mut next) = (IndexSet::from([group]), 0);
            while let Some(parent) = groups.get_index(next) {
                groups.extend(&graph.group(*parent).children);
                next += 1;
            }
            let mut seen = HashSet::new();
            if group == ALL {
                seen.insert(HostId::IMPLICIT_LOCALHOST);
            }
            groups.iter().flat_map(|group| graph.own_hosts(*group)).filter(|host| seen.insert(*host)).collect()
        })
    }

    pub fn groups_variable(&self, graph: &Graph) -> Dict {
        let names = |group| Value::list(self.members(graph, GroupId(group)).iter().map(|host| graph.name(*host)));
        let build = || graph.groups.iter().enumerate().map(|(id, group)| (&group.name, names(id))).collect();
        self.groups_variable.get_or_init(build).clone()
    }
}

/// The longest path from the top to each group.
fn depths(graph: &Graph) -> Vec<usize> {
    let mut parents_left: Vec<_> = graph.groups.iter().map(|group| group.parents.len()).collect();
    let mut ready: Vec<_> = (0..graph.groups.len()).filter(|group| parents_left[*group] == 0).collect();
    let mut depths = vec![0; graph.groups.len()];
    while let Some(parent) = ready.pop() {
        for &GroupId(child) in &graph.groups[parent].children {
            depths[child] = depths[child].max(depths[parent] + 1);
            parents_left[child] -= 1;
            if parents_left[child] == 0 {
                ready.push(child);
            }
        }
    }
    depths
}
