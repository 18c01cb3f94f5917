//! Passes a call's acts by the recorder.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use callsheet_connection::Request;
use callsheet_events::Status;
use callsheet_playbook::Keyword;
use callsheet_templar::Error;
use parking_lot::Mutex;

use super::run::Ended;
use super::sending::Response;
use super::{Call, Reply, holds_back};
use crate::{Act, Recorder};

/// What a call has told the recorder so far.
#[derive(Default)]
pub(super) struct Operations {
    /// The ids of its acts, to be blamed if it fails.
    ids: Mutex<Vec<u64>>,
    /// What an act does by way of other acts is not recorded again.
    is_running: AtomicBool,
}

impl Call<'_> {
    fn recorder(&self) -> Option<&dyn Recorder> {
        self.engine().recorder().filter(|_| !self.operations.is_running.load(Relaxed))
    }

    fn as_act<T>(&self, request: Option<&Request>, tell: impl FnOnce(&Act<'_>) -> T) -> T {
        let rendered = if request.is_none() { self.environment().unwrap_or_default() } else { Vec::new() };
        let task = self.task();
        tell(&Act {
            host: self.host_name(),
            task,
            info: self.info(),
            mode: self.mode,
            once: self.spec.runs_once
                || holds_back(self.engine(), &self.scope, &task.context, Keyword::RunOnce)
                    .is_ok_and(|once| once == Some(true)),
            args: &self.args,
            environment: request.map_or(&rendered, |request| &request.call.environment),
            endpoint: self.endpoint().ok(),
            request,
        })
    }

    /// The act's id, and its reply if it is not to be carried out.
    pub(super) fn begin(&self, request: Option<&Request>) -> (Option<u64>, Option<Reply>) {
        let Some(recorder) = self.recorder() else { return (None, None) };
        let begun = self.as_act(request, |act| recorder.begin(act));
        self.operations.ids.lock().push(begun.id);
        (Some(begun.id), begun.reply)
    }

    fn end(&self, id: Option<u64>, reply: &Reply) {
        if let (Some(recorder), Some(id)) = (self.recorder(), id) {
            reply.secrets.iter().for_each(|secret| recorder.conceal(&secret.as_str().into()));
            recorder.end(self.host_name(), id, reply);
        }
    }

    fn within(&self, id: Option<u64>, act: impl FnOnce() -> Result<Reply, Error>) -> Result<Reply, Error> {
        if id.is_none() {
            return act();
        }
        self.operations.is_running.store(true, Relaxed);
        let reply = act();
        self.operations.is_running.store(false, Relaxed);
        // An interrupt ends a wait early, with whatever was known by then.
        let waits = self.mode.async_seconds > 0 || !self.spec.reaches_host();
        match &reply {
            _ if self.engine().is_interrupted() && (waits || !reply.as_ref().is_ok_and(|it| !it.is_failed())) => {}
            Ok(reply) => self.end(id, reply),
            Err(error) => self.end(id, &Reply::failed(error.message())),
        }
        reply
    }

    /// Does something that reaches outside, unless the recorder has its reply.
    pub(crate) fn recorded(&self, act: impl FnOnce() -> Result<Reply, Error>) -> Result<Reply, Error> {
        match self.begin(None) {
            (_, Some(reply)) => Ok(reply),
            (id, None) => self.within(id, act),
        }
    }

    pub(super) fn run_module(&self, request: Request) -> Result<Reply, Error> {
        match self.begin(Some(&request)) {
            (_, Some(reply)) => Ok(reply),
            (id, None) => self.within(id, || {
                let response = self.send_one(request, &|request| self.streamed(request))?;
                self.awaited(self.received(response)?)
            }),
        }
    }

    /// Ends an act that was sent in a batch.
    pub(super) fn complete(&self, id: Option<u64>, response: Result<Response, Error>) -> Result<Reply, Error> {
        self.within(id, || self.received(response?))
    }

    /// Tells the recorder how the item was judged.
    pub(super) fn note_verdict(&self, ended: &Ended) {
        let Some(recorder) = self.recorder() else { return };
        // What describes a machine is no secret, and would make one of every name and address.
        if ended.hidden
            && !matches!(self.task().native(), Some("gather_facts" | "package_facts" | "service_facts" | "setup"))
        {
            let telling = ["stdout", "content", "json", "ansible_facts", "user_input"];
            let result = &ended.reply.result;
            telling.iter().filter_map(|key| result.get(key)).for_each(|value| recorder.conceal(value));
        }
        let (status, ids) = (ended.reply.status(), self.operations.ids.lock().clone());
        if status.is_bad() && !ended.ignored && !self.engine().is_interrupted() {
            recorder.blame(self.host_name(), &ids);
            if status == Status::Unreachable {
                recorder.failed(self.host_name());
            }
        }
    }
}

impl Reply {
    /// Whether the action asks for its result to be hidden, as `no_log` would.
    pub fn is_hidden(&self) -> bool {
        self.hidden
    }
}
