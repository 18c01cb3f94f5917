//! The whole text of errors and warnings, so that a change to one is seen.

use crate::printed;

/// What a play of these tasks says on standard error.
fn said(tasks: &str, flags: &str) -> String {
    printed(&format!(
        "cat >play.yml <<'END'\n- hosts: a\n  gather_facts: false\n  tasks:\n{tasks}\nEND
        cs playbook -c local -i a,b --dialect classic play.yml {flags} 2>&1 >/dev/null || true"
    ))
}

#[test]
fn a_keyword_under_its_module() {
    let expected = r#"error: `ping` has no option `when`
  --> play.yml:5:7
   |
 5 |       when: true
   |       ^^^^
   = in task "ping" (play.yml:4)
   = on a

hint: `when` is a keyword of the task: indent it as far as the module's name
"#;
    assert_eq!(said("  - ping:\n      when: true", ""), expected);
}

#[test]
fn a_fact_of_a_host_that_has_none() {
    let expected = r#"error: 'HostVarsVars object' has no attribute 'ansible_fqdn'
  --> play.yml:4:12
   |
 4 |   - debug: msg={{ hostvars.b.ansible_fqdn }}
   |            ^
   = the facts of the host b were never gathered
   = in task "debug" (play.yml:4)
   = on a

hint: gather them in an earlier play, within --limit too, or turn the fact cache on
"#;
    assert_eq!(said("  - debug: msg={{ hostvars.b.ansible_fqdn }}", ""), expected);
}

#[test]
fn a_fact_under_ansible_facts_that_was_never_gathered() {
    for fact in ["hostvars.b.ansible_facts.fqdn", "hostvars['b']['ansible_facts']['fqdn']"] {
        let said = said(&format!("  - debug: msg={{{{ {fact} }}}}"), "");
        assert!(said.starts_with("error: 'dict object' has no attribute 'fqdn'"), "{said}");
        assert!(said.contains("= the facts of the host b were never gathered"), "{said}");
    }
}

#[test]
fn another_hosts_variable() {
    let expected = r#"error: 'HostVarsVars object' has no attribute 'rack'
  --> play.yml:4:12
   |
 4 |   - debug: msg={{ hostvars.b.rack }}
   |            ^
   = among the variables of the host b
   = in task "debug" (play.yml:4)
   = on a
"#;
    assert_eq!(said("  - debug: msg={{ hostvars.b.rack }}", ""), expected);
}

#[test]
fn a_tag_that_no_task_has() {
    let expected = "[WARNING]: no task has the tag `delpoy`

hint: did you mean `deploy`?
";
    assert_eq!(said("  - {debug: {}, tags: deploy}", "--skip-tags delpoy -t deploy,always"), expected);
}

#[test]
fn a_tag_behind_an_include_is_known() {
    let script = "echo '- {debug: {}, tags: inner}' >more.yml; write '{include_tasks: more.yml, tags: always}'
        cs playbook -c local -i a, play.yml -t inner,other 2>&1 | grep -o 'no task has.*'";
    assert_eq!(printed(script), "no task has the tag `other`\n");
}

#[test]
fn a_variable_that_only_a_playbook_could_define() {
    let expected =
        "port fails: it is not defined\nhint: if a play or a role defines it, name the playbook with --playbook\n";
    assert_eq!(printed("cs explain -i a, a port"), expected);
}
