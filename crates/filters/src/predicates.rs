//! Tests of type, truth, order and task results.

use callsheet_jinja::call::{Builtin, Raw, Text, Unforced};
use callsheet_jinja::methods::text;
use callsheet_jinja::operators::{self, Comparison, Operator};
use callsheet_jinja::{Context, Kind, Result, access, bail, builtins};
use callsheet_value::{Dict, Form, List, Shape, Value};

use crate::general::is_undefined;

pub(crate) const TESTS: &[Builtin] = builtins![
    "defined" => defined(context, value),
    "undefined" => undefined(context, value),
    "none" => none(value),
    "boolean" => boolean(value),
    "true" => is_true(value),
    "false" => is_false(value),
    "integer" => integer(value),
    "float" => float(value),
    "number" => number(value),
    "string" => string(value),
    "mapping" => mapping(value),
    "sequence" => sequence(value),
    "iterable" => iterable(value),
    "callable" => callable(value),
    "escaped" => escaped(value),
    "sameas" => same_as(value, other),
    "lower" => lower(value),
    "upper" => upper(value),
    "filter" => is_filter(context, value),
    "test" => is_test(context, value),
    "odd" => odd(context, value),
    "even" => even(context, value),
    "divisibleby" => divisible(context, value, num),
    "nan" | "isnan" => nan(value),
    "eq" | "==" | "equalto" => equal(a, b),
    "ne" | "!=" => not_equal(a, b),
    "lt" | "<" | "lessthan" => less(a, b),
    "le" | "<=" => at_most(a, b),
    "gt" | ">" | "greaterthan" => greater(a, b),
    "ge" | ">=" => at_least(a, b),
    "in" => within(value, seq),
    "contains" => contains(seq, value),
    "subset" | "issubset" => subset(a, b),
    "superset" | "issuperset" => superset(a, b),
    "any" => any(items),
    "all" => all(items),
    "truthy" => truthy(value, convert_bool = false),
    "falsy" => falsy(value, convert_bool = false),
    "failed" | "failure" => failed(result),
    "succeeded" | "success" | "successful" => succeeded(result),
    "changed" | "change" => changed(result),
    "skipped" | "skip" => skipped(result),
    "unreachable" => unreachable(result),
    "reachable" => reachable(result),
    "timedout" => timed_out(result),
    "started" => started(result),
    "finished" => finished(result),
    "vault_encrypted" => vault_encrypted(value),
];

/// Tests that look only at what kind of value it is.
macro_rules! kinds {
    ($($name:ident => $pattern:pat,)*) => {
        $(fn $name(value: Unforced) -> bool {
            matches!(*value, $pattern)
        })*
    };
}

kinds! {
    none => Value::None,
    boolean => Value::Bool(_),
    is_true => Value::Bool(true),
    is_false => Value::Bool(false),
    integer => Value::Int(_) | Value::BigInt(_),
    float => Value::Float(_),
    number => Value::Bool(_) | Value::Int(_) | Value::BigInt(_) | Value::Float(_),
    string => Value::Str(_) | Value::Vaulted(_),
}

macro_rules! comparisons {
    ($($name:ident => $comparison:ident,)*) => {
        $(fn $name(a: Raw, b: Raw) -> Result<bool> {
            Comparison::$comparison.apply(&a, &b)
        })*
    };
}

comparisons! {
    equal => Equal,
    not_equal => NotEqual,
    less => Less,
    at_most => LessOrEqual,
    greater => Greater,
    at_least => GreaterOrEqual,
    within => In,
}

fn defined(context: &dyn Context, value: Raw) -> Result<bool> {
    Ok(!is_undefined(context, &value)?)
}

fn undefined(context: &dyn Context, value: Raw) -> Result<bool> {
    is_undefined(context, &value)
}

fn mapping(value: Unforced) -> bool {
    access::shape(&value) == Shape::Mapping
}

fn sequence(value: Unforced) -> bool {
    access::shape(&value) != Shape::Opaque || matches!(*value, Value::Str(_) | Value::Vaulted(_) | Value::Bytes(_))
}

fn iterable(value: Raw) -> Result<bool> {
    if let Value::Undefined(_) = *value {
        access::iterate(&value).map(|_| true)
    } else {
        Ok(sequence(Unforced(value.0)))
    }
}

fn callable(value: Unforced) -> bool {
    access::is_callable(&value)
}

fn escaped(value: Unforced) -> bool {
    value.as_text().is_some_and(|text| text.form() == Form::Markup)
}

fn same_as(a: Unforced, b: Unforced) -> bool {
    match (&*a, &*b) {
        (Value::List(a), Value::List(b)) => a.is_same(b),
        (Value::Dict(a), Value::Dict(b)) => a.is_same(b),
        (a, b) => a.type_name() == b.type_name() && a == b,
    }
}

fn lower(value: Text) -> bool {
    text::is_lower(value.0)
}

fn upper(value: Text) -> bool {
    text::is_upper(value.0)
}

fn is_filter(context: &dyn Context, name: Text) -> bool {
    context.callee(Kind::Filter, &name).is_ok()
}

fn is_test(context: &dyn Context, name: Text) -> bool {
    context.callee(Kind::Test, &name).is_ok()
}

fn odd(context: &dyn Context, value: Value) -> Result<bool> {
    Ok(Operator::Modulo.apply(&value, &2.into(), context.limits())? == 1.into())
}

fn even(context: &dyn Context, value: Value) -> Result<bool> {
    divisible(context, value, 2.into())
}

fn divisible(context: &dyn Context, value: Value, divisor: Value) -> Result<bool> {
    Ok(Operator::Modulo.apply(&value, &divisor, context.limits())? == 0.into())
}

fn nan(value: Unforced) -> bool {
    value.as_float().is_some_and(f64::is_nan)
}

fn contains(container: Raw, member: Raw) -> Result<bool> {
    operators::contains(&container, &member)
}

fn subset(part: List, whole: List) -> Result<bool> {
    let set = |items: &List| items.iter().map(access::key).collect::<Result<foldhash::HashSet<_>>>();
    Ok(set(&part)?.is_subset(&set(&whole)?))
}

fn superset(whole: List, part: List) -> Result<bool> {
    subset(part, whole)
}

fn any(items: List) -> bool {
    items.iter().any(Value::is_truthy)
}

fn all(items: List) -> bool {
    items.iter().all(Value::is_truthy)
}

fn truthy(value: Raw, convert: bool) -> Result<bool> {
    let converted = if convert { access::shallow(&value)?.as_bool_like() } else { None };
    converted.map_or_else(|| access::truth(&value), Ok)
}

fn falsy(value: Raw, convert: bool) -> Result<bool> {
    Ok(!truthy(value, convert)?)
}

fn task_result(value: &Value) -> Result<Dict> {
    let Value::Dict(result) = access::shallow(value)? else {
        bail!("this test expects a dictionary, such as a registered result, not '{}'", value.type_name());
    };
    Ok(result)
}

fn flag(result: &Value, name: &str, absent: bool) -> Result<bool> {
    task_result(result)?.get(name).map_or(Ok(absent), access::truth)
}

fn failed(result: Raw) -> Result<bool> {
    flag(&result, "failed", false)
}

fn succeeded(result: Raw) -> Result<bool> {
    Ok(!failed(result)?)
}

fn changed(result: Raw) -> Result<bool> {
    let items = task_result(&result)?.get("results").map(access::settle).transpose()?.unwrap_or_default();
    let any_item = items.as_list().unwrap_or_default().iter().any(|item| flag(item, "changed", false).unwrap_or(false));
    flag(&result, "changed", any_item)
}

fn skipped(result: Raw) -> Result<bool> {
    flag(&result, "skipped", false)
}

fn unreachable(result: Raw) -> Result<bool> {
    flag(&result, "unreachable", false)
}

fn reachable(result: Raw) -> Result<bool> {
    Ok(!unreachable(result)?)
}

fn timed_out(result: Raw) -> Result<bool> {
    match task_result(&result)?.get("timedout") {
        Some(details) if access::truth(details)? => flag(details, "period", false),
        _ => Ok(false),
    }
}

fn started(result: Raw) -> Result<bool> {
    flag(&result, "started", true)
}

fn finished(result: Raw) -> Result<bool> {
    flag(&result, "finished", true)
}

fn vault_encrypted(value: Unforced) -> bool {
    matches!(*value, Value::Vaulted(_))
}
