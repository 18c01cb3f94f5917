//! `vault`, `inventory` and `config`, where they promise more than Ansible's recordings show.

use crate::printed;

#[test]
fn a_rekey_that_cannot_open_one_file_changes_none() {
    let script =
        "echo a >a; echo b >b; cs vault encrypt --vault-id one a; cs vault encrypt --vault-id two b; cp a before
        cs vault rekey --vault-id one --new-vault-id two a b || echo refused; cmp a before";
    assert_eq!(printed(script), "refused\n");
}

#[test]
fn a_killed_edit_keeps_the_vault_and_leaves_no_plaintext() {
    let script = r#"echo a >a; cs vault encrypt --vault-id one a; cp a before
        EDITOR='sh -c "stat -c %a $0; kill -9 $PPID"' cs vault edit --vault-id one a || echo killed
        timeout 60 sh -c 'until [ -z "$(ls tmp)" ]; do sleep 0.05; done'; cmp a before"#;
    assert_eq!(printed(script), "600\nkilled\n");
}

#[test]
fn an_exported_inventory_reads_back_the_same() {
    let script = r#"printf '[web]\nw1 n=1\n[web:vars]\nz=a\n[site:children]\nweb\n' >hosts; cs inventory -i hosts --list >before
        for form in toml yaml; do
            cs inventory -i hosts --list --export --$form --output again.$form
            cs inventory -i again.$form --list | cmp - before && echo same
        done"#;
    assert_eq!(printed(script), "same\nsame\n");
}

#[test]
fn a_new_configuration_is_valid() {
    assert_eq!(
        printed("cs config init -t all >new.cfg; cs config validate -c new.cfg"),
        "All configurations seem valid!\n"
    );
}
