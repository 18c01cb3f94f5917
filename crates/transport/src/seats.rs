//! How many connections the file limit and memory allow. An ssh process takes more of both than one of our own.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::process::{Resource, getrlimit};

const WHOLE: u64 = 1 << 40;

pub struct Seats {
    /// Shares of `WHOLE`.
    process_share: u64,
    builtin_share: u64,
    taken: Mutex<u64>,
    changed: Condvar,
    occupants: Mutex<Vec<Weak<dyn Occupant>>>,
}

pub trait Occupant: Send + Sync {
    /// Gives up its seat unless it is at work. Tells whether it now has none.
    fn leave_if_idle(&self) -> bool;
}

pub struct Seat {
    seats: Arc<Seats>,
    share: u64,
}

impl Seats {
    /// Half the memory is left to others, and some descriptors to files that are being sent.
    pub fn new(most_sessions: Option<usize>) -> Arc<Self> {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).saturating_sub(32);
        let system = rustix::system::sysinfo();
        let memory = system.totalram.saturating_mul(system.mem_unit.into()) / 2;
        let share = |affordable: u64| WHOLE / most_sessions.map_or(affordable.max(2), |most| most.max(1) as u64);
        Arc::new(Self {
            process_share: share((files / 4).min(memory / (1536 << 10))),
            builtin_share: share((files / 2).max(files.saturating_sub(1024)).min(memory / (128 << 10))),
            taken: Mutex::new(0),
            changed: Condvar::new(),
            occupants: Mutex::default(),
        })
    }

    /// Waits for a seat while every session is at work. `None` if `goes_on` says to give up.
    pub fn take(self: &Arc<Self>, is_builtin: bool, goes_on: impl Fn() -> bool) -> Option<Seat> {
        let share = if is_builtin { self.builtin_share } else { self.process_share };
        while goes_on() {
            let mut taken = self.taken.lock();
            if *taken + share <= WHOLE {
                *taken += share;
                return Some(Seat { seats: self.clone(), share });
            }
            if !MutexGuard::unlocked(&mut taken, || self.evict()) {
                self.changed.wait_for(&mut taken, Duration::from_millis(100));
            }
        }
        None
    }

    pub fn admit(&self, occupant: Weak<dyn Occupant>) {
        self.occupants.lock().push(occupant);
    }

    /// Says that a session may have become idle.
    pub fn nudge(&self) {
        self.changed.notify_one();
    }

    /// Tasks sweep the hosts in order, so the idle session opened last is the one needed latest.
    fn evict(&self) -> bool {
        let mut occupants = self.occupants.lock();
        let gone = occupants.iter().rposition(|occupant| occupant.upgrade().is_none_or(|it| it.leave_if_idle()));
        gone.map(|place| occupants.remove(place)).is_some()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        *self.seats.taken.lock() -= self.share;
        self.seats.changed.notify_one();
    }
}
