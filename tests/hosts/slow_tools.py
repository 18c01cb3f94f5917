"""Molecule, ansible-lint and ARA, with callsheet's links first in PATH. They are installed on first use."""

import json
import os
import subprocess
import sys

from projects import PEERS, PROGRAM, ProjectTest

TOOLS = PEERS / "neighbours"
PACKAGES = ["ansible-core==2.18.19", "molecule==26.11.0", "ansible-lint==26.11.0", "ara[server]==1.8.0"]

SCENARIO = """
    driver: {name: default, options: {managed: false}}
    platforms: [name: node001]
    provisioner:
      name: ansible
      inventory:
        host_vars:
          node001:
            ansible_connection: ssh
            ansible_ssh_common_args: -F ${MOLECULE_PROJECT_DIRECTORY}/fleet/ssh_config
    scenario: {test_sequence: [converge, idempotence, verify]}
"""
TIDY = """
    ---
    - name: Greet
      hosts: all
      tasks:
        - name: Say hello
          ansible.builtin.debug:
            msg: hello
"""


def setUpModule():
    mark = TOOLS / ".installed"
    if not mark.exists() or mark.read_text() != str(PACKAGES):
        subprocess.run([sys.executable, "-m", "venv", "--clear", TOOLS], check=True)
        subprocess.run([TOOLS / "bin/pip", "install", "--quiet", *PACKAGES], check=True)
        mark.write_text(str(PACKAGES))


class Neighbours(ProjectTest):
    def setUp(self):
        super().setUp()
        del self.env["CALLSHEET_PYTHON"]
        self.command(PROGRAM, "link", "bin")
        self.env["PATH"] = os.pathsep.join([f"{self.folder}/bin", f"{TOOLS}/bin", self.env["PATH"]])

    def test_molecule_converges_twice_and_verifies(self):
        self.fleet(1, 129)
        self.write("molecule/default/molecule.yml", SCENARIO)
        self.write("molecule/default/converge.yml", "- {hosts: all, tasks: [copy: {content: hi, dest: /etc/motd}]}")
        self.write("molecule/default/verify.yml", "- {hosts: all, tasks: [command: grep -x hi /etc/motd]}")
        out, err = self.command(TOOLS / "bin/molecule", "test", NO_COLOR="1")
        self.assertIn("successful=3", out + err)
        self.assertIn("agent-", self.on("node001", "ls .ansible/callsheet"))

    def test_ansible_lint_finds_the_same_with_and_without_the_links(self):
        self.write("tidy.yml", TIDY)
        self.write("unknown.yml", TIDY.replace("ansible.builtin.debug", "ansible.builtin.debgu"))
        self.write("keyword.yml", TIDY.replace("tasks:", "taks:"))

        def findings(**env):
            command = [TOOLS / "bin/ansible-lint", "--offline", "-f", "json", "tidy.yml", "unknown.yml", "keyword.yml"]
            found = json.loads(self.command(*command, code=2, **env)[0])
            return sorted((each["location"]["path"], each["check_name"]) for each in found)

        theirs = findings(PATH=self.env["PATH"].partition(os.pathsep)[2])
        self.assertEqual([path for path, _ in theirs], ["keyword.yml", "unknown.yml"])
        self.assertEqual(findings(), theirs)

    def test_ara_records_a_run(self):
        self.tasks("{name: greet, debug: {msg: hello}}", "{name: act, command: id}")
        plugins = self.command(TOOLS / "bin/python", "-m", "ara.setup.callback_plugins")[0].strip()
        self.play(ANSIBLE_CALLBACK_PLUGINS=plugins)
        listed = self.command(TOOLS / "bin/ara", "result", "list", "--resolve", "-f", "json")[0]
        results = sorted((result["task"].split()[-1], result["status"]) for result in json.loads(listed))
        self.assertEqual(results, [("act", "changed"), ("greet", "ok")])
