"""`callsheet preview`."""

import json

from projects import PROGRAM, ProjectTest

SITE = """
- hosts: all
  roles: [clock, installed]
  tasks:
    - {name: ask, command: "touch {{ playbook_dir }}/touched", register: answer}
    - {name: use, copy: {content: "{{ answer.stdout }}", dest: /etc/answer}}
    - {name: look, copy: {content: "{{ lookup('pipe', 'touch ~/looked; echo ' ~ server) }}", dest: /etc/looked}}
    - {name: hide, copy: {content: "hidden-{{ server }}", dest: /etc/hidden}, no_log: true}
    - set_fact: {kept: 1, cacheable: true}
"""
TEMPLATE = "# {{ inventory_hostname }}\nserver {{ server }}\ncores {{ ansible_facts.cores }}\n"


class Preview(ProjectTest):
    def setUp(self):
        super().setUp()
        self.env["CALLSHEET_PYTHON"] = "none"
        cache = "fact_caching=jsonfile\nfact_caching_connection=facts\nfact_caching_timeout=0"
        self.write("ansible.cfg", f"[defaults]\ninventory=hosts\n{cache}")
        self.write(".gitignore", "facts\nroles/installed")
        self.write("hosts", "[compute]\nc[1:4]\n[login]\nl1\n[all:vars]\nansible_connection=local")
        self.write("group_vars/all.yml", "server: old")
        self.write("site.yml", SITE)
        self.write("roles/clock/tasks/main.yml", "- template: {src: clock.j2, dest: /etc/clock}")
        self.write("roles/clock/templates/clock.j2", TEMPLATE)
        self.write("roles/installed/tasks/main.yml", "- ping:")
        for host in ("c1", "c2", "c3", "l1"):
            self.write(f"facts/{host}", '{"ansible_cores": 8}')
        self.command("git", "init", "-q")
        self.commit()

    def commit(self):
        self.command("git", "add", "-A")
        self.command("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Change")

    def preview(self, *more, code=0):
        return "".join(self.command(PROGRAM, "preview", "site.yml", *more, code=code))

    def test_two_revisions_fold_and_nothing_is_run_or_written(self):
        self.assertTrue(self.preview().endswith("0 of 5 hosts differ\n"))
        self.write("group_vars/compute.yml", "server: new")
        shown = self.preview()
        self.assertIn("variable server\n  c[1-4] changed (4)\n      -'old'\n      +'new'\n", shown)
        self.assertIn("file /etc/clock\n  c[1-3] changed (3)\n      -server old\n      +server new\n", shown)
        self.assertIn("file /etc/hidden\n  c[1-4] changed (4)\n      (hidden)\n", shown)
        self.assertIn("c4: no facts are cached", shown)
        self.assertRegex(shown, 'task "use": .*`answer` is the result of a task that was not run')
        self.assertRegex(shown, 'task "look": .*--run-lookups')
        self.assertEqual(self.command("git", "status", "--short")[0], "?? group_vars/compute.yml\n")
        self.assertEqual({path.read_text() for path in self.folder.glob("facts/*")}, {'{"ansible_cores": 8}'})
        self.commit()
        self.assertEqual(self.preview("--from", "HEAD~", "--to", "HEAD"), shown)
        self.assertIn("file /etc/looked", self.preview("--from", "HEAD~", "--run-lookups"))
        self.assertIn("there is no revision `absent`", self.preview("--from", "absent", code=1))

    def test_two_inventories_as_json(self):
        self.write("next", "[compute]\nc[2:5]\n[login]\nl1 server=near\n[all:vars]\nansible_connection=local")
        found = json.loads(self.preview("--from-inventory", "hosts", "-i", "next", "--json"))
        self.assertEqual((found["added_hosts"], found["removed_hosts"], found["differing_hosts"]), ("c5", "c1", 3))
        differences = {it["name"]: (it["hosts"], it["diff"]) for it in found["differences"]}
        self.assertEqual(differences["/etc/clock"], ("l1", "-server old\n+server near\n"))

    def test_a_changed_secret_is_noticed_and_not_shown(self):
        self.write("key", "swordfish")
        for secret in ("hunter2", "hunter3"):
            self.commit()
            self.write("group_vars/all.yml", f"server: {secret}")
            self.command(PROGRAM, "vault", "encrypt", "--vault-id", "key", "group_vars/all.yml")
        shown = self.preview("--vault-id", "key")
        self.assertIn("file /etc/clock\n  c[1-3],l1 changed (4)\n      (a secret differs)\n", shown)
        self.assertNotIn("hunter", shown)
