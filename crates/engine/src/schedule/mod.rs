//! Who runs what, when. A walker takes a set of hosts through a play's tree: all of a batch under `linear`,
//! one host each under `free`. Only this module changes the run's state.

mod absence;
mod batch;
mod commit;
mod failures;
mod handlers;
mod include;
mod ledger;
mod meta;
mod passage;
mod play;
mod selection;
mod walk;

use callsheet_source::Diagnostic;
use callsheet_templar::Error;
pub use ledger::Ending;
pub(crate) use ledger::Ledger;
pub use selection::Listing;

/// Why a run stops short.
#[derive(Clone, Debug)]
pub enum Halt {
    /// The playbook is wrong.
    Invalid(Diagnostic),
    /// Anything else is.
    Error(Diagnostic),
    Interrupted,
}

/// Why a walker stops short.
#[derive(Clone, Debug)]
enum Stop {
    EndBatch,
    EndPlay,
    /// `max_fail_percentage` was exceeded.
    TooManyFailed,
    Halt(Halt),
}

type Flow<T> = Result<T, Stop>;

impl From<Diagnostic> for Halt {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Error(diagnostic)
    }
}

/// A play's own keywords are part of the playbook.
impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Invalid(error.into_diagnostic())
    }
}

impl<T: Into<Halt>> From<T> for Stop {
    fn from(halt: T) -> Self {
        Self::Halt(halt.into())
    }
}
