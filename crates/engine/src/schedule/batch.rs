//! The hosts that go through a play together, and where each of them stands.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use callsheet_events::Event;
use callsheet_inventory::HostId;
use callsheet_playbook::Play;
use callsheet_source::{Diagnostic, Span};
use callsheet_value::{List, Str, Value};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::handlers::Handlers;
use super::walk::Walker;
use super::{Flow, Stop};
use crate::pool::Gate;
use crate::vars::PlayVars;
use crate::{Engine, STACK_BYTES};

/// Each host that walks alone takes a thread; past this many, the rest wait for one to finish.
const MOST_WALKERS: usize = 1024;

/// A host's position in its batch.
pub(super) type Seat = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strategy {
    Linear,
    Free,
    HostPinned,
}

impl Strategy {
    pub fn named(name: &str) -> Result<Self, Diagnostic> {
        match name.rsplit('.').next().unwrap_or(name).trim_start_matches("mitogen_") {
            "linear" | "mitogen" => Ok(Self::Linear),
            "free" => Ok(Self::Free),
            "host_pinned" => Ok(Self::HostPinned),
            _ => {
                Err(Diagnostic::new(format!("callsheet has no `{name}` strategy"))
                    .hint("use linear, free or host_pinned"))
            }
        }
    }
}

/// A play's keywords that concern scheduling, rendered.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub strategy: Strategy,
    pub force_handlers: bool,
    pub gather_facts: Option<bool>,
    pub max_fail_percentage: Option<f64>,
}

/// All of a play's hosts, and those that have left it.
pub(super) struct Roster {
    all: List,
    standing: Mutex<Standing>,
}

struct Standing {
    left: HashSet<Str>,
    /// `ansible_play_hosts`, until another host leaves.
    names: Option<List>,
}

impl Roster {
    pub fn new(engine: &Engine, hosts: &[HostId]) -> Self {
        let (inventory, mut ledger) = (engine.inventory(), engine.ledger.lock());
        let dropped = std::mem::take(&mut ledger.dropped);
        ledger.failed.extend(dropped);
        let left =
            hosts.iter().filter(|host| ledger.is_out(**host)).map(|host| inventory.name(*host).clone()).collect();
        Self {
            all: hosts.iter().map(|host| inventory.name(*host)).collect(),
            standing: Mutex::new(Standing { left, names: None }),
        }
    }
}

#[derive(Default)]
pub(super) struct SeatState {
    pub notifications: Vec<String>,
    /// Handlers notified by later ones, which wait for the next flush.
    pub postponed: Vec<usize>,
    /// `run_once` failed on another host: this one misses the nearest `rescue`, or else the nearest `always`.
    pub doomed: bool,
    /// `clear_host_errors` has run since it last failed.
    pub forgiven: bool,
    /// The keys of the roles in which a task has run, and whether each role has ended.
    pub roles: HashMap<Str, bool>,
}

pub(super) struct BatchState {
    pub seats: Vec<SeatState>,
    pub variables: Arc<PlayVars>,
    /// Whether `variables` still lists hosts that have left.
    stale: bool,
    /// Ansible lists the hosts that `add_host` has added among the play's, though they run nothing.
    added: Vec<Str>,
    pub handlers: Handlers,
    /// The hosts that count towards `max_fail_percentage`.
    pub failures: HashSet<Seat>,
    /// What one free walker decided for all.
    pub stop: Option<Stop>,
    /// `throttle` without lockstep, by task.
    pub throttles: HashMap<Option<Span>, Arc<Gate>>,
    /// Problems that free walkers have explained already.
    pub explained: HashSet<Diagnostic>,
}

pub(super) struct Batch {
    pub engine: Arc<Engine>,
    pub play: Arc<Play>,
    pub terms: Terms,
    pub hosts: Vec<HostId>,
    pub names: Vec<Str>,
    roster: Arc<Roster>,
    pub state: Mutex<BatchState>,
    /// `forks` without lockstep.
    pub in_flight: Gate,
    out_before: usize,
}

impl Batch {
    pub fn new(
        engine: &Arc<Engine>,
        play: &Arc<Play>,
        terms: Terms,
        variables: Arc<PlayVars>,
        roster: Arc<Roster>,
        hosts: &[HostId],
    ) -> Self {
        let inventory = engine.inventory();
        let state = BatchState {
            seats: hosts.iter().map(|_| SeatState::default()).collect(),
            variables,
            stale: true,
            added: Vec::new(),
            handlers: Handlers::new(&play.handlers),
            failures: HashSet::default(),
            stop: None,
            throttles: HashMap::default(),
            explained: HashSet::default(),
        };
        Self {
            engine: engine.clone(),
            play: play.clone(),
            terms,
            names: hosts.iter().map(|host| inventory.name(*host).clone()).collect(),
            hosts: hosts.to_vec(),
            roster,
            state: Mutex::new(state),
            in_flight: Gate::new(engine.width),
            out_before: Self::count_out(engine, hosts),
        }
    }

    fn count_out(engine: &Engine, hosts: &[HostId]) -> usize {
        let ledger = engine.ledger.lock();
        hosts.iter().filter(|host| ledger.is_out(**host) || ledger.dropped.contains(host)).count()
    }

    /// Whether every one of its hosts was lost in this play, which ends the run.
    pub fn lost_everyone(&self) -> bool {
        self.out_before == 0 && Self::count_out(&self.engine, &self.hosts) == self.hosts.len()
    }

    pub fn is_lockstep(&self) -> bool {
        self.terms.strategy == Strategy::Linear
    }

    /// The play's variables, with the lists of hosts as they stand.
    pub fn variables(&self) -> Arc<PlayVars> {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.stale) {
            let Standing { left, names } = &mut *self.roster.standing.lock();
            let stands = |name: &&Value| name.as_text().is_some_and(|name| !left.contains(name));
            let in_play = names.get_or_insert_with(|| self.roster.all.iter().filter(stands).collect()).clone();
            let in_batch: List = self.names.iter().filter(|name| !left.contains(*name)).collect();
            let [all, in_play] = self.with_added([self.roster.all.clone(), in_play], &state.added);
            Arc::make_mut(&mut state.variables).magic.extend([
                ("ansible_play_hosts_all", all),
                ("ansible_play_hosts", in_play),
                ("ansible_play_batch", in_batch.clone()),
                ("play_hosts", in_batch),
            ]);
        }
        state.variables.clone()
    }

    fn with_added(&self, lists: [List; 2], added: &[Str]) -> [List; 2] {
        if added.is_empty() {
            return lists;
        }
        let mut listed: HashSet<_> = self.roster.all.iter().filter_map(Value::as_text).collect();
        let new: Vec<_> = added.iter().filter(|name| listed.insert(name)).map(Value::from).collect();
        lists.map(|list| list.iter().chain(&new).collect())
    }

    pub fn forget_added(&self) {
        let mut state = self.state.lock();
        state.added.clear();
        state.stale = true;
    }

    pub fn list_added(&self, name: &Str) {
        let mut state = self.state.lock();
        state.added.push(name.clone());
        state.stale = true;
    }

    /// Takes a host off the lists that tasks see.
    pub fn unlist(&self, seat: Seat) {
        let mut standing = self.roster.standing.lock();
        standing.left.insert(self.names[seat].clone());
        standing.names = None;
        drop(standing);
        self.state.lock().stale = true;
    }

    pub fn run(&self) -> Flow<()> {
        let seeking = self.engine.ledger.lock().seeking.clone();
        let start = match seeking.map(|name| self.engine.find_start(&self.play, &name)).transpose()? {
            Some(None) => return Ok(()),
            found => found.flatten(),
        };
        let mut ledger = self.engine.ledger.lock();
        ledger.seeking = None;
        let seats: Vec<Seat> = (0..self.hosts.len()).filter(|seat| !ledger.is_out(self.hosts[*seat])).collect();
        drop(ledger);
        if start.is_none() && !seats.is_empty() {
            self.engine.foresee_python(&self.play);
        }
        if self.is_lockstep() {
            return Walker::new(self, start).play(seats);
        }
        let next = AtomicUsize::new(0);
        let walk = || {
            while let Some(seat) = seats.get(next.fetch_add(1, Ordering::Relaxed)) {
                if let Err(stop) = Walker::new(self, start).play(vec![*seat]) {
                    self.state.lock().stop.get_or_insert(stop);
                }
            }
        };
        let most =
            if self.terms.strategy == Strategy::Free { MOST_WALKERS.max(self.engine.forks) } else { self.engine.forks };
        std::thread::scope(|threads| {
            // Where no more threads can be had, those that exist take the remaining hosts.
            let _ = (1..seats.len().min(most)).try_for_each(|_| {
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, walk).map(drop)
            });
            walk();
        });
        self.state.lock().stop.take().map_or(Ok(()), Err)
    }

    /// Stops the play if more hosts have failed than it allows.
    pub fn check_failures(&self, unreachable: usize) -> Flow<()> {
        let Some(percentage) = self.terms.max_fail_percentage.filter(|_| self.is_lockstep()) else { return Ok(()) };
        let exceeded = |count: usize| count as f64 / self.hosts.len() as f64 > percentage / 100.0;
        let failures = self.state.lock().failures.len();
        if !exceeded(failures) {
            if exceeded(failures + unreachable) {
                self.engine.warn(
                    Diagnostic::new("unreachable hosts do not count towards max_fail_percentage, so the play goes on")
                        .at(self.play.head.span),
                );
            }
            return Ok(());
        }
        self.engine.ledger.lock().failed.extend(&self.hosts);
        // Ansible says it twice.
        (0..2).for_each(|_| self.engine.emit(&Event::NoHostsLeft));
        Err(Stop::TooManyFailed)
    }
}
