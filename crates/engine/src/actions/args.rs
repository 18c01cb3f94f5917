//! Typed access to a task's arguments.

use callsheet_templar::Error;
use callsheet_value::{Dict, Value};

/// A task's rendered arguments. Null counts as absent.
pub(crate) struct Args(pub Dict);

impl Args {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_none())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(Value::to_text)
    }

    pub fn take(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name).filter(|value| !value.is_none())
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool, Error> {
        let Some(value) = self.get(name) else { return Ok(default) };
        value.as_bool_like().ok_or_else(|| {
            Error::new(format!("argument '{name}' is {}, which is not a valid boolean", value.repr())).at(value.span())
        })
    }

    pub fn number(&self, name: &str) -> Result<Option<f64>, Error> {
        let convert = |value: &Value| {
            value.as_number_like().ok_or_else(|| {
                Error::new(format!("argument '{name}' is {}, which is not a number", value.repr())).at(value.span())
            })
        };
        self.get(name).map(convert).transpose()
    }

    /// A list, or text with commas.
    pub fn texts(&self, name: &str) -> Vec<String> {
        match self.get(name) {
            None => Vec::new(),
            Some(Value::List(items) | Value::Tuple(items)) => items.iter().map(Value::to_text).collect(),
            Some(text) => {
                text.to_text().split(',').map(|part| part.trim().to_owned()).filter(|part| !part.is_empty()).collect()
            }
        }
    }
}
