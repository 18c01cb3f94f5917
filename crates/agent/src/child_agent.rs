//! Relays a call to a second agent: one that runs as the become user, or one from a new run of the login shell.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::process::{Child, ChildStdin};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};
use std::thread;

use callsheet_protocol::bootstrap::Build;
use callsheet_protocol::escalation::Become;
use callsheet_protocol::frame::{self, Decoder, Frame};
use callsheet_protocol::{FromAgent, ModuleCall, PIECE, RunOptions, StartedBy, ToAgent};
use parking_lot::Mutex;

use crate::child_start;
use crate::exchange::{Event, Exchange};

/// What starts a child agent.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Launcher {
    /// For when the shell's start-up files have changed. It needs no new login, which the play may have forbidden by
    /// now.
    LoginShell,
    Become(Become),
}

/// The calls that wait for a child agent; `None` once it is gone.
type Waiting = Mutex<Option<HashMap<u32, Sender<Event>>>>;

struct ChildAgent {
    process: Child,
    input: Mutex<Option<ChildStdin>>,
    waiting: Arc<Waiting>,
    next_exchange: AtomicU32,
}

/// Closing its input ends it.
impl Drop for ChildAgent {
    fn drop(&mut self) {
        self.input.lock().take();
        child_start::wait_briefly(&mut self.process);
    }
}

impl ChildAgent {
    fn start(launcher: &Launcher, build: &Build, exchange: &Exchange) -> Result<Self, FromAgent> {
        let started = child_start::start(launcher, build, exchange)?;
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let (listeners, output, terminal) = (Arc::downgrade(&waiting), started.output, started.terminal);
        let listen = move || {
            let _ = read_frames(output, |frame| route(&listeners, frame));
            let abandoned = listeners.upgrade().and_then(|waiting| waiting.lock().take());
            abandoned.unwrap_or_default().values().for_each(|inbox| _ = inbox.send(Event::Child(lost(), Vec::new())));
            // Closing the terminal any sooner would hang up on the child agent.
            drop(terminal);
        };
        thread::Builder::new().spawn(listen).map_err(child_start::failed)?;
        let input = Mutex::new(Some(started.input));
        Ok(Self { process: started.process, input, waiting, next_exchange: AtomicU32::new(0) })
    }

    fn send(&self, exchange: u32, message: &ToAgent, body: &[u8]) -> io::Result<()> {
        let frame = frame::encode(exchange, message, body)?;
        self.input.lock().as_mut().map_or(Ok(()), |input| input.write_all(&frame))
    }
}

fn read_frames(mut output: File, mut deliver: impl FnMut(Frame<FromAgent>)) -> io::Result<()> {
    let (mut decoder, mut buffer) = (Decoder::new(u32::MAX as usize), vec![0; PIECE]);
    loop {
        match output.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => decoder.push(&buffer[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        while let Some(frame) = decoder.frame()? {
            deliver(frame);
        }
    }
}

/// A child agent can answer only the calls that it was given.
fn route(waiting: &Weak<Waiting>, Frame { exchange, message, body }: Frame<FromAgent>) {
    let Some(waiting) = waiting.upgrade() else { return };
    if let Some(inbox) = waiting.lock().as_ref().and_then(|waiting| waiting.get(&exchange)) {
        let _ = inbox.send(Event::Child(message, body));
    }
}

fn lost() -> FromAgent {
    FromAgent::Failed { message: "The process that ran the task ended before the task did".into() }
}

type Slot = Arc<Mutex<Option<Arc<ChildAgent>>>>;

pub struct ChildAgents {
    build: Build,
    slots: Mutex<HashMap<Launcher, Slot>>,
}

impl ChildAgents {
    pub fn new(build: Build) -> Self {
        Self { build, slots: Mutex::default() }
    }

    /// The agent that is kept for `launcher`, or a new one if that has ended or is `stale`.
    fn get(
        &self,
        launcher: &Launcher,
        stale: Option<Arc<ChildAgent>>,
        exchange: &Exchange,
    ) -> Result<Arc<ChildAgent>, FromAgent> {
        let start = || ChildAgent::start(launcher, &self.build, exchange).map(Arc::new);
        if !exchange.options.shortcuts || matches!(launcher, Launcher::Become(user) if !user.is_reusable()) {
            return start();
        }
        let slot = self.slots.lock().entry(launcher.clone()).or_default().clone();
        let mut slot = slot.lock();
        let is_stale = |agent: &Arc<ChildAgent>| stale.as_ref().is_some_and(|stale| Arc::ptr_eq(stale, agent));
        let kept = slot.take().filter(|agent| !is_stale(agent) && agent.waiting.lock().is_some());
        drop(stale);
        Ok(slot.insert(kept.map_or_else(start, Ok)?).clone())
    }

    /// Ends the agents of ordinary users other than `next`: `userdel` and `usermod` refuse a user with a process.
    pub fn stop_unprivileged(&self, next: Option<&Become>) {
        self.stop(|launcher| matches!(launcher, Launcher::Become(user) if user.user != "root" && Some(user) != next));
    }

    pub fn stop(&self, is_unwanted: impl Fn(&Launcher) -> bool) {
        let stopped: Vec<_> = self.slots.lock().extract_if(|launcher, _| is_unwanted(launcher)).collect();
        // Waits for each to end, so the lock must be free by now.
        drop(stopped);
    }
}

/// Runs one call in a child agent, which is to become `user` in its turn. An error ends the exchange.
pub fn run(exchange: &Exchange, launcher: &Launcher, user: Option<&Become>, call: ModuleCall) -> io::Result<()> {
    let started_by = match launcher {
        Launcher::LoginShell => StartedBy::LoginShell,
        Launcher::Become(user) => StartedBy::Become(user.method),
    };
    let options = RunOptions { started_by, ..exchange.options };
    let request = ToAgent::Run { user: user.cloned(), calls: vec![call], options };
    // An agent always runs its first call, so this ends.
    let mut stale = None;
    let failure = loop {
        let agent = match exchange.server.child_agents.get(launcher, stale.take(), exchange) {
            Ok(agent) => agent,
            Err(failure) => break failure,
        };
        exchange.check_cancelled()?;
        match relay(exchange, &agent, &request)? {
            None => return Ok(()),
            Some(FromAgent::Stale) => stale = Some(agent),
            Some(failure) => break failure,
        }
    };
    exchange.send_message(&failure, &[]).and(Err(io::Error::other("the call was not run")))
}

/// Passes messages both ways until the call has its result. Otherwise gives the message that ended it.
fn relay(exchange: &Exchange, agent: &ChildAgent, request: &ToAgent) -> io::Result<Option<FromAgent>> {
    let id = agent.next_exchange.fetch_add(1, Ordering::Relaxed);
    if agent.waiting.lock().as_mut().map(|waiting| waiting.insert(id, exchange.sender.clone())).is_none() {
        return Ok(Some(lost()));
    }
    // A failed write means that the child agent is gone, which its reader reports.
    let _ = agent.send(id, request, &[]);
    let outcome = loop {
        match exchange.inbox.recv().map_err(io::Error::other)? {
            Event::Controller(message, body) => _ = agent.send(id, &message, &body),
            Event::Child(last @ FromAgent::Reply { last: true }, body) => {
                break exchange.send_message(&last, &body).map(|()| None);
            }
            Event::Child(
                end
                @ (FromAgent::Failed { .. } | FromAgent::NoAgent { .. } | FromAgent::Declined(_) | FromAgent::Stale),
                _,
            ) => break Ok(Some(end)),
            Event::Child(message, body) => _ = exchange.send_message(&message, &body),
        }
        if let Err(stopped) = exchange.check_cancelled() {
            let _ = agent.send(id, &ToAgent::Cancel, &[]);
            break Err(stopped);
        }
    };
    agent.waiting.lock().as_mut().map(|waiting| waiting.remove(&id));
    outcome
}
