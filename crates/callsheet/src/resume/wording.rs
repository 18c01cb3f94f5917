//! A resume's questions, and the pending handlers, as the operator reads them.

use std::collections::{BTreeMap, BTreeSet};

use callsheet_journal::{Answer, PendingHandler, Question, Reason};
use callsheet_output::node_set;
use callsheet_source::Diagnostic;

use crate::setup::Setup;

/// More items than this are named by their numbers alone.
const MOST_LABELS: usize = 10;

/// `item 3 (c) of `, or `items 4-9 of `.
fn items(setup: &Setup, question: &Question) -> String {
    let numbers: Vec<u32> = question.items.keys().copied().collect();
    if numbers.is_empty() {
        return String::new();
    }
    let range =
        |run: &[u32]| if run.len() > 1 { format!("{}-{}", run[0], run[run.len() - 1]) } else { run[0].to_string() };
    let ranges: Vec<_> = numbers.chunk_by(|one, next| one + 1 == *next).map(range).collect();
    let label = |label: &Option<String>| Some(setup.masked(&label.as_deref()?.into()).to_text());
    let labels: Option<Vec<_>> = question.items.values().map(label).collect();
    let labels = labels.filter(|labels| labels.len() <= MOST_LABELS).map(|labels| format!(" ({})", labels.join(", ")));
    format!("item{} {}{} of ", if numbers.len() > 1 { "s" } else { "" }, ranges.join(","), labels.unwrap_or_default())
}

fn describe(setup: &Setup, question: &Question) -> String {
    let hosts = node_set(&Vec::from_iter(&question.hosts));
    let task = format!("{}\"{}\"", items(setup, question), question.task);
    match &question.reason {
        Reason::InFlight => format!("{task} was in flight on {hosts}"),
        Reason::Queued => format!("{task} may or may not have started on {hosts}"),
        Reason::NotStored => format!("{task} finished on {hosts}, but its result was not stored, or has expired"),
        Reason::Changed => format!("{task} finished on {hosts}, but has changed since"),
        Reason::FinishedSince(run) => format!("{task} has finished on {hosts} in run {run} since"),
        Reason::Undone => {
            format!("the block that starts with {task} may have been undone by its rescue or always on {hosts}")
        }
        Reason::RecordEnds if question.task.is_empty() => {
            "the record may be incomplete, and any task may have run".into()
        }
        Reason::RecordEnds => {
            format!("the record may be incomplete, and any task after {task} may have run on {hosts}")
        }
    }
}

/// What was decided about each question that has an answer.
pub(super) fn answered(setup: &Setup, questions: &[Question]) -> Vec<String> {
    let line = |question: &Question| {
        let decision = match (&question.reason, question.answer?) {
            (Reason::Undone, Answer::Rerun) => "starts again",
            (Reason::Undone, Answer::AssumeDone) => "its results are kept",
            (_, Answer::Rerun) => "runs again",
            (_, Answer::AssumeDone) => "taken as done",
        };
        Some(format!("{}: {decision}", describe(setup, question)))
    };
    questions.iter().filter_map(line).collect()
}

/// `None` if every question has an answer.
pub(super) fn refusal(setup: &Setup, consequence: &str, questions: &[Question]) -> Option<Diagnostic> {
    let open: Vec<_> = questions.iter().filter(|question| question.answer.is_none()).collect();
    let has = |reason: Reason| open.iter().any(|question| question.reason == reason);
    let mut hint =
        "add --rerun to run them again or --assume-done to pass over them; each also takes ='TASK'".to_owned();
    for (reason, advice) in [
        (Reason::Undone, "for a block, resume with --rerun to start it again, or --assume-done to keep its results"),
        (Reason::Queued, "an item that may not have started needs --rerun, or its number: --assume-done='TASK[4]'"),
        (
            Reason::RecordEnds,
            "an incomplete record needs --rerun; name what you know has run with --assume-done='TASK'",
        ),
    ] {
        if has(reason) {
            hint = format!("{hint}\n      {advice}");
        }
    }
    let error = Diagnostic::new(format!("some tasks cannot be replayed; {consequence}")).hint(hint);
    (!open.is_empty()).then(|| open.iter().map(|question| describe(setup, question)).fold(error, Diagnostic::note))
}

/// A line for each handler and run.
pub(super) fn pending(pending: &[PendingHandler]) -> Vec<String> {
    let mut hosts = BTreeMap::<_, BTreeSet<_>>::new();
    pending.iter().for_each(|it| hosts.entry((&it.run, &it.handler)).or_default().extend(&it.hosts));
    let line = |((run, handler), hosts)| {
        format!("Handler \"{handler}\" is pending on {} since run {run}", node_set(&Vec::from_iter(hosts)))
    };
    hosts.into_iter().map(line).collect()
}
