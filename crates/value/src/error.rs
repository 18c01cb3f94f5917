//! Why a value could not be had.

use std::fmt;
use std::sync::Arc;

use callsheet_source::{Diagnostic, Span};

use crate::{Str, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Undefined,
    /// A lookup failed.
    Lookup,
    Syntax,
    ZeroDivision,
    /// A variable needs itself, or a limit was reached. Nothing catches these.
    Limit,
    Other,
}

#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    diagnostic: Diagnostic,
    missing: Option<Str>,
}

impl Error {
    #[cold]
    pub fn of(kind: ErrorKind, diagnostic: Diagnostic) -> Self {
        Self(Box::new(Details { kind, diagnostic, missing: None }))
    }

    pub fn new(message: impl Into<String>) -> Self {
        Diagnostic::new(message).into()
    }

    pub fn undefined(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Undefined, Diagnostic::new(message))
    }

    pub fn lookup(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Lookup, Diagnostic::new(message))
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Limit, Diagnostic::new(message))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn is_undefined(&self) -> bool {
        self.kind() == ErrorKind::Undefined
    }

    pub fn is_lookup(&self) -> bool {
        self.kind() == ErrorKind::Lookup
    }

    pub fn message(&self) -> &str {
        &self.0.diagnostic.message
    }

    /// The variable whose absence caused this.
    pub fn missing(&self) -> Option<&Str> {
        self.0.missing.as_ref()
    }

    pub fn diagnostic(&self) -> &Diagnostic {
        &self.0.diagnostic
    }

    /// Changes what is said, and keeps the kind.
    pub fn explain(mut self, change: impl FnOnce(Diagnostic) -> Diagnostic) -> Self {
        self.0.diagnostic = change(self.0.diagnostic);
        self
    }

    /// Sets the position, unless a closer one is known already.
    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        self.explain(|diagnostic| diagnostic.at(span))
    }

    pub fn into_diagnostic(self) -> Diagnostic {
        self.0.diagnostic
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::of(ErrorKind::Other, diagnostic)
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        error.into_diagnostic()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// An error that waits until someone uses the value.
#[derive(Debug)]
pub struct Undefined {
    pub message: String,
    cause: Cause,
}

#[derive(Debug)]
enum Cause {
    Absent,
    Name(Str),
    OfHost { host: Str, lacks_facts: bool },
    NoElse,
    Failed(Error),
}

impl Undefined {
    pub fn because(message: impl Into<String>) -> Value {
        Self { message: message.into(), cause: Cause::Absent }.into()
    }

    pub fn variable(name: &Str) -> Value {
        Self { message: ["'", name, "' is undefined"].concat(), cause: Cause::Name(name.clone()) }.into()
    }

    /// A name that is missing under `hostvars[host]`.
    pub fn of_host(message: String, host: Str, lacks_facts: bool) -> Value {
        Self { message, cause: Cause::OfHost { host, lacks_facts } }.into()
    }

    /// What `a if false` gives. It prints as nothing, and is false and empty.
    pub fn no_else() -> Value {
        let message = "the inline if-expression evaluated to false and no else section was defined.".into();
        Self { message, cause: Cause::NoElse }.into()
    }

    pub fn deferred(error: Error) -> Value {
        Self { message: error.message().into(), cause: Cause::Failed(error) }.into()
    }

    pub fn is_lenient(&self) -> bool {
        matches!(self.cause, Cause::NoElse)
    }

    /// Whether it stands for a failure other than absence, which `default` must not hide.
    pub fn is_failure(&self) -> bool {
        matches!(&self.cause, Cause::Failed(error) if !error.is_undefined())
    }

    #[cold]
    pub fn error(&self) -> Error {
        match &self.cause {
            Cause::Failed(error) => error.clone(),
            Cause::Absent | Cause::NoElse => Error::undefined(&self.message),
            Cause::OfHost { host, lacks_facts: false } => {
                Error::undefined(&self.message).explain(|it| it.note(format!("among the variables of the host {host}")))
            }
            Cause::OfHost { host, lacks_facts: true } => Error::undefined(&self.message).explain(|it| {
                it.note(format!("the facts of the host {host} were never gathered"))
                    .hint("gather them in an earlier play, within --limit too, or turn the fact cache on")
            }),
            Cause::Name(name) => {
                let mut error = Error::undefined(&self.message).explain(|it| it.highlighting(name.as_str()));
                error.0.missing = Some(name.clone());
                error
            }
        }
    }
}

impl From<Undefined> for Value {
    fn from(undefined: Undefined) -> Self {
        Self::Undefined(Arc::new(undefined))
    }
}
