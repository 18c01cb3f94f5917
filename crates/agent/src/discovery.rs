//! Finds the host's Python as Ansible does, and reports it as a fact.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use callsheet_bytes::{from_os, to_path};
use callsheet_protocol::{DISCOVERED_PYTHON, ModuleCall};
use serde_json::{Map, Value, json};

pub fn find_python(call: &ModuleCall) -> Option<String> {
    call.python_candidates.iter().find_map(|name| on_path(name, call))
}

/// A module may not report an interpreter itself, since later modules would run in it.
pub fn report(python: Option<String>, result: &mut Map<String, Value>) {
    if let Some(Value::Object(facts)) = result.get_mut("ansible_facts") {
        facts.retain(|name, _| !name.trim_start_matches("ansible_").starts_with("discovered_interpreter_"));
    }
    if let Some(python) = python
        && let Value::Object(facts) = result.entry("ansible_facts").or_insert(json!({}))
    {
        facts.insert(DISCOVERED_PYTHON.into(), python.into());
    }
}

fn on_path(name: &str, call: &ModuleCall) -> Option<String> {
    let own = call.environment.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
    let path = own.or_else(|| std::env::var_os("PATH").map(from_os)).unwrap_or_default();
    let is_program = |file: &PathBuf| file.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
    path.split(':').map(|directory| to_path(directory).join(name)).find(is_program).map(from_os)
}
