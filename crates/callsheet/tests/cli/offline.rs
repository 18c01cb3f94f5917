//! Commands that only look at a project.

use crate::printed;

#[test]
fn no_lookup_executes_or_writes_unless_asked() {
    let script = r#"echo 'a: 1' >vars.yml; echo '- debug: {}' >tasks.yml
cat >site.yml <<'END'
- name: "{{ lookup('pipe', 'touch ran.name') }}"
  hosts: all
  vars: {shown: "{{ lookup('password', 'ran.password') }}{{ lookup('lines', 'touch ran.lines') }}"}
  vars_files: ["{{ lookup('pipe', 'touch ran.vars_files; echo vars.yml') }}"]
  tasks: [{debug: {var: shown}}]
END
printf -- '- {hosts: all, tasks: [{import_tasks: "{{ lookup(\\"pipe\\", \\"touch ran.import; echo tasks.yml\\") }}"}]}' >imports.yml
for playbook in site.yml imports.yml; do
    cs check -i a, $playbook >>said 2>&1 || true
    cs explain -i a, --playbook $playbook a shown >>said 2>&1 || true
done
ls | grep -c '^ran' || true; grep -qe --run-lookups said
cs check -i a, --run-lookups imports.yml >said; cs explain -i a, --run-lookups --playbook site.yml a shown >said
ls ran.import ran.lines ran.password"#;
    assert_eq!(printed(script), "0\nran.import\nran.lines\nran.password\n");
}
