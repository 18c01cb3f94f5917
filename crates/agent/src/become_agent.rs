//! Become: a call goes to a become agent, a second agent that runs as the other user.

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
use callsheet_protocol::{FromAgent, ModuleCall, PIECE, ToAgent};
use parking_lot::Mutex;

use crate::exchange::{Event, Exchange};
use crate::{become_start, freshness};

/// The calls that wait for a become agent; `None` once it is gone.
type Waiting = Mutex<Option<HashMap<u32, Sender<Event>>>>;

struct BecomeAgent {
    process: Child,
    input: Mutex<Option<ChildStdin>>,
    waiting: Arc<Waiting>,
    next_exchange: AtomicU32,
    stamp: u64,
}

/// Closing its input ends it.
impl Drop for BecomeAgent {
    fn drop(&mut self) {
        self.input.lock().take();
        become_start::wait_briefly(&mut self.process);
    }
}

impl BecomeAgent {
    fn start(user: &Become, build: &Build, stamp: u64, exchange: &Exchange) -> Result<Self, FromAgent> {
        let started = become_start::start(user, build, exchange)?;
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let (listeners, output, terminal) = (Arc::downgrade(&waiting), started.output, started.terminal);
        let listen = move || {
            let _ = read_frames(output, |frame| route(&listeners, frame));
            let abandoned = listeners.upgrade().and_then(|waiting| waiting.lock().take());
            abandoned
                .unwrap_or_default()
                .values()
                .for_each(|inbox| _ = inbox.send(Event::BecomeAgent(lost(), Vec::new())));
            // Closing the terminal any sooner would hang up on the become agent.
            drop(terminal);
        };
        thread::Builder::new().spawn(listen).map_err(become_start::failed)?;
        let input = Mutex::new(Some(started.input));
        Ok(Self { process: started.process, input, waiting, next_exchange: AtomicU32::new(0), stamp })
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

/// A become agent can answer only the calls that it was given.
fn route(waiting: &Weak<Waiting>, Frame { exchange, message, body }: Frame<FromAgent>) {
    let Some(waiting) = waiting.upgrade() else { return };
    if let Some(inbox) = waiting.lock().as_ref().and_then(|waiting| waiting.get(&exchange)) {
        let _ = inbox.send(Event::BecomeAgent(message, body));
    }
}

fn lost() -> FromAgent {
    FromAgent::Failed { message: "The become user's process ended before the task did".into() }
}

type Slot = Arc<Mutex<Option<Arc<BecomeAgent>>>>;

pub struct BecomeAgents {
    build: Build,
    slots: Mutex<HashMap<Become, Slot>>,
}

impl BecomeAgents {
    pub fn new(build: Build) -> Self {
        Self { build, slots: Mutex::default() }
    }

    /// A become agent that is as a new one would be.
    fn fresh(&self, user: &Become, exchange: &Exchange) -> Result<Arc<BecomeAgent>, FromAgent> {
        let slot = self.slots.lock().entry(user.clone()).or_default().clone();
        let (mut slot, stamp) = (slot.lock(), freshness::stamp());
        let kept = slot.take().filter(|agent| agent.stamp == stamp && agent.waiting.lock().is_some());
        let agent = kept.map_or_else(|| BecomeAgent::start(user, &self.build, stamp, exchange).map(Arc::new), Ok)?;
        Ok(slot.insert(agent).clone())
    }

    /// Ends the become agents of ordinary users other than `next`: `userdel` and `usermod` refuse a user with a process.
    pub fn stop_unprivileged(&self, next: Option<&Become>) {
        let is_unprivileged = |user: &Become, _: &mut Slot| user.user != "root" && Some(user) != next;
        let stopped: Vec<_> = self.slots.lock().extract_if(is_unprivileged).collect();
        drop(stopped);
    }

    pub fn stop_all(&self) {
        drop(std::mem::take(&mut *self.slots.lock()));
    }
}

/// Runs one call as `user`. An error ends the exchange.
pub fn run(exchange: &Exchange, user: &Become, call: ModuleCall) -> io::Result<()> {
    let give_up = |why: FromAgent| exchange.send_message(&why, &[]).and(Err(io::Error::other("the call was not run")));
    let agent = match exchange.server.become_agents.fresh(user, exchange) {
        Ok(agent) => agent,
        Err(why) => return give_up(why),
    };
    exchange.check_cancelled()?;
    let id = agent.next_exchange.fetch_add(1, Ordering::Relaxed);
    if agent.waiting.lock().as_mut().map(|waiting| waiting.insert(id, exchange.sender.clone())).is_none() {
        return give_up(lost());
    }
    // A failed write means that the become agent is gone, which its reader reports.
    let _ = agent.send(id, &ToAgent::Run { user: None, calls: vec![call] }, &[]);
    let outcome = loop {
        match exchange.inbox.recv().map_err(io::Error::other)? {
            Event::Controller(message, body) => _ = agent.send(id, &message, &body),
            Event::BecomeAgent(
                why @ (FromAgent::Failed { .. } | FromAgent::NoAgent { .. } | FromAgent::Declined(_)),
                _,
            ) => {
                break give_up(why);
            }
            Event::BecomeAgent(last @ FromAgent::Reply { last: true }, body) => {
                break exchange.send_message(&last, &body);
            }
            Event::BecomeAgent(message, body) => _ = exchange.send_message(&message, &body),
        }
        if let Err(stopped) = exchange.check_cancelled() {
            let _ = agent.send(id, &ToAgent::Cancel, &[]);
            break Err(stopped);
        }
    };
    agent.waiting.lock().as_mut().map(|waiting| waiting.remove(&id));
    outcome
}
