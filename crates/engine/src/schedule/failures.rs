//! What a failure means for its host, and for the others.

use callsheet_source::{Diagnostic, Span};

use super::Flow;
use super::batch::Seat;
use super::passage::Passage;
use super::walk::Walker;

impl Walker<'_> {
    pub fn fail(&self, seat: Seat, passage: &mut Passage) {
        passage.failed.push(seat);
        self.batch.state.lock().seats[seat].forgiven = false;
        if !self.rescuing {
            self.batch.engine.recorder().inspect(|recorder| recorder.failed(&self.batch.names[seat]));
            self.batch.unlist(seat);
            self.batch.engine.ledger.lock().failed.insert(self.batch.hosts[seat]);
            self.batch.state.lock().failures.extend((!self.before_always).then_some(seat));
        }
    }

    /// Another host's failure is fatal for all. Ansible keeps them out of later plays even when they are rescued.
    pub fn fail_the_rest(&mut self, task: Option<Span>, passage: &mut Passage, doomed: bool) {
        let batch = self.batch;
        self.fatal_tasks.push(task);
        let others = std::mem::take(&mut passage.going);
        for &seat in &others {
            self.fail(seat, passage);
            batch.unlist(seat);
            batch.state.lock().seats[seat].doomed = doomed;
            batch.engine.ledger.lock().dropped.insert(batch.hosts[seat]);
        }
        if self.rescuing && !others.is_empty() {
            let shown: Vec<_> = others.iter().take(10).map(|seat| batch.names[*seat].as_str()).collect();
            let more = if others.len() > shown.len() {
                format!(" and {} more", others.len() - shown.len())
            } else {
                String::new()
            };
            let fate = if doomed { "left the play without a rescue" } else { "will miss later plays, even if rescued" };
            let warning = format!(
                "{}{more} {fate}, because a task that is fatal for all failed on another host",
                shown.join(", ")
            );
            batch.engine.warn(Diagnostic::new(warning).at(task));
        }
    }

    /// Takes some hosts on a way of their own, and adds them to those that wait. What is fatal for all fails these too.
    pub fn apart(&mut self, waiting: &mut Passage, way: impl FnOnce(&mut Self) -> Flow<Passage>) -> Flow<()> {
        let known = self.fatal_tasks.len();
        let returned = way(self)?;
        if let Some(&task) = self.fatal_tasks.get(known) {
            self.fail_the_rest(task, waiting, false);
        }
        waiting.join(returned);
        Ok(())
    }
}
