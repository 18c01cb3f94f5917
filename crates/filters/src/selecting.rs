//! `map`, `select` and their kin, which call other filters and tests.

use callsheet_jinja::call::{Builtin, Convert, Named, Raw, Rest};
use callsheet_jinja::{Callee, Context, Kind, Result, access, bail, builtins};
use callsheet_value::{List, Str, Value};

pub(crate) const FILTERS: &[Builtin] = builtins![
    "map" => map(context, value, positional, named),
    "select" => select(context, value, positional, named),
    "reject" => reject(context, value, positional, named),
    "selectattr" => select_by(context, value, attr, positional, named),
    "rejectattr" => reject_by(context, value, attr, positional, named),
];

/// The `attribute` argument of Jinja's filters: keys and indexes, with dots between.
pub(crate) struct Path(Value);

impl Convert for Path {
    #[inline]
    fn convert(value: &Value, _: &dyn Context) -> Result<Self> {
        let part = |part: &str| {
            part.parse::<i64>().ok().filter(|_| !part.starts_with(['+', '-'])).map_or_else(|| part.into(), Value::Int)
        };
        Ok(Self(match access::settle(value)? {
            Value::Str(text)
                if text.bytes().any(|byte| byte == b'.') || text.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                Value::list(text.split('.').map(part))
            }
            single => single,
        }))
    }
}

impl Path {
    /// `default` stands in for a step that is undefined.
    #[inline]
    pub(crate) fn follow(&self, item: &Value, default: Option<&Value>, context: &dyn Context) -> Result<Value> {
        let step = |from: &Value, key: &Value| match (access::item(from, key, context)?, default) {
            (Value::Undefined(_), Some(default)) => Ok(default.clone()),
            (found, _) => Ok(found),
        };
        match &self.0 {
            Value::List(keys) => keys.iter().try_fold(item.clone(), |from, key| step(&from, key)),
            key => step(item, key),
        }
    }
}

/// As in Jinja, anything false counts as empty.
fn items(value: &Value) -> Result<List> {
    if access::truth(value)? { access::iterate(value) } else { Ok(List::new()) }
}

/// A filter or test named by the first argument, to be given each item in that one's place.
struct Applied<'a> {
    context: &'a dyn Context,
    callee: Callee,
    positional: Vec<Value>,
    named: &'a [(Str, Value)],
}

impl<'a> Applied<'a> {
    fn new(context: &'a dyn Context, kind: Kind, positional: &[Value], named: &'a Named) -> Result<Option<Self>> {
        let Some(name) = positional.first() else { return Ok(None) };
        let callee = context.callee(kind, &Str::convert(name, context)?)?;
        Ok(Some(Self { context, callee, positional: positional.to_vec(), named: &named.0 }))
    }

    fn to(&mut self, item: Value) -> Result<Value> {
        self.positional[0] = item;
        self.callee.call(self.context, &self.positional, self.named)
    }
}

fn map(context: &dyn Context, value: Raw, positional: Rest, named: Named) -> Result<List> {
    let items = items(&value)?;
    if items.is_empty() {
        return Ok(items);
    }
    if let Some(mut filter) = Applied::new(context, Kind::Filter, positional.0, &named)? {
        return items.iter().map(|item| filter.to(item.clone())).collect();
    }
    let (mut path, mut default) = (None, None);
    for (name, value) in &named.0 {
        match &**name {
            "attribute" => path = Some(Path::convert(value, context)?),
            "default" => default = Some(value).filter(|value| !value.is_none()),
            _ => bail!("Unexpected keyword argument '{name}'"),
        }
    }
    let Some(path) = path else { bail!("map requires a filter argument") };
    items.iter().map(|item| path.follow(item, default, context)).collect()
}

fn sift(
    context: &dyn Context,
    value: &Value,
    path: Option<Path>,
    positional: Rest,
    named: Named,
    keep: bool,
) -> Result<List> {
    let items = items(value)?;
    if items.is_empty() {
        return Ok(items);
    }
    let (mut test, mut kept) = (Applied::new(context, Kind::Test, positional.0, &named)?, Vec::new());
    for item in items.iter() {
        let mut judged = path.as_ref().map_or_else(|| Ok(item.clone()), |path| path.follow(item, None, context))?;
        if let Some(test) = &mut test {
            judged = test.to(judged)?;
        }
        if access::truth(&judged)? == keep {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn select(context: &dyn Context, value: Raw, positional: Rest, named: Named) -> Result<List> {
    sift(context, &value, None, positional, named, true)
}

fn reject(context: &dyn Context, value: Raw, positional: Rest, named: Named) -> Result<List> {
    sift(context, &value, None, positional, named, false)
}

fn select_by(context: &dyn Context, value: Raw, path: Path, positional: Rest, named: Named) -> Result<List> {
    sift(context, &value, Some(path), positional, named, true)
}

fn reject_by(context: &dyn Context, value: Raw, path: Path, positional: Rest, named: Named) -> Result<List> {
    sift(context, &value, Some(path), positional, named, false)
}
