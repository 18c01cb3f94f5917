//! How a command ends, with Ansible's exit codes.

use callsheet_engine::Halt;
use callsheet_output::explain;
use callsheet_playbook::{LoadError, LoadFailure};
use callsheet_search::absolute;
use callsheet_source::{Diagnostic, Span};
use callsheet_value::Dialect;

pub const ERROR: u8 = 1;
pub const HOSTS_FAILED: u8 = 2;
pub const UNREACHABLE: u8 = 4;
pub const INVALID: u8 = 4;
pub const BAD_OPTIONS: u8 = 5;
pub const INTERRUPTED: u8 = 99;
pub const CRASHED: u8 = 250;

/// An exit code, or a failure that is still to be explained.
pub type Exit = Result<u8, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub code: u8,
    pub diagnostic: Diagnostic,
}

impl Failure {
    pub fn new(code: u8, diagnostic: Diagnostic) -> Self {
        Self { code, diagnostic }
    }

    pub fn options(message: impl Into<String>) -> Self {
        Self::new(BAD_OPTIONS, Diagnostic::new(message))
    }

    /// For a command in which the lower codes have meanings of their own.
    pub fn at_least(self, code: u8) -> Self {
        Self { code: self.code.max(code), ..self }
    }

    /// Adds the place in Ansible's form, which ansible-lint and editors read from `--syntax-check`.
    pub fn located(mut self, dialect: Dialect) -> Self {
        let Some(span @ Span { line, column, .. }) = self.diagnostic.span else { return self };
        let path = absolute(span.path());
        let place = match dialect {
            Dialect::Classic => {
                format!("\n\nThe error appears to be in '{}': line {line}, column {column}", path.display())
            }
            Dialect::Modern => format!("\nOrigin: {}:{line}:{column}", path.display()),
        };
        let message = &mut self.diagnostic.message;
        message.insert_str(message.find('\n').unwrap_or(message.len()), &place);
        self
    }

    pub fn report(self) -> u8 {
        use std::io::Write;
        let _ = std::io::stderr().write_all(explain("error", &self.diagnostic).as_bytes());
        self.code
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(ERROR, diagnostic)
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        Self::new(if error.fault == LoadFailure::Missing { ERROR } else { INVALID }, error.diagnostic)
    }
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Invalid(diagnostic) => Self::new(INVALID, diagnostic),
            Halt::Error(diagnostic) => diagnostic.into(),
            Halt::Interrupted => Self::new(INTERRUPTED, Diagnostic::new("User interrupted execution")),
        }
    }
}
