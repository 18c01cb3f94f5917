//! Bounds the logins in progress, in all and at each server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use callsheet_connection::{LinkError, while_blocked};
use parking_lot::{Condvar, Mutex};

use callsheet_connection::stream::Deadline;

/// sshd starts to turn logins away at ten.
const MAX_PER_SERVER: usize = 8;

pub struct LoginLimit {
    total: Arc<Semaphore>,
    per_server: Mutex<HashMap<String, Arc<Semaphore>>>,
}

struct Semaphore {
    free: Mutex<usize>,
    released: Condvar,
}

pub struct Permit(Arc<Semaphore>);

/// A permit of the server's limit, and one of the overall limit.
pub type LoginPermit = [Permit; 2];

impl LoginLimit {
    pub fn new(total: usize) -> Self {
        Self { total: Semaphore::new(total.max(1)), per_server: Mutex::default() }
    }

    pub fn acquire(&self, server: String, deadline: Deadline) -> Result<LoginPermit, LinkError> {
        let per_server = self.per_server.lock().entry(server).or_insert_with(|| Semaphore::new(MAX_PER_SERVER)).clone();
        Ok([per_server.take(deadline)?, self.total.take(deadline)?])
    }
}

impl Semaphore {
    fn new(count: usize) -> Arc<Self> {
        Arc::new(Self { free: Mutex::new(count), released: Condvar::new() })
    }

    fn take(self: &Arc<Self>, deadline: Deadline) -> Result<Permit, LinkError> {
        let mut free = self.free.lock();
        while *free == 0 {
            match deadline {
                Some(deadline) if Instant::now() >= deadline => return Err(LinkError::TimedOut),
                Some(deadline) => _ = while_blocked(|| self.released.wait_until(&mut free, deadline)),
                None => while_blocked(|| self.released.wait(&mut free)),
            }
        }
        *free -= 1;
        Ok(Permit(self.clone()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.released.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_are_bounded_at_each_server_and_in_all() {
        let login_limit = LoginLimit::new(MAX_PER_SERVER + 1);
        let acquire = |server: &str| login_limit.acquire(server.into(), Some(Instant::now())).ok();
        let mut inside: Vec<_> = std::iter::from_fn(|| acquire("busy")).collect();
        assert_eq!(inside.len(), MAX_PER_SERVER);
        inside.push(acquire("second").unwrap());
        assert!(acquire("third").is_none());
        inside.remove(0);
        assert!(acquire("third").is_some());
    }
}
