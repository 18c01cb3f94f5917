//! The widely used filters of `community.general`.

use callsheet_jinja::call::{Builtin, Rest};
use callsheet_jinja::methods::sort_stably;
use callsheet_jinja::{Context, Result, bail, builtins};
use callsheet_value::{Dict, Error, List, Str, Value};

use crate::{dicts, query, versions};

pub(crate) const FILTERS: &[Builtin] = builtins![
    "json_query" => query::search(data, expr),
    "version_sort" => version_sort(value, reverse = false),
    "lists_mergeby" => merge_by(context, terms, recursive = false, list_merge = "replace"),
    "dict_kv" => one_pair(value, key),
];

fn version_sort(items: List, reverse: bool) -> Result<List> {
    let keyed: Option<Vec<_>> = items.iter().map(|item| Some((versions::loose(item.as_str()?), item))).collect();
    let mut keyed = keyed.ok_or_else(|| Error::new("version_sort takes a list of strings"))?;
    sort_stably(&mut keyed, reverse)?;
    Ok(keyed.into_iter().map(|(_, item)| item).collect())
}

fn merge_by(context: &dyn Context, terms: Rest, recursive: bool, list_merge: Str) -> Result<List> {
    let terms = terms.converted::<Value>(context)?;
    let [given @ .., index @ Value::Str(_)] = &terms[..] else {
        bail!("lists_mergeby takes lists, and then the name of a key")
    };
    let mut lists = Vec::new();
    for term in given {
        let Some(items) = term.as_list() else {
            bail!("All arguments before the index of lists_mergeby must be lists")
        };
        lists.extend(if items.iter().all(|item| item.as_list().is_some()) {
            items
        } else {
            std::slice::from_ref(term)
        });
    }
    if let [only] = lists[..] {
        return Ok(only.as_list().unwrap_or_default().iter().collect());
    }
    let mut merged = Dict::new();
    for item in lists.iter().filter_map(|list| list.as_list()).flatten() {
        let Value::Dict(fields) = item else {
            bail!("Elements of list arguments for lists_mergeby must be dictionaries")
        };
        let Some(name) = fields.get_any(index) else { continue };
        let below = merged.get_any(name).and_then(Value::as_dict).cloned().unwrap_or_default();
        merged.insert(name, dicts::merge(&below, fields, recursive, &list_merge)?);
    }
    let mut keyed = merged.iter().map(|(name, item)| (name.clone(), item)).collect();
    sort_stably(&mut keyed, false)?;
    Ok(keyed.into_iter().map(|(_, item)| item).collect())
}

fn one_pair(value: Value, key: Value) -> Result<Dict> {
    Ok(Dict::from_iter([(callsheet_jinja::access::key(&key)?, value)]))
}
