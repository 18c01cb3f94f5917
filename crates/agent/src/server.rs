//! Hands each frame of the connection to its exchange, or opens one.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use callsheet_protocol::bootstrap::{Build, READY};
use callsheet_protocol::escalation::Become;
use callsheet_protocol::frame::{self, Decoder, Frame};
use callsheet_protocol::{FromAgent, ModuleCall, RunOptions, StartedBy, ToAgent};
use parking_lot::{Condvar, Mutex};

use crate::child_agent::ChildAgents;
use crate::exchange::{Event, Exchange};
use crate::freshness::Freshness;
use crate::worker_pool::{self, Work};

/// How long running calls get to stop their commands and remove their files.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    output: Mutex<File>,
    open: Mutex<HashMap<u32, Handle>>,
    one_ended: Condvar,
    /// Absent before the first call.
    freshness: Mutex<Option<Freshness>>,
    /// Once set it stays, even if a file is put back: child agents have taken over by then.
    is_stale: AtomicBool,
    pub child_agents: ChildAgents,
}

struct Handle {
    inbox: Sender<Event>,
    cancelled: Arc<AtomicBool>,
}

impl Handle {
    fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
        let _ = self.inbox.send(Event::Controller(ToAgent::Cancel, Vec::new()));
    }
}

/// An exchange that is open, and has yet to run.
struct Batch {
    exchange: Exchange,
    user: Option<Become>,
    calls: Vec<ModuleCall>,
}

impl Work for Batch {
    fn run(mut self) {
        // An error here means that nobody is listening any more.
        let _ = self.exchange.run(self.user.as_ref(), self.calls);
        self.exchange.server.finish(self.exchange.id);
    }

    fn fail(self, why: &io::Error) {
        let _ = self
            .exchange
            .send_message(&FromAgent::Failed { message: format!("The host can start no thread: {why}") }, &[]);
        self.exchange.server.finish(self.exchange.id);
    }
}

pub fn serve(name: &str, sum: &str) -> io::Result<()> {
    // In a session of our own, Ctrl-C can't kill us before we have stopped our commands. It fails if we lead one
    // already.
    let _ = rustix::process::setsid();
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    output.write_all(READY.as_bytes())?;
    let build = Build { systems: "Linux*".into(), name: name.into(), sum: sum.into(), can_compress: false };
    let server = Arc::new(Server {
        output: Mutex::new(output),
        open: Mutex::default(),
        one_ended: Condvar::new(),
        freshness: Mutex::default(),
        is_stale: AtomicBool::new(false),
        child_agents: ChildAgents::new(build),
    });
    let (dispatcher, mut decoder) = (server.clone(), Decoder::new(u32::MAX as usize));
    let outcome = worker_pool::serve(input, move |bytes| {
        decoder.push(bytes);
        let mut batches = Vec::new();
        while let Some(frame) = decoder.frame()? {
            batches.extend(dispatcher.dispatch(frame));
        }
        Ok(batches)
    });
    let mut open = server.open.lock();
    open.values().for_each(Handle::cancel);
    server.one_ended.wait_while_for(&mut open, |open| !open.is_empty(), SHUTDOWN_TIMEOUT);
    server.child_agents.stop(|_| true);
    outcome
}

impl Server {
    /// Never waits for the connection, so the controller's writes always get through.
    fn dispatch(self: &Arc<Self>, Frame { exchange, message, body }: Frame<ToAgent>) -> Option<Batch> {
        match message {
            ToAgent::Run { user, calls, options } => {
                return Some(Batch { exchange: self.begin(exchange, options), user, calls });
            }
            ToAgent::Cancel => _ = self.open.lock().get(&exchange).inspect(|handle| handle.cancel()),
            other => {
                _ = self.open.lock().get(&exchange).map(|handle| _ = handle.inbox.send(Event::Controller(other, body)))
            }
        }
        None
    }

    fn begin(self: &Arc<Self>, id: u32, options: RunOptions) -> Exchange {
        let ((sender, inbox), cancelled) = (channel(), Arc::new(AtomicBool::new(false)));
        self.open.lock().insert(id, Handle { inbox: sender.clone(), cancelled: cancelled.clone() });
        Exchange { id, server: self.clone(), options, inbox, sender, cancelled, unacknowledged: 0 }
    }

    /// Whether this agent may run the next call itself.
    pub fn is_fresh(&self, options: RunOptions) -> bool {
        let mut freshness = self.freshness.lock();
        let holds = match &*freshness {
            None => {
                *freshness = Some(Freshness::new(options.started_by));
                true
            }
            Some(_) if !options.shortcuts => options.started_by == StartedBy::Controller,
            Some(freshness) => !self.is_stale.load(Ordering::Relaxed) && freshness.holds(),
        };
        self.is_stale.store(!holds, Ordering::Relaxed);
        holds
    }

    fn finish(&self, id: u32) {
        self.open.lock().remove(&id);
        self.one_ended.notify_all();
    }

    pub fn send(&self, exchange: u32, message: &FromAgent, body: &[u8]) -> io::Result<()> {
        let frame = frame::encode(exchange, message, body)?;
        self.output.lock().write_all(&frame)
    }
}
