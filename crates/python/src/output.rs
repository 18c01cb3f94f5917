//! From what an external module returned to the result that Ansible would register.

use callsheet_engine::Reply;
use callsheet_source::Diagnostic;
use callsheet_value::{Value, dict};

/// From 2.19 on, a module wraps its warnings and its exception in objects.
fn message<'a>(entry: &'a Value, key: &str) -> &'a Value {
    entry.as_dict().and_then(|entry| entry.get("event")?.as_dict()?.get(key)).unwrap_or(entry)
}

fn deprecation(entry: &Value) -> Value {
    let Some(fields) = entry.as_dict().filter(|fields| fields.contains("event")) else { return entry.clone() };
    let deprecator = fields.get("deprecator").and_then(Value::as_dict);
    let field = |name| deprecator.and_then(|plugin| plugin.get(name)).cloned().unwrap_or_default();
    let collection = field("resolved_name").to_text().split('.').take(2).collect::<Vec<_>>().join(".");
    let mut plain = dict! {
        "msg" => message(entry, "msg"),
        "collection_name" => deprecator.map(|_| collection),
        "deprecator" => deprecator.map(|_| dict! { "resolved_name" => field("resolved_name"), "type" => field("type") }),
    };
    plain.extend(
        ["version", "date"].into_iter().filter_map(|key| Some((key, fields.get(key).filter(|it| !it.is_none())?))),
    );
    plain.into()
}

/// Ansible drops its own keys at any depth, as from arguments that a module echoes.
fn without_internals(value: &Value) -> Value {
    let is_internal =
        |key: &Value| key.as_str().is_some_and(|key| key.starts_with("_ansible_") && key != "_ansible_facts_gathered");
    let mut kept = value.try_map(|member| Ok::<_, ()>(Some(without_internals(member)))).unwrap_or_default();
    if let Value::Dict(fields) = &mut kept
        && fields.keys().any(is_internal)
    {
        fields.retain(|key, _| !is_internal(key));
    }
    kept
}

pub(crate) fn tidied(mut reply: Reply) -> Reply {
    reply.result = without_internals(&reply.result.into()).as_dict().cloned().unwrap_or_default();
    if let Some(Value::List(entries)) = reply.result.get("warnings").cloned() {
        reply.result.insert("warnings", Value::list(entries.iter().map(|entry| message(entry, "msg"))));
    }
    if let Some(Value::List(entries)) = reply.result.get("deprecations").cloned() {
        reply.result.insert("deprecations", Value::list(entries.iter().map(deprecation)));
    }
    if let Some(exception) = reply.result.get("exception").cloned().filter(Value::is_truthy) {
        let traceback = message(&exception, "formatted_traceback")
            .as_text()
            .cloned()
            .unwrap_or_else(|| callsheet_events::NO_TRACEBACK.into());
        if let Some(cause) = message(&exception, "msg").as_str().filter(|_| !reply.result.contains("msg")) {
            reply.result.insert("msg", format!("Task failed: Module failed: {cause}"));
        }
        if reply.is_failed() && traceback.contains("Traceback (most") {
            let text = reply.result.get("msg").map(Value::to_text).unwrap_or_default();
            reply.problem =
                Some(Diagnostic::new(text.lines().next().unwrap_or("the module failed")).note(traceback.trim_end()));
        }
        reply.result.insert("exception", traceback);
    }
    reply
}
