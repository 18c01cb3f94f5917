"""A folder of files in which callsheet runs, with or without Python and hosts."""

import os
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path

from scenarios import ROOT, callsheet, reference

PROGRAM = callsheet()[0]
PEERS = Path(reference("modern")[0]).parents[2]
LOCAL = ["-i", "n1,", "-c", "local", "-e", "ansible_python_interpreter=/usr/bin/python3"]


class ProjectTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.env = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.folder),
            "LC_ALL": "C.UTF-8",
            "CALLSHEET_PYTHON": str(PEERS / "modern/bin/python"),
        }

    def write(self, name, text, mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        path.chmod(mode)
        return path

    def tasks(self, *tasks):
        self.write("play.yml", "- hosts: all\n  gather_facts: false\n  tasks:\n" + "".join(f"  - {t}\n" for t in tasks))

    def start(self, *command, **env):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(list(map(os.fspath, command)), cwd=self.folder, env=self.env | env, text=True, **pipes)

    def command(self, *command, code=0, **env):
        """Gives standard output and standard error."""
        process = self.start(*command, **env)
        out, err = process.communicate(timeout=300)
        self.assertEqual(process.returncode, code, out + err)
        return out, err

    def play(self, *more, code=0, **env):
        return self.command(PROGRAM, "playbook", *LOCAL, "play.yml", *more, code=code, **env)

    def fleet(self, count, net, *more):
        self.command(
            ROOT / "tools/fleet",
            "up",
            "fleet",
            str(count),
            "--net",
            str(net),
            *more,
            PATH=os.environ["PATH"],
            HOME=os.environ["HOME"],
        )
        self.addCleanup(subprocess.run, [ROOT / "tools/fleet", "down", self.folder / "fleet"], check=True)

    def on(self, host, command):
        return self.command("ssh", "-F", "fleet/ssh_config", host, command)[0]
