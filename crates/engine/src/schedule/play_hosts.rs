//! `ansible_play_hosts` and its relatives.

use callsheet_inventory::HostId;
use callsheet_source::Diagnostic;
use callsheet_value::{List, Str, Value};
use foldhash::HashSet;

use crate::Engine;

/// The hosts of all of a play's batches.
pub(super) struct PlayHosts {
    /// The play's `hosts`, rendered.
    patterns: Vec<String>,
    matched: List,
    /// The last answer of `without`, since with `serial: 1` every batch asks the same.
    cached: Option<(HashSet<Str>, List)>,
}

impl PlayHosts {
    pub fn new(patterns: Vec<String>, matched: List) -> Self {
        Self { patterns, matched, cached: None }
    }

    /// After the inventory has changed. Gives the hosts that match now.
    pub fn match_again(&mut self, engine: &Engine) -> Result<Vec<HostId>, Diagnostic> {
        let (inventory, matched) = (engine.inventory(), engine.select_hosts(&self.patterns)?);
        (self.matched, self.cached) = (matched.iter().map(|host| inventory.name(*host)).collect(), None);
        Ok(matched)
    }

    /// The magic variables. Ansible lists the hosts that `add_host` has `added` too, though they run nothing.
    pub fn variables(&mut self, batch: &[Str], added: &[Str], removed: HashSet<Str>) -> [(&'static str, List); 4] {
        let in_batch: List = batch.iter().filter(|name| !removed.contains(*name)).collect();
        let (mut all, mut active) = (self.matched.clone(), self.without(removed));
        if !added.is_empty() {
            let mut listed: HashSet<_> = self.matched.iter().filter_map(Value::as_text).collect();
            let new: Vec<_> = added.iter().filter(|name| listed.insert(name)).map(Value::from).collect();
            [all, active] = [all, active].map(|list| list.iter().chain(&new).collect());
        }
        [
            ("ansible_play_hosts_all", all),
            ("ansible_play_hosts", active),
            ("ansible_play_batch", in_batch.clone()),
            ("play_hosts", in_batch),
        ]
    }

    fn without(&mut self, removed: HashSet<Str>) -> List {
        if removed.is_empty() {
            return self.matched.clone();
        }
        self.cached.take_if(|(known, _)| *known != removed);
        let remaining = || {
            let list = self.matched.iter().filter(|name| name.as_text().is_some_and(|it| !removed.contains(it)));
            (removed.clone(), list.collect())
        };
        self.cached.get_or_insert_with(remaining).1.clone()
    }
}
