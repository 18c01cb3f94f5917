//! The view for a terminal: equal results folded by node set, with progress under them while a task runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use callsheet_events::{Event, HostStats, Outcome, Recap, Sink, Status, TaskInfo};
use callsheet_source::Span;
use callsheet_value::{Str, Value};
use parking_lot::Mutex;

use crate::progress::{Progress, TICK};
use crate::{Screen, Style, Tone, cause, diff, node_set};

/// Where hosts go at their own pace, how long a result waits for others to be folded with.
const GATHERING: Duration = Duration::from_secs(2);

type Lines = Vec<(Tone, String)>;

/// A status, whether it is ignored, and what is to be read about it.
type Verdict = (Status, bool, Lines);

pub struct Folded(Arc<Mutex<View>>);

struct View {
    screen: Arc<Screen>,
    style: Style,
    progress: Progress,
    is_lockstep: bool,
    /// By task, what each host's items have had to say so far.
    items: HashMap<(u64, Str), Lines>,
    /// The tasks whose results are yet to be shown, the oldest first.
    pending: Vec<Pending>,
    /// Each host's last failure: its number among all, the task, and the cause.
    failures: HashMap<Str, (usize, String, String)>,
    began: Instant,
}

/// Hosts that walk alone each have their own copy of an included task, so a task is told by its place and name.
struct Pending {
    task: Arc<TaskInfo>,
    since: Instant,
    results: BTreeMap<Verdict, Vec<Str>>,
}

fn identity(task: &TaskInfo) -> (Option<Span>, &str) {
    (task.span, &task.name)
}

impl Folded {
    pub fn new(screen: Arc<Screen>, style: Style, live: bool) -> Self {
        let (progress, items, pending, failures) = Default::default();
        let view = View { screen, style, progress, is_lockstep: true, items, pending, failures, began: Instant::now() };
        let view = Arc::new(Mutex::new(view));
        let watched = Arc::downgrade(&view);
        std::thread::spawn(move || tick(&watched, live));
        Self(view)
    }
}

impl View {
    /// What is worth reading in one result. Times and temporary names are left out, so that equal causes fold.
    fn details(&self, outcome: &Outcome) -> Lines {
        let mut lines = diff::lines(outcome, self.style.diff_context);
        let lead = outcome.label.as_ref().map(|label| format!("item {label}: ")).unwrap_or_default();
        if outcome.status.is_bad() && !outcome.looped {
            lines.extend(
                cause::lines(outcome).into_iter().map(|(tone, text)| (tone, cause::for_any_host(&text, outcome))),
            );
        } else if outcome.shown && outcome.status != Status::Skipped && !outcome.task.is_builtin("assert") {
            let shown = self.style.abridged(outcome);
            let message = shown.get("msg").and_then(Value::as_str).filter(|_| shown.len() == 1).map(str::to_owned);
            lines.push((Tone::Plain, format!("{lead}{}\n", message.unwrap_or_else(|| self.style.dump(shown, true)))));
        }
        lines
    }

    fn finish(&mut self, outcome: &Outcome) {
        self.progress.finish(outcome);
        let details =
            self.items.remove(&(outcome.task.id, outcome.host.clone())).unwrap_or_else(|| self.details(outcome));
        if outcome.status.is_bad() && !outcome.ignored {
            let failure = (self.failures.len(), outcome.task.name.clone(), cause::headline(outcome));
            self.failures.insert(outcome.host.clone(), failure);
        }
        let known = self.pending.iter().rposition(|it| identity(&it.task) == identity(&outcome.task));
        let position = known.unwrap_or_else(|| {
            self.pending.push(Pending { task: outcome.task.clone(), since: Instant::now(), results: BTreeMap::new() });
            self.pending.len() - 1
        });
        let hosts = self.pending[position].results.entry((outcome.status, outcome.ignored, details)).or_default();
        hosts.push(outcome.host.clone());
    }

    fn show_older_than(&mut self, age: Duration) {
        let count = self.pending.iter().take_while(|it| it.since.elapsed() >= age).count();
        for pending in self.pending.drain(..count).collect::<Vec<_>>() {
            self.show(pending);
        }
    }

    fn show(&self, Pending { task, results, .. }: Pending) {
        let mut groups: Vec<_> = results.into_iter().collect();
        groups.sort_by_key(|((status, ..), hosts)| (*status, std::cmp::Reverse(hosts.len())));
        // A task that no host needed is not worth a line.
        if groups.iter().all(|((status, ..), _)| *status == Status::Skipped) {
            return;
        }
        self.screen.line(Tone::Plain, &format!("{}{}", if task.handler { "handler: " } else { "" }, task.name));
        for ((status, ignored, details), hosts) in groups {
            let count = if hosts.len() > 1 { format!(" ({})", hosts.len()) } else { String::new() };
            let names = node_set(&hosts.iter().map(Str::as_str).collect::<Vec<_>>());
            let excuse = if ignored { ", ignored" } else { "" };
            self.screen.line(status.into(), &format!("  {names} {}{count}{excuse}", status.name()));
            let lines = details.iter().flat_map(|(tone, text)| text.lines().map(move |line| (*tone, line)));
            for (tone, line) in lines.filter(|(_, line)| !line.is_empty()) {
                self.screen.line(tone, &format!("      {}", cause::for_hosts(line, &hosts)));
            }
        }
    }

    /// Says again why hosts failed, since that may be far up the screen.
    fn failures(&self, recap: &Recap) {
        let has_failed = |host: &Str| recap.hosts.get(host.as_str()).is_some_and(|it| it.failed + it.unreachable > 0);
        let mut causes: BTreeMap<(&str, &str), (usize, Vec<Str>)> = BTreeMap::new();
        for (host, (number, task, cause)) in self.failures.iter().filter(|(host, _)| has_failed(host)) {
            let (first, hosts) = causes.entry((task, cause)).or_insert((*number, Vec::new()));
            *first = (*first).min(*number);
            hosts.push(host.clone());
        }
        let mut causes: Vec<_> = causes.into_iter().collect();
        causes.sort_by_key(|(_, (first, _))| *first);
        if !causes.is_empty() {
            self.screen.banner("FAILURES");
        }
        for ((task, cause), (_, hosts)) in causes {
            let names = node_set(&hosts.iter().map(Str::as_str).collect::<Vec<_>>());
            self.screen.line(Tone::Error, &format!("  {names} in \"{task}\""));
            self.screen.line(Tone::Plain, &format!("      {}", cause::for_hosts(cause, &hosts)));
        }
    }

    fn stop(&mut self) {
        self.show_older_than(Duration::ZERO);
        for (waited, task, hosts) in self.progress.awaited() {
            let text = format!("  {} still in \"{task}\" after {} s", node_set(&hosts), waited.as_secs());
            self.screen.line(Tone::Warn, &text);
        }
        self.progress = Progress::default();
    }

    fn recap(&self, recap: &Recap) {
        let mut groups: BTreeMap<(Status, String), Vec<&str>> = BTreeMap::new();
        for (host, tally) in &recap.hosts {
            let HostStats { ok, changed, unreachable, failed, skipped, rescued, ignored } = *tally;
            let counts = [
                ("ok", ok),
                ("changed", changed),
                ("unreachable", unreachable),
                ("failed", failed),
                ("skipped", skipped),
                ("rescued", rescued),
                ("ignored", ignored),
            ];
            let counts: Vec<_> =
                counts.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name}={count}")).collect();
            let worst = [(unreachable, Status::Unreachable), (failed, Status::Failed), (changed, Status::Changed)]
                .into_iter()
                .find(|(count, _)| *count > 0);
            groups.entry((worst.map_or(Status::Ok, |(_, status)| status), counts.join(" "))).or_default().push(host);
        }
        self.failures(recap);
        self.screen.banner("PLAY RECAP");
        let mut totals: BTreeMap<Status, usize> = BTreeMap::new();
        for ((status, counts), hosts) in &groups {
            self.screen.line((*status).into(), &format!("  {}  {counts}", node_set(hosts)));
            *totals.entry(*status).or_default() += hosts.len();
        }
        let totals: Vec<_> = totals.iter().map(|(status, count)| format!("{count} {}", status.name())).collect();
        self.screen
            .line(Tone::Plain, &format!("Hosts: {}; {:.1} s", totals.join(", "), self.began.elapsed().as_secs_f64()));
    }
}

fn tick(view: &Weak<Mutex<View>>, live: bool) {
    while let Some(shared) = view.upgrade() {
        let mut view = shared.lock();
        if !view.is_lockstep {
            view.show_older_than(GATHERING);
        }
        if live {
            view.screen.status(&view.progress.lines());
        }
        drop(view);
        drop(shared);
        std::thread::sleep(TICK);
    }
}

impl Sink for Folded {
    fn reads_loop_facts(&self) -> bool {
        false
    }

    fn emit(&mut self, event: &Event<'_>) {
        let view = &mut *self.0.lock();
        if matches!(event, Event::PlayStarted(_) | Event::Recap(_)) {
            view.show_older_than(Duration::ZERO);
        }
        match *event {
            Event::PlayStarted(play) => {
                (view.is_lockstep, view.progress) = (play.lockstep, Progress::default());
                view.screen.banner(&format!("PLAY [{}]", play.name));
            }
            Event::NoHostsMatched => view.screen.line(Tone::Skip, "skipping: no hosts matched"),
            Event::TaskStarted { hosts, .. } => view.progress.expect(hosts),
            // A prompt needs the line for itself.
            Event::HostStarted { task, host } if !task.is_builtin("pause") => view.progress.start(task, host),
            Event::Item(outcome) => {
                let details = view.details(outcome);
                view.items.entry((outcome.task.id, outcome.host.clone())).or_default().extend(details);
            }
            Event::Finished(outcome) => view.finish(outcome),
            // A file that an include could not load fails its hosts after the task has ended.
            Event::TaskEnded(_) | Event::Explained { .. } if view.is_lockstep => {
                view.show_older_than(Duration::ZERO);
                view.screen.status(&[]);
            }
            Event::Said(text) => view.screen.line(Tone::Plain, text),
            Event::Stopped => view.stop(),
            Event::Recap(recap) => view.recap(recap),
            _ => {}
        }
    }
}
