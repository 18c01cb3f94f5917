//! Why a run stops short.

use callsheet_source::Diagnostic;
use callsheet_templar::Error;

#[derive(Clone, Debug)]
pub enum Halt {
    /// The playbook is wrong.
    Invalid(Diagnostic),
    /// Anything else is.
    Error(Diagnostic),
    Interrupted,
}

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
