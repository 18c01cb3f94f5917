//! A task's way through its items on one host, to a report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callsheet_events::{Delegate, Event, Outcome, Status};
use callsheet_inventory::HostId;
use callsheet_playbook::Keyword;
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, ErrorKind, Scope};
use callsheet_value::{Dict, Str, Trust, Value, dict};

use super::connection::TargetHost;
use super::items::Items;
use super::looping::Looping;
use super::reply::is_set;
use super::resolve::{first_false_condition, first_false_condition_near, skipped};
use super::step::keyword;
use super::{Call, Effect, Plan, Reply, Step, TaskResult, flag};

const HIDDEN: &str = "the output has been hidden due to the fact that 'no_log: true' was specified for this result";

const UNDEFINED_OPTION: &str = "The task includes an option with an undefined variable. The error was: ";

/// How far an item got before anything was changed.
pub(super) enum Prepared<'a> {
    Done(Reply),
    Ready(Box<Call<'a>>, Plan),
}

/// What is known once an item has ended.
pub(super) struct ItemResult {
    pub reply: Reply,
    pub delegate: Option<Delegate>,
    pub hidden: bool,
    pub ignored: bool,
    pub notify: Vec<String>,
}

impl Step {
    pub fn target(&self, host: HostId) -> Result<TargetHost, Diagnostic> {
        let store = &self.layers.store;
        let variables = Arc::new(self.layers.variables(&self.engine, Some(store.host(host)))?);
        let name = store.inventory.name(host).clone();
        let scope =
            self.layers.scope(&self.engine, variables.clone()).for_task(name.clone(), self.written_name.clone());
        let scope = if self.assigned.is_empty() { scope } else { scope.with(self.assigned.clone()) };
        Ok(TargetHost { name, item: None, variables, scope, overlay: self.assigned.clone(), held: Arc::default() })
    }

    pub fn run(&self, host: HostId) -> Result<TaskResult, Diagnostic> {
        let began = Instant::now();
        let own = self.target(host)?;
        self.engine.emit(&Event::HostStarted { task: &self.info, host: &own.name });
        let scope = own.scope.clone();
        let (ended, looped) =
            match self.task.looping.as_ref().map(|control| (control, Items::new(self, control, &scope))) {
                None => (self.finish(self.prepare(host, own), &scope), None),
                Some((control, Ok(items))) if !items.values.is_empty() => {
                    let (ended, shown, problems) = Looping::new(self, control, host, own, items).run();
                    let looped = (!ended.reply.aborted).then_some((shown, problems));
                    (ended, looped)
                }
                Some((_, items)) => {
                    let reply = match (items, first_false_condition(&scope, &self.task.context.when)) {
                        (Ok(_), _) => self.without_items(),
                        // `when: x is defined` guards `loop: "{{ x }}"`.
                        (Err(error), Ok(Some(condition))) if error.is_undefined() => self.skipped(condition, &scope),
                        (Err(error), _) => self.aborted(error),
                    };
                    (self.finish(Prepared::Done(reply), &scope), None)
                }
            };
        let report = self.report(host, &scope, ended, looped, began.elapsed());
        self.note_end(host, &report);
        Ok(report)
    }

    fn report(
        &self,
        host: HostId,
        scope: &Scope,
        mut ended: ItemResult,
        looped: Option<(Vec<Value>, Vec<Diagnostic>)>,
        elapsed: Duration,
    ) -> TaskResult {
        let registered = self.registered(scope, &ended.reply.result).unwrap_or_else(|error| {
            ended.reply = self.aborted(error);
            Dict::new()
        });
        let ItemResult { mut reply, delegate, hidden, ignored, notify } = ended;
        let mut outcome =
            Outcome { delegate, ignored, elapsed, looped: looped.is_some(), ..self.outcome(host, &reply, hidden) };
        let mut problems = Vec::from_iter(reply.problem.take().filter(|_| !hidden));
        if let Some((shown, of_items)) = looped {
            // An action that hides its own items does not hide their sum.
            let stands_alone =
                hidden && self.engine.rules.hidden_loops_show_their_sum && self.hides(scope).unwrap_or(true);
            outcome.result.extend((!stands_alone).then_some(("results", shown)));
            outcome.looped = !stands_alone;
            problems = of_items;
        }
        if outcome.status == Status::Failed && problems.is_empty() {
            problems.extend(crate::actions::misplaced_keyword(&self.task));
        }
        let ends_run = outcome.status == Status::Changed
            && self.handlers.as_ref().is_some_and(|known| !notify.iter().all(|name| known.contains(name)));
        if !ends_run && !self.engine.is_interrupted() && !self.is_held(&outcome.host) {
            self.engine.emit(&Event::Finished(&outcome));
        }
        let Outcome { status, .. } = outcome;
        if !matches!(status, Status::Ok | Status::Changed) {
            reply
                .effects
                .retain(|effect| status == Status::Failed && ignored && matches!(effect, Effect::Include { .. }));
        }
        let changed = is_set(&reply.result, "changed");
        TaskResult {
            status,
            changed,
            ignored,
            result: (status.is_bad() || self.keeps_result).then_some(reply.result),
            registered,
            effects: reply.effects,
            notify,
            problems,
        }
    }

    pub fn outcome(&self, host: HostId, reply: &Reply, hidden: bool) -> Outcome {
        let mut result = reply.result.clone();
        if hidden {
            let kept =
                result.iter().filter(|(key, _)| matches!(key.as_str(), Some("attempts" | "changed" | "retries")));
            result = dict! { "censored" => HIDDEN }.merged(&kept.collect(), false);
        } else if self.info.is_builtin("debug") && !self.engine.rules.debug_shows_loop_var {
            result.remove("ansible_loop_var");
        }
        let name = self.layers.store.inventory.name(host);
        Outcome {
            shown: reply.shown && !hidden,
            diffed: reply.diffed,
            ..Outcome::new(&self.info, name, reply.status(), result)
        }
    }

    pub(crate) fn aborted(&self, error: Error) -> Reply {
        // Ansible has no error of its own for this, and reports Python's.
        let exception =
            (error.kind() == ErrorKind::ZeroDivision).then(|| format!("ZeroDivisionError: {}", error.message()));
        let mut reply = Reply::explained(error.at(self.task.span).into_diagnostic());
        reply.ends_loop = self.engine.rules.errors_end_loops && exception.is_none();
        reply.result.extend(exception.map(|exception| ("exception", exception)));
        reply.result.extend(self.engine.rules.errors_say_unchanged.then_some(("changed", false)));
        reply.aborted = true;
        reply
    }

    pub(super) fn prepare(&self, host: HostId, own: TargetHost) -> Prepared<'_> {
        let call = match first_false_condition_near(&own.scope, &self.task.context.when, self.task.span) {
            Ok(Some(condition)) => return Prepared::Done(self.skipped(condition, &own.scope)),
            Ok(None) => self.call(host, own),
            Err(error) => return Prepared::Done(self.aborted(error)),
        };
        match call {
            Ok(call) => {
                let plan = call.plan();
                Prepared::Ready(Box::new(call), plan)
            }
            Err(error) => {
                let is_undefined = error.is_undefined();
                let message = format!("{UNDEFINED_OPTION}{}", error.message());
                let mut reply = self.aborted(error);
                if is_undefined {
                    reply.result.insert("msg", Str::new(message, Trust::Unsafe, None));
                }
                Prepared::Done(reply)
            }
        }
    }

    pub(super) fn finish(&self, prepared: Prepared<'_>, scope: &Scope) -> ItemResult {
        match prepared {
            Prepared::Done(reply) => {
                let delegate = if reply.aborted { self.named_delegate(scope) } else { None };
                self.ended(reply, delegate, scope)
            }
            Prepared::Ready(call, plan) => self.finish_call(&call, plan, scope),
        }
    }

    pub(super) fn finish_call(&self, call: &Call<'_>, plan: Plan, scope: &Scope) -> ItemResult {
        let mut reply = call.attempts(plan).unwrap_or_else(|error| self.aborted(error));
        let changed = call.add_owed_change(&mut reply);
        let mut delegate = call.delegate.clone();
        // Ansible knows a delegate's address only once it has a result.
        delegate.iter_mut().filter(|_| reply.aborted).for_each(|delegate| delegate.address = None);
        let ended = self.ended(reply, delegate, scope);
        call.note_verdict(&ended, changed);
        call.note_if_unchanged(&ended.reply, changed);
        ended
    }

    fn skipped(&self, condition: &Value, scope: &Scope) -> Reply {
        match self.delegate_name(scope) {
            Err(error) if self.engine.rules.delegate_precedes_when || !error.is_undefined() => self.aborted(error),
            _ => skipped(condition).into(),
        }
    }

    fn without_items(&self) -> Reply {
        let reason = "No items in the list";
        let mut result =
            dict! { "changed" => false, "skipped" => true, "skipped_reason" => reason, "results" => Vec::new() };
        result.extend(self.engine.rules.empty_loops_have_skip_reason.then_some(("skip_reason", reason)));
        result.into()
    }

    /// A task that fails before it has a call still says where it would have run.
    fn named_delegate(&self, scope: &Scope) -> Option<Delegate> {
        let as_written = || self.task.context.values(Keyword::DelegateTo).next()?.as_text().cloned();
        let name = match self.delegate_name(scope) {
            Err(_) if self.engine.rules.delegate_precedes_when => as_written()?,
            name => name.ok()??,
        };
        Some(Delegate::named(name))
    }

    fn notifications(&self, scope: &Scope) -> Result<Vec<String>, Error> {
        Ok(match keyword(scope, &self.task.context, Keyword::Notify)? {
            Some(Value::List(names)) => {
                names.iter().filter(|name| !matches!(name, Value::Omit)).map(Value::to_text).collect()
            }
            name => Vec::from_iter(name.map(|name| name.to_text())),
        })
    }

    /// What a change would notify, and the titles of the handlers that it means.
    pub(super) fn would_notify(&self, scope: &Scope) -> (Vec<String>, Vec<String>) {
        let Some(titles) = &self.handler_titles else { return Default::default() };
        let notifications = self.notifications(scope).unwrap_or_default();
        let handlers = notifications.iter().filter_map(|name| titles.get(name)).flatten().cloned().collect();
        (notifications, handlers)
    }

    /// Whether a result only stands in for an operation that a stopping resume has held back.
    pub(super) fn is_held(&self, host: &Str) -> bool {
        self.engine.recorder().is_some_and(|recorder| recorder.has_held(host))
    }

    /// Renders the keywords that matter only once the result is known.
    pub(super) fn ended(&self, mut reply: Reply, delegate: Option<Delegate>, scope: &Scope) -> ItemResult {
        let context = &self.task.context;
        let mut notify = Vec::new();
        let is_too_late = self.engine.rules.inventory_changes_are_late
            && self.task.changed_when.is_empty()
            && self.task.looping.is_none()
            && reply.effects.iter().any(|effect| matches!(effect, Effect::AddHost { .. } | Effect::Join { .. }));
        // If any item of a loop changes, every item that ran notifies.
        if reply.status() == Status::Changed && !is_too_late
            || reply.status() == Status::Ok && self.task.looping.is_some()
        {
            match self.notifications(scope) {
                Ok(names) => notify = names,
                Err(error) => reply = self.aborted(error),
            }
        }
        let excuse = match reply.status() {
            Status::Failed => Some(Keyword::IgnoreErrors),
            Status::Unreachable => Some(Keyword::IgnoreUnreachable),
            _ => None,
        };
        // Offline, a task fails for what cannot be known, and the tasks after it are still of interest.
        let ignored = excuse.is_some_and(|excuse| {
            self.engine.options.offline.is_some()
                || flag(scope, context, excuse).map_or(self.engine.rules.fatal_is_not_rendered, |it| it == Some(true))
        });
        ItemResult { hidden: reply.hidden || self.hides(scope).unwrap_or(true), reply, delegate, ignored, notify }
    }
}
