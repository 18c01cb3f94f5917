//! Python's `re` and `fnmatch`. Positions are in bytes.
//!
//! A [`Regex`] is a Python pattern, translated to the syntax of `fancy-regex` and run with a limit on backtracking.

mod fnmatch;
mod replacement;
mod translate;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};

use fancy_regex::{RegexBuilder, RegexInput};

pub use fnmatch::fnmatch;
use replacement::Replacement;

const CACHED_PATTERNS: usize = 2048;
static BACKTRACK_LIMIT: AtomicUsize = AtomicUsize::new(50_000_000);

/// How many steps one search may backtrack, for patterns compiled from now on.
pub fn set_backtrack_limit(steps: usize) {
    BACKTRACK_LIMIT.store(steps, Ordering::Relaxed);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    pub ignore_case: bool,
    pub multiline: bool,
    pub dot_all: bool,
    pub verbose: bool,
    pub ascii: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<fancy_regex::Error> for Error {
    fn from(error: fancy_regex::Error) -> Self {
        Self(match error {
            fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
            fancy_regex::Error::RuntimeError(_) => "the pattern backtracks past the limit on this text".into(),
            other => other.to_string(),
        })
    }
}

/// A compiled pattern. Cloning shares it.
#[derive(Clone, Debug)]
pub struct Regex(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    pattern: String,
    flags: Flags,
    names: Vec<Option<String>>,
    has_dollar: bool,
    /// By `Goal`, and by whether `$` must allow for a final newline, which takes a slower engine.
    engines: [[OnceLock<Result<fancy_regex::Regex>>; 2]; 3],
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Any,
    Whole,
    NotEmpty,
}

/// One match and its groups.
#[derive(Clone, Debug)]
pub struct Match<'t> {
    text: &'t str,
    groups: Vec<Option<Range<usize>>>,
    regex: Regex,
}

impl Regex {
    pub fn new(pattern: &str) -> Result<Self> {
        Self::compile(pattern, Flags::default())
    }

    /// Compiles a pattern, or finds it in the cache.
    pub fn compile(pattern: &str, flags: Flags) -> Result<Self> {
        static CACHE: LazyLock<RwLock<HashMap<String, Vec<Regex>>>> = LazyLock::new(RwLock::default);
        let cache = CACHE.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache.get(pattern).and_then(|all| all.iter().find(|regex| regex.0.flags == flags)) {
            return Ok(known.clone());
        }
        drop(cache);
        let names = translate::translate(pattern, flags, false)?.names;
        let has_dollar = pattern.contains('$');
        let regex =
            Self(Arc::new(Compiled { pattern: pattern.into(), flags, names, has_dollar, engines: Default::default() }));
        regex.engine(Goal::Any, "")?;
        let mut cache = CACHE.write().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= CACHED_PATTERNS {
            cache.clear();
        }
        cache.entry(pattern.into()).or_default().push(regex.clone());
        Ok(regex)
    }

    pub fn pattern(&self) -> &str {
        &self.0.pattern
    }

    /// How many groups it captures, the whole match aside.
    pub fn group_count(&self) -> usize {
        self.0.names.len()
    }

    pub fn group_index(&self, name: &str) -> Option<usize> {
        self.0.names.iter().position(|known| known.as_deref() == Some(name)).map(|index| index + 1)
    }

    fn engine(&self, goal: Goal, text: &str) -> Result<&fancy_regex::Regex> {
        let final_newline = self.0.has_dollar && text.ends_with('\n');
        let engine = self.0.engines[goal as usize][usize::from(final_newline)].get_or_init(|| {
            let source = translate::translate(&self.0.pattern, self.0.flags, final_newline)?.source;
            let source = if goal == Goal::Whole { format!(r"(?:{source})\z") } else { source };
            let limit = BACKTRACK_LIMIT.load(Ordering::Relaxed);
            Ok(RegexBuilder::new(&source).backtrack_limit(limit).find_not_empty(goal == Goal::NotEmpty).build()?)
        });
        engine.as_ref().map_err(Error::clone)
    }

    fn run<'t>(&self, goal: Goal, text: &'t str, start: usize, anchored: bool) -> Result<Option<Match<'t>>> {
        let found =
            self.engine(goal, text)?.captures_input(RegexInput::new(text).from_pos(start).anchored(anchored))?;
        Ok(found.map(|found| {
            let groups = (0..=self.group_count()).map(|index| found.get(index).map(|group| group.range())).collect();
            Match { text, groups, regex: self.clone() }
        }))
    }

    /// Whether `search` would find something.
    pub fn is_found(&self, text: &str) -> Result<bool> {
        Ok(self.engine(Goal::Any, text)?.is_match(text)?)
    }

    /// Whether `match_start` would.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        Ok(self
            .engine(Goal::Any, text)?
            .find_input(RegexInput::new(text).anchored(true))?
            .is_some_and(|it| it.start() == 0))
    }

    /// `re.search`
    pub fn search<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        self.run(Goal::Any, text, 0, false)
    }

    /// `re.match`
    pub fn match_start<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        self.run(Goal::Any, text, 0, true)
    }

    /// `re.fullmatch`
    pub fn fullmatch<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>> {
        self.run(Goal::Whole, text, 0, true)
    }

    /// `re.finditer`
    pub fn find_iter<'t>(&self, text: &'t str) -> impl Iterator<Item = Result<Match<'t>>> {
        let mut last = Some((0, false));
        std::iter::from_fn(move || {
            let (end, was_empty) = last.take()?;
            let found = if was_empty { self.after_empty(text, end) } else { self.run(Goal::Any, text, end, false) };
            found
                .transpose()
                .inspect(|found| last = found.as_ref().ok().map(|it| (it.range().end, it.range().is_empty())))
        })
    }

    /// After an empty match, Python allows a longer one at the same place.
    fn after_empty<'t>(&self, text: &'t str, at: usize) -> Result<Option<Match<'t>>> {
        let Some(next) = text[at..].chars().next() else { return Ok(None) };
        // A pattern that only ever matches nothing has no such engine.
        if self.engine(Goal::NotEmpty, text).is_ok()
            && let Some(found) = self.run(Goal::NotEmpty, text, at, true)?
        {
            return Ok(Some(found));
        }
        self.run(Goal::Any, text, at + next.len_utf8(), false)
    }

    /// `re.sub`. A count of 0 replaces all.
    pub fn sub(&self, replacement: &str, text: &str, count: usize) -> Result<String> {
        Ok(self.subn(replacement, text, count)?.0)
    }

    /// `re.subn`: the text, and how many matches were replaced.
    pub fn subn(&self, replacement: &str, text: &str, count: usize) -> Result<(String, usize)> {
        let replacement = Replacement::parse(replacement, self)?;
        let (mut out, mut copied, mut done) = (String::with_capacity(text.len()), 0, 0);
        for found in self.find_iter(text).take(if count == 0 { usize::MAX } else { count }) {
            let found = found?;
            out.push_str(&text[copied..found.range().start]);
            replacement.expand(&found, &mut out);
            (copied, done) = (found.range().end, done + 1);
        }
        Ok((out + &text[copied..], done))
    }
}

impl<'t> Match<'t> {
    pub fn range(&self) -> Range<usize> {
        self.groups[0].clone().unwrap_or_default()
    }

    pub fn as_str(&self) -> &'t str {
        &self.text[self.range()]
    }

    /// `None` for a group that took no part.
    pub fn group(&self, index: usize) -> Option<&'t str> {
        self.text.get(self.groups.get(index)?.clone()?)
    }

    pub fn named(&self, name: &str) -> Option<&'t str> {
        self.group(self.regex.group_index(name)?)
    }

    /// `Match.expand`
    pub fn expand(&self, replacement: &str) -> Result<String> {
        let mut out = String::new();
        Replacement::parse(replacement, &self.regex)?.expand(self, &mut out);
        Ok(out)
    }
}

/// `re.escape`
pub fn escape(text: &str) -> String {
    let special = |c: char| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c);
    text.chars().flat_map(|c| special(c).then_some('\\').into_iter().chain([c])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn substitutions() {
        for (pattern, replacement, text, expected) in [
            ("(.*)", r"<\1>", "abc", "<abc><>"),
            ("x*", "-", "axb", "-a--b-"),
            ("|a", "-", "a", "---"),
            ("$", "!", "a\nb\n", "a\nb!\n!"),
            ("(?m)^", "#", "a\nb", "#a\n#b"),
            (r"(?P<h>\w+):(\d+)", r"\g<2>0 \g<h> $1\n\.", "h:80", "800 h $1\n\\."),
            (r"(?P<x>a)(b)(?P=x)\2", "-", "abab", "-"),
            (r"[]a[&&~~-]", "-", "]a[&~b", "-----b"),
            (r"[\w-]+\<", "-", "a-b<", "-"),
            ("a{,1}{x}", "-", "a{x}", "-"),
            ("(?x) a [ ] # note\n b", "-", "a b", "-"),
            (r"(?a)\w", "-", "aé", "-é"),
            (r"(?i)(?<=A)b\Z", "-", "aB", "a-"),
            (r"\101\x42", "-", "AB", "-"),
        ] {
            assert_eq!(
                Regex::new(pattern).and_then(|it| it.sub(replacement, text, 0)).as_deref(),
                Ok(expected),
                "{pattern}"
            );
        }
    }

    #[test]
    fn anchoring() {
        let regex = Regex::new("a|ab").unwrap();
        assert!(regex.is_found("ba").unwrap() && !regex.is_match("ba").unwrap());
        assert!(regex.match_start("ba").unwrap().is_none() && regex.fullmatch("ba").unwrap().is_none());
        assert!(Regex::new("(?=a)a").unwrap().match_start("ba").unwrap().is_none());
        assert_eq!(regex.fullmatch("ab").unwrap().unwrap().as_str(), "ab");
    }

    #[test]
    fn refusals() {
        for pattern in ["(", "a)", "[a", r"\p{L}", "*a", "a**", r"\1", "[z-a]", "a(?i)", "(?<n>a)"] {
            assert!(Regex::new(pattern).is_err(), "{pattern}");
        }
        assert!(Regex::new("a").unwrap().sub(r"\1", "a", 0).is_err());
    }
}
