//! Matches what a host is about to do against what it did.

use std::collections::{BTreeMap, VecDeque};

use crate::entries::Beginning;
use crate::history::{Past, Word};

/// What a resume has done so far.
#[derive(Clone, Default)]
pub struct Replayed {
    pub results: usize,
    /// By task, the hosts whose record stopped matching there.
    pub departures: BTreeMap<String, Vec<String>>,
}

/// One host's record, as far as it is still of use.
#[derive(Default)]
pub(crate) struct Track {
    /// The tasks still to come, each with its acts.
    ahead: VecDeque<Vec<Past>>,
    /// The present task's acts that have not been met yet. A loop's items may come in any order.
    present: VecDeque<Past>,
    /// Part of the present task is done again, perhaps with mended arguments. Its finished items still count.
    is_mending: bool,
    /// The number of the present task, among those that had acts.
    pub visit: u32,
    /// The project now asks something else of the host than it did.
    pub has_departed: bool,
    /// The acts that were dropped and are yet to be struck from the record.
    pub dropped: Vec<u64>,
}

fn is_same_task(past: &Beginning, now: &Beginning) -> bool {
    past.task == now.task && past.action == now.action
}

/// Takes the first act that matches. One that was secret can only be told by its task.
pub(crate) fn take_match(acts: &mut VecDeque<Past>, now: &Beginning) -> Option<Past> {
    let matches = |past: &Past| {
        let past = &past.beginning;
        is_same_task(past, now) && (past.digest == now.digest || past.digest.is_none())
    };
    acts.remove(acts.iter().position(matches)?)
}

impl Past {
    pub fn is_done_again(&self) -> bool {
        self.word.map_or(self.redo && self.doubt().is_none(), |word| word == Word::Rerun)
    }
}

impl Track {
    pub fn new(mut acts: Vec<Past>) -> Self {
        acts.sort_by_key(|act| act.beginning.visit);
        let mut ahead = VecDeque::<Vec<Past>>::new();
        for act in acts {
            match ahead.back_mut().filter(|last| last[0].beginning.visit == act.beginning.visit) {
                Some(last) => last.push(act),
                None => ahead.push_back(vec![act]),
            }
        }
        Self { ahead, ..Self::default() }
    }

    pub fn has_more(&self) -> bool {
        self.present.front().is_some_and(|next| !next.is_done_again())
    }

    fn drop_present(&mut self) {
        self.dropped.extend(self.present.drain(..).map(|act| act.beginning.id));
    }

    fn drop_ahead(&mut self) {
        self.dropped.extend(self.ahead.drain(..).flatten().map(|act| act.beginning.id));
    }

    /// Moves on to the host's next task.
    pub fn advance(&mut self) {
        self.drop_present();
        self.present = self.ahead.pop_front().unwrap_or_default().into();
        self.visit = self.present.front().and_then(|act| act.beginning.visit).unwrap_or(self.visit + 1);
        self.is_mending = self.present.iter().any(Past::is_done_again);
        // What followed a failure, such as an `always` section, followed from it.
        if self.present.iter().any(|act| act.redo) {
            self.drop_ahead();
        }
    }

    /// The act on record, if there is one. Otherwise the host is live from here on.
    pub fn meet(&mut self, now: &Beginning) -> Option<Past> {
        let found = take_match(&mut self.present, now);
        let is_mended = self.is_mending && self.present.front().is_none_or(|act| is_same_task(&act.beginning, now));
        if found.is_none() && !is_mended {
            let has_record_left = !self.present.is_empty() || !self.ahead.is_empty();
            self.has_departed |= has_record_left && !self.is_mending;
            self.drop_present();
            self.drop_ahead();
        }
        found
    }
}
