//! A run's undo log: lines of JSON that hold no password and no result. This is version 1, of which `samples` holds one.

use std::collections::{BTreeMap, HashMap};
use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callsheet_connection::{Endpoint, Escalation, Login, Ssh};
use callsheet_protocol::undo::RecordId;
use callsheet_source::{Diagnostic, reason};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const ENDING: &str = "undo";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub playbooks: Vec<String>,
    pub inventory: Vec<String>,
    pub check: bool,
    /// `CALLSHEET_UNDO_DIR`.
    pub directory: Option<String>,
}

/// A task that may have changed a host in a way that no record covers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Irreversible {
    /// Empty for every host.
    pub host: String,
    /// As written.
    pub task: String,
    pub place: String,
    pub kind: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// `token` sets this run's records apart from those of another controller's run of the same name.
    Opened {
        version: u32,
        token: u32,
        header: Header,
    },
    /// The run, or a resume of it.
    Started {
        boot: Option<String>,
        has_timers: bool,
    },
    /// Without `ssh`, it is the `local` connection.
    Reached {
        record: usize,
        host: String,
        ssh: Option<Box<Ssh>>,
        escalation: Option<Escalation>,
    },
    Changed {
        record: usize,
        is_certain: bool,
    },
    Irreversible {
        id: u64,
        task: Irreversible,
    },
    Unchanged {
        id: u64,
    },
    Ended,
    /// Every host has stopped its timer.
    Confirmed,
    Undoing,
    Undone {
        record: usize,
    },
}

/// What the controller knows of one user's record on one host.
#[derive(Default)]
pub(crate) struct Record {
    pub host: String,
    /// Each way by which the run reached it, the latest last.
    pub endpoints: Vec<Endpoint>,
    pub may_exist: bool,
    pub must_exist: bool,
    pub is_undone: bool,
}

pub struct Log {
    pub id: String,
    pub header: Header,
    path: PathBuf,
    /// Locked, so that a run and an undo of it never overlap.
    file: File,
    token: u32,
    pub(crate) records: Vec<Record>,
    /// For each host, the record that the run used last.
    pub(crate) latest: HashMap<String, usize>,
    irreversible: BTreeMap<u64, Irreversible>,
    believed: Vec<Irreversible>,
    /// The controller's boot, while an attempt has no end on record.
    open_attempt: Option<Option<String>>,
    has_lost_entries: bool,
    pub(crate) has_running_timers: bool,
    pub(crate) is_undoing: bool,
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("cannot use the undo log {}: {why}", path.display()))
}

impl Log {
    /// The runs that have a log in `dir`, the newest first.
    pub fn ids(dir: &Path) -> Vec<String> {
        let id = |name: String| Some(name.strip_suffix(ENDING)?.strip_suffix('.')?.to_owned());
        let entries = dir.read_dir().into_iter().flatten().flatten();
        let mut ids: Vec<_> = entries.filter_map(|entry| id(entry.file_name().into_string().ok()?)).collect();
        ids.sort_by(|one, other| other.cmp(one));
        ids
    }

    pub fn exists(dir: &Path, id: &str) -> bool {
        Self::path(dir, id).exists()
    }

    fn path(dir: &Path, id: &str) -> PathBuf {
        dir.join(format!("{id}.{ENDING}"))
    }

    /// The hosts have removed those runs' records by now.
    pub fn remove_older_than(dir: &Path, days: u32) {
        let limit = Duration::from_secs(u64::from(days) * 24 * 3600);
        for path in Self::ids(dir).iter().map(|id| Self::path(dir, id)) {
            if path.metadata().and_then(|it| it.modified()).is_ok_and(|it| it.elapsed().is_ok_and(|age| age > limit)) {
                let _ = std::fs::remove_file(path);
            }
        }
    }

    /// Opens a run's log. With a `header`, it is made if there is none.
    pub fn open(dir: &Path, id: &str, header: Option<Header>) -> Result<Self, Diagnostic> {
        let mut log = Self::read(dir, id, header.is_some())?;
        match log.file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(Diagnostic::new(format!("run {id}, or an undo of it, is still going on")));
            }
            _ => log.read_entries()?,
        }
        if let Some(header) = header.filter(|_| log.token == 0) {
            log.add(Entry::Opened { version: VERSION, token: fastrand::u32(1..), header })?;
        }
        Ok(log)
    }

    /// Takes no lock, and so must not be added to.
    pub fn read(dir: &Path, id: &str, creates: bool) -> Result<Self, Diagnostic> {
        let path = Self::path(dir, id);
        let file = File::options().read(true).append(true).create(creates).mode(0o600).open(&path);
        let mut log = Self {
            id: id.to_owned(),
            header: Header::default(),
            file: file.map_err(|error| unusable(&path, reason(&error)))?,
            path,
            token: 0,
            records: Vec::new(),
            latest: HashMap::new(),
            irreversible: BTreeMap::new(),
            believed: Vec::new(),
            open_attempt: None,
            has_lost_entries: false,
            has_running_timers: false,
            is_undoing: false,
        };
        log.read_entries().map(|()| log)
    }

    /// From where the last call stopped. A line that a kill cut short stands for nothing that was sent.
    fn read_entries(&mut self) -> Result<(), Diagnostic> {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes).map_err(|error| unusable(&self.path, reason(&error)))?;
        for line in bytes.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Entry::Opened { version, .. }) if version != VERSION => {
                    return Err(unusable(
                        &self.path,
                        format!("its version is {version}, which needs a newer callsheet"),
                    ));
                }
                Ok(entry) => self.apply(entry).ok_or_else(|| unusable(&self.path, "an entry is missing"))?,
                Err(error) if error.is_eof() => {}
                Err(error) => return Err(unusable(&self.path, format!("it is damaged: {error}"))),
            }
        }
        Ok(())
    }

    pub(crate) fn add(&mut self, entry: Entry) -> Result<(), Diagnostic> {
        let line = format!("\n{}", serde_json::json!(entry));
        let is_turning_point = matches!(entry, Entry::Started { .. } | Entry::Undoing | Entry::Undone { .. });
        let written = self.file.write_all(line.as_bytes());
        let written = written.and_then(|()| if is_turning_point { self.file.sync_data() } else { Ok(()) });
        written.map_err(|error| unusable(&self.path, reason(&error)))?;
        self.apply(entry);
        Ok(())
    }

    fn apply(&mut self, entry: Entry) -> Option<()> {
        match entry {
            Entry::Opened { token, header, .. } => (self.token, self.header) = (token, header),
            Entry::Started { boot, has_timers } => {
                if let Some(earlier) = self.open_attempt.replace(boot.clone()) {
                    self.has_lost_entries |= earlier != boot;
                    self.records.iter_mut().for_each(|record| record.may_exist = true);
                }
                self.has_running_timers = has_timers;
            }
            Entry::Reached { record, host, ssh, escalation } => {
                if record == self.records.len() {
                    self.records.push(Record { host: host.clone(), ..Record::default() });
                }
                let endpoint = Endpoint { login: Arc::new(ssh.map_or(Login::Local, Login::Ssh)), escalation };
                let endpoints = &mut self.records.get_mut(record)?.endpoints;
                endpoints.retain(|known| *known != endpoint);
                endpoints.push(endpoint);
                self.latest.insert(host, record);
            }
            Entry::Changed { record, is_certain } => {
                let record = self.records.get_mut(record)?;
                (record.may_exist, record.must_exist) = (true, record.must_exist || is_certain);
            }
            Entry::Irreversible { id, task } => drop(self.irreversible.insert(id, task)),
            Entry::Unchanged { id } => {
                let task = self.irreversible.remove(&id);
                self.believed.extend(task.filter(|task| task.kind == callsheet_engine::IRREVERSIBLE_COMMAND));
            }
            Entry::Ended => self.open_attempt = None,
            Entry::Confirmed => self.has_running_timers = false,
            Entry::Undoing => self.is_undoing = true,
            Entry::Undone { record } => self.records.get_mut(record)?.is_undone = true,
        }
        Some(())
    }

    pub(crate) fn record_id(&self, record: usize) -> RecordId {
        RecordId { name: format!("{}-{:08x}-{record}", self.id, self.token), directory: self.header.directory.clone() }
    }

    /// The records that an undo must look at. Of a killed run, any may exist.
    pub(crate) fn open_records(&self) -> impl Iterator<Item = (usize, &Record)> {
        let is_open = |record: &Record| !record.is_undone && (record.may_exist || self.open_attempt.is_some());
        self.records.iter().enumerate().filter(move |(_, record)| is_open(record))
    }

    /// The commands that reported no change. Only their authors know whether that is true.
    pub fn believed(&self) -> impl Iterator<Item = &Irreversible> {
        self.believed.iter()
    }

    /// In the order of the run.
    pub fn irreversible(&self) -> impl Iterator<Item = &Irreversible> {
        self.irreversible.values()
    }

    /// Whether the controller went down during the run, and may have lost the log's end.
    pub fn may_lack_entries(&self) -> bool {
        self.has_lost_entries
            || self.token == 0
            || self.open_attempt.as_ref().is_some_and(|boot| boot.is_none() || *boot != callsheet_os::boot_id())
    }

    /// The hosts that the run has changed, or may have.
    pub fn hosts(&self) -> std::collections::BTreeSet<&str> {
        let recorded = self.records.iter().filter(|record| record.may_exist || self.open_attempt.is_some());
        let all = recorded.map(|record| &*record.host).chain(self.irreversible().map(|task| &*task.host));
        all.filter(|host| !host.is_empty()).collect()
    }

    /// As `callsheet undo --list` shows it.
    pub fn state(&self) -> &'static str {
        match (self.is_undoing, self.open_records().next()) {
            (true, None) => "undone",
            (true, Some(_)) => "partly undone",
            (false, _) if self.has_running_timers => "unconfirmed",
            (false, _) if self.hosts().is_empty() => "no changes",
            (false, _) => "undoable",
        }
    }
}
