//! Applies what a task did, host by host in the batch's order, so that a run is repeatable.

use std::sync::Arc;

use callsheet_events::{Event, Status, TaskInfo};
use callsheet_inventory::HostId;
use callsheet_playbook::{Keyword, Task, combine};
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Str, Trust, Value, dict};
use foldhash::HashSet;

use super::Flow;
use super::batch::Seat;
use super::include::Wanted;
use super::passage::Passage;
use super::walk::Walker;
use crate::Engine;
use crate::task::{Effect, Report};
use crate::vars::World;

#[derive(Clone, Copy, Default)]
pub(super) struct Occasion {
    /// Only the first host runs it.
    pub once: bool,
    /// And the others share its result.
    pub run_once: bool,
    pub fatal: bool,
    /// It is `ignore_errors`, and not `ignore_unreachable`, that keeps an unreachable host from being fatal for all.
    pub ignores_errors: bool,
}

/// Changes to hosts' variables, which the memo must hear of when they are made.
pub(super) struct Writes<'a> {
    engine: &'a Engine,
    world: Arc<World>,
    names: HashSet<Str>,
    /// Made together at the end, since each change of the inventory may copy it.
    regroupings: Vec<(HostId, Effect)>,
}

impl<'a> Writes<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, world: engine.world(), names: HashSet::default(), regroupings: Vec::new() }
    }

    fn note(&mut self, values: &Dict) {
        for name in values.keys().filter_map(Value::as_text) {
            if !self.names.contains(name) {
                self.names.insert(name.clone());
            }
        }
    }

    fn set(&mut self, host: HostId, values: &Dict, loaded: bool) {
        let merge = self.world.merge;
        self.world.learn(host, |learned| match loaded {
            true if merge || learned.included.is_empty() => learned.included = combine(&learned.included, values, true),
            true => learned.included.extend(values.iter()),
            false => learned.set.extend(values.iter()),
        });
        self.note(values);
    }

    /// What a `rescue` may read.
    pub fn set_failure(&mut self, host: HostId, task: &Task, info: &TaskInfo, result: Dict) {
        let result = Value::from(result).with_trust(Trust::Unsafe);
        self.set(
            host,
            &dict! { "ansible_failed_task" => described(task, info), "ansible_failed_result" => result },
            false,
        );
    }

    /// `sharers` are the hosts that the task ran for.
    fn apply(&mut self, effect: Effect, sharers: &[HostId]) {
        match &effect {
            Effect::Set { host, values } | Effect::Load { host, values } => {
                let loaded = matches!(effect, Effect::Load { .. });
                host.as_ref()
                    .map_or(sharers, std::slice::from_ref)
                    .iter()
                    .for_each(|host| self.set(*host, values, loaded));
            }
            Effect::Facts { host, facts } => {
                for host in host.as_ref().map_or(sharers, std::slice::from_ref) {
                    self.world.add_facts(*host, facts).unwrap_or_else(|problem| self.engine.warn(problem));
                }
                self.note(&facts.injected);
                self.names.insert("ansible_facts".into());
            }
            Effect::Stats { data, per_host, aggregate } => {
                let mut ledger = self.engine.ledger.lock();
                match per_host {
                    true => sharers
                        .iter()
                        .for_each(|host| ledger.add_stats(self.world.inventory.name(*host), data, *aggregate)),
                    false => ledger.add_stats("_run", data, *aggregate),
                }
            }
            Effect::AddHost { .. } | Effect::Join { .. } | Effect::Include { .. } => {
                self.regroupings.push((sharers[0], effect))
            }
        }
    }

    pub fn finish(self) -> Result<(), Diagnostic> {
        let Self { engine, world, names, regroupings } = self;
        drop(world);
        for name in &names {
            engine.templar.wrote(name);
            engine.warn_if_reserved(name);
        }
        if regroupings.is_empty() {
            return Ok(());
        }
        let changed = Arc::make_mut(&mut engine.world.write()).change_inventory(|inventory| {
            regroupings.into_iter().try_for_each(|(host, effect)| match effect {
                Effect::AddHost { name, groups, vars } => inventory.add_host(&name, &groups, vars).map(drop),
                Effect::Join { group, parents } => inventory.add_to_group(host, &group, &parents).map(drop),
                _ => Ok(()),
            })
        });
        engine.templar.new_epoch();
        changed
    }
}

impl Walker<'_> {
    /// `reports` are those of the first hosts of `seats`: of all, or of one.
    pub fn commit(
        &mut self,
        task: &Task,
        info: &Arc<TaskInfo>,
        occasion: Occasion,
        seats: Vec<Seat>,
        mut reports: Vec<Report>,
    ) -> Flow<(Passage, Vec<Wanted>)> {
        let (batch, engine) = (self.batch, &self.batch.engine);
        self.explain(info, &seats, &mut reports);
        let mut writes = Writes::new(engine);
        let (mut passage, mut includes, mut unreachable) = (Passage::default(), Vec::new(), Vec::new());
        let waiting = &seats[reports.len()..];
        let lost_one = !occasion.ignores_errors && reports.iter().any(|report| report.status == Status::Unreachable);
        for (&seat, mut report) in seats.iter().zip(reports) {
            let host = batch.hosts[seat];
            let sharers = if occasion.run_once { batch.hosts.as_slice() } else { std::slice::from_ref(&host) };
            let wanted_before = includes.len();
            for effect in report.effects.drain(..) {
                if let Effect::AddHost { name, .. } = &effect
                    && report.changed
                {
                    batch.list_added(name);
                }
                match effect {
                    Effect::Include { args, loop_vars, label } => {
                        includes.push(Wanted { seat, args, loop_vars, label })
                    }
                    Effect::Join { .. } => writes.apply(effect, &[host]),
                    effect => writes.apply(effect, sharers),
                }
            }
            if !report.registered.is_empty() {
                sharers.iter().for_each(|host| writes.set(*host, &report.registered, false));
            }
            self.count(task, seat, &report, includes.len() > wanted_before);
            match report.status {
                Status::Failed if !report.ignored => {
                    if self.rescuing {
                        writes.set_failure(host, task, info, report.failure.unwrap_or_default());
                    }
                    self.fail(seat, &mut passage);
                }
                Status::Unreachable if !report.ignored => {
                    engine.ledger.lock().unreachable.insert(host);
                    batch.unlist(seat);
                    unreachable.push(seat);
                }
                _ => {
                    self.notify(seat, report.notify.iter().filter(|_| report.status == Status::Changed), task)?;
                    passage.going.push(seat);
                }
            }
        }
        writes.finish()?;
        passage.going.extend(waiting);
        if (occasion.fatal || occasion.once) && (!passage.failed.is_empty() || lost_one) {
            let doomed = occasion.run_once && !passage.failed.is_empty();
            self.fail_the_rest(task.span, &mut passage, doomed);
            includes.clear();
        }
        batch.check_failures(unreachable.len())?;
        self.note_absent(unreachable);
        Ok((passage, includes))
    }

    fn count(&self, task: &Task, seat: Seat, report: &Report, includes: bool) {
        let batch = self.batch;
        let mut ledger = batch.engine.ledger.lock();
        let tally = ledger.tally(batch.hosts[seat]);
        match (report.status, report.ignored) {
            (Status::Skipped, _) => tally.skipped += 1,
            (Status::Unreachable, false) => tally.unreachable += 1,
            (Status::Failed, false)
                if self.rescuing && !(self.in_handlers && batch.engine.rules.rescued_handlers_count_as_failed) =>
            {
                tally.rescued += 1
            }
            (Status::Failed, false) => tally.failed += 1,
            // An include counts once for each file that it loads.
            (Status::Ok, _) if includes => {}
            (status, _) => {
                tally.ok += 1;
                tally.changed += u64::from(report.changed);
                tally.ignored += u64::from(status.is_bad());
            }
        }
        drop(ledger);
        if let Some(role) =
            task.context.role.as_ref().filter(|_| !matches!(report.status, Status::Skipped | Status::Unreachable))
        {
            let roles = &mut batch.state.lock().seats[seat].roles;
            if !roles.contains_key(&role.definition.key) {
                roles.insert(role.definition.key.clone(), false);
            }
        }
    }

    /// Says each distinct problem once, with the hosts that had it.
    fn explain(&self, info: &Arc<TaskInfo>, seats: &[Seat], reports: &mut [Report]) {
        let mut hosts_by_problem: Vec<(Diagnostic, Vec<Str>)> = Vec::new();
        let mut positions = foldhash::HashMap::default();
        for (seat, report) in seats.iter().zip(reports).filter(|(_, report)| !report.ignored) {
            for problem in report.problems.drain(..) {
                let position = *positions.entry(problem.clone()).or_insert(hosts_by_problem.len());
                if position == hosts_by_problem.len() {
                    hosts_by_problem.push((problem, Vec::new()));
                }
                hosts_by_problem[position].1.push(self.batch.names[*seat].clone());
            }
        }
        for (diagnostic, hosts) in &hosts_by_problem {
            if self.batch.is_lockstep() || self.batch.state.lock().explained.insert(diagnostic.clone()) {
                self.batch.engine.emit(&Event::Explained { diagnostic, task: info, hosts });
            }
        }
    }
}

/// `ansible_failed_task`: the task as written.
fn described(task: &Task, info: &TaskInfo) -> Value {
    let context = &task.context;
    let mut fields = dict! {
        "name" => task.name.as_ref().map_or("".into(), Value::from),
        "action" => &task.action,
        "args" => task.args.clone(),
        "when" => context.when.clone(),
        "tags" => Value::list(info.tags.iter().map(String::as_str)),
        "vars" => task.own_vars.clone(),
        "register" => task.register.clone(),
        "loop" => task.looping.as_ref().map(|looping| &looping.items),
        "changed_when" => task.changed_when.clone(),
        "failed_when" => task.failed_when.clone(),
        "until" => task.until.clone(),
        "uuid" => format!("{:032x}", task.id),
    };
    fields.extend(Keyword::ALL.iter().map(|keyword| (keyword.name(), context.values(*keyword).next())));
    Value::from(fields).with_trust(Trust::Unsafe)
}
