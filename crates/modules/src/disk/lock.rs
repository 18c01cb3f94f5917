//! An `flock` that keeps two tasks from editing one file at once, across threads and across agents.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};

use crate::prelude::*;

/// Anyone who can read a file can lock it, so a stranger's lock must not stop a run for good.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct EditLock(File);

impl Drop for EditLock {
    /// Closing is not enough while a child that another thread has just forked shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().filter(fs::Metadata::is_file).map(|found| (found.dev(), found.ino()))
}

fn try_lock(path: &Path) -> std::result::Result<EditLock, TryLockError> {
    let opened = rustix::fs::open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    let file = File::from(opened.map_err(|error| TryLockError::Error(error.into()))?);
    file.try_lock().map(|()| EditLock(file))
}

impl EditLock {
    pub fn wait(host: &Host, path: &Path) -> Result<Option<Self>> {
        let (mut since, mut last) = (Instant::now(), None);
        while since.elapsed() < LONGEST_WAIT {
            let before = identity(path);
            if std::mem::replace(&mut last, before) != before {
                since = Instant::now();
            }
            // The root directory stands in for a file that is not there yet, or that cannot be locked, as on NFS.
            let attempt = match before.map(|_| try_lock(path)) {
                None | Some(Err(TryLockError::Error(_))) => try_lock(Path::new("/")),
                Some(attempt) => attempt,
            };
            match attempt {
                // The holder before us may have replaced the file, and our lock is then on the old one.
                Ok(turn) if identity(path) == before && turn.covers(before) => return Ok(Some(turn)),
                Ok(_) => {}
                Err(TryLockError::WouldBlock) => host.sleep(Duration::from_millis(2) + since.elapsed() / 100)?,
                Err(TryLockError::Error(_)) => return Ok(None),
            }
        }
        host.warn(format!("Another program keeps {} locked; editing it anyway", path.to_text()));
        Ok(None)
    }

    fn covers(&self, file: Option<(u64, u64)>) -> bool {
        self.0.metadata().is_ok_and(|held| held.is_dir() || Some((held.dev(), held.ino())) == file)
    }
}
