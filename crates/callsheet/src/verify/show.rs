//! The outcome of a comparison, for people and as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use callsheet_output::{Screen, Tone, node_set};
use serde_json::json;

use super::compare::{Comparison, Subject};
use crate::output::relative;

pub(super) struct Summary {
    pub comparison: Comparison,
    pub compared_hosts: Vec<String>,
    pub total_hosts: usize,
    pub in_python: Vec<String>,
    pub ansible_version: String,
    pub dialect: &'static str,
    pub ansible_time: Duration,
    pub our_time: Duration,
    /// Whether values were hidden because the project has vaults.
    pub hides_content: bool,
}

/// A place as seen from the current directory.
fn hosts(names: &BTreeSet<String>) -> String {
    node_set(&Vec::from_iter(names))
}

fn title(subject: &Subject) -> String {
    format!("\"{}\" ({})", subject.task, relative(&subject.place))
}

fn by_line(subject: &Subject) -> (&str, u32) {
    subject.place.rsplit_once(':').map_or(("", 0), |(file, line)| (file, line.parse().unwrap_or(0)))
}

impl Summary {
    fn verdict(&self) -> &'static str {
        match (self.comparison.differences.len(), self.comparison.agreed_tasks) {
            (0, 0) => "nothing compared",
            (0, _) => "agrees",
            _ => "differs",
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        let Comparison { differences, not_compared, agreed_tasks, agreed_values, agreed_files } = &self.comparison;
        let differences = differences.iter().map(|((it, theirs, ours), names)| {
            json!({
                "task": it.task, "place": relative(&it.place), "what": it.what, "hosts": hosts(names),
                "ansible": theirs, "callsheet": ours,
            })
        });
        let not_compared = not_compared.iter().map(|((it, reason), names)| {
            json!({ "task": it.task, "place": relative(&it.place), "what": it.what, "hosts": hosts(names), "reason": reason })
        });
        json!({
            "verdict": self.verdict(), "ansible_version": self.ansible_version, "dialect": self.dialect,
            "hosts": node_set(&self.compared_hosts), "total_hosts": self.total_hosts,
            "agreed": { "tasks": agreed_tasks, "values": agreed_values, "files": agreed_files },
            "differences": differences.collect::<Vec<_>>(), "not_compared": not_compared.collect::<Vec<_>>(),
            "python": self.in_python,
            "seconds": { "ansible": self.ansible_time.as_secs_f64(), "callsheet": self.our_time.as_secs_f64() },
        })
    }

    pub fn show(&self, screen: &Screen) {
        let Comparison { differences, agreed_tasks, agreed_values, agreed_files, .. } = &self.comparison;
        let mut sorted: Vec<_> = differences.iter().collect();
        sorted.sort_by_key(|((subject, ..), _)| by_line(subject));
        for ((subject, theirs, ours), names) in sorted {
            screen.line(Tone::Error, &format!("{} on {}: {}", title(subject), hosts(names), subject.what));
            screen.line(Tone::DiffRemove, &format!("  Ansible:   {theirs}"));
            screen.line(Tone::DiffAdd, &format!("  callsheet: {ours}"));
        }
        if self.hides_content && !differences.is_empty() {
            screen.line(Tone::Plain, "Values are hidden, since they may come from a vault. --show-values shows them.");
        }
        self.show_not_compared(screen);
        let (count, total) = (self.compared_hosts.len(), self.total_hosts);
        let scope = if count < total {
            format!(", one of each kind among {total}; --all-hosts takes all")
        } else {
            String::new()
        };
        let in_python = if self.in_python.is_empty() { "nothing".into() } else { self.in_python.join(", ") };
        for line in [
            format!("Hosts:     {} ({count}){scope}", node_set(&self.compared_hosts)),
            format!("Agreed:    {agreed_tasks} results, {agreed_values} values, {agreed_files} files"),
            format!("Differed:  {}", differences.len()),
            format!("In Python: {in_python}"),
            format!(
                "Time:      {:.1} s for ansible-core {}, {:.1} s for callsheet ({})",
                self.ansible_time.as_secs_f64(),
                self.ansible_version,
                self.our_time.as_secs_f64(),
                self.dialect
            ),
        ] {
            screen.line(Tone::Plain, &line);
        }
    }

    fn show_not_compared(&self, screen: &Screen) {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        self.comparison
            .not_compared
            .iter()
            .for_each(|((it, reason), names)| by_reason.entry(*reason).or_default().push((it, names)));
        for (reason, mut subjects) in by_reason {
            subjects.sort_by_key(|(subject, _)| by_line(subject));
            screen.line(Tone::Warn, &format!("Not compared, because {reason}:"));
            for (subject, names) in subjects {
                screen.line(Tone::Plain, &format!("  {} on {}: {}", title(subject), hosts(names), subject.what));
            }
        }
    }
}
