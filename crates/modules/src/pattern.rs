//! Python's regular expressions, with their errors as failures of the task.

use std::borrow::Cow;

use callsheet_regex::{Flags, Match, Regex};

use crate::prelude::*;

pub(crate) struct Pattern {
    regex: Regex,
    /// Pattern and text are both taken a byte at a time, each byte as the Latin-1 character of its number.
    is_bytes: bool,
}

fn bytes_as_characters(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        text.into()
    } else {
        crate::text::encode(text).into_iter().map(char::from).collect::<String>().into()
    }
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        Self::with(pattern, Flags::default())
    }

    /// With `^` and `$` at every line.
    pub fn multiline(pattern: &str) -> Result<Self> {
        Self::with(pattern, Flags { multiline: true, ..Flags::default() })
    }

    pub fn with(pattern: &str, flags: Flags) -> Result<Self> {
        let regex = Regex::compile(pattern, flags).context(format_args!("Invalid regular expression {pattern}"))?;
        Ok(Self { regex, is_bytes: false })
    }

    /// For [`matching`](Self::matching), [`expand`](Self::expand) and [`line_span`](Self::line_span) on a file's lines.
    pub fn for_lines(pattern: &str, host: &Host) -> Result<Self> {
        if !host.rules.patterns_match_bytes {
            return Self::new(pattern);
        }
        let pattern = Self::with(&bytes_as_characters(pattern), Flags { ascii: true, ..Flags::default() })?;
        Ok(Self { is_bytes: true, ..pattern })
    }

    fn subject<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.is_bytes { bytes_as_characters(text) } else { text.into() }
    }

    /// The indexes of the lines on which the first match starts and ends.
    pub fn line_span(&self, text: &str) -> Result<Option<(usize, usize)>> {
        let text = self.subject(text);
        let line = |offset: usize| text[..offset].matches('\n').count();
        Ok(self.search(&text)?.map(|found| (line(found.range().start), line(found.range().end))))
    }

    fn checked<T>(&self, outcome: callsheet_regex::Result<T>) -> Result<T> {
        outcome.context(format_args!("Unable to apply the regular expression {}", self.regex.pattern()))
    }

    pub fn search<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        self.checked(self.regex.search(text))
    }

    pub fn matches_start(&self, text: &str) -> Result<bool> {
        self.checked(self.regex.is_match(text))
    }

    /// The indexes of the lines in which it is found.
    pub fn matching(&self, lines: &[&str]) -> Result<Vec<usize>> {
        let found = |(index, line): (usize, &&str)| {
            self.regex.is_found(&self.subject(line)).map(|found| found.then_some(index)).transpose()
        };
        self.checked(lines.iter().enumerate().filter_map(found).collect())
    }

    /// `template`, filled with the groups of the first match in `text`.
    pub fn expand(&self, text: &str, template: &str) -> Result<String> {
        let subject = self.subject(text);
        let Some(found) = self.search(&subject)? else { return Ok(template.to_owned()) };
        let expanded = self.checked(found.expand(&self.subject(template)))?;
        Ok(if self.is_bytes {
            expanded.chars().map(|character| character as u8).collect::<Vec<_>>().to_text()
        } else {
            expanded
        })
    }

    /// The new text, and the number of matches.
    pub fn replace_all(&self, text: &str, template: &str) -> Result<(String, usize)> {
        self.regex.subn(template, text, 0).context("Unable to process replace due to error")
    }

    /// A match's groups as a list, and its named groups as a dictionary.
    pub fn groups(&self, found: &Match) -> (Json, Json) {
        let names = self.regex.pattern().split("(?P<").skip(1).filter_map(|rest| rest.split('>').next());
        let named = names.filter(|name| self.regex.group_index(name).is_some()).map(|name| (name, found.named(name)));
        ((1..=self.regex.group_count()).map(|index| found.group(index)).collect(), named.collect())
    }
}
