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

use crate::connection::Connection;
use crate::{LoginError, Shutdown};
use callsheet_connection::stream::{Deadline, Exit, Received, Stream};

/// russh's buffers keep the size of their largest burst for good, so it is handed only this much at a time.
const MAX_WRITE: usize = 16 << 10;
/// How long a closed channel's command gets to end by itself.
pub const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// ssh's status for a failure of its own.
const FAILED: i32 = 255;

pub struct RemoteCommand {
    runtime: Handle,
    shared: Arc<Shared>,
    /// With the socket's count of sent bytes at which the last write has gone out.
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
    /// The next data, or `None` for a message that only changed the state.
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

    async fn read(&mut self, buffer: &mut [u8]) -> Received {
        while !self.has_ended {
            let Some((message, given)) = self.next().await else { continue };
            let (data, received): (_, fn(usize) -> Received) = match &message {
                ChannelMsg::Data { data } => (&data[given..], Received::Output),
                ChannelMsg::ExtendedData { data, .. } => (&data[given..], Received::Errors),
                _ => continue,
            };
            let count = data.len().min(buffer.len());
            buffer[..count].copy_from_slice(&data[..count]);
            self.rest = (count < data.len()).then_some((message, given + count));
            return received(count);
        }
        Received::End
    }

    async fn finish(&mut self, errors: &mut Vec<u8>) {
        const MAX_STDERR: usize = 16 << 20;
        while !self.is_over {
            if let Some((ChannelMsg::ExtendedData { data, .. }, given)) = self.next().await {
                errors.extend(data[given..].iter().take(MAX_STDERR.saturating_sub(errors.len())));
            }
        }
    }
}

impl RemoteCommand {
    pub(super) async fn start(
        connection: Connection,
        environment: &[(String, String)],
        command: &str,
        terminal: bool,
        shutdown: &Shutdown,
    ) -> Result<Self, LoginError> {
        let failed = |error| LoginError::Failed(format!("The server opened no session: {error}"));
        let channel = connection.handle.channel_open_session().await.map_err(failed)?;
        if terminal {
            let kind = std::env::var("TERM").unwrap_or_default();
            channel.request_pty(false, &kind, 0, 0, 0, 0, &[]).await.map_err(failed)?;
        }
        for (name, value) in environment {
            channel.set_env(false, name, value).await.map_err(failed)?;
        }
        channel.exec(true, callsheet_bytes::encode(command).into_owned()).await.map_err(failed)?;
        let (channel, requests) = channel.split();
        let input = Mutex::new((Box::pin(requests.make_writer()) as _, 0));
        let output = Output { channel, rest: None, has_ended: false, is_over: false, status: None }.into();
        let (is_closed, all_closed) = (watch::Sender::new(false), shutdown.is_closed.subscribe());
        let shared = Arc::new(Shared { connection, requests, output, is_closed, all_closed });
        let (closer, still_open) = (shared.clone(), shutdown.open.subscribe());
        tokio::spawn(async move {
            closer.closed().await;
            let _ = tokio::time::timeout(EXIT_TIMEOUT, Box::pin(closer.disconnect())).await;
            closer.connection.socket.close();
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
        let with_timeout = async {
            tokio::select! { biased; outcome = work => Ok(outcome), () = until(deadline) => Err(ErrorKind::TimedOut.into()) }
        };
        while_blocked(|| self.runtime.block_on(with_timeout))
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
    async fn disconnect(&self) {
        let _ = self.requests.eof().await;
        self.output.lock().await.finish(&mut Vec::new()).await;
        self.connection.disconnect().await;
    }
}

impl Stream for RemoteCommand {
    fn read(&self, buffer: &mut [u8], deadline: Deadline) -> io::Result<Received> {
        let received = self.wait(deadline, async { self.shared.output.lock().await.read(buffer).await })?;
        Ok(received.unwrap_or(Received::End))
    }

    fn write(&self, bytes: &[u8], deadline: Deadline) -> io::Result<usize> {
        let (input, flushed_at) = &mut *self.input.lock();
        let socket = &self.shared.connection.socket;
        let writing = async {
            socket.has_sent(*flushed_at).await.then_some(())?;
            let before = socket.sent();
            let count = tokio::select! {
                biased;
                count = input.write(&bytes[..bytes.len().min(MAX_WRITE)]) => count.ok()?,
                _ = socket.has_sent(u64::MAX) => return None,
            };
            *flushed_at = before + count as u64;
            Some(count)
        };
        // russh drops what is written to a closed channel, so waiting for that to be sent would never end.
        let mut is_channel_closed = self.shared.connection.info.is_channel_closed.subscribe();
        let writing = async {
            tokio::select! { biased; _ = is_channel_closed.wait_for(|it| *it) => None, count = writing => count }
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
        // A command that has ended gets an orderly disconnect.
        if !self.shared.output.try_lock().is_ok_and(|output| output.is_over) {
            let _inside = self.runtime.enter();
            self.shared.connection.socket.close();
        }
    }

    fn wait_for_exit(&self, deadline: Deadline) -> Exit {
        let mut errors = Vec::new();
        let status = self.wait(deadline, async {
            let mut output = self.shared.output.lock().await;
            output.finish(&mut errors).await;
            output.status
        });
        let status = status.ok().flatten();
        if status == Some(None) {
            errors.extend(
                self.shared
                    .connection
                    .info
                    .disconnect_reason
                    .get()
                    .into_iter()
                    .flat_map(|disconnect_reason| disconnect_reason.bytes()),
            );
        }
        Exit { status: status.map(|status| status.unwrap_or(FAILED)), errors }
    }
}

impl Drop for RemoteCommand {
    fn drop(&mut self) {
        self.close();
    }
}
