//! Keeps `omit` from reaching a host. In classic it is a random string, which a module would take for a real value.

use callsheet_templar::Error;
use callsheet_value::{Dict, Holds, Value, repr};

fn is_omit(value: &Value) -> bool {
    matches!(value, Value::Omit) || value.as_text().is_some_and(|text| text.is_omit())
}

fn stripped(value: &Value, from_lists: bool) -> Value {
    let inner = |member| stripped(member, from_lists);
    match value {
        _ if !value.holds().any(Holds::OMIT) => value.clone(),
        Value::Dict(dict) => {
            Value::Dict(dict.iter().filter(|(_, it)| !is_omit(it)).map(|(key, it)| (key, inner(it))).collect())
        }
        Value::List(items) | Value::Tuple(items) => {
            Value::list(items.iter().filter(|item| !(from_lists && is_omit(item))).map(inner))
        }
        _ => value.clone(),
    }
}

/// Without the keys whose value is `omit`, at any depth.
pub(super) fn without_keys(args: &Dict) -> Dict {
    stripped(&args.clone().into(), false).as_dict().cloned().unwrap_or_default()
}

/// Without any `omit`, in lists too.
pub(super) fn for_host(args: &Dict) -> Result<Dict, Error> {
    let args = stripped(&args.clone().into(), true);
    check(&args)?;
    Ok(args.as_dict().cloned().unwrap_or_default())
}

fn check(value: &Value) -> Result<(), Error> {
    match value {
        Value::Str(text) => refuse_embedded_omit(text).map_err(|error| error.at(text.span())),
        Value::List(items) | Value::Tuple(items) => items.iter().try_for_each(check),
        Value::Dict(dict) => dict.iter().try_for_each(|(key, member)| check(key).and_then(|()| check(member))),
        _ => Ok(()),
    }
}

/// Cutting it out would be no safer than leaving it in: think of `rm -rf /srv/{{ omit }}`.
pub(crate) fn refuse_embedded_omit(text: &str) -> Result<(), Error> {
    if !text.contains(repr::omit_token()) {
        return Ok(());
    }
    let error = Error::new("`omit` is part of a longer text here, so its placeholder would be sent to the host");
    Err(error.explain(|it| it.hint("`omit` can only stand for a whole value; inside text, use `default('')`")))
}
