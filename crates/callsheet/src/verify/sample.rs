//! Ansible is slow, so by default only one host of each kind is compared.

use std::collections::{BTreeMap, BTreeSet};

use callsheet_engine::Engine;
use callsheet_playbook::Playbook;
use callsheet_value::{Str, Value};
use foldhash::{HashMap, HashSet};

use crate::failure::Failure;

/// Their values tell hosts apart, and never kinds of hosts.
const ADDRESSES: [&str; 4] = ["ansible_host", "ansible_port", "ansible_ssh_host", "ansible_ssh_port"];
/// Among at least so many hosts, so does any variable that has a different value on each.
const LEAST_FOR_IDENTITY: usize = 3;

pub(super) struct Sample {
    pub chosen: Vec<String>,
    /// How many hosts the plays have.
    pub total: usize,
}

/// Hosts are of one kind if they are in the same plays and groups, and have the same variables.
pub(super) fn choose(engine: &Engine, playbooks: &[Playbook]) -> Result<Sample, Failure> {
    let (mut plays, mut order) = (HashMap::<Str, Vec<usize>>::default(), Vec::new());
    for (number, play) in playbooks.iter().flat_map(|playbook| &playbook.plays).enumerate() {
        // A pattern may need what an earlier play finds out. Its hosts are then chosen by their other plays.
        for host in engine.play_hosts(play).map(|(_, hosts)| hosts).unwrap_or_default() {
            plays
                .entry(host.clone())
                .or_insert_with(|| {
                    order.push(host);
                    Vec::new()
                })
                .push(number);
        }
    }
    let inventory = engine.inventory();
    let mut families = HashMap::<_, Vec<(&Str, Variables)>>::default();
    for (name, id) in order.iter().filter_map(|name| Some((name, inventory.host(name)?))) {
        let variables = inventory.variables(id)?;
        let digest = |value: &Value| value.fingerprint().map_or_else(|| value.repr(), |print| print.to_string());
        let variables = variables.iter().map(|(name, value)| (name.to_text(), digest(value))).collect();
        families
            .entry((&plays[name], Value::from(inventory.group_names(id)).repr()))
            .or_default()
            .push((name, variables));
    }
    let chosen: HashSet<&Str> = families.values().flat_map(|family| one_of_each_kind(family)).collect();
    Ok(Sample {
        chosen: order.iter().filter(|it| chosen.contains(it)).map(Str::to_string).collect(),
        total: order.len(),
    })
}

type Variables = BTreeMap<String, String>;

fn one_of_each_kind<T: Copy>(hosts: &[(T, Variables)]) -> Vec<T> {
    let mut values = BTreeMap::<&str, (usize, BTreeSet<&str>)>::new();
    for (name, value) in hosts.iter().flat_map(|(_, variables)| variables) {
        let (count, distinct) = values.entry(name).or_default();
        *count += 1;
        distinct.insert(value);
    }
    let is_identity = |name: &str| {
        let (count, distinct) = &values[name];
        ADDRESSES.contains(&name) || *count >= LEAST_FOR_IDENTITY && *count == distinct.len()
    };
    let mut kinds = HashSet::default();
    let is_new = |(_, variables): &&(T, Variables)| {
        let kind = variables.iter().map(|(name, value)| (name.clone(), (!is_identity(name)).then(|| value.clone())));
        kinds.insert(kind.collect::<Vec<_>>())
    };
    hosts.iter().filter(is_new).map(|(host, _)| *host).collect()
}
