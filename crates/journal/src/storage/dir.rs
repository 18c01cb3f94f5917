//! The directory of runs: finding, listing and pruning them.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use callsheet_source::{Diagnostic, reason};

use super::{Contents, Frames, Header, Log, Subject, Totals};
use crate::format1;

/// Older runs go once the newer ones take this much.
const MOST_BYTES: u64 = 1 << 30;
const ENDINGS: [&str; 6] = ["draft", "run-draft", "spool", "run", "sqlite-journal", "sqlite"];

/// The private directory that holds every run's files.
#[derive(Clone)]
pub struct Dir(PathBuf);

/// How far a run got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Killed,
    /// With this exit code.
    Ended(u8),
}

/// A line of the list of runs.
pub struct Run {
    pub id: String,
    pub state: State,
    pub(crate) header: Header,
    pub(crate) totals: Totals,
}

impl State {
    /// As `callsheet report` shows it.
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
    pub fn subject(&self) -> &Subject {
        &self.header.subject
    }

    pub fn is_resume(&self) -> bool {
        self.header.resumes.is_some()
    }

    pub fn seconds(&self) -> f64 {
        f64::from(self.totals.milliseconds) / 1000.0
    }

    /// How many hosts it had, changed and lost.
    pub fn host_counts(&self) -> [u32; 3] {
        [self.totals.hosts, self.totals.changed_hosts, self.totals.failed_hosts]
    }

    /// Whether it was started in this project, or ran one of its playbooks. Format 1 did not record the former.
    pub fn belongs_to(&self, project: &Path) -> bool {
        self.header.project.as_ref().is_none_or(|own| callsheet_bytes::to_path(own) == project)
            || self.subject().playbooks.iter().any(|playbook| callsheet_bytes::to_path(playbook).starts_with(project))
    }

    /// The first run of its chain of resumes, and what that one set out to do.
    pub(crate) fn origin(&self) -> (&str, &Subject) {
        self.header.origin.as_ref().map_or((&self.id, self.subject()), |origin| (&origin.id, &origin.subject))
    }

    /// A resume with another limit or other tags may succeed and still leave work.
    pub(crate) fn is_finished(&self) -> bool {
        self.state == State::Ended(0) && self.origin().1 == self.subject()
    }

    /// The fields that docs/reference/formats.md lists.
    pub fn to_json(&self) -> serde_json::Value {
        let (Header { subject, resumes, user, revision, .. }, totals) = (&self.header, self.totals);
        let started = jiff::Timestamp::from_millisecond(self.header.started).unwrap_or_default();
        serde_json::json!({
            "id": self.id, "started": started.to_string(), "seconds": self.seconds(), "state": self.state.name(),
            "exit_code": totals.exit_code, "playbooks": subject.playbooks, "inventory": subject.inventory,
            "check": subject.check, "limit": subject.limit, "tags": subject.tags, "skip_tags": subject.skip_tags,
            "start_at_task": subject.start_at_task, "user": user, "revision": revision, "resumes": resumes,
            "hosts": totals.hosts, "changed_hosts": totals.changed_hosts, "failed_hosts": totals.failed_hosts,
        })
    }
}

pub(crate) fn unusable(path: &Path, error: &io::Error) -> Diagnostic {
    damaged(path, reason(error))
}

pub(crate) fn damaged(path: &Path, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("cannot use the journal {}: {why}", path.display()))
}

/// The name of a run that starts now.
pub fn new_run_id() -> String {
    id_at(jiff::Timestamp::now().as_millisecond())
}

fn id_at(millisecond: i64) -> String {
    jiff::Timestamp::from_millisecond(millisecond).unwrap_or_default().strftime("%Y%m%d-%H%M%S-%3f").to_string()
}

impl Dir {
    /// Runs get a directory of their own within `top`, so that nobody else's has to be made private.
    pub fn within(top: &Path) -> Self {
        Self(top.join("runs"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn file(&self, id: &str, ending: &str) -> PathBuf {
        self.0.join(format!("{id}.{ending}"))
    }

    /// What a resume needs.
    pub(crate) fn spool(&self, id: &str) -> PathBuf {
        self.file(id, "spool")
    }

    /// What a report needs.
    pub(crate) fn report(&self, id: &str) -> PathBuf {
        self.file(id, "run")
    }

    /// Makes the directory if it is missing, and checks that it is private.
    pub fn make(&self) -> Result<(), Diagnostic> {
        // Under sudo, HOME may still be the user's, who could not use what root made there.
        let nearest = self.0.ancestors().find_map(|dir| dir.metadata().ok());
        if nearest.is_some_and(|found| ![0, rustix::process::geteuid().as_raw()].contains(&found.uid())) {
            return Err(damaged(&self.0, "it would be in another user's directory"));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(|error| unusable(&self.0, &error))?;
        // Whoever can write a journal can choose the statuses that a resume believes.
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

    /// Keeps other runs from changing what runs share, where the file system has locks.
    pub(crate) fn lock(&self) -> Option<File> {
        File::open(&self.0).ok().filter(|dir| dir.lock().is_ok())
    }

    /// Names a new run by its start, and makes its spool.
    pub(crate) fn create_spool(&self, started: i64, opening: impl Fn() -> Frames) -> Result<(String, Log), Diagnostic> {
        let mut moment = started;
        loop {
            let id = id_at(moment);
            moment += 1;
            if self.report(&id).exists() {
                continue;
            }
            match Log::create(&self.spool(&id), &self.file(&id, "draft"), opening()) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(unusable(&self.spool(&id), &error)),
                Ok(log) => return Ok((id, log)),
            }
        }
    }

    fn ids_with(&self, endings: &[&str]) -> Vec<String> {
        let id = |entry: io::Result<fs::DirEntry>| {
            let name = entry.ok()?.file_name().into_string().ok()?;
            let (id, ending) = name.split_once('.')?;
            let is_ours = id.len() == 19 && id.chars().all(|c| c.is_ascii_digit() || c == '-');
            (is_ours && endings.contains(&ending)).then(|| id.to_owned())
        };
        let ids: BTreeSet<_> = self.0.read_dir().into_iter().flatten().filter_map(id).collect();
        ids.into_iter().rev().collect()
    }

    /// The newest first.
    pub fn ids(&self) -> Vec<String> {
        self.ids_with(&ENDINGS)
    }

    /// The runs that still have a spool, the newest first.
    pub(crate) fn runs_with_spools(&self) -> Vec<Run> {
        self.ids_with(&["spool"]).iter().filter_map(|id| self.run(id).ok().flatten()).collect()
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

    fn is_running(&self, id: &str) -> bool {
        let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        ["draft", "spool", "run"].iter().any(|ending| File::open(self.file(id, ending)).is_ok_and(is_locked))
    }

    /// `None` for a run that has not got as far as a first entry.
    pub fn run(&self, id: &str) -> Result<Option<Run>, Diagnostic> {
        // Asked first, so that a run which ends meanwhile is not taken for a killed one.
        let is_running = self.is_running(id);
        let read = |path: PathBuf| Contents::read_ends(&path).map(|it| (it.header, it.totals.unwrap_or_default()));
        let from_spool = || read(self.spool(id)).or_else(|error| format1::spooled_summary(self, id).ok_or(error));
        let (header, totals) = if self.report(id).exists() {
            read(self.report(id)).or_else(|error| from_spool().map_err(|_| error))?
        } else if format1::database(self, id).exists() {
            format1::summary(self, id).or_else(|error| from_spool().map_err(|_| error))?
        } else if self.spool(id).exists() {
            from_spool()?
        } else {
            return Ok(None);
        };
        let state = totals.exit_code.map_or(if is_running { State::Running } else { State::Killed }, State::Ended);
        Ok(Some(Run { id: id.to_owned(), state, header, totals }))
    }

    /// Leaves the newest `keep` runs, and those that are alive.
    pub(crate) fn prune(&self, keep: usize) {
        let mut bytes = 0;
        for (rank, id) in self.ids().iter().enumerate() {
            let size = |ending: &&str| self.file(id, ending).metadata().map_or(0, |found| found.len());
            bytes += ["spool", "run", "sqlite"].iter().map(size).sum::<u64>();
            if (rank >= keep.max(1) || rank > 1 && bytes > MOST_BYTES) && !self.is_running(id) {
                ENDINGS.iter().for_each(|ending| drop(fs::remove_file(self.file(id, ending))));
            }
        }
    }

    /// Removes the sealed data whose days are over.
    pub fn expire(&self) {
        let a_day_ago = id_at(jiff::Timestamp::now().as_millisecond() - 24 * 60 * 60 * 1000);
        for id in self.ids().iter().filter(|id| **id < a_day_ago) {
            for path in [self.spool(id), self.report(id)] {
                if Contents::read_ends(&path).is_ok_and(|it| !it.wrapped_keys.is_empty() && it.header.has_expired()) {
                    self.drop_sealed_parts(id, &path);
                }
            }
        }
    }

    /// A file that can't be rewritten now is tried again when it is next found to have expired.
    pub(crate) fn drop_sealed_parts(&self, id: &str, path: &Path) {
        let (_lock, draft) = (self.lock(), self.file(id, "draft"));
        if let Some(contents) = Contents::read(path).ok().filter(|_| !self.is_running(id)) {
            let _ = fs::remove_file(&draft);
            let _ = contents.drop_sealed_parts(&draft);
        }
    }
}
