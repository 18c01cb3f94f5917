//! Looking into values: attributes, items, iteration, and turning cells and views into plain data.

use std::sync::Arc;

use callsheet_value::{Error, Holds, List, MAX_DEPTH, Shape, Str, Undefined, Value};

use crate::cell::Cell;
use crate::objects::{Function, Range};
use crate::{Context, Result, bail, methods};

const UNSETTLED: Holds = Holds::OBJECT.or(Holds::UNDEFINED).or(Holds::VAULTED);

/// Plain data to any depth: cells frozen, views read, vaults opened. An undefined part is an error.
#[inline]
pub fn settle(value: &Value) -> Result<Value> {
    if value.holds().any(UNSETTLED) { resolve(value, UNSETTLED, true, 0) } else { Ok(value.clone()) }
}

pub(crate) fn settled_if_needed(value: &Value) -> Result<Option<Value>> {
    value.holds().any(UNSETTLED).then(|| settle(value)).transpose()
}

/// As `settle`, but vaults stay shut.
pub fn settle_keeping_vaults(value: &Value) -> Result<Value> {
    resolve(value, Holds::OBJECT | Holds::UNDEFINED, true, 0)
}

/// As `settle`, but undefined parts stay.
pub fn settle_keeping_undefined(value: &Value) -> Result<Value> {
    resolve(value, Holds::OBJECT | Holds::VAULTED, true, 0)
}

/// Only freezes cells, so that it can leave its render.
pub fn freeze(value: &Value) -> Result<Value> {
    resolve(value, Holds::OBJECT, false, 0)
}

pub(crate) fn too_deep() -> Error {
    Error::limit(format!("a value is nested more than {MAX_DEPTH} deep, or holds itself"))
}

fn resolve(value: &Value, kinds: Holds, reads_views: bool, depth: usize) -> Result<Value> {
    let within = |container: &Value| {
        container.try_map(|member| {
            member.holds().any(kinds).then(|| resolve(member, kinds, reads_views, depth + 1)).transpose()
        })
    };
    match value {
        _ if !value.holds().any(kinds) => Ok(value.clone()),
        _ if depth > MAX_DEPTH => Err(too_deep()),
        Value::Undefined(undefined) if undefined.is_lenient() => Ok(value.clone()),
        Value::Undefined(undefined) => Err(undefined.error()),
        Value::Vaulted(vaulted) => Ok((vaulted.open)()?.into()),
        Value::Object(object) => match value.downcast::<Cell>() {
            Some(cell) => {
                let content = cell.content.lock().clone();
                within(&content)
            }
            None if reads_views && object.shape() != Shape::Opaque && value.downcast::<Range>().is_none() => {
                within(&object.snapshot()?)
            }
            None => Ok(value.clone()),
        },
        _ => within(value),
    }
}

/// Plain at the top, with the members left as they are.
#[inline]
pub fn shallow(value: &Value) -> Result<Value> {
    match value {
        Value::Undefined(undefined) => Err(undefined.error()),
        Value::Vaulted(vaulted) => Ok((vaulted.open)()?.into()),
        Value::Object(object) if object.shape() != Shape::Opaque => object.snapshot(),
        _ => Ok(value.clone()),
    }
}

#[inline]
pub fn truth(value: &Value) -> Result<bool> {
    match value {
        Value::Bool(flag) => Ok(*flag),
        Value::Undefined(undefined) if !undefined.is_lenient() => Err(undefined.error()),
        Value::Vaulted(_) => Ok(shallow(value)?.is_truthy()),
        _ => Ok(value.is_truthy()),
    }
}

pub fn shape(value: &Value) -> Shape {
    match value {
        Value::List(_) | Value::Tuple(_) => Shape::Sequence,
        Value::Dict(_) => Shape::Mapping,
        Value::Object(object) => object.shape(),
        _ => Shape::Opaque,
    }
}

pub fn is_callable(value: &Value) -> bool {
    matches!(value, Value::Object(object) if ["function", "Macro", "Joiner", "LoopContext"].contains(&object.type_name()))
}

#[inline]
pub fn iterate(value: &Value) -> Result<List> {
    match value {
        Value::List(items) | Value::Tuple(items) => Ok(items.clone()),
        Value::Dict(dict) => Ok(dict.keys().collect()),
        Value::Str(text) => Ok(text.split_inclusive(|_| true).collect()),
        Value::Bytes(bytes) => Ok(bytes.iter().map(|byte| i64::from(*byte)).collect()),
        Value::Object(object) if object.shape() == Shape::Mapping => object.keys(),
        Value::Object(object) => iterate(&object.snapshot()?),
        Value::Undefined(undefined) if undefined.is_lenient() => Ok(List::new()),
        Value::Undefined(_) | Value::Vaulted(_) => iterate(&shallow(value)?),
        _ => bail!("'{}' object is not iterable", value.type_name()),
    }
}

pub fn length(value: &Value) -> Result<usize> {
    match value {
        Value::List(items) | Value::Tuple(items) => Ok(items.len()),
        Value::Dict(dict) => Ok(dict.len()),
        Value::Str(text) => Ok(text.chars().count()),
        Value::Bytes(bytes) => Ok(bytes.len()),
        Value::Object(object) => object.length(),
        Value::Undefined(_) | Value::Vaulted(_) => Ok(iterate(value)?.len()),
        _ => bail!("object of type '{}' has no len()", value.type_name()),
    }
}

/// A value fit to be a dictionary's key.
pub fn key(value: &Value) -> Result<Value> {
    let key = settle(value)?;
    if key.is_hashable() { Ok(key) } else { bail!("unhashable type: '{}'", key.type_name()) }
}

/// Python's `value[key]`, or `None`.
#[inline]
pub fn find_item(value: &Value, key: &Value) -> Result<Option<Value>> {
    if key.holds().any(UNSETTLED) && !matches!(key, Value::Undefined(it) if it.is_lenient()) {
        let key = settle(key)?;
        return if key.holds().any(UNSETTLED) { Ok(None) } else { find_item(value, &key) };
    }
    let index = |length: usize| {
        key.as_index().and_then(|at| usize::try_from(if at < 0 { at + length as i64 } else { at }).ok())
    };
    Ok(match value {
        Value::Object(object) => object.item(key)?,
        Value::Str(text) => {
            index(length(value)?).and_then(|at| text.split_inclusive(|_| true).nth(at)).map(Value::from)
        }
        Value::Bytes(bytes) => index(bytes.len()).and_then(|at| bytes.get(at)).map(|byte| i64::from(*byte).into()),
        Value::Vaulted(_) => find_item(&shallow(value)?, key)?,
        _ => value.member(key).cloned(),
    })
}

/// Python's `getattr`, or `None`.
pub fn find_attribute(value: &Value, name: &str) -> Option<Value> {
    if let Some(method) = methods::named(name).and_then(|methods| methods.of(value)) {
        return Some(Value::object(Function { builtin: method, receiver: Some(value.clone()) }));
    }
    match (value, name) {
        (Value::Object(object), _) => object.attribute(name),
        (Value::Int(_) | Value::Float(_), "real") | (Value::Int(_), "numerator") => Some(value.clone()),
        // What `groupby` gives.
        (Value::Tuple(pair), "grouper" | "list") if pair.len() == 2 => Some(pair[usize::from(name == "list")].clone()),
        _ => None,
    }
}

/// Jinja's `value[key]`: the item, else the attribute, else undefined.
#[inline]
pub fn item(value: &Value, key: &Value, context: &dyn Context) -> Result<Value> {
    if let (Value::Dict(dict), Value::Str(key)) = (value, key)
        && let Some(found) = dict.get_text(key)
    {
        return Ok(found.clone());
    }
    if let Value::Undefined(undefined) = value {
        return if undefined.is_lenient() { Err(undefined.error()) } else { Ok(value.clone()) };
    }
    // Only a mapping would hash the key, and so fail.
    if matches!(key, Value::Undefined(_)) && shape(value) != Shape::Mapping && !context.rules().failures_wait {
        return Ok(key.clone());
    }
    let found = find_item(value, key)?.or_else(|| find_attribute(value, key.as_str()?));
    Ok(found.unwrap_or_else(|| missing(value, key, context)))
}

#[cold]
pub fn missing(value: &Value, key: &Value, context: &dyn Context) -> Value {
    let (kind, name) = (value.type_name(), key.repr());
    let owner = if value.is_none() { "None".into() } else { format!("{kind} object") };
    let message = match context.rules().jinja_wording {
        true if key.as_str().is_some() => format!("'{owner}' has no attribute {name}"),
        true => format!("{owner} has no element {name}"),
        false => format!("object of type '{kind}' has no attribute {name}"),
    };
    if let Value::Object(object) = value
        && let Some((host, lacks_facts)) = object.host_without(key)
    {
        return Undefined::of_host(message, host, lacks_facts);
    }
    Undefined::because(message)
}

/// Python's `value[start:stop:step]`.
pub fn slice(value: &Value, bounds: [Value; 3]) -> Result<Value> {
    if let Value::Undefined(_) = value {
        return Ok(value.clone());
    }
    let [start, stop, step] = bounds.map(|bound| match shallow(&bound)? {
        Value::None => Ok(None),
        Value::BigInt(number) => Ok(Some(if number.sign() == num_bigint::Sign::Minus { -i64::MAX } else { i64::MAX })),
        other if other.as_index().is_some() => Ok(other.as_index()),
        _ => bail!("slice indices must be integers or None or have an __index__ method"),
    });
    let (start, stop, step) = (start?, stop?, step?.unwrap_or(1));
    if step == 0 {
        bail!("slice step cannot be zero");
    }
    Ok(match shallow(value)? {
        Value::List(items) => Value::list(pick(&items, start, stop, step)),
        Value::Tuple(items) => Value::tuple(pick(&items, start, stop, step)),
        Value::Bytes(bytes) => Value::Bytes(Arc::new(pick(&bytes, start, stop, step).copied().collect())),
        Value::Str(text) => {
            Str::from(pick(&text.chars().collect::<Vec<_>>(), start, stop, step).collect::<String>()).into()
        }
        other => bail!("'{}' object is not subscriptable", other.type_name()),
    })
}

fn pick<T>(items: &[T], start: Option<i64>, stop: Option<i64>, step: i64) -> impl Iterator<Item = &T> {
    let length = items.len() as i64;
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let place = |at: i64| if at < 0 { at + length } else { at }.clamp(low, high);
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    let (start, stop) = (start.map_or(first, place), stop.map_or(last, place));
    std::iter::successors(Some(start), move |at| at.checked_add(step))
        .take_while(move |at| if step > 0 { *at < stop } else { *at > stop })
        .map(|at| &items[at as usize])
}
