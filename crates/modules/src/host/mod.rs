//! One call's view of the host: its environment, its channel to the controller, and the result so far.

mod accounts;
mod clock;
mod names;
mod paths;
mod process;
mod rules;

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::time::{Duration, Instant};

pub(crate) use accounts::{Account, GroupEntry};
use callsheet_protocol::undo::Recording;
use callsheet_protocol::{Channel, Declined, ModuleCall, Offer};
pub(crate) use paths::HostPath;
pub(crate) use process::{Command, Output};
use rules::Rules;

use crate::prelude::*;
use crate::undo::OpenChanges;

/// How often a waiting module asks whether it was cancelled.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A [`Channel`] that planning and steps can share.
pub(crate) trait SharedChannel {
    fn with(&self, action: &mut dyn FnMut(&mut dyn Channel) -> io::Result<()>) -> io::Result<()>;
}

impl SharedChannel for RefCell<&mut dyn Channel> {
    fn with(&self, action: &mut dyn FnMut(&mut dyn Channel) -> io::Result<()>) -> io::Result<()> {
        action(*self.borrow_mut())
    }
}

pub(crate) struct Host<'a> {
    call: &'a ModuleCall,
    channel: &'a dyn SharedChannel,
    pub rules: Rules,
    result: RefCell<Map>,
    warnings: RefCell<Vec<String>>,
    secrets: RefCell<Vec<String>>,
    accounts: accounts::Cache,
    had_effect: Cell<bool>,
    pub open_changes: OpenChanges,
}

impl<'a> Host<'a> {
    pub fn new(call: &'a ModuleCall, channel: &'a dyn SharedChannel, modern: bool) -> Self {
        Self {
            call,
            channel,
            rules: Rules::new(modern),
            result: RefCell::new(object(json!({"changed": false}))),
            warnings: RefCell::default(),
            secrets: RefCell::default(),
            accounts: accounts::Cache::default(),
            had_effect: Cell::new(false),
            open_changes: OpenChanges::default(),
        }
    }

    /// Check mode, for the few results that are worded differently in it.
    pub fn check_mode(&self) -> bool {
        self.call.check
    }

    pub fn has_slot(&self) -> bool {
        self.call.has_slot
    }

    /// Declines the call unless it holds a slot. Network requests need one even in check mode.
    pub fn require_slot(&self) -> Result<()> {
        if self.has_slot() { Ok(()) } else { Err(Failure::decline(Declined::NeedsSlot)) }
    }

    /// Marks the point after which the call can't be declined, since repeating it would repeat an effect.
    pub fn note_effect(&self) {
        self.had_effect.set(true);
    }

    pub fn had_effect(&self) -> bool {
        self.had_effect.get()
    }

    pub fn wants_diff(&self) -> bool {
        self.call.diff
    }

    pub fn is_no_log(&self) -> bool {
        self.call.no_log
    }

    /// Under `--undoable`.
    pub fn recording(&self) -> Option<&'a Recording> {
        self.call.recording.as_ref()
    }

    /// Sets a key of the result.
    pub fn set(&self, key: &str, value: impl Into<Json>) {
        self.result.borrow_mut().insert(key.to_owned(), value.into());
    }

    /// Edits a key of the result, if it is there.
    pub fn update(&self, key: &str, edit: impl FnOnce(&mut Json)) {
        self.result.borrow_mut().get_mut(key).map(edit);
    }

    pub fn unset(&self, key: &str) {
        self.result.borrow_mut().shift_remove(key);
    }

    /// Sets each member of a `json!({..})`.
    pub fn set_all(&self, members: Json) {
        self.result.borrow_mut().extend(object(members));
    }

    pub fn warn(&self, warning: impl Into<String>) {
        let (warning, mut warnings) = (warning.into(), self.warnings.borrow_mut());
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Has `secret` masked wherever it shows in the result.
    pub fn keep_secret(&self, secret: &str) {
        if !secret.is_empty() {
            self.secrets.borrow_mut().push(secret.to_owned());
        }
    }

    pub fn secrets(&self) -> Vec<String> {
        self.secrets.take()
    }

    pub fn take_result(&self, outcome: Result<()>) -> Map {
        let mut result = outcome.map_or_else(Failure::into_result, |()| self.result.take());
        let warnings = self.warnings.take();
        if !warnings.is_empty() {
            result.insert("warnings".into(), warnings.into());
        }
        result
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        match self.call.environment.iter().rfind(|(key, _)| key == name) {
            Some((_, value)) => Some(value.clone()),
            None => std::env::var_os(name.to_os()).map(|value| value.to_text()),
        }
    }

    pub fn environment(&self) -> Map {
        let login = std::env::vars_os().map(|(key, value)| (key.to_text(), value.to_text()));
        login.chain(self.call.environment.iter().cloned()).collect::<Json>().as_object().cloned().unwrap_or_default()
    }

    pub fn offer(&self, index: usize) -> Result<&'a Offer> {
        self.call.offers.get(index).ok_or_else(|| Failure::new("The controller offered no such content"))
    }

    pub fn receive(&self, offer: usize, sink: &mut dyn Write) -> Result<()> {
        self.channel.with(&mut |channel| channel.receive(offer, sink)).context("Could not receive the content")
    }

    pub fn send(&self, piece: &[u8]) -> Result<()> {
        self.channel.with(&mut |channel| channel.send(piece)).context("Could not send the file")
    }

    /// Fails once the task has timed out or the controller is gone.
    pub fn check_cancelled(&self) -> Result<()> {
        let stop = || Err(io::Error::other("it timed out, or the controller is gone"));
        self.channel
            .with(&mut |channel| if channel.cancelled() { stop() } else { Ok(()) })
            .context("The task was stopped")
    }

    /// The most output to collect from a program.
    fn max_output(&self) -> usize {
        let mut limit = usize::MAX;
        let _ = self.channel.with(&mut |channel| {
            limit = channel.max_output();
            Ok(())
        });
        limit
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.check_cancelled()?;
            std::thread::sleep(left.min(POLL_INTERVAL));
        }
        Ok(())
    }
}
