//! What outlasts a play: who has failed, and the recap's figures.

use std::collections::{BTreeMap, BTreeSet};

use callsheet_events::{Event, HostStats, Recap};
use callsheet_inventory::HostId;
use callsheet_value::{Dict, Value};
use foldhash::{HashMap, HashSet};

use crate::{Engine, Options};

#[derive(Default)]
pub(crate) struct RunState {
    pub stats: HashMap<HostId, HostStats>,
    pub failed: HashSet<HostId>,
    pub unreachable: HashSet<HostId>,
    /// Hosts that were marked as failed and then rescued. They count as failed from the next batch on.
    pub dropped: HashSet<HostId>,
    /// Hosts that were unreachable at the end of a batch. `clear_host_errors` brings them back for one play only.
    pub once_unreachable: HashSet<HostId>,
    /// In the last batch.
    pub exceeded_max_fail_percentage: bool,
    custom: BTreeMap<String, Dict>,
    /// `--start-at-task`, until it is found.
    pub seeking: Option<String>,
    /// Those of `--tags` and `--skip-tags` need not be among them. Kept only if either is given.
    pub tags_met: BTreeSet<String>,
    /// `--step`, until the user says to continue.
    pub stepping: bool,
}

/// How a playbook ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunOutcome {
    pub failed: BTreeSet<String>,
    pub unreachable: BTreeSet<String>,
    pub exceeded_max_fail_percentage: bool,
}

impl RunState {
    pub fn new(options: &Options) -> Self {
        Self { seeking: options.start_at_task.clone(), stepping: options.step, ..Self::default() }
    }

    pub fn stats_of(&mut self, host: HostId) -> &mut HostStats {
        self.stats.entry(host).or_default()
    }

    /// If this grows by a batch's size during that batch, the run ends.
    pub fn count_lost(&self) -> usize {
        self.failed.len() + self.dropped.len() + self.unreachable.len()
    }

    pub fn add_stats(&mut self, owner: &str, data: &Dict, aggregate: bool) {
        let stats = self.custom.entry(owner.to_owned()).or_default();
        for (name, new) in data.iter() {
            let sum = match (stats.get_any(name).filter(|_| aggregate), new) {
                (None, _) => new.clone(),
                (Some(Value::Int(old)), Value::Int(new)) => old.saturating_add(*new).into(),
                (Some(Value::Float(old)), Value::Float(new)) => (old + new).into(),
                (Some(Value::Str(old)), Value::Str(new)) => new.derive([old.as_str(), new].concat()).into(),
                (Some(Value::List(old)), Value::List(new)) => Value::list(old.iter().chain(new.iter())),
                (Some(Value::Dict(old)), Value::Dict(new)) => old.merged(new, true).into(),
                (Some(_), _) => continue,
            };
            stats.insert(name, sum);
        }
    }
}

impl Engine {
    /// Lets every host take part in the next play, and starts the recap's figures again.
    pub fn forget_failures(&self) {
        *self.run_state.lock() = RunState::new(&self.options);
    }

    /// Reports the figures so far.
    pub fn recap(&self) -> RunOutcome {
        let (inventory, state) = (self.inventory(), self.run_state.lock());
        let name = |host: &HostId| inventory.name(*host).to_string();
        let hosts = state.stats.iter().map(|(host, stats)| (name(host), *stats)).collect();
        self.emit(&Event::Recap(&Recap { hosts, custom: state.custom.clone(), check: self.options.check }));
        drop(state);
        self.run_outcome()
    }

    pub fn run_outcome(&self) -> RunOutcome {
        let (inventory, state) = (self.inventory(), self.run_state.lock());
        let names = |hosts: &HashSet<HostId>| hosts.iter().map(|host| inventory.name(*host).to_string()).collect();
        RunOutcome {
            failed: names(&state.failed),
            unreachable: names(&state.unreachable),
            exceeded_max_fail_percentage: state.exceeded_max_fail_percentage,
        }
    }
}
