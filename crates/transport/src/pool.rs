//! One session for each login, made when it is first needed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use callsheet_link::{LinkError, Login};
use parking_lot::Mutex;

use crate::login::Dialer;
use crate::session::{Session, lock_until};
use crate::stream::Deadline;

#[derive(Default)]
enum State {
    #[default]
    Closed,
    /// With the time of its last use.
    Open(Arc<Session>, Instant),
    Failed(LinkError, Instant),
}

pub struct Pool {
    slots: Mutex<HashMap<Arc<Login>, Arc<Mutex<State>>>>,
    most_sessions: usize,
}

impl Pool {
    pub fn new(most_sessions: usize) -> Self {
        Self { slots: Mutex::default(), most_sessions }
    }

    pub fn session(&self, login: &Arc<Login>, dialer: &Dialer, deadline: Deadline) -> Result<Arc<Session>, LinkError> {
        let asked = Instant::now();
        let slot = self.slots.lock().entry(login.clone()).or_default().clone();
        let mut state = lock_until(&slot, deadline)?;
        match &mut *state {
            State::Open(session, used) if session.is_alive() => {
                *used = asked;
                return Ok(session.clone());
            }
            State::Failed(why @ LinkError::NoAgent(_), _) => return Err(why.clone()),
            // Five hundred hosts that delegate to one dead machine wait for it once.
            State::Failed(why, when) if *when > asked => return Err(why.clone()),
            _ => *state = State::Closed,
        }
        self.make_room();
        let session =
            dialer.agent(login, deadline).map(|stream| Arc::new(Session::new(stream, dialer.options.largest_reply)));
        *state = match &session {
            Ok(session) => State::Open(session.clone(), Instant::now()),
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

    /// Tasks sweep the hosts in order, so the idle session used last is the one needed latest.
    fn make_room(&self) {
        let mut slots = self.slots.lock();
        if slots.len() <= self.most_sessions {
            return;
        }
        let (mut open, mut latest) = (0, None);
        for (login, slot) in slots.iter() {
            match slot.try_lock().as_deref() {
                Some(State::Open(session, used)) if Arc::strong_count(session) == 1 => {
                    open += 1;
                    latest = latest.filter(|(_, later)| later > used).or(Some((login, *used)));
                }
                Some(State::Open(..)) | None => open += 1,
                Some(_) => {}
            }
        }
        if let Some(login) = latest.filter(|_| open > self.most_sessions).map(|(login, _)| login.clone()) {
            slots.remove(&login);
        }
    }
}
