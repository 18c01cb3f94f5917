//! JMESPath, for `json_query`. It is ours because the crates for it sort a dictionary's keys.

mod functions;
mod parse;

use callsheet_jinja::call::Unforced;
use callsheet_jinja::operators::Comparison;
use callsheet_jinja::{Result, access, bail};
use callsheet_value::{Str, Value};

use parse::Node;

pub(crate) fn search(Unforced(data): Unforced, expression: Str) -> Result<Value> {
    evaluate_lazily(&parse::parse(&expression)?, &data).and_then(|found| access::settle(&found))
}

/// Follows keys into a view such as `hostvars[host]`, so that only the variables that the query names are rendered.
fn evaluate_lazily(node: &Node, value: &Value) -> Result<Value> {
    if !matches!(value, Value::Object(view) if view.is_view()) {
        return evaluate(node, &access::settle(value)?);
    }
    Ok(match node {
        Node::Member(key @ Value::Str(_)) if let Value::Object(view) = value => {
            view.has_key(key)?.then(|| view.item(key)).transpose()?.flatten().unwrap_or_default()
        }
        Node::Current => value.clone(),
        Node::Then(pair) => evaluate_lazily(&pair[1], &evaluate_lazily(&pair[0], value)?)?,
        Node::List(nodes) => Value::List(nodes.iter().map(|node| evaluate_lazily(node, value)).collect::<Result<_>>()?),
        Node::Dict(pairs) => Value::Dict(
            pairs.iter().map(|(key, node)| Ok((key, evaluate_lazily(node, value)?))).collect::<Result<_>>()?,
        ),
        _ => evaluate(node, &access::settle(value)?)?,
    })
}

fn is_number(value: &Value) -> bool {
    matches!(value, Value::Int(_) | Value::BigInt(_) | Value::Float(_))
}

fn is_true(value: &Value) -> bool {
    is_number(value) || value.is_truthy()
}

fn evaluate(node: &Node, value: &Value) -> Result<Value> {
    Ok(match (node, value.as_list()) {
        (Node::Current, _) => value.clone(),
        (Node::Literal(literal), _) => literal.clone(),
        (Node::Member(Value::Int(_)), None) => Value::None,
        (Node::Member(key), _) => value.member(key).cloned().unwrap_or_default(),
        (Node::Values, _) => value.as_dict().map(|dict| Value::list(dict.values())).into(),
        (Node::Slice(_) | Node::Flatten | Node::Where(_) | Node::Each(_), None) => Value::None,
        (Node::Slice(bounds), Some(_)) => access::slice(value, bounds.map(Value::from))?,
        (Node::Flatten, Some(items)) => Value::list(items.iter().flat_map(|item| item.one_or_many())),
        (Node::Where(condition), Some(items)) => Value::list(
            items.iter().zip(each(condition, items)?).filter(|(_, verdict)| is_true(verdict)).map(|(item, _)| item),
        ),
        (Node::Each(inner), Some(items)) => Value::list(each(inner, items)?.into_iter().filter(|item| !item.is_none())),
        (Node::Then(pair), _) => evaluate(&pair[1], &evaluate(&pair[0], value)?)?,
        (Node::Or(pair) | Node::And(pair), _) => match evaluate(&pair[0], value)? {
            left if is_true(&left) == matches!(node, Node::Or(_)) => left,
            _ => evaluate(&pair[1], value)?,
        },
        (Node::Not(inner), _) => (!is_true(&evaluate(inner, value)?)).into(),
        (Node::Compare(comparison, pair), _) => {
            compare(*comparison, &evaluate(&pair[0], value)?, &evaluate(&pair[1], value)?)?
        }
        (Node::List(_) | Node::Dict(_), _) if value.is_none() => Value::None,
        (Node::List(nodes), _) => Value::List(nodes.iter().map(|node| evaluate(node, value)).collect::<Result<_>>()?),
        (Node::Dict(pairs), _) => {
            Value::Dict(pairs.iter().map(|(key, node)| Ok((key, evaluate(node, value)?))).collect::<Result<_>>()?)
        }
        (Node::Call(name, arguments), _) => functions::call(name, arguments, value)?,
        (Node::Reference(_), _) => bail!("in JMESPath, `&` only makes an argument for a function such as sort_by"),
    })
}

fn each(node: &Node, items: &[Value]) -> Result<Vec<Value>> {
    items.iter().map(|item| evaluate(node, item)).collect()
}

fn compare(comparison: Comparison, left: &Value, right: &Value) -> Result<Value> {
    let has_order = |value: &Value| is_number(value) || value.as_str().is_some();
    Ok(match comparison {
        Comparison::Equal | Comparison::NotEqual => {
            ((left == right && is_number(left) == is_number(right)) == (comparison == Comparison::Equal)).into()
        }
        _ if has_order(left) && has_order(right) => comparison.apply(left, right)?.into(),
        _ => Value::None,
    })
}
