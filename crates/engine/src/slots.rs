//! The limit on how many hosts are disturbed at once when `forks` is not set.
//!
//! Ansible works on five hosts at a time, and playbooks rely on that: a restart on `all` never takes a whole service
//! down. We work on many more, so whatever can disturb a service, or load a shared one, first takes one of five slots.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, Thread, ThreadId};
use std::time::{Duration, Instant};

use callsheet_connection::while_blocked;
use parking_lot::Mutex;

use crate::blocking;

/// Ansible's default for `forks`.
pub(crate) const SLOT_COUNT: usize = 5;

/// Slots go to waiting threads in order of arrival. A thread that holds one never waits for a second, so a task's
/// lookups can't deadlock with it.
#[derive(Default)]
pub(crate) struct Slots(Mutex<State>);

#[derive(Default)]
struct State {
    holders: Vec<ThreadId>,
    waiting: VecDeque<Thread>,
    waiting_since: Option<Instant>,
    waited: Duration,
}

/// Frees its slot when dropped. `None` if the thread already held one.
pub(crate) struct Slot(Option<(Arc<Slots>, ThreadId)>);

impl Slots {
    pub fn is_full(&self) -> bool {
        self.0.lock().holders.len() == SLOT_COUNT
    }

    pub fn take(self: &Arc<Self>) -> Slot {
        let (me, mut state) = (thread::current(), self.0.lock());
        if state.holders.contains(&me.id()) {
            return Slot(None);
        }
        if state.holders.len() < SLOT_COUNT {
            state.holders.push(me.id());
        } else {
            state.waiting.push_back(me.clone());
            state.waiting_since.get_or_insert_with(Instant::now);
            drop(state);
            blocking(|| {
                while !self.0.lock().holders.contains(&me.id()) {
                    while_blocked(thread::park);
                }
            });
        }
        Slot(Some((self.clone(), me.id())))
    }

    /// For how long at least one task has waited.
    pub fn waited(&self) -> Duration {
        self.0.lock().waited
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let Some((slots, holder)) = &self.0 else { return };
        let state = &mut *slots.0.lock();
        state.holders.retain(|other| other != holder);
        let Some(next) = state.waiting.pop_front() else { return };
        state.holders.push(next.id());
        next.unpark();
        if let Some(since) = state.waiting_since.take_if(|_| state.waiting.is_empty()) {
            state.waited += since.elapsed();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn five_threads_hold_slots_at_once_and_none_waits_for_itself() {
        let (slots, inside, together) = (Arc::new(Slots::default()), AtomicUsize::new(0), Barrier::new(SLOT_COUNT));
        thread::scope(|threads| {
            for _ in 0..8 * SLOT_COUNT {
                threads.spawn(|| {
                    let _slot = slots.take();
                    drop(slots.take());
                    assert!(inside.fetch_add(1, SeqCst) < SLOT_COUNT);
                    together.wait();
                    inside.fetch_sub(1, SeqCst);
                });
            }
        });
        assert!(slots.0.lock().holders.is_empty());
    }
}
