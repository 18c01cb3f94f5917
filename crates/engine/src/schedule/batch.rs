//! The hosts that go through a play together, and where each of them stands.

use std::collections::BTreeSet;
use std::sync::Arc;

use callsheet_events::Event;
use callsheet_inventory::HostId;
use callsheet_playbook::{Play, RoleDefinition, Task};
use callsheet_source::{Diagnostic, Span};
use callsheet_value::Str;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use parking_lot::Mutex;

use super::handlers::{Handlers, is_include};
use super::play_hosts::PlayHosts;
use super::program::Instruction;
use super::state_machine::{Boundary, HostState, RunContext, Transition};
use crate::pool::Semaphore;
use crate::vars::PlayVars;
use crate::{BlockFrame, Engine, HandlerFrame, Position};

/// A host's position in its batch.
pub(super) type HostIndex = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strategy {
    Linear,
    Free,
    HostPinned,
}

impl Strategy {
    pub fn named(name: &str) -> Result<Self, Diagnostic> {
        match name.rsplit('.').next().unwrap_or(name).trim_start_matches("mitogen_") {
            "linear" | "debug" | "mitogen" => Ok(Self::Linear),
            "free" => Ok(Self::Free),
            "host_pinned" => Ok(Self::HostPinned),
            _ => Err(Diagnostic::new(format!("callsheet has no `{name}` strategy"))
                .hint("use linear, free, host_pinned or debug")),
        }
    }
}

/// A play's keywords that concern scheduling, rendered.
#[derive(Clone, Copy)]
pub(super) struct PlayPolicy {
    pub strategy: Strategy,
    /// Whether any failure opens the debugger.
    pub debugs_failures: bool,
    pub force_handlers: bool,
    pub gathering: Gathering,
    pub max_fail_percentage: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gathering {
    Never,
    /// `gathering = smart`.
    IfUnknown,
    Always,
}

pub(super) struct Host {
    pub state: HostState<Instruction>,
    /// What tasks have notified since the last flush.
    notifications: IndexSet<String>,
    /// The handlers that are to run, by index.
    notified: BTreeSet<usize>,
    /// The keys of the roles in which a task has run, and whether each role has ended.
    pub roles: HashMap<Str, bool>,
    /// Above zero, it is left out of `ansible_play_hosts`. Each failure adds one, and a rescue takes one back.
    removals: u32,
    /// The handler that it started last.
    pub handler: Option<HandlerFrame>,
}

/// Where a host would go next. Nothing changes until it is given to [`BatchState::start`].
pub(super) struct Next {
    pub instruction: Option<Instruction>,
    pub state: HostState<Instruction>,
    passed: Vec<Boundary>,
}

pub(super) struct Batch {
    pub engine: Arc<Engine>,
    pub play: Arc<Play>,
    pub policy: PlayPolicy,
    pub ids: Vec<HostId>,
    pub names: Vec<Str>,
    pub play_hosts: Arc<Mutex<PlayHosts>>,
    /// `forks` without lockstep.
    pub in_flight: Semaphore,
    /// Taken before the engine's run state, where both are needed.
    pub state: Mutex<BatchState>,
}

pub(super) struct BatchState {
    pub hosts: Vec<Host>,
    pub variables: Arc<PlayVars>,
    /// Whether the lists of hosts in `variables` are out of date.
    pub lists_are_stale: bool,
    /// By `add_host`.
    pub added: Vec<Str>,
    /// The hosts of the whole run that were lost before this batch began.
    lost_before: HashSet<Str>,
    pub handlers: Handlers,
    /// How many hosts have handlers to run.
    hosts_notified: usize,
    /// The hosts that count towards `max_fail_percentage`. They miss later plays, even if they are rescued.
    pub marked_failed: HashSet<HostIndex>,
    /// Whether hosts may have moved without running an instruction, so that where they go next must be asked again.
    pub is_disturbed: bool,
    /// How many files and roles have been included.
    pub includes: usize,
    pub ends_play: bool,
    /// `throttle` without lockstep, by task.
    pub throttles: HashMap<Option<Span>, Arc<Semaphore>>,
    /// Without lockstep, the problems that are explained already.
    pub explained: HashSet<Diagnostic>,
}

impl Batch {
    /// Each host that earlier plays have not lost begins at `start`.
    pub fn new(
        engine: &Arc<Engine>,
        play: &Arc<Play>,
        policy: PlayPolicy,
        variables: Arc<PlayVars>,
        play_hosts: Arc<Mutex<PlayHosts>>,
        ids: &[HostId],
        start: &HostState<Instruction>,
    ) -> Self {
        let (inventory, mut run) = (engine.inventory(), engine.run_state.lock());
        let dropped = std::mem::take(&mut run.dropped);
        run.failed.extend(dropped);
        run.exceeded_max_fail_percentage = false;
        let host = |id: &HostId| {
            let mut state = if run.failed.contains(id) { HostState::Failed } else { start.clone() };
            if run.unreachable.contains(id) {
                state.apply(Transition::BecomeUnreachable);
            }
            Host {
                state,
                notifications: IndexSet::new(),
                notified: BTreeSet::new(),
                roles: HashMap::default(),
                removals: 0,
                handler: None,
            }
        };
        let mut handlers = Handlers::default();
        handlers.add(&play.handlers);
        let state = BatchState {
            hosts: ids.iter().map(host).collect(),
            variables,
            lists_are_stale: true,
            added: Vec::new(),
            lost_before: run.failed.union(&run.unreachable).map(|id| inventory.name(*id).clone()).collect(),
            handlers,
            hosts_notified: 0,
            marked_failed: HashSet::default(),
            is_disturbed: true,
            includes: 0,
            ends_play: false,
            throttles: HashMap::default(),
            explained: HashSet::default(),
        };
        Self {
            engine: engine.clone(),
            play: play.clone(),
            policy,
            ids: ids.to_vec(),
            names: ids.iter().map(|id| inventory.name(*id).clone()).collect(),
            play_hosts,
            in_flight: Semaphore::new(engine.width),
            state: Mutex::new(state),
        }
    }

    pub fn is_lockstep(&self) -> bool {
        self.policy.strategy == Strategy::Linear
    }

    /// The play's variables, with the lists of hosts as they stand.
    pub fn variables(&self) -> Arc<PlayVars> {
        let state = &mut *self.state.lock();
        if std::mem::take(&mut state.lists_are_stale) {
            let mut removed = state.lost_before.clone();
            let here = self.names.iter().zip(&state.hosts).filter(|(_, host)| host.removals > 0);
            removed.extend(here.map(|(name, _)| name.clone()));
            let lists = self.play_hosts.lock().variables(&self.names, &state.added, removed);
            Arc::make_mut(&mut state.variables).magic.extend(lists);
        }
        state.variables.clone()
    }

    pub fn known_handlers(&self) -> Arc<HashSet<String>> {
        let state = &mut *self.state.lock();
        state.handlers.resolve(&self.engine, &state.variables)
    }

    pub fn reachable(&self) -> Vec<HostIndex> {
        self.reachable_before(&[])
    }

    /// The hosts that could be reached before a task that has `lost` some, which are sorted.
    pub fn reachable_before(&self, lost: &[HostIndex]) -> Vec<HostIndex> {
        let run = self.engine.run_state.lock();
        let counts = |host: &HostIndex| !run.unreachable.contains(&self.ids[*host]) || lost.binary_search(host).is_ok();
        (0..self.ids.len()).filter(counts).collect()
    }

    /// Hands the hosts' fates on to later batches.
    pub fn finish(&self) {
        let state = &mut *self.state.lock();
        let mut run = self.engine.run_state.lock();
        for (host, id) in self.ids.iter().enumerate() {
            let next = state.next(self, host);
            if next.instruction.is_none() {
                state.start(self, host, next);
            }
            if matches!(state.hosts[host].state, HostState::Failed) {
                run.failed.insert(*id);
            } else if state.marked_failed.contains(&host) {
                run.dropped.insert(*id);
            }
        }
    }
}

impl Host {
    pub fn position(&self) -> Position {
        Position {
            blocks: self.state.written_blocks().map(|(id, is_cleanup)| BlockFrame { id, is_cleanup }).collect(),
            is_rescuable: self.state.would_be_rescued(),
            handler: self.handler.clone().filter(|_| self.state.is_in_handlers()),
            batch: Vec::new(),
        }
    }
}

impl Batch {
    pub fn note_handler_ran(&self, handler: &Task, hosts: impl IntoIterator<Item = HostIndex>) {
        if let Some(recorder) = self.engine.recorder() {
            let title = handler.handler_title();
            hosts.into_iter().for_each(|host| recorder.handler_ran(&self.names[host], &self.play.head, &title));
        }
    }

    /// The titles of the handlers that an earlier run left: those that this task had notified, or without one the rest.
    pub fn pending_handlers(&self, host: HostIndex, notifier: Option<&Task>) -> Vec<String> {
        let recorder = self.engine.recorder();
        recorder.map(|it| it.pending_handlers(&self.names[host], &self.play.head, notifier)).unwrap_or_default()
    }
}

impl BatchState {
    fn note_passed(&self, batch: &Batch, host: HostIndex, boundary: Boundary) {
        match boundary {
            Boundary::Rescued { block } => {
                _ = batch.engine.recorder().inspect(|it| it.rescued(&batch.names[host], block))
            }
            Boundary::HandlerEnded { index } => {
                let handler = self.handlers.task(index);
                if is_include(handler) {
                    batch.note_handler_ran(handler, [host]);
                }
            }
        }
    }

    pub fn next(&self, batch: &Batch, host: HostIndex) -> Next {
        let (mut state, mut passed) = (self.hosts[host].state.clone(), Vec::new());
        let instruction = state.advance(&HostContext { batch, shared: self, host }, &mut passed);
        Next { instruction, state, passed }
    }

    pub fn start(&mut self, batch: &Batch, host: HostIndex, next: Next) {
        self.hosts[host].state = next.state;
        next.passed.into_iter().for_each(|boundary| self.note_passed(batch, host, boundary));
    }

    pub fn apply(&mut self, batch: &Batch, host: HostIndex, transition: Transition<Instruction>) {
        let own = &mut self.hosts[host];
        if matches!(transition, Transition::Fail | Transition::BecomeUnreachable | Transition::End) {
            own.removals += 1;
            self.lists_are_stale = true;
        }
        if matches!(transition, Transition::Fail)
            && matches!(own.state, HostState::Running(_))
            && let Some(recorder) = batch.engine.recorder()
        {
            recorder.failed(&batch.names[host], None, &own.position());
        }
        own.state.apply(transition);
    }

    /// Puts a host whose own failure is rescued back on the lists.
    pub fn note_rescued(&mut self, host: HostIndex) {
        self.hosts[host].removals -= 1;
    }

    /// A task's notification waits for the next flush. A handler's takes effect in this one, for later handlers.
    pub fn notify(&mut self, batch: &Batch, host: HostIndex, notification: &str) {
        let own = &mut self.hosts[host];
        own.notifications.insert(notification.to_owned());
        if own.state.is_in_handlers() {
            self.deliver_notifications(batch, host);
        }
    }

    pub fn flush(&mut self, batch: &Batch, host: HostIndex) {
        self.deliver_notifications(batch, host);
        self.apply(batch, host, Transition::FlushHandlers);
    }

    fn deliver_notifications(&mut self, batch: &Batch, host: HostIndex) {
        for notification in std::mem::take(&mut self.hosts[host].notifications) {
            batch.engine.emit(&Event::Notified { handler: &notification, host: &batch.names[host] });
            // A role that was included since the notification may have a stronger handler of that name.
            self.handlers.resolve(&batch.engine, &self.variables);
            let meant = self.handlers.meant_by(&notification);
            self.change_notified(host, |notified| notified.extend(meant));
        }
    }

    pub fn forget_notified(&mut self, host: HostIndex, handler: usize) {
        self.change_notified(host, |notified| _ = notified.remove(&handler));
    }

    pub fn change_notified(&mut self, host: HostIndex, change: impl FnOnce(&mut BTreeSet<usize>)) {
        let (notified, were_any) = (&mut self.hosts[host].notified, self.hosts_notified > 0);
        self.hosts_notified -= usize::from(!notified.is_empty());
        change(notified);
        self.hosts_notified += usize::from(!notified.is_empty());
        self.is_disturbed |= were_any != (self.hosts_notified > 0);
    }

    /// Whether this is a repeat of a role that the host has been through.
    pub fn repeats_role(&self, host: HostIndex, instruction: &Instruction) -> bool {
        let is_done =
            |role: &RoleDefinition| !role.allow_duplicates && self.hosts[host].roles.get(&role.key) == Some(&true);
        match instruction {
            Instruction::Task(task) if !task.context.handlers => {
                task.context.role.as_ref().is_some_and(|role| is_done(&role.definition))
            }
            Instruction::RoleEnd(role) => is_done(role),
            _ => false,
        }
    }
}

struct HostContext<'a> {
    batch: &'a Batch,
    shared: &'a BatchState,
    host: HostIndex,
}

impl RunContext<Instruction> for HostContext<'_> {
    fn gathering(&self) -> Option<Instruction> {
        let Batch { engine, ids, play, policy, .. } = self.batch;
        let is_needed = match policy.gathering {
            Gathering::Never => false,
            // A resume replays the facts that its run saw, which a cache may have replaced since.
            Gathering::IfUnknown => {
                !engine.store().runtime_vars(ids[self.host]).facts.raw.contains("_ansible_facts_gathered")
                    || engine.recorder().is_some_and(|it| it.has_record(&self.batch.names[self.host], &play.gathering))
            }
            Gathering::Always => true,
        };
        is_needed.then(|| Instruction::Task(play.gathering.clone()))
    }

    fn skips(&self, instruction: &Instruction) -> bool {
        let Self { batch, shared, host } = *self;
        match instruction {
            Instruction::Flush { ends_play } => {
                shared.hosts[host].notifications.is_empty()
                    && shared.hosts_notified == 0
                    && (!ends_play || batch.pending_handlers(host, None).is_empty())
            }
            _ => batch.engine.rules.repeated_roles_are_jumped && shared.repeats_role(host, instruction),
        }
    }

    fn notified_from(&self, index: usize) -> Option<(usize, Instruction)> {
        let index = *self.shared.hosts[self.host].notified.range(index..).next()?;
        Some((index, Instruction::Handler(index, self.shared.handlers.task(index).clone())))
    }
}
