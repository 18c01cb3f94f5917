"""What the tests of the journal share."""

import json
import time

from projects import PROGRAM, ProjectTest


class JournalTest(ProjectTest):
    def setUp(self):
        super().setUp()
        self.env["CALLSHEET_PYTHON"] = "none"
        self.runs = self.folder / ".local/state/callsheet/runs"

    def ran(self):
        """The words that tasks have appended to the file `ran`."""
        return (self.folder / "ran").read_text().split()

    def on_two(self, *more, code=0, **env):
        return self.command(PROGRAM, "playbook", "-i", "a,b", "-c", "local", "play.yml", *more, code=code, **env)

    def start_play(self, *more):
        return self.start(PROGRAM, "playbook", "-i", "n1,", "-c", "local", "play.yml", *more)

    def edit(self, old, new):
        text = (self.folder / "play.yml").read_text()
        self.assertIn(old, text)
        self.write("play.yml", text.replace(old, new))

    def fix(self):
        self.write("fixed", "")

    def report(self, *more):
        return json.loads(self.command(PROGRAM, "report", *more, "--json")[0])

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.003)

    def kill_at(self, name, *more):
        """Starts the play, and kills it once a task has made this file."""
        process = self.start_play(*more)
        self.wait_for((self.folder / name).exists)
        process.kill()
        process.communicate()


# A task that fails until `fix` is called, and one that waits to be killed the first time.
GATE = "{name: gate, command: test -e fixed}"
STALL = "{name: stall, shell: '[ -e stalled ] || { touch stalled; sleep 60; }'}"
