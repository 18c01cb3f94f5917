//! Sends requests to a call's host, taking a slot first where they need one.

use callsheet_connection::{Endpoint, LinkError, Login, RawOutput, Request};
use callsheet_events::Event;
use callsheet_modules::SlotUse;
use callsheet_protocol::{Declined, ModuleCall, Program};
use callsheet_templar::Error;

use super::{Call, is_set};
use crate::blocking;

/// A module's JSON, or why there is none.
pub(super) type Response = Result<Vec<u8>, LinkError>;

/// Where a batch stopped. That request had no effect and only Python can serve it; the later ones were not run.
pub(super) struct Stopped {
    pub position: usize,
    pub why: LinkError,
}

impl Call<'_> {
    pub fn send(&self, request: Request) -> Result<Response, Error> {
        self.send_one(request, &|request| request)
    }

    pub(super) fn send_one(&self, request: Request, adapt: &dyn Fn(Request) -> Request) -> Result<Response, Error> {
        self.note_if_irreversible(&request.call)?;
        let mut only = Ok(Vec::new());
        let stopped = self.send_batch(&mut [request], &|_, request| adapt(request), &mut |_, it| only = it)?;
        Ok(stopped.map_or(only, |stopped| Err(stopped.why)))
    }

    /// Runs the requests in order, and gives each response to `take` as it comes. That is one round trip, or two if
    /// a module asks for a slot. `adapt` is applied each time that a request is sent.
    pub(super) fn send_batch(
        &self,
        requests: &mut [Request],
        adapt: &dyn Fn(usize, Request) -> Request,
        take: &mut dyn FnMut(usize, Response),
    ) -> Result<Option<Stopped>, Error> {
        let (endpoint, mut next, mut error) = (self.endpoint()?, 0, None);
        self.announce(endpoint);
        self.engine().undo_log().inspect(|log| log.connecting(&self.target.name, endpoint));
        if !self.has_slot() && requests.iter().any(|request| self.surely_needs_slot(&request.call)) {
            error = self.log_in(endpoint).err();
            if error.is_none() {
                self.take_slot()?;
            }
        }
        while error.is_none() && next < requests.len() {
            let has_slot = self.has_slot();
            let first = next;
            let recordings =
                requests[first..].iter().map(|it| self.recording(&it.call)).collect::<Result<Vec<_>, _>>()?;
            let is_detached = requests[first].call.background.is_some();
            let copy = |((position, request), recording): ((usize, &mut Request), &Option<_>)| {
                let call = ModuleCall { has_slot, recording: recording.clone(), ..request.call.clone() };
                let (contents, download) = (request.contents.clone(), request.download.take());
                adapt(position, Request { call, contents, download, timeout: request.timeout })
            };
            let batch = requests.iter_mut().enumerate().skip(first).zip(&recordings).map(copy).collect();
            let note = |position: usize, response: Result<&[u8], &LinkError>| {
                if let Some((log, recording)) = self.engine().undo_log().zip(recordings[position - first].as_ref()) {
                    log.answered(recording, Some(response).filter(|_| !is_detached));
                }
            };
            self.run_on_link(endpoint, batch, &mut |response| match response {
                Ok(_) | Err(LinkError::TimedOut) => {
                    note(next, response.as_deref());
                    take(next, response);
                    next += 1;
                }
                Err(other) => error = Some(other),
            });
            let closed = LinkError::Lost(String::new());
            (next..requests.len()).for_each(|position| note(position, Err(error.as_ref().unwrap_or(&closed))));
            if !has_slot && matches!(error, Some(LinkError::Declined(Declined::NeedsSlot))) {
                self.take_slot()?;
                error = None;
            } else if next < requests.len() {
                error.get_or_insert_with(|| LinkError::Unreachable("the connection was closed".into()));
            }
        }
        match error {
            Some(why @ (LinkError::Declined(_) | LinkError::NoAgent(_))) => {
                return Ok(Some(Stopped { position: next, why }));
            }
            Some(error) => (next..requests.len()).for_each(|position| take(position, Err(error.clone()))),
            None => {}
        }
        Ok(None)
    }

    pub fn raw(&self, command: &str, stdin: &[u8]) -> Result<Result<RawOutput, LinkError>, Error> {
        let endpoint = self.endpoint()?;
        self.take_slot()?;
        self.note_irreversible("a command")?;
        Ok(self.waiting(endpoint, || self.engine().link.raw(endpoint, command, stdin, self.timeout())))
    }

    fn has_slot(&self) -> bool {
        !self.step.needs_slots || self.target.held.slot.get().is_some()
    }

    /// Waits until this task may disturb its host. See [`crate::slots`].
    pub fn take_slot(&self) -> Result<(), Error> {
        let engine = self.engine();
        let Some(slots) = engine.slots.as_ref().filter(|_| !self.has_slot()) else { return Ok(()) };
        let recorder = engine.recorder().filter(|_| slots.is_full());
        recorder.inspect(|recorder| recorder.waits_for_slot(self.host_name()));
        self.target.held.slot.get_or_init(|| slots.take());
        if engine.is_interrupted() {
            return Err(Error::new("the run was interrupted before this task started"));
        }
        recorder.inspect(|recorder| recorder.has_slot(self.host_name()));
        Ok(())
    }

    /// Otherwise the request goes without one, and the module declines if it finds something to change.
    fn surely_needs_slot(&self, call: &ModuleCall) -> bool {
        let Program::Native(name) = &call.program else { return true };
        let may_do_nothing = call.check || is_set(&self.args, "creates") || is_set(&self.args, "removes");
        call.background.is_some()
            || !may_do_nothing && callsheet_modules::find(name).is_some_and(|spec| spec.slot == SlotUse::Always)
    }

    /// Logins go at full width, so the first one is made before waiting for a slot.
    fn log_in(&self, endpoint: &Endpoint) -> Result<(), LinkError> {
        let mut outcome = Ok(());
        if *endpoint.login != Login::Local && !self.engine().logged_in.read().contains(&self.target.name) {
            let call = ModuleCall::new(Program::Native("ping".into()), "{}".into());
            let ping = Request { call, contents: Vec::new(), download: None, timeout: self.timeout() };
            self.run_on_link(endpoint, vec![ping], &mut |response| outcome = response.map(drop));
        }
        outcome
    }

    fn run_on_link(&self, endpoint: &Endpoint, requests: Vec<Request>, take: &mut dyn FnMut(Response)) {
        let engine = self.engine();
        self.waiting(endpoint, || engine.link.run(endpoint, requests, take));
        if self.step.needs_slots
            && *endpoint.login != Login::Local
            && !engine.logged_in.read().contains(&self.target.name)
        {
            engine.logged_in.write().insert(self.target.name.clone());
        }
    }

    fn waiting<T>(&self, endpoint: &Endpoint, wait: impl FnOnce() -> T) -> T {
        let is_shared = self.delegate.is_some() || *endpoint.login == Login::Local;
        // Those that hold slots are few, and must not wait behind those that may come to want one.
        let is_bounded = is_shared && self.target.held.slot.get().is_none();
        blocking(|| if is_bounded { self.engine().aimed_at(&endpoint.login, wait) } else { wait() })
    }

    /// Says at `-vvv` what is about to run, and as whom.
    fn announce(&self, endpoint: &Endpoint) {
        let engine = self.engine();
        if engine.options.verbosity < 3 && engine.defaults.log_verbosity < 3 {
            return;
        }
        let through = endpoint.escalation.as_ref().map(|escalation| {
            let usual_flags = if escalation.method == "sudo" { "-H -S -n" } else { "" };
            let program = escalation.executable.as_deref().unwrap_or(&escalation.method);
            format!(" as {} ({program} {})", escalation.user, escalation.flags.as_deref().unwrap_or(usual_flags))
        });
        let text = &format!("<{}> EXEC {}{}", self.target.name, self.action.name, through.unwrap_or_default());
        engine.emit(&if engine.options.verbosity > 2 {
            Event::Said(text)
        } else {
            Event::Noted { verbosity: 3, text }
        });
    }
}
