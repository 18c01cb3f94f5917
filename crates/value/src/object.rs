//! Values that answer for themselves.

use std::any::Any;
use std::fmt::Debug;

use crate::{Error, List, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Opaque,
    /// Stands for a list.
    Sequence,
    /// Stands for a dictionary.
    Mapping,
}

pub trait Object: Any + Debug + Send + Sync {
    /// The name of its Python type.
    fn type_name(&self) -> &'static str {
        "object"
    }

    fn shape(&self) -> Shape {
        Shape::Opaque
    }

    /// Whether it looks onto so much, as `hostvars` does, that a template must not copy it in order to change it.
    fn is_view(&self) -> bool {
        false
    }

    /// The list or dictionary that it stands for, one level deep.
    fn snapshot(&self) -> Result<Value, Error> {
        Err(Error::new(format!("'{}' object is not iterable", self.type_name())))
    }

    /// A mapping's keys, without working out its values.
    fn keys(&self) -> Result<List, Error> {
        Ok(self.snapshot()?.as_dict().map(|dict| dict.keys().collect()).unwrap_or_default())
    }

    fn length(&self) -> Result<usize, Error> {
        match self.shape() {
            Shape::Mapping => Ok(self.keys()?.len()),
            Shape::Sequence => Ok(self.snapshot()?.as_list().map_or(0, <[Value]>::len)),
            Shape::Opaque => Err(Error::new(format!("object of type '{}' has no len()", self.type_name()))),
        }
    }

    /// `self[key]`
    fn item(&self, key: &Value) -> Result<Option<Value>, Error> {
        Ok(match self.shape() {
            Shape::Opaque => None,
            _ => self.snapshot()?.member(key).cloned(),
        })
    }

    /// Whether a mapping has this key.
    fn has_key(&self, key: &Value) -> Result<bool, Error> {
        Ok(self.item(key)?.is_some())
    }

    /// Whose variables it shows, and whether `missing` looks like a fact of a host that has none.
    fn host_without(&self, _missing: &Value) -> Option<(crate::Str, bool)> {
        None
    }

    /// `self.name`
    fn attribute(&self, _name: &str) -> Option<Value> {
        None
    }

    fn repr(&self) -> String {
        format!("<{}>", self.type_name())
    }

    fn to_text(&self) -> String {
        self.repr()
    }

    /// See `Value::fingerprint`.
    fn fingerprint(&self) -> Option<u128> {
        None
    }
}
