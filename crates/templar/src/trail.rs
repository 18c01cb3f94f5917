//! The renders in progress on this thread, and what each has read.

use std::cell::RefCell;

use callsheet_value::Holds;

use crate::{Error, Result};

/// Which template, in which scope.
pub(crate) type Identity = (u64, usize);

pub(crate) struct Step {
    identity: Identity,
    /// The marks on everything that it read.
    pub(crate) marks: Holds,
}

thread_local! {
    static TRAIL: RefCell<Vec<Step>> = const { RefCell::new(Vec::new()) };
}

/// Pops its step even if the render unwinds.
struct Entered;

impl Drop for Entered {
    fn drop(&mut self) {
        TRAIL.with_borrow_mut(|trail| drop(trail.pop()));
    }
}

/// Does one render, and gives the marks on what it read.
pub(crate) fn follow<T>(identity: Identity, limit: usize, work: impl FnOnce() -> Result<T>) -> Result<(T, Holds)> {
    TRAIL.with_borrow_mut(|trail| {
        if trail.iter().any(|step| step.identity == identity) {
            return Err(Error::new("recursive loop detected in template: a variable needs its own value"));
        }
        if trail.len() > limit {
            return Err(Error::limit(format!(
                "recursive loop detected in template: variables nest more than {limit} deep"
            )));
        }
        trail.push(Step { identity, marks: Holds::default() });
        Ok(())
    })?;
    let _entered = Entered;
    work().map(|value| (value, marks()))
}

pub(crate) fn is_idle() -> bool {
    TRAIL.with_borrow(Vec::is_empty)
}

pub(crate) fn marks() -> Holds {
    TRAIL.with_borrow(|trail| trail.last().map(|step| step.marks).unwrap_or_default())
}

pub(crate) fn saw(holds: Holds) {
    if holds.any(Holds::UNSAFE | Holds::SECRET | Holds::VAULTED) {
        TRAIL.with_borrow_mut(|trail| trail.last_mut().map(|step| step.marks = step.marks | holds));
    }
}

pub(crate) fn reads_outside() -> Result<()> {
    Ok(())
}
