//! Bounds the logins in progress, in all and at each server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use callsheet_connection::{LinkError, while_blocked};
use parking_lot::{Condvar, Mutex};

use crate::stream::Deadline;

/// sshd starts to turn logins away at ten.
const AT_ONE_SERVER: usize = 8;

pub struct Gate {
    in_all: Arc<Places>,
    at_server: Mutex<HashMap<String, Arc<Places>>>,
}

struct Places {
    free: Mutex<usize>,
    one_left: Condvar,
}

pub struct Place(Arc<Places>);

/// A place at the server, and one among all logins.
pub type Pass = [Place; 2];

impl Gate {
    pub fn new(in_all: usize) -> Self {
        Self { in_all: Places::new(in_all.max(1)), at_server: Mutex::default() }
    }

    pub fn enter(&self, server: String, deadline: Deadline) -> Result<Pass, LinkError> {
        let at_server = self.at_server.lock().entry(server).or_insert_with(|| Places::new(AT_ONE_SERVER)).clone();
        Ok([at_server.take(deadline)?, self.in_all.take(deadline)?])
    }
}

impl Places {
    fn new(count: usize) -> Arc<Self> {
        Arc::new(Self { free: Mutex::new(count), one_left: Condvar::new() })
    }

    fn take(self: &Arc<Self>, deadline: Deadline) -> Result<Place, LinkError> {
        let mut free = self.free.lock();
        while *free == 0 {
            match deadline {
                Some(deadline) if Instant::now() >= deadline => return Err(LinkError::TimedOut),
                Some(deadline) => _ = while_blocked(|| self.one_left.wait_until(&mut free, deadline)),
                None => while_blocked(|| self.one_left.wait(&mut free)),
            }
        }
        *free -= 1;
        Ok(Place(self.clone()))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.one_left.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_are_bounded_at_each_server_and_in_all() {
        let gate = Gate::new(AT_ONE_SERVER + 1);
        let enter = |server: &str| gate.enter(server.into(), Some(Instant::now())).ok();
        let mut inside: Vec<_> = std::iter::from_fn(|| enter("busy")).collect();
        assert_eq!(inside.len(), AT_ONE_SERVER);
        inside.push(enter("second").unwrap());
        assert!(enter("third").is_none());
        inside.remove(0);
        assert!(enter("third").is_some());
    }
}
