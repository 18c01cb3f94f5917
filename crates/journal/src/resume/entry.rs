//! What the spool holds in the clear: names, places, statuses and times.
//!
//! postcard stores fields and variants by position, so any change but a new last variant makes a new format.

use serde::{Deserialize, Serialize};

use super::Effect;
use crate::pending::PlayKey;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Entry {
    /// An operation is about to be sent. Its `Identity` is sealed.
    Begin(Record),
    /// An operation has ended, or is to run again. Its result is sealed.
    Progress(u64, Progress),
    /// How an item's attempts were judged, unless that is just the success which they reported.
    Judged(Vec<u64>, Verdict),
    /// The host has failed for good, at these tasks and by these operations, in the bodies of these blocks.
    Failed {
        host: String,
        tasks: Vec<String>,
        ids: Vec<u64>,
        blocks: Vec<u64>,
    },
    /// Whether the host's open operations wait for their turn, and so have done nothing yet.
    Waiting(String, bool),
    /// Another operation has taken this one's place. See [`Record::is_superseded`].
    Superseded(u64),
    Forget(Vec<u64>),
    /// Two runs' numbers for one pass through a block.
    SameBlock(u64, u64),
    /// The host has something to do in a block that it had left.
    Reopened(String, u64),
    /// The run stopped to ask about this task.
    Asked(String),
    /// What `now()` gave, in microseconds since 1970.
    Clock {
        host: String,
        task: String,
        time: i64,
    },
    /// The key of format 1's digests is sealed.
    Format1Key,
    /// The task has notified these handlers, or will if the operation `pending_on` changes anything.
    Notified {
        host: String,
        play: PlayKey,
        task: String,
        handlers: Vec<String>,
        pending_on: Option<u64>,
    },
    HandlerRan {
        host: String,
        play: PlayKey,
        handler: String,
        was_replayed: bool,
    },
    /// The run has ended, so nothing can be missing after this.
    Closed,
}

/// One operation: one attempt at one item of a task, on one host.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub id: u64,
    pub host: String,
    /// Whether that host did it for its whole batch.
    pub is_shared: bool,
    /// The play's name as written. Format 1 has none.
    pub play: Option<String>,
    /// The task's name as written, or its action.
    pub task: String,
    pub is_named: bool,
    /// A file and a line.
    pub place: String,
    /// The same for all operations of one pass through the task, and in the order of the host's passes.
    pub visit: u64,
    /// Its position in the loop, from zero.
    pub item: Option<u32>,
    pub effect: Effect,
    /// Whether the task has `until` or `retries`.
    pub is_retried: bool,
    /// The blocks with a `rescue` or an `always` around it, the outermost first.
    pub blocks: Vec<BlockRef>,
    /// The number of the pass through a handler that it belongs to, and that handler's name.
    pub handler: Option<(u64, String)>,
    /// An earlier try changed the host, or may have, so this one counts as a change.
    pub owes_change: bool,
    /// It was taken for an older form of another operation. That is a guess, so it stays for an exact match.
    pub is_superseded: bool,
    /// When its run started, in milliseconds since 1970.
    pub run_started: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BlockRef {
    pub id: u64,
    /// Whether this is the block's `rescue` or `always`, and not its body.
    pub is_cleanup: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Progress {
    InFlight,
    /// It was not sent yet.
    Waiting,
    Ended(Ending),
    /// It is to run again.
    Again {
        owes_change: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub reported: Verdict,
    /// After `changed_when` and `failed_when`.
    pub judged: Option<Verdict>,
    pub skipped: bool,
    /// The connection broke, and the host may have gone on.
    pub is_lost: bool,
    pub aborted: bool,
    pub shown: bool,
    /// A replay needs more of the result than its status.
    pub needs_result: bool,
    /// The operator said to take it as done, so a replay makes do with the status.
    pub is_assumed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub changed: bool,
    /// Unreachable counts too.
    pub failed: bool,
}

impl Ending {
    /// For an operation whose result never came. It may have changed something, so it notifies.
    pub fn assumed() -> Self {
        let changed = Verdict { changed: true, failed: false };
        Self { reported: changed, judged: Some(changed), is_assumed: true, ..Self::default() }
    }

    pub fn verdict(&self) -> Verdict {
        self.judged.unwrap_or(self.reported)
    }
}

impl Record {
    pub fn is_of(&self, play: &str, task: &str) -> bool {
        self.task == task && self.play.as_ref().is_none_or(|own| own == play)
    }

    /// Whether it is in that block, and if so whether in its `rescue` or `always`.
    pub fn is_cleanup_of(&self, block: u64) -> Option<bool> {
        self.blocks.iter().find(|it| it.id == block).map(|it| it.is_cleanup)
    }
}
