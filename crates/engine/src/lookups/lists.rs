//! Lookups that only rearrange their terms.

use callsheet_templar::Error;
use callsheet_value::{Dict, Value, dict};

use super::Query;

fn one_level<'a>(terms: impl IntoIterator<Item = &'a Value>) -> Vec<Value> {
    terms.into_iter().flat_map(Value::one_or_many).cloned().collect()
}

pub(super) fn items(query: Query<'_>) -> Result<Vec<Value>, Error> {
    Ok(one_level(query.terms))
}

pub(super) fn indexed_items(query: Query<'_>) -> Result<Vec<Value>, Error> {
    Ok(one_level(query.terms).into_iter().enumerate().map(|(index, item)| Value::tuple([index.into(), item])).collect())
}

pub(super) fn flattened(query: Query<'_>) -> Result<Vec<Value>, Error> {
    fn add(terms: &[Value], flat: &mut Vec<Value>) {
        // Either word ends its list, though a real null does not.
        for term in terms.iter().take_while(|term| !matches!(term.as_str(), Some("None" | "null"))) {
            match term {
                Value::List(inner) => add(inner, flat),
                _ => flat.push(term.clone()),
            }
        }
    }
    let mut flat = Vec::new();
    add(query.terms, &mut flat);
    Ok(flat)
}

pub(super) fn dict(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let mut pairs = Vec::new();
    for term in query.terms {
        let mapping = term.as_dict().ok_or_else(|| Error::lookup("with_dict expects a dict"))?;
        pairs.extend(mapping.iter().map(|(key, value)| Value::from(dict! { "key" => key, "value" => value })));
    }
    Ok(pairs)
}

/// Each term as the list that it stands for.
fn lists(query: &Query<'_>, name: &str) -> Result<Vec<Vec<Value>>, Error> {
    if query.terms.is_empty() {
        let place = if name == "nested" { "the nested list" } else { "each list" };
        return Err(Error::lookup(format!("with_{name} requires at least one element in {place}")));
    }
    let iterates = query.engine.rules.lookups_iterate_single_values;
    let list = |term: &Value| match term {
        Value::Dict(dict) => Ok(dict.keys().cloned().collect()),
        Value::Str(text) if iterates => Ok(text.chars().map(|letter| text.derive(letter.to_string()).into()).collect()),
        _ if iterates && term.as_list().is_none() => {
            Err(Error::lookup(format!("with_{name} expects lists: '{}' object is not iterable", term.type_name())))
        }
        _ => Ok(term.one_or_many().to_vec()),
    };
    query.terms.iter().map(list).collect()
}

pub(super) fn nested(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let mut rows = vec![Vec::new()];
    for list in lists(&query, "nested")? {
        if rows.len().saturating_mul(list.len()) > query.engine.templar.settings().limits.items {
            return Err(Error::limit("with_nested would make too many items"));
        }
        rows = rows.iter().flat_map(|row| list.iter().map(move |item| [row, item.one_or_many()].concat())).collect();
    }
    Ok(rows.into_iter().map(Value::from).collect())
}

pub(super) fn together(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let lists = lists(&query, "together")?;
    let row = |index| one_level(lists.iter().map(|list| list.get(index).unwrap_or(&Value::None))).into();
    Ok((0..lists.iter().map(Vec::len).max().unwrap_or(0)).map(row).collect())
}

pub(super) fn subelements(query: Query<'_>) -> Result<Vec<Value>, Error> {
    let usage =
        |problem: &str| Error::lookup(format!("subelements lookup expects a list of two or three items, {problem}"));
    let (owners, path, flags) = match query.terms {
        [owners, Value::Str(path)] => (owners, path, None),
        // Ansible passes over other keys, and a mis-indented `flags:` is common.
        [owners, Value::Str(path), Value::Dict(flags)] => (owners, path, Some(flags)),
        [_, Value::Str(_), _] => {
            return Err(usage("the optional third item must be a dict with flags ['skip_missing']"));
        }
        _ => return Err(usage("first a dict or a list, second a string pointing to the subkey")),
    };
    let skips = flags.and_then(|flags| flags.get("skip_missing")?.as_bool_like()) == Some(true);
    let is_skipped = |result: &Dict| result.get("skipped").is_some_and(Value::is_truthy);
    let owners: Vec<_> = match owners {
        Value::Dict(result) if is_skipped(result) => Vec::new(),
        Value::Dict(by_name) => by_name.values().collect(),
        other => other.one_or_many().iter().collect(),
    };
    let mut pairs = Vec::new();
    for owner in owners {
        let mut owner = owner
            .as_dict()
            .ok_or_else(|| Error::lookup(format!("subelements lookup expects a dictionary, got '{owner}'")))?
            .clone();
        if is_skipped(&owner) {
            continue;
        }
        match take_path(&mut owner, path) {
            Ok(Value::List(parts)) => {
                pairs.extend(parts.iter().map(|part| Value::tuple([&owner.clone().into(), part])))
            }
            Ok(other) => return Err(Error::lookup(format!("the key {path} should point to a list, got '{other}'"))),
            Err(_) if skips => {}
            Err(missing) => return Err(Error::lookup(missing)),
        }
    }
    Ok(pairs)
}

/// The items come without the list that they were taken from.
fn take_path(owner: &mut Dict, path: &str) -> Result<Value, String> {
    let (first, rest) = path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
    if !owner.contains(first) {
        return Err(format!("could not find '{first}' key in iterated item '{}'", Value::from(owner.clone())));
    }
    let Some(rest) = rest else { return Ok(owner.remove(first).unwrap_or_default()) };
    match owner.get_mut(first) {
        Some(Value::Dict(inner)) => take_path(inner, rest),
        other => {
            Err(format!("the key {first} should point to a dictionary, got '{}'", other.cloned().unwrap_or_default()))
        }
    }
}
