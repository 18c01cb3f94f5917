//! Passes a call's operations by the recorder.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use callsheet_connection::{LinkError, Request};
use callsheet_events::Status;
use callsheet_inventory::HostId;
use callsheet_templar::Error;
use callsheet_value::{Dict, Value};
use parking_lot::Mutex;

use super::run::ItemResult;
use super::sending::Response;
use super::{Call, Reply, Step, TaskResult, is_set};
use crate::{Judgement, Operation, Recorder};

/// What a call has told the recorder so far.
#[derive(Default)]
pub(super) struct Operations {
    ids: Mutex<Vec<u64>>,
    /// What an operation does by way of other operations is not recorded again.
    is_running: AtomicBool,
    /// Kept here, since a result that passes through Python comes back as a plain dictionary.
    has_lost_connection: AtomicBool,
    owes_change: AtomicBool,
    /// Its note in the undo log, if it may have done what no record covers.
    pub irreversible: OnceLock<u64>,
}

impl Call<'_> {
    fn recorder(&self) -> Option<&dyn Recorder> {
        self.engine().recorder().filter(|_| !self.operations.is_running.load(Relaxed))
    }

    /// The operation's id, and its reply if it is not to be carried out.
    pub(super) fn begin(&self, request: Option<&Request>) -> (Option<u64>, Option<Reply>) {
        let Some(recorder) = self.recorder() else { return (None, None) };
        let rendered = if request.is_none() { self.environment().unwrap_or_default() } else { Vec::new() };
        let (notifications, handlers) = self.step.would_notify(&self.scope);
        let begun = recorder.begin(&Operation {
            host: self.host_name(),
            task: self.task(),
            info: self.info(),
            position: &self.step.position,
            item: self.item.as_ref().map(|(index, items)| (*index, &items[..])),
            action: &self.action,
            mode: self.mode,
            once: !self.step.position.batch.is_empty(),
            args: &self.args,
            environment: request.map_or(&rendered, |request| &request.call.environment),
            delegate: self.delegate.as_ref().map(|delegate| &delegate.name),
            connection: self.connection().unwrap_or_default(),
            endpoint: self.endpoint().ok(),
            request,
            notifications: &notifications,
            notifies: &handlers,
        });
        self.operations.ids.lock().push(begun.id);
        self.operations.owes_change.fetch_or(begun.owes_change, Relaxed);
        (Some(begun.id), begun.reply)
    }

    pub(super) fn note_link_error(&self, error: &LinkError) {
        self.operations.has_lost_connection.fetch_or(matches!(error, LinkError::Lost(_)), Relaxed);
    }

    /// Whether the task may have run though its host is unreachable. A connection plugin in Python does not say.
    pub(super) fn has_lost_connection(&self) -> bool {
        self.python_plugin().is_ok_and(|plugin| plugin.is_some()) || self.operations.has_lost_connection.load(Relaxed)
    }

    fn carry_out_as(&self, id: Option<u64>, work: impl FnOnce() -> Result<Reply, Error>) -> Result<Reply, Error> {
        let (Some(id), Some(recorder)) = (id, self.recorder()) else { return work() };
        self.operations.is_running.store(true, Relaxed);
        let mut reply = work();
        self.operations.is_running.store(false, Relaxed);
        // An interrupt ends a wait early, with whatever was known by then.
        let waits = self.mode.async_seconds > 0 || !self.spec.reaches_host();
        let is_success = reply.as_ref().is_ok_and(|reply| !reply.is_failed());
        match &mut reply {
            _ if self.engine().is_interrupted() && (waits || !is_success) => {}
            Ok(reply) => {
                reply.is_lost |= self.has_lost_connection() && reply.status() == Status::Unreachable;
                reply.secrets.iter().for_each(|secret| recorder.conceal(&secret.as_str().into()));
                recorder.end(self.host_name(), id, reply);
            }
            Err(error) => recorder.end(self.host_name(), id, &Reply::failed(error.message())),
        }
        reply
    }

    /// Does something that has side effects, unless the recorder has its reply.
    pub(crate) fn recorded(&self, work: impl FnOnce() -> Result<Reply, Error>) -> Result<Reply, Error> {
        match self.begin(None) {
            (_, Some(reply)) => Ok(reply),
            (id, None) => self.carry_out_as(id, work),
        }
    }

    pub(super) fn run_module(&self, request: Request) -> Result<Reply, Error> {
        match self.begin(Some(&request)) {
            (_, Some(reply)) => Ok(reply),
            (id, None) => self.carry_out_as(id, || {
                let response = self.send_one(request, &|request| self.streamed(request))?;
                self.awaited(self.received(response)?)
            }),
        }
    }

    /// Ends an operation that was sent in a batch.
    pub(super) fn complete(&self, id: Option<u64>, response: Result<Response, Error>) -> Result<Reply, Error> {
        self.carry_out_as(id, || self.received(response?))
    }

    /// Makes a success count as a change if an earlier run's try owes one. Gives whether it was a change by itself.
    pub(super) fn add_owed_change(&self, reply: &mut Reply) -> bool {
        let changed = is_set(&reply.result, "changed");
        let never_changes = || self.task().changed_when.iter().any(|condition| condition.as_bool_like() == Some(false));
        if self.operations.owes_change.load(Relaxed) && reply.status() == Status::Ok && !never_changes() {
            reply.result.insert("changed", true);
        }
        changed
    }

    /// Tells the recorder how the item was judged.
    pub(super) fn note_verdict(&self, ended: &ItemResult, changed: bool) {
        let Some(recorder) = self.recorder() else { return };
        // What describes a machine is no secret, and would make one of every name and address.
        if ended.hidden
            && !matches!(self.task().native(), Some("gather_facts" | "package_facts" | "service_facts" | "setup"))
        {
            let telling = ["stdout", "content", "json", "ansible_facts", "user_input"];
            let result = &ended.reply.result;
            telling.iter().filter_map(|key| result.get(key)).for_each(|value| recorder.conceal(value));
        }
        let (status, ids) = (ended.reply.status(), self.operations.ids.lock());
        // A failure may be the interrupt's own doing, and an `until` may have been cut short.
        if !ids.is_empty() && !(self.engine().is_interrupted() && (status.is_bad() || self.repeats())) {
            let (host, task, position) = (self.host_name(), self.task(), &self.step.position);
            recorder.judged(&Judgement { host, task, position, ids: &ids, status, changed, ignored: ended.ignored });
        }
    }
}

impl Step {
    /// Tells the recorder at once, since other hosts may take long over the same task.
    pub(super) fn note_end(&self, host: HostId, report: &TaskResult) {
        let (engine, name) = (&self.engine, self.layers.store.inventory.name(host));
        let Some(recorder) = engine.recorder().filter(|it| !engine.is_interrupted() && !it.has_stopped()) else {
            return;
        };
        if report.status.is_bad() && !report.ignored {
            recorder.failed(name, Some(&self.task), &self.position);
        } else if self.is_whole_handler {
            recorder.handler_ran(name, &self.task.context.play, &self.task.handler_title());
        }
    }
}

impl Reply {
    /// The result from which [`Reply::of_result`] makes this reply again.
    pub fn to_result(&self) -> Dict {
        let mut result = self.result.clone();
        result.extend(self.hidden.then_some(("_ansible_no_log", true)));
        if !self.secrets.is_empty() {
            result.insert("_ansible_new_secrets", Value::list(self.secrets.iter().map(String::as_str)));
        }
        result
    }
}
