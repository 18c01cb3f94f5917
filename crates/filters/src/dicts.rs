//! Filters on dictionaries.

use callsheet_jinja::call::{Builtin, Items, Mapping, Named, Raw, Rest};
use callsheet_jinja::methods::sort_stably;
use callsheet_jinja::{Context, Result, access, bail, builtins, operators};
use callsheet_value::{Dict, Error, Holds, List, Shape, Str, Value};

use crate::lists::{flatten, folded};
use crate::rules::Rules;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "combine" => combine(context, terms, recursive = false, list_merge = "replace", others),
    "dict2items" => to_items(mydict, key_name = "key", value_name = "value"),
    "items2dict" => from_items(mylist, key_name = "key", value_name = "value"),
    "dictsort" => sort(value, case_sensitive = false, by = "key", reverse = false),
    "items" => items(context, value),
    "extract" => extract(context, item, container, morekeys),
    "subelements" => subelements(obj, subelements, skip_missing = false),
    "rekey_on_member" => rekey(data, key, duplicates = "error"),
];

const LIST_MERGES: [&str; 6] = ["replace", "keep", "append", "prepend", "append_rp", "prepend_rp"];

fn combine(context: &dyn Context, terms: Rest, recursive: bool, list_merge: Str, others: Named) -> Result<Value> {
    if !others.0.is_empty() {
        bail!("'recursive' and 'list_merge' are the only valid keyword arguments");
    }
    let dicts = flatten(Items(terms.0.iter().collect()), Some(1.into()), true)?;
    let dicts = dicts.iter().map(access::shallow).collect::<Result<Vec<_>>>()?;
    if Rules::of(context).combine_checks_all {
        dicts.iter().try_for_each(require_defined)?;
    }
    if let [only] = &dicts[..] {
        return Ok(only.clone());
    }
    // From the last to the first, since that decides how lists are merged.
    let mut result = Dict::new();
    for below in dicts.iter().rev() {
        let Value::Dict(below) = below else {
            bail!("failed to combine variables, expected dicts but got a '{}'", below.type_name())
        };
        result = merge(below, &result, recursive, &list_merge)?;
    }
    Ok(result.into())
}

fn require_defined(value: &Value) -> Result<()> {
    match value {
        _ if !value.holds().any(Holds::UNDEFINED) => Ok(()),
        Value::Undefined(undefined) => Err(undefined.error()),
        Value::Dict(dict) => dict.values().try_for_each(require_defined),
        Value::List(items) => items.iter().try_for_each(require_defined),
        _ => Ok(()),
    }
}

pub(crate) fn merge(below: &Dict, above: &Dict, recursive: bool, lists: &str) -> Result<Dict> {
    if !LIST_MERGES.contains(&lists) {
        bail!("'list_merge' must be one of {}", LIST_MERGES.join(", "));
    }
    // Ansible compares the two first, which reads each member.
    for dict in [below, above].into_iter().filter(|&dict| Value::from(dict.clone()).holds().any(Holds::UNDEFINED)) {
        for member in dict.values().filter(|member| matches!(member, Value::Undefined(_))) {
            access::truth(member)?;
        }
    }
    // Equal dictionaries merge to themselves, even where lists are appended.
    let are_equal = || operators::equal(&below.clone().into(), &above.clone().into()).unwrap_or(false);
    if below.is_empty() || matches!(lists, "append" | "prepend") && are_equal() || below == above {
        return Ok(above.clone());
    }
    let mut merged = below.clone();
    for (key, value) in above.iter() {
        let old = below.get_any(key).filter(|old| access::shape(old) == access::shape(value));
        let value = match (old, access::shape(value)) {
            (Some(old), Shape::Mapping) if recursive => match (access::shallow(old)?, access::shallow(value)?) {
                (Value::Dict(old), Value::Dict(new)) => merge(&old, &new, true, lists)?.into(),
                _ => value.clone(),
            },
            (Some(_), Shape::Sequence) if lists == "keep" => continue,
            (Some(old), Shape::Sequence) if lists != "replace" => {
                let (old, new) = (access::iterate(&access::settle(old)?)?, access::iterate(&access::settle(value)?)?);
                let kept = old.iter().filter(|item| !lists.ends_with("_rp") || !new.contains(item));
                if lists.starts_with("append") {
                    Value::list(kept.chain(new.iter()))
                } else {
                    Value::list(new.iter().chain(kept))
                }
            }
            _ => value.clone(),
        };
        merged.insert(key, value);
    }
    Ok(merged)
}

fn to_items(value: Raw, key_name: Value, value_name: Value) -> Result<List> {
    let Value::Dict(dict) = access::shallow(&value)? else {
        bail!("dict2items requires a dictionary, got <class '{}'> instead.", value.type_name());
    };
    Ok(dict.iter().map(|(key, value)| Dict::from_iter([(&key_name, key), (&value_name, value)])).collect())
}

fn from_items(value: Raw, key_name: Value, value_name: Value) -> Result<Dict> {
    let (Value::List(items) | Value::Tuple(items)) = access::shallow(&value)? else {
        bail!("items2dict requires a list, got <class '{}'> instead.", value.type_name());
    };
    let field = |item: &Value, name: &Value| {
        if item.as_str().is_some() || item.as_float().is_some() || matches!(item, Value::Bool(_) | Value::None) {
            bail!("items2dict requires a list of dictionaries, got {} in it.", item.repr());
        }
        let lacking = || {
            format!(
                "items2dict requires each dictionary in the list to contain the keys '{key_name}' and '{value_name}'"
            )
        };
        access::find_item(&access::shallow(item)?, name)?.ok_or_else(|| Error::new(lacking()))
    };
    items.iter().map(|item| Ok((access::key(&field(item, &key_name)?)?, field(item, &value_name)?))).collect()
}

fn sort(dict: Mapping, case_sensitive: bool, by: Str, reverse: bool) -> Result<List> {
    let Some(side) = ["key", "value"].iter().position(|side| *side == &*by) else {
        bail!("You can only sort by either \"key\" or \"value\"")
    };
    let keyed =
        dict.iter().map(|(key, value)| Ok((folded(access::settle([key, value][side])?, case_sensitive), [key, value])));
    let mut pairs = keyed.collect::<Result<Vec<_>>>()?;
    sort_stably(&mut pairs, reverse)?;
    Ok(pairs.into_iter().map(|(_, pair)| Value::tuple(pair)).collect())
}

fn items(context: &dyn Context, value: Raw) -> Result<List> {
    if matches!(*value, Value::Undefined(_)) && Rules::of(context).undefined_has_no_items {
        return Ok(List::new());
    }
    let Value::Dict(dict) = access::shallow(&value)? else { bail!("Can only get item pairs from a mapping.") };
    Ok(dict.iter().map(|(key, value)| Value::tuple([key, value])).collect())
}

fn extract(context: &dyn Context, key: Value, container: Raw, more: Option<Value>) -> Result<Value> {
    let more = match &more {
        Some(Value::List(keys)) => keys,
        _ => more.as_slice(),
    };
    std::iter::once(&key).chain(more).try_fold(container.0, |from, key| access::item(&from, key, context))
}

/// The items of a list, or the values of a dictionary.
fn members(value: &Value, complaint: &str) -> Result<List> {
    match access::shallow(value)? {
        Value::Dict(dict) => Ok(dict.values().collect()),
        Value::List(items) | Value::Tuple(items) => Ok(items),
        _ => bail!("{complaint}"),
    }
}

fn subelements(value: Raw, path: Value, skip_missing: bool) -> Result<List> {
    let keys = match path {
        Value::List(keys) => keys,
        Value::Str(text) => text.split('.').collect(),
        _ => bail!("subelements must be a list or a string"),
    };
    let mut pairs = Vec::new();
    'elements: for element in members(&value, "obj must be a list of dicts or a nested dict")?.iter() {
        let mut inner = access::shallow(element)?;
        for key in keys.iter() {
            inner = match inner.member(key) {
                Some(found) => access::shallow(found)?,
                None if inner.as_dict().is_none() => bail!("the key {key} should point to a dictionary, got '{inner}'"),
                None if skip_missing => continue 'elements,
                None => bail!("could not find {} key in iterated item {}", key.repr(), inner.repr()),
            };
        }
        let Value::List(inner) = inner else {
            bail!("the key {} should point to a list, got {}", Value::List(keys), inner.repr())
        };
        pairs.extend(inner.iter().map(|item| Value::tuple([element, item])));
    }
    Ok(pairs.into())
}

fn rekey(data: Value, key: Value, duplicates: Str) -> Result<Dict> {
    if !matches!(&*duplicates, "error" | "overwrite") {
        bail!("duplicates parameter to rekey_on_member has unknown value: {duplicates}");
    }
    let mut result = Dict::new();
    for item in members(&data, "Type is not a valid list, set, or dict")?.iter() {
        let Value::Dict(fields) = item else { bail!("List item is not a valid dict") };
        let Some(name) = fields.get_any(&key) else { bail!("Key {key} was not found") };
        if result.insert(access::key(name)?, item).is_some() && *duplicates == *"error" {
            bail!("Key {name} is not unique, cannot correctly turn into dict");
        }
    }
    Ok(result)
}
