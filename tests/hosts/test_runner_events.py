"""ansible-runner's events, which AWX shows, field by field beside those of real Ansible."""

import json

from projects import PEERS, PROGRAM, ProjectTest

PLAYBOOK = """
- name: first
  hosts: all
  gather_facts: false
  roles: [web]
  tasks:
    - {name: say, debug: {msg: hello}}
    - {name: write, copy: {content: "new\\n", dest: "{{ playbook_dir }}/out", mode: "0644"}, diff: true, notify: tell}
    - {name: each, ping: {data: "{{ item }}"}, loop: [a, b], when: item == 'a'}
    - {name: labelled, debug: {var: it}, loop: [1], loop_control: {loop_var: it, label: one}}
    - {name: with, lineinfile: {path: "{{ playbook_dir }}/out", line: "{{ item }}"}, with_items: [x], diff: true}
    - {name: hidden, ping: {data: secret}, no_log: true}
    - {name: skipped, ping: {}, when: false}
    - {name: fact, set_fact: {a: 1}}
    - {name: elsewhere, ping: {}, delegate_to: localhost}
    - {name: broken, fail: {msg: "no"}, ignore_errors: true}
    - {name: broken item, fail: {msg: "no"}, loop: [1], ignore_errors: true}
    - {name: again, ping: {}, register: it, until: it.attempts == 2, retries: 2, delay: 1}
    - {name: more, include_tasks: more.yml}
  handlers:
    - {name: tell, debug: {msg: told}}
"""
# These differ between any two runs.
VARYING = {"uuid", "playbook_uuid", "play_uuid", "task_uuid", "start", "end", "duration", "src"}
# As docs/reference/differences.md lists: `copy` reports the task's arguments, and not those of its inner module; an
# option of newer versions shows with its default; and `debug` does not repeat the name of its loop's variable.
LISTED = {"write": "invocation", "with": "encoding", "labelled": "ansible_loop_var"}


def comparable(value, left_out):
    if isinstance(value, list):
        return [comparable(item, left_out) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: "varies" if key in VARYING else comparable(it, left_out) for key, it in value.items() if key != left_out
    }


class RunnerEvents(ProjectTest):
    def events(self, programs, dialect):
        self.command("rm", "-rf", "job/artifacts", "job/project/out")
        settings = {"PATH": f"{programs}:{self.env['PATH']}", "CALLSHEET_DIALECT": dialect}
        self.command(PEERS / "tools/bin/ansible-runner", "run", "job", "-p", "play.yml", **settings)
        events = [json.loads(file.read_text()) for file in self.folder.glob("job/artifacts/*/job_events/*.json")]
        events.sort(key=lambda event: event["counter"])
        found = [(it["event"], it["event_data"]) for it in events if it["event"].startswith(("runner", "playbook"))]
        return [(kind, comparable(data, LISTED.get(data.get("task")))) for kind, data in found]

    def test_each_field_is_ansibles(self):
        self.command(PROGRAM, "link", "bin")
        self.write(
            "job/inventory/hosts", "h ansible_connection=local\n[all:vars]\nansible_python_interpreter=/usr/bin/python3"
        )
        self.write("job/project/play.yml", PLAYBOOK)
        self.write("job/project/more.yml", "- {name: included, ping: {}}")
        self.write("job/project/roles/web/tasks/main.yml", "- {name: in a role, ping: {}}")
        for dialect in ("classic", "modern"):
            theirs, ours = self.events(PEERS / dialect / "bin", dialect), self.events(self.folder / "bin", dialect)
            self.assertIn("runner_on_file_diff", dict(theirs))
            for mine, expected in zip(ours, theirs, strict=True):
                with self.subTest(dialect=dialect, event=expected[0], task=expected[1].get("task")):
                    self.assertEqual(mine, expected)
