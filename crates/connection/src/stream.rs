//! The bytes of one remote command, whatever carries them.

use std::io;
use std::time::Instant;

/// `None` waits for ever. A wait that runs out fails with `ErrorKind::TimedOut`.
pub type Deadline = Option<Instant>;

pub enum Received {
    /// This many bytes of standard output.
    Output(usize),
    /// This many bytes of standard error.
    Errors(usize),
    /// Standard output has ended.
    End,
}

pub struct Exit {
    /// `None` if it has not ended, or a signal ended it.
    pub status: Option<i32>,
    /// The end of its standard error, as far as `read` has not given it.
    pub errors: Vec<u8>,
}

/// One thread may read while another writes.
pub trait Stream: Send + Sync {
    fn read(&self, buffer: &mut [u8], deadline: Deadline) -> io::Result<Received>;

    /// Writes some of `bytes`, and says how many.
    fn write(&self, bytes: &[u8], deadline: Deadline) -> io::Result<usize>;

    /// Ends the command's input.
    fn end_input(&self);

    /// Ends both directions, and wakes every thread that waits on them.
    fn close(&self);

    /// As `close`, without giving the other end time to finish.
    fn abort(&self);

    /// Waits for the command to end.
    fn wait_for_exit(&self, deadline: Deadline) -> Exit;

    fn write_all(&self, mut bytes: &[u8], deadline: Deadline) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes, deadline)?..];
        }
        Ok(())
    }
}

/// The last few kilobytes of standard error, for the message when a connection ends.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        self.0.drain(..self.0.len().saturating_sub(4096));
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim().to_owned()
    }
}
