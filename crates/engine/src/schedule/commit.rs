//! Applies what a task did, host by host in the batch's order, so that a run is repeatable.

use std::sync::Arc;

use callsheet_config::keys;
use callsheet_events::{Event, Status, TaskInfo};
use callsheet_playbook::Task;
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Str, Value};
use foldhash::HashSet;

use super::batch::{Batch, HostIndex};
use super::state_machine::Transition;
use super::writes::Writes;
use crate::task::{Effect, TaskResult};

/// How a task concerns other hosts.
#[derive(Clone, Copy)]
pub(super) struct TaskPolicy {
    /// Only the first host runs it.
    pub once: bool,
    /// And the others share its result.
    pub run_once: bool,
    pub is_fatal_for_all: bool,
    /// How many hosts may run it at once.
    pub throttle: usize,
}

/// What an instruction did to its hosts, whether or not the task ignores it. Each list is sorted.
#[derive(Default)]
pub(super) struct HostOutcomes {
    pub has_results: bool,
    pub failed: Vec<HostIndex>,
    pub unreachable: Vec<HostIndex>,
    /// The hosts that were inside a block with a `rescue` when `run_once` failed on another.
    pub expected_rescue: Vec<HostIndex>,
}

impl HostOutcomes {
    pub fn uneventful() -> Self {
        Self { has_results: true, ..Self::default() }
    }
}

/// One host's request to include something, for one item.
pub(super) struct IncludeRequest {
    pub host: HostIndex,
    pub args: Dict,
    pub loop_vars: Dict,
    pub label: Option<Value>,
}

pub(super) fn results(
    batch: &Batch,
    task: &Task,
    info: &Arc<TaskInfo>,
    policy: TaskPolicy,
    hosts: &[HostIndex],
    mut reports: Vec<TaskResult>,
) -> Result<(HostOutcomes, Vec<IncludeRequest>), Diagnostic> {
    explain(batch, info, hosts, &mut reports);
    let known = reports.iter().any(|report| !report.notify.is_empty()).then(|| batch.known_handlers());
    let everyone = if policy.run_once { batch.reachable() } else { Vec::new() };
    let everyones_ids: Vec<_> = everyone.iter().map(|host| batch.ids[*host]).collect();
    let (mut writes, mut outcomes, mut includes) = (Writes::new(&batch.engine), HostOutcomes::uneventful(), Vec::new());
    for (&host, mut report) in hosts.iter().zip(reports) {
        let id = batch.ids[host];
        let sharers = if policy.run_once { everyones_ids.as_slice() } else { std::slice::from_ref(&id) };
        let includes_before = includes.len();
        for effect in report.effects.drain(..) {
            if let Effect::AddHost { name, .. } = &effect
                && report.changed
            {
                let mut state = batch.state.lock();
                state.added.push(name.clone());
                state.lists_are_stale = true;
            }
            match effect {
                Effect::Include { args, loop_vars, label } => {
                    includes.push(IncludeRequest { host, args, loop_vars, label })
                }
                Effect::Join { .. } => writes.apply(effect, &[id]),
                effect => writes.apply(effect, sharers),
            }
        }
        if !report.registered.is_empty() {
            sharers.iter().for_each(|id| writes.set(*id, &report.registered, false));
        }
        let mut is_rescued = false;
        match report.status {
            Status::Failed => {
                outcomes.failed.push(host);
                is_rescued = !report.ignored && fail(batch, host, &everyone, &mut outcomes);
                if is_rescued {
                    writes.set_failure(id, task, info, report.result.take().unwrap_or_default());
                }
            }
            Status::Unreachable => {
                outcomes.unreachable.push(host);
                if !report.ignored {
                    batch.state.lock().apply(batch, host, Transition::BecomeUnreachable);
                    batch.engine.run_state.lock().unreachable.insert(id);
                }
            }
            Status::Changed => known.iter().try_for_each(|known| notify(batch, host, &report.notify, known, task))?,
            Status::Ok | Status::Skipped => {}
        }
        count(batch, task, host, &report, is_rescued, includes.len() > includes_before);
    }
    writes.finish()?;
    Ok((outcomes, includes))
}

/// Fails a host, and under `run_once` the `sharers` with it. True if the recap counts it as rescued.
fn fail(batch: &Batch, host: HostIndex, sharers: &[HostIndex], outcomes: &mut HostOutcomes) -> bool {
    let state = &mut *batch.state.lock();
    let is_rescued = state.hosts[host].state.counts_as_rescued(batch.engine.rules.rescued_handlers_count_as_failed);
    state.apply(batch, host, Transition::Fail);
    for &other in sharers.iter().filter(|other| **other != host) {
        if state.hosts[other].state.would_be_rescued() {
            outcomes.expected_rescue.push(other);
        }
        state.apply(batch, other, Transition::Fail);
        state.is_disturbed = true;
    }
    if state.next(batch, host).instruction.is_none() {
        state.marked_failed.insert(host);
    }
    if is_rescued {
        state.note_rescued(host);
    }
    is_rescued
}

/// One host's failure is fatal for all. Each of the others fails where it stands.
pub(super) fn fail_the_others(batch: &Batch, task: &Task, outcomes: &HostOutcomes) {
    let others = batch.reachable_before(&outcomes.unreachable);
    let state = &mut *batch.state.lock();
    let (mut rescued, mut unrescued) = (Vec::new(), Vec::new());
    for host in others.into_iter().filter(|host| outcomes.failed.binary_search(host).is_err()) {
        let expects_rescue =
            state.hosts[host].state.would_be_rescued() || outcomes.expected_rescue.binary_search(&host).is_ok();
        state.marked_failed.insert(host);
        state.apply(batch, host, Transition::Fail);
        if expects_rescue {
            let is_rescued = state.next(batch, host).state.is_in_rescue();
            if is_rescued { &mut rescued } else { &mut unrescued }.push(batch.names[host].as_str());
        }
    }
    state.is_disturbed = true;
    // These hosts look healthy in the recap.
    for (names, fate) in
        [(rescued, "will miss later plays, even if rescued"), (unrescued, "left the play without a rescue")]
    {
        let (shown, rest) = names.split_at(names.len().min(10));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        if !shown.is_empty() {
            let warning = format!(
                "{}{more} {fate}, because a task that is fatal for all failed on another host",
                shown.join(", ")
            );
            batch.engine.warn(Diagnostic::new(warning).at(task.span));
        }
    }
}

fn notify(
    batch: &Batch,
    host: HostIndex,
    notifications: &[String],
    known: &HashSet<String>,
    by: &Task,
) -> Result<(), Diagnostic> {
    super::recording::notified(batch, host, by, notifications);
    for notification in notifications {
        if known.contains(notification) {
            batch.state.lock().notify(batch, host, notification);
            continue;
        }
        let message = format!(
            "The requested handler '{notification}' was not found in either the main handlers list nor in the \
             listening handlers list"
        );
        let missing = Diagnostic::new(message).at(by.span).suggest(notification, known.iter().map(String::as_str));
        if batch.engine.config.flag(keys::ERROR_ON_MISSING_HANDLER) {
            return Err(missing);
        }
        batch.engine.warn(missing);
    }
    Ok(())
}

fn count(batch: &Batch, task: &Task, host: HostIndex, report: &TaskResult, is_rescued: bool, includes: bool) {
    let mut run = batch.engine.run_state.lock();
    let stats = run.stats_of(batch.ids[host]);
    match (report.status, report.ignored) {
        (Status::Skipped, _) => stats.skipped += 1,
        (Status::Unreachable, false) => stats.unreachable += 1,
        (Status::Failed, false) if is_rescued => stats.rescued += 1,
        (Status::Failed, false) => stats.failed += 1,
        // An include counts once for each file that it loads.
        (Status::Ok, _) if includes => {}
        (status, _) => {
            stats.ok += 1;
            stats.changed += u64::from(report.changed);
            stats.ignored += u64::from(status.is_bad());
        }
    }
    drop(run);
    if let Some(role) = &task.context.role
        && !matches!(report.status, Status::Skipped | Status::Unreachable)
    {
        let roles = &mut batch.state.lock().hosts[host].roles;
        if !roles.contains_key(&role.definition.key) {
            roles.insert(role.definition.key.clone(), false);
        }
    }
}

/// Says each distinct problem once, with the hosts that had it.
fn explain(batch: &Batch, info: &Arc<TaskInfo>, hosts: &[HostIndex], reports: &mut [TaskResult]) {
    let mut hosts_by_problem: Vec<(Diagnostic, Vec<Str>)> = Vec::new();
    let mut positions = foldhash::HashMap::default();
    for (host, report) in hosts.iter().zip(reports).filter(|(_, report)| !report.ignored) {
        for problem in report.problems.drain(..) {
            let position = *positions.entry(problem.clone()).or_insert(hosts_by_problem.len());
            if position == hosts_by_problem.len() {
                hosts_by_problem.push((problem, Vec::new()));
            }
            hosts_by_problem[position].1.push(batch.names[*host].clone());
        }
    }
    for (diagnostic, hosts) in &hosts_by_problem {
        if batch.is_lockstep() || batch.state.lock().explained.insert(diagnostic.clone()) {
            batch.engine.emit(&Event::Explained { diagnostic, task: info, hosts });
        }
    }
}
