//! One batch of calls, run in order.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};

use callsheet_protocol::escalation::Become;
use callsheet_protocol::{
    Channel, Declined, FromAgent, ModuleCall, PIECE, Program, RunOptions, StartedBy, ToAgent, WINDOW,
};

use crate::child_agent::{self, Launcher};
use crate::server::Server;
use crate::{discovery, jobs};

pub type ModuleResult = serde_json::Map<String, serde_json::Value>;

pub enum Event {
    Controller(ToAgent, Vec<u8>),
    Child(FromAgent, Vec<u8>),
}

pub struct Exchange {
    pub id: u32,
    pub server: Arc<Server>,
    pub options: RunOptions,
    pub inbox: Receiver<Event>,
    pub sender: Sender<Event>,
    pub cancelled: Arc<AtomicBool>,
    /// Pieces of the download that the controller has not acknowledged.
    pub unacknowledged: usize,
}

/// Runs a call here and now, whatever its `background` says.
pub fn run_module(call: &ModuleCall, options: RunOptions, channel: &mut dyn Channel) -> Result<ModuleResult, Declined> {
    let python = discovery::find_python(call);
    let mut result = match &call.program {
        Program::Native(name) if name == "async_status" => jobs::status(call),
        Program::Native(name) => callsheet_modules::run(name, call, channel)?,
        Program::Undo(request) => callsheet_modules::undo::serve(request, call, channel),
        Program::External(external) => crate::external::run(external, python.as_deref(), call, options, channel),
    };
    discovery::report(python, &mut result);
    Ok(result)
}

impl Exchange {
    pub fn run(&mut self, user: Option<&Become>, calls: Vec<ModuleCall>) -> io::Result<()> {
        for call in calls {
            self.check_cancelled()?;
            if self.server.is_fresh(self.options) {
                self.server.child_agents.stop_unprivileged(user);
                match user {
                    Some(user) => child_agent::run(self, &Launcher::Become(user.clone()), None, call)?,
                    None => self.run_here(call)?,
                }
            } else if self.options.started_by == StartedBy::Sshd {
                // Nothing can replace this agent without a new login, so from now on it only relays.
                self.server.child_agents.stop(|launcher| *launcher != Launcher::LoginShell);
                child_agent::run(self, &Launcher::LoginShell, user, call)?;
            } else {
                return self.send_message(&FromAgent::Stale, &[]);
            }
        }
        Ok(())
    }

    fn run_here(&mut self, mut call: ModuleCall) -> io::Result<()> {
        // The `local` connection names the playbook's directory, which a become user may not be allowed to read.
        call.directory.take_if(|directory| !crate::is_readable(&callsheet_bytes::to_path(directory)));
        crate::login_home::expand(&mut call);
        let call = &call;
        let outcome = match &call.background {
            Some(background) => jobs::start(call, background, self.options, self),
            None => match run_module(call, self.options, self) {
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

    fn max_output(&self) -> usize {
        self.options.max_reply
    }
}
