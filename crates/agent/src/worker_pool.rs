//! Threads that take turns at the input. The one that reads a request also runs it, while another stands by.
//!
//! The kernel wakes a single thread for each arrival. So a task costs no new thread and no handover, and yet a
//! cancellation or a second task is read while the first one runs.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::thread;

use callsheet_protocol::PIECE;
use parking_lot::Mutex;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

const STACK_BYTES: usize = 8 << 20;
/// One to run the next task, and one to listen meanwhile.
const KEPT_THREADS: usize = 2;
const READABLE_ONCE: EventFlags = EventFlags::IN.union(EventFlags::ONESHOT);

pub trait Work: Send + 'static {
    fn run(self);

    fn fail(self, why: &io::Error);
}

struct Workers<H> {
    input: File,
    epoll_fd: OwnedFd,
    /// What finds work in the input, and its buffer.
    parser: Mutex<(H, Vec<u8>)>,
    idle: AtomicUsize,
    ended: Sender<io::Result<()>>,
}

/// Gives the input's bytes to `parse`, in order, and runs the work that it finds. Returns when the input ends.
pub fn serve<W: Work>(input: File, parse: impl FnMut(&[u8]) -> io::Result<Vec<W>> + Send + 'static) -> io::Result<()> {
    let epoll_fd = epoll::create(CreateFlags::CLOEXEC)?;
    epoll::add(&epoll_fd, &input, EventData::new_u64(0), READABLE_ONCE)?;
    let (ended, ending) = channel();
    let parser = Mutex::new((parse, vec![0; PIECE]));
    Arc::new(Workers { input, epoll_fd, parser, idle: AtomicUsize::new(0), ended }).add_thread()?;
    ending.recv().map_err(io::Error::other)?
}

impl<W: Work, H: FnMut(&[u8]) -> io::Result<Vec<W>> + Send + 'static> Workers<H> {
    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        let workers = self.clone();
        self.idle.fetch_add(1, SeqCst);
        let spawned = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || workers.work_loop());
        spawned.map(drop).inspect_err(|_| _ = self.idle.fetch_sub(1, SeqCst))
    }

    fn work_loop(self: Arc<Self>) {
        loop {
            let mut found = match self.read_work() {
                Ok(Some(found)) => found,
                outcome => return drop(self.ended.send(outcome.map(drop))),
            };
            let Some(own) = found.pop() else { continue };
            found.into_iter().for_each(run_on_new_thread);
            let was_last = self.idle.fetch_sub(1, SeqCst) == 1;
            match if was_last { self.add_thread() } else { Ok(()) } {
                Ok(()) => own.run(),
                Err(why) => own.fail(&why),
            }
            if self.idle.fetch_update(SeqCst, SeqCst, |now| (now < KEPT_THREADS).then_some(now + 1)).is_err() {
                return;
            }
        }
    }

    /// The work in the next bytes, or `None` at the input's end. No other thread is woken until they have been parsed.
    fn read_work(&self) -> io::Result<Option<Vec<W>>> {
        while let Err(error) = epoll::wait(&self.epoll_fd, &mut [MaybeUninit::uninit()], None) {
            if error != Errno::INTR {
                return Err(error.into());
            }
        }
        let (parse, buffer) = &mut *self.parser.lock();
        let found = match (&self.input).read(buffer) {
            Ok(0) => return Ok(None),
            Ok(count) => parse(&buffer[..count])?,
            Err(error) if error.kind() == ErrorKind::Interrupted => Vec::new(),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(None),
            Err(error) => return Err(error),
        };
        epoll::modify(&self.epoll_fd, &self.input, EventData::new_u64(0), READABLE_ONCE)?;
        Ok(Some(found))
    }
}

fn run_on_new_thread(work: impl Work) {
    let (sender, receiver) = channel();
    match thread::Builder::new().stack_size(STACK_BYTES).spawn(move || receiver.recv().map(Work::run)) {
        Ok(_) => _ = sender.send(work),
        Err(why) => work.fail(&why),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::Barrier;

    use super::*;

    /// Ends only when all the others have begun.
    struct Rendezvous(u8, Arc<Barrier>, Sender<u8>);

    impl Work for Rendezvous {
        fn run(self) {
            self.1.wait();
            self.2.send(self.0).unwrap();
        }

        fn fail(self, why: &io::Error) {
            panic!("{why}");
        }
    }

    #[test]
    fn work_that_arrives_together_or_apart_runs_at_once() {
        let (input, mut feed) = io::pipe().unwrap();
        let (barrier, (done, finished), (parsed, parsed_signal)) = (Arc::new(Barrier::new(6)), channel(), channel());
        let parse = move |bytes: &[u8]| {
            parsed.send(()).unwrap();
            Ok(bytes.iter().map(|byte| Rendezvous(*byte, barrier.clone(), done.clone())).collect())
        };
        let server = thread::spawn(|| serve(OwnedFd::from(input).into(), parse));
        for _ in 0..3 {
            for bytes in [&[1][..], &[2, 3, 4], &[5], &[6]] {
                feed.write_all(bytes).unwrap();
                parsed_signal.recv().unwrap();
            }
            let mut numbers: Vec<u8> = finished.iter().take(6).collect();
            numbers.sort_unstable();
            assert_eq!(numbers, [1, 2, 3, 4, 5, 6]);
        }
        drop(feed);
        server.join().unwrap().unwrap();
    }
}
