//! Decides, as a resume reaches each operation, whether it is replayed, runs, or stops the run with a question.

use callsheet_value::Str;
use foldhash::{HashMap, HashSet};

use super::pool::{Current, Likeness, Pool};
use super::questions::Questions;
use super::select::FinishedSince;
use super::{Answer, Answers, Digest, Effect, Ending, Entry, Past, Progress, Question, Reason, Record, reads_result};

/// What a resume has done.
#[derive(Default)]
pub struct Outcome {
    /// How many results it replayed.
    pub replayed: usize,
    /// The questions that came up as it ran. It stopped at those that have no answer.
    pub questions: Vec<Question>,
}

pub(super) enum Decision {
    Replay(Past),
    /// It is taken as done, and must be recorded under its present identity.
    Assume(Past),
    Run,
    /// The run has stopped, so it is left for the next resume. It goes on unseen, to find the other questions, with
    /// this operation's old result if it has one.
    Hold(Option<Past>),
    /// The same, for a host that has no more records to ask about.
    HoldLast,
}

#[derive(Default)]
struct Host {
    pool: Pool,
    /// The blocks that the host is in, where their numbers on record are known.
    blocks: Vec<KnownBlock>,
}

struct KnownBlock {
    id: u64,
    recorded_id: u64,
    /// The name of its first task on record.
    first_task: String,
    has_replayed: bool,
}

#[derive(Default)]
pub(super) struct Matcher {
    hosts: HashMap<Str, Host>,
    /// What one host did for all. Another host may be the one now.
    shared: Pool,
    same_blocks: HashSet<(u64, u64)>,
    answers: Answers,
    finished_since: FinishedSince,
    is_cut: bool,
    questions: Questions,
    replayed: usize,
    pub has_stopped: bool,
}

impl Matcher {
    pub fn new(mut records: Vec<Past>, answers: Answers, finished_since: FinishedSince, is_cut: bool) -> Self {
        let mut matcher = Self { answers, finished_since, is_cut, ..Self::default() };
        records.sort_by_key(|past| (past.record.visit, past.record.id));
        for past in records {
            matcher.pool(&past.record.host.as_str().into(), past.record.is_shared).unused.push_back(past);
        }
        matcher
    }

    fn host(&mut self, name: &Str) -> &mut Host {
        self.hosts.entry(name.clone()).or_default()
    }

    fn pool(&mut self, host: &Str, is_shared: bool) -> &mut Pool {
        if is_shared { &mut self.shared } else { &mut self.host(host).pool }
    }

    pub fn outcome(&self) -> Outcome {
        Outcome { replayed: self.replayed, questions: self.questions.list() }
    }

    pub fn has_more(&self, host: &Str) -> bool {
        self.hosts.get(host).is_some_and(|host| host.pool.has_more())
    }

    pub fn has_record(&self, host: &Str, play: &str, task: &str) -> bool {
        self.hosts.get(host).is_some_and(|host| host.pool.unused.iter().any(|past| past.record.is_of(play, task)))
    }

    pub fn runner_on_record(&self, play: &str, task: &str, batch: &[Str]) -> Option<String> {
        let mut records =
            self.shared.unused.iter().filter(|past| past.record.is_of(play, task) && !past.record.is_superseded);
        let next = records.find(|past| batch.iter().any(|host| **host == past.record.host))?;
        matches!(next.progress, Progress::Ended(_)).then(|| next.record.host.clone())
    }

    /// Whether any record is left that could raise a question.
    pub fn has_finished_commands(&self) -> bool {
        self.hosts.values().map(|host| &host.pool).chain([&self.shared]).any(Pool::has_finished_commands)
    }

    /// Completes `now.record`, and adds to `entries` what must be written before anything is sent.
    pub fn decide(&mut self, now: &mut Current<'_>, entries: &mut Vec<Entry>) -> Decision {
        let (host, is_shared) = (now.operation.host, now.record.is_shared);
        let pool = self.pool(host, is_shared);
        pool.enter(now.operation.info);
        let found = pool.take(now);
        now.record.visit = pool.visit();
        let found = found.or_else(|| self.pool(host, !is_shared).take_same(now));
        if let Some((past, _)) = &found {
            self.link_blocks(now, &past.record, entries);
        }
        let (past, reason) = match found {
            Some((past, likeness)) => match past.progress {
                Progress::Ended(_) if likeness == Likeness::Changed => (Some(past), Some(Reason::Changed)),
                Progress::Ended(ending) if lacks_result(&past, ending, now) => (Some(past), Some(Reason::NotStored)),
                Progress::Ended(_) => return Decision::Replay(self.count_replay(now, past)),
                _ => {
                    let reason = self.finished_since.reason(&now.record, past.record.run_started);
                    (Some(past), reason)
                }
            },
            None => (None, self.finished_since.reason(&now.record, 0)),
        };
        match self.answer(now, past.as_ref(), reason, entries) {
            Some(Answer::AssumeDone) if !self.has_stopped => self.assume(now, past, entries),
            Some(Answer::Rerun) if !self.has_stopped && self.may_enter_blocks(now, entries) => {
                now.record.owes_change = past.as_ref().is_some_and(Past::owes_change);
                past.into_iter().for_each(|past| self.retire(now, past, entries));
                Decision::Run
            }
            _ => match past.filter(|past| matches!(past.progress, Progress::Ended(_))) {
                None if !self.shared.has_finished_commands() && !self.host(host).pool.has_finished_commands() => {
                    Decision::HoldLast
                }
                past => Decision::Hold(past),
            },
        }
    }

    /// Only a command needs the operator's answer. Anything else that has changed is simply brought up to date.
    fn answer(
        &mut self,
        now: &Current<'_>,
        past: Option<&Past>,
        reason: Option<Reason>,
        entries: &mut Vec<Entry>,
    ) -> Option<Answer> {
        let effect = match reason {
            Some(Reason::Changed | Reason::NotStored) => past.map_or(now.record.effect, |past| past.record.effect),
            _ => now.record.effect,
        };
        let answer = match (&reason, effect) {
            (None, _) if self.is_cut && past.is_none() => {
                return self.answers.naming(&now.record).or(Some(Answer::Rerun));
            }
            (Some(reason), Effect::Command) => self.answers.get(&now.record, reason),
            (Some(Reason::Changed), Effect::Converging) if !self.has_stopped => {
                self.answers.naming(&now.record).or(Some(Answer::Rerun))
            }
            _ => return Some(Answer::Rerun),
        };
        self.ask(&now.record, now.identity.label.clone(), reason?, answer, entries);
        answer
    }

    fn ask(
        &mut self,
        record: &Record,
        label: Option<String>,
        reason: Reason,
        answer: Option<Answer>,
        entries: &mut Vec<Entry>,
    ) {
        self.has_stopped |= answer.is_none();
        if self.has_stopped {
            entries.push(Entry::Asked(record.task.clone()));
        }
        // An answer that comes after the stop has no effect yet.
        if answer.is_none() || !self.has_stopped {
            self.questions.add(record, label, reason, answer);
        }
    }

    fn count_replay(&mut self, now: &Current<'_>, past: Past) -> Past {
        self.replayed += usize::from(!self.has_stopped);
        self.host(now.operation.host).blocks.iter_mut().for_each(|block| block.has_replayed = true);
        past
    }

    fn assume(&mut self, now: &Current<'_>, past: Option<Past>, entries: &mut Vec<Entry>) -> Decision {
        let mut assumed = Past::new(now.record.clone(), Some(now.identity.clone()));
        assumed.progress = Progress::Ended(Ending::assumed());
        if let Some(past) = past {
            if let Progress::Ended(ending) = past.progress {
                assumed.progress = Progress::Ended(Ending { is_assumed: true, ..ending });
                (assumed.sealed_result, assumed.record.owes_change) =
                    (past.sealed_result.clone(), past.record.owes_change);
            }
            self.retire(now, past, entries);
        }
        Decision::Assume(self.count_replay(now, assumed))
    }

    /// The present operation takes this record's place.
    fn retire(&mut self, now: &Current<'_>, mut past: Past, entries: &mut Vec<Entry>) {
        let pool = self.pool(now.operation.host, past.record.is_shared);
        let is_another =
            past.identity.as_ref().is_some_and(|it| !it.is_format_1 && it.operation != now.identity.operation);
        if is_another && past.progress != (Progress::Again { owes_change: false }) {
            // Should the edit be taken back, the old state would have to be brought about again.
            if past.record.effect != Effect::Command {
                entries.push(past.run_again());
            }
            past.record.is_superseded = true;
            entries.push(Entry::Superseded(past.record.id));
            let at = pool.unused.partition_point(|it| it.record.visit <= past.record.visit);
            return pool.unused.insert(at, past);
        }
        let mut ids = vec![past.record.id];
        if past.record.is_retried {
            let is_later_attempt =
                |it: &Past| (it.record.visit, it.record.item) == (past.record.visit, past.record.item);
            ids.extend(pool.forget(|it| is_later_attempt(it) && matches!(it.progress, Progress::Again { .. })));
        }
        entries.push(Entry::Forget(ids));
    }

    /// Learns from a record which of the earlier run's blocks the host is in.
    fn link_blocks(&mut self, now: &Current<'_>, past: &Record, entries: &mut Vec<Entry>) {
        let host = self.hosts.entry(now.operation.host.clone()).or_default();
        host.blocks.retain(|known| now.record.is_cleanup_of(known.id).is_some());
        let pairs = now.record.blocks.iter().zip(&past.blocks).take_while(|(it, old)| it.is_cleanup == old.is_cleanup);
        // Format 1's blocks are a guess.
        for (block, recorded) in pairs.filter(|_| past.play.is_some()) {
            if host.blocks.iter().all(|known| known.id != block.id) {
                let first_task = past.task.clone();
                host.blocks.push(KnownBlock {
                    id: block.id,
                    recorded_id: recorded.id,
                    first_task,
                    has_replayed: false,
                });
            }
            if self.same_blocks.insert((block.id, recorded.id)) {
                entries.push(Entry::SameBlock(block.id, recorded.id));
            }
        }
    }

    /// An edit may give a host work in a block that it had finished. If that block's `rescue` or `always` changed the
    /// host, what was just replayed of its body no longer holds, and only another resume can start it again.
    fn may_enter_blocks(&mut self, now: &Current<'_>, entries: &mut Vec<Entry>) -> bool {
        if now.record.effect == Effect::ReadOnly || now.record.is_shared {
            return true;
        }
        let name = now.operation.host;
        let in_body = |known: &&KnownBlock| now.record.is_cleanup_of(known.id) == Some(false);
        let known = self.host(name).blocks.iter().filter(in_body);
        let known: Vec<_> = known.map(|it| (it.recorded_id, it.first_task.clone(), it.has_replayed)).collect();
        for (block, task, has_replayed) in known {
            let is_cleanup = |past: &Past| past.record.is_cleanup_of(block) == Some(true);
            if self.host(name).pool.unused.iter().any(|past| is_cleanup(past) && past.has_done_work()) {
                let subject = Record { task, item: None, ..now.record.clone() };
                let answer = self.answers.get(&subject, &Reason::Undone);
                let answer = answer.filter(|answer| *answer == Answer::AssumeDone || !has_replayed);
                self.ask(&subject, None, Reason::Undone, answer, entries);
                let Some(answer) = answer else {
                    entries.push(Entry::Reopened(name.to_string(), block));
                    return false;
                };
                let body =
                    self.host(name).pool.unused.iter_mut().filter(|it| it.record.is_cleanup_of(block) == Some(false));
                entries.extend(body.filter(|_| answer == Answer::Rerun).map(Past::run_again));
            }
            let ids = self.host(name).pool.forget(is_cleanup);
            entries.extend((!ids.is_empty()).then_some(Entry::Forget(ids)));
        }
        true
    }

    /// An operation has really changed the host. The handlers that it notifies must run after it, and later tasks
    /// on the same file must be applied to the new content, whatever is on record of either.
    pub fn note_change(&mut self, host: &Str, handlers: &[String], path: Option<Digest>, entries: &mut Vec<Entry>) {
        for is_shared in [false, true] {
            let unused = &mut self.pool(host, is_shared).unused;
            let next_pass = |name: &String| {
                let passes = unused.iter().filter(|past| !past.record.is_superseded);
                passes.filter_map(|past| past.record.handler.as_ref()).find(|(_, it)| it == name).map(|(pass, _)| *pass)
            };
            let passes: Vec<u64> = handlers.iter().filter_map(next_pass).collect();
            for past in unused.iter_mut().filter(|past| matches!(past.progress, Progress::Ended(_))) {
                let record = &past.record;
                let is_notified = record.handler.as_ref().is_some_and(|(pass, _)| passes.contains(pass))
                    || record.play.is_none() && handlers.contains(&record.task);
                let has_same_file = path.is_some() && past.identity.as_ref().is_some_and(|it| it.path == path);
                if is_notified || has_same_file && record.effect == Effect::Converging && !is_shared {
                    entries.push(past.run_again());
                }
            }
        }
    }
}

/// As when a `register` was added to a task whose result nothing read.
fn lacks_result(past: &Past, ending: Ending, now: &Current<'_>) -> bool {
    past.sealed_result.is_empty() && !ending.is_assumed && reads_result(now.operation)
}
