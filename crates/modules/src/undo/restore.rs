//! Walks a record's changes backwards. Each step looks before it acts, so an undo can be cut short and run again.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::ErrorKind;
use std::ops::RangeInclusive;

use callsheet_protocol::undo::{Item, Verdict};

use super::format::{Change, Entry, Kind, Node, State, Subject};
use super::record::{Record, now};
use super::settings::{RUNNING, STOPPED};
use super::{files, settings, watchdog};
use crate::disk::{self, Algorithm};
use crate::prelude::*;

/// A step that was killed has not recorded its outcome. A file that last changed within so many seconds of the step's
/// start is taken for its work.
const KILLED_STEP_SECONDS: i64 = 5;
const MAX_DIFF_BYTES: u64 = 100 << 10;

pub(super) struct Undo<'a> {
    host: &'a Host<'a>,
    record: &'a Record,
    lock: File,
    changes: Vec<Change>,
    /// For each subject, the indices of its changes.
    histories: HashMap<Subject, Vec<usize>>,
    after: HashMap<u64, State>,
    /// When each change or undo began whose end is not on record.
    unfinished: HashMap<u64, i64>,
    undone: HashSet<u64>,
}

/// The state to go back to at one change.
struct Goal<'a> {
    change: &'a Change,
    history: Vec<&'a Change>,
    state: State,
    /// The run changed only the path's attributes, so its content is none of our business.
    keeps_content: bool,
    sets_time: bool,
}

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

fn node(state: &State) -> Option<&Node> {
    if let State::Node(node) = state { Some(node) } else { None }
}

fn is_directory(state: &State) -> bool {
    node(state).is_some_and(|node| node.kind == Kind::Directory)
}

impl Goal<'_> {
    fn is_first(&self) -> bool {
        self.history[0].id == self.change.id
    }

    /// Apart from a file's time.
    fn are_equal(&self, one: &State, other: &State) -> bool {
        match (one, other) {
            (State::Node(one), State::Node(other)) => {
                one.attributes == other.attributes && (self.keeps_content || one.has_content_of(other))
            }
            _ if matches!(self.change.subject, Subject::Service(_)) => {
                (one.text() == RUNNING) == (other.text() == RUNNING)
            }
            _ => one == other,
        }
    }

    fn is_reached(&self, current: &State) -> bool {
        let time = |state| node(state).map(|node| node.modified);
        self.are_equal(current, &self.state) && (!self.sets_time || time(current) == time(&self.state))
    }

    /// Whether it waits until all else is restored.
    fn is_restart(&self) -> bool {
        match self.change.subject {
            Subject::Service(_) => self.state.text() == RUNNING,
            Subject::DaemonReload(_) => true,
            _ => false,
        }
    }

    fn verb(&self) -> &'static str {
        match &self.change.subject {
            Subject::Service(_) if !self.is_restart() => "stop",
            Subject::Service(_) if !self.history.iter().all(|change| change.is_reload) => "restart",
            Subject::Service(_) | Subject::DaemonReload(_) => "reload",
            Subject::Path { .. } | Subject::Account { .. } if self.state == State::Absent => "remove",
            _ => "restore",
        }
    }

    fn item(&self, verdict: Verdict) -> Option<Item> {
        let (verb, name) = (self.verb().into(), self.change.subject.name());
        let (sequence, is_restart) = (self.history.last()?.sequence, self.is_restart());
        (self.is_first() && !self.change.is_optional).then_some(Item {
            verb,
            name,
            sequence,
            is_restart,
            verdict,
            diff: None,
        })
    }
}

impl<'a> Undo<'a> {
    /// Waits for the steps of a killed run that are still at work.
    pub fn open(host: &'a Host<'a>, record: &'a Record) -> Result<Self> {
        let lock = record.lock(false)?;
        let mut undo = Self {
            host,
            record,
            lock,
            changes: Vec::new(),
            histories: HashMap::new(),
            after: HashMap::new(),
            unfinished: HashMap::new(),
            undone: HashSet::new(),
        };
        for entry in record.entries()? {
            match entry {
                Entry::Version(_) => {}
                Entry::Before(change) => {
                    undo.unfinished.insert(change.id, change.time);
                    undo.changes.push(*change);
                }
                Entry::After { id, .. } if undo.unfinished.remove(&id).is_none() => {
                    bail!("{} is damaged: a change is missing", record.directory.to_text())
                }
                Entry::After { id, state } => drop(undo.after.insert(id, state)),
                Entry::Undoing { id, time } => drop(undo.unfinished.insert(id, time)),
                Entry::Undone { id } => {
                    undo.unfinished.remove(&id);
                    undo.undone.insert(id);
                }
            }
        }
        // A path that a step failed to make would otherwise be removed after its directory, if a later one made both.
        undo.changes.retain(|change| {
            !matches!(
                (&change.subject, &change.before, undo.after.get(&change.id)),
                (Subject::Path { .. }, State::Absent, Some(State::Absent))
            )
        });
        for (index, change) in undo.changes.iter().enumerate() {
            undo.histories.entry(change.subject.clone()).or_default().push(index);
        }
        Ok(undo)
    }

    pub fn sequences(&self) -> Vec<u64> {
        let mut sequences: Vec<_> = self.changes.iter().map(|change| change.sequence).collect();
        sequences.dedup();
        sequences
    }

    /// `None` for a state on the way that need not be passed through. A directory's is: the files in it need it.
    fn goal<'g>(&'g self, change: &'g Change) -> Option<Goal<'g>> {
        let indices = &self.histories[&change.subject];
        let (first, is_path) = (&self.changes[indices[0]], matches!(change.subject, Subject::Path { .. }));
        if is_path && first.id != change.id && !is_directory(&change.before) {
            return None;
        }
        let history: Vec<_> = indices.iter().map(|index| &self.changes[*index]).collect();
        let replaced = history.iter().find(|change| !change.keeps_content);
        let mut state = if matches!(change.subject, Subject::Service(_)) { first } else { change }.before.clone();
        if let (State::Node(Node { kind: kind @ Kind::File { .. }, .. }), Some(State::Node(copied))) =
            (&mut state, replaced.map(|change| &change.before))
            && matches!(copied.kind, Kind::File { .. })
        {
            *kind = copied.kind.clone();
        }
        let has_set_time = |change: &&Change| {
            let time = |state| node(state).map(|node| node.modified);
            change.keeps_content && self.after.get(&change.id).is_none_or(|after| time(after) != time(&change.before))
        };
        let sets_time = (replaced.is_some() && !is_directory(&state)) || history.iter().any(has_set_time);
        Some(Goal { change, keeps_content: replaced.is_none(), history, state, sets_time })
    }

    /// The last change first.
    fn goals(&self) -> impl DoubleEndedIterator<Item = Goal<'_>> {
        self.changes.iter().rev().filter_map(|change| self.goal(change))
    }

    /// Whether the run, or an undo of it, has left the subject like this.
    fn is_ours(&self, goal: &Goal, current: &State) -> bool {
        let was_cut_short = |began: &i64| match &goal.change.subject {
            Subject::Path { path, .. } if node(current).is_some() && !is_directory(current) => {
                path.to_path().symlink_metadata().is_ok_and(|found| found.ctime() <= began + KILLED_STEP_SECONDS)
            }
            _ => true,
        };
        goal.history.iter().any(|change| {
            self.after.get(&change.id).into_iter().chain([&change.before]).any(|seen| goal.are_equal(current, seen))
                || self.unfinished.get(&change.id).is_some_and(was_cut_short)
        })
    }

    fn judge(&self, goal: &Goal, force: bool) -> Result<Verdict> {
        if self.undone.contains(&goal.change.id) {
            return Ok(Verdict::Unchanged);
        }
        let current = goal.change.subject.observe(self.host)?;
        let is_ours = match &goal.change.subject {
            Subject::Irreversible { why, .. } => bail!("{why}"),
            Subject::DaemonReload(_) => true,
            // One that has failed may have done so for the run's configuration. One that is stopped was meant to be.
            Subject::Service(_) if goal.is_restart() => {
                let left = goal.history.last().and_then(|last| self.after.get(&last.id)).map(State::text);
                current.text() != STOPPED || left != Some(RUNNING) || self.unfinished.contains_key(&goal.change.id)
            }
            _ if goal.is_reached(&current) && self.lost_twin(goal).is_none() => return Ok(Verdict::Unchanged),
            _ => self.is_ours(goal, &current),
        };
        if !is_ours && !force {
            return Ok(Verdict::ChangedSince);
        }
        self.check_copy(goal, &current)?;
        Ok(Verdict::Pending)
    }

    fn check_copy(&self, goal: &Goal, current: &State) -> Result<()> {
        let Some(wanted) = node(&goal.state) else { return Ok(()) };
        let file_type = |node: &Node| node.attributes.mode >> 12;
        if goal.keeps_content && node(current).map(file_type) != Some(file_type(wanted)) {
            bail!("it has been removed since, and the run changed only its attributes");
        }
        if let (Kind::File { size, sha1 }, false) = (&wanted.kind, goal.keeps_content) {
            let copy = self.record.copy_of(&goal.change.subject);
            if !copy.metadata().is_ok_and(|found| found.len() == *size)
                || sha1.as_ref().is_some_and(|sha1| Algorithm::Sha1.of_file(&copy).ok().as_ref() != Some(sha1))
            {
                bail!("the copy of it is missing or damaged");
            }
        }
        Ok(())
    }

    pub fn describe(&self, wants_diff: bool) -> Vec<Item> {
        let recorded: HashSet<_> = self.histories.keys().map(Subject::name).collect();
        let describe = |goal: Goal| {
            let mut verdict = self.judge(&goal, false).unwrap_or_else(failed);
            if let (Subject::Path { path, .. }, Verdict::Pending) = (&goal.change.subject, &verdict)
                && !is_directory(&goal.state)
                && !path.to_path().is_symlink()
                && disk::names(path)
                    .iter()
                    .any(|name| !name.starts_with(".callsheet") && !recorded.contains(&format!("{path}/{name}")))
            {
                verdict = Verdict::ChangedSince;
            }
            let diff = (wants_diff && !verdict.is_done()).then(|| self.diff(&goal)).flatten();
            Some(Item { diff, ..goal.item(verdict)? })
        };
        let (mut restarts, rest): (Vec<_>, Vec<_>) =
            self.goals().filter(Goal::is_first).filter_map(describe).partition(|item| item.is_restart);
        restarts.reverse();
        [rest, restarts].concat()
    }

    fn diff(&self, goal: &Goal) -> Option<(String, String)> {
        let subject = &goal.change.subject;
        let shown = |state: &State, content: &Path| {
            let Some(Node { kind, attributes, .. }) = node(state) else { return state.text().to_owned() };
            let text = match kind {
                Kind::File { .. } if goal.keeps_content => String::new(),
                Kind::File { size, .. } => (*size <= MAX_DIFF_BYTES)
                    .then(|| fs::read_to_string(content).ok().filter(|text| !text.contains('\0')))
                    .flatten()
                    .unwrap_or_else(|| format!("({size} bytes)\n")),
                Kind::Link(target) => format!("(a link to {target})\n"),
                _ => String::new(),
            };
            format!(
                "(mode {:04o}, owner {}, group {})\n{text}",
                attributes.mode & 0o7777,
                attributes.uid,
                attributes.gid
            )
        };
        let current =
            subject.observe(self.host).ok().filter(|_| !goal.history.iter().any(|change| change.is_secret))?;
        Some((shown(&current, &subject.name().to_path()), shown(&goal.state, &self.record.copy_of(subject))))
    }

    pub fn restore(&self, sequences: &RangeInclusive<u64>, force: bool) -> Result<Vec<Item>> {
        self.record.begin_undoing()?;
        watchdog::disarm(self.record);
        for change in self.changes.iter().filter(|change| self.unfinished.contains_key(&change.id)) {
            if let Subject::Path { path, .. } | Subject::Account { file: path, .. } = &change.subject {
                files::remove_abandoned_draft(&path.to_path());
            }
        }
        self.reach_all(
            self.goals().filter(|goal| !goal.is_restart() && sequences.contains(&goal.change.sequence)),
            force,
        )
    }

    /// In the run's own order.
    pub fn restart(&self, force: bool) -> Result<Vec<Item>> {
        let mut goals: Vec<_> = self.goals().rev().filter(|goal| goal.is_restart() && goal.is_first()).collect();
        goals.sort_by_key(|goal| matches!(goal.change.subject, Subject::Service(_)));
        self.reach_all(goals.into_iter(), force)
    }

    fn reach_all<'g>(&self, goals: impl Iterator<Item = Goal<'g>>, force: bool) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for goal in goals {
            self.host.check_cancelled()?;
            let id = goal.change.id;
            let mut verdict = self.judge(&goal, force && !goal.change.is_optional).unwrap_or_else(failed);
            if verdict == Verdict::Pending {
                self.record.append(&[Entry::Undoing { id, time: now() }])?;
                verdict = self.reach(&goal, force).unwrap_or_else(failed);
            }
            // A service is restarted again after a later undo, which may have restored more of its files.
            if verdict.is_done() && !self.undone.contains(&id) && (!goal.is_restart() || self.is_all_restored()) {
                self.record.append(&[Entry::Undone { id }])?;
            }
            items.extend(goal.item(verdict));
        }
        Ok(items)
    }

    fn is_all_restored(&self) -> bool {
        let is_needed = |goal: &Goal| goal.is_first() && !goal.is_restart() && !goal.change.is_optional;
        self.goals().filter(is_needed).all(|goal| self.undone.contains(&goal.change.id))
    }

    fn reach(&self, goal: &Goal, force: bool) -> Result<Verdict> {
        let (writer, subject) = (&Writer::for_undo(self.host), &goal.change.subject);
        match subject {
            Subject::Path { path, .. } => match self.restore_path(goal, &path.to_path(), force) {
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => return Ok(Verdict::ChangedSince),
                outcome => outcome.at(goal.verb(), &path.to_path())?,
            },
            Subject::DaemonReload(command) => drop(command.on(writer)?.succeed()?),
            Subject::Service(service) => {
                let is_down = goal.is_restart() && subject.observe(writer)?.text() != RUNNING;
                service.control(writer, if is_down { "start" } else { goal.verb() })?;
            }
            _ => settings::restore(writer, goal.change)?,
        }
        if !goal.is_restart() && !goal.is_reached(&subject.observe(writer)?) {
            bail!("it still differs from what it was");
        }
        match goal.history.iter().find(|change| !change.keeps_content).map(|change| &change.other_links) {
            Some((count, names)) if *count > 0 && names.is_empty() => {
                bail!("its content is back, but it was a hard link to a file that could not be found")
            }
            _ => Ok(Verdict::Restored),
        }
    }

    fn restore_path(&self, goal: &Goal, path: &Path, force: bool) -> std::io::Result<()> {
        if files::real_path(path) != path {
            return Err(std::io::Error::other("a link has taken the place of its directory"));
        }
        let Some(wanted) = node(&goal.state) else { return files::remove(path, force) };
        if goal.keeps_content || (is_directory(&goal.state) && path.is_dir() && !path.is_symlink()) {
            return files::set_attributes(path, wanted, goal.sets_time);
        }
        if path.is_dir() && !path.is_symlink() {
            files::remove(path, force)?;
        }
        files::create(path, wanted, &self.record.copy_of(&goal.change.subject), self.lost_twin(goal).as_deref())
    }

    /// A file of which the path was a hard link and is one no longer, if that has the old content still.
    fn lost_twin(&self, goal: &Goal) -> Option<PathBuf> {
        let (replaced, wanted) = (goal.history.iter().find(|change| !change.keeps_content)?, node(&goal.state)?);
        let inode = |path: &Path| path.symlink_metadata().ok().map(|found| found.ino());
        let is_twin = |name: &PathBuf| {
            files::observe(name).is_ok_and(|state| {
                node(&state).is_some_and(|found| found.has_content_of(wanted))
                    && [&goal.state, &replaced.before].into_iter().chain(self.after.values()).any(|seen| *seen == state)
            })
        };
        let twin = replaced.other_links.1.iter().map(|name| name.to_path()).find(is_twin)?;
        (inode(&twin) != inode(&goal.change.subject.name().to_path())).then_some(twin)
    }
}

fn failed(failure: Failure) -> Verdict {
    Verdict::Failed(failure.message().trim().to_owned())
}
