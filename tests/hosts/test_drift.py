"""`callsheet drift`."""

import json

from journals import JournalTest
from projects import PROGRAM

WRITE = "{name: write, copy: {content: \"right\\n\", dest: './{{ inventory_hostname }}.conf'}}"


class Drift(JournalTest):
    def drift(self, *more, code=0, hosts="n1,n2,n3"):
        return self.command(PROGRAM, "drift", "-i", hosts, "-c", "local", "play.yml", *more, code=code)

    def converge(self):
        for host in ("n1", "n2", "n3"):
            self.write(f"{host}.conf", "right\n")

    def test_it_is_quiet_when_all_is_well_and_shows_what_differs(self):
        self.tasks(WRITE, "group_by: {key: some}", "{command: 'true', when: false}", "debug: {verbosity: 2}")
        self.converge()
        self.assertEqual(self.drift(), ("", ""))
        self.write("n2.conf", "wrong\n")
        out = self.drift(code=1)[0]
        self.assertRegex(out, r'(?s)^Drifted:\n  n2  "write" \(play.yml:4\)\n.* -wrong\n +\+right\n$')
        self.assertEqual((self.folder / "n2.conf").read_text(), "wrong\n")

    def test_equal_drift_is_folded_and_secrets_stay_hidden(self):
        self.tasks(
            "{name: shared, file: {path: ./made, state: directory}}",
            "{name: secret, copy: {content: hunter22, dest: ./secret}, no_log: true}",
        )
        out = self.drift(code=1)[0]
        self.assertIn('n[1-3]  "shared"', out)
        self.assertIn('n[1-3]  "secret"', out)
        self.assertNotIn("hunter22", out)

    def test_it_says_what_check_mode_could_not_see(self):
        self.tasks(
            "{name: one, command: 'true'}",
            "{name: two, shell: 'true {{ item }}', loop: [1, 2]}",
            "{name: three, ping: , when: not ansible_check_mode}",
            "{name: four, fail: , ignore_errors: true}",
            "{name: seen, command: 'true', args: {creates: play.yml}}",
        )
        report = json.loads(self.drift("--json")[0])
        self.assertEqual([row["task"] for row in report["unchecked"]], ["one", "two", "three", "four"])
        out, err = self.drift()
        self.assertEqual(out, "")
        self.assertIn("command does not run in check mode", err)

    def test_exit_code_1_means_drift_alone(self):
        self.tasks(WRITE, "{fail: , when: inventory_hostname == 'n3'}")
        self.assertIn("Failed", self.drift(code=2)[0])
        self.drift("-e", "ansible_connection=ssh ansible_ssh_executable=false", code=4)
        self.drift("--tags", "nothing", code=2)
        (self.folder / "play.yml").unlink()
        self.drift(code=2)

    def test_metrics_are_written_after_an_error_too(self):
        self.tasks(WRITE)
        self.converge()
        self.drift("--prometheus", "drift.prom", hosts='n1,a"b', code=1)
        metrics = self.folder / "drift.prom"
        self.assertIn('callsheet_drift_drifted_tasks{playbook="play.yml",host="a\\"b"} 1\n', metrics.read_text())
        self.assertIn('callsheet_drift_drifted_tasks{playbook="play.yml",host="n1"} 0\n', metrics.read_text())
        self.assertEqual(metrics.stat().st_mode & 0o777, 0o644)
        self.write("play.yml", "- [")
        self.drift("--prometheus", "drift.prom", code=4)
        self.assertIn('callsheet_drift_exit_code{playbook="play.yml"} 4\n', metrics.read_text())
