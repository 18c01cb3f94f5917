"""A quick, seeded part of what tools/generate-edits compares with Ansible."""

import subprocess
import unittest

from scenarios import ROOT, callsheet

# The families that need ansible-playbook or apt are left to runs by hand.
RUNS = [("files", "classic", 150), ("files", "modern", 150), ("tables", "modern", 80), ("http", "classic", 40)]
RUNS += [("archives", "modern", 20), ("git", "classic", 15), ("accounts", "modern", 10)]


class GeneratedTasks(unittest.TestCase):
    def test_no_unlisted_difference(self):
        for family, dialect, count in RUNS:
            with self.subTest(family=family, dialect=dialect):
                options = ["--bin", callsheet()[0], "--dialect", dialect, "--count", str(count)]
                done = subprocess.run([ROOT / "tools/generate-edits", family, *options], capture_output=True, text=True)
                self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_an_undo_leaves_the_files_as_they_were(self):
        for family in ("files", "copy", "archives", "tables", "accounts"):
            with self.subTest(family=family):
                command = [ROOT / "tools/chaos-undo", family, "--bin", callsheet()[0], "--rounds", "2"]
                done = subprocess.run(command, capture_output=True, text=True)
                self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
