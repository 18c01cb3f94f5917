//! The lines under the folded view while a task is slow: how far it is, who has failed, and who is awaited.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use callsheet_events::{Outcome, TaskInfo};
use callsheet_value::Str;

use crate::{Tone, cause, node_set};

/// A task that ends sooner shows no progress.
pub(crate) const TICK: Duration = Duration::from_millis(200);
/// Of causes, and of tasks that are awaited.
const MOST_LINES: usize = 4;
const WIDEST_SET: usize = 32;

#[derive(Default)]
pub(crate) struct Progress {
    expected: usize,
    done: usize,
    /// By the first line of the cause.
    failed: BTreeMap<String, Vec<Str>>,
    running: HashMap<Str, (Arc<TaskInfo>, Instant)>,
}

/// Short enough to leave room for what follows it.
fn brief(hosts: &[&str]) -> String {
    let set = node_set(hosts);
    set.char_indices().nth(WIDEST_SET).map_or(set.clone(), |(cut, _)| format!("{}... ({})", &set[..cut], hosts.len()))
}

impl Progress {
    pub fn expect(&mut self, hosts: usize) {
        if self.running.is_empty() && self.done >= self.expected {
            *self = Self::default();
        }
        self.expected += hosts;
    }

    pub fn start(&mut self, task: &Arc<TaskInfo>, host: &Str) {
        self.running.insert(host.clone(), (task.clone(), Instant::now()));
    }

    pub fn finish(&mut self, outcome: &Outcome) {
        self.running.remove(&outcome.host);
        self.done += 1;
        if outcome.status.is_bad() && !outcome.ignored {
            self.failed.entry(cause::headline(outcome)).or_default().push(outcome.host.clone());
        }
    }

    /// Each task that is under way, the oldest first, with its hosts and the longest wait.
    pub fn awaited(&self) -> Vec<(Duration, &str, Vec<&str>)> {
        let mut tasks: BTreeMap<&str, (Duration, Vec<&str>)> = BTreeMap::new();
        for (host, (task, began)) in &self.running {
            let (longest, hosts) = tasks.entry(&task.name).or_default();
            *longest = began.elapsed().max(*longest);
            hosts.push(host);
        }
        let mut tasks: Vec<_> = tasks.into_iter().map(|(name, (waited, hosts))| (waited, name, hosts)).collect();
        tasks.sort_by_key(|(waited, ..)| std::cmp::Reverse(*waited));
        tasks
    }

    pub fn lines(&self) -> Vec<(Tone, String)> {
        let awaited = self.awaited();
        let slow = awaited.iter().filter(|(waited, ..)| *waited >= TICK).take(MOST_LINES);
        let mut lines: Vec<_> = slow
            .map(|(waited, name, hosts)| {
                (
                    Tone::Plain,
                    format!("{}/{}, {} s on {}: {name}", self.done, self.expected, waited.as_secs(), brief(hosts)),
                )
            })
            .collect();
        let shown = if lines.is_empty() { 0 } else { MOST_LINES };
        lines.extend(self.failed.iter().take(shown).map(|(cause, hosts)| {
            (Tone::Error, format!("  {} failed: {cause}", brief(&hosts.iter().map(Str::as_str).collect::<Vec<_>>())))
        }));
        lines
    }
}
