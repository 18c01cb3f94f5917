//! What would break or change type between the dialects, as far as an expression's shape tells.

use callsheet_playbook::Task;
use callsheet_source::Diagnostic;
use callsheet_value::{Dialect, Value};

use super::survey::Survey;
use super::{Findings, Level};

const NUMBER_FILTERS: [&str; 4] = ["length", "count", "int", "float"];
const TEXT_FILTERS: [&str; 5] = ["string", "trim", "lower", "upper", "regex_search"];
const NUMBER_RESULTS: [&str; 4] = ["matched", "examined", "rc", "status"];
const TEXT_RESULTS: [&str; 2] = ["stdout", "stderr"];
const LIST_RESULTS: [&str; 4] = ["stdout_lines", "stderr_lines", "files", "results"];

pub(super) fn of(task: &Task) -> impl Iterator<Item = &Value> {
    let that = task.args.get("that").filter(|_| task.native() == Some("assert"));
    let asserted = that.into_iter().flat_map(|that| that.as_list().unwrap_or(std::slice::from_ref(that)));
    [&task.context.when, &task.changed_when, &task.failed_when, &task.until].into_iter().flatten().chain(asserted)
}

/// The expression without what stands in brackets or quotes.
pub(super) fn outline(expression: &str) -> String {
    let (mut depth, mut quote) = (0, None);
    let outside = |c: &char| {
        match (quote, *c) {
            (Some(open), c) => quote = (c != open).then_some(open),
            (None, '"' | '\'') => quote = Some(*c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            _ => return depth == 0,
        }
        false
    };
    expression.chars().filter(outside).collect()
}

/// What an expression gives, where that is certainly no boolean.
fn kind(expression: &str, survey: &Survey) -> Option<&'static str> {
    let outline = outline(expression).replace('|', " | ");
    let words: Vec<_> = outline.split_whitespace().collect();
    let last = words.split(|word| matches!(*word, "and" | "or")).next_back()?;
    if words.contains(&"if")
        || last.iter().any(|word| matches!(*word, "not" | "in" | "is") || word.contains(['=', '<', '>']))
    {
        return None;
    }
    match last {
        [.., "|", filter] if NUMBER_FILTERS.contains(filter) => Some("a number"),
        [.., "|", filter] if TEXT_FILTERS.contains(filter) => Some("text"),
        [.., "|", "list"] => Some("a list"),
        [path] => {
            let (_, key) = path.split_once('.').filter(|(name, _)| survey.registered.contains(*name))?;
            let kinds = [(&NUMBER_RESULTS[..], "a number"), (&TEXT_RESULTS, "text"), (&LIST_RESULTS, "a list")];
            kinds.into_iter().find(|(keys, _)| keys.contains(&key)).map(|(_, kind)| kind)
        }
        _ => None,
    }
}

/// The expression of a text that is nothing but `{{ expression }}`.
fn lone_expression(value: &Value) -> Option<&str> {
    value.as_str()?.strip_prefix("{{")?.strip_suffix("}}").filter(|inner| !inner.contains("}}")).map(str::trim)
}

pub(super) fn check(dialect: Dialect, survey: &Survey, task: &Task, findings: &mut Findings) {
    let refused = if dialect == Dialect::Modern { Level::Error } else { Level::Dialect };
    let mut report =
        |level, value: &Value, found: Diagnostic| findings.push((level, found.at(value.span()).at(task.span)));
    for condition in of(task) {
        let kind = match condition {
            Value::Int(_) | Value::Float(_) => Some("a number"),
            Value::Str(text) if text.trim().is_empty() => Some("empty"),
            Value::Str(text) if !text.has_braces() => kind(text, survey),
            _ => None,
        };
        if let Some(kind) = kind {
            let found = Diagnostic::new(format!(
                "the condition `{condition}` is {kind}; the modern dialect takes only booleans"
            ));
            report(
                refused,
                condition,
                found.hint("compare it, as in `x > 0` or `x | length > 0`, or run with `--dialect classic`"),
            );
        }
    }
    for items in task.looping.iter().map(|looping| &looping.items) {
        if lone_expression(items).is_some_and(|expression| outline(expression) == "range") {
            report(refused, items, Diagnostic::new("the modern dialect refuses a bare `range`").hint("add `| list`"));
        }
    }
    for (name, value) in
        task.args.iter().filter(|(name, _)| task.native() == Some("set_fact") && name.as_str() != Some("cacheable"))
    {
        if value.as_str().is_some_and(|text| ["yes", "no", "true", "false"].contains(&text.to_lowercase().as_str())) {
            report(
                Level::Dialect,
                value,
                Diagnostic::new(format!("`{name}` is a boolean in the classic dialect, and text in the modern"))
                    .hint("leave the quotes out"),
            );
        } else if lone_expression(value).and_then(|expression| kind(expression, survey)) == Some("a number") {
            report(
                Level::Dialect,
                value,
                Diagnostic::new(format!("`{name}` is text in the classic dialect, and a number in the modern"))
                    .hint("add `| int` where it is used"),
            );
        }
    }
}
