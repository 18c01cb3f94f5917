//! Resuming a run. Two promises decide everything here:
//!
//! 1. Nothing that finished runs again, and nothing that did not is passed over, unless the operator has agreed.
//! 2. Failing and resuming leaves the state that an unbroken run would.
//!
//! A resume runs the playbook from its start. [`JournalRecorder`] is asked before each operation, and either replays
//! its result, lets it run, or stops the run with a [`Question`]. What can be known from the [`History`] alone is
//! asked first, in `plan`. What shows only once a task is rendered is asked by the `matcher`.

mod clock;
mod entry;
mod history;
mod identity;
mod matcher;
mod plan;
mod pool;
mod questions;
mod recorder;
mod select;

use std::fs::File;

use callsheet_source::Diagnostic;

pub(crate) use self::entry::{BlockRef, Ending, Entry, Progress, Record, Verdict};
pub(crate) use self::history::{History, Past};
pub(crate) use self::identity::{Digest, Effect, Identity, reads_result};
pub use self::matcher::Outcome;
pub(crate) use self::pool::VISIT_GAP;
pub use self::questions::{Answer, Answers, Question, Reason};
pub(crate) use self::recorder::JournalRecorder;
use crate::Settings;
use crate::storage::{Run, Subject};

/// An unfinished run that is about to be resumed.
pub struct Resume {
    /// The run that was chosen.
    pub run: Run,
    pub(crate) history: History,
    /// Until the new run has its spool, another resume would choose the same run.
    pub(crate) lock: Option<File>,
}

impl Resume {
    /// Opens the run of this name, or else the last unfinished one with this subject.
    pub fn open(settings: &Settings, name: Option<&str>, subject: &Subject) -> Result<Self, Diagnostic> {
        let dir = &settings.dir;
        if dir.path().exists() {
            dir.make()?;
        }
        let lock = dir.lock();
        let run = select::choose(dir, name, subject)?;
        let mut history = History::read(dir, &run, &settings.keys)?;
        history.finished_since = select::finished_since(dir, &run);
        Ok(Self { run, history, lock })
    }

    /// Applies the operator's answers, and gives the questions that the record raises, answered or not.
    /// The run must not start while one of them is open.
    pub fn answer(&mut self, answers: Answers) -> Result<Vec<Question>, Diagnostic> {
        plan::settle(&mut self.history, answers)
    }
}

pub(crate) fn lacks_vault_password() -> Diagnostic {
    Diagnostic::new("that run had a vault password which this one lacks").hint("give the same password again")
}
