//! Under `--undoable`: has hosts record what native modules replace, and notes the tasks that no record covers.

use callsheet_connection::{Endpoint, LinkError};
use callsheet_events::{Status, TaskInfo};
use callsheet_protocol::undo::Recording;
use callsheet_protocol::{ModuleCall, Program};
use callsheet_source::Diagnostic;
use callsheet_templar::Error;

use super::{Call, Reply};

/// The controller's notes on an undoable run. Every method may be called from many threads, and nothing is sent if one
/// fails. A `host` is the machine that a task is aimed at.
pub trait UndoLog: Send + Sync {
    /// Before any request is sent.
    fn connecting(&self, host: &str, endpoint: &Endpoint);

    /// Before a call that is to record its changes is sent.
    fn recording(&self, host: &str, endpoint: &Endpoint) -> Result<Recording, Diagnostic>;

    /// After it, once for each. Without a response, its changes may still be to come.
    fn answered(&self, recording: &Recording, response: Option<Result<&[u8], &LinkError>>);

    /// Before something that may change the host and can't be undone. `kind` is as in "it ran a command".
    fn irreversible(&self, host: &str, task: &TaskInfo, kind: &str) -> Result<u64, Diagnostic>;

    /// That has changed nothing after all.
    fn unchanged(&self, id: u64);

    /// Whether hosts run a timer, under `--confirm-within`.
    fn has_timers(&self) -> bool;
}

/// The kind under which commands and scripts are logged.
pub const IRREVERSIBLE_COMMAND: &str = "a command";

fn is_undoable(call: &ModuleCall) -> bool {
    matches!(&call.program, Program::Native(name) if callsheet_modules::find(name).is_some_and(|it| it.is_undoable))
}

impl Call<'_> {
    /// What asks the host to record this call's changes, if it can.
    pub(super) fn recording(&self, call: &ModuleCall) -> Result<Option<Recording>, Error> {
        let Some(log) = self.engine().undo_log().filter(|_| !call.check && is_undoable(call)) else { return Ok(None) };
        Ok(Some(log.recording(&self.target.name, self.endpoint()?)?))
    }

    /// Notes the call unless the host records it.
    pub(super) fn note_if_irreversible(&self, call: &ModuleCall) -> Result<(), Error> {
        if self.engine().undo_log().is_none() || call.check || is_undoable(call) {
            return Ok(());
        }
        self.note_irreversible(match &call.program {
            Program::Native(name) => match name.as_str() {
                "async_status" => return Ok(()),
                "command" | "shell" | "script" => IRREVERSIBLE_COMMAND,
                "apt" | "dnf" | "package" | "pip" => "packages",
                other => other,
            },
            _ => "a Python module",
        })
    }

    pub(crate) fn note_irreversible(&self, kind: &str) -> Result<(), Error> {
        if let Some(log) = self.engine().undo_log().filter(|_| self.operations.irreversible.get().is_none()) {
            let id = log.irreversible(&self.target.name, self.info(), kind)?;
            self.operations.irreversible.get_or_init(|| id);
        }
        Ok(())
    }

    /// A task that reports no change is believed. One that failed may have got halfway, unless its author says no.
    pub(super) fn note_if_unchanged(&self, reply: &Reply, changed: bool) {
        let Some((log, id)) = self.engine().undo_log().zip(self.operations.irreversible.get()) else { return };
        let is_sure = match reply.status() {
            Status::Failed => !self.task().changed_when.is_empty() && !reply.aborted,
            Status::Unreachable => !self.has_lost_connection(),
            _ => true,
        };
        if is_sure && !changed && !self.engine().is_interrupted() {
            log.unchanged(*id);
        }
    }
}
