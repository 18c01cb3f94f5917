//! An earlier run's acts, and those among them that only the user can decide about.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;

use callsheet_source::Diagnostic;

use crate::VERSION;
use crate::database::Database;
use crate::entries::{Beginning, Ending, Entry, Header};
use crate::folder::{Folder, damaged, unusable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// It was sent, or about to be, and no result came.
    InFlight,
    /// It ended, but its arguments or its result are secret, or the result is too large.
    Secret,
}

/// What the user says about a task that cannot be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Rerun,
    AssumeDone,
}

pub struct Doubt {
    pub task: String,
    pub reason: Reason,
    pub hosts: BTreeSet<String>,
}

pub(crate) struct Past {
    pub beginning: Beginning,
    pub ending: Option<Ending>,
    pub redo: bool,
    pub word: Option<Word>,
}

pub struct History {
    pub(crate) id: String,
    pub(crate) header: Header,
    pub(crate) key_check: Option<String>,
    pub(crate) acts: BTreeMap<u64, Past>,
}

impl Past {
    pub fn doubt(&self) -> Option<Reason> {
        match &self.ending {
            None => Some(Reason::InFlight),
            Some(ending) if self.redo => ending.lost.then_some(Reason::InFlight),
            Some(ending) => (ending.withheld || self.beginning.digest.is_none()).then_some(Reason::Secret),
        }
    }
}

impl History {
    pub fn read(folder: &Folder, id: &str) -> Result<Self, Diagnostic> {
        folder.check_private()?;
        if folder.is_running(id) {
            return Err(Diagnostic::new(format!("run {id} is still running")).hint("wait for it, or stop it"));
        }
        let (path, lines) = match std::fs::read(folder.spool(id)) {
            Ok(lines) => (folder.spool(id), lines),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let (path, database) = (folder.database(id), Database::open(&folder.database(id))?);
                database.run()?.1.exit_code.ok_or_else(|| damaged(&path, "it could not be written to the end"))?;
                (path, database.entries()?)
            }
            Err(error) => return Err(unusable(&folder.spool(id), &error)),
        };
        let mut entries = Entry::read_all(&lines);
        let header = match entries.next() {
            Some(Ok(Entry::Run(header))) if header.version <= VERSION => header,
            _ => return Err(damaged(&path, "it is damaged, or from a later callsheet")),
        };
        let mut history = Self { id: id.to_owned(), header, key_check: None, acts: BTreeMap::new() };
        for entry in entries {
            history.apply(entry.map_err(|_| damaged(&path, "it is damaged"))?);
        }
        Ok(history)
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Run(_) => {}
            Entry::Key(check) => self.key_check = Some(check),
            Entry::Begin(beginning) => {
                self.acts.insert(beginning.id, Past { beginning, ending: None, redo: false, word: None });
            }
            Entry::End(id, ending) => _ = self.acts.entry(id).and_modify(|act| act.ending = Some(ending)),
            Entry::Redo(ids) => {
                ids.into_iter().for_each(|id| _ = self.acts.entry(id).and_modify(|act| act.redo = true))
            }
            Entry::Forget(ids) => ids.iter().for_each(|id| _ = self.acts.remove(id)),
        }
    }

    /// The fewest entries that give this history.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        let acts = self.acts.iter().flat_map(|(id, act)| {
            [Some(Entry::Begin(act.beginning.clone())), act.ending.clone().map(|ending| Entry::End(*id, ending))]
        });
        let redo = Entry::Redo(self.acts.iter().filter(|(_, act)| act.redo).map(|(id, _)| *id).collect());
        self.key_check.clone().map(Entry::Key).into_iter().chain(acts.flatten()).chain([redo])
    }

    /// The tasks that cannot be replayed, in the order in which they began.
    pub fn doubts(&self) -> Vec<Doubt> {
        let mut doubts = indexmap::IndexMap::<_, BTreeSet<_>>::new();
        for act in self.acts.values() {
            if let Some(reason) = act.doubt() {
                doubts.entry((&act.beginning.task, reason)).or_default().insert(act.beginning.host.clone());
            }
        }
        doubts.into_iter().map(|((task, reason), hosts)| Doubt { task: task.clone(), reason, hosts }).collect()
    }

    /// The names of the tasks on record.
    pub fn tasks(&self) -> BTreeSet<&str> {
        self.acts.values().map(|act| act.beginning.task.as_str()).collect()
    }

    /// Has a task run again though it could be replayed, since its result is out of date.
    pub fn rerun(&mut self, task: &str) {
        self.acts.values_mut().filter(|act| act.beginning.task == task).for_each(|act| act.word = Some(Word::Rerun));
    }

    /// A task that gets no word is not run again.
    pub fn decide(&mut self, doubt: &Doubt, word: Word) {
        let is_meant = |act: &&mut Past| act.doubt() == Some(doubt.reason) && act.beginning.task == doubt.task;
        self.acts.values_mut().filter(is_meant).for_each(|act| act.word = Some(word));
    }
}
