//! The methods of Python's types.

pub(crate) mod containers;
pub mod encoding;
pub mod moments;
pub mod text;

use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use callsheet_value::{Shape, Value};

use crate::access::settle;
use crate::call::{Builtin, Raw, Rest};
use crate::objects::{Cycler, Loop};
use crate::{Result, bail, builtins};

const LOOP: &[Builtin] = builtins![
    "cycle" => cycle(state, items),
    "changed" => changed(state, values),
];

const CYCLER: &[Builtin] = builtins![
    "next" => next(cycler),
    "reset" => reset(cycler),
];

const FLOAT: &[Builtin] = builtins!["is_integer" => is_integer(number),];

const INT: &[Builtin] = builtins!["bit_length" => bit_length(number),];

/// Each type's methods, by the type's name.
const TABLES: [(&str, &[Builtin]); 12] = [
    ("str", text::METHODS),
    ("dict", containers::DICT),
    ("list", containers::LIST),
    ("tuple", containers::TUPLE),
    ("bytes", encoding::BYTES),
    ("float", FLOAT),
    ("int", INT),
    ("datetime", moments::DATETIME),
    ("date", moments::DATETIME),
    ("timedelta", moments::DELTA),
    ("LoopContext", LOOP),
    ("Cycler", CYCLER),
];

/// The methods that share one name, with their types.
#[derive(Default)]
pub(crate) struct Methods(Vec<(&'static str, &'static Builtin)>);

impl Methods {
    #[inline]
    pub(crate) fn of(&self, value: &Value) -> Option<&'static Builtin> {
        let kind = match value {
            Value::Object(object) if object.shape() == Shape::Mapping => "dict",
            _ => value.type_name(),
        };
        let (_, method) = self.0.iter().find(|(owner, _)| *owner == kind)?;
        // `hostvars` is only a mapping, so `hostvars[host].copy` is a variable.
        let is_mapping = matches!(value, Value::Object(object) if object.is_view() && object.type_name() != "dict");
        (!is_mapping || ["keys", "values", "items", "get", "__len__", "__contains__"].contains(&method.names[0]))
            .then_some(*method)
    }
}

pub(crate) fn named(name: &str) -> Option<&'static Methods> {
    static ALL: LazyLock<HashMap<&str, Methods>> = LazyLock::new(|| {
        let mut all = HashMap::<_, Methods>::new();
        for (owner, method) in TABLES.iter().flat_map(|(owner, table)| table.iter().map(|method| (*owner, method))) {
            method.names.iter().for_each(|name| all.entry(*name).or_default().0.push((owner, method)));
        }
        all
    });
    ALL.get(name)
}

pub(crate) fn mutates(name: &str) -> bool {
    matches!(
        name,
        "append"
            | "extend"
            | "insert"
            | "remove"
            | "pop"
            | "popitem"
            | "clear"
            | "sort"
            | "reverse"
            | "update"
            | "setdefault"
            | "__setitem__"
            | "__delitem__"
    )
}

fn cycle(state: Raw, items: Rest) -> Result<Value> {
    match state.downcast::<Loop>() {
        Some(state) if !items.0.is_empty() => Ok(items.0[state.index.load(Relaxed) % items.0.len()].clone()),
        _ => bail!("no items for cycling given"),
    }
}

fn changed(state: Raw, values: Rest) -> Result<bool> {
    let values = settle(&Value::list(values.0))?;
    Ok(state.downcast::<Loop>().is_some_and(|state| state.last_seen.lock().replace(values.clone()) != Some(values)))
}

fn next(cycler: Raw) -> Option<Value> {
    cycler.downcast::<Cycler>().map(|it| it.items[it.position.fetch_add(1, Relaxed) % it.items.len()].clone())
}

fn reset(cycler: Raw) -> Value {
    cycler.downcast::<Cycler>().inspect(|it| it.position.store(0, Relaxed));
    Value::None
}

fn is_integer(number: f64) -> bool {
    number.fract() == 0.0
}

fn bit_length(number: Value) -> Option<u64> {
    number.as_big_int().map(|number| number.bits())
}

/// Sorts by the first of each pair. Equal items keep their order, even in reverse, as in Python.
pub fn sort_stably<T>(keyed: &mut Vec<(Value, T)>, reverse: bool) -> Result<()> {
    if reverse {
        keyed.reverse();
    }
    Value::sort_by_key(keyed, |(key, _)| key)?;
    if reverse {
        keyed.reverse();
    }
    Ok(())
}
