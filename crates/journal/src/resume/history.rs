//! An earlier run's operations, read back from its spool.

use std::collections::{BTreeMap, BTreeSet};

use callsheet_source::Diagnostic;
use foldhash::HashMap;

use super::clock::Draws;
use super::select::FinishedSince;
use super::{Answers, Effect, Entry, Identity, Progress, Record, lacks_vault_password};
use crate::format1::{self, DigestKey};
use crate::storage::{Cipher, Contents, Dir, Frames, KeySources, Locked, Run, damaged};

/// An operation on record.
#[derive(Clone)]
pub(crate) struct Past {
    pub record: Record,
    /// `None` if it can't be unsealed.
    pub identity: Option<Identity>,
    pub progress: Progress,
    /// Empty if it was not stored.
    pub sealed_result: Vec<u8>,
    /// Whether it made its host fail, with no `rescue` to make up for it.
    pub has_failed_host: bool,
}

impl Past {
    pub fn new(record: Record, identity: Option<Identity>) -> Self {
        Self { record, identity, progress: Progress::InFlight, sealed_result: Vec::new(), has_failed_host: false }
    }

    /// Whether it was sent, and may or may not have run to its end.
    pub fn is_in_flight(&self) -> bool {
        match self.progress {
            Progress::InFlight => true,
            Progress::Ended(ending) if self.has_failed_host => ending.is_lost,
            // The run stopped before it knew whether this failure counts.
            Progress::Ended(ending) => {
                ending.reported.failed && ending.judged.is_none() && (ending.is_lost || !self.record.is_retried)
            }
            Progress::Waiting | Progress::Again { .. } => false,
        }
    }

    /// Whether it changed the host or may have, whatever `changed_when` made of that.
    pub fn has_done_work(&self) -> bool {
        self.record.effect != Effect::ReadOnly
            && match self.progress {
                _ if self.is_in_flight() || self.record.owes_change => true,
                Progress::Ended(ending) => ending.reported.changed || ending.verdict().changed,
                Progress::Again { owes_change } => owes_change,
                Progress::InFlight | Progress::Waiting => false,
            }
    }

    /// Whether it notified its handlers, or would have.
    pub fn owes_change(&self) -> bool {
        self.record.owes_change
            || match self.progress {
                _ if self.is_in_flight() => self.record.effect != Effect::ReadOnly,
                Progress::Ended(ending) => ending.verdict().changed && !ending.verdict().failed,
                Progress::Again { owes_change } => owes_change,
                Progress::InFlight | Progress::Waiting => false,
            }
    }

    /// Has it run again when it is next met. Gives the entry that says so.
    pub fn run_again(&mut self) -> Entry {
        self.progress = Progress::Again { owes_change: self.owes_change() };
        (self.sealed_result, self.has_failed_host) = (Vec::new(), false);
        Entry::Progress(self.record.id, self.progress)
    }

    pub fn label(&self) -> Option<String> {
        self.identity.as_ref()?.label.clone()
    }

    pub fn write_to(&self, frames: &mut Frames, cipher: &Cipher) {
        let identity = self.identity.as_ref().and_then(|identity| postcard::to_stdvec(identity).ok());
        frames.push(&Entry::Begin(self.record.clone()), &identity.map(|it| cipher.seal(it)).unwrap_or_default());
        if self.progress != Progress::InFlight {
            frames.push(&Entry::Progress(self.record.id, self.progress), &self.sealed_result);
        }
    }
}

/// All that a resume knows of the runs before it. A first run has an empty one.
pub(crate) struct History {
    /// The key of the sealed parts, which a resume goes on using.
    pub cipher: Cipher,
    pub records: BTreeMap<u64, Past>,
    /// Whether the run may have done more than is on record.
    pub is_cut: bool,
    /// Hosts, with the blocks in whose bodies they have something left to do.
    pub reopened_blocks: BTreeSet<(String, u64)>,
    /// Hosts, with the tasks at which they failed.
    pub failed_tasks: BTreeSet<(String, String)>,
    /// The tasks that the run stopped to ask about.
    pub asked: BTreeSet<String>,
    pub draws: Draws,
    pub format_1_key: Option<DigestKey>,
    pub finished_since: FinishedSince,
    pub answers: Answers,
}

/// What is kept only while entries are read.
#[derive(Default)]
struct Reading {
    /// Each host's operations that have not ended.
    open: HashMap<String, BTreeSet<u64>>,
    /// From a block's number to an earlier one for the same block.
    same_blocks: HashMap<u64, u64>,
    is_closed: bool,
}

impl Reading {
    fn first_number(&self, mut block: u64) -> u64 {
        while let Some(earlier) = self.same_blocks.get(&block) {
            block = *earlier;
        }
        block
    }
}

impl History {
    pub fn new(cipher: Cipher) -> Self {
        Self {
            cipher,
            records: BTreeMap::new(),
            is_cut: false,
            reopened_blocks: BTreeSet::new(),
            failed_tasks: BTreeSet::new(),
            asked: BTreeSet::new(),
            draws: Draws::default(),
            format_1_key: None,
            finished_since: FinishedSince::default(),
            answers: Answers::default(),
        }
    }

    pub fn read(dir: &Dir, run: &Run, keys: &KeySources) -> Result<Self, Diagnostic> {
        if run.header.version == 1 {
            return format1::history(dir, run, Some(keys));
        }
        let path = dir.spool(&run.id);
        if !path.exists() {
            return Err(damaged(&path, "it is gone").hint("without it, only a new run is possible"));
        }
        let contents = Contents::read(&path)?;
        let cipher = match keys.unwrap(&contents.wrapped_keys) {
            _ if contents.header.has_expired() => None,
            Err(Locked::NeedsVaultPassword) => return Err(lacks_vault_password()),
            cipher => cipher.ok(),
        };
        Self::from_spool(&contents, cipher)
    }

    /// Without its key, a spool still gives what is in the clear.
    pub fn from_spool(contents: &Contents, cipher: Option<Cipher>) -> Result<Self, Diagnostic> {
        let has_key = cipher.is_some();
        let (mut history, mut reading) = (Self::new(cipher.map_or_else(Cipher::generate, Ok)?), Reading::default());
        for entry in contents.entries() {
            let (entry, sealed) = entry?;
            history.apply(entry, if has_key { sealed } else { &[] }, &mut reading);
        }
        // Entries are not synced to disk, so only the boot that wrote them is sure to see them all.
        let is_same_boot = contents.header.boot.is_some() && contents.header.boot == callsheet_os::boot_id();
        history.is_cut = contents.totals.is_none() || !reading.is_closed && !is_same_boot;
        for block in history.records.values_mut().flat_map(|past| &mut past.record.blocks) {
            block.id = reading.first_number(block.id);
        }
        let reopened = std::mem::take(&mut history.reopened_blocks).into_iter();
        history.reopened_blocks = reopened.map(|(host, block)| (host, reading.first_number(block))).collect();
        Ok(history)
    }

    fn change(&mut self, ids: impl IntoIterator<Item = u64>, mut change: impl FnMut(&mut Past)) {
        ids.into_iter().for_each(|id| _ = self.records.entry(id).and_modify(&mut change));
    }

    fn unseal<T: serde::de::DeserializeOwned>(&self, sealed: &[u8]) -> Option<T> {
        postcard::from_bytes(&self.cipher.open(sealed)?).ok()
    }

    fn apply(&mut self, entry: Entry, sealed: &[u8], reading: &mut Reading) {
        match entry {
            Entry::Begin(record) => {
                reading.open.entry(record.host.clone()).or_default().insert(record.id);
                self.records.insert(record.id, Past::new(record, self.unseal(sealed)));
            }
            Entry::Progress(id, progress) => self.change([id], |past| {
                reading.open.get_mut(&past.record.host).map(|open| open.remove(&id));
                (past.progress, past.sealed_result) = (progress, sealed.to_vec());
            }),
            Entry::Judged(ids, verdict) => self.change(ids, |past| {
                if let Progress::Ended(ending) = &mut past.progress {
                    ending.judged = Some(verdict);
                }
            }),
            Entry::Failed { host, tasks, ids, blocks } => {
                self.change(ids, |past| past.has_failed_host = true);
                self.reopened_blocks.extend(blocks.into_iter().map(|block| (host.clone(), block)));
                self.failed_tasks.extend(tasks.into_iter().map(|task| (host.clone(), task)));
            }
            Entry::Waiting(host, is_waiting) => {
                let progress = if is_waiting { Progress::Waiting } else { Progress::InFlight };
                self.change(reading.open.get(&host).into_iter().flatten().copied(), |past| past.progress = progress);
            }
            Entry::Superseded(id) => self.change([id], |past| past.record.is_superseded = true),
            Entry::Forget(ids) => ids.iter().for_each(|id| _ = self.records.remove(id)),
            Entry::SameBlock(one, other) => {
                let (one, other) = (reading.first_number(one), reading.first_number(other));
                if one != other {
                    reading.same_blocks.insert(one.max(other), one.min(other));
                }
            }
            Entry::Reopened(host, block) => _ = self.reopened_blocks.insert((host, block)),
            Entry::Asked(task) => _ = self.asked.insert(task),
            Entry::Clock { host, task, time } => self.draws.add_time(&host, &task, time),
            Entry::Format1Key => self.format_1_key = self.unseal(sealed),
            Entry::Closed => reading.is_closed = true,
            Entry::Notified { .. } | Entry::HandlerRan { .. } => {}
        }
    }

    /// A resume's spool starts with all of this, so that it can be resumed in turn wherever it stops.
    pub fn write_to(&self, frames: &mut Frames) {
        if let Some(key) = self.format_1_key.as_ref().and_then(|key| postcard::to_stdvec(key).ok()) {
            frames.push(&Entry::Format1Key, &self.cipher.seal(key));
        }
        self.records.values().for_each(|past| past.write_to(frames, &self.cipher));
        self.draws.entries().for_each(|entry| frames.push(&entry, &[]));
    }

    /// A number above that of any record, block or pass through a handler.
    pub fn first_free_number(&self) -> u64 {
        let numbers = self.records.values().flat_map(|Past { record, .. }| {
            record.blocks.iter().map(|block| block.id).chain(record.handler.as_ref().map(|it| it.0)).chain([record.id])
        });
        numbers.max().map_or(0, |highest| highest + 1)
    }
}
