//! From what a module's process printed to its result.

use serde_json::{Map, Value, json};

use super::surrogates::from_python_json;

/// What a module's process did.
pub(super) struct Output {
    pub code: i64,
    pub stdout: String,
    pub stderr: String,
}

pub(super) fn failure(mut fields: Value) -> Map<String, Value> {
    fields["failed"] = true.into();
    fields.as_object().cloned().unwrap_or_default()
}

/// The object that `text` starts with, and in it a warning of whatever follows.
fn first_object(text: &str) -> Option<Map<String, Value>> {
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<Map<String, Value>>();
    let mut result = objects.next()?.ok()?;
    let junk = text[objects.byte_offset()..].trim();
    if !junk.is_empty()
        && let Value::Array(warnings) = result.entry("warnings").or_insert(json!([]))
    {
        warnings.push(format!("Module invocation had junk after the JSON data: {junk}").into());
    }
    Some(result)
}

/// The result is the first JSON object that starts a line. Noise before it is dropped.
pub(super) fn parsed(output: Output) -> Map<String, Value> {
    let mut starts = output
        .stdout
        .match_indices('{')
        .map(|(at, _)| at)
        .filter(|at| output.stdout[..*at].trim_end_matches(' ').chars().last().is_none_or(|c| c == '\n'));
    let result = starts.next().and_then(|at| first_object(&from_python_json(&output.stdout[at..])));
    result.unwrap_or_else(|| {
        let mut fields = json!({
            "msg": "MODULE FAILURE: No start of json char found\nSee stdout/stderr for the exact error",
            "rc": output.code, "module_stdout": output.stdout, "module_stderr": output.stderr,
        });
        if output.stderr.contains("Traceback (most") {
            fields["exception"] = output.stderr.into();
        }
        failure(fields)
    })
}
