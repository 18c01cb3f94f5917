//! Runs one instruction for the hosts that have reached it.

use std::sync::Arc;

use callsheet_config::keys;
use callsheet_events::Event;
use callsheet_playbook::{Keyword, Task, is_identifier};
use callsheet_source::Diagnostic;
use callsheet_templar::Scope;
use callsheet_value::Value;

use super::batch::{Batch, HostIndex};
use super::commit::{self, HostOutcomes, TaskPolicy};
use super::debugger::Debugger;
use super::halt::Halt;
use super::program::Instruction;
use super::{include, meta, recording};
use crate::Engine;
use crate::actions::bypasses_host_loop;
use crate::pool::Semaphore;
use crate::slots::SLOT_COUNT;
use crate::task::{Step, TaskResult, counts_as_true, flag, keyword, number};

/// `hosts` are in the batch's order.
pub(super) fn run(batch: &Batch, instruction: &Instruction, hosts: &[HostIndex]) -> Result<HostOutcomes, Halt> {
    let engine = &batch.engine;
    if engine.is_interrupted() {
        return Err(Halt::Interrupted);
    }
    if engine.console.is_gone() {
        return Err(Diagnostic::new("standard output was closed, so no further task was started").into());
    }
    let mut state = batch.state.lock();
    let hosts: Vec<_> = hosts.iter().copied().filter(|host| !state.repeats_role(*host, instruction)).collect();
    let task = match instruction {
        _ if hosts.is_empty() => return Ok(HostOutcomes::default()),
        Instruction::Task(task) => task,
        Instruction::Handler(index, task) => {
            hosts.iter().for_each(|host| state.forget_notified(*host, *index));
            recording::start_handler(batch, &mut state, task, &hosts);
            task
        }
        Instruction::Flush { ends_play } => {
            for &host in &hosts {
                if *ends_play {
                    recording::notify_pending(batch, &mut state, host, None);
                }
                state.flush(batch, host);
            }
            return Ok(HostOutcomes::uneventful());
        }
        Instruction::RoleEnd(role) => {
            for &host in &hosts {
                state.hosts[host].roles.entry(role.key.clone()).and_modify(|ended| *ended = true);
            }
            return Ok(HostOutcomes::uneventful());
        }
    };
    drop(state);
    let handler = if let Instruction::Handler(index, _) = instruction { Some(*index) } else { None };
    run_task(batch, task, handler, &hosts)
}

fn run_task(
    batch: &Batch,
    task: &Arc<Task>,
    handler: Option<usize>,
    hosts: &[HostIndex],
) -> Result<HostOutcomes, Halt> {
    let (engine, variables, first) = (&batch.engine, batch.variables(), batch.ids[hosts[0]]);
    let tags = engine.tags(&variables, &task.context)?;
    let (mut step, scope) = Step::new(engine, variables, task, tags, first).map_err(Halt::Invalid)?;
    // One host stands for all, so that the cost does not grow with their number.
    if batch.is_lockstep() || hosts[0] == 0 {
        engine.warn_of_reserved(&step.target(first)?.variables);
    }
    if task.native() == Some("meta") {
        drop(scope);
        meta::run(batch, step, hosts)?;
        return Ok(HostOutcomes::uneventful());
    }
    if !is_confirmed(engine, &step.info.name) {
        return Ok(HostOutcomes::default());
    }
    check_register(task)?;
    let policy = policy(batch, &step, &scope)?;
    let trigger = Debugger::trigger(batch, &step, &scope);
    drop(scope);
    if task.context.values(Keyword::Notify).next().is_some() && engine.config.flag(keys::ERROR_ON_MISSING_HANDLER) {
        step.handlers = Some(batch.known_handlers());
    }
    if let Some(handler) = handler.filter(|_| policy.once) {
        let mut state = batch.state.lock();
        (0..batch.ids.len()).for_each(|host| state.forget_notified(host, handler));
    }
    let runners = if policy.once { std::slice::from_ref(recording::runner(batch, task, hosts)) } else { hosts };
    let at_once = policy.throttle.min(if batch.is_lockstep() { runners.len() } else { batch.ids.len() });
    step.needs_slots = engine.slots.is_some() && at_once > SLOT_COUNT;
    recording::prepare(batch, &mut step, hosts[0], policy.once);
    step.is_whole_handler = handler.is_some() && !super::handlers::is_include(task);
    let (info, may_notify) = (step.info.clone(), step.handler_titles.is_some());
    tracing::debug!(task = info.name, hosts = runners.len(), needs_slots = step.needs_slots, "starting a task");
    engine.emit(&Event::TaskStarted { task: &info, hosts: runners.len() });
    let debugger = trigger.map(|trigger| Debugger::new(trigger, &mut step));
    let mut reports = run_on_hosts(batch, step, runners, policy.throttle)?;
    engine.emit(&Event::TaskEnded(&info));
    if let Some(debugger) = debugger {
        runners.iter().zip(&mut reports).try_for_each(|(host, report)| debugger.offer(batch.ids[*host], report))?;
    }
    if engine.is_interrupted() {
        return Err(Halt::Interrupted);
    }
    recording::check_stop(engine, true)?;
    let (mut outcomes, wanted) = commit::results(batch, task, &info, policy, runners, reports)?;
    if may_notify {
        let state = &mut *batch.state.lock();
        runners.iter().for_each(|host| recording::notify_pending(batch, state, *host, Some(task)));
    }
    if handler.is_some() && policy.once && outcomes.failed.is_empty() && outcomes.unreachable.is_empty() {
        batch.note_handler_ran(task, (0..batch.ids.len()).filter(|host| *host != runners[0]));
    }
    include::load(batch, task, &info, wanted, &mut outcomes)?;
    if policy.is_fatal_for_all && !(outcomes.failed.is_empty() && outcomes.unreachable.is_empty()) {
        commit::fail_the_others(batch, task, &outcomes);
    }
    Ok(outcomes)
}

fn policy(batch: &Batch, step: &Step, scope: &Scope) -> Result<TaskPolicy, Diagnostic> {
    let (engine, task, context) = (&step.engine, &step.task, &step.task.context);
    let bypasses = task.resolved.as_deref().is_some_and(bypasses_host_loop);
    let run_once = flag(scope, context, Keyword::RunOnce)? == Some(true);
    let once = bypasses || counts_as_true(engine, scope, context, Keyword::RunOnce)? == Some(true);
    let fatal = counts_as_true(engine, scope, context, Keyword::AnyErrorsFatal)?
        .unwrap_or_else(|| engine.config.flag(keys::ANY_ERRORS_FATAL));
    let throttle = number(scope, "throttle", keyword(scope, context, Keyword::Throttle)?.as_ref())?;
    let throttle = throttle.filter(|it| *it >= 1.0).map_or(engine.width, |it| engine.width.min(it as usize));
    if batch.is_lockstep() {
        // It is `ignore_errors`, and not `ignore_unreachable`, that keeps an unreachable host from being fatal.
        let ignores_errors = engine.options.offline.is_some()
            || match engine.rules.fatal_is_not_rendered {
                true => context.values(Keyword::IgnoreErrors).next().is_some_and(Value::is_truthy),
                false => flag(scope, context, Keyword::IgnoreErrors).is_ok_and(|on| on == Some(true)),
            };
        return Ok(TaskPolicy { once, run_once, is_fatal_for_all: (fatal || once) && !ignores_errors, throttle });
    }
    if bypasses {
        let action = &task.action;
        let error =
            format!("The '{action}' module bypasses the host loop, which is not supported in the free strategy");
        return Err(Diagnostic::new(error).at(task.span).hint("move it to a play with the linear strategy"));
    }
    for keyword in [run_once.then_some("run_once"), fatal.then_some("any_errors_fatal")].into_iter().flatten() {
        let warning = format!("Using {keyword} with the free strategy is not supported; each host runs on its own");
        engine.warn(Diagnostic::new(warning).at(task.span));
    }
    Ok(TaskPolicy { once: false, run_once: false, is_fatal_for_all: false, throttle })
}

/// The step is gone afterwards, so that effects need copy nothing.
fn run_on_hosts(batch: &Batch, step: Step, hosts: &[HostIndex], limit: usize) -> Result<Vec<TaskResult>, Halt> {
    let engine = &batch.engine;
    let ids: Vec<_> = hosts.iter().map(|host| batch.ids[*host]).collect();
    if !batch.is_lockstep() {
        let run = || batch.in_flight.pass(|| step.run(ids[0]).map_err(Halt::Invalid));
        if limit == engine.width {
            return Ok(vec![run()?]);
        }
        let throttle = batch
            .state
            .lock()
            .throttles
            .entry(step.task.span)
            .or_insert_with(|| Arc::new(Semaphore::new(limit)))
            .clone();
        return Ok(vec![throttle.pass(run)?]);
    }
    let reports = engine.pool.map(ids.len(), limit, move |index| match step.engine.is_interrupted() {
        true => Err(Halt::Interrupted),
        false => step.run(ids[index]).map_err(Halt::Invalid),
    });
    reports.into_iter().collect()
}

/// Asks, under `--step`.
fn is_confirmed(engine: &Engine, name: &str) -> bool {
    if !engine.options.step || engine.has_recorder_stopped() || !engine.run_state.lock().stepping {
        return true;
    }
    let question = format!("Perform task: TASK: {name} (N)o/(y)es/(c)ontinue: ");
    let answer = engine.console.ask(&question, true).unwrap_or_default();
    engine.emit(&Event::Said(&format!("\n{question:*<77}***")));
    let answer = answer.trim().to_lowercase();
    let continues = matches!(answer.as_str(), "c" | "continue");
    engine.run_state.lock().stepping = !continues;
    continues || Value::from(answer).as_bool_like() == Some(true)
}

fn check_register(task: &Task) -> Result<(), Diagnostic> {
    let Some(name) = &task.register else { return Ok(()) };
    if name.as_dict().is_some() || name.as_str().is_some_and(|name| name.is_empty() || is_identifier(name)) {
        return Ok(());
    }
    let error = Diagnostic::new(format!("Invalid variable name in 'register' specified: '{name}'"));
    Err(error.at(task.span).hint("use letters, digits and underscores, and start with a letter"))
}
