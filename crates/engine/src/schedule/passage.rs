//! Which hosts go on, and which have failed, after a piece of a play.

use super::Flow;
use super::batch::Seat;

/// An unreachable or ended host is in none of the lists.
#[derive(Default)]
pub(super) struct Passage {
    pub going: Vec<Seat>,
    pub failed: Vec<Seat>,
    /// By `end_role`.
    pub left_role: Vec<Seat>,
}

impl Passage {
    pub fn of(going: Vec<Seat>) -> Self {
        Self { going, ..Self::default() }
    }

    /// Adds hosts that took another way.
    pub fn join(&mut self, other: Self) {
        if !other.going.is_empty() {
            self.going.extend(other.going);
            self.going.sort();
        }
        self.failed.extend(other.failed);
        self.left_role.extend(other.left_role);
    }

    /// Sends the hosts that are still going through the next piece.
    pub fn then(&mut self, next: impl FnOnce(Vec<Seat>) -> Flow<Self>) -> Flow<()> {
        if !self.going.is_empty() {
            let after = next(std::mem::take(&mut self.going))?;
            self.join(after);
        }
        Ok(())
    }

    /// As `then`, with the failed hosts too. They stay failed.
    pub fn then_regardless(&mut self, next: impl FnOnce(Vec<Seat>) -> Flow<Self>) -> Flow<()> {
        let mut failed = std::mem::take(&mut self.failed);
        failed.sort();
        self.join(Self::of(failed.clone()));
        self.then(next)?;
        self.failed.extend(self.going.extract_if(.., |seat| failed.binary_search(seat).is_ok()));
        Ok(())
    }
}
