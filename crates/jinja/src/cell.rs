//! Lists and dictionaries that a template may change. Stored values are frozen; a template that calls
//! `append` and its kin works on cells instead, which alias as Python's objects do.

use std::convert::Infallible;

use callsheet_value::{Error, List, Object, Shape, Value};
use parking_lot::Mutex;

use crate::Result;

/// Holds a list or dictionary. A member becomes a cell when it is first reached, and stays one.
pub(crate) struct Cell {
    is_dict: bool,
    pub(crate) content: Mutex<Value>,
}

/// Without the content, which may hold the cell itself.
impl std::fmt::Debug for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Cell")
    }
}

/// A cell for it, unless it needs none. Nothing is copied until something changes.
pub(crate) fn thawed(value: &Value) -> Option<Value> {
    match value {
        Value::List(_) | Value::Dict(_) => {
            Some(Value::object(Cell { is_dict: value.as_dict().is_some(), content: Mutex::new(value.clone()) }))
        }
        Value::Tuple(_) => Some(thaw_members(value)),
        Value::Object(object)
            if object.shape() != Shape::Opaque && !object.is_view() && value.downcast::<Cell>().is_none() =>
        {
            thawed(&object.snapshot().ok()?)
        }
        _ => None,
    }
}

fn thaw_members(container: &Value) -> Value {
    let Ok(changed) = container.try_map(|member| Ok::<_, Infallible>(thawed(member)));
    changed
}

impl Object for Cell {
    fn type_name(&self) -> &'static str {
        if self.is_dict { "dict" } else { "list" }
    }

    fn shape(&self) -> Shape {
        if self.is_dict { Shape::Mapping } else { Shape::Sequence }
    }

    fn snapshot(&self) -> Result<Value> {
        let mut content = self.content.lock();
        *content = thaw_members(&content);
        Ok(content.clone())
    }

    fn keys(&self) -> Result<List> {
        Ok(self.content.lock().as_dict().map(|dict| dict.keys().collect()).unwrap_or_default())
    }

    fn length(&self) -> Result<usize> {
        crate::access::length(&self.content.lock())
    }

    fn has_key(&self, key: &Value) -> std::result::Result<bool, Error> {
        Ok(self.content.lock().member(key).is_some())
    }

    fn item(&self, key: &Value) -> Result<Option<Value>> {
        let mut content = self.content.lock();
        let Some(member) = content.member(key) else { return Ok(None) };
        let Some(cell) = thawed(member) else { return Ok(Some(member.clone())) };
        match &mut *content {
            Value::Dict(dict) => _ = dict.insert(key, &cell),
            Value::List(items) => {
                let index = key.as_index().unwrap_or(0).rem_euclid(items.len() as i64);
                items.make_mut()[index as usize] = cell.clone();
            }
            _ => {}
        }
        Ok(Some(cell))
    }
}
