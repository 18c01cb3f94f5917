//! `meta` tasks, which steer the run itself.

use std::sync::Arc;

use callsheet_events::{Event, Outcome, Status};
use callsheet_source::Diagnostic;
use callsheet_value::dict;

use super::batch::Seat;
use super::passage::Passage;
use super::walk::Walker;
use super::{Flow, Stop};
use crate::task::{Step, unmet};

/// These are asked of each host; the others of the first alone.
const FOR_EACH_HOST: [&str; 5] = ["noop", "reset_connection", "end_host", "end_role", "flush_handlers"];
const FOR_ALL: [&str; 5] = ["refresh_inventory", "clear_facts", "clear_host_errors", "end_batch", "end_play"];

impl Walker<'_> {
    pub fn meta(&mut self, step: Step, seats: Vec<Seat>) -> Flow<Passage> {
        let action = self.meta_action(&step, seats[0])?;
        let asked = if FOR_ALL.contains(&action.as_str()) { &seats[..1] } else { &seats[..] };
        let (mut chosen, mut rest) = (Vec::new(), seats[asked.len()..].to_vec());
        for &seat in asked {
            if self.applies(&step, &action, seat)? { &mut chosen } else { &mut rest }.push(seat);
        }
        step.engine.emit(&Event::TaskEnded(&step.info));
        drop(step);
        let mut passage = Passage::of(chosen);
        passage.then(|seats| self.steer(&action, seats))?;
        passage.join(Passage::of(rest));
        Ok(passage)
    }

    fn applies(&self, step: &Step, action: &str, seat: Seat) -> Result<bool, Diagnostic> {
        let (batch, engine) = (self.batch, &self.batch.engine);
        engine.emit(&Event::TaskStarted { task: &step.info, hosts: 1 });
        let target = step.target(batch.hosts[seat])?;
        if action == "reset_connection" {
            engine.link.reset(&step.call(batch.hosts[seat], target)?.endpoint()?.login);
        } else if !matches!(action, "noop" | "refresh_inventory")
            && unmet(&target.scope, &step.task.context.when)?.is_some()
        {
            let outcome = match action {
                "end_host" => format!(", continuing execution for {}", target.name),
                "end_play" | "end_batch" => ", continuing play".into(),
                _ => String::new(),
            };
            let reason = format!("{action} conditional evaluated to False{outcome}");
            self.remark(&reason);
            let result = dict! { "msg" => action, "changed" => false, "skipped" => true, "skip_reason" => reason };
            engine.emit(&Event::Finished(&Outcome::new(&step.info, &batch.names[seat], Status::Skipped, result)));
            return Ok(false);
        }
        self.remark(&match action {
            "end_host" => format!("ending play for {}", batch.names[seat]),
            action => action.replace("end_", "ending "),
        });
        Ok(true)
    }

    fn remark(&self, text: &str) {
        if self.batch.engine.options.verbosity > 1 {
            self.batch.engine.emit(&Event::Said(&format!("META: {text}")));
        }
    }

    fn meta_action(&self, step: &Step, first: Seat) -> Result<String, Diagnostic> {
        let task = &step.task;
        let written = task.args.get("_raw_params").or(task.args.get("free_form")).cloned().unwrap_or_default();
        let action = step.target(self.batch.hosts[first])?.scope.render(&written)?.to_text().trim().to_owned();
        let known = || FOR_EACH_HOST.into_iter().chain(FOR_ALL);
        let problem = match action.as_str() {
            "flush_handlers" if self.in_handlers => Diagnostic::new("flush_handlers cannot be used as a handler"),
            "end_role" if self.in_handlers => Diagnostic::new("Cannot execute 'end_role' from a handler"),
            "end_role" if task.context.role.is_none() => {
                Diagnostic::new("Cannot execute 'end_role' from outside of a role")
            }
            name if known().any(|known| known == name) => return Ok(action),
            name => Diagnostic::new(format!("invalid meta action requested: {name}")).suggest(name, known()),
        };
        Err(problem.at(task.span))
    }

    fn steer(&mut self, action: &str, seats: Vec<Seat>) -> Flow<Passage> {
        let (batch, engine) = (self.batch, &self.batch.engine);
        match action {
            "flush_handlers" => return self.flush(seats),
            "end_batch" => return Err(Stop::EndBatch),
            "end_play" => return Err(Stop::EndPlay),
            "end_role" => return Ok(Passage { left_role: seats, ..Passage::default() }),
            "end_host" => {
                seats.into_iter().for_each(|seat| batch.unlist(seat));
                return Ok(Passage::default());
            }
            "refresh_inventory" => {
                Arc::make_mut(&mut engine.world.write()).change_inventory(|inventory| inventory.refresh())?;
                batch.forget_added();
                engine.templar.new_epoch();
                engine.pass_on_warnings();
            }
            "clear_facts" => {
                let world = engine.world();
                batch.hosts.iter().for_each(|host| world.clear_facts(*host));
                engine.templar.new_epoch();
            }
            "clear_host_errors" => {
                batch.state.lock().seats.iter_mut().for_each(|seat| seat.forgiven = true);
                let ledger = &mut *engine.ledger.lock();
                for out in [&mut ledger.failed, &mut ledger.unreachable, &mut ledger.dropped] {
                    for host in &batch.hosts {
                        out.remove(host);
                    }
                }
            }
            _ => {}
        }
        Ok(Passage::of(seats))
    }
}
