//! `wordwrap`, as Python's `textwrap` breaks lines.

use std::collections::VecDeque;

use callsheet_jinja::call::Builtin;
use callsheet_jinja::methods::text::lines;
use callsheet_jinja::{Result, bail, builtins};
use callsheet_value::Str;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "wordwrap" => wrap(s, width = 79, break_long_words = true, wrapstring, break_on_hyphens = true),
];

fn wrap(text: Str, width: i64, split_words: bool, separator: Option<Str>, at_hyphens: bool) -> Result<String> {
    if width <= 0 {
        bail!("invalid width {width} (must be > 0)");
    }
    let separator = separator.as_deref().unwrap_or("\n");
    let paragraph = |line: &str| {
        fill(chunks(&line.chars().collect::<Vec<_>>(), at_hyphens), width as usize, split_words, at_hyphens)
            .join(separator)
    };
    Ok(lines(&text, false).into_iter().map(paragraph).collect::<Vec<_>>().join(separator))
}

/// Runs of blanks, and the words or parts of words between them.
fn chunks(line: &[char], at_hyphens: bool) -> VecDeque<&[char]> {
    let is = |at: usize, test: fn(char) -> bool| line.get(at).is_some_and(|c| test(*c));
    let letter = |at: usize| is(at, |c| c.is_alphabetic() || c == '_');
    let hyphen = |at: usize| is(at, |c| c == '-');
    let back = |at: usize, count: usize| at.wrapping_sub(count);
    let after_hyphen = |at: usize| {
        hyphen(at - 1)
            && letter(back(at, 2))
            && (letter(back(at, 3)) || hyphen(back(at, 3)) && letter(back(at, 4)))
            && letter(at)
            && (letter(at + 1) || hyphen(at + 1) && letter(at + 2))
    };
    let dash_end = |at: usize| {
        let end = (at..).find(|end| !hyphen(*end))?;
        (end >= at + 2
            && is(back(at, 1), |c| c.is_alphanumeric() || "_!\"'&.,?".contains(c))
            && is(end, char::is_alphanumeric))
        .then_some(end)
    };
    let (mut chunks, mut start) = (VecDeque::new(), 0);
    while start < line.len() {
        let ends = |at: &usize| {
            line[*at].is_ascii_whitespace() != line[start].is_ascii_whitespace()
                || at_hyphens && (after_hyphen(*at) || dash_end(*at).is_some())
        };
        let end =
            dash_end(start).filter(|_| at_hyphens).or_else(|| (start + 1..line.len()).find(ends)).unwrap_or(line.len());
        chunks.push_back(&line[start..end]);
        start = end;
    }
    chunks
}

fn fill(mut chunks: VecDeque<&[char]>, width: usize, split_words: bool, at_hyphens: bool) -> Vec<String> {
    let is_blank = |chunk: &mut &[char]| chunk.iter().all(|c| c.is_whitespace());
    let mut lines = Vec::new();
    while !chunks.is_empty() {
        chunks.pop_front_if(|chunk| !lines.is_empty() && is_blank(chunk));
        let (mut line, mut room) = (Vec::new(), width);
        while let Some(chunk) = chunks.pop_front_if(|chunk| chunk.len() <= room) {
            room -= chunk.len();
            line.push(chunk);
        }
        if let Some(long) = chunks.pop_front_if(|chunk| chunk.len() > width && (split_words || line.is_empty())) {
            let hyphen = long[..room]
                .iter()
                .rposition(|c| *c == '-')
                .filter(|at| at_hyphens && long[..*at].iter().any(|c| *c != '-'));
            let (now, later) = long.split_at(if split_words { hyphen.map_or(room, |at| at + 1) } else { long.len() });
            line.push(now);
            if !later.is_empty() {
                chunks.push_front(later);
            }
        }
        line.pop_if(is_blank);
        if !line.is_empty() {
            lines.push(line.into_iter().flatten().collect());
        }
    }
    lines
}
