//! Events as plain dictionaries, for the event stream and for Python callbacks.

use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Dict, Value, dict};

use crate::{Event, HostStats, Outcome, TaskInfo};

impl HostStats {
    /// The counts under the names that Ansible's statistics have.
    pub fn summary(&self) -> Dict {
        let counts = [
            ("ok", self.ok),
            ("changed", self.changed),
            ("failures", self.failed),
            ("unreachable", self.unreachable),
            ("skipped", self.skipped),
            ("rescued", self.rescued),
            ("ignored", self.ignored),
        ];
        counts.into_iter().map(|(name, count)| (name, count as i64)).collect()
    }
}

fn place(span: Option<Span>) -> Value {
    span.map(|span| format!("{}:{}", span.path().display(), span.line)).into()
}

fn task(task: &TaskInfo) -> Dict {
    dict! {
        "id" => task.id as i64, "name" => task.own_name(), "role" => task.role.as_deref(), "action" => task.action.as_str(),
        "resolved_action" => task.resolved_action.as_str(), "path" => place(task.span), "handler" => task.handler, "check" => task.check,
    }
}

fn outcome(outcome: &Outcome) -> Dict {
    dict! {
        "task" => task(&outcome.task), "host" => &outcome.host, "delegate" => outcome.delegate.as_ref().map(|delegate| &delegate.name),
        "status" => outcome.status.name(), "ignored" => outcome.ignored, "label" => outcome.label.clone(), "shown" => outcome.shown,
        "seconds" => outcome.elapsed.as_secs_f64(), "result" => outcome.result.clone(),
    }
}

fn problem(diagnostic: &Diagnostic) -> Dict {
    dict! { "message" => diagnostic.message.as_str(), "path" => place(diagnostic.span), "hint" => diagnostic.hint.as_deref() }
}

/// An event's name and fields. `None` for one that is only a line for the screen.
pub fn record(event: &Event<'_>) -> Option<(&'static str, Dict)> {
    Some(match *event {
        Event::PlaybookStarted { path, .. } => ("playbook_started", dict! { "path" => path.display().to_string() }),
        Event::PlayStarted(play) => (
            "play_started",
            dict! {
                "name" => play.name.as_str(), "pattern" => play.pattern.as_str(), "hosts" => Value::list(&play.hosts),
                "path" => place(play.span), "check" => play.check, "lockstep" => play.lockstep,
            },
        ),
        Event::NoHostsMatched => ("no_hosts_matched", Dict::new()),
        Event::NoHostsLeft => ("no_hosts_left", Dict::new()),
        Event::TaskStarted { task: info, .. } => (
            "task_started",
            dict! { "task" => task(info), "args" => info.args.clone(), "tags" => Value::list(info.tags.iter().map(String::as_str)) },
        ),
        Event::HostStarted { task: info, host } => ("host_started", dict! { "task" => task(info), "host" => host }),
        Event::Item(item) => ("item", outcome(item)),
        Event::Retrying { outcome: attempt, .. } => ("retrying", outcome(attempt)),
        Event::Polled(job) => ("polled", outcome(job)),
        Event::Output { task: info, host, line } => {
            ("output", dict! { "task" => task(info), "host" => host, "line" => line })
        }
        Event::Finished(ended) => ("finished", outcome(ended)),
        Event::Included { what, hosts, label } => {
            ("included", dict! { "what" => what, "hosts" => Value::list(hosts), "label" => label })
        }
        Event::Notified { handler, host } => ("notified", dict! { "handler" => handler, "host" => host }),
        Event::Explained { diagnostic, task: info, hosts } => {
            ("error", problem(diagnostic).merged(&dict! { "task" => task(info), "hosts" => Value::list(hosts) }, false))
        }
        Event::Warning(diagnostic) => ("warning", problem(diagnostic)),
        Event::Deprecation(message) => ("deprecation", dict! { "message" => message }),
        Event::Recap(recap) => {
            let hosts: Dict = recap.hosts.iter().map(|(host, tally)| (host.as_str(), tally.summary())).collect();
            let custom: Dict = recap.custom.iter().map(|(host, stats)| (host.as_str(), stats.clone())).collect();
            ("recap", dict! { "hosts" => hosts, "custom" => custom })
        }
        _ => return None,
    })
}
