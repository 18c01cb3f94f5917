"""Each way of installing, outside the checkout, and then a host configured with the result. tools/release runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from projects import ProjectTest
from scenarios import ROOT

DIST = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "dist").resolve()
MODULE = """
    from ansible.module_utils.basic import AnsibleModule
    AnsibleModule({}).exit_json(answer=42)
"""


class Routes(ProjectTest):
    def setUp(self):
        super().setUp()
        del self.env["CALLSHEET_PYTHON"]
        self.fleet(2, 130)
        self.tasks("copy: {content: '{{ inventory_hostname }}', dest: /etc/configured}")

    def install(self, *command):
        """With the caller's own environment, which says where packages come from."""
        subprocess.run(command, cwd=self.folder, stdin=subprocess.DEVNULL, check=True)

    def configure_with(self, program):
        self.command(program, "playbook", "-i", "fleet/hosts.ini", "play.yml")
        self.assertEqual(self.on("node002", "cat /etc/configured"), "node002")

    def test_the_wheel_and_its_extra(self):
        (wheel,) = DIST.glob("*.whl")
        self.install(sys.executable, "-m", "venv", "venv")
        self.install("venv/bin/pip", "install", "--quiet", "--no-compile", f"{wheel}[ansible]")
        self.configure_with("venv/bin/callsheet")
        self.write("library/mine.py", MODULE)
        self.tasks("{mine: {}, register: mine}", "assert: {that: mine.answer == 42}")
        self.configure_with("venv/bin/callsheet")

    def test_the_archive(self):
        self.command("tar", "xf", *DIST.glob("*.tar.gz"))
        (program,) = self.folder.glob("callsheet-*/bin/callsheet")
        self.configure_with(program)
        self.assertEqual(
            sorted(json.loads(self.command(program, "doctor", "--json")[0])["agents"]), ["aarch64", "x86_64"]
        )

    def test_the_debian_package_on_one_host_configures_another(self):
        files = [*DIST.glob("*.deb"), "play.yml", "fleet/key", "fleet/known_hosts"]
        self.command("scp", "-F", "fleet/ssh_config", *files, "node001:")
        self.on("node001", "dpkg --install *.deb && ls /usr/share/bash-completion/completions/callsheet")
        login = "-e ansible_host=127.130.0.2 -e ansible_port=2222 --private-key key"
        self.on("node001", f"mv known_hosts .ssh && callsheet playbook -i node002, {login} play.yml")
        self.assertEqual(self.on("node002", "cat /etc/configured"), "node002")

    def test_cargo_install_from_git(self):
        # Unoptimised, since the route is what is tried. It builds the last commit.
        where = ["--git", ROOT.as_uri(), "--root", self.folder / "cargo"]
        self.install("cargo", "install", "--quiet", "--locked", "--debug", *where, "callsheet")
        self.configure_with("cargo/bin/callsheet")
