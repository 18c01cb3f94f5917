//! `ansible.cfg`, as Python's configparser reads it, but forgiving of repeats and stray indents.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use callsheet_ini::{DEFAULTS, Indented, Place, Problem, Syntax};
use callsheet_source::{Diagnostic, Result, SourceId, Span, read_text};

use crate::table;

#[derive(Clone, Debug)]
pub struct Entry {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Ini(HashMap<String, HashMap<String, Entry>>);

impl Ini {
    pub fn read(path: &Path, warnings: &mut Vec<Diagnostic>) -> Result<Self> {
        let text = read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
        let source = SourceId::register(path, Some(text.as_str().into()));
        let (span, warnings) = (|place: Place| source.at(place.line, place.column), RefCell::new(warnings));
        let stands_alone = |line: &Indented| {
            let (key, value) = callsheet_ini::split(line.content);
            let is_setting = value.is_some() && table::is_key(section_name(line.section), &key.to_lowercase());
            let is_own_line = is_setting || callsheet_ini::header(line.content).is_some();
            if is_own_line {
                let message = format!("this line is indented, so Ansible would take it for more of `{}`", line.above);
                let warning = Diagnostic::new(message).at(span(line.place));
                warnings.borrow_mut().push(warning.note("callsheet reads it as a line of its own"));
            }
            is_own_line
        };
        let syntax =
            Syntax { inline_comments: true, repeats: true, stands_alone: Some(&stands_alone), ..Syntax::default() };
        let document = callsheet_ini::parse(&text, &syntax).map_err(|error| match error.problem {
            Problem::NoSection => Diagnostic::new("this setting comes before any section")
                .at(span(error.place))
                .hint("put `[defaults]` above it"),
            _ => Diagnostic::new("expected `key = value` or `[section]`").at(span(error.place)),
        })?;
        let mut ini = Self::default();
        for section in document.sections {
            let name = section_name(&section.name);
            let entries = ini.0.entry(name.to_owned()).or_default();
            for callsheet_ini::Entry { key, value, place } in section.entries {
                let entry = Entry { text: value.unwrap_or_default(), span: span(place) };
                if let Some(earlier) = entries.get(&key).filter(|earlier| earlier.text != entry.text) {
                    let error = Diagnostic::new(format!("`{key}` is set twice in [{name}]")).at(entry.span);
                    return Err(error.hint(format!("remove this one, or the one on line {}", earlier.span.line)));
                }
                entries.insert(key, entry);
            }
        }
        Ok(ini)
    }

    pub fn get(&self, section: &str, key: &str) -> Option<&Entry> {
        self.0.get(section)?.get(key).or_else(|| self.0.get(DEFAULTS)?.get(key))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &str, &Entry)> {
        self.0
            .iter()
            .flat_map(|(section, keys)| keys.iter().map(|(key, entry)| (section.as_str(), key.as_str(), entry)))
    }
}

/// `[ defaults ]` and `[defaults] # see [x]` both mean `defaults`.
fn section_name(header: &str) -> &str {
    header.split(']').next().unwrap_or(header).trim()
}
