//! A loop's items in turn. Those that don't depend on each other's results share one round trip.

use callsheet_connection::Request;
use callsheet_events::{Event, Outcome, Status};
use callsheet_inventory::HostId;
use callsheet_playbook::{Keyword, Loop};
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Lookahead, Scope};
use callsheet_value::{Dict, Value, dict};

use super::connection::TargetHost;
use super::items::Items;
use super::reply::is_set;
use super::resolve::first_false_condition;
use super::run::{ItemResult, Prepared};
use super::{Call, Effect, Plan, Reply, Step, batching, flag};

/// How many items may wait to be sent together, since each may hold a rendered file.
const MAX_BATCH_ITEMS: usize = 256;
/// A repeat is looked for only among so many, so that a long loop of failures stays linear.
const PROBLEMS_COMPARED: usize = 64;
/// From this item on, facts that nothing will read are let go: a list that grows by one item would be kept in every size.
const ITEMS_KEPT_WHOLE: usize = 100;

/// A loop in progress.
pub(super) struct Looping<'a> {
    step: &'a Step,
    control: &'a Loop,
    host: HostId,
    own: TargetHost,
    items: Items,
    /// What earlier items have set or registered.
    seen: Dict,
    /// Items whose requests will travel together.
    ahead: Vec<(usize, Box<Call<'a>>, Request)>,
    skipped_ahead: Vec<(usize, Reply)>,
    results: Vec<Value>,
    shown_results: Vec<Value>,
    sum: ItemResult,
    statuses: Vec<Status>,
    problems: Vec<Diagnostic>,
    broken: bool,
    /// Whether `ignore_unreachable` held for some item that was unreachable.
    unreachable_ignored: bool,
    /// Whether `ignore_errors` held for some item that ran.
    errors_ignored: bool,
    /// What earlier items of `add_host` will add, which a repeat does not change.
    added_hosts: foldhash::HashSet<String>,
}

impl<'a> Looping<'a> {
    pub fn new(step: &'a Step, control: &'a Loop, host: HostId, own: TargetHost, items: Items) -> Self {
        let sum =
            ItemResult { reply: Reply::default(), delegate: None, hidden: false, ignored: true, notify: Vec::new() };
        if own.variables.defined(&items.name).is_some() {
            let warning = format!("The loop variable '{}' is already in use", items.name);
            step.engine.warn(
                Diagnostic::new(warning)
                    .at(step.task.span)
                    .hint("give this loop another `loop_var` under `loop_control`"),
            );
        }
        Self {
            step,
            control,
            host,
            own,
            items,
            seen: Dict::new(),
            ahead: Vec::new(),
            skipped_ahead: Vec::new(),
            results: Vec::new(),
            shown_results: Vec::new(),
            sum,
            statuses: Vec::new(),
            problems: Vec::new(),
            broken: false,
            unreachable_ignored: false,
            errors_ignored: false,
            added_hosts: Default::default(),
        }
    }

    /// Gives the sum, the items' results as they may be shown, and their problems.
    pub fn run(mut self) -> (ItemResult, Vec<Value>, Vec<Diagnostic>) {
        for index in 0..self.items.values.len() {
            if self.broken || self.step.engine.is_interrupted() {
                break;
            }
            let (engine, name) = (&self.step.engine, &self.own.name);
            if index > 0 && self.items.pause_seconds > 0.0 && !engine.recorder().is_some_and(|it| it.has_more(name)) {
                engine.sleep(self.items.pause_seconds);
            }
            if self.ahead.is_empty() || !self.join_ahead(index) {
                self.send_ahead();
                self.start(index);
            }
        }
        self.send_ahead();
        self.summed()
    }

    fn target(&self, index: usize, base: &Scope) -> TargetHost {
        let variables = self.items.variables(index);
        let scope =
            if self.seen.is_empty() { base.clone() } else { base.with(self.seen.clone()) }.with(variables.clone());
        TargetHost { scope, overlay: variables, item: Some((index, self.items.values.clone())), ..self.own.clone() }
    }

    fn start(&mut self, index: usize) {
        let target = self.target(index, &self.own.scope);
        let scope = target.scope.clone();
        match self.step.prepare(self.host, target) {
            Prepared::Ready(call, Plan::Module(request)) if self.can_wait(&call, &request) => {
                self.ahead.push((index, call, *request))
            }
            Prepared::Done(reply) if reply.ends_loop => {
                (self.sum, self.broken) = (self.step.ended(reply, None, &scope), true);
            }
            prepared => match self.step.finish(prepared, &scope) {
                ended if ended.reply.ends_loop => (self.sum, self.broken) = (ended, true),
                ended => self.record(index, ended, scope),
            },
        }
    }

    fn can_wait(&self, call: &Call<'_>, request: &Request) -> bool {
        self.control.break_when.is_empty() && self.items.pause_seconds <= 0.0 && call.can_be_batched(request)
    }

    /// Prepares an item while earlier ones have not run. False if it turns out to need them.
    fn join_ahead(&mut self, index: usize) -> bool {
        let name = self.step.task.register.as_ref().and_then(Value::as_text);
        if self.ahead.len() >= MAX_BATCH_ITEMS {
            return false;
        }
        // The previous item's result is not known yet; sending what waits puts it back.
        if let Some(name) = name {
            self.seen.remove(name);
        }
        let lookahead = Lookahead::new(Vec::from_iter(name.cloned()));
        let target = self.target(index, &self.own.scope.watched_by(Some(lookahead.clone())));
        let prepared = self.step.prepare(self.host, target);
        match lookahead.finish().then_some(prepared) {
            Some(Prepared::Ready(call, Plan::Module(request)))
                if self.can_wait(&call, &request) && call.endpoint().ok() == self.ahead[0].1.endpoint().ok() =>
            {
                self.ahead.push((index, call, *request));
                true
            }
            Some(Prepared::Done(reply)) if reply.status() == Status::Skipped => {
                self.skipped_ahead.push((index, reply));
                true
            }
            _ => false,
        }
    }

    fn send_ahead(&mut self) {
        let (mut calls, mut requests) = (Vec::new(), Vec::new());
        for (index, call, request) in self.ahead.drain(..) {
            calls.push((index, call));
            requests.push(request);
        }
        let mut skipped = std::mem::take(&mut self.skipped_ahead).into_iter().peekable();
        let batch: Vec<_> = calls.iter().map(|(_, call)| &**call).collect();
        batching::run_together(&batch, requests, &mut |position, reply| {
            let (index, call) = &calls[position];
            while let Some((index, reply)) = skipped.next_if(|(at, _)| at < index) {
                self.record_skip(index, reply);
            }
            let scope = self.target(*index, &self.own.scope).scope;
            let reply = reply.unwrap_or_else(|error| call.failure(error));
            self.record(*index, self.step.finish_call(call, reply.into(), &scope), scope);
        });
        skipped.for_each(|(index, reply)| self.record_skip(index, reply));
    }

    fn record_skip(&mut self, index: usize, reply: Reply) {
        let scope = self.target(index, &self.own.scope).scope;
        self.record(index, self.step.ended(reply, None, &scope), scope);
    }

    fn record(&mut self, index: usize, ended: ItemResult, scope: Scope) {
        let ItemResult { mut reply, delegate, hidden, mut ignored, notify } = ended;
        let step = self.step;
        if let Some(added) = reply.result.get("add_host").filter(|_| step.task.changed_when.is_empty())
            && !self.added_hosts.insert(added.repr())
        {
            reply.result.insert("changed", false);
        }
        let variables = self.items.variables(index);
        let label = match &self.control.label {
            _ if hidden => step.engine.rules.hidden_label.into(),
            None => self.items.values[index].clone(),
            Some(label) => self.label(label, &reply, &scope).unwrap_or_else(|error| {
                if step.engine.rules.bad_labels_fail {
                    reply = step.aborted(error);
                    ignored = step.engine.options.offline.is_some()
                        || flag(&scope, &step.task.context, Keyword::IgnoreErrors).is_ok_and(|on| on == Some(true));
                    return Value::None;
                }
                step.engine.warn(error.into_diagnostic().note("needed by the loop's `label`"));
                self.items.values[index].clone()
            }),
        };
        reply.result.extend(variables.iter());
        let registered = step.registered_so_far(&scope, &reply.result).unwrap_or_default();
        self.errors_ignored |= reply.status() != Status::Skipped
            && flag(&scope, &step.task.context, Keyword::IgnoreErrors).is_ok_and(|on| on == Some(true));
        // With no scope left to share it, `seen` grows in place.
        drop(scope);
        step.add_own_effects(self.host, &reply.effects, &mut self.seen);
        self.seen.extend(registered.iter());
        if !self.control.break_when.is_empty() {
            match first_false_condition(&self.target(index, &self.own.scope).scope, &self.control.break_when) {
                Ok(unmet) => {
                    self.broken = unmet.is_none();
                    let verdict = ("break_when_result", self.broken);
                    reply.result.extend(step.engine.rules.records_all_verdicts.then_some(verdict));
                }
                Err(error) => {
                    reply.result.extend(dict! { "failed" => true, "break_when_result" => error.message() }.iter());
                    (reply.problem, self.broken) = (Some(error.into_diagnostic()), true);
                }
            }
        }
        let mut outcome = Outcome {
            delegate: delegate.clone(),
            ignored,
            label: Some(label.clone()),
            ..step.outcome(self.host, &reply, hidden)
        };
        if !step.is_held(&outcome.host) {
            step.engine.emit(&Event::Item(&outcome));
        }
        if !outcome.status.is_bad() {
            for mut effect in reply.effects {
                if let Effect::Include { loop_vars, label: shown, .. } = &mut effect {
                    (*loop_vars, *shown) = (variables.clone(), Some(label.clone()));
                }
                match (self.sum.reply.effects.last_mut(), effect) {
                    (Some(Effect::Set { host, values }), Effect::Set { host: same, values: newer })
                        if *host == same && index >= ITEMS_KEPT_WHOLE && newer.keys().eq(values.keys()) =>
                    {
                        *values = newer;
                    }
                    (_, effect) => self.sum.reply.effects.push(effect),
                }
            }
        }
        self.sum.ignored &= ignored || !outcome.status.is_bad();
        self.unreachable_ignored |= ignored && outcome.status == Status::Unreachable;
        self.sum.hidden |= hidden;
        self.sum.reply.failure_ignored |= reply.failure_ignored;
        self.sum.delegate = delegate;
        self.sum.notify.extend(notify);
        self.statuses.push(outcome.status);
        let latest = &self.problems[self.problems.len().saturating_sub(PROBLEMS_COMPARED)..];
        self.problems.extend(reply.problem.filter(|problem| !hidden && !latest.contains(problem)));
        if index >= ITEMS_KEPT_WHOLE && reply.result.contains("ansible_facts") && !self.are_results_read() {
            outcome.result.remove("ansible_facts");
            reply.result.remove("ansible_facts");
        }
        self.shown_results.push(outcome.result.into());
        self.results.push(reply.result.into());
    }

    /// By `register`, a `rescue`, the debugger or a callback.
    fn are_results_read(&self) -> bool {
        let Step { task, position, keeps_result, engine, .. } = self.step;
        task.register.is_some()
            || position.is_rescuable
            || *keeps_result
            || !engine.takes_shortcuts
            || engine.sink_reads_loop_facts()
    }

    /// A label may read what its own item registers.
    fn label(&self, label: &Value, reply: &Reply, scope: &Scope) -> Result<Value, Error> {
        match self.step.task.register {
            Some(_) => scope.with(self.step.registered_so_far(scope, &reply.result)?).render(label),
            None => scope.render(label),
        }
    }

    fn summed(mut self) -> (ItemResult, Vec<Value>, Vec<Diagnostic>) {
        if self.sum.reply.aborted {
            return (self.sum, Vec::new(), Vec::new());
        }
        let any = |status| self.statuses.contains(&status);
        let skipped = self.statuses.iter().all(|status| *status == Status::Skipped);
        let changed = self.results.iter().filter_map(Value::as_dict).any(|result| is_set(result, "changed"));
        // Once `failed_when` has judged any item, only its verdicts count, and not the items that ended in an error.
        let mut verdicts =
            self.results.iter().filter_map(|result| result.as_dict()?.get("failed_when_result")).peekable();
        let is_forgiven = verdicts.peek().is_some() && !verdicts.any(Value::is_truthy);
        let mut sum = dict! { "results" => self.results, "skipped" => skipped, "changed" => changed };
        let message = match (any(Status::Failed), skipped) {
            (true, _) => "One or more items failed",
            (_, true) => "All items skipped",
            _ => "All items completed",
        };
        let fails = any(Status::Failed) && !is_forgiven;
        let says_failed =
            self.sum.reply.failure_ignored || any(Status::Failed) && self.step.engine.rules.forgiven_results_say_failed;
        sum.extend((fails || says_failed).then_some(("failed", true)));
        sum.extend(any(Status::Unreachable).then_some(("unreachable", true)));
        sum.insert("msg", message);
        self.sum.reply.failure_ignored = says_failed && !fails;
        self.sum.reply.result = sum;
        self.sum.ignored &= self.sum.reply.status().is_bad();
        let is_excused = self.unreachable_ignored || self.errors_ignored && self.sum.reply.status() == Status::Failed;
        self.sum.ignored |= is_excused && self.step.engine.rules.one_item_excuses_all;
        (self.sum, self.shown_results, self.problems)
    }
}
