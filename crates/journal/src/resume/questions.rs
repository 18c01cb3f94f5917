//! What only the operator can decide, and what they have decided.

use std::collections::{BTreeMap, BTreeSet};

use callsheet_source::Diagnostic;
use indexmap::IndexMap;

use super::Record;

/// Why a task can be neither replayed nor simply run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// It was sent, and no result came.
    InFlight,
    /// A loop's item that was sent along with one in flight. It may never have started.
    Queued,
    /// It finished, but its sealed record is missing or can't be opened.
    NotStored,
    /// It finished with other arguments, files, delegate, user, connection or module.
    Changed,
    /// It has no result in this run, but finished in that other run since.
    FinishedSince(String),
    /// It starts a block whose `rescue` or `always` has changed the host since, and which has something left to do.
    Undone,
    /// It is the host's last on a record that may lack its end.
    RecordEnds,
}

/// What to do with a task in question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Answer {
    Rerun,
    AssumeDone,
}

/// One task, with the hosts and items for which one reason and one answer hold.
#[derive(Clone, Debug)]
pub struct Question {
    /// Its name as written.
    pub task: String,
    pub reason: Reason,
    pub hosts: BTreeSet<String>,
    /// A loop's items, numbered from one, with their labels where they have any.
    pub items: BTreeMap<u32, Option<String>>,
    pub answer: Option<Answer>,
}

/// Questions in the order in which they came up, each with its items by host.
#[derive(Default)]
pub(super) struct Questions(IndexMap<Topic, BTreeMap<String, Items>>);

type Topic = (String, Reason, Option<Answer>);
type Items = BTreeMap<u32, Option<String>>;

impl Questions {
    pub fn add(&mut self, record: &Record, label: Option<String>, reason: Reason, answer: Option<Answer>) {
        let item = record.item.filter(|_| !matches!(reason, Reason::Undone | Reason::RecordEnds));
        let hosts = self.0.entry((record.task.clone(), reason, answer)).or_default();
        hosts.entry(record.host.clone()).or_default().extend(item.map(|item| (item + 1, label)));
    }

    /// Hosts share a question if it is about the same positions in their loops.
    pub fn list(&self) -> Vec<Question> {
        let mut questions = IndexMap::<_, Question>::new();
        for (topic @ (task, reason, answer), hosts) in &self.0 {
            for (host, items) in hosts {
                let question = questions.entry((topic, Vec::from_iter(items.keys()))).or_insert_with(|| Question {
                    task: task.clone(),
                    reason: reason.clone(),
                    hosts: BTreeSet::new(),
                    items: items.clone(),
                    answer: *answer,
                });
                question.hosts.insert(host.clone());
                // Hosts may have different items in one position.
                let labels = question.items.values_mut().zip(items.values());
                labels.filter(|(shared, own)| shared != own).for_each(|(shared, _)| *shared = None);
            }
        }
        questions.into_values().collect()
    }

    pub fn tasks(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|(task, ..)| task.as_str())
    }
}

/// The values of `--rerun` and `--assume-done`: a task's name, `NAME[3]` for one of its items, or empty for all.
#[derive(Clone, Default)]
pub struct Answers {
    rerun: Vec<String>,
    assume_done: Vec<String>,
    /// If there are any, an answer for all applies only to these tasks.
    scope: Option<BTreeSet<String>>,
}

impl Answers {
    /// Fails if both flags have the same value.
    pub fn new(rerun: Vec<String>, assume_done: Vec<String>) -> Result<Self, Diagnostic> {
        let Some(both) = rerun.iter().find(|name| assume_done.contains(name)) else {
            return Ok(Self { rerun, assume_done, scope: None });
        };
        let what = if both.is_empty() { "every task".to_owned() } else { format!("\"{both}\"") };
        let error = Diagnostic::new(format!("both --rerun and --assume-done apply to {what}"));
        Err(error.hint("give them different tasks' names, as in --rerun='NAME'"))
    }

    fn for_name(&self, name: &str) -> Option<Answer> {
        let has = |names: &[String]| names.iter().any(|it| it == name);
        has(&self.rerun).then_some(Answer::Rerun).or(has(&self.assume_done).then_some(Answer::AssumeDone))
    }

    fn for_item(&self, record: &Record) -> Option<Answer> {
        self.for_name(&format!("{}[{}]", record.task, record.item? + 1))
    }

    /// The answer that names this item or its task.
    pub(super) fn naming(&self, record: &Record) -> Option<Answer> {
        self.for_item(record).or_else(|| self.for_name(&record.task))
    }

    /// The most specific answer that applies.
    pub(super) fn get(&self, record: &Record, reason: &Reason) -> Option<Answer> {
        let reruns = |name: &str| self.for_name(name).filter(|answer| *answer == Answer::Rerun);
        let is_in_scope = |_: &Answer| self.scope.as_ref().is_none_or(|tasks| tasks.contains(&record.task));
        match reason {
            // What may never have started is passed over only where it is named.
            Reason::Queued => self.for_item(record).or_else(|| reruns(&record.task)).or_else(|| reruns("")),
            Reason::RecordEnds => reruns(""),
            _ => self.naming(record).or_else(|| self.for_name("").filter(is_in_scope)),
        }
    }

    /// From now on, an answer for all covers only these tasks.
    pub(super) fn restrict_to(&mut self, tasks: BTreeSet<String>) {
        self.scope = Some(tasks);
    }

    /// Each value that names a task.
    pub(super) fn names(&self) -> impl Iterator<Item = (&str, Answer)> {
        let rerun = self.rerun.iter().map(|name| (name.as_str(), Answer::Rerun));
        let assume_done = self.assume_done.iter().map(|name| (name.as_str(), Answer::AssumeDone));
        rerun.chain(assume_done).filter(|(name, _)| !name.is_empty())
    }
}

/// `NAME` from `NAME[3]`.
pub(super) fn without_item(name: &str) -> Option<&str> {
    let (task, number) = name.strip_suffix(']')?.rsplit_once('[')?;
    number.parse::<u32>().ok().map(|_| task)
}
