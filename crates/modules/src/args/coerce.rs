//! Ansible's loose typing of options: `"yes"`, `"22"`, `"a,b"`, `"k=v"`.

use crate::prelude::*;
use crate::text::{python_repr, python_str, split_words};
use crate::{Kind, OptionSpec};

pub(crate) fn boolean(value: &Json) -> Option<bool> {
    match python_str(value).trim().to_lowercase().as_str() {
        "y" | "yes" | "on" | "1" | "1.0" | "true" | "t" => Some(true),
        "n" | "no" | "off" | "0" | "0.0" | "false" | "f" => Some(false),
        _ => None,
    }
}

fn float(value: &Json) -> Option<f64> {
    match value {
        Json::String(text) => text.trim().parse().ok().filter(|number: &f64| number.is_finite()),
        Json::Bool(flag) => Some(f64::from(*flag)),
        other => other.as_f64(),
    }
}

pub(super) fn integer(value: &Json) -> Option<i64> {
    let exact = value.as_i64().or_else(|| value.as_str()?.trim().parse().ok());
    exact.or_else(|| float(value).filter(|number| number.fract() == 0.0).map(|number| number as i64))
}

fn dictionary(text: &str) -> Option<Json> {
    if text.starts_with('{') {
        return serde_json::from_str(text).or_else(|_| serde_json::from_str(&text.replace('\'', "\""))).ok();
    }
    let mut quoted = false;
    let separate = |character| {
        quoted ^= matches!(character, '"' | '\'');
        if character == ',' && !quoted { ' ' } else { character }
    };
    let words = split_words(&text.chars().map(separate).collect::<String>()).ok().filter(|words| !words.is_empty())?;
    words.iter().map(|word| word.split_once('=')).collect()
}

pub(super) fn coerce(option: &OptionSpec, value: Json) -> Result<Json> {
    let coerced = match (option.kind, &value) {
        (Kind::Raw | Kind::NotNative, _)
        | (Kind::Text | Kind::Path, Json::String(_))
        | (Kind::List, Json::Array(_))
        | (Kind::Dict, Json::Object(_)) => return Ok(value),
        (Kind::Text | Kind::Path, _) => Some(python_str(&value).into()),
        (Kind::Bool, _) => boolean(&value).map(Json::from),
        (Kind::Int, _) => integer(&value).map(Json::from),
        (Kind::Float, _) => float(&value).map(Json::from),
        (Kind::List, Json::Object(_)) => None,
        (Kind::List, _) => Some(python_str(&value).split(',').collect()),
        (Kind::Dict, _) => value.as_str().and_then(dictionary),
    };
    coerced.ok_or_else(|| mismatch(option, &value))
}

pub(super) fn mismatch(option: &OptionSpec, value: &Json) -> Failure {
    let found = match value {
        Json::Null => "NoneType",
        Json::Bool(_) => "bool",
        Json::Number(number) if number.is_f64() => "float",
        Json::Number(_) => "int",
        Json::String(_) => "str",
        Json::Array(_) => "list",
        Json::Object(_) => "dict",
    };
    let wanted = option.kind.name();
    let detail = match option.kind {
        Kind::Bool => format!(
            "The value {} is not a valid boolean. Valid booleans include: yes, no, true, false, on, off, 1, 0",
            python_repr(&python_str(value))
        ),
        Kind::Text | Kind::Path => "'None' is not a string and conversion is not allowed".into(),
        Kind::Int => format!("<class '{found}'> cannot be converted to an int"),
        _ => format!("<class '{found}'> cannot be converted to a {wanted}"),
    };
    Failure::new(format!(
        "argument '{}' is of type <class '{found}'> and we were unable to convert to {wanted}: {detail}",
        option.name
    ))
}
