//! What the engine tells a journal, which may answer in a host's place.

use std::sync::Arc;

use callsheet_connection::{Endpoint, Request};
use callsheet_events::TaskInfo;
use callsheet_playbook::Task;
use callsheet_value::{Dict, Str, Value};

use crate::{Mode, Reply};

/// One dealing with the world outside the controller: one attempt at one item of a task, as a rule. Whatever else a
/// task does follows from the project and from these results, and so can be worked out again.
pub struct Act<'a> {
    pub host: &'a Str,
    pub task: &'a Task,
    /// The same allocation for all the acts of one pass through the task.
    pub info: &'a Arc<TaskInfo>,
    pub mode: Mode,
    /// Whether one host does it for all.
    pub once: bool,
    /// The task's arguments, rendered.
    pub args: &'a Dict,
    pub environment: &'a [(String, String)],
    pub endpoint: Option<&'a Endpoint>,
    /// What will be sent, if it is one native module.
    pub request: Option<&'a Request>,
}

/// What a recorder makes of an act that is about to begin.
pub struct Begun {
    pub id: u64,
    /// If there is one, the act is not carried out.
    pub reply: Option<Reply>,
}

/// Every method may be called from many threads, but from one at a time for each host.
pub trait Recorder: Send + Sync {
    /// Nothing is sent before this returns.
    fn begin(&self, act: &Act<'_>) -> Begun;

    /// Not called for an act that an interrupt cut short.
    fn end(&self, _host: &Str, _id: u64, _reply: &Reply) {}

    /// The host's unfinished acts have had no effect so far, and will have none until `has_slot`.
    fn waits_for_slot(&self, _host: &Str) {}

    fn has_slot(&self, _host: &Str) {}

    /// These acts made a task fail. A `rescue` may still make up for it.
    fn blame(&self, _host: &Str, _ids: &[u64]) {}

    /// A moment to name in `rescued`.
    fn now(&self) -> u64 {
        0
    }

    /// A `rescue` made up for the host's failures since that moment.
    fn rescued(&self, _host: &Str, _since: u64) {}

    /// The host has failed for good.
    fn failed(&self, _host: &Str) {}

    /// Whether more of the host's present task is on record, so that it need not wait between its acts.
    fn has_more(&self, _host: &Str) -> bool {
        false
    }

    /// The text in this value is secret.
    fn conceal(&self, _value: &Value) {}
}
