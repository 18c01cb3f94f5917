//! What our debugger has beyond Ansible's. tests/cases/engine/debugger.case compares the rest.

use crate::printed;

#[test]
fn the_debugger_takes_jinja_and_explains_variables() {
    let script = r#"printf '%s\n' 'p size | int + 1' 'import os' 'explain size' c >typed
        play a, '{fail: {}, debugger: on_failed}' 'vars: {size: "{{ base }}", base: 4}' <typed || echo $?
        grep -o '> 5$\|> \*\*\*\|base = 4.*\|from play.yml' said"#;
    assert_eq!(printed(script), "2\n> 5\n> ***\nfrom play.yml\nbase = 4  (int)\nfrom play.yml\n");
}

#[test]
fn the_debugger_masks_vault_values() {
    let script = r#"printf hunter2hunter2 | cs vault encrypt_string --vault-id one --stdin-name key >vars.yml 2>/dev/null
        write '{fail: {}, debugger: on_failed}'
        printf 'p key\nexplain key\n' | cs playbook -c local -i a, --vault-id one -e @vars.yml play.yml >said 2>&1 || echo $?
        grep -c hunter2 said || grep -c '(debug)> .*\*\*\*\*' said"#;
    assert_eq!(printed(script), "99\n0\n2\n");
}

#[test]
fn an_unknown_kind_of_debugger_is_refused_before_anything_runs() {
    let script = "play a, '{shell: echo >ran}, {debug: {}, debugger: on_fail}' || echo $?; test ! -e ran
        grep -c 'use one of always' said";
    assert_eq!(printed(script), "4\n1\n");
}
