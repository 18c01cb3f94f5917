"""`--resume` after the controller, an agent or a connection was killed."""

import collections
import os
import random
import re
import shutil
import signal
import time

from journals import JournalTest
from projects import PROGRAM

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
        report = self.report("last")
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
                self.wait_for(lambda: self.report()[0]["state"] != "running")
                named = self.in_flight()
                if {task for _, task in named} - {"Gathering Facts", "file"}:
                    self.assertIn("was in flight", self.command(*run, "--resume", code=1)[1])
                doubtful, more = doubtful | named, ["--resume", "--rerun"]
                if self.report()[0]["state"] == "ok":
                    break
            else:
                self.assertEqual(self.command(*run, *more)[0].split("PLAY RECAP")[1], recap)
            self.assertEqual((self.files(), set(self.counts())), (files, set(counts)))
            repeated = {(host, word.split("-")[0]) for (host, word), count in self.counts().items() if count > 1}
            self.assertLessEqual({("h1" if host == "state" else host, task) for host, task in repeated}, doubtful)

    def test_over_ssh_an_item_that_may_not_have_started_is_not_passed_over_with_the_one_in_flight(self):
        self.fleet(1, 150)
        self.tasks(
            "{name: items, shell: 'echo {{ item }} >>ran; [ {{ item }} != b ] || sleep 60', loop: [a, b, c, d]}",
            "{name: cut, shell: 'echo cut >>ran; kill -9 $PPID'}",
            "shell: echo last >>ran",
        )
        run = [PROGRAM, "playbook", "-i", "fleet/hosts.ini", "play.yml"]
        process = self.start(*run)
        self.assertIn("(item=a)", next(line for line in process.stdout if "item" in line and "TASK" not in line))
        self.wait_for(lambda: "b" in self.on("node001", "cat ran"))
        self.assertIn("is still running", self.command(*run, "--resume", code=1)[1])
        process.terminate()
        process.communicate()
        self.assertIn('item 2 (b) of "items" was in flight on node001', self.command(*run, "--resume", code=1)[1])
        refusal = self.command(*run, "--resume", "--assume-done", code=1)[1]
        self.assertIn('items 3-4 (c, d) of "items" may or may not have started on node001', refusal)
        self.command(*run, "--resume", "--assume-done=items", "--assume-done=items[4]", "--rerun", code=4)
        self.assertIn('"cut" was in flight on node001', self.command(*run, "--resume", code=1)[1])
        self.command(*run, "--resume", "--assume-done")
        self.assertEqual(self.on("node001", "cat ran").split(), ["a", "b", "c", "cut", "last"])

    def test_a_change_whose_result_was_lost_still_notifies(self):
        self.write(
            "play.yml",
            """
            - hosts: all
              gather_facts: false
              handlers: [{name: restart, shell: echo restart >>ran}]
              tasks:
                - copy:
                    content: new
                    dest: "{{ playbook_dir }}/conf"
                    validate: sh -c 'touch checking; until [ -e go ]; do sleep 0.01; done' %s
                  notify: restart
                  register: written
                - {shell: echo reload >>ran, when: written is changed}
            """,
        )
        process = self.start_play()
        self.wait_for((self.folder / "checking").exists)
        process.send_signal(signal.SIGSTOP)
        self.write("go", "")
        self.wait_for((self.folder / "conf").exists)
        process.kill()
        process.communicate()
        self.play("--resume")
        self.assertEqual(self.ran(), ["reload", "restart"])

    def test_a_task_that_is_taken_as_done_is_not_judged_by_its_missing_output(self):
        self.tasks(
            "{shell: 'touch stalled; sleep 60', register: r, changed_when: r.stdout == 'x', until: r.rc == 0}",
            "{shell: echo after >>ran, when: r is changed}",
        )
        self.kill_at("stalled")
        self.play("--resume", "--assume-done")
        self.assertEqual(self.ran(), ["after"])

    def test_the_temporary_files_of_a_killed_run_are_removed(self):
        self.write("script", "#!/bin/sh\necho $0 >>scripts; [ -e scripted ] || { touch scripted; sleep 60; }", 0o755)
        for name in ("copy", "fetch"):
            (self.folder / name).mkdir()
        with open(self.folder / "big", "wb") as big:
            big.truncate(150_000_000)
        self.tasks(
            "{name: agent, shell: echo $PPID >agent}",
            "copy: {src: big, dest: '{{ playbook_dir }}/copy/big'}",
            "fetch: {src: '{{ playbook_dir }}/big', dest: fetch/big, flat: true}",
            "script: script",
        )
        more = []
        for pattern in ("copy/.callsheet*", "fetch/.callsheet*", "scripted"):
            process = self.start_play(*more)
            self.wait_for(lambda: any(self.folder.glob(pattern)))  # noqa: B023
            if pattern.startswith("fetch"):
                process.kill()
            else:
                os.kill(int((self.folder / "agent").read_text()), signal.SIGKILL)
            process.communicate()
            self.assertTrue(any(self.folder.glob(pattern)))
            more = ["--resume", "--rerun", "--rerun=agent"]
        abandoned = (self.folder / "scripts").read_text().strip()
        self.assertTrue(os.path.exists(abandoned))
        self.play(*more)
        self.assertEqual([os.listdir(self.folder / name) for name in ("copy", "fetch")], [["big"], ["big"]])
        self.assertFalse(os.path.exists(os.path.dirname(abandoned)))


def expanded(hosts):
    spans = re.findall(r"(\d)(?:-(\d))?", hosts)
    return [number for first, last in spans for number in range(int(first), int(last or first) + 1)]
