//! The renders in progress on this thread, and what each has read.
//!
//! A render that asks for a template of its own scope records only the result, and is `delegating`
//! meanwhile. Every other render in progress records each stored variable that is read on its behalf.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use callsheet_value::{Holds, Str, Value};

use crate::memo::{Claim, HostvarsDeps, Read, Record};
use crate::{Error, Kind, Result, Scope};

/// A render that reads more than this is not worth replaying.
const MAX_READS: usize = 2048;

pub(crate) struct Frame {
    scope: u64,
    template: usize,
    /// The marks on everything that it read.
    marks: Holds,
    /// `None` once its result cannot be shared.
    pub(crate) record: Option<Record>,
    /// What was rendered in looking for a shared result, so that nothing is rendered twice,
    /// with how many effects it had.
    replayed: VecDeque<(Str, Result<Value>, u64)>,
    delegating: bool,
    pub(crate) claim: Option<Claim>,
}

thread_local! {
    static STACK: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
    static EFFECTS: Cell<u64> = const { Cell::new(0) };
    /// The filters and tests that the outermost render has found no plugin for, their names padded with zeros.
    static NOT_PLUGINS: RefCell<Vec<(Kind, [u8; 16])>> = const { RefCell::new(Vec::new()) };
    static SPECULATING: Cell<bool> = const { Cell::new(false) };
}

/// A render in progress. It leaves the stack when dropped.
pub(crate) struct Entered(());

impl Drop for Entered {
    fn drop(&mut self) {
        drop(STACK.with_borrow_mut(Vec::pop));
    }
}

pub(crate) fn enter(scope: &Scope, template: usize) -> Result<Entered> {
    let settings = &scope.templar().settings;
    let (scope, limit) = (scope.identity(), settings.limits.recursion);
    let (loops, depth) =
        STACK.with_borrow(|stack| (stack.iter().any(|it| (it.scope, it.template) == (scope, template)), stack.len()));
    if loops || depth > limit {
        // The error depends on who asked, so no result that follows from it may be shared.
        reads_outside()?;
        return Err(match loops {
            true => Error::new("recursive loop detected in template: a variable needs its own value"),
            false => {
                Error::limit(format!("recursive loop detected in template: variables nest more than {limit} deep"))
                    .explain(|cause| cause.hint("if that is meant, raise CALLSHEET_MAX_TEMPLATE_DEPTH"))
            }
        });
    }
    if depth == 0 {
        NOT_PLUGINS.with_borrow_mut(Vec::clear);
    }
    let (record, replayed) = (settings.memo.then(Record::default), VecDeque::new());
    let frame = Frame { scope, template, marks: Holds::default(), record, replayed, delegating: false, claim: None };
    STACK.with_borrow_mut(|stack| stack.push(frame));
    Ok(Entered(()))
}

pub(crate) fn with_current<T>(work: impl FnOnce(&mut Frame) -> T) -> Option<T> {
    STACK.with_borrow_mut(|stack| stack.last_mut().map(work))
}

pub(crate) fn is_idle() -> bool {
    STACK.with_borrow(Vec::is_empty)
}

/// Asks once in a render, since `select` and its kin look up their test at every call, and asking takes a lock.
pub(crate) fn has_plugin(kind: Kind, name: &str, ask: impl FnOnce() -> bool) -> bool {
    let mut padded = [0; 16];
    match padded.get_mut(..name.len()) {
        Some(start) if !is_idle() && !name.ends_with('\0') => start.copy_from_slice(name.as_bytes()),
        _ => return ask(),
    }
    if NOT_PLUGINS.with_borrow(|known| known.contains(&(kind, padded))) {
        return false;
    }
    let found = ask();
    NOT_PLUGINS.with_borrow_mut(|known| known.extend((!found).then_some((kind, padded))));
    found
}

pub(crate) fn marks() -> Holds {
    with_current(|frame| frame.marks).unwrap_or_default()
}

pub(crate) fn saw(holds: Holds) {
    if holds.any(Holds::UNSAFE | Holds::SECRET | Holds::VAULTED) {
        with_current(|frame| frame.marks = frame.marks | holds);
    }
}

impl Frame {
    fn note(&mut self, read: Read, fingerprint: Option<u128>) {
        match self.record.as_mut().zip(fingerprint) {
            Some((record, fingerprint)) if record.own.len() < MAX_READS => record.own.push((read, fingerprint)),
            _ => (self.record, self.claim) = (None, None),
        }
    }
}

fn for_each_recorder(mut work: impl FnMut(&mut Frame)) {
    STACK.with_borrow_mut(|stack| {
        stack.iter_mut().filter(|frame| !frame.delegating && frame.record.is_some()).for_each(&mut work)
    });
}

/// Records a read of one variable, or of all names, in each render that must know of it.
fn saw_in(scope: &Scope, name: Option<&Str>, fingerprint: impl Fn(&Scope) -> Option<u128>) {
    for_each_recorder(|frame| {
        let mut scope = scope;
        while scope.identity() != frame.scope
            && let Some((extra, below)) = &scope.0.over
        {
            if name.is_some_and(|name| extra.get_text(name).is_some()) {
                return;
            }
            scope = below;
        }
        let Some(record) = &mut frame.record else { return };
        if scope.identity() == frame.scope {
            let read = name.cloned().map_or(Read::Names, Read::Stored);
            if !record.own.iter().any(|(known, _)| *known == read) {
                frame.note(read, fingerprint(scope));
            }
        } else if scope.0.owner.is_some() {
            record.hostvars.add(name);
        } else {
            frame.note(Read::Names, None);
        }
    });
}

pub(crate) fn saw_stored(scope: &Scope, name: &Str, stored: Option<&Value>) {
    saw_in(scope, Some(name), |_| stored.map_or(Some(0), Value::fingerprint));
}

pub(crate) fn saw_names(scope: &Scope) {
    saw_in(scope, None, |scope| Value::list(scope.0.variables.names()).fingerprint());
}

pub(crate) fn saw_inventory() {
    for_each_recorder(|frame| frame.record.iter_mut().for_each(|record| record.hostvars.inventory = true));
}

/// What a shared result read of other hosts is read by whoever takes it.
pub(crate) fn saw_hostvars(hostvars: &HostvarsDeps) {
    for_each_recorder(|frame| frame.record.iter_mut().for_each(|record| record.hostvars.include(hostvars)));
}

/// Renders a template for the current render, which records the result if the scope is its own.
pub(crate) fn observe(scope: &Scope, text: &Str, render: impl FnOnce() -> Result<Value>) -> Result<Value> {
    let replayed = with_current(|frame| {
        let is_own = frame.scope == scope.identity() && !frame.delegating;
        let replayed = frame.replayed.pop_front_if(|(known, ..)| is_own && known == text);
        (is_own && frame.record.is_some(), replayed)
    });
    match replayed {
        Some((_, Some((_, result, had)))) => {
            // The render is only now counting them.
            EFFECTS.set(effects() + had);
            result
        }
        Some((true, None)) => delegate(text, render),
        _ => render(),
    }
}

fn delegate(text: &Str, render: impl FnOnce() -> Result<Value>) -> Result<Value> {
    with_current(|frame| frame.delegating = true);
    let result = render();
    let fingerprint = match &result {
        Ok(value) => value.fingerprint(),
        Err(error) if error.is_undefined() => Value::tuple([Value::Omit, error.message().into()]).fingerprint(),
        Err(_) => None,
    };
    with_current(|frame| {
        frame.delegating = false;
        frame.note(Read::Rendered(text.clone()), fingerprint);
    });
    result
}

/// Makes a read that an earlier render made, and gives the fingerprint of what it finds now.
pub(crate) fn replay(scope: &Scope, read: &Read) -> Option<u128> {
    match read {
        Read::Stored(name) => drop(scope.stored(name)),
        Read::Names => saw_names(scope),
        Read::Rendered(text) => {
            let before = effects();
            let result = delegate(text, || scope.render_unobserved(text));
            with_current(|frame| frame.replayed.push_back((text.clone(), result, effects() - before)));
        }
    }
    with_current(|frame| frame.record.as_ref()?.own.last().filter(|(last, _)| last == read).map(|(_, found)| *found))?
}

/// No render in progress may be shared.
pub(crate) fn share_nothing() {
    STACK.with_borrow_mut(|stack| stack.iter_mut().for_each(|frame| (frame.record, frame.claim) = (None, None)));
}

/// To be called before reading the clock, a file or anything else that is not a variable.
pub(crate) fn reads_outside() -> Result<()> {
    EFFECTS.set(effects() + 1);
    share_nothing();
    if is_speculating() { Err(Error::limit("a value that nobody has asked for must not have effects")) } else { Ok(()) }
}

/// To be called before a plugin, which may be slow or have effects. Nobody waits on this thread meanwhile.
pub(crate) fn may_block() -> Result<()> {
    STACK.with_borrow_mut(|stack| stack.iter_mut().for_each(|frame| frame.claim = None));
    if is_speculating() { reads_outside() } else { Ok(()) }
}

pub(crate) fn effects() -> u64 {
    EFFECTS.get()
}

pub(crate) fn is_speculating() -> bool {
    SPECULATING.get()
}

/// Does work that nobody has asked for yet, and gives up before anything that could have an effect.
pub(crate) fn speculate(work: impl FnOnce() -> Result<Value>) -> Option<Value> {
    let before = SPECULATING.replace(true);
    let result = work();
    SPECULATING.set(before);
    result.ok().filter(|_| with_current(|frame| frame.record.is_some()) == Some(true))
}
