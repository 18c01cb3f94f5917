//! The sink that notes every result for the report. It runs under the engine's lock, so it only pushes numbers.

use std::sync::Arc;
use std::time::Instant;

use callsheet_events::{Event, Outcome, Sink, Status, TaskInfo};
use callsheet_value::Str;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Cell, CellStatus};
use crate::storage::Totals;

/// Of one loop on one host, how many items' failures and diffs are kept.
const MOST_ITEMS: usize = 50;

#[derive(Default)]
pub(super) struct PlayName {
    pub written: String,
    pub rendered: String,
}

/// What has happened since the writer last looked.
#[derive(Default)]
pub(super) struct News {
    pub hosts: Vec<Str>,
    pub tasks: Vec<(Arc<PlayName>, Arc<TaskInfo>)>,
    pub cells: Vec<Cell>,
    /// A position in `cells`, with the results that have its failures and diffs.
    pub outcomes: Vec<(usize, Vec<Outcome>)>,
    pub totals: Totals,
}

struct Notes {
    news: News,
    began: Instant,
    play: Arc<PlayName>,
    hosts: HashMap<Str, u32>,
    /// By a task's id, the number of its latest row.
    tasks: HashMap<u64, (u32, Arc<TaskInfo>)>,
    task_count: u32,
    items: HashMap<Str, Vec<Outcome>>,
}

/// The sink that feeds the run file. It notes nothing until a journal reads it.
#[derive(Clone, Default)]
pub struct Timeline(Arc<Mutex<Option<Notes>>>);

fn has_detail(outcome: &Outcome) -> bool {
    !outcome.looped && (outcome.status.is_bad() || outcome.diffed && outcome.status == Status::Changed)
}

impl Timeline {
    pub(super) fn open(&self) {
        *self.0.lock() = Some(Notes {
            news: News::default(),
            began: Instant::now(),
            play: Arc::default(),
            hosts: HashMap::default(),
            tasks: HashMap::default(),
            task_count: 0,
            items: HashMap::default(),
        });
    }

    pub(super) fn close(&self) {
        *self.0.lock() = None;
    }

    pub(super) fn take(&self) -> News {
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
        let mut outcomes =
            if self.items.is_empty() { Vec::new() } else { self.items.remove(&outcome.host).unwrap_or_default() };
        if outcomes.is_empty() && has_detail(outcome) {
            outcomes.push(outcome.clone());
        }
        if !outcomes.is_empty() {
            self.news.outcomes.push((self.news.cells.len(), outcomes));
        }
        let status = match outcome.status {
            _ if outcome.ignored => CellStatus::Ignored,
            Status::Ok => CellStatus::Ok,
            Status::Changed => CellStatus::Changed,
            Status::Skipped => CellStatus::Skipped,
            Status::Failed => CellStatus::Failed,
            Status::Unreachable => CellStatus::Unreachable,
        };
        let (task, took) = (self.tasks[&outcome.task.id].0, outcome.elapsed.as_millis() as u32);
        self.news.cells.push(Cell { task, host, status, ended: self.now(), took, detail: 0 });
    }
}

impl Sink for Timeline {
    fn reads_loop_facts(&self) -> bool {
        false
    }

    fn emit(&mut self, event: &Event<'_>) {
        if matches!(event, Event::HostStarted { .. }) {
            return;
        }
        let Some(notes) = &mut *self.0.lock() else { return };
        match *event {
            Event::PlayStarted(play) => {
                notes.play = Arc::new(PlayName { written: play.written_name.clone(), rendered: play.name.clone() });
            }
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
                let (stats, totals) = (recap.hosts.values(), &mut notes.news.totals);
                totals.changed_hosts = stats.clone().filter(|tally| tally.changed > 0).count() as u32;
                totals.failed_hosts = stats.filter(|tally| tally.failed + tally.unreachable > 0).count() as u32;
            }
            _ => {}
        }
    }
}
