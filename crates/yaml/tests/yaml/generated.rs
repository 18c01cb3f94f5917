//! Generated YAML, beside the PyYAML of the reference Ansible.

use std::process::Command;

use callsheet_value::Trust;
use callsheet_yaml::{DumpOptions, dump, load_yaml};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn generated_documents_are_read_and_written_as_pyyaml_does() {
    let peers = output(&mut Command::new(format!("{CRATE}/../../tools/peers")));
    let count = std::env::var("CALLSHEET_TEST_DOCUMENTS").unwrap_or_else(|_| "3000".into());
    let mut generate = Command::new(format!("{}/classic/bin/python", peers.trim()));
    let cases = output(generate.arg(format!("{CRATE}/tests/yaml/generate.py")).args(["1", &count]));
    let mut differences = Vec::new();
    for line in cases.lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let options = DumpOptions {
            flow_style: case["default_flow_style"].as_bool(),
            indent: case["indent"].as_i64().unwrap() as i32,
            width: case["width"].as_i64().unwrap() as i32,
            allow_unicode: case["allow_unicode"] == true,
            sort_keys: case["sort_keys"] == true,
            ..DumpOptions::default()
        };
        let ours = load_yaml(case["source"].as_str().unwrap(), None, Trust::Plain)
            .map(|value| (value.repr(), dump(&value, &options).unwrap()));
        if !ours.as_ref().is_ok_and(|(read, written)| case["read"] == *read && case["written"] == *written) {
            differences.push(format!("{line}\n{ours:?}"));
        }
    }
    assert!(cases.lines().count() > 1000);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(12)].join("\n")
    );
}
