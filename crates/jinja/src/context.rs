//! What a template needs from its surroundings.

use std::any::Any;
use std::sync::Arc;

use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Dialect, Error, ErrorKind, Str, Undefined, Value};

use crate::call::{Builtin, Call};
use crate::{Result, Rules, Template};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Filter,
    Test,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Test => "test",
        }
    }
}

/// Bounds that turn a runaway template into an error.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Macro calls, includes and variables, each within the last.
    pub recursion: usize,
    /// Items in a list that `range`, `*` or a filter makes.
    pub items: usize,
    /// Bytes in one text.
    pub text: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { recursion: 200, items: 10_000_000, text: 1 << 30 }
    }
}

impl Limits {
    pub fn check_items(&self, count: usize) -> Result<()> {
        if count > self.items {
            return Err(Error::limit(format!("this would make a list past the limit of {} items", self.items))
                .explain(|cause| cause.hint("if that is meant, raise CALLSHEET_MAX_LIST_ITEMS")));
        }
        Ok(())
    }

    pub fn check_text(&self, bytes: usize) -> Result<()> {
        if bytes > self.text {
            return Err(Error::limit(format!("this would make a text past the limit of {} bytes", self.text))
                .explain(|cause| cause.hint("if that is meant, raise CALLSHEET_MAX_TEXT_MB")));
        }
        Ok(())
    }
}

pub trait Context: Any {
    fn dialect(&self) -> Dialect;

    fn limits(&self) -> &Limits;

    /// Asked only once in a render, unless reading it had effects.
    fn variable(&self, name: &Str) -> Result<Option<Value>>;

    /// What is there when no variable has the name, even for a template imported without context.
    fn global(&self, name: &str) -> Option<Value>;

    /// Renders a template found in a string literal.
    fn render_embedded(&self, text: &Str) -> Result<Value>;

    fn builtin(&self, kind: Kind, name: &str) -> Option<&'static Builtin>;

    /// Whether a plugin has this name, which then wins over a builtin.
    fn has_plugin(&self, kind: Kind, name: &str) -> bool;

    fn call_plugin(&self, kind: Kind, name: &str, positional: &[Value], named: &[(Str, Value)]) -> Result<Value>;

    fn unknown(&self, kind: Kind, name: &str) -> Error;

    /// To be called before reading anything but the arguments, such as the clock or a file.
    fn reads_outside(&self) -> Result<()>;

    /// The time that a template is to see: `now`, unless a run is resumed. Both are in microseconds since 1970.
    fn repeatable_time(&self, now: i64) -> i64;

    /// Random bytes that a resumed run gets again. `None` leaves it to the system.
    fn repeatable_seed(&self) -> Option<[u8; 32]>;

    /// How often `reads_outside` has been called on this thread.
    fn effects(&self) -> u64;

    fn warn(&self, warning: Diagnostic);
}

impl dyn Context {
    pub fn rules(&self) -> Rules {
        Rules::of(self.dialect())
    }

    /// What a call gives its caller.
    #[inline]
    pub(crate) fn outcome(&self, result: Result<Value>) -> Result<Value> {
        match result {
            Err(error) if error.kind() != ErrorKind::Limit && self.rules().failures_wait => {
                Ok(Undefined::deferred(error))
            }
            result => result,
        }
    }

    pub fn callee(&self, kind: Kind, name: &Str) -> Result<Callee> {
        self.choose(kind, name, self.builtin(kind, name))
    }

    pub(crate) fn choose(&self, kind: Kind, name: &Str, builtin: Option<&'static Builtin>) -> Result<Callee> {
        if (builtin.is_none() || !name.contains('.')) && self.has_plugin(kind, name) {
            return Ok(Callee::Plugin(kind, name.clone()));
        }
        builtin.map(Callee::Builtin).ok_or_else(|| self.unknown(kind, name))
    }
}

/// A filter or test, found.
#[derive(Clone)]
pub enum Callee {
    Builtin(&'static Builtin),
    Plugin(Kind, Str),
}

impl Callee {
    #[inline]
    pub fn call(&self, context: &dyn Context, positional: &[Value], named: &[(Str, Value)]) -> Result<Value> {
        context.outcome(match self {
            Self::Builtin(builtin) => builtin.call(context, positional, named),
            Self::Plugin(kind, name) => context.call_plugin(*kind, name, positional, named),
        })
    }
}

impl Builtin {
    #[inline]
    pub(crate) fn call(&self, context: &dyn Context, positional: &[Value], named: &[(Str, Value)]) -> Result<Value> {
        (self.run)(&mut Call::new(context, self.names[0], positional, named))
    }
}

/// A template, and where its first line is if its lines are those of a file.
#[derive(Clone)]
pub struct Loaded {
    pub template: Arc<Template>,
    pub origin: Option<Span>,
}

/// Finds what `include`, `import` and `extends` name.
pub type Loader<'a> = &'a dyn Fn(&str) -> Result<Option<Loaded>>;
