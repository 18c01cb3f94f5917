//! INI inventories.

use std::path::Path;

use callsheet_source::{Diagnostic, Result, SourceId, Span};
use callsheet_value::{Dict, Holds, Str, Trust, Value, literal};
use indexmap::IndexMap;

use super::add_hosts;
use crate::Inventory;
use crate::graph::{GroupId, UNGROUPED};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Children,
    Variables,
}

/// A group that was mentioned, and that a later section must declare.
struct Promise {
    at: Span,
    parents: Vec<GroupId>,
}

struct Reader<'a> {
    inventory: &'a mut Inventory,
    secret: bool,
    group: GroupId,
    section: Section,
    promises: IndexMap<String, Promise>,
}

/// A Python set, such as `{1, 2}`.
fn set_as_list(text: &str) -> Option<Value> {
    let members = if text == "set()" { "" } else { text.strip_prefix('{')?.strip_suffix('}')? };
    let listed = literal::parse(&format!("[{members}]"), Trust::Trusted)?;
    let members = listed.as_list().filter(|members| members.iter().all(Value::is_hashable))?;
    Some(Value::list(members.iter().map(|member| (member, true)).collect::<Dict>().keys()))
}

pub fn read(inventory: &mut Inventory, path: &Path) -> Result<()> {
    let (text, secret) = inventory.options.loader.text(path)?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let source = SourceId::register(path, (!secret).then(|| text.as_str().into()));
    let mut reader = Reader { inventory, secret, group: UNGROUPED, section: Section::Hosts, promises: IndexMap::new() };
    for (line, number) in text.lines().zip(1..) {
        let at = source.at(number, line.chars().take_while(|c| c.is_whitespace()).count() as u32 + 1);
        reader.line(line.trim(), at).map_err(|error| error.at(at))?;
    }
    match reader.promises.iter().min_by_key(|(_, promise)| promise.at) {
        None => Ok(()),
        Some((name, promise)) => Err(Diagnostic::new(format!("the group `{name}` is not defined"))
            .at(promise.at)
            .hint(format!("add a section [{name}] or [{name}:children]; it may be empty"))),
    }
}

fn is_blank_or_note(text: &str) -> bool {
    text.trim().is_empty() || text.trim_start().starts_with(['#', ';'])
}

impl Reader<'_> {
    fn line(&mut self, line: &str, at: Span) -> Result<()> {
        if is_blank_or_note(line) {
            return Ok(());
        }
        if line.contains('\u{a0}') {
            self.warn("this line holds a non-breaking space, which separates nothing", at, "type a plain space");
        }
        let bracketed = line.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        if let Some((header, _)) = bracketed.filter(|(_, rest)| is_blank_or_note(rest)) {
            return self.header(header, at);
        }
        match self.section {
            Section::Hosts => self.hosts(line, at),
            Section::Children => self.child(line, at),
            Section::Variables => self.group_variable(line, at),
        }
    }

    fn warn(&self, message: &str, at: Span, hint: &str) {
        self.inventory.graph.warnings.add(Diagnostic::new(message).at(at).hint(hint));
    }

    fn header(&mut self, header: &str, at: Span) -> Result<()> {
        let (name, kind) = header.split_once(':').unwrap_or((header, "hosts"));
        let name = name.trim();
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err(
                Diagnostic::new(format!("invalid section [{header}]")).hint("a group's name can hold no spaces")
            );
        }
        self.section = match kind.trim() {
            "hosts" => Section::Hosts,
            "children" => Section::Children,
            "vars" => Section::Variables,
            other => {
                let error = Diagnostic::new(format!("Section [{header}] has unknown type: {other}"));
                return Err(error.hint("write [group], [group:vars] or [group:children]"));
            }
        };
        let graph = self.inventory.edit();
        let is_new = graph.find_group(name).is_none();
        self.group = graph.add_group(name)?;
        if self.section != Section::Variables {
            let parents = self.promises.swap_remove(name).map(|promise| promise.parents).unwrap_or_default();
            parents.into_iter().try_for_each(|parent| graph.add_child(parent, self.group))?;
        } else if is_new {
            self.promises.entry(name.to_owned()).or_insert(Promise { at, parents: Vec::new() });
        }
        Ok(())
    }

    fn child(&mut self, line: &str, at: Span) -> Result<()> {
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if !is_blank_or_note(rest) || name.contains([':', ']']) {
            return Err(Diagnostic::new("expected one group's name on this line"));
        }
        match self.inventory.graph.find_group(name) {
            Some(child) => self.inventory.edit().add_child(self.group, child)?,
            None => {
                self.promises.entry(name.into()).or_insert(Promise { at, parents: Vec::new() }).parents.push(self.group)
            }
        }
        Ok(())
    }

    fn group_variable(&mut self, line: &str, at: Span) -> Result<()> {
        let (name, text) = line.split_once('=').ok_or_else(|| Diagnostic::new("expected key=value on this line"))?;
        let (name, value) = self.variable(name.trim(), text.trim(), at);
        if value.as_str().is_some_and(|value| value == text.trim() && value.contains(" #")) {
            self.warn("the `#` and what follows are part of this value", at, "put the note on a line of its own");
        }
        self.inventory.edit().define_for_group(self.group, Dict::from_iter([(name, value)]))
    }

    fn hosts(&mut self, line: &str, at: Span) -> Result<()> {
        let words = shell_words(line)?;
        let Some(((_, entry), assignments)) = words.split_first() else { return Ok(()) };
        if entry == "---" || entry.ends_with(':') && !entry.ends_with("::") {
            let error = Diagnostic::new(format!("`{entry}` is not a host's name"));
            return Err(error.hint("if this file is YAML, end its name with .yml"));
        }
        let mut variables = Dict::new();
        for (column, word) in assignments {
            let at = Span { column: at.column + column, ..at };
            let Some((name, text)) = word.split_once('=') else {
                let error = Diagnostic::new("expected key=value after the host's name").at(at);
                return Err(error.hint("put no spaces around `=`, and quotes around a value that holds any"));
            };
            variables.extend([self.variable(name, text, at)]);
        }
        for host in add_hosts(self.inventory, entry)? {
            let graph = self.inventory.edit();
            graph.join(host, self.group);
            graph.define_for_host(host, variables.clone());
        }
        Ok(())
    }

    /// A value is a Python literal if it can be, and otherwise text.
    fn variable(&self, name: &str, text: &str, at: Span) -> (Str, Value) {
        let value = literal::parse(text, Trust::Trusted).or_else(|| set_as_list(text)).unwrap_or_else(|| text.into());
        let value = match value {
            Value::Bytes(bytes) => callsheet_bytes::decode(&bytes).into_owned().into(),
            other => other.without_tuples(),
        };
        let value = value.map_text(Holds::SAFE_TEXT, &|text| {
            let placed = Str::new(text.as_str(), Trust::Trusted, Some(at));
            if !self.secret {
                return placed;
            }
            self.inventory.options.loader.keyring().remember(text);
            placed.as_secret()
        });
        (Str::new(name, Trust::Trusted, Some(at)), value)
    }
}

/// Words with their columns, as Python's shlex splits them: a bare `#` ends the line even within a word.
fn shell_words(line: &str) -> Result<Vec<(u32, String)>> {
    let mut words = Vec::new();
    let (mut word, mut quote): (Option<(u32, String)>, _) = (None, None);
    let mut characters = line.chars().zip(0..).peekable();
    while let Some((c, column)) = characters.next() {
        match (quote, c) {
            (None, '#') => break,
            (None, ';') if word.is_none() => break,
            (None, ' ' | '\t') => words.extend(word.take()),
            _ => {
                let (_, text) = word.get_or_insert((column, String::new()));
                let escaped = |next: &(char, u32)| quote.is_none() || matches!(next.0, '"' | '\\');
                match (quote, c) {
                    (None, '"' | '\'') => quote = Some(c),
                    (Some(open), _) if open == c => quote = None,
                    (None | Some('"'), '\\') => text.push(characters.next_if(escaped).map_or(c, |(next, _)| next)),
                    _ => text.push(c),
                }
            }
        }
    }
    if let Some(quote) = quote {
        return Err(Diagnostic::new(format!("a {quote} on this line is never closed")));
    }
    words.extend(word);
    Ok(words)
}
