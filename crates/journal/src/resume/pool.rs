//! One host's records that a resume has not used yet, and the search among them.
//!
//! A record is found by its task and its identity, wherever it stands. Order only helps to guess which record an
//! operation that has changed used to be, and a guess about a command always leads to a question.

use std::collections::VecDeque;
use std::sync::Arc;

use callsheet_engine::Operation;
use callsheet_events::TaskInfo;
use foldhash::HashSet;

use super::identity::item_digest;
use super::{Digest, Effect, Identity, Past, Progress, Record};

/// Visits are numbered this far apart, so that a resume has room for the tasks that were inserted.
pub(crate) const VISIT_GAP: u64 = 1 << 20;

/// The operation that is about to begin.
pub(super) struct Current<'a> {
    pub operation: &'a Operation<'a>,
    pub record: Record,
    pub identity: Identity,
    pub format_1_digest: Option<Digest>,
}

impl Current<'_> {
    fn is_same_task(&self, past: &Record) -> bool {
        let now = &self.record;
        past.task == now.task
            && (past.play.is_none() || past.play == now.play && past.handler.is_some() == now.handler.is_some())
    }

    fn is_same_operation(&self, past: &Past) -> bool {
        let (now, record) = (&self.identity, &past.record);
        match &past.identity {
            Some(identity) if identity.is_format_1 => Some(identity.operation) == self.format_1_digest,
            Some(identity) => {
                let is_any_host = record.is_shared && self.operation.delegate.is_none();
                identity.operation == now.operation && (is_any_host || identity.address == now.address)
            }
            // The operator has answered for it, and only its name and place are left to go by.
            None => {
                self.is_same_task(record)
                    && record.item.is_none_or(|item| Some(item) == self.record.item)
                    && (record.is_named || record.place.is_empty() || record.place == self.record.place)
            }
        }
    }

    /// What one host did for all serves its own batch alone. If `run_once` was added or removed, it serves that host.
    fn may_use(&self, past: &Record) -> bool {
        past.host == self.record.host
            || past.is_shared
                && self.record.is_shared
                && self.operation.position.batch.iter().any(|it| **it == past.host)
    }

    fn may_have_been(&self, past: &Past) -> bool {
        let path = past.identity.as_ref().and_then(|identity| identity.path);
        let writes_another_file = past.record.effect != Effect::Command && path.is_some() && path != self.identity.path;
        self.is_same_task(&past.record)
            && self.may_use(&past.record)
            && !past.record.is_superseded
            && (past.record.is_named || !writes_another_file)
    }
}

fn is_finished_command(past: &Past) -> bool {
    past.record.effect == Effect::Command && matches!(past.progress, Progress::Ended(_))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    Same,
    /// It is probably this operation as it was before an edit.
    Changed,
}

#[derive(Default)]
pub(super) struct Pool {
    /// In the order of their visits.
    pub unused: VecDeque<Past>,
    /// The number of the present visit, or of the last one if the present has none yet.
    visit: u64,
    /// The present visit.
    task: Option<Arc<TaskInfo>>,
    has_number: bool,
    /// The digests of the present loop's items, once they were needed.
    items: Option<HashSet<Digest>>,
}

impl Pool {
    pub fn enter(&mut self, task: &Arc<TaskInfo>) {
        if self.task.as_ref().is_none_or(|present| !Arc::ptr_eq(present, task)) {
            (self.task, self.has_number, self.items) = (Some(task.clone()), false, None);
        }
    }

    /// The present visit's number. A new one lies between the last and the next on record.
    pub fn visit(&mut self) -> u64 {
        if !std::mem::replace(&mut self.has_number, true) {
            self.visit += self.next_visit().map_or(VISIT_GAP, |next| ((next - self.visit) / 64).max(1));
        }
        self.visit
    }

    fn next_visit(&self) -> Option<u64> {
        let ahead = self.unused.iter().filter(|past| !past.record.is_superseded);
        ahead.map(|past| past.record.visit).find(|visit| *visit > self.visit)
    }

    /// Whether the present visit has another result to replay.
    pub fn has_more(&self) -> bool {
        let next = self.unused.iter().find(|past| past.record.visit == self.visit);
        self.has_number && next.is_some_and(|past| matches!(past.progress, Progress::Ended(_)))
    }

    pub fn has_finished_commands(&self) -> bool {
        self.unused.iter().any(is_finished_command)
    }

    pub fn take(&mut self, now: &Current<'_>) -> Option<(Past, Likeness)> {
        self.take_same(now).or_else(|| self.take_edited(now))
    }

    pub fn take_same(&mut self, now: &Current<'_>) -> Option<(Past, Likeness)> {
        let is_same =
            |past: &Past| now.is_same_task(&past.record) && now.is_same_operation(past) && now.may_use(&past.record);
        Some((self.remove(self.unused.iter().position(is_same)?)?, Likeness::Same))
    }

    fn take_edited(&mut self, now: &Current<'_>) -> Option<(Past, Likeness)> {
        let next = if self.has_number { Some(self.visit) } else { self.next_visit() };
        let is_twin = |past: &Past| {
            past.identity.is_some()
                && now.is_same_operation(past)
                && now.may_use(&past.record)
                && !past.record.is_superseded
        };
        // The very next record, under another name, is this task renamed.
        if let Some(at) = self.unused.iter().position(|past| Some(past.record.visit) == next && is_twin(past)) {
            return Some((self.remove(at)?, Likeness::Same));
        }
        let twin = self.unused.iter().position(|past| is_finished_command(past) && is_twin(past));
        let at = self.find_changed(now).or(twin)?;
        Some((self.remove(at)?, Likeness::Changed))
    }

    /// Looks in the next visit to a task of this name. A task without a name is not looked for further back.
    fn find_changed(&mut self, now: &Current<'_>) -> Option<usize> {
        if !self.has_number {
            let mut visits = self.unused.iter().filter(|past| now.may_have_been(past)).map(|past| past.record.visit);
            let ahead = visits.clone().find(|visit| *visit > self.visit);
            (self.visit, self.has_number) = (ahead.or(visits.next().filter(|_| now.record.is_named))?, true);
        }
        let visit = self.visit;
        let candidates =
            self.unused.iter().enumerate().filter(|(_, it)| it.record.visit == visit && now.may_have_been(it));
        let item = |past: &Past| past.identity.as_ref().map(|identity| identity.item);
        if let Some((at, _)) = candidates.clone().find(|(_, past)| item(past) == Some(now.identity.item)) {
            return Some(at);
        }
        // An item that the loop no longer has may have become this one. If there is none, this one is new.
        candidates.clone().next()?;
        let present = now.operation.item.map_or(&[][..], |(_, items)| items);
        let present = self.items.get_or_insert_with(|| present.iter().map(item_digest).collect());
        let removed = candidates.filter(|(_, past)| item(past).is_none_or(|item| !present.contains(&item)));
        let rank = |past: &Past| (past.record.item != now.record.item, matches!(past.progress, Progress::Ended(_)));
        removed.min_by_key(|(_, past)| rank(past)).map(|(at, _)| at)
    }

    fn remove(&mut self, at: usize) -> Option<Past> {
        let past = self.unused.remove(at)?;
        (self.visit, self.has_number) = (past.record.visit, true);
        Some(past)
    }

    /// Takes out the records for which `is_meant` holds, and gives their ids.
    pub fn forget(&mut self, is_meant: impl Fn(&Past) -> bool) -> Vec<u64> {
        let ids = self.unused.iter().filter(|past| is_meant(past)).map(|past| past.record.id).collect();
        self.unused.retain(|past| !is_meant(past));
        ids
    }
}
