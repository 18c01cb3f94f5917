//! The bytes under an SSH connection, which its owner can cut and count while russh holds them.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

pub trait Carrier: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Carrier for T {}

pub struct Wire {
    /// With the waker of the one task that uses it. Absent once cut.
    carrier: Mutex<Option<(Box<dyn Carrier>, Waker)>>,
    sent: AtomicU64,
    received: AtomicU64,
    moved: Notify,
}

impl Wire {
    pub fn new(carrier: Box<dyn Carrier>) -> Arc<Self> {
        let carrier = Mutex::new(Some((carrier, Waker::noop().clone())));
        Arc::new(Self { carrier, sent: 0.into(), received: 0.into(), moved: Notify::new() })
    }

    /// Must be called within the runtime.
    pub fn cut(&self) {
        let carrier = self.carrier.lock().take();
        carrier.into_iter().for_each(|(_, waker)| waker.wake());
        self.moved.notify_waiters();
    }

    pub fn is_cut(&self) -> bool {
        self.carrier.lock().is_none()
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
            let moved = self.moved.notified();
            if self.is_cut() {
                return false;
            }
            if self.sent() >= count {
                return true;
            }
            moved.await;
        }
    }

    fn poll<T>(
        &self,
        context: &mut Context,
        work: impl FnOnce(Pin<&mut dyn Carrier>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let mut carrier = self.carrier.lock();
        let (carrier, waker) = carrier.as_mut().ok_or(ErrorKind::ConnectionAborted)?;
        waker.clone_from(context.waker());
        work(Pin::new(&mut **carrier), context)
    }
}

/// russh's end of a wire.
pub struct Plug(pub Arc<Wire>);

impl Drop for Plug {
    fn drop(&mut self) {
        self.0.cut();
    }
}

impl AsyncRead for Plug {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.0.poll(context, |carrier, context| carrier.poll_read(context, buffer)))?;
        self.0.received.fetch_add((buffer.filled().len() - before) as u64, SeqCst);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Plug {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let count = ready!(self.0.poll(context, |carrier, context| carrier.poll_write(context, bytes)))?;
        self.0.sent.fetch_add(count as u64, SeqCst);
        self.0.moved.notify_waiters();
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.0.poll(context, |carrier, context| carrier.poll_flush(context))
    }

    /// Dropping the carrier closes it, and cannot hang on a silent jump host.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.0.cut();
        Poll::Ready(Ok(()))
    }
}
