//! `meta` tasks, which act on the run itself.

use std::sync::Arc;

use callsheet_events::{Event, Outcome, Status};
use callsheet_source::Diagnostic;
use callsheet_value::dict;

use super::batch::{Batch, HostIndex};
use super::program::Instruction;
use super::state_machine::Transition;
use crate::task::{Step, first_false_condition};

/// These are asked of each host; the others of the first alone.
const FOR_EACH_HOST: [&str; 5] = ["noop", "reset_connection", "end_host", "end_role", "flush_handlers"];
const FOR_ALL: [&str; 5] = ["refresh_inventory", "clear_facts", "clear_host_errors", "end_batch", "end_play"];

pub(super) fn run(batch: &Batch, step: Step, hosts: &[HostIndex]) -> Result<(), Diagnostic> {
    let action = meta_action(batch, &step, hosts[0])?;
    if FOR_ALL.contains(&action.as_str()) {
        let applies = applies(batch, &step, &action, hosts[0])?;
        step.engine.emit(&Event::TaskEnded(&step.info));
        drop(step);
        return if applies { run_for_all(batch, &action) } else { Ok(()) };
    }
    for &host in hosts {
        if applies(batch, &step, &action, host)? {
            run_for_host(batch, &action, host);
        }
    }
    step.engine.emit(&Event::TaskEnded(&step.info));
    Ok(())
}

fn run_for_host(batch: &Batch, action: &str, host: HostIndex) {
    let state = &mut *batch.state.lock();
    match action {
        "flush_handlers" => state.flush(batch, host),
        "end_host" => state.apply(batch, host, Transition::End),
        "end_role" => loop {
            let next = state.next(batch, host);
            if matches!(next.instruction, None | Some(Instruction::RoleEnd(_))) {
                break;
            }
            state.start(batch, host, next);
        },
        _ => {}
    }
}

fn run_for_all(batch: &Batch, action: &str) -> Result<(), Diagnostic> {
    let (engine, state) = (&batch.engine, &mut *batch.state.lock());
    state.is_disturbed = true;
    match action {
        "end_batch" | "end_play" => {
            batch.reachable().into_iter().for_each(|host| state.apply(batch, host, Transition::End));
            state.ends_play |= action == "end_play";
        }
        "refresh_inventory" => {
            Arc::make_mut(&mut engine.store.write()).change_inventory(|inventory| inventory.refresh())?;
            engine.templar.new_epoch();
            engine.pass_on_warnings();
            let matched = batch.play_hosts.lock().match_again(engine)?;
            // A host that is no longer one of the play's stops here.
            let matched: foldhash::HashSet<_> = matched.into_iter().collect();
            for host in (0..batch.ids.len()).filter(|host| !matched.contains(&batch.ids[*host])) {
                state.apply(batch, host, Transition::End);
            }
            state.added.clear();
            state.lists_are_stale = true;
        }
        "clear_facts" => {
            let store = engine.store();
            batch.ids.iter().for_each(|id| store.clear_facts(*id));
            engine.templar.new_epoch();
        }
        "clear_host_errors" => {
            state.marked_failed.clear();
            (0..batch.ids.len()).for_each(|host| state.apply(batch, host, Transition::ClearErrors));
            let mut run = engine.run_state.lock();
            for id in &batch.ids {
                run.failed.remove(id);
                run.unreachable.remove(id);
            }
        }
        _ => {}
    }
    Ok(())
}

fn applies(batch: &Batch, step: &Step, action: &str, host: HostIndex) -> Result<bool, Diagnostic> {
    let engine = &batch.engine;
    engine.emit(&Event::TaskStarted { task: &step.info, hosts: 1 });
    let target = step.target(batch.ids[host])?;
    if action == "reset_connection" {
        engine.link.reset(&step.call(batch.ids[host], target)?.endpoint()?.login);
    } else if !matches!(action, "noop" | "refresh_inventory")
        && first_false_condition(&target.scope, &step.task.context.when)?.is_some()
    {
        let outcome = match action {
            "end_host" => format!(", continuing execution for {}", target.name),
            "end_play" | "end_batch" => ", continuing play".into(),
            _ => String::new(),
        };
        let reason = format!("{action} conditional evaluated to False{outcome}");
        remark(batch, &reason);
        let result = dict! { "msg" => action, "changed" => false, "skipped" => true, "skip_reason" => reason };
        engine.emit(&Event::Finished(&Outcome::new(&step.info, &batch.names[host], Status::Skipped, result)));
        return Ok(false);
    }
    remark(
        batch,
        &match action {
            "end_host" => format!("ending play for {}", batch.names[host]),
            action => action.replace("end_", "ending "),
        },
    );
    Ok(true)
}

fn remark(batch: &Batch, text: &str) {
    if batch.engine.options.verbosity > 1 {
        batch.engine.emit(&Event::Said(&format!("META: {text}")));
    }
}

fn meta_action(batch: &Batch, step: &Step, first: HostIndex) -> Result<String, Diagnostic> {
    let task = &step.task;
    let written = task.args.get("_raw_params").or(task.args.get("free_form")).cloned().unwrap_or_default();
    let action = step.target(batch.ids[first])?.scope.render(&written)?.to_text().trim().to_owned();
    let known = || FOR_EACH_HOST.into_iter().chain(FOR_ALL);
    let problem = match action.as_str() {
        "flush_handlers" if task.context.handlers => Diagnostic::new("flush_handlers cannot be used as a handler"),
        "end_role" if task.context.handlers => Diagnostic::new("Cannot execute 'end_role' from a handler"),
        "end_role" if task.context.role.is_none() => {
            Diagnostic::new("Cannot execute 'end_role' from outside of a role")
        }
        name if known().any(|known| known == name) => return Ok(action),
        name => Diagnostic::new(format!("invalid meta action requested: {name}")).suggest(name, known()),
    };
    Err(problem.at(task.span))
}
