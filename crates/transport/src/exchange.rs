//! One batch of requests: sends it, serves the files that it offers, and gathers its replies.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use callsheet_connection::{Content, LinkError, Request};
use callsheet_protocol::escalation::Become;
use callsheet_protocol::{FromAgent, PIECE, RunOptions, ToAgent, WINDOW, too_large};

use crate::session::{Session, malformed};
use callsheet_connection::stream::Deadline;

pub struct Exchange<'a> {
    pub session: &'a Session,
    pub id: u32,
    pub deadline: Deadline,
    pub options: RunOptions,
    pub round_trips: &'a AtomicU64,
}

/// What a running call may read and write on the controller.
struct Files {
    contents: Vec<Content>,
    download: Option<Box<dyn Write + Send>>,
}

struct Upload {
    source: Box<dyn Read>,
    unacknowledged: usize,
}

impl Exchange<'_> {
    pub fn run(
        &self,
        user: Option<&Become>,
        requests: Vec<Request>,
        reply: &mut dyn FnMut(Vec<u8>),
    ) -> Result<(), LinkError> {
        let parts = |Request { call, contents, download, .. }| (call, Files { contents, download });
        let (calls, files): (_, Vec<_>) = requests.into_iter().map(parts).unzip();
        self.round_trips.fetch_add(1, Ordering::Relaxed);
        let outcome = self
            .send(&ToAgent::Run { user: user.cloned(), calls, options: self.options }, &[])
            .and_then(|()| files.into_iter().try_for_each(|files| self.serve_call(files).map(&mut *reply)));
        self.session.end(self.id, outcome.is_ok());
        outcome
    }

    fn send(&self, message: &ToAgent, body: &[u8]) -> Result<(), LinkError> {
        self.session.send(self.id, message, body, self.deadline)
    }

    /// Serves one call until its result is whole.
    fn serve_call(&self, mut files: Files) -> Result<Vec<u8>, LinkError> {
        let (mut reply, mut upload) = (Vec::new(), None);
        let cannot_store = |error| LinkError::Failed(format!("Cannot store the fetched file: {error}"));
        loop {
            self.send_upload(&mut upload)?;
            let frame = self.session.receive(self.id, self.deadline)?;
            match frame.message {
                FromAgent::Want { offer } => {
                    let unoffered = || self.session.abandon(malformed("it asks for a file that was not offered"));
                    self.round_trips.fetch_add(1, Ordering::Relaxed);
                    match open(files.contents.get(offer).ok_or_else(unoffered)?) {
                        Ok(source) => upload = Some(Upload { source, unacknowledged: 0 }),
                        Err(error) => self.send(&ToAgent::End { error: Some(error.to_string()) }, &[])?,
                    }
                }
                FromAgent::Stored => {
                    upload.iter_mut().for_each(|upload| upload.unacknowledged = upload.unacknowledged.saturating_sub(1))
                }
                FromAgent::Enough => upload.take().map_or(Ok(()), |_| self.send(&ToAgent::End { error: None }, &[]))?,
                FromAgent::Piece => {
                    let unasked = || self.session.abandon(malformed("it sends a file that was not asked for"));
                    files.download.as_mut().ok_or_else(unasked)?.write_all(&frame.body).map_err(cannot_store)?;
                    self.send(&ToAgent::Stored, &[])?;
                }
                FromAgent::Reply { .. } if reply.len() + frame.body.len() > self.options.max_reply => {
                    return Err(LinkError::Failed(too_large("result", self.options.max_reply)));
                }
                FromAgent::Reply { last } => {
                    reply.extend_from_slice(&frame.body);
                    if last {
                        files.download.as_mut().map_or(Ok(()), Write::flush).map_err(cannot_store)?;
                        return Ok(reply);
                    }
                }
                FromAgent::Failed { message } => return Err(LinkError::Failed(message)),
                FromAgent::NoAgent { message } => return Err(LinkError::NoAgent(message)),
                FromAgent::Declined(why) => return Err(LinkError::Declined(why)),
                FromAgent::Stale => return Err(self.session.abandon(malformed("it answers as a child agent"))),
            }
        }
    }

    /// Sends as many pieces as the window allows.
    fn send_upload(&self, slot: &mut Option<Upload>) -> Result<(), LinkError> {
        while let Some(upload) = slot.as_mut().filter(|upload| upload.unacknowledged < WINDOW) {
            let mut piece = Vec::with_capacity(PIECE);
            match upload.source.by_ref().take(PIECE as u64).read_to_end(&mut piece) {
                Ok(1..) => {
                    upload.unacknowledged += 1;
                    self.session.send_piece(self.id, piece, self.deadline)?;
                }
                ended => {
                    *slot = None;
                    self.send(&ToAgent::End { error: ended.err().map(|error| error.to_string()) }, &[])?;
                }
            }
        }
        Ok(())
    }
}

fn open(content: &Content) -> io::Result<Box<dyn Read>> {
    Ok(match content {
        Content::Bytes(bytes) => Box::new(Cursor::new(bytes.clone())),
        Content::File(path) => Box::new(File::open(path)?),
    })
}
