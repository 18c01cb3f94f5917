"""Runs one list of tasks with callsheet and with real Ansible, each on a fresh host, and compares what they did."""

import functools
import json
import os
import re
import subprocess
import tempfile
import unittest
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WATCHED = "/srv /etc /home /var/spool/cron /var/lib/dpkg/status"
SNAPSHOT = f"find {WATCHED} -name .git -prune -o -printf '%p %y %m %U %G %l ' ! -type d -printf '%T@\\n' | md5sum"
# Times, temporary names, the text of other programs, and Ansible's own bookkeeping.
VOLATILE = set(
    "atime mtime ctime inode dev start end delta elapsed date server invocation exception deprecations "
    "warnings diff stdout_lines stderr_lines extract_results cache_update_time ssh_fingerprint ssh_public_key".split()
)
MASKS = [
    (r"\.\d+\.\d{4}-\d\d-\d\d@[\d:]+~", ".BACKUP~"),
    (r"^/\S*/(\.ansible/tmp|\.callsheet|ansible_\w+_payload).*", "TMP"),
]


@dataclass
class Step:
    module: str
    args: dict
    converges: bool
    ignore: set = field(default_factory=set)
    fails: bool = False


def converges(module, /, ignore="", **args):
    """A task that changes something, once."""
    return Step(module, args, True, set(ignore.split()))


def once(module, /, ignore="", **args):
    return Step(module, args, False, set(ignore.split()))


def fails(module, /, **args):
    return Step(module, args, False, fails=True)


def sh(script):
    """Prepares the host, or looks at it: the output is compared too."""
    return once("shell", cmd=f"set -e\n{script}", executable="/bin/bash", ignore="stderr")


def program(path, text):
    """Puts a stand-in where the real program would be."""
    return once("copy", dest=path, content=text, mode="0755", ignore="src")


@functools.cache
def reference(dialect):
    peers = subprocess.check_output([ROOT / "tools/peers"], text=True).strip()
    return [f"{peers}/{dialect}/bin/ansible-playbook"]


def callsheet():
    return [str(Path(os.environ.get("CALLSHEET_BIN", ROOT / "target/debug/callsheet")).resolve()), "playbook"]


def playbook(steps, rehearse):
    tasks = []

    def add(name, module, args, **keywords):
        tasks.append({"name": name, module: args, "register": name, "ignore_errors": True, **keywords})

    for number, step in enumerate(steps):
        if step.converges and rehearse:
            add(f"before{number}", "shell", SNAPSHOT)
            add(f"check{number}", step.module, step.args, check_mode=True, diff=True)
            add(f"after{number}", "shell", SNAPSHOT)
        add(f"real{number}", step.module, step.args)
        if step.converges and rehearse:
            add(f"again{number}", step.module, step.args)
    everything = "{{ {" + ", ".join(f"'{task['name']}': {task['name']}" for task in tasks) + "} | to_json }}"
    tasks.append({"copy": {"content": everything, "dest": "{{ playbook_dir }}/results"}, "delegate_to": "localhost"})
    return [{"hosts": "fleet", "gather_facts": False, "tasks": tasks}]


def run(command, steps, net, dialect, rehearse):
    """Returns each task's result by its name."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "play.yml").write_text(json.dumps(playbook(steps, rehearse), ensure_ascii=False))
        settings = {"LC_ALL": "C.UTF-8", "ANSIBLE_PIPELINING": "1", "ANSIBLE_SSH_CONTROL_PATH_DIR": name}
        settings |= {"CALLSHEET_DIALECT": dialect, "CALLSHEET_PYTHON": "none"}
        net = int(os.environ.get("CALLSHEET_TEST_NET", net))
        fleet = [ROOT / "tools/fleet"]
        subprocess.run([*fleet, "up", folder / "fleet", "1", "--net", str(net)], check=True, stdout=subprocess.DEVNULL)
        try:
            done = subprocess.run(
                [*command, "-i", "fleet/hosts.ini", "play.yml"],
                cwd=folder,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
        finally:
            subprocess.run([*fleet, "down", folder / "fleet"], check=True)
        if done.returncode != 0:
            raise AssertionError(f"{command[0]} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr}")
        return json.loads((folder / "results").read_text())


def comparable(value, ignore):
    if isinstance(value, dict):
        return {key: comparable(item, ignore) for key, item in value.items() if key not in VOLATILE | ignore}
    if isinstance(value, list):
        return [comparable(item, ignore) for item in value]
    for pattern, mask in MASKS if isinstance(value, str) else []:
        value = re.sub(pattern, mask, value)
    return value


class Scenario(unittest.TestCase):
    maxDiff = None
    net = None

    def converge(self, steps, dialect="classic"):
        """Check mode changes nothing and predicts the real run, and a second run changes nothing."""
        results = run(callsheet(), steps, self.net, dialect, rehearse=True)
        for number, step in enumerate(steps):
            with self.subTest(number=number, module=step.module, args=step.args):
                real = results[f"real{number}"]
                self.assertEqual(real.get("failed", False), step.fails, real)
                if step.converges:
                    runs = [results[f"{kind}{number}"] for kind in ("check", "real", "again")]
                    self.assertEqual([one["changed"] for one in runs], [True, True, False], runs)
                    self.assertEqual([one.get("failed", False) for one in runs], [False] * 3, runs)
                    self.assertEqual(results[f"before{number}"]["stdout"], results[f"after{number}"]["stdout"])
        return [results[f"real{number}"] for number in range(len(steps))]

    def agree(self, steps, dialect="classic"):
        """As `converge`, and each result is Ansible's. Of a failure, only the verdict is compared."""
        ours = self.converge(steps, dialect)
        theirs = run(reference(dialect), steps, self.net, dialect, rehearse=False)
        for number, step in enumerate(steps):
            with self.subTest(number=number, module=step.module, args=step.args):
                pair = [comparable(result, step.ignore) for result in (theirs[f"real{number}"], ours[number])]
                if step.fails:
                    pair = [(result.get("failed"), result["changed"]) for result in pair]
                self.assertEqual(*pair)
