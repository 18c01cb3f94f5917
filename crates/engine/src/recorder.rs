//! What the engine tells a journal, which may answer in a host's place.

use std::sync::Arc;

use callsheet_connection::{Endpoint, Request};
use callsheet_events::{Status, TaskInfo};
use callsheet_playbook::{PlayHead, Task};
use callsheet_search::Resolved;
use callsheet_value::{Dict, Str, Value};

use crate::{Mode, Reply};

/// Something with side effects: a module call or a Python action, for one attempt at one item of a task. Whatever
/// else a task does follows from the project and from these results, and so can be worked out again.
pub struct Operation<'a> {
    pub host: &'a Str,
    pub task: &'a Task,
    /// The same allocation for all the operations of one pass through the task.
    pub info: &'a Arc<TaskInfo>,
    pub position: &'a Position,
    /// Its index among all the items of its loop.
    pub item: Option<(usize, &'a [Value])>,
    pub action: &'a Resolved,
    pub mode: Mode,
    /// Whether one host does it for its whole batch.
    pub once: bool,
    /// The task's arguments, rendered.
    pub args: &'a Dict,
    pub environment: &'a [(String, String)],
    pub delegate: Option<&'a Str>,
    /// The name of the connection plugin.
    pub connection: &'a str,
    pub endpoint: Option<&'a Endpoint>,
    /// What will be sent, if it is one native module.
    pub request: Option<&'a Request>,
    /// The task's `notify`, rendered.
    pub notifications: &'a [String],
    /// The handlers that those mean, by their names as written.
    pub notifies: &'a [String],
}

/// Where in its play a task is run.
#[derive(Clone, Default)]
pub struct Position {
    /// The blocks around it that have a `rescue` or an `always`, the outermost first.
    pub blocks: Vec<BlockFrame>,
    /// Whether a failure here leads to a `rescue`.
    pub is_rescuable: bool,
    /// The handler that it is, or that has included it.
    pub handler: Option<HandlerFrame>,
    /// For a task that one host runs for all, the hosts of its batch. Otherwise empty.
    pub batch: Vec<Str>,
}

#[derive(Clone, Copy)]
pub struct BlockFrame {
    /// The same for all the hosts that go through the block together, and for no other block of the run.
    pub id: u64,
    /// Whether this is the block's `rescue` or `always`, and not its body.
    pub is_cleanup: bool,
}

#[derive(Clone)]
pub struct HandlerFrame {
    /// Differs each time that the handler runs.
    pub id: u64,
    /// As written.
    pub name: String,
}

/// What a recorder makes of an operation that is about to begin.
#[derive(Default)]
pub struct Begun {
    pub id: u64,
    /// If there is one, the operation is not carried out.
    pub reply: Option<Reply>,
    /// An earlier run's try changed the host, or may have, so the task counts as changed whatever it finds now.
    pub owes_change: bool,
}

/// How one item of a task has ended, after `changed_when`, `failed_when` and `until`.
pub struct Judgement<'a> {
    pub host: &'a Str,
    pub task: &'a Task,
    pub position: &'a Position,
    /// Its operations.
    pub ids: &'a [u64],
    pub status: Status,
    /// Without a change that was only owed.
    pub changed: bool,
    /// Whether `ignore_errors` or `ignore_unreachable` excuses it.
    pub ignored: bool,
}

/// Every method may be called from many threads. Handlers are named as written, by [`Task::handler_title`].
pub trait Recorder: Send + Sync {
    /// Nothing is sent before this returns.
    fn begin(&self, operation: &Operation<'_>) -> Begun;

    /// Not called for an operation that an interrupt cut short.
    fn end(&self, _host: &Str, _id: u64, _reply: &Reply) {}

    fn judged(&self, _judgement: &Judgement<'_>) {}

    /// The host's unfinished operations have had no effect so far, and will have none until `has_slot`.
    fn waits_for_slot(&self, _host: &Str) {}

    fn has_slot(&self, _host: &Str) {}

    /// The host has failed at this position, by its own `task` or for another reason. It may be said more than once.
    fn failed(&self, _host: &Str, _task: Option<&Task>, _position: &Position) {}

    /// The block's `rescue` has made up for the host's failures within it.
    fn rescued(&self, _host: &Str, _block: u64) {}

    fn notified(&self, _host: &Str, _task: &Task, _handlers: &[String]) {}

    /// The handler has run to its end, with whatever it included.
    fn handler_ran(&self, _host: &Str, _play: &PlayHead, _handler: &str) {}

    /// Handlers that an earlier run left, to be notified now: those of this task, or at the play's end the rest.
    fn pending_handlers(&self, _host: &Str, _play: &PlayHead, _notifier: Option<&Task>) -> Vec<String> {
        Vec::new()
    }

    /// Whether a result of the task waits to be replayed.
    fn has_record(&self, _host: &Str, _task: &Task) -> bool {
        false
    }

    /// Whether more of the host's present task is on record, so that it need not wait between its operations.
    fn has_more(&self, _host: &Str) -> bool {
        false
    }

    /// Which host of the batch ran this `run_once` task, if its result waits to be replayed.
    fn runner_on_record(&self, _task: &Task, _batch: &[Str]) -> Option<String> {
        None
    }

    /// Whether it lets nothing more be carried out. The run ends with an error after the present task.
    fn has_stopped(&self) -> bool {
        false
    }

    /// Whether it has given this host a reply that stands for nothing, because it had stopped.
    fn has_held(&self, _host: &Str) -> bool {
        false
    }

    /// Whether, having stopped, it wants to see the later tasks too. The run then goes on unseen.
    fn looks_ahead(&self) -> bool {
        false
    }

    /// The time that a template of this task is to see, in microseconds since 1970.
    fn time(&self, _host: &str, _task: &str, now: i64) -> i64 {
        now
    }

    /// What a template of this task is to use in place of the system's next random bytes.
    fn random_seed(&self, _host: &str, _task: &str) -> Option<[u8; 32]> {
        None
    }

    /// The text in this value is secret.
    fn conceal(&self, _value: &Value) {}
}
