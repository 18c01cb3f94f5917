//! Bounds the logins in progress, in all and at each server.

use std::collections::HashMap;
use std::time::Instant;

use callsheet_link::LinkError;
use parking_lot::{Condvar, Mutex};

use crate::stream::Deadline;

/// sshd starts to turn logins away at ten.
const AT_ONE_SERVER: usize = 8;

pub struct Gate {
    in_all: usize,
    inside: Mutex<(usize, HashMap<String, usize>)>,
    one_left: Condvar,
}

pub struct Pass<'a> {
    gate: &'a Gate,
    server: String,
}

impl Gate {
    pub fn new(in_all: usize) -> Self {
        Self { in_all: in_all.max(1), inside: Mutex::default(), one_left: Condvar::new() }
    }

    pub fn enter(&self, server: String, deadline: Deadline) -> Result<Pass<'_>, LinkError> {
        let mut inside = self.inside.lock();
        while inside.0 >= self.in_all || inside.1.get(&server).is_some_and(|count| *count >= AT_ONE_SERVER) {
            match deadline {
                Some(deadline) if Instant::now() >= deadline => return Err(LinkError::TimedOut),
                Some(deadline) => _ = self.one_left.wait_until(&mut inside, deadline),
                None => self.one_left.wait(&mut inside),
            }
        }
        inside.0 += 1;
        *inside.1.entry(server.clone()).or_default() += 1;
        Ok(Pass { gate: self, server })
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let mut inside = self.gate.inside.lock();
        inside.0 -= 1;
        inside.1.entry(std::mem::take(&mut self.server)).and_modify(|count| *count -= 1);
        self.gate.one_left.notify_all();
    }
}
