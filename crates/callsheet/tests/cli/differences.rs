//! Rows of docs/reference/differences.md that no other test pins.

use crate::{ROOT, printed};

#[test]
fn hosts_that_edit_one_file_lose_no_line() {
    let script = r#"play "$(seq -s, -f h%g 40)" \
        '{lineinfile: {path: "{{ playbook_dir }}/all", line: "{{ inventory_hostname }}", create: true}, delegate_to: localhost}'
        sort -u all | wc -l"#;
    assert_eq!(printed(script), "40\n");
}

#[test]
fn hosts_dropped_by_a_rescued_run_once_are_named() {
    let script = "play a,b,c, '{block: [{fail: {}, run_once: true}], rescue: [{debug: {}}]}' || true
        grep -o 'b, c left the play' said";
    assert_eq!(printed(script), "b, c left the play\n");
}

#[test]
fn text_that_counts_as_true_earns_a_warning() {
    let script = r#"play a,b, '{debug: {}, run_once: "false"}'
        grep -o -e '`run_once` is not a boolean' -e 'Hello world' said | sort"#;
    assert_eq!(printed(script), "Hello world\n`run_once` is not a boolean\n");
}

#[test]
fn unreachable_hosts_past_max_fail_percentage_earn_a_warning() {
    let script =
        "mkdir host_vars; echo '{ansible_connection: ssh, ansible_ssh_executable: /bin/false}' >host_vars/b.yml
        play a,b, '{ping: {}}, {debug: {}}' 'max_fail_percentage: 10' || echo $?
        grep -c -e 'do not count towards max_fail_percentage' -e 'Hello world' said";
    assert_eq!(printed(script), "4\n2\n");
}

#[test]
fn output_that_is_not_utf8_does_not_fail_its_task() {
    let script = r#"printf 'caf\351' >latin; play a, '{command: "cat {{ playbook_dir }}/latin", register: r}, {debug: {var: r.stdout}}'
        grep -o 'caf.*' said"#;
    assert_eq!(printed(script), "caf\\xe9\"\n");
}

#[test]
fn an_unquoted_mac_address_is_a_number_with_a_warning() {
    let script = "echo 'mac: 52:54:00:12:34:56' >mac.yml; play a, '{debug: {var: mac}}' 'vars_files: [mac.yml]'
        grep -o -e 'mac.yml:1' -e '41135085296$' said | sort -u";
    assert_eq!(printed(script), "41135085296\nmac.yml:1\n");
}

#[test]
fn untidy_yaml_is_read_as_the_clean_file() {
    let script = r#"printf 'x: 1\n\t\n# caf\351\ny: 2\n---\n' >a.yml; printf '\377\376z\0:\0 \0003\0' >b.yml
        play a, '{debug: {msg: "is {{ x }}{{ y }}{{ z }}"}}' 'vars_files: [a.yml, b.yml]'; grep -o 'is [0-9]*' said"#;
    assert_eq!(printed(script), "is 123\n");
}

#[test]
fn a_byte_order_mark_hides_no_template_header_or_password() {
    let script = r#"printf '\357\273\277#jinja2: variable_start_string:"<<", variable_end_string:">>"\n<< 1 + 1 >>\n' >t.j2
        play a, '{template: {src: t.j2, dest: "{{ playbook_dir }}/made"}}'; printf '\357\273\2771st\n' >marked
        cs vault encrypt --vault-id one made; cs vault view --vault-id marked made"#;
    assert_eq!(printed(script), "2\n");
}

#[test]
fn an_empty_limit_file_selects_no_host() {
    let script = "write '{shell: echo >ran}'; : >none; cs playbook -c local -i a, -l @none play.yml 2>said || echo $?; test ! -e ran";
    assert_eq!(printed(script), "1\n");
}

#[test]
fn ssh_gets_keepalives_and_no_control_persist() {
    let script = r#"printf '#!/bin/sh\necho "$*" >%s/args; exit 255\n' "$PWD" >ssh; chmod +x ssh
        ANSIBLE_SSH_EXECUTABLE=$PWD/ssh cs adhoc -i a, a -m ping >said || echo $?
        grep -o -e 'ControlPersist=[1-9]' -e ServerAliveInterval args"#;
    assert_eq!(printed(script), "4\nServerAliveInterval\n");
}

#[test]
fn an_error_is_explained_once_on_standard_error() {
    let script = r#"write '{debug: {msg: "{{ prot }}"}}' 'vars: {port: 1}'; cs playbook -i a,b,c, play.yml >/dev/null 2>said || true
        grep -c '^error' said; grep -o -e '`port`' -e 'a and 2 other hosts' said | sort"#;
    assert_eq!(printed(script), "1\n`port`\na and 2 other hosts\n");
}

#[test]
fn a_vault_value_shows_only_where_a_debug_task_asks() {
    let script = r#"cs vault encrypt_string --vault-id one --name token hush-4471 >secret.yml
        export ANSIBLE_VAULT_PASSWORD_FILE=one ANSIBLE_VERBOSITY=3
        play a, '{command: "echo {{ token }}"}' 'vars_files: [secret.yml]'; grep -c hush-4471 said || true
        play a, '{debug: {var: token}}' 'vars_files: [secret.yml]'; grep -c hush-4471 said"#;
    assert_eq!(printed(script), "0\n1\n");
}

#[test]
fn a_copy_between_unprivileged_users_keeps_the_mode() {
    let script = r#""$ROOT/tools/fleet" up fleet 1 --net 138 >/dev/null; trap '"$ROOT/tools/fleet" down fleet' EXIT
        on_host() { ssh -F fleet/ssh_config node001 "$1"; }
        on_host 'install -o operator1 -g operator1 -m 600 /dev/null ~operator1/private'
        cs adhoc -i fleet/hosts.ini all -e ansible_user=deploy -b --become-user operator1 \
            -m copy -a 'src=one dest=/home/operator1/private' >said
        on_host 'cd ~operator1; stat -c "%a %U" private; cat private'"#;
    assert_eq!(printed(script), "600 operator1\n1st\n");
}

#[test]
fn a_strategy_plugin_is_refused_before_anything_runs() {
    let script =
        "play a, '{shell: echo >ran}' 'strategy: ours' || echo $?; test ! -e ran; grep -c 'no .ours. strategy' said";
    assert_eq!(printed(script), "1\n1\n");
}

#[test]
fn classic_validates_a_plays_arguments_too() {
    let script =
        "export CALLSHEET_DIALECT=classic; echo 'argument_specs: {s: {options: {n: {type: int}}}}' >play.meta.yml
        for n in 1 x; do play a, '' \"validate_argspec: s, vars: {n: $n}\" && echo valid || echo $?; done";
    assert_eq!(printed(script), "valid\n2\n");
}

#[test]
fn a_leftover_in_an_inventory_folder_is_loaded_with_a_warning() {
    let script =
        "mkdir hosts; for name in a.old a.rpmsave a.dpkg-old '#a#' README; do echo h$((n += 1)) >hosts/$name; done
        cs adhoc -i hosts all --list-hosts 2>said | head -n 1; grep -c WARNING said";
    assert_eq!(printed(script), "  hosts (5):\n5\n");
}

#[test]
fn a_script_has_no_terminal() {
    let script = r#"printf '#!/bin/sh\ntest -t 1 || echo out; echo err >&2\n' >own
        play a, '{script: own, register: r}, {debug: {msg: "is {{ r.stdout }}|{{ r.stderr }}"}}'; grep -o 'is out.*' said"#;
    assert_eq!(printed(script), "is out\\n|err\\n\"\n");
}

#[test]
fn templates_give_repeatable_plain_values() {
    let script = r#"cat >t.j2 <<'END'
{{ ['c', 'a'] | union(['b', 'a']) | join }} {{ {'k': 1}.keys() }} {{ 'sesame' | password_hash('md5', 'abcdefgh') }}
{% set twice = [1] %}{{ [twice, twice] | to_yaml }}
END
        for dialect in classic modern; do export CALLSHEET_DIALECT=$dialect
            play a, '{template: {src: t.j2, dest: "{{ playbook_dir }}/made"}}'; cat made
        done"#;
    assert_eq!(printed(script), "cab ['k'] $1$abcdefgh$5XhrJpGu.bBXAZh4lT8oY/\n- [1]\n- [1]\n".repeat(2));
}

#[test]
fn each_test_that_the_manual_cites_exists() {
    let listed =
        printed(r#"cd "$ROOT"; grep -rhoE '(fn|def) \w+' crates tests tools/faults; find tests/cases -name '*.case'"#);
    let text = std::fs::read_to_string(format!("{ROOT}/docs/contributing/pinned.md")).unwrap();
    let last_cells = text.lines().filter_map(|row| row.strip_suffix('|')?.rsplit('|').next());
    for name in last_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)) {
        let spellings = [format!(" {}\n", name.replace('/', "_")), format!("/{name}.case\n")];
        assert!(spellings.iter().any(|spelling| listed.contains(spelling)), "there is no test `{name}`");
    }
}
