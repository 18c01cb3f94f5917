//! What `check` finds, and what it leaves alone.

use crate::printed;

/// The levels and messages, for a play of these tasks on a host with these variables.
fn found(tasks: &str, variables: &str) -> String {
    printed(&format!(
        "cat >play.yml <<'END'\n- hosts: all\n  tasks:\n{tasks}\nEND\necho 'a {variables}' >hosts
        cs check -i hosts play.yml --json | jq -r '.[] | \"\\(.level) x\\(.count): \\(.message); \\(.hint)\"'"
    ))
}

#[test]
fn wrong_values_are_found_past_an_unknown_module() {
    let tasks = "  - ansible.builtin.tempalte: {src: a, dest: b}
  - file: {path: a, state: directroy, mode: 755}
  - file: {path: b, state: directroy}
  - command: ps | wc
  - ping: {register: x}";
    let expected = "\
error x1: couldn't resolve module/action 'ansible.builtin.tempalte'. This often indicates a misspelling, missing \
collection, or incorrect module path.; did you mean `ansible.builtin.template`?
error x1: `ping` has no option `register`; `register` is a keyword of the task: indent it as far as the module's name
error x2: `directroy` is no choice for `state` of `file`; did you mean `directory`?
warning x1: `mode: 755` is a decimal number, and gives the mode 1363; write \"0755\", in quotes
warning x1: `command` runs no shell, so `|` is passed to the program as a word; use `shell`
";
    assert_eq!(found(tasks, ""), expected);
}

#[test]
fn right_values_that_look_like_wrong_ones_are_left_alone() {
    let tasks = r#"  - file: {path: a, state: "{{ 'absent' }}", mode: 0777}
  - file: {path: a, mode: 420}
  - file: {path: a, mode: "644"}
  - command: sh -c 'ps | wc' {{ 1 | string }}
  - set_fact: {mode: 644, state: odd}"#;
    assert_eq!(found(tasks, ""), "");
}

#[test]
fn an_unread_variable_is_found_only_if_it_looks_like_a_slip() {
    let tasks = r#"  - debug: {msg: "{{ ntp_server | d }} {{ disk_1 | d }} {{ web_port | d }} {{ hostvars.a.web_ports | d }}"}"#;
    let expected = "warning x1: nothing reads the inventory's `ntp_sever`; did you mean `ntp_server`?\n";
    assert_eq!(found(tasks, "ntp_sever=x disk_2=y web_ports=z unrelated=1"), expected);
}

#[test]
fn a_finding_points_at_the_definition_in_force() {
    let script = r#"mkdir group_vars host_vars; write '{debug: {var: size}}'
        echo 'size: 1' >group_vars/all.yml; echo 'size: "{{ 1 + 1 }}"' >host_vars/a.yml
        cs check -i a, play.yml --sarif | jq -c '.runs[0].results[] | [.ruleId, .locations[0].physicalLocation]'"#;
    let place = r#"{"artifactLocation":{"uri":"host_vars/a.yml"},"region":{"startLine":1,"startColumn":1}}"#;
    assert_eq!(printed(script), format!("[\"dialect\",{place}]\n"));
}
