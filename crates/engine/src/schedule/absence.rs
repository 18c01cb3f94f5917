//! Hosts that were unreachable, and whose errors are then cleared. They finish the play once the others have.

use callsheet_playbook::Node;

use super::Flow;
use super::batch::Seat;
use super::walk::Walker;

/// The hosts that one task lost.
pub(super) struct Absence {
    seats: Vec<Seat>,
    /// What they missed of the section that they were in.
    missed: Vec<Node>,
    section: usize,
}

impl Walker<'_> {
    pub fn note_absent(&mut self, seats: Vec<Seat>) {
        if !seats.is_empty() {
            self.absences.push(Absence { seats, missed: Vec::new(), section: self.section });
        }
    }

    /// Says that `nodes` come next for the hosts lost since there were `known` absences.
    pub fn note_missed(&mut self, known: usize, nodes: &[Node]) {
        self.absences[known..].iter_mut().for_each(|absence| absence.missed.extend_from_slice(nodes));
    }

    pub fn catch_up(&mut self) -> Flow<()> {
        let batch = self.batch;
        while !self.absences.is_empty() {
            let Absence { mut seats, missed, section } = self.absences.remove(0);
            let ledger = batch.engine.ledger.lock();
            seats.retain(|seat| !ledger.is_out(batch.hosts[*seat]));
            drop(ledger);
            self.sections(seats, section, &missed)?;
        }
        Ok(())
    }
}
