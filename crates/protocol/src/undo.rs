//! What the two ends say about undo records. The records themselves never leave the host.

use serde::{Deserialize, Serialize};

/// How a result starts if its call has added to a record.
pub const RECORDED: &str = "_ansible_undo_recorded";

/// One record: what one run replaced on one host, as one user.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordId {
    /// Letters, digits and dashes. Older records sort first.
    pub name: String,
    /// `CALLSHEET_UNDO_DIR`.
    pub directory: Option<String>,
}

/// Asks a native module to record what it replaces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    pub record: RecordId,
    /// Orders calls across the records of one machine, whose clock a run may set.
    pub sequence: u64,
    /// The most that all of a user's records may take.
    pub max_bytes: u64,
    pub days: u32,
    /// With `--confirm-within`: the host undoes the record after so many seconds without a word from the controller.
    pub confirm_within: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UndoRequest {
    pub record: RecordId,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Changes nothing.
    Describe { diff: bool },
    /// Undoes the calls whose `sequence` is in this range, the last first.
    Restore { sequences: std::ops::RangeInclusive<u64>, force: bool },
    /// Has the services that the run restarted read their old configuration.
    Restart { force: bool },
    /// Removes the record.
    Forget,
    /// Starts the time of `confirm_within` again.
    Postpone,
    /// Ends it.
    Confirm,
}

/// The answer to an [`UndoRequest`], as JSON.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub error: Option<String>,
    pub has_record: bool,
    /// Whether an undo has begun, be it the host's own.
    pub is_undoing: bool,
    pub items: Vec<Item>,
    /// Of each call that changed something.
    pub sequences: Vec<u64>,
}

/// One file, setting or service that the run changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    /// What an undo does to it, such as `restore` or `remove`.
    pub verb: String,
    pub name: String,
    /// Of its last change.
    pub sequence: u64,
    /// Whether it waits for [`Action::Restart`].
    pub is_restart: bool,
    pub verdict: Verdict,
    /// Its text now, and before the run.
    pub diff: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verdict {
    /// An undo would restore it.
    Pending,
    Restored,
    /// It was as before the run already.
    Unchanged,
    /// It is no longer as the run left it.
    ChangedSince,
    /// Why it can't be restored.
    Failed(String),
}

impl Verdict {
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Restored | Self::Unchanged)
    }
}
