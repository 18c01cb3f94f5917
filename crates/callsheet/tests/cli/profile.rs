//! `playbook --profile`.

use std::process::Command;

const PLAYBOOK: &str = r#"
- hosts: all
  connection: local
  gather_facts: false
  vars:
    outer: "{{ inner.text }}!"
    inner: {text: "{{ lookup('pipe', 'sleep 1; echo x') if inventory_hostname == 'slow' else '' }}"}
    unread: "{{ 1 }}"
  tasks:
    - {name: idle, debug: {msg: never}, when: false}
    - {name: waits, debug: {msg: "{{ outer }}"}}
"#;

fn run(flags: &[&str]) -> [String; 2] {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("site.yml"), PLAYBOOK).unwrap();
    let mut program = Command::new(env!("CARGO_BIN_EXE_callsheet"));
    program.args(["playbook", "-i", "quick,slow", "-f", "1", "site.yml"]).args(flags);
    let output = program.current_dir(dir.path()).env("HOME", dir.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn the_costliest_task_host_and_variable_come_first_on_standard_error() {
    let [printed, profile] = run(&["--profile"]);
    let count_and_name = |row: &str| row.split_whitespace().skip(1).take(2).collect::<Vec<_>>().join(" ");
    let tables: Vec<Vec<_>> =
        profile.split("\n\n").map(|table| table.lines().skip(2).map(count_and_name).collect()).collect();
    assert_eq!(tables, [["2 waits", "2 idle"], ["2 slow", "2 quick"], ["2 inner", "2 outer"]], "{profile}");
    assert!(profile.contains("site.yml:7"), "{profile}");
    assert_eq!(run(&[]), [printed, String::new()]);
}
