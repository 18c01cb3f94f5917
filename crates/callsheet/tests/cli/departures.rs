//! The rows of docs/reference/differences.md about modules and templates that need no host of their own.

use crate::printed;

#[test]
fn sysctl_keeps_the_last_of_a_repeated_parameter() {
    let script = r#"printf 'a.b=1\na.b=2\n' >conf
        play a, '{sysctl: {name: c.d, value: 3, sysctl_file: "{{ playbook_dir }}/conf", reload: false}}'; cat conf"#;
    assert_eq!(printed(script), "a.b=2\nc.d=3\n");
}

#[test]
fn sysctl_and_mount_show_how_their_files_change() {
    let script = r#"touch conf fstab
        for task in 'sysctl: {name: c.d, value: 3, sysctl_file: "{{ playbook_dir }}/conf", reload: false}' \
            'mount: {path: /m, src: s, fstype: nfs, state: present, fstab: "{{ playbook_dir }}/fstab"}'; do
            echo "[{hosts: localhost, gather_facts: false, tasks: [{$task}]}]" >site.yml
            cs playbook site.yml --check --diff 2>/dev/null | grep '^+[^+]'
        done"#;
    assert_eq!(printed(script), "+c.d=3\n+s /m nfs defaults 0 0\n");
}

#[test]
fn a_changed_limit_keeps_its_own_comment_and_no_other() {
    let script = r#"printf 'a soft core 1 # of a\nb soft core 1\n' >conf
        play a, '{pam_limits: {domain: "{{ item }}", limit_type: soft, limit_item: core, value: 2, dest: conf}, loop: [a, b]}'
        cat conf"#;
    assert_eq!(printed(script), "a\tsoft\tcore\t2\t# of a\nb\tsoft\tcore\t2\n");
}

#[test]
fn find_goes_on_past_a_file_that_is_not_text() {
    let script = r#"mkdir -p all/below; printf 'word\377' >all/binary; echo word >all/below/text
        play a, '{find: {paths: all, contains: word, recurse: true}, register: found}, {debug: {var: found.matched}}'
        grep -o 'matched": "\?1' said | tr -d '"'"#;
    assert_eq!(printed(script), "matched: 1\n");
}

#[test]
fn a_redirect_to_another_host_gets_no_password_and_a_header_steers_nothing() {
    let script = r#"cat >serve.py <<'END'
import http.server, subprocess, sys, threading

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.path, "Authorization" in self.headers, flush=True)
        self.send_response(302 if self.server is first else 200)
        self.send_header("Location", f"http://127.0.0.2:{second.server_port}/second")
        self.send_header("Failed", "true")
        self.send_header("Content-Length", "0")
        self.end_headers()

first, second = servers = [http.server.HTTPServer((f"127.0.0.{n}", 0), Handler) for n in (1, 2)]
for server in servers:
    threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"url=http://127.0.0.1:{first.server_port}/first"
sys.exit(subprocess.run([*sys.argv[1:], "-e", url], stdout=open("said", "w")).returncode)
END
        login='url: "{{ url }}", url_username: u, url_password: sesame, force_basic_auth: true, use_proxy: false'
        write "{uri: {$login}}, {get_url: {$login, dest: ./got}}"
        python3 serve.py "$PROGRAM" playbook -c local -i a, play.yml"#;
    assert_eq!(printed(script), "/first True\n/second False\n".repeat(2));
}

/// What a template file gives in a dialect.
fn rendered(dialect: &str, template: &str) -> String {
    printed(&format!(
        r#"cat >t.j2 <<'END'
{template}
END
        export CALLSHEET_DIALECT={dialect}
        play a, '{{template: {{src: t.j2, dest: made}}}}' 'vars: {{racks: {{r1: [1]}}, partly: {{known: 1, lost: "{{{{ 1 / 0 }}}}"}}}}' ||
            echo failed >made
        cat made"#
    ))
}

#[test]
fn a_member_changed_through_values_shows_in_its_container() {
    let template = "{% for rack in racks.values() %}{% set _ = rack.append(2) %}{% endfor %}{{ racks.r1 | join }}";
    assert_eq!(rendered("modern", template), "12\n");
}

#[test]
fn pythons_internals_do_not_exist() {
    assert_eq!(rendered("classic", "{{ 'a'.__class__ is defined }} {{ lipsum is defined }}"), "False False\n");
}

#[test]
fn a_broken_value_that_is_never_used_fails_nothing() {
    assert_eq!(rendered("classic", "{{ partly.known if false else 'spared' }}"), "spared\n");
}
