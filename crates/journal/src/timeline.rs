//! The sink that notes every result for the report. It runs under the engine's lock, so it only pushes numbers.

use std::sync::Arc;
use std::time::Instant;

use callsheet_events::{Event, Outcome, Sink, Status, TaskInfo};
use callsheet_value::Str;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::database::Totals;

/// Of one loop on one host, how many items' failures and diffs are kept.
const MOST_ITEMS: usize = 50;

/// Stored by position, so new kinds go at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
    Ignored,
}

/// One task on one host. Times are in milliseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Cell {
    pub task: u32,
    pub host: u32,
    pub verdict: Verdict,
    pub ended: u32,
    pub took: u32,
    /// Zero for none.
    pub detail: u32,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Column {
    pub play: String,
    pub name: String,
    pub action: String,
    pub place: String,
}

/// What has happened since the writer last looked.
#[derive(Default)]
pub(crate) struct News {
    pub hosts: Vec<Str>,
    pub tasks: Vec<(Str, Arc<TaskInfo>)>,
    pub cells: Vec<Cell>,
    /// A position in `cells`, with the results that have something to say about it.
    pub telling: Vec<(usize, Vec<Outcome>)>,
    pub totals: Totals,
}

struct Notes {
    news: News,
    began: Instant,
    play: Str,
    hosts: HashMap<Str, u32>,
    /// By a task's id, the number of its latest row.
    tasks: HashMap<u64, (u32, Arc<TaskInfo>)>,
    task_count: u32,
    items: HashMap<Str, Vec<Outcome>>,
}

/// Notes nothing until a journal reads it.
#[derive(Clone, Default)]
pub struct Timeline(Arc<Mutex<Option<Notes>>>);

fn has_detail(outcome: &Outcome) -> bool {
    !outcome.looped && (outcome.status.is_bad() || outcome.diffed && outcome.status == Status::Changed)
}

impl Timeline {
    pub(crate) fn open(&self) {
        let (news, hosts, tasks, task_count, items) = Default::default();
        *self.0.lock() = Some(Notes { news, began: Instant::now(), play: "".into(), hosts, tasks, task_count, items });
    }

    pub(crate) fn close(&self) {
        *self.0.lock() = None;
    }

    pub(crate) fn take(&self) -> News {
        let Some(notes) = &mut *self.0.lock() else { return News::default() };
        let totals = Totals { milliseconds: notes.now(), hosts: notes.hosts.len() as u32, ..notes.news.totals };
        News { totals, ..std::mem::replace(&mut notes.news, News { totals, ..News::default() }) }
    }
}

impl Notes {
    fn now(&self) -> u32 {
        self.began.elapsed().as_millis() as u32
    }

    fn start(&mut self, task: &Arc<TaskInfo>) {
        if self.tasks.get(&task.id).is_none_or(|(_, known)| known.name != task.name) {
            self.task_count += 1;
            self.tasks.insert(task.id, (self.task_count, task.clone()));
            self.news.tasks.push((self.play.clone(), task.clone()));
        }
    }

    fn finish(&mut self, outcome: &Outcome) {
        if !self.tasks.contains_key(&outcome.task.id) {
            self.start(&outcome.task);
        }
        let host = self.hosts.get(&outcome.host).copied().unwrap_or_else(|| {
            self.news.hosts.push(outcome.host.clone());
            self.hosts.insert(outcome.host.clone(), self.hosts.len() as u32 + 1);
            self.hosts.len() as u32
        });
        let mut telling =
            if self.items.is_empty() { Vec::new() } else { self.items.remove(&outcome.host).unwrap_or_default() };
        if telling.is_empty() && has_detail(outcome) {
            telling.push(outcome.clone());
        }
        if !telling.is_empty() {
            self.news.telling.push((self.news.cells.len(), telling));
        }
        let verdict = match outcome.status {
            _ if outcome.ignored => Verdict::Ignored,
            Status::Ok => Verdict::Ok,
            Status::Changed => Verdict::Changed,
            Status::Skipped => Verdict::Skipped,
            Status::Failed => Verdict::Failed,
            Status::Unreachable => Verdict::Unreachable,
        };
        let (task, took) = (self.tasks[&outcome.task.id].0, outcome.elapsed.as_millis() as u32);
        self.news.cells.push(Cell { task, host, verdict, ended: self.now(), took, detail: 0 });
    }
}

impl Sink for Timeline {
    fn emit(&mut self, event: &Event<'_>) {
        if matches!(event, Event::HostStarted { .. }) {
            return;
        }
        let Some(notes) = &mut *self.0.lock() else { return };
        match *event {
            Event::PlayStarted(play) => notes.play = play.name.as_str().into(),
            Event::TaskStarted { task, .. } => notes.start(task),
            Event::Item(outcome) if has_detail(outcome) => {
                let items = notes.items.entry(outcome.host.clone()).or_default();
                // Diffs must leave room for a failure.
                if items.len() < MOST_ITEMS * (1 + usize::from(outcome.status.is_bad())) {
                    items.push(outcome.clone());
                }
            }
            Event::Finished(outcome) => notes.finish(outcome),
            Event::Recap(recap) => {
                let (tallies, totals) = (recap.hosts.values(), &mut notes.news.totals);
                totals.changed_hosts = tallies.clone().filter(|tally| tally.changed > 0).count() as u32;
                totals.failed_hosts = tallies.filter(|tally| tally.failed + tally.unreachable > 0).count() as u32;
            }
            _ => {}
        }
    }
}
