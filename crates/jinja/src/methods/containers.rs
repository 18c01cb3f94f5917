//! The methods of lists, tuples and dictionaries.

use callsheet_value::{Dict, Error, Shape, Value};

use crate::access::{self, iterate, settle, shallow};
use crate::call::{Builtin, Items, Mapping, Named, Raw, Rest, Unforced};
use crate::cell::{Cell, thawed};
use crate::operators::{equal, position};
use crate::{Context, Result, bail, builtins};

pub(super) const TUPLE: &[Builtin] = builtins![
    "count" => count(items, value),
    "index" => index(items, value, start = 0, stop = i64::MAX),
];

pub(super) const LIST: &[Builtin] = builtins![
    "count" => count(items, value),
    "index" => index(items, value, start = 0, stop = i64::MAX),
    "copy" => copy(list),
    "append" => append(list, object),
    "extend" => extend(context, list, iterable),
    "insert" => insert(list, index, object),
    "remove" => remove(list, value),
    "pop" | "__delitem__" => pop_item(list, index = -1),
    "clear" => clear(list),
    "reverse" => reverse(list),
    "sort" => sort(list, reverse = false),
    "__setitem__" => set_item(list, index, value),
    "__len__" => length(list),
    "__contains__" => has(list, value),
];

pub(super) const DICT: &[Builtin] = builtins![
    "keys" => keys(dict),
    "values" => values(dict),
    "items" => items(dict),
    "get" => get(dict, key, default = Value::None),
    "copy" => copy(dict),
    "fromkeys" => from_keys(dict, iterable, value = Value::None),
    "update" => update(dict, sources, named),
    "setdefault" => set_default(dict, key, default = Value::None),
    "pop" | "__delitem__" => pop_key(dict, key, default),
    "popitem" => pop_pair(dict),
    "clear" => clear(dict),
    "__setitem__" => set_key(dict, key, value),
    "__len__" => length(dict),
    "__contains__" => has(dict, key),
];

/// Changes a cell's content. `change` must not look into members, which may be this same cell.
fn change<T>(container: &Value, change: impl FnOnce(&mut Value) -> Result<T>) -> Result<T> {
    match container.downcast::<Cell>() {
        Some(cell) => change(&mut cell.content.lock()),
        None => change(&mut shallow(container)?),
    }
}

fn change_list<T>(list: &Value, work: impl FnOnce(&mut Vec<Value>) -> T) -> Result<T> {
    change(list, |content| match content {
        Value::List(items) => Ok(work(items.make_mut())),
        other => bail!("a '{}' cannot be changed", other.type_name()),
    })
}

fn change_dict<T>(dict: &Value, work: impl FnOnce(&mut Dict) -> T) -> Result<T> {
    change(dict, |content| match content {
        Value::Dict(dict) => Ok(work(dict)),
        other => bail!("a '{}' cannot be changed", other.type_name()),
    })
}

fn nothing<T>(_: T) -> Value {
    Value::None
}

fn length(container: Raw) -> Result<usize> {
    access::length(&container)
}

fn has(container: Raw, member: Raw) -> Result<bool> {
    crate::operators::contains(&container, &member)
}

fn copy(container: Raw) -> Result<Value> {
    shallow(&container)
}

fn clear(container: Raw) -> Result<Value> {
    match access::shape(&container) {
        Shape::Mapping => change_dict(&container, std::mem::take).map(nothing),
        _ => change_list(&container, Vec::clear).map(nothing),
    }
}

fn count(items: Items, value: Raw) -> Result<usize> {
    items.iter().map(|item| equal(item, &value).map(usize::from)).sum()
}

/// Where Python puts an index that may be negative or out of range.
pub(super) fn clamped(index: i64, length: usize) -> usize {
    (if index < 0 { index + length as i64 } else { index }).clamp(0, length as i64) as usize
}

fn index(items: Items, value: Value, start: i64, stop: i64) -> Result<usize> {
    let (start, stop) = (clamped(start, items.len()), clamped(stop, items.len()));
    let found = position(items.get(start..stop).unwrap_or_default(), &value)?;
    found.map(|at| start + at).ok_or_else(|| Error::new(format!("{} is not in list", value.repr())))
}

fn append(list: Raw, item: Unforced) -> Result<Value> {
    change_list(&list, |items| items.push(item.0)).map(nothing)
}

fn extend(context: &dyn Context, list: Raw, more: Items) -> Result<Value> {
    context.limits().check_items(access::length(&list)? + more.len())?;
    change_list(&list, |items| items.extend(more.iter().cloned())).map(nothing)
}

fn insert(list: Raw, index: i64, item: Unforced) -> Result<Value> {
    change_list(&list, |items| items.insert(clamped(index, items.len()), item.0)).map(nothing)
}

fn remove(list: Raw, value: Raw) -> Result<Value> {
    let Some(index) = position(&iterate(&list)?, &value)? else { bail!("list.remove(x): x not in list") };
    change_list(&list, |items| items.remove(index)).map(nothing)
}

fn existing(list: &Value, index: i64) -> Result<usize> {
    let length = access::length(list)? as i64;
    if (-length..length).contains(&index) {
        Ok(index.rem_euclid(length) as usize)
    } else {
        bail!("list index out of range")
    }
}

fn pop_item(list: Raw, index: i64) -> Result<Value> {
    let index = existing(&list, index)?;
    change_list(&list, |items| items.remove(index))
}

fn set_item(list: Raw, index: i64, value: Unforced) -> Result<Value> {
    let index = existing(&list, index)?;
    change_list(&list, |items| items[index] = value.0).map(nothing)
}

fn reverse(list: Raw) -> Result<Value> {
    change_list(&list, |items| items.reverse()).map(nothing)
}

fn sort(list: Raw, reverse: bool) -> Result<Value> {
    let mut keyed = iterate(&list)?.iter().map(|item| Ok((settle(item)?, item.clone()))).collect::<Result<Vec<_>>>()?;
    super::sort_stably(&mut keyed, reverse)?;
    change_list(&list, |items| *items = keyed.into_iter().map(|(_, item)| item).collect()).map(nothing)
}

fn keys(dict: Items) -> Value {
    dict.0.into()
}

fn values(dict: Mapping) -> Value {
    Value::list(dict.values())
}

fn items(dict: Mapping) -> Value {
    Value::list(dict.iter().map(|(key, value)| Value::tuple([key, value])))
}

fn get(dict: Raw, key: Raw, default: Unforced) -> Result<Value> {
    let key = access::key(&key)?;
    let present = if let Value::Object(object) = &*dict { object.has_key(&key)? } else { true };
    Ok(if present { access::find_item(&dict, &key)? } else { None }.unwrap_or(default.0))
}

fn from_keys(_: Raw, keys: Items, value: Unforced) -> Result<Dict> {
    keys.iter().map(|key| Ok((access::key(key)?, &value.0))).collect()
}

/// What `dict(...)` and `update(...)` are given: a mapping or a list of pairs, and named arguments.
pub(crate) fn pairs(sources: Rest, named: Named) -> Result<Vec<(Value, Value)>> {
    let pair = |item: &Value| match &iterate(item)?[..] {
        [key, value] => Ok((access::key(key)?, value.clone())),
        other => bail!("dictionary update sequence element has length {}; 2 is required", other.len()),
    };
    let mut pairs = match sources.0 {
        [] => Vec::new(),
        [source] => match shallow(source)? {
            Value::Dict(dict) => dict.iter().map(|(key, value)| (key.clone(), value.clone())).collect(),
            other => iterate(&other)?.iter().map(pair).collect::<Result<_>>()?,
        },
        more => bail!("dict expected at most 1 argument, got {}", more.len()),
    };
    pairs.extend(named.0.into_iter().map(|(name, value)| (name.into(), value)));
    Ok(pairs)
}

fn update(dict: Raw, sources: Rest, named: Named) -> Result<Value> {
    let pairs = pairs(sources, named)?;
    change_dict(&dict, |dict| dict.extend(pairs)).map(nothing)
}

fn set_key(dict: Raw, key: Raw, value: Unforced) -> Result<Value> {
    let key = access::key(&key)?;
    change_dict(&dict, |dict| dict.insert(key, value.0)).map(nothing)
}

fn set_default(dict: Raw, key: Raw, default: Unforced) -> Result<Value> {
    if let Some(found) = access::find_item(&dict, &access::key(&key)?)? {
        return Ok(found);
    }
    let default = thawed(&default).unwrap_or(default.0);
    set_key(dict, key, Unforced(default.clone())).map(|_| default)
}

fn pop_key(dict: Raw, key: Raw, default: Rest) -> Result<Value> {
    let key = access::key(&key)?;
    let removed = change_dict(&dict, |dict| dict.remove_any(&key))?;
    removed.or(default.0.first().cloned()).ok_or_else(|| Error::new(format!("KeyError: {}", key.repr())))
}

fn pop_pair(dict: Raw) -> Result<Value> {
    let Some((key, value)) = change_dict(&dict, Dict::pop)? else { bail!("popitem(): dictionary is empty") };
    Ok(Value::tuple([key, value]))
}
