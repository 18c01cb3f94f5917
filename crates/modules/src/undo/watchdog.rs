//! `--confirm-within`: a process that outlives the connection, and undoes a record if the controller falls silent.
//!
//! The record's `timer` file holds the seconds allowed, and a number that is new each time that the controller is heard.

use std::cell::RefCell;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use callsheet_protocol::{Channel, ModuleCall, Program};

use super::record::{Record, open_private};
use super::restore::Undo;
use crate::prelude::*;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Other users' records on this host are undone at the same time, and their files may be in the way at first.
const ATTEMPTS: u32 = 3;

fn read_timer(record: &Record) -> Option<(u32, String)> {
    let text = fs::read_to_string(record.file("timer")).ok()?;
    Some((text.split(' ').next()?.parse().ok()?, text))
}

fn write_timer(record: &Record, seconds: u32, is_new: bool) -> io::Result<()> {
    let text = format!("{seconds:010} {:020}", RandomState::new().hash_one(()));
    let mut timer =
        File::options().write(true).create(is_new).truncate(false).mode(0o600).open(record.file("timer"))?;
    timer.write_all(text.as_bytes())
}

pub(super) fn is_watching(record: &Record) -> bool {
    File::open(record.file("watchdog")).is_ok_and(|file| file.try_lock_shared().is_err())
}

/// Starts the time again, and the watchdog unless it runs.
pub(super) fn arm(record: &Record, seconds: u32) -> Result<()> {
    write_timer(record, seconds, true).and_then(|()| start(record)).context("Could not start the timer")
}

fn start(record: &Record) -> io::Result<()> {
    if is_watching(record) {
        return Ok(());
    }
    let mut command = Command::new("/proc/self/exe");
    command.arg0("callsheet-agent").arg("watchdog").arg(&record.directory).current_dir("/");
    let mut process = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])?;
    std::thread::Builder::new().spawn(move || process.wait()).map(drop)
}

/// Never makes a timer, since it may arrive after the confirmation.
pub(super) fn postpone(record: &Record) -> Result<()> {
    let Some((seconds, _)) = read_timer(record) else { return Ok(()) };
    write_timer(record, seconds, false).and_then(|()| start(record)).context("Could not start the timer")
}

pub(super) fn disarm(record: &Record) {
    let _ = fs::remove_file(record.file("timer"));
}

/// The lock settles a race with the watchdog: it has either begun to undo, or never will.
pub(super) fn confirm(record: &Record) -> Result<()> {
    if !record.is_undoing() {
        let _lock = record.lock(true)?;
        disarm(record);
    }
    Ok(())
}

struct NoController;

impl Channel for NoController {
    fn receive(&mut self, _: usize, _: &mut dyn Write) -> io::Result<()> {
        Err(io::ErrorKind::NotConnected.into())
    }

    fn send(&mut self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::NotConnected.into())
    }

    fn cancelled(&self) -> bool {
        false
    }
}

/// The watchdog's own process. It prints a line once it is safe from the session's end.
pub fn watch(directory: &Path) -> io::Result<()> {
    rustix::process::setsid()?;
    let record = Record { directory: directory.to_owned() };
    let alive = open_private(&record.file("watchdog"))?;
    writeln!(io::stdout())?;
    // If two were started, the second finds no timer by the time that it has the lock.
    alive.lock()?;
    let (mut heard, mut since) = (String::new(), Instant::now());
    while let Some((seconds, text)) = read_timer(&record) {
        if text != heard {
            (heard, since) = (text, Instant::now());
        } else if since.elapsed().as_secs() >= seconds.into() {
            return undo(&record).map_err(|failure| io::Error::other(failure.message().to_owned()));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn undo(record: &Record) -> Result<()> {
    let (call, mut channel) = (ModuleCall::new(Program::Native(String::new()), String::new()), NoController);
    let channel = RefCell::new(&mut channel as &mut dyn Channel);
    let host = Host::new(&call, &channel, false);
    for attempt in 0..ATTEMPTS {
        let undo = Undo::open(&host, record)?;
        if attempt == 0 && read_timer(record).is_none() {
            return Ok(());
        }
        if undo.restore(&(0..=u64::MAX), false)?.iter().all(|item| item.verdict.is_done()) {
            break;
        }
        drop(undo);
        std::thread::sleep(Duration::from_secs(1));
    }
    Undo::open(&host, record)?.restart(false).map(drop)
}
