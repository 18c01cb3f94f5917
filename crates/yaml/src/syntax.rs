//! Turns libyaml's complaints into errors that say what to try.

use callsheet_source::{Diagnostic, SourceId};

use crate::libyaml::SyntaxError;

pub const QUOTE_TEMPLATES: &str = "a value that starts with `{{` needs quotes around all of it: \"{{ name }}/path\"";

pub fn explain(error: SyntaxError, text: &str, source: Option<SourceId>) -> Diagnostic {
    let mut message = format!("invalid YAML: {}", error.problem);
    if source.is_none() {
        message += &format!(" at line {}, column {}", error.at.line + 1, error.at.column + 1);
    }
    let mut diagnostic = Diagnostic::new(message).at(error.at.span(source));
    if let Some((context, at)) = &error.context {
        diagnostic = diagnostic.note(format!("{context} that starts on line {}", at.line + 1));
    }
    let line = text.lines().nth(error.at.line as usize).unwrap_or_default();
    let before = text.lines().take(error.at.line as usize).last().unwrap_or_default();
    match hint(&error.problem, before, line) {
        Some(hint) => diagnostic.hint(hint),
        None => diagnostic,
    }
}

fn hint(problem: &str, before: &str, line: &str) -> Option<&'static str> {
    let content = line.trim_start();
    let indent = &line[..line.len() - content.len()];
    let value = content.split_once(": ").map_or(content.trim_start_matches("- "), |(_, value)| value).trim_start();
    Some(if indent.contains('\t') {
        "indent with spaces; YAML allows no tabs there"
    } else if line.contains('\u{a0}') || before.contains('\u{a0}') {
        "this line or the one before it holds a non-breaking space; type a plain one"
    } else if content.starts_with("```") {
        "this is a Markdown fence; remove it, and the one at the end"
    } else if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker)) {
        "this looks like an unresolved merge conflict"
    } else if value.starts_with("{{") {
        QUOTE_TEMPLATES
    } else if problem.contains("control characters") {
        "this file holds a character that is not text; is it the right file?"
    } else if problem.contains("unknown escape") {
        "in double quotes a backslash starts an escape; double it, or use single quotes"
    } else if problem.contains("mapping values are not allowed") && value.contains(": ") {
        "a value that holds `: ` needs quotes around all of it"
    } else if value.starts_with(['"', '\'']) {
        "a value that starts with a quote must end with it; put the other kind of quotes around all of it"
    } else if problem.contains("expected") || problem.contains("not allowed in this context") {
        "check the indentation of this line and the one before it"
    } else {
        return None;
    })
}
