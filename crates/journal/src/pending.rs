//! Handlers that were notified and never ran, as when a run fails between changing a file and restarting its service.
//!
//! A run's [`Changes`] follow from its spool's entries. They go into one file for all runs, when the run ends, or
//! when the next one starts if it was killed. The file holds only names, so it outlives keys and pruned runs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use callsheet_playbook::{PlayHead, Task};
use callsheet_source::Diagnostic;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::resume::{Entry, Progress};
use crate::storage::{Contents, Dir, Run, State, Subject, damaged, unusable};

const VERSION: u32 = 1;

/// Names a play across runs, through whichever playbook it is imported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PlayKey {
    file: String,
    /// As written, or else its `hosts`.
    name: String,
}

impl PlayKey {
    pub fn of(play: &PlayHead) -> Self {
        let file = play.span.map(|span| callsheet_bytes::from_os(callsheet_search::absolute(span.path())));
        Self { file: file.unwrap_or_default(), name: play.written_title() }
    }
}

/// A handler that has yet to run on some hosts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingHandler {
    /// Its name as written.
    pub handler: String,
    /// The task that notified it.
    pub task: String,
    /// The run in which that happened.
    pub run: String,
    pub hosts: BTreeSet<String>,
    /// The first run of that run's chain of resumes.
    origin: String,
    play: PlayKey,
    inventory: Vec<String>,
}

impl PendingHandler {
    pub(crate) fn is_of_chain(&self, run: &Run) -> bool {
        self.origin == run.origin().0
    }
}

/// One name may stand for different machines in different inventories. A list of hosts names them itself.
fn inventory_files(subject: &Subject) -> Vec<String> {
    subject.inventory.iter().filter(|source| source.starts_with('/')).cloned().collect()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Notification {
    play: PlayKey,
    handler: String,
    task: String,
}

type HostAndHandler = (String, String);

/// What one run has done to the pending handlers.
#[derive(Default)]
pub(crate) struct Changes {
    /// With the operation on which it depends, if it was noted before the task was sent.
    notified: HashMap<HostAndHandler, Vec<(Notification, Option<u64>)>>,
    /// What depends on each of those operations.
    depending: HashMap<u64, Vec<HostAndHandler>>,
    /// By handler, and by whether it was only replayed, the hosts on which it ran.
    ran: BTreeMap<(PlayKey, String, bool), BTreeSet<String>>,
}

impl Changes {
    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Notified { host, play, task, handlers, pending_on } => {
                for handler in handlers {
                    let key = (host.clone(), handler.clone());
                    if let Some(id) = pending_on {
                        self.depending.entry(*id).or_default().push(key.clone());
                    }
                    let new = Notification { play: play.clone(), handler: handler.clone(), task: task.clone() };
                    self.notified.entry(key).or_default().push((new, *pending_on));
                }
            }
            Entry::Progress(id, Progress::Ended(ending))
                if !ending.is_lost && (!ending.reported.changed || ending.reported.failed) =>
            {
                self.withdraw(*id)
            }
            Entry::Judged(ids, verdict) if !verdict.changed && !verdict.failed => {
                ids.iter().for_each(|id| self.withdraw(*id))
            }
            Entry::HandlerRan { host, play, handler, was_replayed } => {
                if let Some(notified) = self.notified.get_mut(&(host.clone(), handler.clone())) {
                    notified.retain(|(it, _)| it.play != *play);
                }
                self.ran.entry((play.clone(), handler.clone(), *was_replayed)).or_default().insert(host.clone());
            }
            _ => {}
        }
    }

    fn withdraw(&mut self, id: u64) {
        for key in self.depending.remove(&id).into_iter().flatten() {
            self.notified.entry(key).or_default().retain(|(_, pending_on)| *pending_on != Some(id));
        }
    }
}

/// The file, `pending-handlers.json`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Store {
    version: u32,
    pending: Vec<PendingHandler>,
    /// The killed runs whose changes are in.
    collected: BTreeSet<String>,
}

fn path(dir: &Dir) -> PathBuf {
    dir.path().join("pending-handlers.json")
}

impl Store {
    pub fn read(dir: &Dir) -> Result<Self, Diagnostic> {
        let path = path(dir);
        match std::fs::read(&path).map(|bytes| serde_json::from_slice::<Self>(&bytes)) {
            Ok(Ok(store)) if store.version == VERSION => Ok(store),
            Ok(_) => {
                Err(damaged(&path, "it is damaged, or in a later format").hint("remove it to track handlers anew"))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(unusable(&path, &error)),
        }
    }

    fn update(dir: &Dir, change: impl FnOnce(&mut Self)) -> Result<Self, Diagnostic> {
        let (_lock, path) = (dir.lock(), path(dir));
        let mut store = Self { version: VERSION, ..Self::read(dir)? };
        change(&mut store);
        store.collected.retain(|id| dir.spool(id).exists());
        let write = || {
            if store.pending.is_empty() && store.collected.is_empty() {
                return if path.exists() { std::fs::remove_file(&path) } else { Ok(()) };
            }
            let mut draft = tempfile::NamedTempFile::new_in(dir.path())?;
            draft.write_all(&serde_json::to_vec(&store)?)?;
            draft.as_file().sync_all()?;
            draft.persist(&path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|error| unusable(&path, &error))?;
        Ok(store)
    }

    /// Reads the file, after taking in those of `runs` that were killed.
    pub fn collect(dir: &Dir, runs: &[Run]) -> Result<Self, Diagnostic> {
        let store = Self::read(dir)?;
        let killed = || runs.iter().rev().filter(|run| run.state == State::Killed && run.header.version > 1);
        if killed().all(|run| store.collected.contains(&run.id)) {
            return Ok(store);
        }
        Self::update(dir, |store| {
            for run in killed() {
                if store.collected.insert(run.id.clone())
                    && let Ok(contents) = Contents::read(&dir.spool(&run.id))
                {
                    let mut changes = Changes::default();
                    contents.entries().flatten().for_each(|(entry, _)| changes.apply(&entry));
                    store.merge(&changes, run);
                }
            }
        })
    }

    /// Takes in a run that is ending.
    pub fn commit(dir: &Dir, changes: &Changes, run: &Run) -> Result<Self, Diagnostic> {
        let store = Self::read(dir)?;
        let has_news =
            changes.notified.values().any(|it| !it.is_empty()) || !changes.ran.is_empty() && !store.pending.is_empty();
        if has_news { Self::update(dir, |store| store.merge(changes, run)) } else { Ok(store) }
    }

    fn merge(&mut self, changes: &Changes, run: &Run) {
        let (inventory, origin) = (inventory_files(run.subject()), run.origin().0);
        let mut notified = BTreeMap::<&Notification, BTreeSet<String>>::new();
        for ((host, _), notifications) in &changes.notified {
            notifications.iter().for_each(|(it, _)| _ = notified.entry(it).or_default().insert(host.clone()));
        }
        for old in self.pending.iter_mut().filter(|old| old.inventory == inventory) {
            let ran = |was_replayed| changes.ran.get(&(old.play.clone(), old.handler.clone(), was_replayed));
            // A replay says nothing of a later notification, until the resume has been through all of its run.
            let ran = ran(false).into_iter().chain(ran(true).filter(|_| run.is_finished() && old.origin == origin));
            let again = notified.iter().filter(|(new, _)| new.play == old.play && new.handler == old.handler);
            let replaced: Vec<_> = again.map(|(_, hosts)| hosts).chain(ran).collect();
            old.hosts.retain(|host| !replaced.iter().any(|hosts| hosts.contains(host)));
        }
        self.pending.retain(|old| !old.hosts.is_empty());
        self.pending.extend(notified.into_iter().map(|(new, hosts)| PendingHandler {
            handler: new.handler.clone(),
            task: new.task.clone(),
            run: run.id.clone(),
            origin: origin.to_owned(),
            hosts,
            play: new.play.clone(),
            inventory: inventory.clone(),
        }));
    }

    /// Those that belong to these plays, with this inventory.
    pub fn of(&self, plays: &[PlayKey], subject: &Subject) -> Vec<PendingHandler> {
        let inventory = inventory_files(subject);
        self.pending.iter().filter(|it| it.inventory == inventory && plays.contains(&it.play)).cloned().collect()
    }
}

/// What `--run-pending-handlers` has yet to run, by host.
#[derive(Default)]
pub(crate) struct ToRun(HashMap<String, Vec<Notification>>);

impl ToRun {
    pub fn new(pending: &[PendingHandler]) -> Self {
        let mut by_host = HashMap::<String, Vec<Notification>>::default();
        for PendingHandler { handler, task, hosts, play, .. } in pending {
            for host in hosts {
                let notification = Notification { play: play.clone(), handler: handler.clone(), task: task.clone() };
                by_host.entry(host.clone()).or_default().push(notification);
            }
        }
        Self(by_host)
    }

    /// Those that `notifier` had notified, or without one all of the play's.
    pub fn get(&self, host: &str, play: &PlayHead, notifier: Option<&Task>) -> Vec<String> {
        let Some(pending) = self.0.get(host) else { return Vec::new() };
        let (play, task) = (PlayKey::of(play), notifier.map(Task::written_title));
        let is_meant = |it: &&Notification| it.play == play && task.as_ref().is_none_or(|task| *task == it.task);
        pending.iter().filter(is_meant).map(|it| it.handler.clone()).collect()
    }

    pub fn remove(&mut self, host: &str, play: &PlayKey, handler: &str) {
        if let Some(pending) = self.0.get_mut(host) {
            pending.retain(|it| it.play != *play || it.handler != handler);
        }
    }
}
