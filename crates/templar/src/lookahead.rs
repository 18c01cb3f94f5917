//! Rendering a loop's item before the earlier items have run.
//!
//! That gives the same result as rendering it in its turn only if it reads nothing that those items, or time, can
//! change. A [`Lookahead`] watches for such a read, and stops it before it has any effect.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use callsheet_jinja::{Goal, Kind};
use callsheet_value::{Holds, Str, Value};

use crate::{Error, Result, Scope, globals, is_template};

pub struct Lookahead {
    /// The variables whose values are not known yet.
    pending: Vec<Str>,
    is_watching: AtomicBool,
    was_too_early: AtomicBool,
}

impl Lookahead {
    pub fn new(pending: Vec<Str>) -> Arc<Self> {
        Arc::new(Self { pending, is_watching: true.into(), was_too_early: false.into() })
    }

    /// Stops watching, and says whether everything that was rendered meanwhile can be used.
    pub fn finish(&self) -> bool {
        self.is_watching.store(false, Relaxed);
        !self.was_too_early.load(Relaxed)
    }

    /// `None` stands for the list of all names.
    pub(crate) fn note_read(&self, name: Option<&Str>) {
        if name.map_or(!self.pending.is_empty(), |name| self.pending.contains(name)) {
            self.was_too_early.store(true, Relaxed);
        }
    }
}

impl Scope {
    /// The same variables, with every render reported to `lookahead`.
    pub fn watched_by(&self, lookahead: Option<Arc<Lookahead>>) -> Self {
        let mut scope = self.clone();
        if lookahead.is_some() {
            Arc::make_mut(&mut scope.0).lookahead = lookahead;
        }
        scope
    }

    pub fn lookahead(&self) -> Option<&Arc<Lookahead>> {
        self.0.lookahead.as_ref()
    }

    /// To be called before reading a clock, a file or a plugin. Fails during a lookahead.
    pub fn require_turn(&self) -> Result<()> {
        let Some(lookahead) = self.lookahead().filter(|it| it.is_watching.load(Relaxed)) else { return Ok(()) };
        lookahead.was_too_early.store(true, Relaxed);
        crate::render_stack::share_nothing();
        Err(Error::limit("an earlier item of the loop has not run yet"))
    }

    /// Whether a condition, by its text, can call no lookup or plugin and read no clock, whatever branch it takes.
    pub fn condition_reads_only_variables(&self, condition: &Value) -> bool {
        let Some(text) = condition.as_text() else { return true };
        let goal = if is_template(text) { Goal::Template } else { Goal::Expression };
        let Ok(compiled) = self.templar().compiled.inline(text, goal) else { return false };
        let uses = compiled.loaded.template.uses();
        let is_plain = |name: &Str| match self.stored(name) {
            Some(stored) => !stored.holds().any(Holds::TEMPLATE),
            None => !matches!(name.as_str(), "hostvars" | "vars") && !globals::reads_outside(name),
        };
        let is_native = |kind, name: &Str| self.templar().plugins.function(kind, name).is_none();
        uses.variables.iter().all(is_plain)
            && uses.filters.iter().all(|name| is_native(Kind::Filter, name))
            && uses.tests.iter().all(|name| is_native(Kind::Test, name))
    }
}
