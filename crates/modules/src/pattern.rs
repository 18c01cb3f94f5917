//! Python's regular expressions, with their errors as failures of the task.

use callsheet_regex::{Flags, Match, Regex};

use crate::prelude::*;

pub(crate) struct Pattern(Regex);

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        Self::with(pattern, Flags::default())
    }

    /// With `^` and `$` at every line.
    pub fn multiline(pattern: &str) -> Result<Self> {
        Self::with(pattern, Flags { multiline: true, ..Flags::default() })
    }

    pub fn with(pattern: &str, flags: Flags) -> Result<Self> {
        Regex::compile(pattern, flags).map(Self).context(format_args!("Invalid regular expression {pattern}"))
    }

    fn checked<T>(&self, outcome: callsheet_regex::Result<T>) -> Result<T> {
        outcome.context(format_args!("Unable to apply the regular expression {}", self.0.pattern()))
    }

    pub fn search<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        self.checked(self.0.search(text))
    }

    pub fn matches_start(&self, text: &str) -> Result<bool> {
        self.checked(self.0.is_match(text))
    }

    /// The indexes of the lines in which it is found.
    pub fn matching(&self, lines: &[&str]) -> Result<Vec<usize>> {
        let found =
            |(index, line): (usize, &&str)| self.0.is_found(line).map(|found| found.then_some(index)).transpose();
        self.checked(lines.iter().enumerate().filter_map(found).collect())
    }

    /// `template`, filled with the groups of the first match in `text`.
    pub fn expand(&self, text: &str, template: &str) -> Result<String> {
        self.search(text)?.map_or_else(|| Ok(template.to_owned()), |found| self.checked(found.expand(template)))
    }

    /// The new text, and the number of matches.
    pub fn replace_all(&self, text: &str, template: &str) -> Result<(String, usize)> {
        self.0.subn(template, text, 0).context("Unable to process replace due to error")
    }

    /// A match's groups as a list, and its named groups as a dictionary.
    pub fn groups(&self, found: &Match) -> (Json, Json) {
        let names = self.0.pattern().split("(?P<").skip(1).filter_map(|rest| rest.split('>').next());
        let named = names.filter(|name| self.0.group_index(name).is_some()).map(|name| (name, found.named(name)));
        ((1..=self.0.group_count()).map(|index| found.group(index)).collect(), named.collect())
    }
}
