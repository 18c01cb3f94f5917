//! Adds to an error what is too costly to work out for one that `default` may yet catch.

use callsheet_source::{Span, closest};

use crate::{Error, Scope, render_stack};

/// How far below the start of a text its words are looked for.
const MAX_LINES: usize = 200;

impl Scope {
    pub(crate) fn explained(&self, error: Error) -> Error {
        if !render_stack::is_idle() {
            return error;
        }
        let hint = error.missing().and_then(|missing| {
            let names = self.0.variables.names();
            let meant = closest(missing, names.iter().map(|name| name.as_str()))?;
            let origin = self.0.variables.origin(meant).map(|span| format!(" ({span})")).unwrap_or_default();
            Some(format!("did you mean `{meant}`{origin}?"))
        });
        error.explain(|mut diagnostic| {
            let word = diagnostic.span.zip(diagnostic.highlight.as_deref());
            diagnostic.span = word.and_then(|(span, word)| locate(span, word)).or(diagnostic.span);
            diagnostic.hint = diagnostic.hint.take().or(hint);
            diagnostic
        })
    }
}

/// Where a word first stands alone, from `start` on. A text in YAML may run over several lines.
fn locate(start: Span, word: &str) -> Option<Span> {
    let source = start.source.get();
    let lines = source.text.as_ref()?.lines().skip(start.line.checked_sub(1)? as usize).take(MAX_LINES);
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    lines.zip(start.line..).find_map(|(line, number)| {
        let alone = line
            .match_indices(word)
            .filter(|(at, _)| !line[..*at].ends_with(in_word) && !line[at + word.len()..].starts_with(in_word));
        let mut columns = alone.map(|(at, _)| line[..at].chars().count() as u32 + 1);
        columns
            .find(|column| number > start.line || *column >= start.column)
            .map(|column| start.source.at(number, column))
    })
}
