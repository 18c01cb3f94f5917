//! Makes `now()` and `random` come out in a resume as they did the first time, so that tasks keep their arguments.

use std::collections::BTreeMap;

use super::Entry;

/// A task that reads the clock more often than this gets the real time from then on.
const MOST_READINGS: usize = 1000;

/// By host and task, so that an edit of one task shifts no other's values.
#[derive(Default)]
pub(crate) struct Draws(BTreeMap<(String, String), Series>);

#[derive(Default)]
struct Series {
    times: Vec<i64>,
    times_used: usize,
    seeds_used: u64,
}

impl Draws {
    fn series(&mut self, host: &str, task: &str) -> &mut Series {
        self.0.entry((host.to_owned(), task.to_owned())).or_default()
    }

    pub fn add_time(&mut self, host: &str, task: &str, time: i64) {
        self.series(host, task).times.push(time);
    }

    /// Gives the task the present time again.
    pub fn forget_times(&mut self, is_meant: impl Fn(&str, &str) -> bool) {
        self.0.retain(|(host, task), _| !is_meant(host, task));
    }

    /// The next time on record, or else `now` with the entry that records it.
    pub fn next_time(&mut self, host: &str, task: &str, now: i64) -> (i64, Option<Entry>) {
        let series = self.series(host, task);
        series.times_used += 1;
        match series.times.get(series.times_used - 1) {
            Some(time) => (*time, None),
            None if series.times_used > MOST_READINGS => (now, None),
            None => (now, Some(Entry::Clock { host: host.to_owned(), task: task.to_owned(), time: now })),
        }
    }

    /// What the next random seed is derived from. The run's key does the rest, so none has to be stored.
    pub fn next_seed_context(&mut self, host: &str, task: &str) -> Vec<u8> {
        let series = self.series(host, task);
        series.seeds_used += 1;
        format!("{} {} {host} {task}", series.seeds_used, host.len()).into_bytes()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.0.iter().flat_map(|((host, task), series)| {
            series.times.iter().map(|time| Entry::Clock { host: host.clone(), task: task.clone(), time: *time })
        })
    }
}
