//! A remote command as a [`Stream`]. It has no thread of its own: callers poll the channel themselves.

use std::future::pending;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use callsheet_connection::while_blocked;
use parking_lot::Mutex;
use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::connection::Connection;
use super::{Refusal, Signals};
use crate::stream::{Deadline, Ending, Heard, Stream};

/// russh's buffers keep the size of their largest burst for good, so it is handed only this much at a time.
const MOUTHFUL: usize = 16 << 10;
/// How long a closed channel's command gets to end by itself.
pub const GRACE: Duration = Duration::from_secs(2);
/// ssh's status for a failure of its own.
const FAILED: i32 = 255;

pub struct Remote {
    runtime: Handle,
    shared: Arc<Shared>,
    /// With the wire's count of sent bytes at which the last mouthful has gone.
    input: Mutex<(Pin<Box<dyn AsyncWrite + Send>>, u64)>,
}

struct Shared {
    connection: Connection,
    requests: ChannelWriteHalf<Msg>,
    output: tokio::sync::Mutex<Output>,
    is_closed: watch::Sender<bool>,
    /// Set when the whole client closes.
    all_closed: watch::Receiver<bool>,
}

struct Output {
    channel: ChannelReadHalf,
    /// A message that the caller's buffer could not hold, and how much of it was given.
    rest: Option<(ChannelMsg, usize)>,
    has_ended: bool,
    is_over: bool,
    status: Option<i32>,
}

impl Output {
    /// The next data, or `None` for news that was only noted.
    async fn next(&mut self) -> Option<(ChannelMsg, usize)> {
        if self.rest.is_some() {
            return self.rest.take();
        }
        match self.channel.wait().await {
            Some(data @ (ChannelMsg::Data { .. } | ChannelMsg::ExtendedData { .. })) => return Some((data, 0)),
            Some(ChannelMsg::Eof) => self.has_ended = true,
            Some(ChannelMsg::ExitStatus { exit_status }) => self.status = Some((exit_status & 0xff) as i32),
            Some(ChannelMsg::Close | ChannelMsg::Failure) | None => (self.has_ended, self.is_over) = (true, true),
            Some(_) => {}
        }
        None
    }

    async fn read(&mut self, buffer: &mut [u8]) -> Heard {
        while !self.has_ended {
            let Some((message, given)) = self.next().await else { continue };
            let (data, heard): (_, fn(usize) -> Heard) = match &message {
                ChannelMsg::Data { data } => (&data[given..], Heard::Output),
                ChannelMsg::ExtendedData { data, .. } => (&data[given..], Heard::Errors),
                _ => continue,
            };
            let count = data.len().min(buffer.len());
            buffer[..count].copy_from_slice(&data[..count]);
            self.rest = (count < data.len()).then_some((message, given + count));
            return heard(count);
        }
        Heard::End
    }

    async fn finish(&mut self, errors: &mut Vec<u8>) {
        const MOST_ERRORS: usize = 16 << 20;
        while !self.is_over {
            if let Some((ChannelMsg::ExtendedData { data, .. }, given)) = self.next().await {
                errors.extend(data[given..].iter().take(MOST_ERRORS.saturating_sub(errors.len())));
            }
        }
    }
}

impl Remote {
    pub(super) async fn start(
        connection: Connection,
        environment: &[(String, String)],
        command: &str,
        terminal: bool,
        signals: &Signals,
    ) -> Result<Self, Refusal> {
        let failed = |error| Refusal::Failed(format!("The server opened no session: {error}"));
        let channel = connection.handle.channel_open_session().await.map_err(failed)?;
        if terminal {
            let kind = std::env::var("TERM").unwrap_or_default();
            channel.request_pty(false, &kind, 0, 0, 0, 0, &[]).await.map_err(failed)?;
        }
        for (name, value) in environment {
            channel.set_env(false, name, value).await.map_err(failed)?;
        }
        channel.exec(true, command).await.map_err(failed)?;
        let (channel, requests) = channel.split();
        let input = Mutex::new((Box::pin(requests.make_writer()) as _, 0));
        let output = Output { channel, rest: None, has_ended: false, is_over: false, status: None }.into();
        let (is_closed, all_closed) = (watch::Sender::new(false), signals.is_closed.subscribe());
        let shared = Arc::new(Shared { connection, requests, output, is_closed, all_closed });
        let (leaver, still_open) = (shared.clone(), signals.open.subscribe());
        tokio::spawn(async move {
            leaver.closed().await;
            let _ = tokio::time::timeout(GRACE, Box::pin(leaver.leave())).await;
            leaver.connection.wire.cut();
            drop(still_open);
        });
        Ok(Self { runtime: Handle::current(), shared, input })
    }

    /// `Ok(None)` if the stream is closed first.
    fn wait<T>(&self, deadline: Deadline, work: impl Future<Output = T>) -> io::Result<Option<T>> {
        let mut work = std::pin::pin!(async {
            tokio::select! { biased; () = self.shared.closed() => None, outcome = work => Some(outcome) }
        });
        let inside = self.runtime.enter();
        if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Ok(outcome);
        }
        drop(inside);
        // Even a timer that has run out takes a millisecond, and every task begins with such a look.
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(ErrorKind::TimedOut.into());
        }
        let in_time = async {
            tokio::select! { biased; outcome = work => Ok(outcome), () = until(deadline) => Err(ErrorKind::TimedOut.into()) }
        };
        while_blocked(|| self.runtime.block_on(in_time))
    }
}

pub async fn until(deadline: Deadline) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => pending().await,
    }
}

impl Shared {
    async fn closed(&self) {
        let (mut own, mut all) = (self.is_closed.subscribe(), self.all_closed.clone());
        tokio::select! { _ = own.wait_for(|it| *it) => {}, _ = all.wait_for(|it| *it) => {} }
    }

    /// The end of its input tells an agent to stop its commands and remove its files.
    async fn leave(&self) {
        let _ = self.requests.eof().await;
        self.output.lock().await.finish(&mut Vec::new()).await;
        self.connection.leave().await;
    }
}

impl Stream for Remote {
    fn read(&self, buffer: &mut [u8], deadline: Deadline) -> io::Result<Heard> {
        let heard = self.wait(deadline, async { self.shared.output.lock().await.read(buffer).await })?;
        Ok(heard.unwrap_or(Heard::End))
    }

    fn write(&self, bytes: &[u8], deadline: Deadline) -> io::Result<usize> {
        let (input, gone_at) = &mut *self.input.lock();
        let wire = &self.shared.connection.wire;
        let writing = async {
            wire.has_sent(*gone_at).await.then_some(())?;
            let before = wire.sent();
            let count = tokio::select! {
                biased;
                count = input.write(&bytes[..bytes.len().min(MOUTHFUL)]) => count.ok()?,
                _ = wire.has_sent(u64::MAX) => return None,
            };
            *gone_at = before + count as u64;
            Some(count)
        };
        self.wait(deadline, writing)?.flatten().ok_or_else(|| ErrorKind::BrokenPipe.into())
    }

    fn end_input(&self) {
        let _ = self.wait(None, self.shared.requests.eof());
    }

    fn close(&self) {
        self.shared.is_closed.send_replace(true);
    }

    fn abort(&self) {
        self.close();
        // One that has ended may take its leave.
        if !self.shared.output.try_lock().is_ok_and(|output| output.is_over) {
            let _inside = self.runtime.enter();
            self.shared.connection.wire.cut();
        }
    }

    fn ending(&self, deadline: Deadline) -> Ending {
        let mut errors = Vec::new();
        let status = self.wait(deadline, async {
            let mut output = self.shared.output.lock().await;
            output.finish(&mut errors).await;
            output.status
        });
        let status = status.ok().flatten();
        if status == Some(None) {
            errors.extend(self.shared.connection.facts.loss.get().into_iter().flat_map(|loss| loss.bytes()));
        }
        Ending { status: status.map(|status| status.unwrap_or(FAILED)), errors }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.close();
    }
}
