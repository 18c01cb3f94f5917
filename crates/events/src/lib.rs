//! What happens in a run. Every output is a sink of this one stream, and no event holds what `no_log` hides.
//!
//! The engine gives each [`Event`] to a [`Sink`], one at a time. A play is described by a [`PlayInfo`] and a task by a
//! [`TaskInfo`]. What a task or a loop's item did on one host is an [`Outcome`], and the run ends with a [`Recap`].
//! [`record`] turns an event into a plain dictionary, for JSON and for Python.

mod records;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Dict, Str, Value};

pub use records::record;

/// The `exception` that ansible-core 2.19 and later put in a failure whose traceback they did not keep.
pub const NO_TRACEBACK: &str = "(traceback unavailable)";

pub trait Sink: Send {
    fn emit(&mut self, event: &Event<'_>);

    /// Whether it needs the facts of a loop's items a second time, in the `results` of [`Event::Finished`].
    fn reads_loop_facts(&self) -> bool {
        true
    }
}

impl Sink for Vec<Box<dyn Sink>> {
    fn emit(&mut self, event: &Event<'_>) {
        self.iter_mut().for_each(|sink| sink.emit(event));
    }

    fn reads_loop_facts(&self) -> bool {
        self.iter().any(|sink| sink.reads_loop_facts())
    }
}

#[derive(Debug)]
pub enum Event<'a> {
    PlaybookStarted {
        path: &'a Path,
        plays: usize,
    },
    /// A `vars_prompt` is about to be asked.
    Prompting {
        name: &'a str,
        is_private: bool,
    },
    /// Once for each batch of a play.
    PlayStarted(&'a PlayInfo),
    NoHostsMatched,
    NoHostsLeft,
    /// Without lockstep, once for each host.
    TaskStarted {
        task: &'a Arc<TaskInfo>,
        hosts: usize,
    },
    HostStarted {
        task: &'a Arc<TaskInfo>,
        host: &'a Str,
    },
    /// One item of a loop has ended.
    Item(&'a Outcome),
    Retrying {
        outcome: &'a Outcome,
        left: u32,
    },
    /// What is known of an `async` job. It has ended if the result says `finished`.
    Polled(&'a Outcome),
    /// A line that a command has printed, under `--stream`.
    Output {
        task: &'a Arc<TaskInfo>,
        host: &'a Str,
        line: &'a str,
    },
    /// A task has ended on a host.
    Finished(&'a Outcome),
    /// Every host has ended the task.
    TaskEnded(&'a Arc<TaskInfo>),
    Included {
        what: &'a str,
        hosts: &'a [Str],
        label: Option<&'a Value>,
    },
    Notified {
        handler: &'a str,
        host: &'a Str,
    },
    /// Why a task failed, said once for all the hosts on which it failed that way.
    Explained {
        diagnostic: &'a Diagnostic,
        task: &'a Arc<TaskInfo>,
        hosts: &'a [Str],
    },
    /// A line for standard output, as Ansible prints it.
    Said(&'a str),
    /// A line of our own, for those who asked for this verbosity.
    Noted {
        verbosity: u8,
        text: &'a str,
    },
    Warning(&'a Diagnostic),
    Deprecation(&'a str),
    /// The run was interrupted or met an error, and there will be no recap.
    Stopped,
    Recap(&'a Recap),
}

#[derive(Clone, Debug)]
pub struct PlayInfo {
    pub name: String,
    /// Before templates are rendered, so it holds no variable's secret.
    pub written_name: String,
    pub pattern: String,
    pub hosts: Vec<Str>,
    pub span: Option<Span>,
    pub check: bool,
    /// Whether every host ends a task before any starts the next.
    pub lockstep: bool,
}

#[derive(Clone, Debug, Default)]
pub struct TaskInfo {
    pub id: u64,
    /// As its header shows it.
    pub name: String,
    /// The same before templates are rendered, so it holds no variable's secret.
    pub written_name: String,
    pub action: String,
    pub resolved_action: String,
    pub span: Option<Span>,
    pub role: Option<String>,
    pub handler: bool,
    pub check: bool,
    /// As written; empty under `no_log`.
    pub args: Dict,
    pub tags: Vec<String>,
    /// The `x` of its `with_x`.
    pub loop_lookup: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Status {
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delegate {
    pub name: Str,
    /// Its `ansible_host`, where that is not its name.
    pub address: Option<String>,
    /// These three are known only in a run for ansible-runner.
    pub connection: Option<String>,
    pub user: Option<String>,
    pub port: Option<u16>,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub task: Arc<TaskInfo>,
    pub host: Str,
    pub delegate: Option<Delegate>,
    pub status: Status,
    pub result: Dict,
    /// What a loop's item is shown as.
    pub label: Option<Value>,
    /// Whether it sums up items that were each reported.
    pub looped: bool,
    /// Whether `ignore_errors` or `ignore_unreachable` excuses it.
    pub ignored: bool,
    /// Whether the result is the task's whole point, as with `debug`.
    pub shown: bool,
    /// Whether its `diff` was asked for.
    pub diffed: bool,
    pub elapsed: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostStats {
    pub ok: u64,
    pub changed: u64,
    pub unreachable: u64,
    pub failed: u64,
    pub skipped: u64,
    pub rescued: u64,
    pub ignored: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Recap {
    pub hosts: BTreeMap<String, HostStats>,
    /// From `set_stats`, by host; `_run` holds those of the whole run.
    pub custom: BTreeMap<String, Dict>,
    pub check: bool,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Changed => "changed",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
            Self::Unreachable => "unreachable",
        }
    }

    pub fn is_bad(self) -> bool {
        matches!(self, Self::Failed | Self::Unreachable)
    }
}

impl Delegate {
    pub fn named(name: Str) -> Self {
        Self { name, address: None, connection: None, user: None, port: None }
    }
}

impl Outcome {
    pub fn new(task: &Arc<TaskInfo>, host: &Str, status: Status, result: Dict) -> Self {
        let (task, host, elapsed) = (task.clone(), host.clone(), Duration::ZERO);
        Self {
            task,
            host,
            delegate: None,
            status,
            result,
            label: None,
            looped: false,
            ignored: false,
            shown: false,
            diffed: false,
            elapsed,
        }
    }
}

impl TaskInfo {
    /// Its name without the role's.
    pub fn own_name(&self) -> &str {
        self.role
            .as_ref()
            .and_then(|role| self.name.strip_prefix(role.as_str())?.strip_prefix(" : "))
            .unwrap_or(&self.name)
    }

    /// Its file and line, or nothing.
    pub fn place(&self) -> String {
        self.span.map(|span| format!("{}:{}", span.path().display(), span.line)).unwrap_or_default()
    }

    pub fn is_builtin(&self, name: &str) -> bool {
        self.resolved_action.strip_prefix("ansible.builtin.") == Some(name)
    }

    pub fn gathers_facts(&self) -> bool {
        self.is_builtin("setup") || self.is_builtin("gather_facts")
    }
}
