"""The journal, and `--resume`."""

import collections
import json
import random
import re
import shutil
import signal
import sqlite3
import time

from projects import PROGRAM, ProjectTest
from scenarios import ROOT

# Every command notes that it ran, and writes what it was told to a file of the host's.
LONG_PLAY = """
- hosts: all
  vars:
    note: "cd {{ playbook_dir }}/state/{{ inventory_hostname }}; f() { echo $1 >>ran; echo $2 >$1.txt; sleep 0.02; }; f"
  gather_subset: min
  handlers:
    - {name: handler, shell: "{{ note }} handler {{ first.stdout }}"}
  tasks:
    - {name: first, shell: "{{ note }} first; echo {{ inventory_hostname }}-1", register: first, notify: handler}
    - set_fact: {derived: "{{ first.stdout }}+{{ ansible_facts.system }}"}
    - {name: once, shell: "cd {{ playbook_dir }}/state; echo once >>ran", run_once: true}
    - {name: items, shell: "{{ note }} items-{{ item }} {{ derived }}; echo {{ item }}",
       loop: [a, b, c], register: items}
    - {include_tasks: inner.yml, loop: "{{ items.results | map(attribute='stdout') }}", loop_control: {loop_var: outer}}
    - block:
        - {name: doomed, shell: "{{ note }} doomed; exit 3"}
      rescue:
        - {name: rescue, shell: "{{ note }} rescue {{ ansible_failed_result.rc }}"}
      always:
        - {name: always, shell: "{{ note }} always"}
    - {name: excused, shell: "{{ note }} excused; exit 1", ignore_errors: true}
    - {name: file, copy: {content: "{{ derived }}", dest: "{{ playbook_dir }}/state/{{ inventory_hostname }}/file.txt"}}
"""
INNER = """
- {name: inner, shell: "{{ note }} inner-{{ outer }} {{ derived }}; echo {{ outer }}", register: inner}
- {name: reader, shell: "{{ note }} reader-{{ outer }} {{ inner.stdout }}", when: outer != 'b'}
"""
HOSTS = ["h1", "h2", "h3"]


class JournalTest(ProjectTest):
    def setUp(self):
        super().setUp()
        self.env["CALLSHEET_PYTHON"] = "none"
        self.runs = self.folder / ".local/state/callsheet/runs"

    def ran(self):
        return (self.folder / "ran").read_text().split()

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.003)


class Kills(JournalTest):
    def fresh(self):
        for folder in (self.folder / "state", self.runs):
            shutil.rmtree(folder, ignore_errors=True)
        for host in HOSTS:
            self.write(f"state/{host}/ran", "")

    def counts(self):
        logs = self.folder.glob("state/**/ran")
        return collections.Counter((log.parent.name, word) for log in logs for word in log.read_text().split())

    def files(self):
        return {str(path): path.read_text() for path in self.folder.glob("state/*/*.txt")}

    def in_flight(self):
        report = json.loads(self.command(PROGRAM, "report", "last", "--json")[0])
        return {(f"h{number}", it["task"]) for it in report["in_flight"] for number in expanded(it["hosts"])}

    def test_a_killed_run_resumes_to_the_same_end_and_repeats_no_finished_command(self):
        self.write("play.yml", LONG_PLAY)
        self.write("inner.yml", INNER)
        run = [PROGRAM, "playbook", "-i", ",".join(HOSTS), "-c", "local", "play.yml"]
        self.fresh()
        recap = self.command(*run)[0].split("PLAY RECAP")[1]
        files, counts = self.files(), self.counts()
        self.assertEqual(set(counts.values()), {1})
        chance = random.Random(1)
        for trial in range(6):
            self.fresh()
            doubtful, more = set(), []
            # The second kill hits a run that is itself a resume.
            for point in sorted(chance.sample(range(1, len(counts) - 3), 2)):
                process = self.start(*run, *more)
                self.wait_for(lambda: len(self.counts()) >= point or process.poll() is not None)  # noqa: B023
                time.sleep(chance.uniform(0, 0.03))
                process.send_signal(signal.SIGINT if trial == 0 else signal.SIGKILL)
                process.communicate()
                self.wait_for(lambda: '"running"' not in self.command(PROGRAM, "report", "--json")[0])
                named = self.in_flight()
                if named:
                    self.assertIn("was in flight", self.command(*run, "--resume", code=1)[1])
                doubtful, more = doubtful | named, ["--resume", "--rerun"]
            self.assertEqual(self.command(*run, *more)[0].split("PLAY RECAP")[1], recap)
            self.assertEqual((self.files(), set(self.counts())), (files, set(counts)))
            repeated = {(host, word.split("-")[0]) for (host, word), count in self.counts().items() if count > 1}
            self.assertLessEqual({("h1" if host == "state" else host, task) for host, task in repeated}, doubtful)

    def test_over_ssh_only_a_loops_unanswered_items_and_a_lost_task_are_in_doubt(self):
        self.fleet(1, 150)
        self.tasks(
            "{name: items, shell: 'echo {{ item }} >>ran; [ {{ item }} != b ] || [ -e go ] || sleep 60',"
            " loop: [a, b, c]}",
            "{name: cut, shell: 'echo cut >>ran; kill -9 $PPID'}",
            "shell: echo last >>ran",
        )
        run = [PROGRAM, "playbook", "-i", "fleet/hosts.ini", "play.yml"]
        process = self.start(*run)
        self.wait_for(lambda: "b" in self.on("node001", "cat ran || true"))
        self.wait_for(lambda: any('"end"' in spool.read_text() for spool in self.runs.glob("*.spool")))
        self.assertIn("is still running", self.command(*run, "--resume", code=1)[1])
        process.kill()
        process.communicate()
        self.on("node001", "touch go")
        self.command(*run, "--resume", "--rerun=items", code=4)
        self.assertIn('"cut" was in flight on node001', self.command(*run, "--resume", code=1)[1])
        self.command(*run, "--resume", "--assume-done")
        self.assertEqual(self.on("node001", "cat ran").split(), ["a", "b", "b", "c", "cut", "last"])


def expanded(hosts):
    spans = re.findall(r"(\d)(?:-(\d))?", hosts)
    return [number for first, last in spans for number in range(int(first), int(last or first) + 1)]


class Resume(JournalTest):
    def test_only_a_loops_failed_item_and_what_follows_run_again(self):
        self.tasks(
            "shell: echo before >>ran",
            "{block: [{shell: 'echo {{ item }} >>ran; [ {{ item }} != b ] || [ -e fixed ]', loop: [a, b, c]}],"
            " rescue: [{shell: echo rescue >>ran}, fail: ], always: [{shell: echo always >>ran}]}",
        )
        self.play(code=2)
        self.write("ran", "")
        self.write("fixed", "")
        self.play("--resume")
        self.assertEqual(self.ran(), ["b", "always"])

    def test_a_host_is_live_from_the_first_task_whose_arguments_or_file_changed(self):
        self.write("t.j2", "{{ content }}")
        self.tasks(
            "shell: echo 1 >>ran",
            "template: {src: t.j2, dest: ./out}",
            "shell: echo {{ word }} >>ran",
            "shell: echo 4 >>ran",
        )
        self.play("-e", "content=a word=x")
        self.assertIn("Replayed 4 results", self.play("-e", "content=a word=x", "--resume", "--stream")[1])
        self.play("-e", "content=a word=y", "--resume")
        self.assertIn('n1 ran live from "template"', self.play("-e", "content=b word=y", "--resume")[1])
        self.assertEqual((self.ran(), (self.folder / "out").read_text()), (["1", "x", "4", "y", "4", "y", "4"], "b"))

    def test_a_result_that_is_out_of_date_can_be_fetched_anew(self):
        self.tasks(
            "{name: look, stat: {path: ./fixed}, register: r}", "shell: echo x >>ran", "assert: {that: r.stat.exists}"
        )
        self.play(code=2)
        self.write("fixed", "")
        self.play("--resume", code=2)
        self.assertIn("did you mean `look`", self.play("--resume", "--rerun=lok", code=1)[1])
        self.play("--resume", "--rerun=look")
        self.assertEqual(self.ran(), ["x"])

    def test_a_host_that_catches_up_does_not_repeat_what_another_did_for_all(self):
        self.tasks(
            "shell: '[ {{ inventory_hostname }} = b ] || [ -e fixed ]'",
            "{shell: echo once | tee -a ran, run_once: true, register: r}",
            "shell: echo {{ inventory_hostname }}-{{ r.stdout }} >>ran",
        )
        run = [PROGRAM, "playbook", "-i", "a,b", "-c", "local", "play.yml"]
        self.command(*run, code=2)
        self.write("fixed", "")
        self.command(*run, "--resume")
        self.assertEqual(self.ran(), ["once", "b-once", "a-once"])

    def test_replayed_text_is_no_template_and_replayed_retries_do_not_wait(self):
        self.write("said", "{{ 6 * 7 }}")
        self.tasks(
            "{shell: 'echo try >>ran; cat said; [ $(wc -l <ran) = 2 ]', register: r,"
            " until: r.rc == 0, delay: '{{ pause }}'}",
            "debug: {msg: '{{ r.stdout }} after {{ r.attempts }}'}",
        )
        self.env["CALLSHEET_DIALECT"] = "classic"
        self.play("-e", "pause=0")
        self.assertIn("{{ 6 * 7 }} after 2", self.play("-e", "pause=9999", "--resume")[0])

    def test_secrets_are_not_stored_and_their_tasks_run_again_only_on_request(self):
        self.write("key", "vault-password")
        self.write("vault.yml", "long: correct-horse\nshort: hunter2")
        self.command(PROGRAM, "vault", "encrypt", "--vault-id", "key", "vault.yml")
        self.write("token", "fetched-token")
        self.tasks(
            "{name: fetch, shell: echo fetch >>ran; cat token, register: token, no_log: true}",
            "{name: write, copy: {content: '{{ long }}', dest: ./out}, register: written}",
            "shell: echo plain >>ran; true {{ short }} {{ token.stdout }}",
            "debug: {msg: '{{ long }}'}",
            "{name: 'as {{ short }}', shell: 'echo {{ long }} {{ short }} {{ token.stdout }}; [ -e fixed ]'}",
        )
        flags = ["--vault-id", "key", "-e", "@vault.yml", "--diff"]
        self.play(*flags, code=2)
        refusal = self.play(*flags, "--resume", code=1)[1]
        self.assertRegex(refusal, r'(?s)"fetch" ended on n1, but is secret.*"write" ended')
        self.write("fixed", "")
        self.play(*flags, "--resume", "--rerun=fetch", "--assume-done")
        self.assertEqual(self.ran(), ["fetch", "plain", "fetch"])
        stored = b"".join(path.read_bytes() for path in self.runs.iterdir())
        checksum = self.command("sha1sum", "out")[0][:40]
        for secret in ("correct-horse", "hunter2", "fetched-token", "vault-password", checksum):
            self.assertNotIn(secret.encode(), stored)
        self.assertIn(b"********", stored)
        self.assertIn("vault password", self.play("--resume", "--rerun", code=1)[1])


class Keeping(JournalTest):
    def setUp(self):
        super().setUp()
        self.tasks("shell: echo x >>ran")

    def test_it_is_private_and_pruned_and_runs_may_overlap(self):
        run = [PROGRAM, "playbook", "-i", "n1,", "-c", "local", "play.yml"]
        for process in [self.start(*run) for _ in range(4)]:
            self.assertEqual((process.communicate()[1], process.returncode), ("", 0))
        self.assertEqual([it["state"] for it in json.loads(self.command(PROGRAM, "report", "--json")[0])], ["ok"] * 4)
        self.play(CALLSHEET_JOURNAL_KEEP="2")
        modes = [path.stat().st_mode & 0o777 for path in (self.runs, *self.runs.iterdir())]
        self.assertEqual(modes, [0o700, 0o600, 0o600])

    def test_a_run_is_the_same_with_no_journal_or_with_a_damaged_or_locked_one(self):
        usual = self.play(CALLSHEET_JOURNAL="off")
        self.assertFalse(self.runs.exists())
        self.assertIn("there is no run", self.play("--resume", code=1)[1])
        self.assertEqual(self.play(HOME=str(self.folder / "play.yml")), usual)
        self.assertEqual(self.play(), usual)
        [stored] = self.runs.iterdir()
        locker = sqlite3.connect(stored)
        locker.execute("BEGIN EXCLUSIVE")
        self.assertEqual(self.play(), usual)
        locker.close()
        for path in self.runs.iterdir():
            path.write_bytes(b"damaged" * 1000)
        self.assertIn("cannot use the journal", self.play("--resume", code=1)[1])
        self.assertEqual(self.play(), usual)
        self.assertEqual(len(self.ran()), 5)

    def test_the_kept_sample_of_version_1_is_reported_and_resumed(self):
        sample = ROOT / "crates/journal/samples/version-1"
        shutil.copytree(sample, self.folder, dirs_exist_ok=True)
        self.env["CALLSHEET_JOURNAL_DIR"] = str(self.folder)
        killed, failed = json.loads(self.command(PROGRAM, "report", "--json")[0])
        self.assertEqual((killed["state"], failed["state"], failed["hosts"]), ("killed", "failed", 2))
        tasks = json.loads(self.command(PROGRAM, "report", failed["id"], "--json")[0])["tasks"]
        self.assertRegex(tasks[1]["results"][0]["failure"], "not yet")
        self.write("fixed", "")
        self.write("go", "")
        run = [PROGRAM, "playbook", "-i", "a,b", "-c", "local", "play.yml"]
        for stored, more, replayed in ((failed, [], 2), (killed, ["--rerun"], 4)):
            out, err = self.command(*run, f"--resume={stored['id']}", *more)
            self.assertIn(f"Replayed {replayed} results", err)
            self.assertIn("it said recorded", out)
