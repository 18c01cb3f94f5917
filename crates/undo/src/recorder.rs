//! Writes a run's undo log for the engine.

use std::collections::HashMap;

use callsheet_connection::{Endpoint, LinkError, Login};
use callsheet_engine::UndoLog;
use callsheet_events::TaskInfo;
use callsheet_protocol::undo::{RECORDED, RecordId, Recording};
use callsheet_source::Diagnostic;
use parking_lot::Mutex;

use crate::log::{Entry, Irreversible, Log};

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_bytes: u64,
    pub days: u32,
    pub confirm_within: Option<u32>,
}

pub struct Recorder {
    pub(crate) limits: Limits,
    pub(crate) state: Mutex<State>,
}

pub(crate) struct State {
    pub log: Log,
    /// By host and user.
    records: HashMap<(String, String), usize>,
    /// By sequence, the record of each call that has no answer yet.
    in_flight: HashMap<u64, usize>,
    /// Microseconds since 1970 at first, so that a resume's calls come after its predecessor's.
    next_sequence: u64,
    /// For each host, the last endpoint without `become` and the last one with it.
    pub last_used: HashMap<String, [Option<Endpoint>; 2]>,
    /// The log is no longer whole, so it must not claim to have ended.
    has_failed: bool,
}

/// Empty for whoever the connection's default is.
fn user_of(endpoint: &Endpoint) -> String {
    match (&endpoint.escalation, &*endpoint.login) {
        (Some(escalation), _) => escalation.user.clone(),
        (None, Login::Ssh(ssh)) => ssh.user.clone().unwrap_or_default(),
        (None, Login::Local) => String::new(),
    }
}

impl State {
    fn sequence(&mut self) -> u64 {
        self.next_sequence += 1;
        self.next_sequence
    }

    fn add(&mut self, entry: Entry) {
        self.has_failed |= self.log.add(entry).is_err();
    }

    /// The records whose timers may be running, each with its host and the latest way to it.
    pub fn timed_records(&self) -> Vec<(String, RecordId, Endpoint)> {
        let busy: std::collections::HashSet<_> = self.in_flight.values().collect();
        let records = self.log.records.iter().enumerate().filter(|(index, it)| it.may_exist || busy.contains(index));
        let described = records
            .filter_map(|(index, it)| Some((it.host.clone(), self.log.record_id(index), it.endpoints.last()?.clone())));
        described.collect()
    }
}

impl Recorder {
    /// Fails for a resume of a run whose changes may no longer be there.
    pub fn start(mut log: Log, limits: Limits) -> Result<Self, Diagnostic> {
        if log.is_undoing || log.has_running_timers {
            let why = if log.is_undoing { "has been undone" } else { "was not confirmed, and its hosts undo it" };
            let error = Diagnostic::new(format!("run {} {why}, so it can't be resumed", log.id));
            return Err(error.hint("run the playbook again without --resume"));
        }
        log.add(Entry::Started { boot: callsheet_os::boot_id(), has_timers: limits.confirm_within.is_some() })?;
        let known = log.records.iter().enumerate();
        let state = State {
            records: known
                .filter_map(|(at, it)| Some(((it.host.clone(), user_of(it.endpoints.last()?)), at)))
                .collect(),
            log,
            in_flight: HashMap::new(),
            next_sequence: jiff::Timestamp::now().as_microsecond().unsigned_abs(),
            last_used: HashMap::new(),
            has_failed: false,
        };
        Ok(Self { limits, state: Mutex::new(state) })
    }

    /// For a resume of a run that was not undoable.
    pub fn note_unrecorded_start(&self) -> Result<(), Diagnostic> {
        let (task, kind) = ("the tasks before the resume".into(), "run without --undoable".into());
        let task = Irreversible { host: String::new(), task, place: String::new(), kind };
        self.state.lock().log.add(Entry::Irreversible { id: 0, task })
    }

    /// Gives the run's name, if it has changed anything.
    pub fn end(&self) -> Option<String> {
        let mut state = self.state.lock();
        if !state.has_failed && state.in_flight.is_empty() {
            state.add(Entry::Ended);
        }
        (!state.log.hosts().is_empty()).then(|| state.log.id.clone())
    }
}

impl UndoLog for Recorder {
    fn connecting(&self, host: &str, endpoint: &Endpoint) {
        if self.has_timers() {
            let mut state = self.state.lock();
            let used = state.last_used.entry(host.to_owned()).or_default();
            // An earlier login may have been closed on purpose, as when a play moves sshd to another port.
            used.iter_mut().for_each(|it| drop(it.take_if(|it| it.login != endpoint.login)));
            used[usize::from(endpoint.escalation.is_some())] = Some(endpoint.clone());
        }
    }

    fn recording(&self, host: &str, endpoint: &Endpoint) -> Result<Recording, Diagnostic> {
        let state = &mut *self.state.lock();
        let key = (host.to_owned(), user_of(endpoint));
        let record = state.records.get(&key).copied().unwrap_or(state.log.records.len());
        if state.log.records.get(record).and_then(|known| known.endpoints.last()) != Some(endpoint) {
            let ssh = if let Login::Ssh(ssh) = &*endpoint.login { Some(ssh.clone()) } else { None };
            state.log.add(Entry::Reached {
                record,
                host: host.into(),
                ssh,
                escalation: endpoint.escalation.clone(),
            })?;
            state.records.insert(key, record);
        }
        let (sequence, Limits { max_bytes, days, confirm_within }) = (state.sequence(), self.limits);
        state.in_flight.insert(sequence, record);
        Ok(Recording { record: state.log.record_id(record), sequence, max_bytes, days, confirm_within })
    }

    fn answered(&self, recording: &Recording, response: Option<Result<&[u8], &LinkError>>) {
        let state = &mut *self.state.lock();
        let Some(record) = state.in_flight.remove(&recording.sequence) else { return };
        let is_certain = match response {
            Some(Ok(result)) if result.strip_prefix(b"{\"").is_some_and(|it| it.starts_with(RECORDED.as_bytes())) => {
                true
            }
            Some(Ok(_) | Err(LinkError::Unreachable(_) | LinkError::NoAgent(_) | LinkError::Declined(_))) => return,
            _ => false,
        };
        let known = &state.log.records[record];
        if !known.must_exist && (is_certain || !known.may_exist) {
            state.add(Entry::Changed { record, is_certain });
        }
    }

    fn irreversible(&self, host: &str, task: &TaskInfo, kind: &str) -> Result<u64, Diagnostic> {
        let state = &mut *self.state.lock();
        let (id, place) = (state.sequence(), task.place());
        let task = Irreversible { host: host.into(), task: task.written_name.clone(), place, kind: kind.into() };
        state.log.add(Entry::Irreversible { id, task }).map(|()| id)
    }

    fn unchanged(&self, id: u64) {
        self.state.lock().add(Entry::Unchanged { id });
    }

    fn has_timers(&self) -> bool {
        self.limits.confirm_within.is_some()
    }
}
