//! Lets one thread work out a value while others that want it wait.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::{Condvar, Mutex};

/// Which thread waits for which.
static WAITS: Mutex<Vec<(ThreadId, ThreadId)>> = Mutex::new(Vec::new());

pub(crate) struct InFlight {
    worker: ThreadId,
    over: Mutex<bool>,
    ended: Condvar,
}

/// Ends its flight when dropped, whether or not there is a result.
pub(crate) struct Claim(Arc<InFlight>);

impl Drop for Claim {
    fn drop(&mut self) {
        *self.0.over.lock() = true;
        self.0.ended.notify_all();
    }
}

impl InFlight {
    pub(crate) fn start() -> (Arc<Self>, Claim) {
        let flight = Arc::new(Self { worker: thread::current().id(), over: Mutex::new(false), ended: Condvar::new() });
        (flight.clone(), Claim(flight))
    }

    pub(crate) fn is_over(&self) -> bool {
        *self.over.lock()
    }

    /// Gives false at once if the worker is waiting, at any remove, for this thread.
    pub(crate) fn wait(&self) -> bool {
        let me = thread::current().id();
        let mut waits = WAITS.lock();
        let awaited = |thread: &ThreadId| waits.iter().find(|(waiter, _)| waiter == thread).map(|(_, worker)| *worker);
        if std::iter::successors(Some(self.worker), awaited).any(|thread| thread == me) {
            return false;
        }
        waits.push((me, self.worker));
        drop(waits);
        self.ended.wait_while(&mut self.over.lock(), |over| !*over);
        WAITS.lock().retain(|(waiter, _)| *waiter != me);
        true
    }
}
