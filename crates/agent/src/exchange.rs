//! One batch of calls, run in order.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};

use callsheet_protocol::escalation::Become;
use callsheet_protocol::{Channel, Declined, FromAgent, ModuleCall, PIECE, Program, ToAgent, WINDOW};

use crate::server::Server;
use crate::{jobs, relay};

pub type Outcome = serde_json::Map<String, serde_json::Value>;

pub enum Event {
    Controller(ToAgent, Vec<u8>),
    /// From the become user's agent.
    Deputy(FromAgent, Vec<u8>),
}

pub struct Exchange {
    pub id: u32,
    pub server: Arc<Server>,
    pub inbox: Receiver<Event>,
    pub sender: Sender<Event>,
    pub cancelled: Arc<AtomicBool>,
    /// Pieces of the download that the controller has not acknowledged.
    pub unstored: usize,
}

/// Runs a call here and now, whatever its `background` says.
pub fn perform(call: &ModuleCall, channel: &mut dyn Channel) -> Result<Outcome, Declined> {
    match &call.program {
        Program::Native(name) if name == "async_status" => Ok(jobs::status(call)),
        Program::Native(name) => callsheet_modules::run(name, call, channel),
        Program::Foreign(foreign) => Ok(crate::foreign::run(foreign, call, channel)),
    }
}

impl Exchange {
    pub fn run(&mut self, user: Option<&Become>, calls: Vec<ModuleCall>) -> io::Result<()> {
        for call in calls {
            self.still_wanted()?;
            self.server.deputies.dismiss_guests(user);
            match user {
                Some(user) => relay::run(self, user, call)?,
                None => self.run_here(&call)?,
            }
        }
        Ok(())
    }

    fn run_here(&mut self, call: &ModuleCall) -> io::Result<()> {
        let outcome = match &call.background {
            Some(background) => jobs::start(call, background, self),
            None => match perform(call, self) {
                Ok(outcome) => outcome,
                Err(why) => {
                    self.tell(&FromAgent::Declined(why), &[])?;
                    return Err(io::Error::other("the call was declined"));
                }
            },
        };
        while self.unstored > 0 {
            self.await_stored()?;
        }
        let reply = serde_json::to_vec(&outcome)?;
        drop(outcome);
        let mut pieces = reply.chunks(PIECE).peekable();
        while let Some(piece) = pieces.next() {
            self.still_wanted()?;
            self.tell(&FromAgent::Reply { last: pieces.peek().is_none() }, piece)?;
        }
        Ok(())
    }

    pub fn tell(&self, message: &FromAgent, body: &[u8]) -> io::Result<()> {
        self.server.send(self.id, message, body)
    }

    pub fn still_wanted(&self) -> io::Result<()> {
        if self.cancelled() { Err(io::Error::other("the task was stopped")) } else { Ok(()) }
    }

    fn hear(&mut self) -> io::Result<(ToAgent, Vec<u8>)> {
        self.still_wanted()?;
        let Ok(Event::Controller(message, body)) = self.inbox.recv() else { return Err(ErrorKind::BrokenPipe.into()) };
        if matches!(message, ToAgent::Stored) {
            self.unstored = self.unstored.saturating_sub(1);
        }
        Ok((message, body))
    }

    fn await_stored(&mut self) -> io::Result<()> {
        self.hear().map(drop)
    }
}

impl Channel for Exchange {
    fn receive(&mut self, offer: usize, sink: &mut dyn Write) -> io::Result<()> {
        self.tell(&FromAgent::Want { offer }, &[])?;
        let mut written = Ok(());
        loop {
            match self.hear()? {
                (ToAgent::Piece, piece) if written.is_ok() => {
                    written = sink.write_all(&piece);
                    self.tell(if written.is_ok() { &FromAgent::Stored } else { &FromAgent::Enough }, &[])?;
                }
                (ToAgent::End { error: None }, _) => return written,
                (ToAgent::End { error: Some(error) }, _) => return Err(io::Error::other(error)),
                _ => {}
            }
        }
    }

    fn send(&mut self, piece: &[u8]) -> io::Result<()> {
        for piece in piece.chunks(PIECE) {
            while self.unstored >= WINDOW {
                self.await_stored()?;
            }
            self.unstored += 1;
            self.tell(&FromAgent::Piece, piece)?;
        }
        Ok(())
    }

    fn cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}
