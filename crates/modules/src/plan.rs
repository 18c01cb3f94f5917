//! The shape of a module: it observes the host and plans steps; the runner applies them, except in check mode.

use std::cell::RefCell;
use std::ops::Deref;

use callsheet_protocol::{Channel, Declined, ModuleCall};

use crate::args::{self, Args, Values};
use crate::prelude::*;
use crate::{Spec, disk};

pub(crate) trait Module: Args {
    const CHECK_MODE: bool = true;
    const GIVES_FACTS: bool = false;
    /// Whether it never plans a step and runs no program of the user's.
    const ONLY_READS: bool = false;
    const SLOT: SlotUse = SlotUse::Never;
    /// Whether its steps record all that they change, if they change anything. See [`crate::undo`].
    const UNDOABLE: bool = false;

    /// Looks at the host, without changing it, and says what to do.
    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()>;

    /// For [`SlotUse::Always`]: whether these arguments may turn out to leave nothing to run.
    fn may_do_nothing(_args: &Map, _check: bool) -> bool {
        false
    }

    /// Names a value that is not implemented, judging by the arguments as given.
    fn unsupported(_args: &Map) -> Option<String> {
        None
    }
}

/// Permission to modify the host. Only the runner makes one, and never in check mode.
pub(crate) struct Writer<'a>(&'a Host<'a>);

impl<'a> Writer<'a> {
    /// An undo is no module, and has a check mode of its own.
    pub fn for_undo(host: &'a Host<'a>) -> Self {
        Self(host)
    }
}

impl<'a> Deref for Writer<'a> {
    type Target = Host<'a>;

    fn deref(&self) -> &Host<'a> {
        self.0
    }
}

type Step<'a> = Box<dyn FnOnce(&Writer) -> Result<()> + 'a>;

type Continuation<'a> = Box<dyn FnOnce(&mut Plan<'a>) -> Result<()> + 'a>;

#[derive(Default)]
pub(crate) struct Plan<'a> {
    changed: bool,
    needs_slot: bool,
    has_effect: bool,
    steps: Vec<Step<'a>>,
    continuations: Vec<Continuation<'a>>,
    /// Held from observing until the last step is done.
    locks: Vec<disk::EditLock>,
}

impl<'a> Plan<'a> {
    /// A step that makes the task count as changed.
    pub fn change(&mut self, step: impl FnOnce(&Writer) -> Result<()> + 'a) {
        self.changed = true;
        self.step(step);
    }

    /// A step that is no change in itself, or that sets `changed` once it knows.
    pub fn step(&mut self, step: impl FnOnce(&Writer) -> Result<()> + 'a) {
        self.has_effect = true;
        self.refresh(step);
    }

    /// A step that only brings a cache up to date. Repeating it does no harm, so the call may still be declined.
    pub fn refresh(&mut self, step: impl FnOnce(&Writer) -> Result<()> + 'a) {
        self.steps.push(Box::new(step));
    }

    /// Has the steps wait for a slot, in a module whose steps otherwise only edit files.
    pub fn require_slot(&mut self) {
        self.needs_slot = true;
    }

    /// Fills in the result after the steps, in check mode too.
    pub fn describe(&mut self, description: impl FnOnce() -> Result<()> + 'a) {
        self.then(|_| description());
    }

    /// Observes and plans further once the steps so far are done, as after refreshing a package index.
    pub fn then(&mut self, continuation: impl FnOnce(&mut Self) -> Result<()> + 'a) {
        self.continuations.push(Box::new(continuation));
    }

    /// For a program that alone can tell whether it changes anything. `predict` stands in for it in check mode.
    pub fn attempt(
        &mut self,
        host: &Host,
        predict: impl FnOnce() -> Result<bool>,
        perform: impl FnOnce(&Writer) -> Result<bool> + 'a,
    ) -> Result<()> {
        self.changed |= host.check_mode() && predict()?;
        self.step(|writer| {
            if perform(writer)? {
                writer.set("changed", true);
            }
            Ok(())
        });
        Ok(())
    }

    /// Waits until no other task is editing `path`, and keeps others out until this plan is done.
    pub fn lock_for_edit(&mut self, host: &Host, path: &Path) -> Result<()> {
        self.locks.extend(disk::EditLock::wait(host, path)?);
        Ok(())
    }

    pub fn changes(&self) -> bool {
        self.changed
    }

    fn apply(self, host: &Host, slot: SlotUse) -> Result<()> {
        if self.changed {
            host.set("changed", true);
        }
        if !host.check_mode() && !self.steps.is_empty() {
            if self.needs_slot || slot != SlotUse::Never {
                host.require_slot()?;
            }
            if self.has_effect {
                host.note_effect();
            }
            for step in self.steps {
                let outcome = step(&Writer(host));
                outcome.and(Writer(host).record_outcome())?;
            }
        }
        self.continuations.into_iter().try_for_each(|continuation| {
            let mut plan = Self::default();
            continuation(&mut plan)?;
            plan.apply(host, slot)
        })
    }
}

pub(crate) fn converge<M: Module>(mut values: Values, host: &Host) -> Result<()> {
    let module = M::read(&mut values)?;
    let mut plan = Plan::default();
    module.plan(host, &mut plan)?;
    plan.apply(host, M::SLOT)
}

/// Runs another module in place of this one, as `package` and `service` do.
pub(crate) fn delegate(name: &str, given: Map, host: &Host) -> Result<()> {
    start(crate::find(name).ok_or_else(|| Failure::unsupported(format!("the module {name}")))?, given, host)
}

fn start(spec: &Spec, given: Map, host: &Host) -> Result<()> {
    if let Some(what) = spec.unsupported(&given) {
        return Err(Failure::unsupported(what));
    }
    let values = args::validate(spec, given, host)?;
    if host.check_mode() && !spec.supports_check_mode {
        host.set("skipped", true);
        host.set("msg", format!("remote module ({}) does not support check mode", spec.name));
        return Ok(());
    }
    (spec.start)(values, host)
}

pub(crate) fn execute(spec: &Spec, call: &ModuleCall, channel: &mut dyn Channel) -> std::result::Result<Map, Declined> {
    let mut given: Map = match serde_json::from_str(&call.args).context("The arguments are not a JSON object") {
        Ok(given) => given,
        Err(failure) => return Ok(failure.into_result()),
    };
    let modern = given.shift_remove("_dialect").is_some_and(|dialect| dialect == "modern");
    let line = RefCell::new(channel);
    let host = Host::new(call, &line, modern);
    let outcome = start(spec, given, &host);
    if let Some(why) = outcome.as_ref().err().and_then(Failure::declined).filter(|_| !host.had_effect()) {
        return Err(why.clone());
    }
    let mut result = host.take_result(outcome);
    disk::describe_named_path(&host, &mut result);
    args::mask(&mut result, &host.secrets());
    if host.open_changes.has_recorded.get() {
        result.shift_insert(0, callsheet_protocol::undo::RECORDED.into(), true.into());
    }
    Ok(result)
}
