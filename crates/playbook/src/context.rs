//! What plays, roles, blocks and imports hand down to their tasks.

use std::path::PathBuf;
use std::sync::Arc;

use callsheet_source::{Diagnostic, Result};
use callsheet_value::{Dict, Value};

use crate::{Keyword, PlayHead, Role};

/// Every list holds the outermost level first.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub play: Arc<PlayHead>,
    keywords: Vec<(Keyword, Value)>,
    pub when: Vec<Value>,
    pub tags: Vec<Value>,
    pub environment: Vec<Value>,
    pub module_defaults: Vec<Dict>,
    /// `vars` of blocks, imports and the task.
    pub vars: Vec<Dict>,
    /// `vars` and loop variables of dynamic includes, which beat facts.
    pub params: Vec<Dict>,
    pub role: Option<Arc<Role>>,
    pub collections: Vec<String>,
    /// Whether its tasks are handlers.
    pub handlers: bool,
    /// The directory part of each include or import that led here, as it was written.
    pub(crate) include_dirs: Vec<PathBuf>,
    /// How many files and roles led here.
    pub(crate) depth: usize,
}

/// `high` over `low`, with dictionaries under one name merged if `hash_behaviour` says so.
pub fn combine(low: &Dict, high: &Dict, merge: bool) -> Dict {
    match (low.is_empty(), high.is_empty()) {
        (true, _) => high.clone(),
        (_, true) => low.clone(),
        _ => low.merged(high, merge),
    }
}

/// A keyword that takes one value or a list of them.
pub(crate) fn listed(value: Option<&Value>) -> Vec<Value> {
    match value {
        None | Some(Value::None) => Vec::new(),
        Some(Value::List(items)) => items.to_vec(),
        Some(one) => vec![one.clone()],
    }
}

pub(crate) fn given<'a>(entry: &'a Dict, key: &str) -> Option<&'a Value> {
    entry.get(key).filter(|value| !value.is_none())
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The `vars` of an entry.
pub(crate) fn vars_of(entry: &Dict) -> Result<Dict> {
    let Some((key, value)) = entry.entry("vars") else { return Ok(Dict::new()) };
    let vars = match value {
        Value::None => Dict::new(),
        Value::Dict(vars) => vars.clone(),
        // Ansible took a list of dictionaries until 2.18, and older projects still write one.
        Value::List(parts) if parts.iter().all(|part| part.as_dict().is_some()) => {
            parts.iter().filter_map(Value::as_dict).flat_map(Dict::iter).collect()
        }
        _ => return Err(Diagnostic::new("Vars must be specified as a dictionary").at(key.span())),
    };
    let invalid = vars.keys().find(|name| !name.as_str().is_some_and(is_identifier)).cloned();
    match invalid {
        Some(name) => {
            Err(Diagnostic::new(format!("Invalid variable name in vars: '{name}' is not a valid variable name"))
                .at(name.span().or(key.span()))
                .hint("use letters, digits and underscores, and start with a letter"))
        }
        None => Ok(vars),
    }
}

const DEBUGGERS: [&str; 5] = ["always", "never", "on_failed", "on_skipped", "on_unreachable"];

fn is_unknown_debugger(name: &callsheet_value::Str) -> bool {
    !name.has_braces() && !name.is_empty() && !DEBUGGERS.contains(&name.as_str())
}

impl Context {
    pub(crate) fn of(play: Arc<PlayHead>) -> Self {
        Self { play, ..Self::default() }
    }

    /// The values that the levels give a keyword, nearest first. One that renders to `omit` yields to the next.
    pub fn values(&self, keyword: Keyword) -> impl Iterator<Item = &Value> {
        self.keywords.iter().rev().filter(move |(found, _)| *found == keyword).map(|(_, value)| value)
    }

    pub(crate) fn set(&mut self, keyword: Keyword, value: Value) {
        self.keywords.push((keyword, value));
    }

    /// This context with an entry's keywords on top. Its `vars` are the caller's to place.
    pub(crate) fn under(&self, entry: &Dict) -> Result<Self> {
        let mut inner = self.clone();
        for (key, value) in entry.iter() {
            let name = key.as_str().unwrap_or_default();
            match (name, Keyword::named(name)) {
                (_, Some(Keyword::Debugger)) if value.as_text().is_some_and(is_unknown_debugger) => {
                    let error = Diagnostic::new(format!("'{value}' is not a valid value for debugger"));
                    return Err(error.at(key.span()).hint(format!("use one of {}", DEBUGGERS.join(", "))));
                }
                // A null cancels the outer value.
                (_, Some(keyword)) => inner.set(keyword, value.clone()),
                ("when", _) => inner.when.extend(listed(Some(value))),
                ("tags", _) => inner.tags.extend(tags(value)),
                ("environment", _) => inner.environment.extend(listed(Some(value))),
                ("module_defaults", _) => {
                    for defaults in listed(Some(value)) {
                        let problem = || Diagnostic::new("`module_defaults` must be a dictionary, or a list of them");
                        inner.module_defaults.push(defaults.as_dict().ok_or_else(|| problem().at(key.span()))?.clone());
                    }
                }
                ("collections", _) if !value.is_none() => {
                    let own = self.role.as_ref().and_then(|role| role.definition.collection.clone());
                    inner.collections = own.into_iter().chain(listed(Some(value)).iter().map(Value::to_text)).collect();
                }
                _ => {}
            }
        }
        Ok(inner)
    }

    /// As `under`, with the entry's `vars` at the level of block and task variables.
    pub(crate) fn with_vars_under(&self, entry: &Dict) -> Result<Self> {
        let mut inner = self.under(entry)?;
        inner.vars.extend(Some(vars_of(entry)?).filter(|vars| !vars.is_empty()));
        Ok(inner)
    }
}

fn tags(value: &Value) -> Vec<Value> {
    match value {
        Value::Str(text) if !text.contains("{{") => text.split(',').map(|tag| text.derive(tag.trim()).into()).collect(),
        other => listed(Some(other)),
    }
}
