//! The task debugger: a prompt between a task's result and its effects, at which the task can be changed and redone.
//!
//! It has Ansible's commands and names. Expressions are Jinja, which reads like the Python that Ansible's takes.

use std::sync::Arc;

use callsheet_config::keys;
use callsheet_events::{Event, Status};
use callsheet_inventory::HostId;
use callsheet_playbook::{Keyword, Task};
use callsheet_templar::{Error, Scope};
use callsheet_value::{Dict, Str, Trust, Value, dict, literal};
use parking_lot::Mutex;

use super::batch::Batch;
use super::halt::Halt;
use crate::VariableContext;
use crate::task::{Step, TaskResult, keyword};

const HELP: &str = "\
p EXPRESSION              print it; see task, task.args, task_vars, host, result._result, or any variable
task.args['KEY'] = VALUE  change an argument
del task.args['KEY']      remove an argument
task_vars['KEY'] = VALUE  change a variable, for this task only
explain VARIABLE          where it was defined, and what it was computed from
u, update_task            take the arguments as the playbook has them again
r, redo                   run the task again on this host
c, continue               go on with this result
q, quit                   end the run";

/// Hosts that go at their own pace share one terminal.
static PROMPT: Mutex<()> = Mutex::new(());

/// Which results open the prompt.
pub(super) struct Trigger {
    statuses: Vec<Status>,
    spares_ignored: bool,
}

pub(super) struct Debugger {
    trigger: Trigger,
    step: Step,
}

enum Choice {
    Continue,
    Redo,
}

impl Debugger {
    /// `None` if no result of this task could open the prompt.
    pub fn trigger(batch: &Batch, step: &Step, scope: &Scope) -> Option<Trigger> {
        let engine = &step.engine;
        let asked = keyword(scope, &step.task.context, Keyword::Debugger).ok().flatten();
        let mut statuses = match asked.as_ref().and_then(Value::as_str) {
            Some("never") => return None,
            Some("always") => vec![Status::Ok, Status::Changed, Status::Skipped, Status::Failed, Status::Unreachable],
            Some("on_failed") => vec![Status::Failed],
            Some("on_skipped") => vec![Status::Skipped],
            Some("on_unreachable") => vec![Status::Unreachable],
            _ => Vec::new(),
        };
        if batch.policy.debugs_failures {
            statuses.extend([Status::Failed, Status::Unreachable]);
        }
        if statuses.is_empty() || engine.options.offline.is_some() {
            return None;
        }
        let spares_ignored = !statuses.contains(&Status::Ok) && engine.config.flag(keys::TASK_DEBUGGER_IGNORE_ERRORS);
        Some(Trigger { statuses, spares_ignored })
    }

    pub fn new(trigger: Trigger, step: &mut Step) -> Self {
        step.keeps_result = true;
        Self { trigger, step: step.clone() }
    }

    fn wants(&self, report: &TaskResult) -> bool {
        let is_spared = self.trigger.spares_ignored && report.status == Status::Failed && report.ignored;
        let engine = &self.step.engine;
        self.trigger.statuses.contains(&report.status)
            && !(is_spared || engine.is_interrupted() || engine.has_recorder_stopped())
    }

    /// Prompts for as long as the host's result calls for it, and leaves the last result in `report`.
    pub fn offer(&self, host: HostId, report: &mut TaskResult) -> Result<(), Halt> {
        if !self.wants(report) {
            return Ok(());
        }
        let (_turn, mut step) = (PROMPT.lock(), self.step.clone());
        while self.wants(report) && matches!(self.converse(&mut step, host, report)?, Choice::Redo) {
            *report = step.run(host).map_err(Halt::Invalid)?;
            step.engine.emit(&Event::TaskEnded(&step.info));
        }
        Ok(())
    }

    fn converse(&self, step: &mut Step, host: HostId, report: &TaskResult) -> Result<Choice, Halt> {
        let (engine, name) = (&self.step.engine, self.step.layers.store.inventory.name(host));
        let title = format!("{}: {}", if step.info.handler { "HANDLER" } else { "TASK" }, step.info.name);
        let prompt = format!("[{name}] {title} (debug)> ").replace(char::is_control, " ");
        loop {
            let line = engine.console.ask(&prompt, true).ok_or(Halt::Interrupted)?;
            let (command, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
            let scope = names(step, host, report)?;
            let shown = match (command, rest.trim()) {
                ("q" | "quit", _) => return Err(Halt::Interrupted),
                ("c" | "continue", _) => return Ok(Choice::Continue),
                ("r" | "redo", _) => return Ok(Choice::Redo),
                ("h" | "help" | "?", _) => Ok(HELP.to_owned()),
                ("", _) => continue,
                ("u" | "update_task", _) => {
                    step.task = self.step.task.clone();
                    continue;
                }
                ("explain", variable) => engine
                    .explain(&VariableContext(step.layers.clone()), name, variable, true)
                    .map(|explanation| engine.console.describe(&explanation))
                    .map_err(Error::from),
                ("p" | "pprint", "task") => Ok(title.clone()),
                ("p" | "pprint", "host") => Ok(name.to_string()),
                ("p" | "pprint", expression) => printed(&scope, expression),
                _ => match assign(step, &scope, line.trim()) {
                    Ok(true) => continue,
                    Ok(false) => printed(&scope, &line),
                    Err(error) => Err(error),
                },
            };
            engine.emit(&Event::Said(shown.unwrap_or_else(|error| format!("***{}", error.message())).trim_end()));
        }
    }
}

/// The task's variables, with the debugger's own names on top.
fn names(step: &Step, host: HostId, report: &TaskResult) -> Result<Scope, Halt> {
    let target = step.target(host)?;
    // So that looking at an argument does not render it.
    let as_written = |dict: &Dict| Value::from(dict.clone()).with_trust(Trust::Unsafe);
    let task = dict! {
        "name" => step.info.name.as_str(),
        "action" => step.info.action.as_str(),
        "args" => as_written(&step.task.args),
        "vars" => as_written(&step.task.own_vars),
    };
    let result = as_written(&report.result.clone().unwrap_or_default());
    Ok(target.scope.with(dict! {
        "task" => task,
        "task_vars" => target.scope.as_value(),
        "host" => dict! { "name" => &target.name },
        "result" => dict! { "_result" => result },
    }))
}

fn evaluate(scope: &Scope, expression: &str) -> Result<Value, Error> {
    scope.evaluate(&Str::new(expression.trim(), Trust::Trusted, None))
}

fn printed(scope: &Scope, expression: &str) -> Result<String, Error> {
    Ok(evaluate(scope, &format!("({expression}) | pprint"))?.to_text())
}

/// Carries out an assignment or a `del`. False if the line is neither.
fn assign(step: &mut Step, scope: &Scope, line: &str) -> Result<bool, Error> {
    let deleted = line.strip_prefix("del").filter(|rest| rest.starts_with([' ', '(']));
    let (place, value) = match (deleted, line.split_once('=').filter(|(_, value)| !value.starts_with('='))) {
        (Some(place), _) => (place.trim_matches([' ', '(', ')']), None),
        (_, Some((place, value))) if place.trim_end().ends_with(']') || place.trim_end() == "task.args" => {
            // Text that is typed here is the author's, and so may be a template.
            let typed = literal::parse(value.trim(), Trust::Trusted);
            (place.trim_end(), Some(typed.map_or_else(|| evaluate(scope, value), Ok)?))
        }
        _ => return Ok(false),
    };
    let (holder, key) = place.strip_suffix(']').and_then(|place| place.split_once('[')).unwrap_or((place, "none"));
    let mut args = step.task.args.clone();
    let key = evaluate(scope, key)?;
    // Classic Ansible shows a command's `cmd` under this name, so that is what its users assign to.
    if holder == "task.args" && key.as_str() == Some("_raw_params") {
        args.remove("cmd");
    }
    match (holder, key, value) {
        ("task.args", Value::None, Some(Value::Dict(all))) => args = all,
        ("task.args", key @ Value::Str(_), Some(value)) => _ = args.insert(key, value),
        ("task.args", key @ Value::Str(_), None) => _ = args.remove_any(&key),
        ("task_vars", key @ Value::Str(_), Some(value)) => _ = step.assigned.insert(key, value),
        _ => return Err(Error::new("only task.args['KEY'] and task_vars['KEY'] can be changed; see `help`")),
    }
    step.task = Arc::new(Task { args, ..Task::clone(&step.task) });
    Ok(true)
}
