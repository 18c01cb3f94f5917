//! `ansible.cfg`, as Python's configparser reads it, but forgiving of repeats and stray indents.

use std::collections::HashMap;
use std::path::Path;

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
        let mut ini = Self::default();
        let mut section: Option<String> = None;
        // The key that a deeper line would continue, and its indent.
        let mut open: Option<(String, usize)> = None;
        for (line, number) in text.lines().zip(1..) {
            let content = without_comment(line);
            if content.is_empty() {
                continue;
            }
            let indent = line.chars().take_while(|c| c.is_whitespace()).count();
            let span = source.at(number, indent as u32 + 1);
            let pair = content.split_once(['=', ':']).map(|(key, value)| (key.trim().to_lowercase(), value.trim()));
            let header = content.strip_prefix('[').and_then(|rest| rest.split_once(']')).map(|(name, _)| name.trim());
            if let (Some(section), Some((key, _))) = (&section, open.as_ref().filter(|(_, outer)| indent > *outer)) {
                if header.is_none() && !pair.as_ref().is_some_and(|(key, _)| table::is_key(section, key)) {
                    ini.continue_value(section, key, content);
                    continue;
                }
                let message = format!("this line is indented, so Ansible would take it for more of `{key}`");
                warnings.push(Diagnostic::new(message).at(span).note("callsheet reads it as a line of its own"));
            }
            match (header, pair, &section) {
                (Some(name), ..) => (section, open) = (Some(name.to_owned()), None),
                (None, Some((key, value)), Some(section)) if !key.is_empty() => {
                    let entries = ini.0.entry(section.clone()).or_default();
                    let earlier = entries.insert(key.clone(), Entry { text: value.to_owned(), span });
                    if let Some(earlier) = earlier.filter(|earlier| earlier.text != value) {
                        let error = Diagnostic::new(format!("`{key}` is set twice in [{section}]")).at(span);
                        return Err(error.hint(format!("remove this one, or the one on line {}", earlier.span.line)));
                    }
                    open = Some((key, indent));
                }
                (None, Some(_), None) => {
                    let error = Diagnostic::new("this setting comes before any section").at(span);
                    return Err(error.hint("put `[defaults]` above it"));
                }
                _ => return Err(Diagnostic::new("expected `key = value` or `[section]`").at(span)),
            }
        }
        Ok(ini)
    }

    fn continue_value(&mut self, section: &str, key: &str, more: &str) {
        if let Some(entry) = self.0.get_mut(section).and_then(|entries| entries.get_mut(key)) {
            entry.text = format!("{}\n{more}", entry.text);
        }
    }

    pub fn get(&self, section: &str, key: &str) -> Option<&Entry> {
        self.0.get(section)?.get(key).or_else(|| self.0.get("DEFAULT")?.get(key))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &str, &Entry)> {
        self.0
            .iter()
            .flat_map(|(section, keys)| keys.iter().map(|(key, entry)| (section.as_str(), key.as_str(), entry)))
    }
}

/// `#` starts a comment only at the start of a line; `;` also after a blank.
fn without_comment(line: &str) -> &str {
    let line = line.trim();
    if line.starts_with(['#', ';']) {
        return "";
    }
    let comment = line.match_indices(';').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
    comment.map_or(line, |(at, _)| line[..at].trim_end())
}
