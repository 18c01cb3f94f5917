//! Tells whether preparing a loop's item needed an earlier item to have run.

use std::cell::Cell;
use std::sync::Arc;

use callsheet_protocol::Program;
use callsheet_source::Span;
use callsheet_templar::{Error, Variables};
use callsheet_value::{Str, Value};

use crate::vars::TaskVars;

thread_local! {
    /// While looking ahead, whether all is well so far.
    static AHEAD: Cell<Option<bool>> = const { Cell::new(None) };
}

/// `None` if `prepare` came to something that must wait its turn.
pub(super) fn independently<T>(prepare: impl FnOnce() -> T) -> Option<T> {
    AHEAD.set(Some(true));
    let prepared = prepare();
    (AHEAD.take() == Some(true)).then_some(prepared)
}

/// To be asked before touching the outside. If true, leave it alone and give any answer: the work is thrown away.
pub(crate) fn must_wait() -> bool {
    let ahead = AHEAD.get().is_some();
    AHEAD.set(ahead.then_some(false));
    ahead
}

/// Fails while looking ahead, when nothing may reach a host.
pub(super) fn in_turn() -> Result<(), Error> {
    if must_wait() { Err(Error::new("an earlier item has not run yet")) } else { Ok(()) }
}

pub(super) fn gives_no_facts(program: &Program) -> bool {
    matches!(program, Program::Native(name) if callsheet_modules::find(name).is_some_and(|spec| !spec.gives_facts))
}

/// Variables that notice a read of the name which the task registers.
pub(super) struct Watched {
    pub variables: Arc<TaskVars>,
    pub name: Option<Str>,
}

impl Variables for Watched {
    fn get(&self, name: &Str) -> Option<Value> {
        if self.name.as_ref() == Some(name) {
            must_wait();
        }
        self.variables.get(name)
    }

    fn names(&self) -> Vec<Str> {
        if self.name.is_some() {
            must_wait();
        }
        self.variables.names()
    }

    fn origin(&self, name: &str) -> Option<Span> {
        self.variables.origin(name)
    }
}
