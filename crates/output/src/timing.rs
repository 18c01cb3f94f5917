//! The `timer` and `profile_tasks` callbacks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callsheet_events::{Event, Sink};

use crate::{Screen, Tone};

pub struct Timer {
    screen: Arc<Screen>,
    began: Instant,
}

impl Timer {
    pub fn new(screen: Arc<Screen>) -> Self {
        Self { screen, began: Instant::now() }
    }
}

impl Sink for Timer {
    fn reads_loop_facts(&self) -> bool {
        false
    }

    fn emit(&mut self, event: &Event<'_>) {
        if let Event::Recap(_) = event {
            let seconds = self.began.elapsed().as_secs();
            let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
            self.screen.line(
                Tone::Plain,
                &format!("Playbook run took {days} days, {hours} hours, {minutes} minutes, {} seconds", seconds % 60),
            );
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SortOrder {
    Descending,
    Ascending,
    AsRun,
}

pub struct TaskTimes {
    screen: Arc<Screen>,
    most: usize,
    order: SortOrder,
    summary_only: bool,
    began: Instant,
    /// The position in `tasks` of the one that is running, and when it started.
    current: Option<(usize, Instant)>,
    tasks: Vec<(u64, String, Duration)>,
}

fn clock(duration: Duration) -> String {
    let seconds = duration.as_secs();
    format!("{}:{:02}:{:02}.{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60, duration.subsec_millis())
}

impl TaskTimes {
    pub fn new(screen: Arc<Screen>, most: usize, order: SortOrder, summary_only: bool) -> Self {
        Self { screen, most, order, summary_only, began: Instant::now(), current: None, tasks: Vec::new() }
    }

    /// Ends the running task's time, and shows it.
    fn stamp(&mut self, is_shown: bool) {
        let last = self.current.take().map_or(Duration::ZERO, |(index, start)| {
            self.tasks[index].2 += start.elapsed();
            start.elapsed()
        });
        if is_shown {
            let now = jiff::ZonedDateTime::now().strftime("%A %d %B %Y  %H:%M:%S %z").to_string();
            let line = format!("{now} ({})       {} ", clock(last), clock(self.began.elapsed()));
            self.screen.line(Tone::Plain, &format!("{line:*<79} "));
        }
    }
}

impl Sink for TaskTimes {
    fn reads_loop_facts(&self) -> bool {
        false
    }

    fn emit(&mut self, event: &Event<'_>) {
        match event {
            Event::TaskStarted { task, .. } => {
                self.stamp(!self.summary_only);
                let index = self.tasks.iter().rposition(|(id, ..)| *id == task.id).unwrap_or(self.tasks.len());
                if index == self.tasks.len() {
                    self.tasks.push((task.id, task.name.clone(), Duration::ZERO));
                }
                self.current = Some((index, Instant::now()));
            }
            Event::Recap(_) => {
                self.screen.banner("TASKS RECAP");
                self.stamp(true);
                self.screen.line(Tone::Plain, &format!("{:=<79} ", ""));
                let mut tasks: Vec<_> = self.tasks.iter().collect();
                match self.order {
                    SortOrder::Descending => tasks.sort_by_key(|(.., time)| std::cmp::Reverse(*time)),
                    SortOrder::Ascending => tasks.sort_by_key(|(.., time)| *time),
                    SortOrder::AsRun => {}
                }
                for (_, name, time) in tasks.into_iter().take(self.most) {
                    let (name, time) = (format!("{name} "), format!(" {:.2}s", time.as_secs_f64()));
                    self.screen
                        .line(Tone::Plain, &format!("{name:-<width$}{time:->9}", width = self.screen.columns - 9));
                }
            }
            _ => {}
        }
    }
}
