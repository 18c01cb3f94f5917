//! What can be decided before a resume starts. Afterwards every record has either ended or is to run again.

use std::collections::{BTreeMap, BTreeSet};

use callsheet_source::Diagnostic;
use foldhash::{HashMap, HashSet};

use super::questions::{Questions, without_item};
use super::{Answer, Answers, Effect, Ending, History, Past, Progress, Question, Reason, Record};

pub(super) fn settle(history: &mut History, answers: Answers) -> Result<Vec<Question>, Diagnostic> {
    history.answers = answers;
    let mut questions = Questions::default();
    let workers = history.records.values().filter(|past| past.has_done_work()).map(|past| past.record.id).collect();
    if history.is_cut {
        ask_about_the_end(history, &mut questions);
    }
    // A failed block's cleanup is dropped whole, so its own tasks need no decision.
    settle_blocks(history, &workers, &mut questions);
    settle_operations(history, &mut questions);
    rerun_named_tasks(history, &questions)?;
    let to_run = history.records.values().filter(|past| is_work_left(past) && !past.record.is_shared);
    let bodies = to_run.flat_map(|Past { record, .. }| {
        record.blocks.iter().filter(|block| !block.is_cleanup).map(|block| (record.host.clone(), block.id))
    });
    history.reopened_blocks = bodies.collect();
    settle_blocks(history, &workers, &mut questions);
    forget_stale_times(history);
    // An answer for all was meant for these questions, or for the last run's, and not for one that nobody has seen.
    if questions.tasks().next().is_some() || !history.asked.is_empty() {
        history.answers.restrict_to(history.asked.clone());
    }
    Ok(questions.list())
}

fn is_work_left(past: &Past) -> bool {
    matches!(past.progress, Progress::Again { .. })
        && past.record.effect != Effect::ReadOnly
        && !past.record.is_superseded
}

fn ask_about_the_end(history: &History, questions: &mut Questions) {
    let last: BTreeMap<_, _> = history.records.values().map(|past| (&past.record.host, &past.record)).collect();
    let nothing = Record::default();
    for record in last.values().copied().chain(last.is_empty().then_some(&nothing)) {
        questions.add(record, None, Reason::RecordEnds, history.answers.get(record, &Reason::RecordEnds));
    }
}

fn settle_operations(history: &mut History, questions: &mut Questions) {
    let mut visits_in_flight = HashSet::default();
    for past in history.records.values_mut() {
        let reason = match past.progress {
            _ if past.is_in_flight() => {
                // A host runs a batch's items in order, so only the first without a result is known to have begun.
                let is_first =
                    visits_in_flight.insert((past.record.host.clone(), past.record.is_shared, past.record.visit));
                (past.record.effect == Effect::Command).then_some(if is_first {
                    Reason::InFlight
                } else {
                    Reason::Queued
                })
            }
            Progress::Ended(ending) if past.has_failed_host || ending.reported.failed && ending.judged.is_none() => {
                None
            }
            Progress::Ended(ending) if ending.is_assumed => continue,
            Progress::Ended(ending)
                if past.identity.is_none() || ending.needs_result && past.sealed_result.is_empty() =>
            {
                // Even a converging task may undo a later one that is not repeated.
                (past.record.effect != Effect::ReadOnly).then_some(Reason::NotStored)
            }
            Progress::Ended(_) | Progress::Again { .. } => continue,
            Progress::InFlight | Progress::Waiting => None,
        };
        let answer = reason.as_ref().and_then(|reason| history.answers.get(&past.record, reason));
        match (answer, past.progress) {
            (Some(Answer::AssumeDone), Progress::Ended(ending)) if !past.is_in_flight() => {
                past.progress = Progress::Ended(Ending { is_assumed: true, ..ending });
            }
            (Some(Answer::AssumeDone), _) => {
                (past.progress, past.has_failed_host) = (Progress::Ended(Ending::assumed()), false);
                past.sealed_result.clear();
            }
            (Some(Answer::Rerun), _) => _ = past.run_again(),
            (None, _) if reason.is_none() => _ = past.run_again(),
            (None, _) => {}
        }
        reason.into_iter().for_each(|reason| questions.add(&past.record, past.label(), reason, answer));
    }
}

/// `--rerun=NAME` of a task that is not in question has all of it run again, as when its result is out of date.
fn rerun_named_tasks(history: &mut History, questions: &Questions) -> Result<(), Diagnostic> {
    let in_question: BTreeSet<&str> = questions.tasks().chain(history.asked.iter().map(String::as_str)).collect();
    let on_record: BTreeSet<&str> = history.records.values().map(|past| past.record.task.as_str()).collect();
    for (name, answer) in history.answers.names() {
        let is_in =
            |tasks: &BTreeSet<&str>| tasks.contains(name) || without_item(name).is_some_and(|it| tasks.contains(it));
        let may_be_unrecorded = history.is_cut && answer == Answer::AssumeDone;
        if !(is_in(&in_question) || is_in(&on_record) || may_be_unrecorded) {
            let known = on_record.iter().chain(&in_question).copied();
            return Err(Diagnostic::new(format!("no task \"{name}\" is on record")).suggest(name, known));
        }
    }
    for past in history.records.values_mut().filter(|past| !in_question.contains(past.record.task.as_str())) {
        match (history.answers.naming(&past.record), past.progress) {
            (Some(Answer::Rerun), _) => _ = past.run_again(),
            // The operator has done by hand what failed, or what was cut short.
            (Some(Answer::AssumeDone), Progress::Again { .. }) => past.progress = Progress::Ended(Ending::assumed()),
            _ => {}
        }
    }
    Ok(())
}

/// A block with something left to do runs its `rescue` and `always` anew. If those have changed the host, the
/// results of its body may no longer hold, as when `always` has put a drained node back in service.
fn settle_blocks(history: &mut History, workers: &HashSet<u64>, questions: &mut Questions) {
    // By block and host; what one host did for all is under no host.
    let mut members = HashMap::<(u64, Option<String>), Vec<(u64, bool)>>::default();
    for Past { record, .. } in history.records.values() {
        for block in &record.blocks {
            let host = (!record.is_shared).then(|| record.host.clone());
            members.entry((block.id, host)).or_default().push((record.id, block.is_cleanup));
        }
    }
    let mut dropped = Vec::new();
    for (host, block) in std::mem::take(&mut history.reopened_blocks) {
        let all = [Some(host.clone()), None].into_iter().filter_map(|owner| members.get(&(block, owner))).flatten();
        let (mut cleanup, mut body): (Vec<&(u64, bool)>, Vec<_>) = all.partition(|(_, is_cleanup)| *is_cleanup);
        cleanup.sort();
        body.sort();
        dropped.extend(cleanup.iter().map(|(id, _)| *id));
        if !cleanup.iter().any(|(id, _)| workers.contains(id)) {
            continue;
        }
        let first = &history.records[&body.first().unwrap_or(&cleanup[0]).0].record;
        let subject = Record { host, item: None, ..first.clone() };
        let answer = history.answers.get(&subject, &Reason::Undone);
        questions.add(&subject, None, Reason::Undone, answer);
        for (id, _) in body.iter().filter(|_| answer == Some(Answer::Rerun)) {
            history.records.entry(*id).and_modify(|past| _ = past.run_again());
        }
    }
    dropped.iter().for_each(|id| _ = history.records.remove(id));
}

/// A task that failed, as an `assert` on the hour may, sees the present time. So does one that is rerun by name.
/// A loop with finished items keeps its times, or those would look changed.
fn forget_stale_times(history: &mut History) {
    let ended = history.records.values().filter(|past| matches!(past.progress, Progress::Ended(_)));
    let finished: HashSet<(&str, &str)> = ended.map(|past| (&*past.record.host, &*past.record.task)).collect();
    history.draws.forget_times(|host, task| {
        let is_named = history.answers.names().any(|named| named == (task, Answer::Rerun));
        let has_failed = history.failed_tasks.contains(&(host.to_owned(), task.to_owned()));
        (is_named || has_failed) && !finished.contains(&(host, task))
    });
}
