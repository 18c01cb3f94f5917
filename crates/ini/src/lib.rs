//! INI files as Python's `configparser` reads them: `ansible.cfg`, local facts, yum repositories and the `ini` lookup.
//! An INI inventory is another format, despite its name.
//!
//! [`parse`] gives a [`Document`], which is a list of [`Section`]s of [`Entry`]s, as they were written. The [`Syntax`]
//! holds what differs between those users.

use std::fmt;

/// The section whose entries every other section inherits.
pub const DEFAULTS: &str = "DEFAULT";
/// How deeply `%(name)s` may nest.
const MAX_INTERPOLATION_DEPTH: usize = 10;

#[derive(Default)]
pub struct Syntax<'a> {
    /// A `;` after a blank starts a comment.
    pub inline_comments: bool,
    /// Keys are not put in lower case.
    pub keeps_case: bool,
    /// A key needs no value.
    pub bare_keys: bool,
    /// A section or a key may be repeated.
    pub repeats: bool,
    /// The section of the keys that come before any header.
    pub first_section: Option<&'a str>,
    /// Whether an indented line is read as a line of its own, rather than as more of the value above.
    pub stands_alone: Option<&'a dyn Fn(&Indented) -> bool>,
}

pub struct Indented<'a> {
    pub section: &'a str,
    /// The key that it would continue.
    pub above: &'a str,
    pub content: &'a str,
    pub place: Place,
}

/// Both count from one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub line: u32,
    pub column: u32,
}

#[derive(Debug)]
pub struct Entry {
    pub key: String,
    pub value: Option<String>,
    pub place: Place,
}

#[derive(Debug)]
pub struct Section {
    pub name: String,
    pub entries: Vec<Entry>,
}

#[derive(Debug)]
pub struct Document {
    pub sections: Vec<Section>,
}

#[derive(Debug, PartialEq)]
pub enum Problem {
    NoSection,
    NoValue,
    RepeatedSection(String),
    RepeatedKey(String),
}

#[derive(Debug)]
pub struct Error {
    pub problem: Problem,
    pub place: Place,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let line = self.place.line;
        match &self.problem {
            Problem::NoSection => write!(out, "no section header before line {line}"),
            Problem::NoValue => write!(out, "expected `key = value` or `[section]` in line {line}"),
            Problem::RepeatedSection(name) => write!(out, "Duplicate section in line {line}: '{name}'"),
            Problem::RepeatedKey(key) => write!(out, "Duplicate option in line {line}: '{key}'"),
        }
    }
}

pub fn parse(text: &str, syntax: &Syntax) -> Result<Document, Error> {
    let section = |name: &str| Section { name: name.to_owned(), entries: Vec::new() };
    let mut sections = Vec::from_iter(syntax.first_section.map(section));
    let mut blank_lines = 0;
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let content = without_comment(line.trim(), syntax.inline_comments);
        if content.is_empty() {
            blank_lines += usize::from(line.trim().is_empty());
            continue;
        }
        let line_breaks = std::mem::take(&mut blank_lines) + 1;
        let place = Place { line: number, column: line.chars().take_while(|c| c.is_whitespace()).count() as u32 + 1 };
        if let Some(Section { name, entries }) = sections.last_mut()
            && let Some(Entry { key, value: Some(value), place: above }) = entries.last_mut()
            && place.column > above.column
            && !syntax.stands_alone.is_some_and(|ask| ask(&Indented { section: name, above: key, content, place }))
        {
            value.extend([&"\n".repeat(line_breaks), content]);
            continue;
        }
        let fail = |problem| Err(Error { problem, place });
        if let Some(name) = header(content) {
            if !syntax.repeats && name != DEFAULTS && sections.iter().any(|known| known.name == name) {
                return fail(Problem::RepeatedSection(name.to_owned()));
            }
            sections.push(section(name));
            continue;
        }
        let (key, value) = split(content);
        let key = if syntax.keeps_case { key.to_owned() } else { key.to_lowercase() };
        if key.is_empty() || (value.is_none() && !syntax.bare_keys) {
            return fail(Problem::NoValue);
        }
        let Some(Section { entries, .. }) = sections.last_mut() else { return fail(Problem::NoSection) };
        if !syntax.repeats && entries.iter().any(|known| known.key == key) {
            return fail(Problem::RepeatedKey(key));
        }
        entries.push(Entry { key, value: value.map(str::to_owned), place });
    }
    Ok(Document { sections })
}

/// The name in `[name]`.
pub fn header(content: &str) -> Option<&str> {
    Some(content.strip_prefix('[')?.rsplit_once(']')?.0).filter(|name| !name.is_empty())
}

/// A line's key, and its value if it has one.
pub fn split(content: &str) -> (&str, Option<&str>) {
    content.split_once(['=', ':']).map_or((content, None), |(key, value)| (key.trim(), Some(value.trim())))
}

fn without_comment(line: &str, inline: bool) -> &str {
    if line.starts_with(['#', ';']) {
        return "";
    }
    let comment = line.match_indices(';').find(|(at, _)| inline && line[..*at].ends_with(char::is_whitespace));
    comment.map_or(line, |(at, _)| line[..at].trim_end())
}

impl Document {
    /// Those written in the section itself.
    pub fn entries<'a>(&'a self, section: &'a str) -> impl Iterator<Item = &'a Entry> {
        self.sections.iter().filter(move |known| known.name == section).flat_map(|known| &known.entries)
    }

    /// The section's own entry, or the one that it inherits.
    pub fn get<'a>(&'a self, section: &'a str, key: &str) -> Option<&'a Entry> {
        self.entries(section).chain(self.entries(DEFAULTS)).find(|entry| entry.key == key)
    }

    /// Fills in `%(name)s` and `%%`. Nothing if a `%` is followed by anything else, or by an unknown name.
    pub fn interpolate(&self, section: &str, value: &str) -> Option<String> {
        self.interpolate_within(MAX_INTERPOLATION_DEPTH, section, value)
    }

    fn interpolate_within(&self, depth: usize, section: &str, mut rest: &str) -> Option<String> {
        let mut filled = String::new();
        while let Some((before, after)) = rest.split_once('%') {
            filled += before;
            if let Some(after) = after.strip_prefix('%') {
                filled.push('%');
                rest = after;
                continue;
            }
            let (name, after) = after.strip_prefix('(')?.split_once(")s")?;
            let named = self.get(section, name).or_else(|| self.get(section, &name.to_lowercase()))?;
            filled += &self.interpolate_within(depth.checked_sub(1)?, section, named.value.as_ref()?)?;
            rest = after;
        }
        Some(filled + rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_goes_on_over_indented_and_blank_lines() {
        let document = parse("[a]\nKey = one ; two\n\n# note\n  three\n\nnext: 4\n", &Syntax::default()).unwrap();
        let values: Vec<_> = document.entries("a").map(|it| (it.key.as_str(), it.value.as_deref().unwrap())).collect();
        assert_eq!(values, [("key", "one ; two\n\nthree"), ("next", "4")]);
    }

    #[test]
    fn names_are_filled_in_from_the_section_and_the_defaults() {
        let document = parse("[DEFAULT]\nroot=/srv\n[a]\nx=%(Root)s/x\nloop=%(loop)s", &Syntax::default()).unwrap();
        assert_eq!(document.interpolate("a", "%(x)s 5%%").unwrap(), "/srv/x 5%");
        for bad in ["5%", "%(nosuch)s", "%(loop)s"] {
            assert_eq!(document.interpolate("a", bad), None, "{bad}");
        }
    }

    #[test]
    fn each_problem_has_its_line() {
        for (text, problem, line) in [
            ("a=1", Problem::NoSection, 1),
            ("[s]\na", Problem::NoValue, 2),
            ("[s]\na=1\nA=2", Problem::RepeatedKey("a".into()), 3),
            ("[s]\n[s]", Problem::RepeatedSection("s".into()), 2),
        ] {
            let error = parse(text, &Syntax::default()).unwrap_err();
            assert_eq!((error.problem, error.place.line), (problem, line));
        }
    }
}
