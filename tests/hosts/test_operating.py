"""The folded view, `explain` and `check`."""

import json

from projects import LOCAL, PROGRAM, ProjectTest
from scenarios import ROOT


class View(ProjectTest):
    def test_results_and_diffs_fold_by_node_set(self):
        self.write("hosts", "c[001:200] ansible_connection=local")
        self.tasks(
            "{name: nobody needs it, debug: {}, when: false}",
            "{name: disk, assert: {that: \"inventory_hostname not in ['c017', 'c042']\", msg: full}}",
            r"""{name: note, copy: {content: "new\n", dest: ./note}, when: inventory_hostname < 'c004'}""",
        )
        command = [PROGRAM, "playbook", "-i", "hosts", "play.yml", "--check", "--diff"]
        lines = self.command(*command, code=2, CALLSHEET_VIEW="folded")[0].splitlines()
        expected = ["disk", "  c[001-016,018-041,043-200] ok (198)", "  c[017,042] failed (2)", "      full"]
        self.assertEqual(lines[2:7], [*expected, "note"])
        self.assertEqual((lines[7], lines.count("      +new")), ("  c[001-003] changed (3)", 1))
        self.assertRegex(lines[-2], "^Hosts: 195 ok, 3 changed, 2 failed; ")
        self.assertTrue(lines[-1].endswith("--check --diff --limit 'c[017,042]'"))

    def test_free_hosts_and_causes_that_name_their_host_fold_too(self):
        self.write("hosts", "c[1:9] ansible_connection=local")
        self.tasks("{name: disk, fail: {msg: 'no disk in {{ inventory_hostname }}'}, when: inventory_hostname > 'c6'}")
        command = [PROGRAM, "playbook", "-i", "hosts", "play.yml"]
        shown = self.command(*command, code=2, CALLSHEET_VIEW="folded", ANSIBLE_STRATEGY="free")[0]
        self.assertIn("  c[7-9] failed (3)\n      no disk in <host>\n", shown)
        self.assertRegex(shown, r'FAILURES \*+\n  c\[7-9\] in "disk"\n      no disk in <host>\n\nPLAY RECAP')

    def test_a_terminal_gets_progress_and_a_pipe_ansibles_text(self):
        self.tasks("{name: slow, command: sleep 2}")
        run = f"{PROGRAM} playbook -i n1,n2 -c local play.yml"
        self.assertRegex(
            self.command("script", "-qec", run, "/dev/null")[0], r"(?s)0/2, 1 s on n\[1-2\]: slow.*changed \(2\)"
        )
        self.assertIn("changed: [n1]", self.command("sh", "-c", run)[0])

    def test_a_commands_output_is_streamed_as_text_without_secrets(self):
        self.write("key", "swordfish")
        self.write("vault.yml", "token: correct-horse")
        self.command(PROGRAM, "vault", "encrypt", "--vault-id", "key", "vault.yml")
        self.tasks(
            r"""shell: printf 'a\033[2J {{ token }}\n'; until [ -e go ]; do sleep 0.05; done; printf b >&2""",
            "{shell: echo hidden, no_log: true}",
        )
        process = self.start(PROGRAM, "playbook", *LOCAL, "play.yml", "--stream", "-e@vault.yml", "--vault-id", "key")
        self.assertEqual(process.stderr.readline(), "n1 | a\\u001b[2J ********\n")
        self.write("go", "")
        self.assertEqual((process.communicate()[1], process.returncode), ("n1 | b\n", 0))


class Check(ProjectTest):
    def findings(self, *more, code):
        found = json.loads(self.command(PROGRAM, "check", "--json", *more, code=code)[0])
        return [(entry["level"], entry["place"], entry["message"]) for entry in found]

    def test_faults_are_found_with_their_places(self):
        self.write("templates/t.j2", "fine\n{{ 1 | uper }}")
        self.write("more.yml", "- debug: {msg: '{{ prot }}'}")
        self.tasks(
            "file: {path: x, stat: touch}",
            "{template: {src: t.j2, dest: x}, notify: nobody}",
            "copy: {src: absent, dest: x}",
            "include_tasks: more.yml",
        )
        expected = [
            ("error", "play.yml:4", "`file` has no option `stat`"),
            ("error", "templates/t.j2:2", "the filter `uper` does not exist"),
            ("error", "play.yml:5", "no handler is named `nobody` or listens for it"),
            ("warning", "play.yml:6", "there is no `absent` in files/ or beside it"),
            ("warning", "more.yml:1", "`prot` is defined nowhere"),
        ]
        self.assertEqual(self.findings("play.yml", code=4), expected)

    def test_a_numeric_condition_is_an_error_only_in_modern(self):
        self.tasks(
            "{find: {paths: /}, register: r}", "{debug: {}, when: r.matched}", "{debug: {}, when: r.matched > 0}"
        )
        for dialect, level, code in (("classic", "dialect", 0), ("modern", "error", 4)):
            found = self.findings("play.yml", "--dialect", dialect, code=code)
            self.assertEqual([entry[:2] for entry in found], [(level, "play.yml:5")])

    def test_variables_are_tried_in_both_dialects_and_lookups_are_not_run(self):
        lines = ["count: 3", "sum: '{{ count + 1 }}'", "odd: '{{ 1 | frob }}'", "far: '{{ nowhere }}'"]
        self.write("group_vars/all.yml", "\n".join([*lines, 'ran: \'{{ lookup("pipe", "touch ~/ran") }}\'']))
        self.tasks(
            "{debug: {msg: '{{ lookup(\"fiel\", 1) }}'}, when: count}",
            "script: absent.sh {{ far }}",
            "script: absent.sh",
        )
        self.assertEqual(
            {entry[:2] for entry in self.findings("play.yml", "-i", "a,", "--dialect", "classic", code=0)},
            {("warning", f"play.yml:{line}") for line in (4, 6)}
            | {("warning", f"group_vars/all.yml:{line}") for line in (3, 4)}
            | {("dialect", "play.yml:4"), ("dialect", "group_vars/all.yml:2")},
        )
        self.assertFalse((self.folder / "ran").exists())

    def test_working_projects_have_no_errors(self):
        playbooks = [*ROOT.glob("examples/*/site.yml"), ROOT / "bench/fleet/site.yml"]
        self.assertGreater(len(playbooks), 3)
        self.assertNotIn("error", [entry[0] for entry in self.findings(*playbooks, code=0)])


class Explain(ProjectTest):
    def setUp(self):
        super().setUp()
        self.write("hosts", "[compute]\nc[01:12]\n[login]\nl1 port=22\n")
        self.write(
            "group_vars/all.yml",
            "port: 1\nnics: [{net: admin, ip: a}]\nnet: admin\naddress: \"{{ nics[net].ip | d('') }}:{{ port }}\"",
        )
        self.write("group_vars/compute.yml", "port: 2")

    def explain(self, *words):
        return self.command(PROGRAM, "explain", "-i", "hosts", *words)[0]

    def test_one_host(self):
        self.assertEqual(
            self.explain("c01", "port"),
            "port = 2  (int)\n  from group_vars/compute.yml:1\n  over group_vars/all.yml:1: 1\n",
        )
        shown = self.explain("c01", "address")
        self.assertIn(
            "! `nics[net]` is undefined: `nics` is a list, which takes a position, not the name 'admin'", shown
        )
        self.assertEqual(
            [read["name"] for read in json.loads(self.explain("c01", "address", "--json"))["reads"]],
            ["nics", "net", "port"],
        )

    def test_all_hosts(self):
        self.assertEqual(self.explain("port"), "c[01-12] (12) = 2  (int)\nl1 (1) = 22  (int)\n")

    def test_within_a_role(self):
        self.write("roles/web/tasks/main.yml", "- debug:")
        self.write("site.yml", "- {hosts: login, roles: [{role: web, vars: {port: 80}}]}")
        self.assertTrue(self.explain("l1", "port", "--playbook", "site.yml").startswith("port = 22 "))
        self.assertTrue(self.explain("l1", "port", "--playbook", "site.yml", "--role", "web").startswith("port = 80 "))

    def test_a_vault_stays_shut(self):
        self.write("key", "swordfish")
        self.write("group_vars/login.yml", "token: correct-horse\npin: horse\nheader: 'Bearer {{ token }} {{ pin }}'")
        self.command(PROGRAM, "vault", "encrypt", "--vault-id", "key", "group_vars/login.yml")
        shown = self.explain("l1", "header", "--vault-id", "key")
        self.assertIn("********", shown)
        self.assertNotIn("horse", shown)
