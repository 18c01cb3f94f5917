//! The view for a terminal: equal results folded by node set, and one line of progress while a task runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use callsheet_events::{Event, Outcome, Recap, Sink, Status, Tally};
use callsheet_value::{Str, Value};
use parking_lot::Mutex;

use crate::{Screen, Style, Tone, cause, diff, node_set};

/// A task that ends sooner shows no progress.
const TICK: Duration = Duration::from_millis(200);

type Lines = Vec<(Tone, String)>;

/// A status, whether it is ignored, and what is to be read about it.
type Verdict = (Status, bool, Lines);

pub struct Folded {
    screen: Arc<Screen>,
    style: Style,
    progress: Arc<Mutex<Progress>>,
    /// By task, what each host's items have had to say so far.
    items: HashMap<(u64, Str), Lines>,
    /// By task, the hosts with each result.
    results: HashMap<u64, BTreeMap<Verdict, Vec<Str>>>,
    began: Instant,
}

#[derive(Default)]
struct Progress {
    title: String,
    expected: usize,
    done: usize,
    failed: usize,
    running: HashMap<Str, Instant>,
}

impl Progress {
    fn line(&self) -> Option<String> {
        let oldest = self.running.values().min().map(Instant::elapsed).filter(|waited| *waited >= TICK)?;
        let failed = if self.failed > 0 { format!(", {} failed", self.failed) } else { String::new() };
        let waiting = node_set(&self.running.keys().map(Str::as_str).collect::<Vec<_>>());
        Some(format!("{}/{}{failed}, {} s on {waiting}: {}", self.done, self.expected, oldest.as_secs(), self.title))
    }
}

impl Folded {
    pub fn new(screen: Arc<Screen>, style: Style, live: bool) -> Self {
        let progress = Arc::<Mutex<Progress>>::default();
        if live {
            let (progress, screen) = (Arc::downgrade(&progress), screen.clone());
            std::thread::spawn(move || tick(&progress, &screen));
        }
        Self { screen, style, progress, items: HashMap::new(), results: HashMap::new(), began: Instant::now() }
    }

    /// What is worth reading in one result. Times and temporary names are left out, so that equal causes fold.
    fn details(&self, outcome: &Outcome) -> Lines {
        let mut lines = diff::lines(outcome, self.style.diff_context);
        let lead = outcome.label.as_ref().map(|label| format!("item {label}: ")).unwrap_or_default();
        if outcome.status.is_bad() && !outcome.looped {
            lines.extend(cause::lines(outcome));
        } else if outcome.shown && outcome.status != Status::Skipped && !outcome.task.is_builtin("assert") {
            let shown = self.style.abridged(outcome);
            let message = shown.get("msg").and_then(Value::as_str).filter(|_| shown.len() == 1).map(str::to_owned);
            lines.push((Tone::Plain, format!("{lead}{}\n", message.unwrap_or_else(|| self.style.dump(shown, true)))));
        }
        lines
    }

    fn show(&mut self, id: u64, title: &str) {
        let mut groups: Vec<_> = self.results.remove(&id).unwrap_or_default().into_iter().collect();
        groups.sort_by_key(|((status, ..), hosts)| (*status, std::cmp::Reverse(hosts.len())));
        // A task that no host needed is not worth a line.
        if groups.iter().all(|((status, ..), _)| *status == Status::Skipped) {
            return;
        }
        self.screen.line(Tone::Plain, title);
        for ((status, ignored, details), hosts) in groups {
            let count = if hosts.len() > 1 { format!(" ({})", hosts.len()) } else { String::new() };
            let names = node_set(&hosts.iter().map(Str::as_str).collect::<Vec<_>>());
            self.screen.line(
                status.into(),
                &format!("  {names} {}{count}{}", status.name(), if ignored { ", ignored" } else { "" }),
            );
            for (tone, line) in details
                .iter()
                .flat_map(|(tone, text)| text.lines().map(move |line| (*tone, line)))
                .filter(|(_, line)| !line.is_empty())
            {
                self.screen.line(tone, &format!("      {line}"));
            }
        }
    }

    fn recap(&self, recap: &Recap) {
        let mut groups: BTreeMap<(Status, String), Vec<&str>> = BTreeMap::new();
        for (host, tally) in &recap.hosts {
            let Tally { ok, changed, unreachable, failed, skipped, rescued, ignored } = *tally;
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

fn tick(progress: &Weak<Mutex<Progress>>, screen: &Screen) {
    while let Some(progress) = progress.upgrade() {
        progress.lock().line().iter().for_each(|line| screen.status(line));
        drop(progress);
        std::thread::sleep(TICK);
    }
}

impl Sink for Folded {
    fn emit(&mut self, event: &Event<'_>) {
        match *event {
            Event::PlayStarted(play) => self.screen.banner(&format!("PLAY [{}]", play.name)),
            Event::NoHostsMatched => self.screen.line(Tone::Skip, "skipping: no hosts matched"),
            Event::TaskStarted { task, hosts } => {
                let mut progress = self.progress.lock();
                if progress.running.is_empty() {
                    *progress = Progress::default();
                }
                progress.title.clone_from(&task.name);
                progress.expected += hosts;
            }
            // A prompt needs the line for itself.
            Event::HostStarted { task, host } if !task.is_builtin("pause") => {
                _ = self.progress.lock().running.insert(host.clone(), Instant::now())
            }
            Event::Item(outcome) => {
                let details = self.details(outcome);
                self.items.entry((outcome.task.id, outcome.host.clone())).or_default().extend(details);
            }
            Event::Finished(outcome) => {
                let mut progress = self.progress.lock();
                progress.running.remove(&outcome.host);
                progress.done += 1;
                progress.failed += usize::from(outcome.status.is_bad());
                drop(progress);
                let details = self
                    .items
                    .remove(&(outcome.task.id, outcome.host.clone()))
                    .unwrap_or_else(|| self.details(outcome));
                self.results
                    .entry(outcome.task.id)
                    .or_default()
                    .entry((outcome.status, outcome.ignored, details))
                    .or_default()
                    .push(outcome.host.clone());
            }
            // A file that an include could not load fails its hosts after the task has ended.
            Event::TaskEnded(task) | Event::Explained { task, .. } => {
                self.show(task.id, &format!("{}{}", if task.handler { "handler: " } else { "" }, task.name))
            }
            Event::Said(text) => self.screen.line(Tone::Plain, text),
            Event::Recap(recap) => self.recap(recap),
            _ => {}
        }
    }
}
