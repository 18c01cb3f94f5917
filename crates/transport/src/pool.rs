//! One session for each login, made when it is first needed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use callsheet_connection::{LinkError, Login};
use parking_lot::Mutex;

use crate::connection_limit::Evictable;
use crate::dial::{Dialer, host_of};
use crate::session::{Session, lock_until};
use callsheet_connection::stream::Deadline;

#[derive(Default)]
enum State {
    #[default]
    Closed,
    Open(Arc<Session>),
    Failed(LinkError, Instant),
}

impl Evictable for Mutex<State> {
    fn evict_if_idle(&self) -> bool {
        let Some(mut state) = self.try_lock() else { return false };
        if matches!(&*state, State::Open(session) if Arc::strong_count(session) == 1) {
            *state = State::Closed;
        }
        !matches!(*state, State::Open(_))
    }
}

#[derive(Default)]
pub struct Pool {
    slots: Mutex<HashMap<Arc<Login>, Arc<Mutex<State>>>>,
}

impl Pool {
    pub fn session(&self, login: &Arc<Login>, dialer: &Dialer, deadline: Deadline) -> Result<Arc<Session>, LinkError> {
        let asked = Instant::now();
        let slot = self.slots.lock().entry(login.clone()).or_default().clone();
        let mut state = lock_until(&slot, deadline)?;
        match &mut *state {
            State::Open(session) if session.is_alive() => return Ok(session.clone()),
            State::Failed(why @ LinkError::NoAgent(_), _) => return Err(why.clone()),
            // Five hundred hosts that delegate to one dead machine wait for it once.
            State::Failed(why, when) if *when > asked => return Err(why.clone()),
            State::Open(_) => {
                tracing::debug!(host = host_of(login), "the connection ended while it was idle");
                *state = State::Closed;
            }
            _ => *state = State::Closed,
        }
        let session =
            dialer.agent(login, deadline).map(|running| Arc::new(Session::new(running, dialer.options.largest_reply)));
        tracing::debug!(host = host_of(login), took = ?asked.elapsed(), error = ?session.as_ref().err(), "login ended");
        *state = match &session {
            Ok(session) => {
                dialer.connection_limit.register(Arc::downgrade(&slot) as _);
                State::Open(session.clone())
            }
            Err(LinkError::TimedOut) => State::Closed,
            Err(why) => State::Failed(why.clone(), Instant::now()),
        };
        session
    }

    /// A session that is still in use ends when its last task does.
    pub fn forget(&self, login: &Login) {
        let slot = self.slots.lock().remove(login);
        drop(slot);
    }
}
