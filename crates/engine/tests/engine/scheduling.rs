//! Generated plays with failures and delays, held against a model that takes one host at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use callsheet_events::HostStats;
use callsheet_value::Dialect;
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use crate::rig::{Record, Run};

const PLAYS: u64 = 300;
const HANDLERS: [u64; 3] = [1000, 1001, 1002];

enum Node {
    Task { id: u64, skips: usize, ignores: bool, notifies: Option<u64> },
    Include { id: u64, skips: usize, tasks: Vec<Node> },
    Block([Vec<Node>; 3]),
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Ok,
    Changed,
    Failed,
    Unreachable,
}

fn fate(seed: u64, host: usize, id: u64) -> (Fate, Duration) {
    let mut chance = Rng::with_seed(seed << 32 | (host as u64) << 16 | id);
    let fate = match chance.u8(..100) {
        0..2 => Fate::Unreachable,
        2..16 => Fate::Failed,
        16..50 => Fate::Changed,
        _ => Fate::Ok,
    };
    (fate, Duration::from_micros(chance.u64(..600)))
}

struct Play {
    seed: u64,
    hosts: usize,
    forks: usize,
    serial: usize,
    strategy: &'static str,
    tasks: Vec<Node>,
}

fn nodes(chance: &mut Rng, last_id: &mut u64, depth: u8, least: usize) -> Vec<Node> {
    let node = |_| {
        *last_id += 1;
        let (id, skips) = (*last_id, chance.usize(..16));
        match chance.u8(..10) {
            0..3 if depth > 0 => Node::Block([1, 0, 0].map(|least| nodes(chance, last_id, depth - 1, least))),
            3 if depth > 0 => Node::Include { id, skips, tasks: nodes(chance, last_id, depth - 1, 1) },
            _ => Node::Task {
                id,
                skips,
                ignores: chance.u8(..5) == 0,
                notifies: HANDLERS.get(chance.usize(..6)).copied(),
            },
        }
    };
    (0..least + depth as usize % 2 + 1).map(node).collect::<Vec<_>>().into_iter().skip(chance.usize(..2)).collect()
}

fn ping(id: u64) -> Json {
    json!({"name": id.to_string(), "ping": {"data": id.to_string()}})
}

fn written(nodes: &[Node], files: &mut Vec<(String, String)>) -> Json {
    let when = |skips| format!("inventory_hostname != 'h{skips}'");
    let entry = |node: &Node| match node {
        Node::Task { id, skips, ignores, notifies } => {
            let mut task = ping(*id);
            (task["when"], task["ignore_errors"]) = (when(*skips).into(), (*ignores).into());
            notifies.iter().for_each(|handler| task["notify"] = handler.to_string().into());
            task
        }
        Node::Include { id, skips, tasks } => {
            let text = written(tasks, files).to_string();
            files.push((format!("{id}.yml"), text));
            json!({"name": "include", "include_tasks": format!("{id}.yml"), "when": when(*skips)})
        }
        Node::Block([block, rescue, always]) => {
            json!({"block": written(block, files), "rescue": written(rescue, files), "always": written(always, files)})
        }
    };
    nodes.iter().map(entry).collect()
}

/// A host beginning or ending a task.
struct Mark {
    host: usize,
    id: u64,
    begins: bool,
}

impl Play {
    fn new(seed: u64) -> Self {
        let mut chance = Rng::with_seed(seed);
        let hosts = chance.usize(1..8);
        let serial = if chance.bool() { hosts } else { chance.usize(1..=hosts) };
        let strategy = ["linear", "free", "host_pinned"][seed as usize % 3];
        Self { seed, hosts, serial, strategy, forks: chance.usize(1..8), tasks: nodes(&mut chance, &mut 0, 3, 2) }
    }

    fn run(&self) -> (Record, Vec<Mark>) {
        let (seed, mut files) = (self.seed, Vec::new());
        let play = json!([{
            "hosts": "all", "gather_facts": false, "strategy": self.strategy, "serial": self.serial,
            "tasks": written(&self.tasks, &mut files), "handlers": HANDLERS.map(ping),
        }]);
        files.push(("site.yml".into(), play.to_string()));
        let dialect = [Dialect::Classic, Dialect::Modern][seed as usize % 2];
        let hosts = (0..self.hosts).map(|host| format!("h{host}")).collect();
        let log = Arc::<Mutex<Vec<Mark>>>::default();
        let marks = log.clone();
        let record = Run { dialect, hosts, forks: self.forks, files }.against(move |host, args| {
            let (host, id) = (host[1..].parse().unwrap(), args["data"].as_str().unwrap().parse().unwrap());
            let (fate, delay) = fate(seed, host, id);
            marks.lock().push(Mark { host, id, begins: true });
            std::thread::sleep(delay);
            marks.lock().push(Mark { host, id, begins: false });
            (fate != Fate::Unreachable)
                .then(|| json!({"changed": fate == Fate::Changed, "failed": fate == Fate::Failed}))
        });
        (record, std::mem::take(&mut *log.lock()))
    }

    /// What each host should do. A batch that is wholly lost ends the run.
    fn expected(&self) -> Vec<Model> {
        let mut models: Vec<_> =
            (0..self.hosts).map(|host| Model { seed: self.seed, host, ..Model::default() }).collect();
        for batch in models.chunks_mut(self.serial) {
            if batch.iter_mut().map(|model| model.play(&self.tasks)).filter(Result::is_ok).count() == 0 {
                break;
            }
        }
        models
    }
}

#[derive(Default)]
struct Model {
    seed: u64,
    host: usize,
    ran: Vec<u64>,
    notified: BTreeSet<u64>,
    stats: HostStats,
}

impl Model {
    fn play(&mut self, tasks: &[Node]) -> Result<(), Fate> {
        self.nodes(tasks, false)?;
        std::mem::take(&mut self.notified).into_iter().try_for_each(|id| self.task(id, false, false).map(drop))
    }

    fn nodes(&mut self, nodes: &[Node], rescuing: bool) -> Result<(), Fate> {
        for node in nodes {
            match node {
                Node::Task { skips, .. } | Node::Include { skips, .. } if *skips == self.host => {
                    self.stats.skipped += 1
                }
                Node::Task { id, ignores, notifies, .. } => {
                    let changed = self.task(*id, *ignores, rescuing)?;
                    self.notified.extend(notifies.filter(|_| changed));
                }
                Node::Include { tasks, .. } => {
                    self.stats.ok += 1;
                    self.nodes(tasks, rescuing)?;
                }
                Node::Block([block, rescue, always]) => {
                    let mut outcome = self.nodes(block, rescuing || !rescue.is_empty());
                    if outcome == Err(Fate::Failed) && !rescue.is_empty() {
                        outcome = self.nodes(rescue, rescuing);
                    }
                    if outcome != Err(Fate::Unreachable) {
                        self.nodes(always, rescuing)?;
                    }
                    outcome?;
                }
            }
        }
        Ok(())
    }

    /// Whether it changed anything.
    fn task(&mut self, id: u64, ignores: bool, rescuing: bool) -> Result<bool, Fate> {
        self.ran.push(id);
        let (fate, _) = fate(self.seed, self.host, id);
        *match fate {
            Fate::Unreachable => &mut self.stats.unreachable,
            Fate::Failed if !ignores && rescuing => &mut self.stats.rescued,
            Fate::Failed if !ignores => &mut self.stats.failed,
            _ => {
                self.stats.ok += 1;
                self.stats.changed += u64::from(fate == Fate::Changed);
                self.stats.ignored += u64::from(fate == Fate::Failed);
                return Ok(fate == Fate::Changed);
            }
        } += 1;
        Err(fate)
    }
}

/// Each host ran its tasks once and in order, each was reported once, and the recap counts them.
fn check_hosts(play: &Play, record: &Record, marks: &[Mark]) {
    for Model { host, ran, stats, .. } in play.expected() {
        let (name, whose) = (format!("h{host}"), format!("seed {}, h{host}", play.seed));
        let begun: Vec<_> = marks.iter().filter(|mark| mark.host == host && mark.begins).map(|mark| mark.id).collect();
        assert_eq!(begun, ran, "{whose}");
        let reported = record.finished.iter().filter(|(on, _)| *on == name).filter_map(|(_, task)| task.parse().ok());
        assert_eq!(reported.filter(|id| ran.contains(id)).collect::<Vec<u64>>(), ran, "{whose}");
        assert_eq!(record.recap.get(&name).copied().unwrap_or_default(), stats, "{whose}");
        assert_eq!(record.ending.failed.contains(&name), stats.failed > 0, "{whose}");
        assert_eq!(record.ending.unreachable.contains(&name), stats.unreachable > 0, "{whose}");
    }
}

/// The bounds on what runs at once: `forks`, batches, the barrier, and pinning.
fn check_overlaps(play: &Play, marks: &[Mark]) {
    let (mut running, mut left_behind, mut latest) = (BTreeMap::new(), BTreeSet::new(), (0, 0));
    for (at, mark) in marks.iter().enumerate() {
        if !mark.begins {
            running.remove(&mark.host);
            continue;
        }
        let step = (mark.host / play.serial, mark.id);
        running.insert(mark.host, step);
        assert!(running.len() <= play.forks, "seed {}: too many in flight", play.seed);
        assert!(
            step.0 >= latest.0 && running.values().all(|other| other.0 == step.0),
            "seed {}: batches mix",
            play.seed
        );
        if play.strategy == "linear" {
            left_behind.extend((step != latest).then_some(latest));
            let holds = running.values().all(|other| *other == step) && !left_behind.contains(&step);
            assert!(holds, "seed {}: task {} crossed the barrier", play.seed, mark.id);
        }
        if play.strategy == "host_pinned" {
            let is_in = |marks: &[Mark], host| marks.iter().any(|mark| mark.host == host);
            let under_way = (0..play.hosts).filter(|host| is_in(&marks[..=at], *host) && is_in(&marks[at..], *host));
            assert!(under_way.count() <= play.forks, "seed {}: a fork left its host", play.seed);
        }
        latest = step;
    }
}

#[test]
fn generated_plays_keep_the_schedulers_promises() {
    let (mut rescued, mut unreachable, mut handled) = (0, 0, 0);
    for play in (0..PLAYS).map(Play::new) {
        let (record, marks) = play.run();
        check_hosts(&play, &record, &marks);
        check_overlaps(&play, &marks);
        rescued += record.recap.values().filter(|stats| stats.rescued > 0).count();
        unreachable += record.ending.unreachable.len();
        handled += marks.iter().filter(|mark| mark.begins && HANDLERS.contains(&mark.id)).count();
    }
    assert!(rescued.min(unreachable).min(handled) > 50, "the plays are too tame: {rescued} {unreachable} {handled}");
}
