//! One batch of calls, run in order.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};

use callsheet_protocol::escalation::Become;
use callsheet_protocol::{Channel, Declined, FromAgent, ModuleCall, PIECE, Program, ToAgent, WINDOW};

use crate::server::Server;
use crate::{become_agent, jobs};

pub type ModuleResult = serde_json::Map<String, serde_json::Value>;

pub enum Event {
    Controller(ToAgent, Vec<u8>),
    /// From the become user's agent.
    BecomeAgent(FromAgent, Vec<u8>),
}

pub struct Exchange {
    pub id: u32,
    pub server: Arc<Server>,
    pub inbox: Receiver<Event>,
    pub sender: Sender<Event>,
    pub cancelled: Arc<AtomicBool>,
    /// Pieces of the download that the controller has not acknowledged.
    pub unacknowledged: usize,
}

/// Runs a call here and now, whatever its `background` says.
pub fn run_module(call: &ModuleCall, channel: &mut dyn Channel) -> Result<ModuleResult, Declined> {
    match &call.program {
        Program::Native(name) if name == "async_status" => Ok(jobs::status(call)),
        Program::Native(name) => callsheet_modules::run(name, call, channel),
        Program::External(external) => Ok(crate::external::run(external, call, channel)),
    }
}

impl Exchange {
    pub fn run(&mut self, user: Option<&Become>, calls: Vec<ModuleCall>) -> io::Result<()> {
        for call in calls {
            self.check_cancelled()?;
            self.server.become_agents.stop_unprivileged(user);
            match user {
                Some(user) => become_agent::run(self, user, call)?,
                None => self.run_here(&call)?,
            }
        }
        Ok(())
    }

    fn run_here(&mut self, call: &ModuleCall) -> io::Result<()> {
        let outcome = match &call.background {
            Some(background) => jobs::start(call, background, self),
            None => match run_module(call, self) {
                Ok(outcome) => outcome,
                Err(why) => {
                    self.send_message(&FromAgent::Declined(why), &[])?;
                    return Err(io::Error::other("the call was declined"));
                }
            },
        };
        while self.unacknowledged > 0 {
            self.await_stored()?;
        }
        let reply = serde_json::to_vec(&outcome)?;
        drop(outcome);
        let mut pieces = reply.chunks(PIECE).peekable();
        while let Some(piece) = pieces.next() {
            self.check_cancelled()?;
            self.send_message(&FromAgent::Reply { last: pieces.peek().is_none() }, piece)?;
        }
        Ok(())
    }

    pub fn send_message(&self, message: &FromAgent, body: &[u8]) -> io::Result<()> {
        self.server.send(self.id, message, body)
    }

    pub fn check_cancelled(&self) -> io::Result<()> {
        if self.cancelled() { Err(io::Error::other("the task was stopped")) } else { Ok(()) }
    }

    fn next_input(&mut self) -> io::Result<(ToAgent, Vec<u8>)> {
        self.check_cancelled()?;
        let Ok(Event::Controller(message, body)) = self.inbox.recv() else { return Err(ErrorKind::BrokenPipe.into()) };
        if matches!(message, ToAgent::Stored) {
            self.unacknowledged = self.unacknowledged.saturating_sub(1);
        }
        Ok((message, body))
    }

    fn await_stored(&mut self) -> io::Result<()> {
        self.next_input().map(drop)
    }
}

impl Channel for Exchange {
    fn receive(&mut self, offer: usize, sink: &mut dyn Write) -> io::Result<()> {
        self.send_message(&FromAgent::Want { offer }, &[])?;
        let mut written = Ok(());
        loop {
            match self.next_input()? {
                (ToAgent::Piece, piece) if written.is_ok() => {
                    written = sink.write_all(&piece);
                    self.send_message(if written.is_ok() { &FromAgent::Stored } else { &FromAgent::Enough }, &[])?;
                }
                (ToAgent::End { error: None }, _) => return written,
                (ToAgent::End { error: Some(error) }, _) => return Err(io::Error::other(error)),
                _ => {}
            }
        }
    }

    fn send(&mut self, piece: &[u8]) -> io::Result<()> {
        for piece in piece.chunks(PIECE) {
            while self.unacknowledged >= WINDOW {
                self.await_stored()?;
            }
            self.unacknowledged += 1;
            self.send_message(&FromAgent::Piece, piece)?;
        }
        Ok(())
    }

    fn cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}
