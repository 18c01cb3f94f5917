//! JMESPath's functions.

use callsheet_jinja::methods::sort_stably;
use callsheet_jinja::operators::{self, Operator};
use callsheet_jinja::{Limits, Result, access, bail};
use callsheet_value::{Dict, Value, json, literal};
use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::parse::Node;
use super::{each, evaluate, is_number};

fn kind(value: &Value) -> &'static str {
    match value {
        Value::None => "null",
        Value::Bool(_) => "boolean",
        Value::List(_) | Value::Tuple(_) => "array",
        Value::Dict(_) => "object",
        _ if is_number(value) => "number",
        _ => "string",
    }
}

fn all(items: &[Value], wanted: &str) -> bool {
    items.iter().all(|item| kind(item) == wanted)
}

/// `sort`, `min` or `max` of the items, by these keys.
fn ordered(how: &str, items: &[Value], keys: Vec<Value>) -> Result<Value> {
    if !all(&keys, "number") && !all(&keys, "string") {
        bail!("In function {how}(), only numbers or strings can be compared");
    }
    let mut keyed = keys.into_iter().zip(items).collect();
    sort_stably(&mut keyed, how.starts_with("max"))?;
    let mut sorted = keyed.into_iter().map(|(_, item)| item);
    Ok(if how.starts_with("sort") { Value::list(sorted) } else { sorted.next().into() })
}

pub(super) fn call(name: &str, arguments: &[Node], current: &Value) -> Result<Value> {
    let (list, key) = match (name, arguments) {
        ("map", [Node::Reference(key), list]) | ("sort_by" | "min_by" | "max_by", [list, Node::Reference(key)]) => {
            (list, key)
        }
        _ => return plain(name, &arguments.iter().map(|node| evaluate(node, current)).collect::<Result<Vec<_>>>()?),
    };
    let list = evaluate(list, current)?;
    let Some(items) = list.as_list() else {
        bail!("In function {name}(), expected an array, received: {}", kind(&list))
    };
    if name == "map" { Ok(each(key, items)?.into()) } else { ordered(name, items, each(key, items)?) }
}

fn plain(name: &str, arguments: &[Value]) -> Result<Value> {
    let sum = |items: &[Value]| {
        items.iter().try_fold(Value::Int(0), |sum, item| Operator::Add.apply(&sum, item, &Limits::default()))
    };
    Ok(match (name, arguments) {
        ("type", [value]) => kind(value).into(),
        ("not_null", [_, ..]) => arguments.iter().find(|value| !value.is_none()).into(),
        ("to_array", [list @ Value::List(_)]) => list.clone(),
        ("to_array", [value]) => Value::list([value]),
        ("to_string", [text @ Value::Str(_)]) => text.clone(),
        ("to_string", [value]) => {
            json::dump(value, &json::Options { separators: Some((",".into(), ":".into())), ..Default::default() })
                .into()
        }
        ("to_number", [Value::Str(text)]) => {
            literal::integer(text, 10).or(literal::float(text).map(Value::Float)).into()
        }
        ("to_number", [value]) => is_number(value).then_some(value).into(),
        ("abs", [value]) if is_number(value) => operators::sign(value, value.as_float() < Some(0.0))?,
        ("ceil", [Value::Float(number)]) => BigInt::from_f64(number.ceil()).into(),
        ("floor", [Value::Float(number)]) => BigInt::from_f64(number.floor()).into(),
        ("ceil" | "floor", [value]) if is_number(value) => value.clone(),
        ("length", [value @ (Value::Str(_) | Value::List(_) | Value::Tuple(_) | Value::Dict(_))]) => {
            access::length(value)?.into()
        }
        ("contains", [subject @ (Value::Str(_) | Value::List(_) | Value::Tuple(_)), sought]) => {
            operators::contains(subject, sought)?.into()
        }
        ("starts_with", [Value::Str(text), Value::Str(prefix)]) => text.starts_with(&**prefix).into(),
        ("ends_with", [Value::Str(text), Value::Str(suffix)]) => text.ends_with(&**suffix).into(),
        ("reverse", [value @ (Value::Str(_) | Value::List(_))]) => {
            access::slice(value, [Value::None, Value::None, Value::Int(-1)])?
        }
        ("join", [Value::Str(glue), Value::List(items)]) if all(items, "string") => {
            items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(glue).into()
        }
        ("keys", [Value::Dict(dict)]) => Value::list(dict.keys()),
        ("values", [Value::Dict(dict)]) => Value::list(dict.values()),
        ("merge", [_, ..]) if all(arguments, "object") => {
            arguments.iter().filter_map(Value::as_dict).flat_map(Dict::iter).collect::<Dict>().into()
        }
        ("sum", [Value::List(items)]) if all(items, "number") => sum(items)?,
        ("avg", [Value::List(items)]) if all(items, "number") => {
            sum(items)?.as_float().filter(|_| !items.is_empty()).map(|sum| sum / items.len() as f64).into()
        }
        ("sort" | "min" | "max", [Value::List(items)]) => ordered(name, items, items.to_vec())?,
        _ => bail!("JMESPath has no function {name}({})", arguments.iter().map(kind).collect::<Vec<_>>().join(", ")),
    })
}
