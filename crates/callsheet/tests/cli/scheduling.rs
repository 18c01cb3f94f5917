//! The rows of docs/reference/differences.md in which Ansible crashes, loses a failure or does what it was told not to.

use crate::printed;

#[test]
fn a_failure_outlasts_end_play_in_the_exit_code() {
    let script = r#"play a,b, '{block: [{block: [{fail: {}, when: inventory_hostname == "a"}]}]}, {meta: end_play}' ||
        echo $?"#;
    assert_eq!(printed(script), "2\n");
}

#[test]
fn a_block_in_a_handlers_include_keeps_its_rescue_and_always() {
    let script =
        "echo '- {block: [fail: {}], rescue: [debug: {msg: undone}], always: [debug: {msg: tidied}]}' >more.yml
        play a, '{debug: {}, changed_when: true, notify: h}' 'handlers: [{name: h, include_tasks: more.yml}]'
        grep -o -e undone -e tidied said";
    assert_eq!(printed(script), "undone\ntidied\n");
}

#[test]
fn starting_at_the_first_task_gathers_no_unwanted_facts() {
    let script = "write '{name: first, debug: {}}'; cs playbook -c local -i a, --start-at-task first play.yml >said
        grep -c TASK said";
    assert_eq!(printed(script), "1\n");
}

#[test]
fn check_mode_without_a_value_changes_nothing_under_check() {
    let script =
        "write '{copy: {content: x, dest: ./made}, check_mode: null}'; cs playbook -c local -i a, -C play.yml >said
        test -e made || echo absent";
    assert_eq!(printed(script), "absent\n");
}

#[test]
fn omit_leaves_a_scheduling_keyword_unset() {
    let script = r#"export CALLSHEET_DIALECT=modern
        play a,b, '{debug: {}, run_once: "{{ omit }}", any_errors_fatal: "{{ omit }}", throttle: "{{ omit }}"}'
        grep -c Hello said"#;
    assert_eq!(printed(script), "2\n");
}

#[test]
fn an_include_of_nothing_fails_its_host_and_not_the_run() {
    let script = r#"export CALLSHEET_DIALECT=modern
        play a, '{include_tasks: "{{ lookup(\"first_found\", dict(files=[\"none\"], skip=true)) }}"}' || echo $?"#;
    assert_eq!(printed(script), "2\n");
}

#[test]
fn a_template_header_takes_a_quoted_boolean_in_both_dialects() {
    let script = r#"export CALLSHEET_DIALECT=modern; printf '#jinja2: lstrip_blocks: "True"\n  {%% if 1 %%}x{%% endif %%}\n' >t.j2
        play a, '{template: {src: t.j2, dest: ./made}}'; cat made"#;
    assert_eq!(printed(script), "x\n");
}

#[test]
fn a_delegated_task_still_reads_its_hosts_user_under_either_name() {
    let script = r#"write '{debug: {msg: "is {{ ansible_user }}"}, delegate_to: b}'
        echo 'a ansible_ssh_user=own' >hosts; cs playbook -i hosts play.yml | grep -o 'is own'"#;
    assert_eq!(printed(script), "is own\n");
}
