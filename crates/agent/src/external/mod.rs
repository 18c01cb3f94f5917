//! Modules that are not native: Python ones in a warm interpreter, any other as a program.

mod interpreter;
mod output;
mod store;
mod surrogates;

use std::io::{self, Write};

use callsheet_bytes::{decode, encode, from_os};
use callsheet_protocol::{Channel, External, ModuleCall, Program, RunOptions, Style};
use serde_json::{Map, Value, json};

use self::output::{Output, failure, parsed};
use self::store::Store;
pub use self::store::clean_up;

const INLINE_MARK: &str = "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>";

pub fn run(
    external: &External,
    discovered_python: Option<&str>,
    call: &ModuleCall,
    options: RunOptions,
    channel: &mut dyn Channel,
) -> Map<String, Value> {
    let interpreter = match discovered_python {
        Some(path) => vec![path.to_owned()],
        None if call.python_candidates.is_empty() => external.interpreter.clone(),
        None => {
            return failure(
                json!({"msg": "this module needs Python on the host, and none was found; install python3, or set ansible_python_interpreter"}),
            );
        }
    };
    let mut result = match execute(external, &interpreter, call, options, channel) {
        // A job has no other way to show its standard error.
        Ok(output) if call.background.is_some() && !output.stderr.is_empty() => {
            let stderr = output.stderr.clone();
            let mut result = parsed(output);
            result.insert("stderr".into(), stderr.into());
            result
        }
        Ok(output) => parsed(output),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let message = format!(
                "The module interpreter '{}' was not found; set the correct one, as with ansible_python_interpreter",
                interpreter.join(" ")
            );
            failure(json!({"msg": message, "rc": 127, "module_stdout": "", "module_stderr": error.to_string()}))
        }
        Err(error) => failure(json!({"msg": format!("could not run the module: {error}")})),
    };
    result.retain(|key, value| key != "ansible_facts" || *value != json!({}));
    result
}

fn execute(
    external: &External,
    interpreter: &[String],
    call: &ModuleCall,
    options: RunOptions,
    channel: &mut dyn Channel,
) -> io::Result<Output> {
    let store = Store::open(options)?;
    let file = store.obtain(call, channel)?;
    if let Style::Python { module, base, open_files } = &external.style {
        let job =
            interpreter::Job { archive: &file, module, base, open_files: *open_files, reusable: options.shortcuts };
        return interpreter::run(interpreter, &job, call, channel);
    }
    let mut given = tempfile::NamedTempFile::new_in(store.path())?;
    let files = if let Style::Inline = external.style {
        let source = decode(&std::fs::read(&file)?).replace(INLINE_MARK, &call.args);
        given.write_all(&encode(&source))?;
        vec![given.path()]
    } else {
        given.write_all(&encode(&call.args))?;
        vec![&file, given.path()]
    };
    let words: Vec<_> = interpreter.iter().cloned().chain(files.iter().map(from_os)).collect();
    Ok(run_program(&words, call, channel))
}

fn run_program(words: &[String], call: &ModuleCall, channel: &mut dyn Channel) -> Output {
    let args = json!({"argv": words, "expand_argument_vars": false, "strip_empty_ends": false}).to_string();
    let command = ModuleCall {
        environment: call.environment.clone(),
        directory: call.directory.clone(),
        ..ModuleCall::new(Program::Native("command".into()), args)
    };
    let result = callsheet_modules::run("command", &command, channel).unwrap_or_default();
    let text = |key| result.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
    let stderr = if result.contains_key("start") && !result["start"].is_null() { text("stderr") } else { text("msg") };
    Output { code: result.get("rc").and_then(Value::as_i64).unwrap_or(1), stdout: text("stdout"), stderr }
}
