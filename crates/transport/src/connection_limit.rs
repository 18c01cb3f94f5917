//! How many connections the file limit and memory allow. An ssh process takes more of both than one of our own.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::process::{Resource, getrlimit};

const CAPACITY: u64 = 1 << 40;

pub struct ConnectionLimit {
    /// Shares of `CAPACITY`.
    process_share: u64,
    builtin_share: u64,
    taken: Mutex<u64>,
    changed: Condvar,
    evictable: Mutex<Vec<Weak<dyn Evictable>>>,
}

pub trait Evictable: Send + Sync {
    /// Closes the connection unless it is in use. Tells whether it is now closed.
    fn evict_if_idle(&self) -> bool;
}

pub struct ConnectionPermit {
    connection_limit: Arc<ConnectionLimit>,
    share: u64,
}

impl ConnectionLimit {
    /// Half the memory is left to others, and some descriptors to files that are being sent.
    pub fn new(max_sessions: Option<usize>) -> Arc<Self> {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).saturating_sub(32);
        let memory = callsheet_os::memory_bytes().unwrap_or(u64::MAX) / 2;
        let share = |affordable: u64| CAPACITY / max_sessions.map_or(affordable.max(2), |most| most.max(1) as u64);
        Arc::new(Self {
            process_share: share((files / 4).min(memory / (1536 << 10))),
            builtin_share: share((files / 2).max(files.saturating_sub(1024)).min(memory / (128 << 10))),
            taken: Mutex::new(0),
            changed: Condvar::new(),
            evictable: Mutex::default(),
        })
    }

    /// Waits for a permit while every session is in use. `None` if `keep_waiting` says to give up.
    pub fn take(self: &Arc<Self>, is_builtin: bool, keep_waiting: impl Fn() -> bool) -> Option<ConnectionPermit> {
        let share = if is_builtin { self.builtin_share } else { self.process_share };
        while keep_waiting() {
            let mut taken = self.taken.lock();
            if *taken + share <= CAPACITY {
                *taken += share;
                return Some(ConnectionPermit { connection_limit: self.clone(), share });
            }
            if !MutexGuard::unlocked(&mut taken, || self.evict()) {
                self.changed.wait_for(&mut taken, Duration::from_millis(100));
            }
        }
        None
    }

    pub fn register(&self, session: Weak<dyn Evictable>) {
        self.evictable.lock().push(session);
    }

    /// Says that a session may have become idle.
    pub fn notify_idle(&self) {
        self.changed.notify_one();
    }

    /// Tasks sweep the hosts in order, so the idle session opened last is the one needed latest.
    fn evict(&self) -> bool {
        let mut evictable = self.evictable.lock();
        let gone = evictable.iter().rposition(|session| session.upgrade().is_none_or(|it| it.evict_if_idle()));
        gone.map(|place| evictable.remove(place)).is_some()
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        *self.connection_limit.taken.lock() -= self.share;
        self.connection_limit.changed.notify_one();
    }
}
