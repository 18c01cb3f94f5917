//! `--diff`: a result's before and after, as unified text.

use callsheet_events::Outcome;
use callsheet_value::{Dict, Value, dict, json};
use similar::{ChangeTag, TextDiff};

use crate::{Screen, Stream, Tone};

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
        let compared = TextDiff::from_lines(&before, &after);
        let header = |side: &str| {
            diff.get(&format!("{side}_header")).map_or(side.to_owned(), |header| format!("{side}: {header}"))
        };
        let mut unified = compared.unified_diff();
        for (index, hunk) in unified.context_radius(context).iter_hunks().enumerate() {
            if index == 0 {
                lines.extend([
                    (Tone::DiffRemove, format!("--- {}\n", header("before"))),
                    (Tone::DiffAdd, format!("+++ {}\n", header("after"))),
                ]);
            }
            lines.push((Tone::DiffLines, format!("{}\n", hunk.header())));
            lines.extend(hunk.iter_changes().map(|change| {
                let (tone, sign) = match change.tag() {
                    ChangeTag::Equal => (Tone::Plain, ' '),
                    ChangeTag::Delete => (Tone::DiffRemove, '-'),
                    ChangeTag::Insert => (Tone::DiffAdd, '+'),
                };
                (
                    tone,
                    format!(
                        "{sign}{}{}",
                        change.value(),
                        if change.missing_newline() { "\n\\ No newline at end of file\n" } else { "" }
                    ),
                )
            }));
        }
        lines.extend((before != after).then(|| (Tone::Plain, "\n".to_owned())));
    }
    lines.extend(diff.get("prepared").filter(|text| text.is_truthy()).map(|text| (Tone::Plain, text.to_text())));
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
