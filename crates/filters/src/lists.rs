//! Ordering, joining and reducing lists.

use std::cmp::Ordering;

use callsheet_jinja::call::{Builtin, Convert, Items, Raw, Text, Unforced};
use callsheet_jinja::methods::sort_stably;
use callsheet_jinja::operators::Operator;
use callsheet_jinja::{Context, Result, access, bail, builtins};
use callsheet_value::{Error, ErrorKind, List, Shape, Undefined, Value};

use crate::selecting::Path;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "first" => first(seq),
    "last" => last(seq),
    "join" => join(context, value, d = "", attribute),
    "reverse" => reverse(value),
    "sort" => sort(context, value, reverse = false, case_sensitive = false, attribute),
    "unique" => unique(context, value, case_sensitive, attribute),
    "min" => min(context, value, case_sensitive = false, attribute),
    "max" => max(context, value, case_sensitive = false, attribute),
    "sum" => sum(context, iterable, attribute, start = 0),
    "groupby" => group_by(context, value, attribute, default, case_sensitive = false),
    "flatten" => flatten(value, levels, skip_nulls = true),
    "batch" => batch(context, value, linecount, fill_with),
    "slice" => slice(context, value, slices, fill_with),
];

fn first(items: Items) -> Value {
    items.first().cloned().unwrap_or_else(|| Undefined::because("No first item, sequence was empty."))
}

fn last(items: Items) -> Value {
    items.last().cloned().unwrap_or_else(|| Undefined::because("No last item, sequence was empty."))
}

fn part(context: &dyn Context, item: &Value, path: Option<&Path>) -> Result<Value> {
    path.map_or_else(|| access::settle(item), |path| access::settle(&path.follow(item, None, context)?))
}

fn join(context: &dyn Context, items: Items, separator: Text, path: Option<Path>) -> Result<String> {
    let mut text = String::with_capacity(items.len() * 16);
    for (index, item) in items.iter().enumerate() {
        text.push_str(if index == 0 { "" } else { &separator });
        match (item, &path) {
            (Value::Str(item), None) => text.push_str(item),
            _ => part(context, item, path.as_ref())?.write_text(&mut text),
        }
        context.limits().check_text(text.len())?;
    }
    Ok(text)
}

fn reverse(value: Raw) -> Result<Value> {
    Ok(match access::shallow(&value)? {
        Value::Str(text) => text.chars().rev().collect::<String>().into(),
        other => Value::list(access::iterate(&other)?.iter().rev()),
    })
}

/// What an item is compared by.
pub(crate) fn folded(value: Value, case_sensitive: bool) -> Value {
    match &value {
        Value::Str(text)
            if !case_sensitive && text.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) =>
        {
            text.to_lowercase().into()
        }
        _ => value,
    }
}

/// Each item after what it is compared by.
fn keyed(
    context: &dyn Context,
    items: &[Value],
    case_sensitive: bool,
    path: Option<&Path>,
) -> Result<Vec<(Value, Value)>> {
    items.iter().map(|item| Ok((folded(part(context, item, path)?, case_sensitive), item.clone()))).collect()
}

fn sort(
    context: &dyn Context,
    items: Items,
    reverse: bool,
    case_sensitive: bool,
    attribute: Option<Value>,
) -> Result<List> {
    if items.len() < 2 {
        return Ok(items.0);
    }
    let names = attribute
        .map(|it| it.as_str().map_or_else(|| vec![it.clone()], |text| text.split(',').map(Value::from).collect()));
    let paths = names.iter().flatten().map(|name| Path::convert(name, context)).collect::<Result<Vec<_>>>()?;
    let mut pairs = keyed(context, &items, case_sensitive, paths.first())?;
    // Keys in a list are first compared for equality, so equal ones need have no order.
    if paths.len() > 1 || pairs.iter().any(|(key, _)| key.as_str().is_none()) {
        for (key, item) in &mut pairs {
            let more = paths.iter().skip(1).map(|path| Ok(folded(part(context, item, Some(path))?, case_sensitive)));
            *key = Value::List(std::iter::once(Ok(key.clone())).chain(more).collect::<Result<_>>()?);
        }
    }
    sort_stably(&mut pairs, reverse)?;
    Ok(pairs.into_iter().map(|(_, item)| item).collect())
}

fn unique(context: &dyn Context, items: Items, case_sensitive: Option<bool>, path: Option<Path>) -> Result<List> {
    let mut seen = foldhash::HashSet::default();
    let pairs = keyed(context, &items, case_sensitive == Some(true), path.as_ref())?;
    if case_sensitive == Some(false) && pairs.iter().any(|(key, _)| matches!(key, Value::List(_) | Value::Dict(_))) {
        bail!("unique cannot fall back to comparing lists or dictionaries when case_sensitive=False is given");
    }
    Ok(pairs.into_iter().filter_map(|(key, item)| seen.insert(key).then_some(item)).collect())
}

fn extreme(pairs: Vec<(Value, Value)>, wanted: Ordering) -> Result<Value> {
    let mut pairs = pairs.into_iter();
    let Some(mut best) = pairs.next() else { return Ok(Undefined::because("No aggregated item, sequence was empty.")) };
    for pair in pairs {
        if pair.0.compare(&best.0)? == Some(wanted) {
            best = pair;
        }
    }
    Ok(best.1)
}

fn min(context: &dyn Context, items: Items, case_sensitive: bool, path: Option<Path>) -> Result<Value> {
    extreme(keyed(context, &items, case_sensitive, path.as_ref())?, Ordering::Less)
}

fn max(context: &dyn Context, items: Items, case_sensitive: bool, path: Option<Path>) -> Result<Value> {
    extreme(keyed(context, &items, case_sensitive, path.as_ref())?, Ordering::Greater)
}

fn sum(context: &dyn Context, items: Items, path: Option<Path>, mut total: Value) -> Result<Value> {
    if total.as_str().is_some() {
        bail!("sum() can't sum strings; use `join`");
    }
    for item in items.iter() {
        match (&mut total, part(context, item, path.as_ref())?) {
            (Value::List(all), Value::List(more)) => {
                context.limits().check_items(all.len() + more.len())?;
                all.make_mut().extend(more.iter().cloned());
            }
            (_, item) => total = Operator::Add.apply(&total, &item, context.limits())?,
        }
    }
    Ok(total)
}

fn group_by(
    context: &dyn Context,
    items: Items,
    path: Path,
    default: Option<Unforced>,
    case_sensitive: bool,
) -> Result<List> {
    let label = |item: &Value| access::settle(&path.follow(item, default.as_deref(), context)?);
    let mut pairs =
        items.iter().map(|item| Ok((folded(label(item)?, case_sensitive), item))).collect::<Result<Vec<_>>>()?;
    sort_stably(&mut pairs, false)?;
    let groups = pairs.chunk_by(|a, b| a.0 == b.0);
    groups
        .map(|group| Ok(Value::tuple([label(group[0].1)?, Value::list(group.iter().map(|(_, item)| *item))])))
        .collect()
}

pub(crate) fn flatten(items: Items, levels: Option<Value>, skip_nulls: bool) -> Result<List> {
    let levels = levels.map(|levels| crate::general::to_float(&levels).unwrap_or(0.0) as i64);
    let mut flat = Vec::new();
    flatten_into(&mut flat, &items, levels.unwrap_or(i64::MAX), skip_nulls, 0)?;
    Ok(flat.into())
}

fn flatten_into(flat: &mut Vec<Value>, items: &[Value], levels: i64, skip_nulls: bool, depth: usize) -> Result<()> {
    if depth > callsheet_value::MAX_DEPTH {
        bail!("a list is nested too deeply, or holds itself");
    }
    for item in items {
        match item {
            Value::Undefined(undefined) if !undefined.is_lenient() => return Err(undefined.error()),
            _ if skip_nulls && (item.is_none() || matches!(item.as_str(), Some("None" | "null"))) => {}
            _ if levels > 0 && access::shape(item) == Shape::Sequence => {
                flatten_into(flat, &access::iterate(item)?, levels - 1, skip_nulls, depth + 1)?;
            }
            _ => flat.push(item.clone()),
        }
    }
    Ok(())
}

fn batch(context: &dyn Context, items: Items, size: i64, filler: Option<Unforced>) -> Result<List> {
    let size = size.max(0) as usize;
    if filler.is_some() {
        context.limits().check_items(size)?;
    }
    let filled = |row: &[Value]| {
        Value::list(
            row.iter().chain(filler.iter().flat_map(|it| std::iter::repeat_n(&it.0, size.saturating_sub(row.len())))),
        )
    };
    Ok(items.chunks(if size == 0 { usize::MAX } else { size }).map(filled).collect())
}

fn slice(context: &dyn Context, items: Items, count: i64, filler: Option<Unforced>) -> Result<List> {
    if count == 0 {
        return Err(Error::new("integer division or modulo by zero").with_kind(ErrorKind::ZeroDivision));
    }
    let count = count.max(0) as usize;
    context.limits().check_items(count)?;
    let column = |index: usize| {
        let (size, longer) = (items.len() / count, items.len() % count);
        let start = |index: usize| index * size + index.min(longer);
        Value::list(items[start(index)..start(index + 1)].iter().chain(filler.as_deref().filter(|_| index >= longer)))
    };
    Ok((0..count).map(column).collect())
}
