//! Passes a call's acts by the recorder.

use std::cell::{Cell, RefCell};

use callsheet_connection::{LinkError, Request};
use callsheet_events::Status;
use callsheet_playbook::Keyword;
use callsheet_templar::Error;

use super::run::Ended;
use super::{Call, Reply, holds_back, lookahead};
use crate::{Act, Recorder};

thread_local! {
    /// The acts of the item that is to be judged next.
    static UNJUDGED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
    /// What an act does by way of other acts is not recorded again.
    static IS_WITHIN: Cell<bool> = const { Cell::new(false) };
}

/// What came back for one of several requests.
pub(super) enum Answer {
    Read(Reply, Option<u64>),
    /// Its act has not ended.
    Unread(Result<Vec<u8>, LinkError>, Option<u64>),
}

impl Call<'_> {
    fn recorder(&self) -> Option<&dyn Recorder> {
        self.engine().recorder().filter(|_| !IS_WITHIN.get())
    }

    fn as_act<T>(&self, request: Option<&Request>, tell: impl FnOnce(&Act<'_>) -> T) -> T {
        let rendered = if request.is_none() { self.environment().unwrap_or_default() } else { Vec::new() };
        let task = self.task();
        tell(&Act {
            host: self.host_name(),
            task,
            info: self.info(),
            mode: self.mode,
            once: task.native() == Some("pause")
                || holds_back(self.engine(), &self.scope, &task.context, Keyword::RunOnce)
                    .is_ok_and(|once| once == Some(true)),
            args: &self.args,
            environment: request.map_or(&rendered, |request| &request.call.environment),
            endpoint: self.endpoint().ok(),
            request,
        })
    }

    /// The act's id, and its reply if it is not to be carried out.
    fn begin(&self, request: Option<&Request>) -> (Option<u64>, Option<Reply>) {
        let Some(recorder) = self.recorder() else { return (None, None) };
        let begun = self.as_act(request, |act| recorder.begin(act));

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
        UNJUDGED.with_borrow_mut(|ids| ids.extend(id));
        IS_WITHIN.set(true);
        let reply = act();
        IS_WITHIN.set(false);
        // An interrupt ends a wait early, with whatever was known by then.
        let waits = self.mode.async_seconds > 0 || self.task().native() == Some("pause");
        match &reply {
            _ if self.engine().is_interrupted() && (waits || !reply.as_ref().is_ok_and(|it| !it.is_failed())) => {}
            Ok(reply) => self.end(id, reply),
            Err(error) => self.end(id, &Reply::failed(error.message())),
        }
        reply
    }

    /// Does something that reaches outside, unless the recorder has its reply.
    pub(crate) fn recorded(&self, act: impl FnOnce() -> Result<Reply, Error>) -> Result<Reply, Error> {
        lookahead::in_turn()?;
        match self.begin(None) {
            (id, Some(reply)) => self.read(Answer::Read(reply, id)),
            (id, None) => self.within(id, act),
        }
    }

    pub(super) fn run_module(&self, request: Request) -> Result<Reply, Error> {
        lookahead::in_turn()?;
        match self.begin(Some(&request)) {
            (id, Some(reply)) => self.read(Answer::Read(reply, id)),
            (id, None) => self.within(id, || self.awaited(self.received(self.send(self.streamed(request))?)?)),
        }
    }

    /// One round trip for calls that have one endpoint. Each reply is recorded as it comes.
    pub(super) fn send_together(calls: &[&Self], requests: Vec<Request>) -> Vec<Answer> {
        let (mut answers, mut sent, mut live) = (Vec::new(), Vec::new(), Vec::new());
        for (call, request) in calls.iter().zip(requests) {
            let (id, reply) = call.begin(Some(&request));
            if reply.is_none() {
                sent.push((answers.len(), id));
                live.push(call.streamed(request));
            }
            answers.push(reply.map(|reply| Answer::Read(reply, id)));
        }
        let mut sent = sent.into_iter();
        if let Some(first) = calls.first().filter(|_| !live.is_empty()) {
            let _ = first.send_each(live, &mut |answer| {
                let Some((position, id)) = sent.next() else { return };
                let reply = answer.as_ref().ok().map(|output| Reply::of_module(output));
                reply.iter().for_each(|reply| calls[position].end(id, reply));
                answers[position] = Some(reply.map_or(Answer::Unread(answer, id), |reply| Answer::Read(reply, id)));
            });
        }
        answers.into_iter().map_while(|answer| answer).collect()
    }

    pub(super) fn read(&self, answer: Answer) -> Result<Reply, Error> {
        match answer {
            Answer::Read(reply, id) => {
                UNJUDGED.with_borrow_mut(|ids| ids.extend(id));
                Ok(reply)
            }
            Answer::Unread(answer, id) => self.within(id, || self.received(answer)),
        }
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
        let (status, ids) = (ended.reply.status(), UNJUDGED.take());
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
