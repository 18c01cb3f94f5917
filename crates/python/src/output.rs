//! From what an external module returned to the result that Ansible would register.

use callsheet_engine::Reply;
use callsheet_source::Diagnostic;
use callsheet_value::Value;

/// From 2.19 on, a module wraps its warnings and its exception in objects.
fn message<'a>(entry: &'a Value, key: &str) -> &'a Value {
    entry.as_dict().and_then(|entry| entry.get("event")?.as_dict()?.get(key)).unwrap_or(entry)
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
    for key in ["warnings", "deprecations"] {
        if let Some(Value::List(entries)) = reply.result.get(key).cloned() {
            reply.result.insert(key, Value::list(entries.iter().map(|entry| message(entry, "msg"))));
        }
    }
    if let Some(exception) = reply.result.get("exception").cloned().filter(Value::is_truthy) {
        let traceback = message(&exception, "formatted_traceback")
            .as_text()
            .cloned()
            .unwrap_or_else(|| callsheet_events::NO_TRACEBACK.into());
        if reply.is_failed() && traceback.contains("Traceback (most") {
            let text = reply.result.get("msg").map(Value::to_text).unwrap_or_default();
            reply.problem =
                Some(Diagnostic::new(text.lines().next().unwrap_or("the module failed")).note(traceback.trim_end()));
        }
        reply.result.insert("exception", traceback);
    }
    reply
}
