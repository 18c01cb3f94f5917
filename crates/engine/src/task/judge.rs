//! From a reply to a verdict: `changed_when`, `failed_when`, `until`, and the facts that it brings.

use callsheet_config::keys;
use callsheet_events::{Event, NO_TRACEBACK};
use callsheet_inventory::HostId;
use callsheet_source::Diagnostic;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Str, Trust, Value};

use super::reply::is_set;
use super::resolve::first_false_condition;
use super::{Call, Effect, Plan, Reply, Step, number};
use crate::actions;
use crate::vars::Facts;

impl Step {
    /// Adds the variables that effects will give the task's own host, for its conditions and later items.
    pub(super) fn add_own_effects(&self, own: HostId, effects: &[Effect], seen: &mut Dict) {
        for effect in effects {
            match effect {
                Effect::Set { host: None, values } | Effect::Load { host: None, values } => seen.extend(values.iter()),
                Effect::Facts { host: None, facts } => {
                    let before = seen.get("ansible_facts").and_then(Value::as_dict).cloned();
                    let before = before.unwrap_or_else(|| self.layers.store.runtime_vars(own).facts.namespaced.clone());
                    seen.extend(facts.injected.iter());
                    seen.insert("ansible_facts", before.merged(&facts.namespaced, false));
                }
                _ => {}
            }
        }
    }
}

impl Call<'_> {
    /// Whether the task may run more than once.
    pub(super) fn repeats(&self) -> bool {
        !self.task().until.is_empty() || self.task().retries.is_some()
    }

    pub(super) fn plan(&self) -> Plan {
        actions::plan(self).unwrap_or_else(|error| self.failure(error).into())
    }

    /// What becomes of an error that an action met on the controller.
    pub(super) fn failure(&self, error: Error) -> Reply {
        if self.has_broken_keywords() {
            self.step.aborted(error)
        } else if self.spec.sends_files && self.engine().rules.transfer_errors_are_results {
            self.failed_result(error)
        } else {
            self.refusal(error)
        }
    }

    /// A failure in which `failed_when` and `until` have a say.
    pub(crate) fn failed_result(&self, error: Error) -> Reply {
        Reply::explained(error.at(self.task().span).into_diagnostic())
    }

    /// A failure in which they have none. A loop goes on to its next item.
    pub(crate) fn refusal(&self, error: Error) -> Reply {
        let mut reply = Reply { aborted: true, ..self.failed_result(error) };
        reply.result.insert("changed", false);
        reply
    }

    /// Acts and judges, as often as `until` and `retries` ask.
    pub(super) fn attempts(&self, mut plan: Plan) -> Result<Reply, Error> {
        let task = self.task();
        let retries = number(&self.scope, "retries", task.retries.as_ref())?.map(|retries| retries.max(0.0) as u32);
        let retries = retries.unwrap_or(if task.until.is_empty() { 0 } else { 3 });
        let mut attempt = 1;
        loop {
            let mut reply = self.carry_out(plan).unwrap_or_else(|error| self.failure(error));
            if retries > 0 && !reply.aborted {
                reply.result.insert("attempts", attempt);
            }
            self.judge(&mut reply)?;
            if self.loses_facts {
                reply
                    .effects
                    .retain(|it| !matches!(it, Effect::Set { .. } | Effect::Load { .. } | Effect::Facts { .. }));
            }
            if retries == 0
                || reply.aborted
                || reply.is_assumed
                || self.engine().options.offline.is_some()
                || self.engine().is_interrupted()
            {
                return Ok(reply);
            }
            let done = if task.until.is_empty() {
                !reply.is_failed()
            } else {
                first_false_condition(&self.seeing(&reply)?, &task.until)?.is_none()
            };
            if done {
                return Ok(reply);
            }
            if attempt > retries {
                reply.result.insert("attempts", retries);
                let failure_ignored = !task.failed_when.is_empty() && !reply.is_failed();
                if !failure_ignored || self.engine().rules.forgiven_results_say_failed {
                    reply.result.insert("failed", true);
                    reply.failure_ignored = failure_ignored;
                }
                return Ok(reply);
            }
            let reported = attempt + u32::from(self.engine().rules.retries_count_ahead);
            reply.result.extend([("attempts", reported), ("retries", retries + 1)]);
            self.engine().emit(&Event::Retrying { outcome: &self.outcome(&reply), left: retries + 1 - reported });
            let delay = number(&self.scope, "delay", task.delay.as_ref())?.unwrap_or(5.0);
            self.delay(if delay < 0.0 { 1.0 } else { delay });
            attempt += 1;
            plan = self.plan();
        }
    }

    pub(super) fn judge(&self, reply: &mut Reply) -> Result<(), Error> {
        reply.secrets.iter().for_each(|secret| self.engine().project.loader.keyring().withhold(secret));
        if reply.aborted || is_set(&reply.result, "unreachable") {
            reply.aborted = true;
            return Ok(());
        }
        self.pass_on_warnings(&reply.result);
        self.forget_delegates_interpreter(&mut reply.result);
        reply.diffed = self.mode.diff;
        if self.shows_invocation() && !reply.result.contains("invocation") {
            reply.result.extend(self.invocation().map(|invocation| ("invocation", invocation)));
        }
        if !reply.result.contains("failed") {
            let code = reply.result.get("rc");
            reply.result.insert("failed", code.is_some_and(|code| *code != 0.into() && code.as_str() != Some("0")));
        }
        if !reply.result.contains("changed") {
            reply.result.insert("changed", false);
        }
        if let Some(Value::Dict(facts)) = reply.result.get("ansible_facts").filter(|_| self.spec.reaches_host()) {
            let facts = Facts::of(facts.clone(), self.step.layers.store.inject);
            reply.effects.push(Effect::Facts { host: self.facts_for, facts });
        }
        if is_set(&reply.result, "skipped") || reply.is_assumed {
            return Ok(());
        }
        for (conditions, key, record) in [
            (&self.task().changed_when, "changed", "changed_when_result"),
            (&self.task().failed_when, "failed", "failed_when_result"),
        ] {
            if conditions.is_empty() {
                continue;
            }
            let verdict = first_false_condition(&self.seeing(reply)?, conditions).map(|unmet| unmet.is_none());
            // The condition's verdict replaces the module's own failure.
            if self.engine().rules.failures_have_exception && reply.is_failed() && (key == "failed" || verdict.is_err())
            {
                let own = reply.result.remove("exception").unwrap_or_else(|| NO_TRACEBACK.into());
                reply.result.insert(format!("{key}_when_suppressed_exception"), own);
            }
            match verdict {
                Ok(holds) => {
                    reply.result.insert(key, holds);
                    let is_recorded = key == "failed" || self.engine().rules.records_all_verdicts;
                    reply.result.extend(is_recorded.then_some((record, holds)));
                    reply.problem.take_if(|_| key == "failed" && !holds);
                }
                Err(error) => {
                    reply.result.insert("failed", true);
                    reply.result.insert(record, Str::new(error.message(), Trust::Unsafe, None));
                    reply.problem = Some(error.into_diagnostic());
                    break;
                }
            }
        }
        Ok(())
    }

    /// The scope with what a reply sets, as its own conditions see it.
    fn seeing(&self, reply: &Reply) -> Result<Scope, Error> {
        let mut seen = Dict::new();
        self.step.add_own_effects(self.host, &reply.effects, &mut seen);
        let scope = self.scope.with(seen);
        Ok(scope.with(self.step.registered_so_far(&scope, &reply.result)?))
    }

    fn pass_on_warnings(&self, result: &Dict) {
        let is_shown = |_: &_| !self.mode.no_log && self.engine().config.flag(keys::ACTION_WARNINGS);
        let listed = |key| result.get(key).and_then(Value::as_list).filter(is_shown).unwrap_or_default();
        let text = |entry: &Value| entry.as_dict().and_then(|entry| entry.get("msg")).unwrap_or(entry).to_text();
        listed("warnings").iter().for_each(|warning| self.engine().warn(Diagnostic::new(text(warning))));
        listed("deprecations").iter().for_each(|deprecation| self.engine().deprecate(&text(deprecation)));
    }
}
