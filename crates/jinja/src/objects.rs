//! Objects that templates make: ranges, namespaces, `loop`, macros and the like.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use callsheet_value::{Dict, List, Object, Shape, Str, Undefined, Value};
use parking_lot::Mutex;

use crate::call::Builtin;
use crate::{Limits, Result};

#[derive(Debug)]
pub struct Range {
    pub(crate) start: i64,
    pub(crate) stop: i64,
    pub(crate) step: i64,
    pub(crate) limits: Limits,
}

impl Range {
    fn count(&self) -> usize {
        let (span, step) = (i128::from(self.stop) - i128::from(self.start), i128::from(self.step));
        ((span + step - step.signum()) / step).clamp(0, i64::MAX.into()) as usize
    }

    fn nth(&self, index: usize) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(index as i64))
    }

    pub(crate) fn contains(&self, number: i64) -> bool {
        let (offset, step) = (i128::from(number) - i128::from(self.start), i128::from(self.step));
        offset % step == 0 && (0..self.count() as i128).contains(&(offset / step))
    }
}

impl Object for Range {
    fn type_name(&self) -> &'static str {
        "range"
    }

    fn shape(&self) -> Shape {
        Shape::Sequence
    }

    fn is_view(&self) -> bool {
        true
    }

    fn snapshot(&self) -> Result<Value> {
        self.limits.check_items(self.count())?;
        Ok(Value::list((0..self.count()).map(|index| self.nth(index))))
    }

    fn length(&self) -> Result<usize> {
        Ok(self.count())
    }

    fn item(&self, key: &Value) -> Result<Option<Value>> {
        let count = self.count() as i64;
        let index = key.as_index().filter(|index| (-count..count).contains(index));
        Ok(index.map(|index| self.nth(index.rem_euclid(count) as usize).into()))
    }

    fn repr(&self) -> String {
        let step = if self.step == 1 { String::new() } else { format!(", {}", self.step) };
        format!("range({}, {}{step})", self.start, self.stop)
    }
}

/// A builtin as a value: a global, or a method with its receiver.
#[derive(Debug)]
pub(crate) struct Function {
    pub(crate) builtin: &'static Builtin,
    pub(crate) receiver: Option<Value>,
}

impl Object for Function {
    fn type_name(&self) -> &'static str {
        "function"
    }

    fn repr(&self) -> String {
        format!("<built-in method {}>", self.builtin.names[0])
    }
}

pub(crate) struct Namespace(pub(crate) Mutex<Dict>);

/// Without the content, which may hold the namespace itself.
impl std::fmt::Debug for Namespace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Namespace")
    }
}

impl Object for Namespace {
    fn type_name(&self) -> &'static str {
        "Namespace"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        self.0.lock().get(name).cloned()
    }

    fn repr(&self) -> String {
        // Held while printing, so that one that holds itself ends.
        let Some(fields) = self.0.try_lock() else { return "<Namespace {...}>".into() };
        format!("<Namespace {}>", crate::access::freeze(&fields.clone().into()).unwrap_or_default())
    }
}

/// What `import` gives.
#[derive(Debug)]
pub(crate) struct Module {
    pub(crate) exports: Dict,
    pub(crate) printed: Value,
}

impl Object for Module {
    fn type_name(&self) -> &'static str {
        "TemplateModule"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        self.exports.get(name).filter(|_| !name.starts_with('_')).cloned()
    }

    fn to_text(&self) -> String {
        self.printed.to_text()
    }
}

/// A place in a render. It means nothing in another, which `run` tells apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) run: u64,
    pub(crate) frame: usize,
    /// Which of the template's macros or loops.
    pub(crate) index: usize,
}

#[derive(Debug)]
pub(crate) struct Closure {
    pub(crate) name: Str,
    pub(crate) place: Place,
}

impl Object for Closure {
    fn type_name(&self) -> &'static str {
        "Macro"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        (name == "name").then(|| self.name.clone().into())
    }

    fn repr(&self) -> String {
        format!("<Macro '{}'>", self.name)
    }
}

/// `self`, or one of its blocks, or `super`. `from` is how many of the inheriting templates to pass over.
#[derive(Debug)]
pub(crate) struct BlockReference {
    pub(crate) name: Option<Str>,
    pub(crate) from: usize,
}

impl Object for BlockReference {
    fn type_name(&self) -> &'static str {
        "function"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        match &self.name {
            None => Some(Value::object(Self { name: Some(name.into()), from: 0 })),
            Some(_) => (name == "super").then(|| Value::object(Self { name: self.name.clone(), from: self.from + 1 })),
        }
    }
}

/// `loop`
#[derive(Debug)]
pub(crate) struct Loop {
    pub(crate) items: List,
    pub(crate) index: AtomicUsize,
    pub(crate) depth: usize,
    pub(crate) recursion: Option<Place>,
    pub(crate) last_seen: Mutex<Option<Value>>,
}

impl Object for Loop {
    fn type_name(&self) -> &'static str {
        "LoopContext"
    }

    fn length(&self) -> Result<usize> {
        Ok(self.items.len())
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let (index, length) = (self.index.load(Relaxed), self.items.len());
        let neighbour = |at: usize, which: &str| {
            self.items.get(at).cloned().unwrap_or_else(|| Undefined::because(format!("there is no {which} item")))
        };
        Some(match name {
            "index" => (index + 1).into(),
            "index0" => index.into(),
            "revindex" => (length - index).into(),
            "revindex0" => (length - index - 1).into(),
            "first" => (index == 0).into(),
            "last" => (index + 1 == length).into(),
            "length" => length.into(),
            "depth" => (self.depth + 1).into(),
            "depth0" => self.depth.into(),
            "previtem" => neighbour(index.wrapping_sub(1), "previous"),
            "nextitem" => neighbour(index + 1, "next"),
            _ => return None,
        })
    }

    fn repr(&self) -> String {
        format!("<LoopContext {}/{}>", self.index.load(Relaxed) + 1, self.items.len())
    }
}

#[derive(Debug)]
pub(crate) struct Cycler {
    pub(crate) items: Vec<Value>,
    pub(crate) position: AtomicUsize,
}

impl Object for Cycler {
    fn type_name(&self) -> &'static str {
        "Cycler"
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        (name == "current").then(|| self.items[self.position.load(Relaxed) % self.items.len()].clone())
    }
}

#[derive(Debug)]
pub(crate) struct Joiner {
    pub(crate) separator: Value,
    pub(crate) calls: AtomicUsize,
}

impl Object for Joiner {
    fn type_name(&self) -> &'static str {
        "Joiner"
    }
}
