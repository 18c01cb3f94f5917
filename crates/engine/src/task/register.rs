//! What `register` makes of a result, and `_task`, through which a task reads its own.

use callsheet_events::NO_TRACEBACK;
use callsheet_playbook::Task;
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Trust, Undefined, Value, dict};

use super::Step;
use super::reply::is_set;
use crate::actions::ActionSpec;
use crate::offline;
use crate::rules::Rules;

/// Whether a task may read `_task`. It is made only then, since in a loop it holds every earlier item.
pub(super) fn reads_own_result(task: &Task, rules: &Rules) -> bool {
    fn names_it(value: &Value) -> bool {
        match value {
            Value::Str(text) => text.match_indices("_task").any(|(at, name)| {
                let ends_a_longer_name = text[..at].ends_with(|letter: char| letter.is_alphanumeric() || letter == '_');
                !ends_a_longer_name && text[at + name.len()..].starts_with(['.', '['])
            }),
            Value::List(items) => items.iter().any(names_it),
            Value::Dict(members) => members.values().any(names_it),
            _ => false,
        }
    }
    let break_when = task.looping.iter().flat_map(|looping| &looping.break_when);
    let conditions = [&task.context.when[..], &task.changed_when, &task.failed_when, &task.until];
    let variables = task.context.vars.iter().chain([&task.args]).flat_map(Dict::values);
    matches!(task.register, Some(Value::Dict(_)))
        || rules.tasks_read_own_results
            && conditions.into_iter().flatten().chain(break_when).chain(variables).any(names_it)
}

impl Step {
    /// The variables that a finished task leaves.
    pub(super) fn registered(&self, scope: &Scope, result: &Dict) -> Result<Dict, Error> {
        let Some(register) = &self.task.register else { return Ok(Dict::new()) };
        if let Some(unknown) = self.unknown(result) {
            return Ok(unknown);
        }
        let result = self.as_variable(scope, result);
        let Value::Dict(projections) = register else { return Ok(dict! { register => result }) };
        let items =
            result.as_dict().and_then(|sum| sum.get("results")?.as_list()).filter(|_| self.task.looping.is_some());
        let last = items.and_then(<[Value]>::last);
        let own =
            dict! { "result" => last.unwrap_or(&result), "loop_result" => &result, "polymorphic_result" => &result };
        let templates = as_templates(projections);
        let mut variables = templates.clone();
        variables.insert("_task", own);
        variables.extend(last.and_then(Value::as_dict).and_then(|last| {
            let name = last.get("ansible_loop_var")?;
            Some((name, last.get_any(name)?))
        }));
        let scope = scope.with(variables);
        templates.iter().map(|(name, template)| Ok((name, scope.render(template)?))).collect()
    }

    /// The variables that a running task's conditions and later items see, after one result.
    pub(super) fn registered_so_far(&self, scope: &Scope, result: &Dict) -> Result<Dict, Error> {
        if self.task.register.is_none() && !self.reads_own_result {
            return Ok(Dict::new());
        }
        if let Some(unknown) = self.unknown(result) {
            return Ok(unknown);
        }
        let result = self.as_variable(scope, result);
        let mut variables = match &self.task.register {
            Some(Value::Dict(projections)) => as_templates(projections),
            name => name.iter().map(|name| (name, &result)).collect(),
        };
        if self.reads_own_result {
            let so_far = if self.task.looping.is_some() { loop_so_far(scope, &result)? } else { result.clone() };
            let empty = dict! { "warnings" => Vec::new(), "deprecations" => Vec::new() };
            let result = empty.merged(result.as_dict().unwrap_or(&empty), false);
            let own = dict! { "result" => result, "loop_result" => &so_far, "polymorphic_result" => &so_far };
            variables.insert("_task", own);
        }
        Ok(variables)
    }

    /// The variable came with `_task`, in 2.21.
    pub(super) fn injects_invocation(&self, scope: &Scope) -> bool {
        let named = || scope.variable("ansible_inject_invocation").ok()??.as_bool_like();
        let named = self.engine.rules.tasks_read_own_results.then(named).flatten();
        named.unwrap_or(self.engine.defaults.injects_invocation)
    }

    /// Where no host is asked, what would be registered is undefined.
    fn unknown(&self, result: &Dict) -> Option<Dict> {
        let register = self.task.register.as_ref().filter(|_| self.engine.options.offline.is_some())?;
        let unknown = |name: &Value| {
            (name.clone(), Undefined::because(format!("`{name}` is the result of a task that was not run")))
        };
        offline::is_unknown(result).then(|| match register {
            Value::Dict(names) => names.keys().map(unknown).collect(),
            name => Dict::from_iter([unknown(name)]),
        })
    }

    fn as_variable(&self, scope: &Scope, result: &Dict) -> Value {
        let mut result = result.without_tuples();
        if result.contains("invocation") && !self.injects_invocation(scope) {
            result.remove("invocation");
        }
        if self.engine.rules.results_always_say_failed {
            say_failed(&mut result, self.task.looping.is_some());
        }
        if self.engine.rules.failures_have_exception {
            add_exceptions(&mut result, self.task.looping.is_some());
        }
        let keeps_trust = self.task.resolved.as_deref().is_some_and(|action| ActionSpec::of(action).sets_variables);
        if keeps_trust { result.into() } else { Value::from(result).with_trust(Trust::Unsafe) }
    }
}

/// As variables that are computed when read, so that they may name each other in any order.
fn as_templates(projections: &Dict) -> Dict {
    let template = |expression: &Value| match expression {
        Value::Str(text) => text.derive(format!("{{{{ {text} }}}}")).into(),
        other => other.clone(),
    };
    projections.iter().map(|(name, expression)| (name, template(expression))).collect()
}

/// The sum of a loop's earlier items, which `scope` holds, and of one more.
fn loop_so_far(scope: &Scope, latest: &Value) -> Result<Value, Error> {
    let own = scope.variable("_task")?;
    let earlier = own.as_ref().and_then(|own| own.as_dict()?.get("loop_result")?.as_dict()?.get("results")?.as_list());
    let results: Vec<_> = earlier.unwrap_or_default().iter().chain([latest]).cloned().collect();
    let any = |key| results.iter().filter_map(Value::as_dict).any(|result| is_set(result, key));
    Ok(dict! { "changed" => any("changed"), "failed" => any("failed"), "results" => results }.into())
}

/// Gives a result, and its items, the keys that ansible-core 2.21 registers.
fn say_failed(result: &mut Dict, is_loop: bool) {
    let complete = |result: &mut Dict, has_exception: bool| {
        if !result.contains("failed") {
            result.insert("failed", false);
        } else if has_exception && is_set(result, "failed") && !result.contains("exception") {
            result.insert("exception", NO_TRACEBACK);
        }
    };
    complete(result, !is_loop);
    let Some(items) = result.get("results").and_then(Value::as_list).filter(|_| is_loop) else { return };
    let with_failed = |item: &Value| match item.as_dict() {
        Some(item) => {
            let mut item = item.clone();
            complete(&mut item, true);
            item.into()
        }
        _ => item.clone(),
    };
    let items = Value::list(items.iter().map(with_failed));
    result.insert("results", items);
    if !is_set(result, "skipped") {
        result.remove("skipped");
    }
}

/// Gives a failure, or a loop's failed items, the key that holds a traceback if one was asked for.
pub(crate) fn add_exceptions(result: &mut Dict, is_loop: bool) {
    if !is_set(result, "failed") {
        return;
    }
    if !is_loop && !result.contains("exception") {
        result.insert("exception", NO_TRACEBACK);
    }
    if let Some(items) = result.get("results").and_then(Value::as_list).filter(|_| is_loop) {
        let with_exception = |item: &Value| {
            let Some(mut item) = item.as_dict().cloned() else { return item.clone() };
            add_exceptions(&mut item, false);
            item.into()
        };
        let items = Value::list(items.iter().map(with_exception));
        result.insert("results", items);
    }
}
