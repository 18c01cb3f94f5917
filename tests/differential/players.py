"""Runs one playbook under Ansible or callsheet, and reads back what its debug tasks showed."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

DIALECTS = ("classic", "modern")
FAILS = "fails"
TABLES = Path(__file__).parents[2] / "crates/templar/tests/tables"
OUTCOME = re.compile(
    r"^TASK \[(?P<task>.*?)\]|^(?P<state>ok|fatal|failed|skipping): \[localhost\](?: (?:=> )?\(item=(?P<item>\w+)\))?",
    re.MULTILINE,
)


@dataclass
class Player:
    command: list[str]
    dialect: str

    @classmethod
    def ansible(cls, peers: Path, dialect: str) -> "Player":
        return cls([str(peers.resolve() / dialect / "bin/ansible-playbook")], dialect)

    @classmethod
    def callsheet(cls, binary: Path, dialect: str) -> "Player":
        return cls([str(binary.resolve()), "playbook"], dialect)

    def play(self, tasks: list[dict[str, object]]) -> dict[str, object]:
        """Each task's or loop item's message, by its name: FAILS if it failed, and False if it was skipped."""
        play = {"hosts": "localhost", "gather_facts": False, "ignore_errors": True, "tasks": tasks}
        play["vars_files"] = [str(TABLES / "variables.yml")]
        environment = {"LC_ALL": "C.UTF-8", "TZ": "UTC", "CALLSHEET_DIALECT": self.dialect, "CALLSHEET_PYTHON": "none"}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "play.yml").write_text(json.dumps([play], indent=1), encoding="utf-8")
            run = subprocess.run(
                [*self.command, "play.yml"],
                cwd=folder,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        if run.returncode != 0:
            raise SystemExit(f"{self.command[0]} exited with {run.returncode}:\n{run.stdout[-999:]}{run.stderr[-999:]}")
        return outcomes(run.stdout)


def outcomes(output: str) -> dict[str, object]:
    found: dict[str, object] = {}
    task = ""
    for line in OUTCOME.finditer(output):
        task = line["task"] or task
        name = line["item"] or task
        if line["state"] == "ok":
            found[name] = json.JSONDecoder().raw_decode(output, output.index("{", line.end()))[0]["msg"]
        elif line["state"]:
            found[name] = False if line["state"] == "skipping" else FAILS
    return found
