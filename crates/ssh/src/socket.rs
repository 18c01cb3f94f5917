//! The bytes under an SSH connection, which its owner can close and count while russh holds them.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

pub struct Socket {
    /// With the waker of the one task that uses it. Absent once closed.
    stream: Mutex<Option<(Box<dyn ByteStream>, Waker)>>,
    sent: AtomicU64,
    received: AtomicU64,
    progress: Notify,
}

impl Socket {
    pub fn new(stream: Box<dyn ByteStream>) -> Arc<Self> {
        let stream = Mutex::new(Some((stream, Waker::noop().clone())));
        Arc::new(Self { stream, sent: 0.into(), received: 0.into(), progress: Notify::new() })
    }

    /// Must be called within the runtime.
    pub fn close(&self) {
        let stream = self.stream.lock().take();
        stream.into_iter().for_each(|(_, waker)| waker.wake());
        self.progress.notify_waiters();
    }

    pub fn is_closed(&self) -> bool {
        self.stream.lock().is_none()
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(SeqCst)
    }

    pub fn received(&self) -> u64 {
        self.received.load(SeqCst)
    }

    /// Waits until so many bytes have gone in all. False if they never will.
    pub async fn has_sent(&self, count: u64) -> bool {
        loop {
            let progress = self.progress.notified();
            if self.is_closed() {
                return false;
            }
            if self.sent() >= count {
                return true;
            }
            progress.await;
        }
    }

    fn poll<T>(
        &self,
        context: &mut Context,
        work: impl FnOnce(Pin<&mut dyn ByteStream>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let mut stream = self.stream.lock();
        let (stream, waker) = stream.as_mut().ok_or(ErrorKind::ConnectionAborted)?;
        waker.clone_from(context.waker());
        work(Pin::new(&mut **stream), context)
    }
}

/// russh's end of a socket.
pub struct SocketHandle(pub Arc<Socket>);

impl Drop for SocketHandle {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl AsyncRead for SocketHandle {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.0.poll(context, |stream, context| stream.poll_read(context, buffer)))?;
        self.0.received.fetch_add((buffer.filled().len() - before) as u64, SeqCst);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for SocketHandle {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let count = ready!(self.0.poll(context, |stream, context| stream.poll_write(context, bytes)))?;
        self.0.sent.fetch_add(count as u64, SeqCst);
        self.0.progress.notify_waiters();
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.0.poll(context, |stream, context| stream.poll_flush(context))
    }

    /// Dropping the stream closes it, and cannot hang on a silent jump host.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.0.close();
        Poll::Ready(Ok(()))
    }
}
