//! Modules that are not ours. Their files are kept beside the agent, under their hashes.

mod interpreter;
mod output;

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use callsheet_protocol::{Channel, External, ModuleCall, Program, Style};
use serde_json::{Map, Value, json};

use self::output::{Output, failure, parsed};

const INLINE_MARK: &str = "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>";

pub fn run(external: &External, call: &ModuleCall, channel: &mut dyn Channel) -> Map<String, Value> {
    let found = external.candidates.iter().find_map(|name| on_path(name, call));
    let interpreter = match &found {
        Some(path) => vec![path.clone()],
        None if external.candidates.is_empty() => external.interpreter.clone(),
        None => {
            return failure(
                json!({"msg": "this module needs Python on the host, and none was found; install python3, or set ansible_python_interpreter"}),
            );
        }
    };
    let mut result = match execute(external, &interpreter, call, channel) {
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
    if let (Some(path), Value::Object(facts)) = (found, result.entry("ansible_facts").or_insert(json!({}))) {
        facts.insert("discovered_interpreter_python".into(), path.into());
    }
    result.retain(|key, value| key != "ansible_facts" || *value != json!({}));
    result
}

fn on_path(name: &str, call: &ModuleCall) -> Option<String> {
    let own = call.environment.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
    let path = own.or_else(|| std::env::var("PATH").ok()).unwrap_or_default();
    let is_program = |file: &PathBuf| file.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
    Some(path.split(':').map(|folder| Path::new(folder).join(name)).find(is_program)?.display().to_string())
}

/// A folder beside the agent, or else in the home, that nobody else may read or replace.
fn store() -> Option<PathBuf> {
    let is_ours = |folder: &Path, barred: u32| {
        folder.symlink_metadata().is_ok_and(|found| {
            found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & barred == 0
        })
    };
    let beside = std::env::current_exe()
        .ok()
        .and_then(|agent| Some(agent.parent()?.to_owned()))
        .filter(|folder| is_ours(folder, 0o077));
    let in_home = || {
        Some(PathBuf::from(std::env::var_os("HOME")?))
            .filter(|home| is_ours(home, 0o022))
            .map(|home| home.join(".cache/callsheet"))
    };
    let store = beside.or_else(in_home)?.join("modules");
    let _ = DirBuilder::new().recursive(true).mode(0o700).create(&store);
    is_ours(&store, 0o077).then_some(store)
}

fn execute(
    external: &External,
    interpreter: &[String],
    call: &ModuleCall,
    channel: &mut dyn Channel,
) -> io::Result<Output> {
    let passing;
    let (store, reusable) = match store() {
        Some(store) => (store, true),
        None => {
            passing = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
            (passing.path().to_owned(), false)
        }
    };
    let file = obtain(&store, call, channel)?;
    if let Style::Python { module, base } = &external.style {
        return interpreter::run(
            interpreter,
            &interpreter::Job { archive: &file, module, base, reusable },
            call,
            channel,
        );
    }
    let mut given = tempfile::NamedTempFile::new_in(&store)?;
    let files = if let Style::Inline = external.style {
        given.write_all(io::read_to_string(File::open(&file)?)?.replace(INLINE_MARK, &call.args).as_bytes())?;
        vec![given.path()]
    } else {
        given.write_all(call.args.as_bytes())?;
        vec![&file, given.path()]
    };
    let words: Vec<_> =
        interpreter.iter().cloned().chain(files.iter().map(|path| path.display().to_string())).collect();
    Ok(run_program(&words, call, channel))
}

/// The module's file in `store`. The controller is asked for it only if it is not there.
fn obtain(store: &Path, call: &ModuleCall, channel: &mut dyn Channel) -> io::Result<PathBuf> {
    let offer = call.offers.first().filter(|offer| offer.sha1.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let file = store.join(&offer.ok_or(io::ErrorKind::InvalidInput)?.sha1);
    if !file.exists() {
        let mut draft = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempfile_in(store)?;
        channel.receive(0, &mut draft)?;
        let (written, path) = draft.into_parts();
        callsheet_modules::close_for_running(written, &path);
        path.persist(&file)?;
    }
    Ok(file)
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
