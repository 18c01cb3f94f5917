//! The `json` callback: one document for the whole run, printed at its end.

use std::sync::Arc;

use callsheet_events::{Event, Sink, Status};
use callsheet_value::{Dict, Value, dict, json};
use jiff::Timestamp;

use crate::{Screen, Tone};

pub struct JsonDocument {
    screen: Arc<Screen>,
    indent: Option<usize>,
    lockstep: bool,
    plays: Vec<(Part, Vec<(Part, Dict)>)>,
}

/// A play or a task.
struct Part {
    id: u64,
    name: String,
    path: String,
    start: Timestamp,
    end: Option<Timestamp>,
}

impl Part {
    fn new(id: u64, name: &str, span: Option<callsheet_source::Span>) -> Self {
        let path = span.map(|span| format!("{}:{}", span.path().display(), span.line)).unwrap_or_default();
        Self { id, name: name.to_owned(), path, start: Timestamp::now(), end: None }
    }

    fn fields(&self) -> Dict {
        let time = |time: Timestamp| time.strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string();
        let mut duration = dict! { "start" => time(self.start) };
        duration.extend(self.end.map(|end| ("end", time(end))));
        let id = format!("00000000-0000-0000-0000-{:012x}", self.id);
        dict! { "name" => self.name.as_str(), "id" => id, "path" => self.path.as_str(), "duration" => duration }
    }
}

impl JsonDocument {
    pub fn new(screen: Arc<Screen>, indent: Option<usize>) -> Self {
        Self { screen, indent, lockstep: true, plays: Vec::new() }
    }
}

impl Sink for JsonDocument {
    fn emit(&mut self, event: &Event<'_>) {
        match (event, self.plays.last_mut()) {
            (Event::PlayStarted(play), _) => {
                self.lockstep = play.lockstep;
                self.plays.push((Part::new(1 << 40 | self.plays.len() as u64, &play.name, play.span), Vec::new()));
            }
            (Event::TaskStarted { task, .. }, Some((_, tasks)))
                if self.lockstep || tasks.iter().all(|(known, _)| known.id != task.id) =>
            {
                tasks.push((Part::new(task.id, &task.name, task.span), Dict::new()));
            }
            (Event::Finished(outcome), Some((play, tasks))) => {
                let Some((task, hosts)) = tasks.iter_mut().rev().find(|(task, _)| task.id == outcome.task.id) else {
                    return;
                };
                let mut result = outcome.result.clone();
                result.retain(|key, _| !matches!(key.as_str(), Some("failed" | "skipped")));
                result.insert("action", outcome.task.action.as_str());
                result.extend(
                    matches!(outcome.status, Status::Failed | Status::Skipped).then_some((outcome.status.name(), true)),
                );
                hosts.insert(&outcome.host, result);
                (task.end, play.end) = (Some(Timestamp::now()), Some(Timestamp::now()));
            }
            (Event::Recap(recap), _) => {
                let task = |(task, hosts): &(Part, Dict)| dict! { "task" => task.fields(), "hosts" => hosts.clone() };
                let plays = self.plays.iter().map(
                    |(play, tasks)| dict! { "play" => play.fields(), "tasks" => Value::list(tasks.iter().map(task)) },
                );
                let mut custom: Dict =
                    recap.custom.iter().map(|(host, stats)| (host.as_str(), stats.clone())).collect();
                let document = dict! {
                    "plays" => Value::list(plays),
                    "stats" => recap.hosts.iter().map(|(host, tally)| (host.as_str(), tally.summary())).collect::<Dict>(),
                    "global_custom_stats" => custom.remove("_run").unwrap_or(Dict::new().into()),
                    "custom_stats" => custom,
                };
                self.screen.line(
                    Tone::Plain,
                    &json::dump(
                        &document.into(),
                        &json::Options { indent: self.indent, sort_keys: true, ..Default::default() },
                    ),
                );
            }
            _ => {}
        }
    }
}
