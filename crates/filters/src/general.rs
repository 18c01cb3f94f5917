//! Filters on any value: defaults, choices and conversions.

use callsheet_jinja::call::{Builtin, Items, Raw, Text, Unforced};
use callsheet_jinja::{Context, Result, access, bail, builtins};
use callsheet_value::{Form, Str, Trust, Value, literal};
use num_bigint::BigInt;
use num_traits::FromPrimitive;

use crate::rules::Rules;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "default" | "d" => default(context, value, default_value = "", boolean = false),
    "mandatory" => mandatory(context, value, msg),
    "ternary" => ternary(value, true_val, false_val, none_val),
    "bool" => boolean(context, value),
    "int" => int(value, default = 0, base = 10),
    "float" => float(value, default = 0.0),
    "string" => string(context, value),
    "list" => list(value),
    "length" | "count" => length(value),
    "type_debug" => type_debug(context, value),
    "attr" => attribute(context, value, name),
];

pub(crate) fn is_undefined(context: &dyn Context, value: &Value) -> Result<bool> {
    match value {
        Value::Undefined(undefined) if undefined.is_failure() => Err(undefined.error()),
        Value::Undefined(undefined) => Ok(!undefined.is_lenient() || Rules::of(context).missing_else_is_undefined),
        _ => Ok(false),
    }
}

fn default(context: &dyn Context, value: Raw, fallback: Raw, if_false: bool) -> Result<Value> {
    Ok(if is_undefined(context, &value)? || if_false && !access::truth(&value)? { fallback.0 } else { value.0 })
}

fn mandatory(context: &dyn Context, value: Raw, message: Option<Text>) -> Result<Value> {
    let Value::Undefined(undefined) = &*value else { return Ok(value.0) };
    match (message, undefined.error()) {
        (_, error) if !error.is_undefined() => Err(error),
        (Some(message), _) => bail!("{}", *message),
        (None, error) => {
            let name = error.missing().map(|name| format!("'{name}' ")).unwrap_or_default();
            bail!("Mandatory variable {name}{}not defined.", Rules::of(context).mandatory_gap)
        }
    }
}

fn ternary(value: Raw, if_true: Raw, if_false: Raw, if_none: Option<Raw>) -> Result<Value> {
    Ok(match if_none {
        Some(if_none) if value.is_none() => if_none.0,
        _ if access::truth(&value)? => if_true.0,
        _ => if_false.0,
    })
}

fn boolean(context: &dyn Context, value: Value) -> Value {
    match &value {
        Value::None if Rules::of(context).bool_keeps_none => value,
        Value::Str(text) => ["yes", "on", "1", "true"].iter().any(|word| text.eq_ignore_ascii_case(word)).into(),
        _ => (value == Value::Int(1)).into(),
    }
}

/// Python's `float()`, or `None`.
pub(crate) fn to_float(value: &Value) -> Option<f64> {
    value.as_str().map_or_else(|| value.as_float(), literal::float)
}

fn int(value: Value, default: Unforced, base: i64) -> Value {
    let exact = match &value {
        Value::Int(_) | Value::BigInt(_) => return value,
        Value::Str(text) => u32::try_from(base).ok().and_then(|base| literal::integer(text, base)),
        _ => None,
    };
    exact.or_else(|| BigInt::from_f64(to_float(&value)?.trunc()).map(Value::from)).unwrap_or(default.0)
}

fn float(value: Value, default: Unforced) -> Value {
    to_float(&value).map_or(default.0, Value::Float)
}

/// Text that classic will not read back as a literal.
pub(crate) fn verbatim(context: &dyn Context, text: Str) -> Value {
    if Rules::of(context).marks_verbatim_text { text.with_form(Form::Verbatim) } else { text }.into()
}

fn string(context: &dyn Context, text: Text) -> Value {
    verbatim(context, text.0)
}

fn list(items: Items) -> Value {
    items.0.into()
}

fn length(value: Raw) -> Result<usize> {
    access::length(&value)
}

fn type_debug(context: &dyn Context, value: Raw) -> &'static str {
    let subclasses = Rules::of(context).names_text_subclasses;
    match &*value {
        Value::Str(text) => match (text.form(), text.trust()) {
            (Form::Markup, _) => "Markup",
            _ if !subclasses => "str",
            (Form::Verbatim, Trust::Unsafe) => "NativeJinjaUnsafeText",
            (Form::Verbatim, _) => "NativeJinjaText",
            (_, Trust::Unsafe) => "AnsibleUnsafeText",
            _ if text.span().is_some() => "AnsibleUnicode",
            _ => "str",
        },
        Value::Vaulted(_) => {
            if subclasses {
                "AnsibleVaultEncryptedUnicode"
            } else {
                "EncryptedString"
            }
        }
        Value::Undefined(_) if !subclasses => "UndefinedMarker",
        other => other.type_name(),
    }
}

fn attribute(context: &dyn Context, value: Unforced, name: Str) -> Value {
    access::find_attribute(&value, &name).unwrap_or_else(|| access::missing(&value, &name.into(), context))
}
