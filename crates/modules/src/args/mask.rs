//! Keeps the values of `no_log` options out of a result.

use crate::{Json, Map};

pub(crate) fn mask(result: &mut Map, secrets: &[String]) {
    if !secrets.is_empty() {
        result.values_mut().for_each(|value| mask_value(value, secrets));
    }
}

fn mask_value(value: &mut Json, secrets: &[String]) {
    match value {
        Json::String(text) if secrets.contains(text) => *text = "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER".into(),
        Json::String(text) => secrets.iter().for_each(|secret| *text = text.replace(secret, "********")),
        Json::Array(items) => items.iter_mut().for_each(|item| mask_value(item, secrets)),
        Json::Object(members) => mask(members, secrets),
        Json::Null | Json::Bool(_) | Json::Number(_) => {}
    }
}
