//! What the engine supplies.

use std::sync::Arc;

use callsheet_source::{Diagnostic, Span};
use callsheet_value::{Dict, List, Str, Value};

use crate::{Error, Kind, Result, Scope};

/// Stored, unrendered variables.
pub trait Variables: Send + Sync {
    fn get(&self, name: &Str) -> Option<Value>;

    fn names(&self) -> Vec<Str>;

    /// Where it was defined.
    fn origin(&self, _name: &str) -> Option<Span> {
        None
    }
}

impl Variables for Dict {
    fn get(&self, name: &Str) -> Option<Value> {
        self.get_text(name).cloned()
    }

    fn names(&self) -> Vec<Str> {
        self.keys().filter_map(Value::as_text).cloned().collect()
    }

    fn origin(&self, name: &str) -> Option<Span> {
        self.entry(name)?.0.span()
    }
}

/// What `hostvars` shows.
pub trait Hosts: Send + Sync {
    fn names(&self) -> List;

    fn variables(&self, host: &str) -> Option<Arc<dyn Variables>>;
}

/// What a lookup gave.
pub struct LookupResult {
    /// As a rule, a list.
    pub values: Value,
    /// Whether it depends on nothing but the terms, the options and what was read through the scope.
    pub repeatable: bool,
}

/// A filter or test that is not native.
pub trait Function: Send + Sync {
    fn call(&self, args: &[Value], options: &Dict, scope: &Scope) -> Result<Value>;

    /// Whether its result depends on its arguments alone.
    fn is_pure(&self) -> bool {
        false
    }
}

/// What lies outside the language.
pub trait Plugins: Send + Sync {
    /// The terms are rendered, and `wantlist`, `errors` and `allow_unsafe` are already taken out.
    fn lookup(&self, name: &str, terms: &[Value], options: &Dict, scope: &Scope) -> Result<LookupResult>;

    /// Asked before the native ones for short names, and for any name that is not native. It must be cheap.
    fn function(&self, _kind: Kind, _name: &str) -> Option<Arc<dyn Function>> {
        None
    }

    fn warn(&self, warning: Diagnostic);

    /// Tells of something that later versions of Ansible refuse.
    fn deprecate(&self, _message: &str) {}

    /// The time that this host's task is to see, in microseconds since 1970.
    fn time(&self, _host: &str, _task: &str, now: i64) -> i64 {
        now
    }

    /// Random bytes for this host's task, in place of the system's.
    fn random_seed(&self, _host: &str, _task: &str) -> Option<[u8; 32]> {
        None
    }
}

/// Has no lookups, and drops warnings.
pub struct NoPlugins;

impl Plugins for NoPlugins {
    fn lookup(&self, name: &str, _: &[Value], _: &Dict, _: &Scope) -> Result<LookupResult> {
        Err(Error::new(format!("lookup plugin ({name}) not found")))
    }

    fn warn(&self, _: Diagnostic) {}
}
