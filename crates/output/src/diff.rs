//! `--diff`: a result's before and after, as unified text.

use std::time::{Duration, Instant};

use callsheet_events::Outcome;
use callsheet_value::{Dict, Value, dict, json};
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;
use similar::{ChangeTag, DiffableStr, group_diff_ops};

use crate::{Screen, Stream, Tone};

/// Past this, the diff is still right but no longer the shortest.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// The lines of each diff in a result that changed something.
pub(crate) fn lines(outcome: &Outcome, context: usize) -> Vec<(Tone, String)> {
    let is_changed = outcome.result.get("changed").is_some_and(Value::is_truthy);
    let Some(diffs) = outcome.result.get("diff").filter(|_| is_changed && outcome.diffed && !outcome.looped) else {
        return Vec::new();
    };
    let diffs = diffs.as_list().unwrap_or(std::slice::from_ref(diffs));
    diffs.iter().filter_map(Value::as_dict).flat_map(|diff| one(diff, context)).collect()
}

pub fn unified_diff(outcome: &Outcome, context: usize) -> String {
    lines(outcome, context).into_iter().map(|(_, line)| line).collect()
}

/// The diff of two texts, each with its heading.
pub fn text_diff(before: (&str, &str), after: (&str, &str)) -> Vec<(Tone, String)> {
    one(&dict! { "before_header" => before.0, "before" => before.1, "after_header" => after.0, "after" => after.1 }, 3)
}

pub(crate) fn show(screen: &Screen, outcome: &Outcome, context: usize) {
    let lines = lines(outcome, context);
    if !lines.is_empty() {
        screen.say(Stream::Out, &lines.iter().map(|(tone, line)| (*tone, line.as_str())).collect::<Vec<_>>());
    }
}

fn one(diff: &Dict, context: usize) -> Vec<(Tone, String)> {
    let mut lines = Vec::new();
    for (side, name) in [("dst", "destination"), ("src", "source")] {
        lines.extend(
            diff.get(&format!("{side}_binary"))
                .map(|_| (Tone::Plain, format!("diff skipped: {name} file appears to be binary\n"))),
        );
        lines.extend(
            diff.get(&format!("{side}_larger"))
                .map(|size| (Tone::Plain, format!("diff skipped: {name} file size is greater than {size}\n"))),
        );
    }
    if let (Some(before), Some(after)) = (diff.get("before"), diff.get("after")) {
        let (before, after) = (side_text(before), side_text(after));
        let header = |side: &str| {
            diff.get(&format!("{side}_header")).map_or(side.to_owned(), |header| format!("{side}: {header}"))
        };
        if before != after {
            lines.push((Tone::DiffRemove, format!("--- {}\n", header("before"))));
            lines.push((Tone::DiffAdd, format!("+++ {}\n", header("after"))));
            lines.extend(diff_hunks(&before, &after, context));
            lines.push((Tone::Plain, "\n".to_owned()));
        }
    }
    lines.extend(diff.get("prepared").filter(|text| text.is_truthy()).map(|text| (Tone::Plain, text.to_text())));
    lines
}

/// The hunks of a unified diff, line by line.
pub fn diff_hunks(before: &str, after: &str, context: usize) -> Vec<(Tone, String)> {
    let (old, new) = (before.tokenize_lines(), after.tokenize_lines());
    // `TextDiff` would build every algorithm for several types, which is over a megabyte of code.
    let mut found = Compact::new(Replace::new(Capture::new()), &old, &new);
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let Ok(()) = myers::diff_deadline(&mut found, &old, 0..old.len(), &new, 0..new.len(), deadline);
    let mut lines = Vec::new();
    for hunk in group_diff_ops(found.into_inner().into_inner().into_ops(), context) {
        lines.push((Tone::DiffLines, format!("{}\n", UnifiedHunkHeader::new(&hunk))));
        for change in hunk.iter().flat_map(|op| op.iter_changes(&old, &new)) {
            let tone = match change.tag() {
                ChangeTag::Equal => Tone::Plain,
                ChangeTag::Delete => Tone::DiffRemove,
                ChangeTag::Insert => Tone::DiffAdd,
            };
            let end = if change.value().ends_with_newline() { "" } else { "\n\\ No newline at end of file\n" };
            lines.push((tone, format!("{}{}{end}", change.tag(), change.value())));
        }
    }
    lines
}

fn side_text(side: &Value) -> String {
    match side {
        Value::None => String::new(),
        Value::Dict(_) => {
            json::dump(side, &json::Options { indent: Some(4), sort_keys: true, ..Default::default() }) + "\n"
        }
        other => other.to_text(),
    }
}
