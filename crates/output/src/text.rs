//! What Ansible's default callback prints.

use std::sync::Arc;

use callsheet_events::{Event, Outcome, Recap, Sink, Status, TaskInfo};
use callsheet_value::{Value, json};

use crate::{Screen, Stream, Style, Tone, diff};

#[derive(Clone, Copy, Default)]
pub struct TextOptions {
    pub style: Style,
    pub hide_ok: bool,
    pub hide_skipped: bool,
    pub hide_included: bool,
    pub failures_to_stderr: bool,
    pub check_mode_markers: bool,
    pub custom_stats: bool,
    pub per_host_start: bool,
    pub path_on_failure: bool,
    pub task_args: bool,
    /// `--check`.
    pub check: bool,
}

pub struct Text {
    screen: Arc<Screen>,
    options: TextOptions,
    lockstep: bool,
    /// The task whose header stands last.
    headed: Option<u64>,
}

impl Text {
    pub fn new(screen: Arc<Screen>, options: TextOptions) -> Self {
        Self { screen, options, lockstep: true, headed: None }
    }

    fn marker(&self, check: bool) -> &'static str {
        if check && self.options.check_mode_markers { " [CHECK MODE]" } else { "" }
    }

    fn header(&mut self, task: &TaskInfo) {
        if self.headed.replace(task.id) == Some(task.id) {
            return;
        }
        let args: Vec<_> =
            task.args.iter().filter(|_| self.options.task_args).map(|(key, value)| format!("{key}={value}")).collect();
        let args = if self.options.task_args { format!(" {}", args.join(", ")) } else { String::new() };
        let kind = if task.handler { "RUNNING HANDLER" } else { "TASK" };
        self.screen.banner(&format!("{kind} [{}{args}]{}", task.name.trim(), self.marker(task.check)));
        if self.options.style.verbosity > 1 {
            self.path(task, Tone::Debug);
        }
    }

    fn path(&self, task: &TaskInfo, tone: Tone) {
        if let Some(span) = task.span {
            self.screen.line(tone, &format!("task path: {}:{}", span.path().display(), span.line));
        }
    }

    fn result(&mut self, outcome: &Outcome) {
        let (options, task) = (self.options, &outcome.task);
        let is_include = task.is_builtin("include_tasks") || task.is_builtin("include_role");
        if is_include && outcome.status == Status::Ok && outcome.label.is_none() {
            return self.header(task);
        }
        let is_hidden = match outcome.status {
            Status::Ok => options.hide_ok || is_include,
            Status::Skipped => options.hide_skipped,
            _ => false,
        };
        if is_hidden || outcome.looped && matches!(outcome.status, Status::Ok | Status::Changed) {
            return;
        }
        self.header(task);
        diff::show(&self.screen, outcome, options.style.diff_context);
        let host = host_label(outcome);
        let item = outcome.label.as_ref().map(|label| format!("(item={label})"));
        let details = || options.style.shown(outcome);
        // Facts are long, and hold the host's environment.
        let has_facts = || outcome.status != Status::Skipped && task.gathers_facts();
        let asked = || {
            if outcome.shown || options.style.verbosity > 0 && !has_facts() {
                format!(" => {}", details())
            } else {
                String::new()
            }
        };
        let line = match (outcome.status, item) {
            (Status::Skipped, None) => format!("skipping: [{}]{}", outcome.host, asked()),
            (Status::Skipped, Some(item)) => format!("skipping: [{}] => {item} {}", outcome.host, asked()),
            (Status::Ok | Status::Changed, None) => format!("{}: [{host}]{}", outcome.status.name(), asked()),
            (Status::Ok | Status::Changed, Some(item)) => {
                format!("{}: [{host}] => {item}{}", outcome.status.name(), asked())
            }
            (_, Some(item)) => format!("failed: [{host}] {item} => {}", details()),
            (Status::Unreachable, None) => format!("fatal: [{host}]: UNREACHABLE! => {}", details()),
            (Status::Failed, None) if outcome.looped && !task.is_builtin("debug") => String::new(),
            (Status::Failed, None) => format!("fatal: [{host}]: FAILED! => {}", details()),
        };
        if outcome.status == Status::Failed
            && options.path_on_failure
            && options.style.verbosity < 2
            && outcome.label.is_none()
        {
            self.path(task, Tone::Error);
        }
        if !line.is_empty() {
            let stream = if outcome.status.is_bad() && options.failures_to_stderr { Stream::Err } else { Stream::Out };
            self.screen.say(stream, &[(outcome.status.into(), &line)]);
        }
        if outcome.ignored && outcome.label.is_none() {
            self.screen.line(Tone::Skip, "...ignoring");
        }
    }

    fn polled(&self, outcome: &Outcome) {
        let field = |key| outcome.result.get(key).cloned().unwrap_or_default();
        let about = format!("on {}: jid={}", outcome.host, field("ansible_job_id"));
        let line = match outcome.status {
            Status::Failed | Status::Unreachable => format!("ASYNC FAILED {about}"),
            _ if field("finished").is_truthy() => format!("ASYNC OK {about}"),
            _ => format!("ASYNC POLL {about} started={} finished={}", field("started"), field("finished")),
        };
        self.screen.line(Tone::Debug, &line);
    }
}

pub(crate) fn host_label(outcome: &Outcome) -> String {
    match outcome.delegate.as_ref().filter(|delegate| delegate.name != outcome.host) {
        None => outcome.host.to_string(),
        Some(delegate) => format!(
            "{} -> {}{}",
            outcome.host,
            delegate.name,
            delegate.address.as_ref().map(|address| format!("({address})")).unwrap_or_default()
        ),
    }
}

pub(crate) fn show_recap(screen: &Screen, recap: &Recap, custom_stats: bool) {
    screen.banner("PLAY RECAP");
    for (host, tally) in &recap.hosts {
        let tone = [(tally.failed + tally.unreachable, Tone::Error), (tally.changed, Tone::Changed)]
            .into_iter()
            .find(|(count, _)| *count > 0);
        let padding = " ".repeat(26_usize.saturating_sub(host.chars().count()));
        let mut pieces = vec![(tone.map_or(Tone::Ok, |(_, tone)| tone), host.clone()), (Tone::Plain, padding + " :")];
        for (name, count, tone) in [
            ("ok", tally.ok, Tone::Ok),
            ("changed", tally.changed, Tone::Changed),
            ("unreachable", tally.unreachable, Tone::Unreachable),
            ("failed", tally.failed, Tone::Error),
            ("skipped", tally.skipped, Tone::Skip),
            ("rescued", tally.rescued, Tone::Ok),
            ("ignored", tally.ignored, Tone::Warn),
        ] {
            pieces.push((Tone::Plain, " ".into()));
            pieces.push((if count > 0 { tone } else { Tone::Plain }, format!("{name}={count:<4}")));
        }
        screen.say(Stream::Out, &pieces.iter().map(|(tone, text)| (*tone, text.as_str())).collect::<Vec<_>>());
    }
    screen.line(Tone::Plain, "");
    if custom_stats && !recap.custom.is_empty() {
        screen.banner("CUSTOM STATS:");
        let dump = |stats: &callsheet_value::Dict| {
            json::dump(
                &Value::from(stats.clone()),
                &json::Options { indent: Some(1), sort_keys: true, ..Default::default() },
            )
            .replace('\n', "")
        };
        for (host, stats) in recap.custom.iter().filter(|(host, _)| *host != "_run") {
            screen.line(Tone::Plain, &format!("\t{host}: {}", dump(stats)));
        }
        if let Some(stats) = recap.custom.get("_run") {
            screen.line(Tone::Plain, &format!("\n\tRUN: {}", dump(stats)));
        }
        screen.line(Tone::Plain, "");
    }
}

impl Sink for Text {
    fn reads_loop_facts(&self) -> bool {
        false
    }

    fn emit(&mut self, event: &Event<'_>) {
        let (screen, options) = (&self.screen, self.options);
        let verbosity = options.style.verbosity;
        match *event {
            Event::PlaybookStarted { path, plays } => {
                if verbosity > 1 {
                    screen.banner(&format!("PLAYBOOK: {}", path.file_name().unwrap_or_default().display()));
                    screen.line(Tone::Verbose, &format!("{plays} plays in {}", path.display()));
                }
                if options.check && options.check_mode_markers {
                    screen.banner("DRY RUN");
                }
            }
            Event::PlayStarted(play) => {
                screen.banner(&format!("PLAY [{}]{}", play.name.trim(), self.marker(play.check)));
                (self.lockstep, self.headed) = (play.lockstep, None);
            }
            Event::NoHostsMatched => screen.line(Tone::Skip, "skipping: no hosts matched"),
            Event::NoHostsLeft => screen.banner("NO MORE HOSTS LEFT"),
            Event::TaskStarted { task, .. } if self.lockstep => {
                self.headed = None;
                if !options.hide_ok && !options.hide_skipped {
                    self.header(task);
                }
            }
            Event::HostStarted { task, host } if options.per_host_start => {
                screen.line(Tone::Ok, &format!(" [started TASK: {} on {host}]", task.name))
            }
            Event::Item(outcome) | Event::Finished(outcome) => self.result(outcome),
            Event::Retrying { outcome, left } => {
                let details =
                    if verbosity > 2 { format!("Result was: {}", options.style.shown(outcome)) } else { String::new() };
                screen.line(
                    Tone::Debug,
                    &format!(
                        "FAILED - RETRYING: [{}]: {} ({left} retries left).{details}",
                        host_label(outcome),
                        outcome.task.name
                    ),
                );
            }
            Event::Polled(outcome) => self.polled(outcome),
            Event::Included { what, hosts, label } if !options.hide_included => {
                let hosts: Vec<_> = hosts.iter().map(|host| host.as_str()).collect();
                let item = label
                    .filter(|label| label.is_truthy())
                    .map(|label| format!(" => (item={label})"))
                    .unwrap_or_default();
                screen.line(Tone::Included, &format!("included: {what} for {}{item}", hosts.join(", ")));
            }
            Event::Notified { handler, host } if verbosity > 1 => {
                screen.line(Tone::Verbose, &format!("NOTIFIED HANDLER {handler} for {host}"))
            }
            Event::Said(text) => screen.line(Tone::Plain, text),
            Event::Recap(recap) => {
                show_recap(screen, recap, options.custom_stats);
                if recap.check && options.check_mode_markers {
                    screen.banner("DRY RUN");
                }
            }
            _ => {}
        }
    }
}
