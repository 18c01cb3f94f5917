//! `awx_display`: job events as ansible-runner and AWX read them, each wrapped around its usual text.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::*;
use callsheet_events::{Event, HostStats, Outcome, Recap, Sink, Status, TaskInfo};
use callsheet_value::{Dialect, Dict, Str, Value, dict, json};
use jiff::Timestamp;

use crate::{Screen, Stream, awx_result};

/// Longer lines would wrap on the terminal that runner reads.
const CHUNK: usize = 78;

pub struct Awx {
    screen: Arc<Screen>,
    /// What prints the events' text.
    inner: Vec<Box<dyn Sink>>,
    dialect: Dialect,
    dir: Option<PathBuf>,
    /// `job_id` and its kin.
    envelope: Dict,
    largest_result: usize,
    omits_data: bool,
    only_failures: bool,
    lockstep: bool,
    /// The fields of the playbook, and of the play within it.
    playbook: Dict,
    play: Dict,
    /// The fields of the task that started last, which includes and notifications repeat.
    latest_task: Dict,
    /// The items that each host has ended in its present loop.
    items: HashMap<Str, Vec<Outcome>>,
    /// The uuid of each task's latest start.
    tasks: HashMap<u64, String>,
}

fn uuid() -> String {
    let bits = fastrand::u128(..) & !(0xf000 << 64 | 0xc << 60) | 0x4000 << 64 | 0x8 << 60;
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub(crate) fn iso(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string()
}

fn dump(fields: Dict) -> String {
    json::dump(&fields.into(), &json::Options::default())
}

impl Awx {
    /// `variable` reads the environment, in which runner puts its settings.
    pub fn new(
        screen: Arc<Screen>,
        inner: Vec<Box<dyn Sink>>,
        dialect: Dialect,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let number = |name: &str| variable(name)?.parse::<i64>().ok();
        let is_on = |name| variable(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        Self {
            screen,
            inner,
            dialect,
            dir: variable("AWX_ISOLATED_DATA_DIR").map(|dir| Path::new(&dir).join("job_events")),
            envelope: ["JOB_ID", "AD_HOC_COMMAND_ID", "PROJECT_UPDATE_ID"]
                .iter()
                .filter_map(|name| Some((name.to_lowercase(), number(name)?)))
                .collect(),
            largest_result: number("MAX_EVENT_RES").map_or(700_000, |size| size as usize),
            omits_data: is_on("RUNNER_OMIT_EVENTS"),
            only_failures: is_on("RUNNER_ONLY_FAILED_EVENTS"),
            lockstep: true,
            playbook: Dict::new(),
            play: Dict::new(),
            latest_task: Dict::new(),
            items: HashMap::new(),
            tasks: HashMap::new(),
        }
    }

    fn marker(&self, fields: Dict) {
        let encoded = BASE64_STANDARD.encode(dump(fields));
        let chunks = encoded
            .as_bytes()
            .chunks(CHUNK)
            .map(|chunk| format!("{}\x1b[{}D", String::from_utf8_lossy(chunk), chunk.len()));
        self.screen.write(Stream::Out, &format!("\x1b[K{}\x1b[K", chunks.collect::<String>()));
    }

    /// Stores an event and opens its text. Where it cannot be stored, the whole of it goes in the marker.
    fn open(&self, kind: &str, uuid: &str, own: Dict) {
        let mut data = self.playbook.merged(&self.play, false).merged(&own, false);
        let parent = ["task_uuid", "play_uuid", "playbook_uuid"]
            .iter()
            .filter_map(|key| data.get(key))
            .find(|id| id.as_str() != Some(uuid))
            .cloned();
        data.insert("uuid", uuid);
        if data.get("res").is_some_and(|result| result.repr().len() > self.largest_result)
            && kind != "playbook_on_stats"
        {
            data.insert("res", Dict::new());
        }
        let is_failure = ["failed", "unreachable"].iter().any(|word| kind.ends_with(word));
        if kind != "playbook_on_stats" && (self.omits_data || self.only_failures && !is_failure) {
            data = Dict::new();
        }
        let mut event = dict! { "event" => kind, "uuid" => uuid, "pid" => std::process::id(), "created" => iso(Timestamp::now()), "event_data" => data };
        event.extend(self.envelope.iter());
        event.extend(parent.map(|parent| ("parent_uuid", parent)));
        let store = |dir: &PathBuf| {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            let (draft, file) =
                (dir.join(format!("{uuid}-partial.json.tmp")), dir.join(format!("{uuid}-partial.json")));
            std::fs::File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&draft)?
                .write_all(dump(event.clone()).as_bytes())?;
            std::fs::rename(draft, file)
        };
        let is_stored = self.dir.as_ref().is_some_and(|dir| store(dir).is_ok());
        self.marker(if is_stored {
            dict! { "uuid" => uuid }
        } else {
            event
        });
    }

    fn task(&self, task: &TaskInfo) -> Dict {
        let is_unresolved = self.dialect == Dialect::Classic && task.is_builtin("include_tasks");
        let mut fields = dict! {
            "task" => task.own_name(), "task_uuid" => self.tasks.get(&task.id).map(String::as_str), "task_action" => task.action.as_str(),
            "resolved_action" => (!is_unresolved).then_some(task.resolved_action.as_str()), "task_args" => "",
        };
        fields.extend(task.span.map(|span| ("task_path", format!("{}:{}", span.path().display(), span.line))));
        fields.extend(task.role.as_deref().map(|role| ("role", role)));
        fields
    }

    fn on_host(&self, outcome: &Outcome) -> Dict {
        self.task(&outcome.task).merged(&dict! { "host" => &outcome.host }, false)
    }

    fn with_result(&self, outcome: &Outcome) -> Dict {
        let items = self.items.get(&outcome.host).map_or(&[][..], Vec::as_slice);
        self.on_host(outcome).merged(&dict! { "res" => awx_result::of(outcome, items, self.dialect) }, false)
    }

    fn finished(&mut self, outcome: &Outcome) -> Dict {
        let mut fields =
            if outcome.status == Status::Skipped { self.on_host(outcome) } else { self.with_result(outcome) };
        self.items.remove(&outcome.host);
        let end = Timestamp::now();
        let rest = dict! {
            "remote_addr" => &outcome.host, "event_loop" => outcome.task.loop_lookup.as_deref(),
            "start" => iso(end.checked_sub(outcome.elapsed).unwrap_or(end)), "end" => iso(end),
            "duration" => outcome.elapsed.as_secs_f64(),
        };
        fields.extend(rest.iter());
        fields.extend((outcome.status == Status::Failed).then_some(("ignore_errors", outcome.ignored)));
        fields
    }

    /// An event's kind, its uuid, and its own fields.
    fn describe(&mut self, event: &Event<'_>) -> Option<(String, String, Dict)> {
        let ending = |outcome: &Outcome| if outcome.status == Status::Changed { "ok" } else { outcome.status.name() };
        let id = uuid();
        let (kind, fields) = match *event {
            Event::PlaybookStarted { path, .. } => {
                let here = std::env::current_dir().unwrap_or_default();
                self.playbook = dict! { "playbook" => path.strip_prefix(here).unwrap_or(path).display().to_string(), "playbook_uuid" => id.as_str() };
                ("playbook_on_start".into(), Dict::new())
            }
            Event::PlayStarted(play) => {
                self.lockstep = play.lockstep;
                self.tasks.clear();
                self.play = dict! { "play" => play.name.as_str(), "play_uuid" => id.as_str(), "play_pattern" => play.pattern.as_str() };
                (
                    "playbook_on_play_start".into(),
                    dict! { "name" => play.name.as_str(), "pattern" => play.pattern.as_str() },
                )
            }
            Event::TaskStarted { task, .. } if self.lockstep || !self.tasks.contains_key(&task.id) => {
                self.tasks.insert(task.id, id.clone());
                self.latest_task = self.task(task);
                (
                    "playbook_on_task_start".into(),
                    self.task(task)
                        .merged(&dict! { "name" => task.name.as_str(), "is_conditional" => task.handler }, false),
                )
            }
            Event::HostStarted { task, host } => {
                ("runner_on_start".into(), self.task(task).merged(&dict! { "host" => host }, false))
            }
            Event::Item(outcome) => {
                self.items.entry(outcome.host.clone()).or_default().push(outcome.clone());
                (
                    format!("runner_item_on_{}", ending(outcome).replace("unreachable", "failed")),
                    self.with_result(outcome),
                )
            }
            Event::Finished(outcome) => (format!("runner_on_{}", ending(outcome)), self.finished(outcome)),
            Event::Retrying { outcome, .. } => ("runner_retry".into(), self.with_result(outcome)),
            Event::Polled(outcome) => {
                let is_running =
                    !outcome.status.is_bad() && !outcome.result.get("finished").is_some_and(Value::is_truthy);
                (
                    format!("runner_on_async_{}", if is_running { "poll" } else { ending(outcome) }),
                    self.with_result(outcome).merged(&dict! { "jid" => outcome.result.get("ansible_job_id") }, false),
                )
            }
            Event::Included { what, .. } => {
                ("playbook_on_include".into(), self.latest_task.merged(&dict! { "included_file" => what }, false))
            }
            Event::Notified { handler, host } => (
                "playbook_on_notify".into(),
                self.latest_task.merged(&dict! { "handler" => handler, "host" => host }, false),
            ),
            Event::NoHostsMatched => ("playbook_on_no_hosts_matched".into(), Dict::new()),
            Event::NoHostsLeft => ("playbook_on_no_hosts_remaining".into(), Dict::new()),
            Event::Warning(_) => ("warning".into(), Dict::new()),
            Event::Deprecation(_) => ("deprecated".into(), Dict::new()),
            Event::Explained { .. } => ("error".into(), Dict::new()),
            Event::Recap(recap) => {
                self.play = Dict::new();
                ("playbook_on_stats".into(), stats(recap))
            }
            _ => return None,
        };
        Some((kind, id, fields))
    }
}

fn stats(recap: &Recap) -> Dict {
    let column = |count: fn(&HostStats) -> u64| -> Dict {
        recap
            .hosts
            .iter()
            .map(|(host, tally)| (host.as_str(), count(tally) as i64))
            .filter(|(_, count)| *count > 0)
            .collect()
    };
    dict! {
        "ok" => column(|it| it.ok), "changed" => column(|it| it.changed), "failures" => column(|it| it.failed),
        "dark" => column(|it| it.unreachable), "skipped" => column(|it| it.skipped), "ignored" => column(|it| it.ignored),
        "rescued" => column(|it| it.rescued), "processed" => column(|_| 1),
        "artifact_data" => recap.custom.get("_run").cloned().unwrap_or_default(),
    }
}

impl Sink for Awx {
    fn emit(&mut self, event: &Event<'_>) {
        if let Event::Item(outcome) | Event::Finished(outcome) = event
            && outcome.diffed
            && !outcome.status.is_bad()
            && let Some(diff) = outcome.result.get("diff")
        {
            // The diff's text follows with the result's own event.
            self.open("runner_on_file_diff", &uuid(), self.on_host(outcome).merged(&dict! { "diff" => diff }, false));
            self.marker(Dict::new());
        }
        let Some((kind, uuid, fields)) = self.describe(event) else { return self.inner.emit(event) };
        self.open(&kind, &uuid, fields);
        self.inner.emit(event);
        self.marker(Dict::new());
    }
}
