//! One connection to an agent, shared by any number of exchanges.
//!
//! It has no thread of its own: whichever caller waits reads for all of them.

use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind};

use std::time::{Duration, Instant};

use callsheet_connection::LinkError;
use callsheet_protocol::frame::{self, Decoder, Frame};
use callsheet_protocol::{FromAgent, PIECE, ToAgent, WINDOW};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::dial::RunningCommand;
use callsheet_connection::stream::{Deadline, Received, Stream, Tail};

/// What an empty frame counts as, so that a flood of them is bounded too.
const FRAME_COST: usize = 128;

/// It lies on the stack of each of hundreds of waiting threads.
const READ_AT_ONCE: usize = 16 << 10;

pub struct Session {
    running: RunningCommand,
    /// Frames that no writer has taken up yet.
    queued: Mutex<VecDeque<Vec<u8>>>,
    /// The frame being written and how much of it is out. A writer that runs out of time leaves the rest to the next.
    writing: Mutex<(Vec<u8>, usize)>,
    inbox: Mutex<Inbox>,
    delivered: Condvar,
    max_unread: usize,
}

struct Inbox {
    queues: HashMap<u32, FrameQueue>,
    next_exchange: u32,
    /// Absent while some thread reads.
    reader: Option<Reader>,
    lost: Option<LinkError>,
}

#[derive(Default)]
struct FrameQueue {
    frames: VecDeque<Frame<FromAgent>>,
    size: usize,
}

struct Reader {
    decoder: Decoder,
    errors: Tail,
}

pub fn malformed(why: impl std::fmt::Display) -> LinkError {
    LinkError::Failed(format!("The host sent a malformed reply: {why}"))
}

pub fn lock_until<T>(mutex: &Mutex<T>, deadline: Deadline) -> Result<MutexGuard<'_, T>, LinkError> {
    deadline.map_or_else(|| Some(mutex.lock()), |deadline| mutex.try_lock_until(deadline)).ok_or(LinkError::TimedOut)
}

impl Session {
    pub fn new(running: RunningCommand, largest_reply: usize) -> Self {
        let reader = Some(Reader { decoder: Decoder::new(2 * PIECE), errors: Tail::default() });
        Self {
            running,
            queued: Mutex::default(),
            writing: Mutex::default(),
            inbox: Mutex::new(Inbox { queues: HashMap::new(), next_exchange: 0, reader, lost: None }),
            delivered: Condvar::new(),
            max_unread: largest_reply.saturating_add(2 * WINDOW * PIECE),
        }
    }

    /// False if the connection ended while it was idle. No task is lost then, so a new login is safe.
    pub fn is_alive(&self) -> bool {
        let mut inbox = self.inbox.lock();
        for _ in 0..64 {
            if inbox.lost.is_some() || !self.read_once(&mut inbox, Some(Instant::now())) {
                break;
            }
        }
        inbox.lost.is_none()
    }

    pub fn open(&self) -> u32 {
        let mut inbox = self.inbox.lock();
        let exchange = inbox.next_exchange;
        inbox.next_exchange = exchange.wrapping_add(1);
        inbox.queues.insert(exchange, FrameQueue::default());
        exchange
    }

    /// Forgets an exchange, and stops it on the host if it is unfinished.
    pub fn end(&self, exchange: u32, is_finished: bool) {
        self.inbox.lock().queues.remove(&exchange);
        if !is_finished {
            let _ = self.send(exchange, &ToAgent::Cancel, &[], Some(Instant::now() + Duration::from_millis(200)));
        }
    }

    /// Gives up on a host that breaks the protocol.
    pub fn abandon(&self, why: LinkError) -> LinkError {
        self.running.stream.abort();
        self.inbox.lock().lost.get_or_insert(why).clone()
    }

    /// Only time running out is an error here. A broken connection shows in `receive`, with its reason.
    pub fn send(&self, exchange: u32, message: &ToAgent, body: &[u8], deadline: Deadline) -> Result<(), LinkError> {
        self.send_encoded(frame::encode(exchange, message, body), deadline)
    }

    /// Lets go of the piece before waiting, since hundreds of transfers may wait at once.
    pub fn send_piece(&self, exchange: u32, piece: Vec<u8>, deadline: Deadline) -> Result<(), LinkError> {
        let frame = frame::encode(exchange, &ToAgent::Piece, &piece);
        drop(piece);
        self.send_encoded(frame, deadline)
    }

    fn send_encoded(&self, frame: io::Result<Vec<u8>>, deadline: Deadline) -> Result<(), LinkError> {
        self.queued.lock().push_back(frame.map_err(|_| LinkError::Failed("The task is too large to send".into()))?);
        let mut writing = lock_until(&self.writing, deadline)?;
        loop {
            let (frame, sent) = &mut *writing;
            if *sent == frame.len() {
                *writing = (self.queued.lock().pop_front().unwrap_or_default(), 0);
                if writing.0.is_empty() {
                    return Ok(());
                }
                continue;
            }
            match self.running.stream.write(&frame[*sent..], deadline) {
                Ok(count) => *sent += count,
                Err(error) if error.kind() == ErrorKind::TimedOut => return Err(LinkError::TimedOut),
                Err(_) => *sent = frame.len(),
            }
        }
    }

    pub fn receive(&self, exchange: u32, deadline: Deadline) -> Result<Frame<FromAgent>, LinkError> {
        let mut inbox = self.inbox.lock();
        loop {
            let queue = inbox.queues.entry(exchange).or_default();
            if let Some(frame) = queue.frames.pop_front() {
                queue.size -= cost(&frame);
                return Ok(frame);
            }
            if let Some(why) = &inbox.lost {
                return Err(why.clone());
            }
            match deadline {
                Some(deadline) if Instant::now() >= deadline => return Err(LinkError::TimedOut),
                _ if inbox.reader.is_some() => _ = self.read_once(&mut inbox, deadline),
                Some(deadline) => _ = self.delivered.wait_until(&mut inbox, deadline),
                None => self.delivered.wait(&mut inbox),
            }
        }
    }

    /// Reads what comes next into the exchanges' queues, unless another thread is reading. Tells whether anything came.
    fn read_once(&self, inbox: &mut MutexGuard<Inbox>, deadline: Deadline) -> bool {
        let Some(mut reader) = inbox.reader.take() else { return false };
        let outcome = MutexGuard::unlocked(inbox, || reader.read(&*self.running.stream, deadline));
        inbox.reader = Some(reader);
        let anything_came = outcome.is_ok();
        match outcome.and_then(|frames| frames.into_iter().try_for_each(|frame| self.deliver(inbox, frame))) {
            Ok(()) | Err(LinkError::TimedOut) => {}
            Err(why) => {
                self.running.stream.close();
                inbox.lost.get_or_insert(why);
            }
        }
        self.delivered.notify_all();
        anything_came
    }

    /// What a cancelled exchange still says is dropped.
    fn deliver(&self, inbox: &mut Inbox, frame: Frame<FromAgent>) -> Result<(), LinkError> {
        let Some(queue) = inbox.queues.get_mut(&frame.exchange) else { return Ok(()) };
        queue.size += cost(&frame);
        queue.frames.push_back(frame);
        if queue.size > self.max_unread { Err(malformed("it sends more than was asked for")) } else { Ok(()) }
    }
}

fn cost(frame: &Frame<FromAgent>) -> usize {
    let said = match &frame.message {
        FromAgent::Failed { message } | FromAgent::NoAgent { message } => message.len(),
        _ => 0,
    };
    FRAME_COST + frame.body.len() + said
}

impl Reader {
    fn read(&mut self, stream: &dyn Stream, deadline: Deadline) -> Result<Vec<Frame<FromAgent>>, LinkError> {
        let mut buffer = [0; READ_AT_ONCE];
        match stream.read(&mut buffer, deadline) {
            Ok(Received::Output(count)) => self.decoder.push(&buffer[..count]),
            Ok(Received::Errors(count)) => self.errors.push(&buffer[..count]),
            Err(error) if error.kind() == ErrorKind::TimedOut => return Err(LinkError::TimedOut),
            Ok(Received::End) | Err(_) => {
                self.errors.push(&stream.wait_for_exit(Some(Instant::now() + Duration::from_secs(1))).errors);
                let message = format!("The connection was lost, and the task may have run. {}", self.errors.text());
                return Err(LinkError::Lost(message.trim_end().to_owned()));
            }
        }
        std::iter::from_fn(|| self.decoder.frame().transpose()).collect::<io::Result<_>>().map_err(malformed)
    }
}
