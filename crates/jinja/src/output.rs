//! Collects what a template prints. The first output is kept as a value, in case it is the only one.

use callsheet_value::{Error, ErrorKind, Form, Holds, Trust, Undefined, Value, literal};

use crate::access::{settle, shallow};
use crate::{Joining, Range, Result};

pub(crate) struct Output {
    joining: Joining,
    first: Option<Value>,
    /// Whether there have been two outputs, so that all is in `text`.
    several: bool,
    text: String,
    /// After `extends`, a template prints nothing itself.
    pub(crate) muted: bool,
    /// Whether printing a failed value makes the whole a failed value, which counts only if it is used.
    pub(crate) failures_wait: bool,
    failure: Option<Error>,
}

impl Output {
    pub(crate) fn new(joining: Joining) -> Self {
        Self {
            joining,
            first: None,
            several: false,
            text: String::new(),
            muted: false,
            failures_wait: false,
            failure: None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    #[inline]
    pub(crate) fn push(&mut self, value: &Value) -> Result<()> {
        if let Value::Str(text) = value
            && self.several
            && !self.muted
        {
            self.text.push_str(text);
            return Ok(());
        }
        match self.push_any(value) {
            Err(error) if self.failures_wait && error.kind() != ErrorKind::Limit => {
                self.failure.get_or_insert(error);
                Ok(())
            }
            pushed => pushed,
        }
    }

    fn push_any(&mut self, value: &Value) -> Result<()> {
        if self.muted || self.joining == Joining::Native && value.is_none() {
            return Ok(());
        }
        if !self.several && self.first.is_none() {
            self.first = Some(match value {
                Value::Undefined(undefined) if !undefined.is_lenient() => return Err(undefined.error()),
                _ if self.joining == Joining::Native => value.clone(),
                _ if value.downcast::<Range>().is_some() => shallow(value)?,
                _ => settle(value)?,
            });
            return Ok(());
        }
        self.several = true;
        if let Some(first) = self.first.take() {
            self.write(&first)?;
        }
        self.write(value)
    }

    fn write(&mut self, value: &Value) -> Result<()> {
        let printed = match (self.joining, value) {
            (Joining::Native, Value::Omit) | (Joining::Text | Joining::TextThenLiteral, Value::None) => return Ok(()),
            (Joining::Native, _) => storable(&settle(value)?),
            _ if value.downcast::<Range>().is_some() => shallow(value)?,
            _ => settle(value)?,
        };
        match printed {
            Value::Bytes(bytes) => self.text.push_str(&callsheet_bytes::decode(&bytes)),
            _ => printed.write_text(&mut self.text),
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Value> {
        if let Some(error) = self.failure {
            return Ok(Undefined::deferred(error));
        }
        let text = match (self.joining, self.first.take()) {
            (Joining::Native | Joining::NativeThenLiteral, None) if !self.several => return Ok(Value::None),
            (Joining::Native, Some(lone)) => return Ok(lone),
            (_, Some(Value::Str(text))) => text,
            (Joining::NativeThenLiteral, Some(lone)) if !matches!(lone, Value::Undefined(_)) => return Ok(lone),
            // Printing it and reading it back would give the same.
            (Joining::TextThenLiteral, Some(lone @ (Value::List(_) | Value::Dict(_) | Value::Bool(_))))
                if !lone.holds().any(Holds::NOT_LITERAL | Holds::OBJECT | Holds::UNDEFINED) =>
            {
                return Ok(lone);
            }
            (_, Some(Value::Bytes(bytes))) => callsheet_bytes::decode(&bytes).as_ref().into(),
            (_, lone) => {
                lone.map_or(Ok(()), |lone| self.write(&lone))?;
                self.text.into()
            }
        };
        let read = match self.joining {
            _ if text.form() == Form::Verbatim => None,
            Joining::TextThenLiteral if text.starts_with(['[', '{']) || matches!(&*text, "True" | "False") => {
                literal::parse_with_json_names(&text, Trust::Plain)
            }
            Joining::NativeThenLiteral if !text.starts_with([' ', '\t']) => {
                literal::parse(&text, Trust::Plain).filter(|value| value.as_str().is_none())
            }
            _ => None,
        };
        Ok(read.unwrap_or(Value::Str(text)))
    }
}

/// As modern stores a settled value: tuples become lists, and `omit` leaves its container.
pub fn storable(value: &Value) -> Value {
    let kept = |member: &&Value| !matches!(member, Value::Omit);
    match value {
        _ if !value.holds().any(Holds::TUPLE | Holds::OMIT) => value.clone(),
        Value::List(items) | Value::Tuple(items) => Value::list(items.iter().filter(kept).map(storable)),
        Value::Dict(dict) => {
            Value::Dict(dict.iter().filter(|it| kept(&it.1)).map(|(key, it)| (key, storable(it))).collect())
        }
        _ => value.clone(),
    }
}
