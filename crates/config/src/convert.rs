//! From a setting's text to its value.

use std::path::Path;

use callsheet_source::{Diagnostic, Result, Span};
use callsheet_value::{Str, Trust, Value};

use crate::{Environment, Kind, Setting};

/// A setting as it was written.
pub struct Written<'a> {
    pub text: &'a str,
    /// The variable or key that held it.
    pub under: &'a str,
    /// Its place in the file, if it was there.
    pub span: Option<Span>,
}

pub fn unquote(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner: &&str| !inner.ends_with('\\'));
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

fn without_note(text: &str) -> &str {
    text.split('#').next().unwrap_or_default().trim()
}

impl Written<'_> {
    pub fn convert(
        &self,
        setting: &Setting,
        environment: &Environment,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Value> {
        let file = self.span.map(Span::path);
        let trusted = |text: &str| Value::Str(Str::new(text, Trust::Trusted, self.span));
        let path =
            |text: &str| trusted(&environment.resolve(text, file.as_deref().and_then(Path::parent)).to_string_lossy());
        let text = if self.span.is_some() { unquote(self.text) } else { self.text };
        let items = |separator| self.text.split(separator).map(str::trim).filter(|item| !item.is_empty());
        let number = || unquote(without_note(text)).replace('_', "").parse::<f64>().ok();
        Ok(match setting.kind {
            Kind::Bool => self.flag(text, warnings).into(),
            Kind::Int => {
                let whole = number().filter(|number| number.fract() == 0.0);
                Value::Int(whole.ok_or_else(|| self.invalid("a whole number"))? as i64)
            }
            Kind::Float => number().ok_or_else(|| self.invalid("a number"))?.into(),
            Kind::Text if setting.choices.is_empty() => trusted(text),
            Kind::Text if setting.choices.contains(&without_note(text)) => trusted(without_note(text)),
            Kind::Text => return Err(self.invalid(&format!("one of {}", setting.choices.join(", ")))),
            Kind::List => Value::list(items(',').map(|item| trusted(unquote(item)))),
            Kind::Path if text.is_empty() => Value::None,
            Kind::Path => path(text),
            Kind::PathSpec => Value::list(items(':').map(path)),
            Kind::PathList => Value::list(items(',').map(path)),
        })
    }

    /// Ansible takes whatever it doesn't know for false, `True # note` included.
    fn flag(&self, text: &str, warnings: &mut Vec<Diagnostic>) -> bool {
        let read = |text: &str| Value::from(text.trim()).as_bool_like();
        if read(text).is_none() && read(without_note(text)) != Some(false) && !text.is_empty() {
            let warning = Diagnostic::new(format!("`{}` is `{text}`, which counts as false", self.under));
            warnings.push(warning.at(self.span).hint("write true or false; a note after a value starts with `;`"));
        }
        read(text) == Some(true)
    }

    fn invalid(&self, wanted: &str) -> Diagnostic {
        let error = Diagnostic::new(format!("`{}` must be {wanted}, not `{}`", self.under, self.text)).at(self.span);
        if self.text.contains('\n') { error.hint("an indented line continues the value above it") } else { error }
    }
}
