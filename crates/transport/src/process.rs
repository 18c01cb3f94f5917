//! A child process as a [`Stream`]. Each costs two descriptors: a socket for its input and output, and a pipe.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Resource, Rlimit, Signal, getpgid, getrlimit, kill_process_group, setrlimit};

use callsheet_connection::stream::{Deadline, Exit, Received, Stream};

/// How long a closed connection's process gets to end by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Starts processes, and sees to it that none is left.
pub struct Processes {
    /// The limit on open files before we raised it, which children get back.
    file_limit: Rlimit,
    /// `None` once closed.
    running: Mutex<Option<Vec<Weak<Process>>>>,
    ending: Mutex<Vec<(Child, Instant)>>,
}

impl Processes {
    pub fn new() -> Arc<Self> {
        let file_limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit });
        Arc::new(Self { file_limit, running: Mutex::new(Some(Vec::new())), ending: Mutex::default() })
    }

    /// `held` stays open as long as the process is in use.
    pub fn spawn(self: &Arc<Self>, mut command: Command, held: Option<Arc<File>>) -> io::Result<Arc<Process>> {
        self.reap();
        if self.is_closed() {
            return Err(ErrorKind::Interrupted.into());
        }
        let ((socket, theirs), (errors, error_sink)) = (UnixStream::pair()?, io::pipe()?);
        socket.set_nonblocking(true)?;
        rustix::io::ioctl_fionbio(&errors, true)?;
        let child = command
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(error_sink)
            .spawn()?;
        // From outside, since code between fork and exec would make each start copy our page tables.
        callsheet_os::limit_open_files(&child, self.file_limit);
        let (child, errors_ended) = (Mutex::new(Some(child)), AtomicBool::new(false));
        let process = Arc::new(Process { child, socket, errors, errors_ended, owner: self.clone(), _held: held });
        match &mut *self.running.lock() {
            Some(running) => {
                if running.len() == running.capacity() {
                    running.retain(|process| process.strong_count() > 0);
                }
                running.push(Arc::downgrade(&process));
            }
            None => process.abort(),
        }
        Ok(process)
    }

    pub fn is_closed(&self) -> bool {
        self.running.lock().is_none()
    }

    /// Tells whether any are still ending.
    fn reap(&self) -> bool {
        let mut ending = self.ending.lock();
        ending.retain_mut(|(child, since)| {
            let is_running = matches!(child.try_wait(), Ok(None));
            if is_running && since.elapsed() > EXIT_TIMEOUT {
                kill(child);
            }
            is_running && since.elapsed() < EXIT_TIMEOUT * 2
        });
        !ending.is_empty()
    }

    pub fn close(&self) {
        let running = self.running.lock().take();
        running.iter().flatten().filter_map(Weak::upgrade).for_each(|process| process.close_and_reap());
        let since = Instant::now();
        while self.reap() {
            thread::sleep(pause(since));
        }
    }
}

/// Short at first, since most waits are.
fn pause(since: Instant) -> Duration {
    (Duration::from_micros(200) + since.elapsed() / 8).min(Duration::from_millis(50))
}

/// Kills a child that has not been reaped, with its process group if it leads one.
fn kill(child: &mut Child) {
    let pid = Pid::from_child(child);
    if matches!(child.try_wait(), Ok(None)) && getpgid(Some(pid)) == Ok(pid) {
        let _ = kill_process_group(pid, Signal::KILL);
    }
    let _ = child.kill();
}

pub struct Process {
    child: Mutex<Option<Child>>,
    socket: UnixStream,
    errors: PipeReader,
    errors_ended: AtomicBool,
    owner: Arc<Processes>,
    _held: Option<Arc<File>>,
}

fn wait(watched: &mut [PollFd], deadline: Deadline) -> io::Result<()> {
    let left =
        deadline.and_then(|deadline| Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok());
    let mut look = || poll(watched, left.as_ref());
    match if left == Some(Timespec::default()) { look() } else { callsheet_connection::while_blocked(look) } {
        Ok(0) => Err(ErrorKind::TimedOut.into()),
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

impl Process {
    fn close_and_reap(&self) {
        self.close();
        let child = self.child.lock().take();
        self.owner.ending.lock().extend(child.map(|child| (child, Instant::now())));
    }

    fn read_errors(&self, buffer: &mut [u8]) -> Option<usize> {
        let count = (&self.errors).read(buffer).ok()?;
        self.errors_ended.store(count == 0, Ordering::Relaxed);
        (count > 0).then_some(count)
    }

    fn watch_errors(&self) -> Option<PollFd<'_>> {
        (!self.errors_ended.load(Ordering::Relaxed)).then(|| PollFd::new(&self.errors, PollFlags::IN))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.close_and_reap();
    }
}

impl Stream for Process {
    fn read(&self, buffer: &mut [u8], deadline: Deadline) -> io::Result<Received> {
        loop {
            let mut watched = vec![PollFd::new(&self.socket, PollFlags::IN)];
            watched.extend(self.watch_errors());
            wait(&mut watched, deadline)?;
            match (&self.socket).read(buffer) {
                Ok(0) => return Ok(Received::End),
                Ok(count) => return Ok(Received::Output(count)),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(_) => return Ok(Received::End),
            }
            if let Some(count) = self.read_errors(buffer) {
                return Ok(Received::Errors(count));
            }
        }
    }

    fn write(&self, bytes: &[u8], deadline: Deadline) -> io::Result<usize> {
        loop {
            match (&self.socket).write(bytes) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    wait(&mut [PollFd::new(&self.socket, PollFlags::OUT)], deadline)?;
                }
                outcome => return outcome,
            }
        }
    }

    fn end_input(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    fn close(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    fn abort(&self) {
        self.close();
        self.child.lock().as_mut().map(kill);
    }

    fn wait_for_exit(&self, deadline: Deadline) -> Exit {
        const MAX_STDERR: usize = 16 << 20;
        let (since, mut errors, mut buffer) = (Instant::now(), Vec::new(), [0; 4096]);
        loop {
            // A ControlPersist master keeps the pipe open, so its end is never waited for.
            let status = self.child.lock().as_mut().map(|child| child.try_wait().ok().flatten());
            while let Some(count) = self.read_errors(&mut buffer).filter(|_| errors.len() < MAX_STDERR) {
                errors.extend_from_slice(&buffer[..count]);
            }
            if status != Some(None) || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Exit { status: status.flatten().and_then(|status| status.code()), errors };
            }
            let _ = wait(&mut Vec::from_iter(self.watch_errors()), Some(Instant::now() + pause(since)));
        }
    }
}
