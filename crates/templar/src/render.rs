//! Rendering within a render: results may still hold views and undefined parts.

use std::path::PathBuf;

use callsheet_jinja::{Goal, Joining, Run};
use callsheet_value::{Holds, Str, Trust, Undefined, Value, repr};

use crate::compile::{Compiled, trailing_newlines};
use crate::files::Includes;
use crate::views::{HostVars, Lazy, VariablesView};
use crate::{Error, ErrorKind, Result, Scope, memo, render_stack};

/// What a template's result is wanted as.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Value,
    Text,
    Truth,
}

/// How many links of a chain of variables an error names.
const MAX_NOTES: usize = 12;

impl Scope {
    pub(crate) fn omit(&self) -> Value {
        if self.rules().omit_is_text { repr::omit_token().into() } else { Value::Omit }
    }

    /// A variable as a template sees it.
    pub(crate) fn read(&self, name: &Str) -> Result<Option<Value>> {
        let value = match self.stored(name) {
            Some(Value::Omit) => self.omit(),
            Some(stored) => self.defer(self.open(&stored).map_err(|error| self.needed_by(name, error)))?,
            None if **name == *"hostvars" && self.0.hosts.is_some() => Value::object(HostVars(self.clone())),
            None if **name == *"vars" && self.0.owner.is_none() => Value::object(VariablesView(self.clone())),
            None => return Ok(None),
        };
        render_stack::saw(value.holds());
        Ok(Some(value))
    }

    /// A member of a stored container, as a template sees it.
    pub(crate) fn member(&self, stored: &Value) -> Result<Value> {
        self.defer(self.open(stored)).inspect(|value| render_stack::saw(value.holds()))
    }

    fn needed_by(&self, name: &str, error: Error) -> Error {
        let owner = self.0.owner.as_ref().map(|host| format!(" of {host}")).unwrap_or_default();
        error.explain(|it| if it.notes.len() < MAX_NOTES { it.note(format!("needed by `{name}`{owner}")) } else { it })
    }

    /// Turns the errors that may wait into undefined values.
    fn defer(&self, result: Result<Value>) -> Result<Value> {
        match result {
            Err(error) if error.is_undefined() || self.rules().lazy && error.kind() != ErrorKind::Limit => {
                Ok(Undefined::deferred(error))
            }
            result => result,
        }
    }

    /// Renders a stored value as far as the dialect does on reading it.
    pub(crate) fn open(&self, stored: &Value) -> Result<Value> {
        match stored {
            _ if !stored.holds().any(Holds::TEMPLATE) => Ok(stored.clone()),
            Value::Str(text) => self.render_text(text),
            _ if self.rules().lazy => Ok(Value::object(Lazy::new(self.clone(), stored.clone()))),
            _ => stored.try_map(|member| member.holds().any(Holds::TEMPLATE).then(|| self.open(member)).transpose()),
        }
    }

    pub(crate) fn render_text(&self, text: &Str) -> Result<Value> {
        render_stack::observe(self, text, || self.render_unobserved(text)).map_err(|error| error.at(text.span()))
    }

    pub(crate) fn render_unobserved(&self, text: &Str) -> Result<Value> {
        match self.templar().costs.get() {
            Some(costs) => costs.time(text, || self.render_untimed(text)),
            None => self.render_untimed(text),
        }
    }

    fn render_untimed(&self, text: &Str) -> Result<Value> {
        let compiled = self.templar().compiled.inline(text, Goal::Template)?;
        if self.rules().lone_names_keep_scalars
            && let Some(stored) = compiled.lone_name.as_ref().and_then(|name| self.stored(name))
            && (stored.is_none() || stored.as_float().is_some())
        {
            return Ok(stored);
        }
        let value = self.run(&compiled, Purpose::Value, &self.0.search_path, Ok)?;
        Ok(
            if text.is_secret()
                && let Value::Str(result) = &value
            {
                result.as_secret().into()
            } else {
                value
            },
        )
    }

    /// `convert` must be the same whenever the template and the purpose are.
    pub(crate) fn run(
        &self,
        compiled: &Compiled,
        purpose: Purpose,
        dirs: &[PathBuf],
        convert: impl FnOnce(Value) -> Result<Value>,
    ) -> Result<Value> {
        let joining = match (purpose, self.rules().joining) {
            (Purpose::Text, Joining::TextThenLiteral | Joining::NativeThenLiteral) => Joining::Text,
            (_, joining) => joining,
        };
        let includes = Includes { scope: self, dirs, syntax: &compiled.syntax, found: Vec::new().into() };
        memo::recall_or(self, compiled, purpose, || {
            let value = convert(Run::new(self, &|name| includes.load(name), joining).render(&compiled.loaded)?)?;
            Ok(self.marked(with_trailing_newlines(value, compiled), render_stack::marks()))
        })
    }

    /// A result with the trust and secrecy that follow from what was read.
    pub fn marked(&self, value: Value, read: Holds) -> Value {
        let value = match (self.rules().results_are_trusted, read.any(Holds::UNSAFE)) {
            (true, true) => value.with_trust(Trust::Unsafe),
            (true, false) => value.map_text(Holds::PLAIN_BRACES, &|text| text.with_trust(Trust::Trusted)),
            (false, true) => value.map_text(Holds::TEMPLATE | Holds::PLAIN, &|text| text.with_trust(Trust::Unsafe)),
            (false, false) => value.map_text(Holds::TEMPLATE, &|text| text.with_trust(Trust::Plain)),
        };
        match &value {
            Value::Str(text) if read.any(Holds::SECRET | Holds::VAULTED) && !text.is_secret() => {
                text.as_secret().into()
            }
            _ => value,
        }
    }
}

/// Jinja drops a template's last newline, and Ansible puts back as many as went missing.
fn with_trailing_newlines(value: Value, compiled: &Compiled) -> Value {
    let Value::Str(text) = &value else { return value };
    match compiled.trailing_newlines.saturating_sub(trailing_newlines(text)) {
        0 => value,
        lost => text.derive([text.as_str(), &compiled.syntax.newline_sequence.repeat(lost)].concat()).into(),
    }
}
