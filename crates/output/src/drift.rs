//! What a run in check mode found: the tasks that would change hosts, those that it could not judge, and failures.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::Arc;

use callsheet_events::{Event, Outcome, Recap, Sink, Status};
use callsheet_value::{Dict, Str, Value, dict};
use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::{Screen, Stream, Tone, cause, diff, node_set};

/// They change the run, and no host.
const INVENTORY_ACTIONS: [&str; 2] = ["add_host", "group_by"];

type Lines = Vec<(Tone, String)>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Drifted,
    Unchecked,
    Failed,
    Unreachable,
}

/// With its key in JSON, its heading, and what its metric counts.
const KINDS: [(Kind, &str, &str, &str); 4] = [
    (Kind::Drifted, "drifted", "Drifted:", "Tasks that would change the host."),
    (Kind::Failed, "failed", "Failed, so the tasks after it were not checked:", "Tasks that failed."),
    (Kind::Unreachable, "unreachable", "Unreachable:", "Tasks for which the host could not be reached."),
    (Kind::Unchecked, "unchecked", "Check mode could not see:", "Tasks that check mode could not judge."),
];

#[derive(PartialEq, Eq, Hash)]
struct Finding {
    kind: Kind,
    task: String,
    place: String,
    details: Lines,
}

#[derive(Default)]
pub struct DriftReport {
    findings: IndexMap<Finding, Vec<Str>>,
    /// By task and host, what the items of a loop have had to say so far.
    items: HashMap<(u64, Str), Vec<(Kind, Lines)>>,
    recap: Recap,
}

#[derive(Clone, Default)]
pub struct Drift(pub Arc<Mutex<DriftReport>>);

/// Whether the module or action itself has skipped it, and not for `creates`, `removes` or a want of verbosity.
fn is_skipped_by_module(Outcome { task, result, .. }: &Outcome) -> bool {
    !["skip_reason", "skipped_reason", "censored"].iter().any(|key| result.contains(key))
        && !["creates", "removes"].iter().any(|option| task.args.contains(option))
        && !["debug", "wait_for_connection"].iter().any(|name| task.is_builtin(name))
}

fn judge(outcome: &Outcome) -> Option<(Kind, Lines)> {
    let (task, result) = (&outcome.task, &outcome.result);
    let plain = |text: String| vec![(Tone::Plain, text)];
    let cause = || plain(cause::for_any_host(&cause::cause(outcome), outcome));
    Some(match outcome.status {
        Status::Changed if task.handler || INVENTORY_ACTIONS.iter().any(|name| task.is_builtin(name)) => return None,
        Status::Changed => {
            let label = outcome.label.iter().map(|label| (Tone::Plain, format!("item {label}")));
            (Kind::Drifted, label.chain(diff::lines(outcome, 3)).collect())
        }
        Status::Failed if outcome.ignored => (Kind::Unchecked, cause()),
        Status::Failed => (Kind::Failed, cause()),
        Status::Unreachable => (Kind::Unreachable, cause()),
        Status::Skipped if task.check && !task.handler => match result.get("false_condition") {
            Some(condition) if condition.to_text().contains("ansible_check_mode") => {
                (Kind::Unchecked, plain(format!("it runs only when `{condition}`")))
            }
            None if is_skipped_by_module(outcome) => {
                (Kind::Unchecked, plain(format!("{} does not run in check mode", task.action)))
            }
            _ => return None,
        },
        _ => return None,
    })
}

impl Sink for Drift {
    fn reads_loop_facts(&self) -> bool {
        false
    }

    fn emit(&mut self, event: &Event<'_>) {
        let report = &mut *self.0.lock();
        match *event {
            Event::Item(outcome) => {
                report.items.entry((outcome.task.id, outcome.host.clone())).or_default().extend(judge(outcome));
            }
            Event::Finished(outcome) => {
                let items = report.items.remove(&(outcome.task.id, outcome.host.clone()));
                let found = items.filter(|_| outcome.looped).unwrap_or_else(|| Vec::from_iter(judge(outcome)));
                for (kind, ..) in KINDS.into_iter().filter(|(kind, ..)| found.iter().any(|(of, _)| of == kind)) {
                    let mut details: Lines =
                        found.iter().filter(|(of, _)| *of == kind).flat_map(|it| it.1.clone()).collect();
                    details.dedup_by(|one, other| kind != Kind::Drifted && one == other);
                    let finding =
                        Finding { kind, task: outcome.task.name.clone(), place: outcome.task.place(), details };
                    report.findings.entry(finding).or_default().push(outcome.host.clone());
                }
            }
            Event::Recap(recap) => report.recap = recap.clone(),
            _ => {}
        }
    }
}

/// As Prometheus's text format wants a label's value.
fn label(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

impl DriftReport {
    /// A failure that a `rescue` made up for has only hidden the rest of its block.
    fn of_kind(&self, wanted: Kind) -> impl Iterator<Item = (&Finding, Vec<Str>)> {
        self.findings.iter().filter_map(move |(finding, hosts)| {
            let is_rescued = |host: &Str| self.recap.hosts.get(host.as_str()).is_some_and(|it| it.failed == 0);
            let kind =
                |host| if finding.kind == Kind::Failed && is_rescued(host) { Kind::Unchecked } else { finding.kind };
            let mut hosts: Vec<_> = hosts.iter().filter(|host| kind(host) == wanted).cloned().collect();
            hosts.sort_by(|one, other| one.as_str().cmp(other));
            hosts.dedup();
            (!hosts.is_empty()).then_some((finding, hosts))
        })
    }

    pub fn has_drift(&self) -> bool {
        self.of_kind(Kind::Drifted).next().is_some()
    }

    pub fn has_unreachable_hosts(&self) -> bool {
        self.of_kind(Kind::Unreachable).next().is_some()
    }

    pub fn has_hosts(&self) -> bool {
        !self.recap.hosts.is_empty()
    }

    /// What could not be seen goes to standard error, so that standard output is empty when all is well.
    pub fn show(&self, screen: &Screen, short_place: impl Fn(&str) -> String) {
        for (kind, _, heading, _) in KINDS {
            let (stream, tone) = match kind {
                Kind::Drifted => (Stream::Out, Tone::Changed),
                Kind::Unchecked => (Stream::Err, Tone::Skip),
                _ => (Stream::Out, Tone::Error),
            };
            for (index, (finding, hosts)) in self.of_kind(kind).enumerate() {
                if index == 0 {
                    screen.say(stream, &[(Tone::Plain, heading)]);
                }
                let names = node_set(&hosts.iter().map(Str::as_str).collect::<Vec<_>>());
                screen.say(
                    stream,
                    &[(tone, &format!("  {names}  \"{}\" ({})", finding.task, short_place(&finding.place)))],
                );
                let lines = finding.details.iter().flat_map(|(tone, text)| text.lines().map(move |line| (*tone, line)));
                for (tone, line) in lines.filter(|(_, line)| !line.is_empty()) {
                    screen.say(stream, &[(tone, &format!("      {}", cause::for_hosts(line, &hosts)))]);
                }
            }
        }
    }

    pub fn to_dict(&self) -> Dict {
        let mut document = dict! { "hosts" => Value::list(self.recap.hosts.keys().map(String::as_str)) };
        for (kind, key, ..) in KINDS {
            let rows = self.of_kind(kind).map(|(finding, hosts)| {
                let lines = finding.details.iter().flat_map(|(_, text)| text.lines());
                let details = cause::for_hosts(lines.collect::<Vec<_>>().join("\n").trim_end(), &hosts);
                dict! { "task" => finding.task.as_str(), "path" => finding.place.as_str(), "hosts" => Value::list(hosts), "details" => details }
            });
            document.insert(key, Value::list(rows));
        }
        document
    }

    /// In Prometheus's text format. `overall` has the name, meaning and value of each metric that is of no one host.
    pub fn to_metrics(&self, playbook: &str, overall: &[(&str, &str, f64)]) -> String {
        let (mut text, playbook) = (String::new(), label(playbook));
        let mut gauge = |name: &str, help: &str, samples: Vec<(String, f64)>| {
            let _ = write!(text, "# HELP callsheet_drift_{name} {help}\n# TYPE callsheet_drift_{name} gauge\n");
            for (labels, value) in samples {
                let _ = writeln!(text, "callsheet_drift_{name}{{playbook=\"{playbook}\"{labels}}} {value}");
            }
        };
        for (kind, key, _, help) in KINDS {
            let mut counts: BTreeMap<_, _> = self.recap.hosts.keys().map(|host| (host.clone(), 0.0)).collect();
            self.of_kind(kind)
                .flat_map(|(_, hosts)| hosts)
                .for_each(|host| *counts.entry(host.to_string()).or_default() += 1.0);
            let samples = counts.into_iter().map(|(host, count)| (format!(",host=\"{}\"", label(&host)), count));
            gauge(&format!("{key}_tasks"), help, samples.collect());
        }
        overall.iter().for_each(|(name, help, value)| gauge(name, help, vec![(String::new(), *value)]));
        text
    }
}
