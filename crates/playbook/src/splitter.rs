//! Arguments written as `key=value` text.

use std::ops::Range;

use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dict, Str};

/// The options that a free-form command line may carry; any other `k=v` is part of the command.
const COMMAND_OPTIONS: [&str; 8] =
    ["creates", "removes", "chdir", "executable", "warn", "stdin", "stdin_add_newline", "strip_empty_ends"];

/// The words of `text`. Spaces inside quotes and Jinja delimiters separate nothing.
fn word_ranges(text: &str) -> Result<Vec<Range<usize>>> {
    let bytes = text.as_bytes();
    let (mut words, mut start, mut quote, mut depth) = (Vec::new(), None, None, [0usize; 3]);
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        if matches!(byte, b' ' | b'\n') && quote.is_none() && depth == [0; 3] {
            words.extend(start.take().map(|start| start..at));
            at += 1;
            continue;
        }
        start.get_or_insert(at);
        let pair = bytes.get(at..at + 2).unwrap_or_default();
        if let Some(kind) = [b"{{", b"{%", b"{#"].iter().position(|open| pair == *open) {
            depth[kind] += 1;
            at += 1;
        } else if let Some(kind) = [b"}}", b"%}", b"#}"].iter().position(|close| pair == *close) {
            depth[kind] = depth[kind].saturating_sub(1);
            at += 1;
        } else if matches!(byte, b'"' | b'\'') && (at == 0 || bytes[at - 1] != b'\\') {
            quote = match quote {
                None => Some(byte),
                Some(open) => (open != byte).then_some(open),
            };
        }
        at += 1;
    }
    if quote.is_some() || depth != [0; 3] {
        return Err(Diagnostic::new("failed at splitting arguments, either an unbalanced jinja2 block or quotes")
            .hint("close the quote, or give the text as the `cmd` option"));
    }
    words.extend(start.map(|start| start..text.len()));
    Ok(words)
}

pub fn split_words(text: &str) -> Result<Vec<&str>> {
    Ok(word_ranges(text)?.into_iter().map(|range| &text[range]).collect())
}

/// The `key=value` words of `text`. What is left over stands, with its spacing, under `_raw_params`.
/// In a `command_line` only a few keys are options.
pub fn parse_pairs(text: &Str, command_line: bool) -> Result<Dict> {
    let mut options = Dict::new();
    let mut rest = String::new();
    let mut end_of_last = 0;
    let (mut continued, mut after_option) = (false, false);
    for range in word_ranges(text).map_err(|error| error.at(text.span()))? {
        let (gap, word) = (&text[end_of_last..range.start], &text[range.clone()]);
        end_of_last = range.end;
        let gap = if std::mem::take(&mut continued) { gap.replacen('\n', " ", 1) } else { gap.to_owned() };
        // An option takes the line break that follows it along.
        let gap =
            if after_option && gap.starts_with('\n') { format!(" {}", gap.trim_start_matches('\n')) } else { gap };
        let option = pair(word).filter(|(key, _)| !command_line || COMMAND_OPTIONS.contains(&key.as_str()));
        let starts_line = after_option && rest.ends_with('\n');
        after_option = option.is_some();
        if option.is_some() || word == "\\" {
            rest.push_str(gap.strip_suffix(' ').unwrap_or(&gap));
            continued = option.is_none();
            options.extend(option.map(|(key, value)| (text.derive(key), text.derive(value))));
        } else {
            let follows_option = starts_line || rest.is_empty() && range.start > gap.len();
            rest.push_str(if follows_option { gap.strip_prefix(' ').unwrap_or(&gap) } else { &gap });
            rest.push_str(&if word.contains("\\=") && pair(word).is_none() {
                word.replace("\\=", "=")
            } else {
                word.into()
            });
        }
    }
    if !rest.trim().is_empty() {
        let end = &text[end_of_last..];
        rest.push_str(if after_option { end.trim_start_matches('\n') } else { end });
        options.insert("_raw_params", text.derive(rest));
    }
    Ok(options)
}

fn pair(word: &str) -> Option<(String, String)> {
    if !word.contains('=') {
        return None;
    }
    let word = unescape(word);
    let (equals, _) = word.match_indices('=').find(|(at, _)| *at > 0 && !word[..*at].ends_with('\\'))?;
    let (key, value) = (word[..equals].trim(), word[equals + 1..].trim());
    // `{{ a | f(b=c) }}` is one template, not a key and a value.
    if key.matches("{{").count() > key.matches("}}").count() {
        return None;
    }
    let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some((key.to_owned(), quoted.filter(|inner| !inner.ends_with('\\')).unwrap_or(value).to_owned()))
}

/// Reads Python's backslash escapes, and leaves unknown ones alone.
fn unescape(word: &str) -> String {
    let mut plain = String::with_capacity(word.len());
    let mut rest = word;
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let code = |digits: usize| {
            let character = char::from_u32(u32::from_str_radix(after.get(1..=digits)?, 16).ok()?)?;
            Some((character, digits + 1))
        };
        let escape = match after.chars().next() {
            Some('x') => code(2),
            Some('u') => code(4),
            Some('U') => code(8),
            Some(letter) => "\\'\"abfnrtv".find(letter).map(|at| (b"\\'\"\x07\x08\x0c\n\r\t\x0b"[at] as char, 1)),
            None => None,
        };
        let (character, length) = escape.unwrap_or(('\\', 0));
        plain.push(character);
        rest = &after[length..];
    }
    plain + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str, command_line: bool, expected: &str) {
        assert_eq!(callsheet_value::Value::from(parse_pairs(&text.into(), command_line).unwrap()).repr(), expected);
    }

    #[test]
    fn pairs_and_leftovers() {
        check("a=1 b=\"two words\" c= d=x=y", false, "{'a': '1', 'b': 'two words', 'c': '', 'd': 'x=y'}");
        check("a={{ x | f('p q') }} b='t\\tu'", false, "{'a': \"{{ x | f('p q') }}\", 'b': 't\\tu'}");
        check("{{ a | f(b=c) }}", false, "{'_raw_params': '{{ a | f(b=c) }}'}");
        check("ls chdir=sub a=b", true, "{'chdir': 'sub', '_raw_params': 'ls a=b'}");
        check("chdir=sub ls  -l", true, "{'chdir': 'sub', '_raw_params': 'ls  -l'}");
        check("cat <<E\n  two  spaces\nE\n", true, "{'_raw_params': 'cat <<E\\n  two  spaces\\nE\\n'}");
        check("echo a \\\nb", true, "{'_raw_params': 'echo a b'}");
    }

    #[test]
    fn an_open_quote_is_refused() {
        assert!(parse_pairs(&"echo it's".into(), true).is_err());
    }
}
