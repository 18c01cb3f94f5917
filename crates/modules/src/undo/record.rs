//! A record's directory: its log, the copies of replaced files, and its bounds in size and age.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

use callsheet_protocol::undo::{RecordId, Recording};
use serde::{Deserialize, Serialize};

use super::format::{Entry, VERSION};
use crate::disk;
use crate::prelude::*;

pub(super) struct Record {
    pub directory: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
struct Usage {
    bytes: u64,
    /// Seconds since 1970.
    expires: i64,
}

pub(super) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Not in a home, which many hosts may share.
fn records_directory(chosen: Option<&str>) -> PathBuf {
    let user = rustix::process::geteuid();
    let usual = if user.is_root() { "/var/lib" } else { "/var/tmp" };
    disk::resolve(&chosen.unwrap_or(usual).to_path()).join(format!("callsheet-undo-{}", user.as_raw()))
}

/// Whoever can write a record chooses what an undo writes and runs.
fn check_private(directory: &Path) -> Result<()> {
    let found = directory.symlink_metadata().at("read", directory)?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
        bail!("{} is not this user's private directory; remove it, or set CALLSHEET_UNDO_DIR", directory.to_text());
    }
    Ok(())
}

fn records_in(directory: &Path) -> impl Iterator<Item = Record> {
    disk::names(directory).into_iter().map(move |name| Record { directory: directory.join(name.to_os()) })
}

/// Removes this user's records whose days are over, from the usual place.
pub fn remove_expired() {
    remove_expired_in(&records_directory(None));
}

fn remove_expired_in(directory: &Path) {
    if check_private(directory).is_ok() {
        let has_expired = |record: &Record| record.usage().is_some_and(|usage| usage.expires < now());
        records_in(directory).filter(has_expired).for_each(|record| drop(record.remove()));
    }
}

pub(super) fn open_private(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

impl Record {
    fn named(id: &RecordId) -> Result<Self> {
        if id.name.is_empty() || !id.name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-') {
            bail!("`{}` is not a record's name", id.name);
        }
        Ok(Self { directory: records_directory(id.directory.as_deref()).join(&id.name) })
    }

    pub fn find(id: &RecordId) -> Result<Option<Self>> {
        let record = Self::named(id)?;
        if disk::inspect(record.parent())?.is_none() {
            return Ok(None);
        }
        check_private(record.parent())?;
        Ok(disk::inspect(&record.file("log"))?.map(|_| record))
    }

    pub fn find_or_create(recording: &Recording) -> Result<Self> {
        if let Some(record) = Self::find(&recording.record)? {
            return Ok(record);
        }
        let record = Self::named(&recording.record)?;
        let make = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path);
        make(record.parent())?;
        check_private(record.parent())?;
        remove_expired_in(record.parent());
        make(&record.file("copies"))?;
        record.append(&[Entry::Version(VERSION)])?;
        record.directory.ancestors().take(3).try_for_each(|directory| sync(directory).at("write", directory))?;
        Ok(record)
    }

    pub fn parent(&self) -> &Path {
        disk::parent(&self.directory)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Steps that change the host share this lock, and an undo holds it alone.
    pub fn lock(&self, is_shared: bool) -> Result<File> {
        let file = open_private(&self.file("lock")).at("write in", &self.directory)?;
        if is_shared { file.lock_shared() } else { file.lock() }.at("lock", &self.directory)?;
        Ok(file)
    }

    pub fn is_undoing(&self) -> bool {
        self.file("undoing").exists()
    }

    /// From now on the run may change nothing more here.
    pub fn begin_undoing(&self) -> Result<()> {
        open_private(&self.file("undoing")).map(drop).at("write in", &self.directory)
    }

    /// Each batch starts a new line, so that one which a kill cut short spoils no other.
    pub fn append(&self, entries: &[Entry]) -> Result<File> {
        let lines: String = entries.iter().map(|entry| format!("\n{}", json!(entry))).collect();
        let write = |mut log: File| log.write_all(lines.as_bytes()).map(|()| log);
        open_private(&self.file("log")).and_then(write).at("write in", &self.directory)
    }

    /// A line that was cut short is passed over: its change was never made.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let path = self.file("log");
        let (log, mut entries) = (fs::read(&path).at("read", &path)?, Vec::new());
        for line in log.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Entry::Version(version)) if version != VERSION => {
                    bail!("{} has version {version}, and needs a newer callsheet", path.to_text())
                }
                Ok(entry) => entries.push(entry),
                Err(error) if error.is_eof() => {}
                Err(error) => bail!("{} is damaged: {error}", path.to_text()),
            }
        }
        if !entries.is_empty() && !entries.iter().any(|entry| matches!(entry, Entry::Version(_))) {
            bail!("{} is damaged: its start is missing", path.to_text());
        }
        Ok(entries)
    }

    fn usage(&self) -> Option<Usage> {
        serde_json::from_slice(&fs::read(self.file("usage")).ok()?).ok()
    }

    /// Counts `bytes` more, and removes the oldest other records if they no longer fit.
    pub fn reserve(&self, bytes: u64, recording: &Recording) -> Result<()> {
        let parent = File::open(self.parent()).at("read", self.parent())?;
        parent.lock().at("lock", self.parent())?;
        let used = self.usage().unwrap_or_default().bytes;
        let usage = Usage { bytes: used + bytes, expires: now() + i64::from(recording.days) * 24 * 3600 };
        if usage.bytes > recording.max_bytes {
            let limit = recording.max_bytes >> 20;
            bail!("the run's record would be larger than {limit} MiB; if that is meant, raise CALLSHEET_UNDO_MAX_MB");
        }
        if used == 0 || used >> 16 != usage.bytes >> 16 {
            let (mut total, others) = (usage.bytes, records_in(self.parent()).collect::<Vec<_>>());
            for other in others.iter().rev().filter(|other| other.directory != self.directory) {
                total += other.usage().unwrap_or_default().bytes;
                if total > recording.max_bytes && !super::watchdog::is_watching(other) {
                    other.remove()?;
                }
            }
        }
        // The numbers only grow, so nothing of the old text is left.
        let file = File::options().create(true).write(true).truncate(false).mode(0o600).open(self.file("usage"));
        let written = file.and_then(|mut file| file.write_all(json!(usage).to_string().as_bytes()));
        parent.unlock().and(written).at("write in", &self.directory)
    }

    /// The log goes first, so that a record is either whole or not found.
    pub fn remove(&self) -> Result<()> {
        let _ = fs::remove_file(self.file("log"));
        match fs::remove_dir_all(&self.directory) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).at("remove", &self.directory),
            _ => Ok(()),
        }
    }
}

pub(super) fn sync(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}
