//! YAML 1.1 as PyYAML reads and writes it, with positions.
//!
//! [`load_yaml`] and [`dump`] work on text. A [`Loader`] reads the project's files: it opens vaults, marks text as
//! trusted, and keeps each file's value until the file changes.

mod compose;
mod dump;
mod json;
mod libyaml;
mod limits;
mod loader;
mod rules;
mod scalar;
mod syntax;

use std::sync::Arc;

use callsheet_source::{Diagnostic, Result, SourceId};
use callsheet_value::{Dialect, Str, Trust, Value};

use callsheet_vault::Keyring;
pub use dump::{DumpOptions, dump};
pub use libyaml::Style;
pub use limits::Limits;
pub use loader::{DuplicateKeys, Loader};

/// Reads one document, as JSON if it is JSON. Its `!vault` values have no password; a [`Loader`]'s do.
pub fn load_str(text: &str, source: Option<SourceId>, trust: Trust) -> Result<Value> {
    Reading::new(source, trust).json_or_yaml(text)
}

/// Reads one document as YAML, even if it is JSON too, as `from_yaml` does.
pub fn load_yaml(text: &str, source: Option<SourceId>, trust: Trust) -> Result<Value> {
    compose::single(text, &mut Reading::new(source, trust))
}

/// Reads every document of a stream.
pub fn load_all(text: &str, source: Option<SourceId>, trust: Trust) -> Result<Vec<Value>> {
    compose::all(text, &mut Reading::new(source, trust))
}

/// How one text is being read, and what was odd in it.
struct Reading {
    source: Option<SourceId>,
    trust: Trust,
    /// Whether the text came out of a vault.
    secret: bool,
    keyring: Arc<Keyring>,
    rules: rules::Rules,
    limits: Limits,
    duplicate_keys: DuplicateKeys,
    warnings: Vec<Diagnostic>,
}

impl Reading {
    fn new(source: Option<SourceId>, trust: Trust) -> Self {
        Self {
            source,
            trust,
            secret: false,
            keyring: Arc::default(),
            rules: rules::Rules::of(Dialect::Classic),
            limits: Limits::current(),
            duplicate_keys: DuplicateKeys::Ignore,
            warnings: Vec::new(),
        }
    }

    fn json_or_yaml(&mut self, text: &str) -> Result<Value> {
        match json::read(text, self) {
            Some(value) => Ok(value),
            None => compose::single(text, self),
        }
    }

    fn text(&self, text: impl Into<Box<str>>, trust: Trust, at: libyaml::Mark, is_key: bool) -> Str {
        let text = Str::new(text, trust, at.span(self.source));
        if self.secret && !is_key {
            self.keyring.remember(&text);
            return text.as_secret();
        }
        text
    }
}
