//! An explanation of a variable, as fields for JSON and as a tree of text.

use std::sync::Arc;

use callsheet_engine::Explanation;
use callsheet_output::{Masked, Secrets};
use callsheet_source::Span;
use callsheet_value::{Dict, Value, dict};
use callsheet_vault::Keyring;

/// Longer values are cut in the tree; `--json` has them whole.
const WIDEST: usize = 100;

pub fn masked(fields: &Value, keyring: &Arc<Keyring>) -> Value {
    Masked::new((), keyring.clone()).masked(&without_short_secrets(fields, &Secrets::new(keyring.clone())))
}

/// A short secret is looked for in values alone: in a name or a path it is more likely an ordinary word.
fn without_short_secrets(answer: &Value, secrets: &Secrets) -> Value {
    let field = |(key, member): (&Value, &Value)| match key.as_str() {
        Some("value" | "written" | "error" | "dead_ends") => (key.clone(), secrets.masked_value(member)),
        _ => (key.clone(), without_short_secrets(member, secrets)),
    };
    match answer {
        Value::Dict(fields) => fields.iter().map(field).collect::<Dict>().into(),
        Value::List(items) => Value::list(items.iter().map(|item| without_short_secrets(item, secrets))),
        other => other.clone(),
    }
}

pub fn outcome(explanation: &Explanation) -> Dict {
    match &explanation.value {
        Ok(value) => dict! { "value" => value, "type" => value.type_name() },
        Err(error) => dict! { "error" => error.as_str() },
    }
}

pub fn fields(explanation: &Explanation) -> Dict {
    let definition = |(span, value): &(Option<Span>, Value)| dict! { "place" => span.map(|span| span.to_string()), "written" => value };
    let mut fields = dict! { "name" => explanation.name.as_str() }.merged(&outcome(explanation), false);
    fields.insert("definitions", Value::list(explanation.definitions.iter().map(definition)));
    fields.insert("dead_ends", Value::list(explanation.dead_ends.iter().map(String::as_str)));
    fields.insert("reads", Value::list(explanation.reads.iter().map(self::fields)));
    fields
}

fn brief(value: &Value) -> String {
    let text = value.repr();
    text.char_indices().nth(WIDEST).map_or(text.clone(), |(cut, _)| format!("{} ...", &text[..cut]))
}

fn member<'a>(fields: &'a Value, key: &str) -> &'a Value {
    fields.as_dict().and_then(|fields| fields.get(key)).unwrap_or(&Value::None)
}

fn verdict(fields: &Value) -> String {
    match member(fields, "error") {
        Value::None => format!("= {}  ({})", brief(member(fields, "value")), member(fields, "type")),
        error => format!("fails: {error}"),
    }
}

pub fn shown(answer: &Value) -> String {
    let Some(groups) = answer.as_list() else { return tree(answer, "", true) };
    groups
        .iter()
        .map(|group| format!("{} ({}) {}\n", member(group, "hosts"), member(group, "count"), verdict(group)))
        .collect()
}

fn tree(fields: &Value, indent: &str, is_root: bool) -> String {
    let list = |key| member(fields, key).as_list().unwrap_or_default();
    let mut text = format!("{} {}\n", member(fields, "name"), verdict(fields));
    for (rank, definition) in list("definitions").iter().enumerate().take(if is_root { usize::MAX } else { 1 }) {
        let (place, written) = (member(definition, "place"), member(definition, "written"));
        let place = if place.is_none() { "the run itself".into() } else { place.to_text() };
        let as_written = if rank == 0 && written == member(fields, "value") {
            String::new()
        } else {
            format!(": {}", brief(written))
        };
        text += &format!("{indent}  {} {place}{as_written}\n", if rank == 0 { "from" } else { "over" });
    }
    text.extend(list("dead_ends").iter().map(|dead_end| format!("{indent}  ! {dead_end}\n")));
    text.extend(
        list("reads").iter().map(|read| format!("{indent}  - {}", tree(read, &format!("{indent}    "), false))),
    );
    text
}
