"""`callsheet verify`, against real Ansible."""

import json

from projects import LOCAL, PEERS, PROGRAM, ProjectTest

PLAY = """
- hosts: all
  become: true
  gather_subset: min
  environment: {ZONE: "{{ zone | default('none') }}"}
  vars: {ports: [22, 80]}
  handlers:
    - {name: restart, command: "touch /srv/restarted-{{ ports | length }}"}
  roles: [base]
  tasks:
    - set_fact: {motto: "on {{ ansible_facts.system }}", drawn: "{{ 2 | random }}"}
    - template: {src: motd.j2, dest: /srv/motd}
      notify: restart
    - copy: {src: tree, dest: /srv/}
    - copy: {content: {a: 1}, dest: /srv/a.json}
    - lineinfile: {path: /etc/hosts, line: "10.0.0.{{ item }} n{{ item }}"}
      loop: [1, 2, 3]
      when: item != 2
    - {command: "touch /srv/made-{{ drawn }}", delegate_to: localhost, become: false}
    - {stat: {path: /etc}, register: etc, retries: 1, until: etc.stat.exists, become_user: deploy}
    - block: [{fail: }]
      rescue: [{include_tasks: more.yml}]
    - {script: tree/one, run_once: true}
"""


class Verify(ProjectTest):
    def verify(self, *more, code=0, peer="modern", hosts=LOCAL):
        python = str(PEERS / peer / "bin/python")
        return self.command(PROGRAM, "verify", *hosts, "play.yml", *more, code=code, CALLSHEET_PYTHON=python)

    def outcome(self, *more, **settings):
        return json.loads(self.verify("--json", *more, **settings)[0])

    def test_a_project_agrees_over_ssh_under_both_versions_and_nothing_changes(self):
        self.fleet(1, 158)
        self.write("play.yml", PLAY)
        self.write("more.yml", "- debug: {msg: '{{ motto }}'}")
        self.write("roles/base/tasks/main.yml", "- file: {path: /srv/base, state: directory}")
        self.write(
            "motd.j2", "{{ now() }} {{ ansible_facts.date_time.iso8601_micro }}\n{{ motto }} {{ 9999 | random }}\n"
        )
        self.write("tree/one", "#!/bin/sh\n")
        (self.folder / "tree/two").write_bytes(b"\xff\x00")
        for peer in ("classic", "modern"):
            outcome = self.outcome(peer=peer, hosts=["-i", "fleet/hosts.ini"])
            self.assertEqual((outcome["verdict"], outcome["differences"], outcome["dialect"]), ("agrees", [], peer))
            self.assertEqual((outcome["agreed"]["tasks"], outcome["agreed"]["files"]), (13, 6))
            reasons = {(it["task"], it["what"]): it["reason"] for it in outcome["not_compared"]}
            self.assertIn("differs between any two runs", reasons["template", "file"])
            self.assertIn("check mode skips it", reasons["restart", "result"])
        self.assertEqual(self.on("node001", "ls /srv"), "")

    def test_the_other_dialect_shows_what_an_upgrade_would_change(self):
        self.tasks(
            "{name: write, template: {src: conf.j2, dest: ./conf}, vars: {limit: '{{ 1 + 1 }}'}}",
            "{name: run, command: 'echo {{ size | type_debug }}', vars: {size: '{{ 1 + 1 }}'}}",
            "{name: only, ping: , when: size is string, vars: {size: '{{ 1 + 1 }}'}}",
        )
        self.write("conf.j2", "made {{ now() }}\nlimit={{ limit * 2 }}\n")
        outcome = self.outcome("--dialect=modern", peer="classic", code=1)
        found = [
            [it[key] for key in ("place", "what", "hosts", "ansible", "callsheet")] for it in outcome["differences"]
        ]
        self.assertEqual(found[0], ["play.yml:4", "file, line 2", "n1", "limit=22\\n", "limit=4\\n"])
        self.assertEqual(found[1][:2] + found[1][4:], ["play.yml:5", "argument _raw_params", '"echo int"'])
        self.assertEqual(found[2:], [["play.yml:6", "status", "n1", "ok", "skipped"]])

    def test_secrets_are_compared_and_neither_shown_nor_stored(self):
        self.write("key", "vault-password")
        self.write("vault.yml", "phrase: Marked-4471")
        self.command(PROGRAM, "vault", "encrypt", "--vault-id", "key", "vault.yml")
        self.write("ansible.cfg", "[defaults]\nlog_path = log")
        self.tasks(
            "{copy: {content: '{{ phrase | lower }} {{ two * 2 }}', dest: ./out}, vars: {two: '{{ 1 + 1 }}'}}",
            "{command: 'echo Hidden-4471 {{ two * 2 }}', vars: {two: '{{ 1 + 1 }}'}, no_log: true}",
            "{command: 'echo {{ phrase }} {{ two * 2 }}', vars: {two: '{{ 1 + 1 }}'}}",
        )
        flags = ["--dialect=modern", "--vault-id=key", "-e", "@vault.yml"]
        shown = "".join(self.verify(*flags, peer="classic", code=1))
        self.assertEqual((shown.count("(hidden)"), "4471" in shown), (8, False))
        stored = [it for it in self.folder.rglob("*") if it.is_file() and it.name != "play.yml"]
        self.assertEqual([it for it in stored if b"4471" in it.read_bytes()], [])
        shown = "".join(self.verify(*flags, "--show-values", peer="classic", code=1))
        self.assertEqual([word in shown for word in ("marked-4471 4", "Marked", "Hidden")], [True, False, False])

    def test_a_task_outside_check_mode_needs_consent_and_runs_once_under_each_program(self):
        self.write("real.yml", "- {name: real, shell: echo x >>ran; mktemp -u, check_mode: false, register: made}")
        self.tasks("import_tasks: real.yml", "copy: {content: '{{ made.stdout }}', dest: ./out}")
        self.assertIn('"real" (real.yml:1)', self.verify(code=2)[1])
        self.tasks("{stat: {path: .}, register: here}", "{include_tasks: real.yml, when: here.stat.exists}")
        self.assertIn("real.yml:1 has `check_mode: false`, and was not run", self.verify(code=2)[1])
        self.assertFalse((self.folder / "ran").exists())
        self.tasks("import_tasks: real.yml", "copy: {content: '{{ made.stdout }}', dest: ./out}")
        self.verify("--yes")
        self.assertEqual((self.folder / "ran").read_text(), "x\nx\n")

    def test_ansible_too_needs_consent_for_a_task_that_only_it_reaches(self):
        self.write("real.yml", "- {shell: echo x >>ran, check_mode: false}")
        self.tasks("{include_tasks: real.yml, when: two is string, vars: {two: '{{ 1 + 1 }}'}}")
        self.assertIn("was not run", self.verify("--dialect=modern", peer="classic", code=2)[1])
        self.assertFalse((self.folder / "ran").exists())

    def test_one_host_of_each_kind_is_taken_and_templates_see_them_all(self):
        lines = [f"c{n} address=10.0.0.{n} disk={'ssd' if n == 4 else 'hdd'}" for n in range(1, 6)]
        self.write(
            "hosts", "\n".join(["[compute]", *lines, "[login]", "l[1:2]", "[all:vars]", "ansible_connection=local"])
        )
        self.tasks("assert: {that: groups.all | length == 7}")
        for more, hosts in (([], "c[1,4],l1"), (["--limit=c2,c3"], "c[2-3]"), (["--all-hosts"], "c[1-5],l[1-2]")):
            outcome = self.outcome(*more, hosts=["-i", "hosts"])
            self.assertEqual((outcome["hosts"], outcome["not_compared"]), (hosts, []))

    def test_it_never_succeeds_without_comparing_anything(self):
        self.tasks("ping:")
        self.assertIn("nothing was compared", self.verify("--tags=none", code=2)[1])
        ssh = self.write("ssh", "#!/bin/sh\nexit 255", 0o755)
        self.verify("-e", f"ansible_connection=ssh ansible_ssh_executable={ssh}", code=2)
        self.assertIn("no Ansible", self.command(PROGRAM, "verify", "play.yml", code=2, CALLSHEET_PYTHON="none")[1])
        self.write("play.yml", "- hosts: [")
        self.verify(code=4)
