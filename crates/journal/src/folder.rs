//! The folder of runs: finding, listing and pruning them.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use callsheet_source::{Diagnostic, reason};

use crate::database::{Database, Totals};
use crate::entries::{Entry, Header, Subject};

/// Older runs go once the newer ones take this much.
const MOST_BYTES: u64 = 1 << 30;
const ENDINGS: [&str; 4] = ["draft", "spool", "sqlite-journal", "sqlite"];

#[derive(Clone)]
pub struct Folder(PathBuf);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Killed,
    /// With this exit code.
    Ended(u8),
}

pub struct Run {
    pub id: String,
    pub started: jiff::Timestamp,
    pub subject: Subject,
    pub resumes: Option<String>,
    pub state: State,
    pub seconds: f64,
    pub hosts: u32,
    pub changed_hosts: u32,
    pub failed_hosts: u32,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Killed => "killed",
            Self::Ended(0) => "ok",
            Self::Ended(99) => "interrupted",
            Self::Ended(_) => "failed",
        }
    }
}

impl Run {
    pub fn to_json(&self) -> serde_json::Value {
        let exit_code = if let State::Ended(code) = self.state { Some(code) } else { None };
        serde_json::json!({
            "id": self.id, "started": self.started.to_string(), "seconds": self.seconds, "state": self.state.name(),
            "exit_code": exit_code, "playbooks": self.subject.playbooks, "inventory": self.subject.inventory,
            "check": self.subject.check, "resumes": self.resumes, "hosts": self.hosts,
            "changed_hosts": self.changed_hosts, "failed_hosts": self.failed_hosts,
        })
    }
}

pub(crate) fn unusable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot use the journal {}: {}", path.display(), reason(error)))
}

pub(crate) fn damaged(path: &Path, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("cannot use the journal {}: {why}", path.display()))
}

impl Folder {
    /// Runs get a folder of their own within `top`, so that nobody else's has to be made private.
    pub fn within(top: &Path) -> Self {
        Self(top.join("runs"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn draft(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.draft"))
    }

    pub(crate) fn spool(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.spool"))
    }

    pub(crate) fn database(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.sqlite"))
    }

    pub(crate) fn make(&self) -> Result<(), Diagnostic> {
        // Under sudo, HOME may still be the user's, who could not use what root made there.
        let nearest = self.0.ancestors().find_map(|folder| folder.metadata().ok());
        if nearest.is_some_and(|found| ![0, rustix::process::geteuid().as_raw()].contains(&found.uid())) {
            return Err(damaged(&self.0, "it would be in another user's folder"));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(|error| unusable(&self.0, &error))?;
        self.check_private()
    }

    /// Whoever can write a journal can choose the results that a resume believes.
    pub(crate) fn check_private(&self) -> Result<(), Diagnostic> {
        let found = self.0.metadata().map_err(|error| unusable(&self.0, &error))?;
        if found.uid() != rustix::process::geteuid().as_raw() {
            return Err(damaged(&self.0, "it belongs to another user"));
        }
        if found.mode() & 0o077 != 0 {
            fs::set_permissions(&self.0, PermissionsExt::from_mode(0o700))
                .map_err(|error| unusable(&self.0, &error))?;
        }
        Ok(())
    }

    /// The newest first.
    pub fn ids(&self) -> Vec<String> {
        let id = |entry: io::Result<fs::DirEntry>| {
            let name = entry.ok()?.file_name().into_string().ok()?;
            let (id, ending) = name.split_once('.')?;
            let is_ours = id.len() == 19 && id.chars().all(|c| c.is_ascii_digit() || c == '-');
            (is_ours && ENDINGS.contains(&ending)).then(|| id.to_owned())
        };
        let ids: BTreeSet<_> = self.0.read_dir().into_iter().flatten().filter_map(id).collect();
        ids.into_iter().rev().collect()
    }

    /// A run's whole name, from its beginning or its end.
    pub fn find(&self, part: &str) -> Result<String, Diagnostic> {
        let mut ids = self.ids();
        ids.retain(|id| id.starts_with(part) || id.ends_with(part));
        let error = match ids.len() {
            1 => return Ok(ids.remove(0)),
            0 => format!("there is no run `{part}` in {}", self.0.display()),
            count => format!("{count} runs match `{part}`"),
        };
        Err(Diagnostic::new(error).hint("`callsheet report` lists them"))
    }

    pub(crate) fn is_running(&self, id: &str) -> bool {
        let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        [self.draft(id), self.spool(id)].iter().any(|path| File::open(path).is_ok_and(is_locked))
    }

    fn spooled_header(&self, id: &str) -> Option<Header> {
        let mut line = Vec::new();
        BufReader::new(File::open(self.spool(id)).ok()?).read_until(b'\n', &mut line).ok()?;
        match Entry::read_all(&line).next()? {
            Ok(Entry::Run(header)) => Some(header),
            _ => None,
        }
    }

    /// `None` for a run that has not got as far as a first entry.
    pub fn run(&self, id: &str) -> Result<Option<Run>, Diagnostic> {
        if !self.spool(id).exists() && !self.database(id).exists() {
            return Ok(None);
        }
        let (header, totals) = match Database::open(&self.database(id)).and_then(|database| database.run()) {
            Ok(stored) => stored,
            Err(error) => (self.spooled_header(id).ok_or(error)?, Totals::default()),
        };
        Ok(Some(Run {
            id: id.to_owned(),
            started: jiff::Timestamp::from_millisecond(header.started).unwrap_or_default(),
            subject: header.subject,
            resumes: header.resumes,
            state: totals
                .exit_code
                .map_or_else(|| if self.is_running(id) { State::Running } else { State::Killed }, State::Ended),
            seconds: f64::from(totals.milliseconds) / 1000.0,
            hosts: totals.hosts,
            changed_hosts: totals.changed_hosts,
            failed_hosts: totals.failed_hosts,
        }))
    }

    /// Leaves the newest `keep` runs, and those that are alive.
    pub(crate) fn prune(&self, keep: usize) {
        let mut bytes = 0;
        for (rank, id) in self.ids().iter().enumerate() {
            bytes += self.database(id).metadata().map_or(0, |found| found.len());
            if (rank >= keep.max(1) || rank > 1 && bytes > MOST_BYTES) && !self.is_running(id) {
                self.remove(id);
            }
        }
    }

    fn remove(&self, id: &str) {
        ENDINGS.iter().for_each(|ending| drop(fs::remove_file(self.0.join(format!("{id}.{ending}")))));
    }
}
