//! The example, and what a run does that no recording of Ansible can show.

use crate::printed;

#[test]
fn the_example_converges_and_writes_only_to_its_folder() {
    let script = r#"export CALLSHEET_BIN=$PROGRAM OUT="$PWD/o ut"; mkdir home
        for dialect in classic modern; do
            HOME=$PWD/home "$ROOT/examples/run" --dialect $dialect >said; grep -c 'changed=0 ' said || true
        done
        cd "$OUT"; cat head/etc/queues.conf head/var/log/scheduler.log b2/etc/chrony.conf; tail -n 1 a1/etc/hosts
        find ../home ../tmp -mindepth 1; find "$ROOT/examples/cluster" -newer ../one"#;
    let expected = "0\n7\n[cpu]\nnodes = a1,a2,a3,a4\n[gpu4]\nnodes = b1,b2\nreloaded\nserver 10.20.0.1 iburst\n\
        10.20.2.2 b2.cluster.example b2\n";
    assert_eq!(printed(script), expected);
}

#[test]
fn a_slow_host_is_named_while_it_is_awaited() {
    let script = r#"export CALLSHEET_SLOW_SECONDS=1
        wait='until grep -q "waiting for b in" {{ playbook_dir }}/said; do sleep 0.1; done'
        play a,b, "{name: slow, shell: '$wait', when: inventory_hostname == 'b', timeout: 60}"
        grep -m 1 -o 'still waiting for b in task "slow"' said"#;
    assert_eq!(printed(script), "still waiting for b in task \"slow\"\n");
}

#[test]
fn no_task_starts_once_the_output_has_no_reader() {
    let script = r#"write '{command: sleep 0.1, with_sequence: count=10}, {shell: echo >>ran}'
        mkfifo pipe; { exec 3<pipe; } & exec 4>pipe; wait
        cs playbook -c local -i a, play.yml >&4 2>said || echo "exit $?"; test ! -e ran; grep -c 'output was closed' said"#;
    assert_eq!(printed(script), "exit 1\n1\n");
}

#[test]
fn each_limit_on_templates_has_a_setting() {
    let deep = "{% macro f(n) %}{{ f(n - 1) if n else 0 }}{% endmacro %}{{ f(990) }}";
    for (setting, low, high, template) in [
        ("LIST_ITEMS", 10, 100, "{{ range(50) | list }}"),
        ("TEXT_MB", 1, 3, "{{ (2000000 * inventory_hostname) | length }}"),
        ("TEMPLATE_DEPTH", 200, 1000, deep),
        ("REGEX_STEPS", 10, 1_000_000, "{{ (inventory_hostname * 12 ~ 0) is match(pattern) }}"),
    ] {
        let script = format!(
            r#"for limit in {low} {high}; do export CALLSHEET_MAX_{setting}=$limit
            play a, '{{debug: {{msg: "{template}"}}}}' 'vars: {{pattern: "(?P<x>a+)+(?P=x)$"}}' && echo ran || echo "exit $?"
            done"#
        );
        assert_eq!(printed(&script), "exit 2\nran\n", "{setting}");
    }
}

#[test]
fn an_ssh_client_that_we_lack_is_refused_by_name() {
    let script = "export CALLSHEET_SSH=putty; play a, '' || echo $?; grep -c 'CALLSHEET_SSH.*putty' said";
    assert_eq!(printed(script), "5\n1\n");
}

#[test]
fn verbosity_says_why_a_host_goes_through_openssh() {
    let script = r#"write '{ping: }'; export ANSIBLE_SSH_ARGS='-F none -o ProxyCommand=false'
        try() { cs playbook -i a, play.yml "$@" 2>&1 | grep 'OpenSSH' || echo silent; }
        try -v --ssh-client openssh; try; try -v
        export CALLSHEET_SSH=builtin ANSIBLE_SSH_ARGS="$ANSIBLE_SSH_ARGS -A"; try -v; try -v --ssh-client openssh"#;
    let expected = "silent\nsilent\na goes through OpenSSH: ProxyCommand is set\n\
        a goes through OpenSSH: ssh is given -A\nsilent\n";
    assert_eq!(printed(script), expected);
}

#[test]
fn a_wrapper_named_ssh_is_not_passed_over() {
    let script = r#"write '{ping: }'; mkdir bin; printf '#!/bin/sh\necho wrapped >&2; exit 255\n' >bin/ssh; chmod +x bin/ssh
        PATH=$PWD/bin:$PATH cs playbook -i a, play.yml 2>&1 | grep -c 'via ssh: wrapped'"#;
    assert_eq!(printed(script), "1\n");
}

#[test]
fn a_range_past_the_limit_stops_the_run() {
    let script = "echo 'n[1:99999999999]' >hosts; play hosts '' || echo $?; grep -o -e hosts:1 -e 'limit of.*' said";
    assert_eq!(printed(script), "1\nlimit of 1000000\nhosts:1\n");
}

#[test]
fn check_knows_a_role_of_variables_alone_and_an_option_that_may_be_omitted() {
    let script = r#"mkdir -p roles/site/defaults; echo 'colour: red' >roles/site/defaults/main.yml
        write '{ping: {data: "{{ colour }}", gone: "{{ omit }}"}}' 'roles: [site]'
        cs check -i a, play.yml | tail -1"#;
    assert_eq!(printed(script), "error 0, warning 1, dialect 0, python 0\n");
}

#[test]
fn the_debug_log_names_tasks_and_not_their_arguments() {
    let script = "export CALLSHEET_LOG=debug; play a, '{name: greet, command: echo hunter2}'
        grep -c 'DEBUG.*starting a task.*greet' said; grep -c hunter2 said || true";
    assert_eq!(printed(script), "1\n0\n");
}
