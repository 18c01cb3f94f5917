"""Where Ansible fits: its names, its callbacks, ansible-runner and Galaxy."""

import json
from xml.etree import ElementTree

from projects import PEERS, PROGRAM, ProjectTest

TASKS = (
    "{name: quiet <one>, debug: {msg: hello}}",
    "{name: skipped, debug: {}, when: false}",
    "{name: broken, fail: {msg: no & never}}",
)


class Names(ProjectTest):
    def test_links_are_made_and_undone(self):
        self.command(PROGRAM, "link", "bin")
        self.assertTrue(self.command("bin/ansible-playbook", "--version")[0].startswith("ansible-playbook [core 2.21"))
        self.command(PROGRAM, "link", "bin", "--undo")
        self.assertEqual(list((self.folder / "bin").iterdir()), [])

    def test_a_real_ansible_is_never_touched(self):
        real = self.write("bin/ansible-vault", "real")
        self.assertIn("nothing was changed", self.command(PROGRAM, "link", "bin", code=1)[1])
        self.command(PROGRAM, "link", "bin", "--undo")
        self.assertEqual([(path, path.read_text()) for path in real.parent.iterdir()], [(real, "real")])

    def test_config_dump_shows_galaxy_servers_as_ansible_does(self):
        self.write(
            "ansible.cfg",
            """
            [galaxy]
            server_list = hub, spare
            [galaxy_server.hub]
            url = https://hub.example/api/
            validate_certs = no
            timeout = 7
            """,
        )
        for dialect in ("classic", "modern"):
            env = {"CALLSHEET_DIALECT": dialect, "ANSIBLE_GALAXY_SERVER_SPARE_USERNAME": "ops"}
            for words in (["dump"], ["dump", "--only-changed"], ["dump", "--format", "json"]):
                theirs = self.command(PEERS / dialect / "bin/ansible-config", *words, **env)[0]
                ours = self.command(PROGRAM, "config", *words, **env)[0]
                with self.subTest(dialect=dialect, words=words):
                    if "json" in words:
                        self.assertEqual(json.loads(ours)[-1], json.loads(theirs)[-1])
                    else:
                        self.assertEqual(*(text.split("GALAXY_SERVERS:")[1].split() for text in (ours, theirs)))

    def test_galaxy_lists_as_ansible_does_and_hands_the_rest_over(self):
        self.write(".ansible/roles/web/meta/main.yml", "galaxy_info: {}")
        self.write(
            ".ansible/collections/ansible_collections/lab/tools/galaxy.yml",
            "{namespace: lab, name: tools, version: 1.2.3, readme: x, authors: [x]}",
        )
        self.env["CALLSHEET_PYTHON"] = str(PEERS / "classic/bin/python")
        for words in (["role", "list"], ["collection", "list"]):
            theirs = self.command(PEERS / "classic/bin/ansible-galaxy", *words)[0]
            self.assertEqual(sorted(self.command(PROGRAM, "galaxy", *words)[0].split()), sorted(theirs.split()))
        self.command(PROGRAM, "galaxy", "role", "init", "made")
        self.assertTrue((self.folder / "made/tasks/main.yml").exists())
        self.assertIn(
            "pipx install", self.command(PROGRAM, "galaxy", "install", "x", code=1, CALLSHEET_PYTHON="none")[1]
        )

    def test_doctor_says_what_would_stop_a_run(self):
        self.fleet(1, 128, "--no-python")
        self.write("closed.ini", "closed ansible_host=127.128.0.1 ansible_port=1")
        found = json.loads(
            self.command(PROGRAM, "doctor", "--json", "-i", "fleet/hosts.ini", "-i", "closed.ini", "all", code=2)[0]
        )
        self.assertEqual((found["dialect"], found["hosts"]["node001"]), ("modern", {"user": "root"}))
        self.assertRegex(found["hosts"]["closed"]["problem"], "^unreachable: .*refused")

    def test_manuals(self):
        self.command(PROGRAM, "manuals", "share")
        self.assertIn("start\\-at\\-task", (self.folder / "share/man/man1/callsheet-playbook.1").read_text())
        self.command("bash", "-n", "share/bash-completion/completions/callsheet")


class Callbacks(ProjectTest):
    def test_json_has_the_shape_of_ansibles(self):
        self.tasks(*TASKS)

        def outline(*program):
            command = [*program, "-i", "n1,", "-c", "local", "play.yml"]
            document = json.loads(self.command(*command, code=2, ANSIBLE_STDOUT_CALLBACK="ansible.posix.json")[0])
            keys = ("msg", "failed", "skipped", "action")
            tasks = [
                (sorted(task["task"]), task["task"]["name"], [task["hosts"]["n1"].get(key) for key in keys])
                for task in document["plays"][0]["tasks"]
            ]
            return sorted(document), document["stats"], tasks

        self.assertEqual(outline(PROGRAM, "playbook"), outline(PEERS / "classic/bin/ansible-playbook"))

    def test_timing_and_junit_cost_no_python(self):
        self.tasks(*TASKS)
        settings = {"ANSIBLE_CALLBACKS_ENABLED": "timer,ansible.posix.profile_tasks,junit", "JUNIT_OUTPUT_DIR": "junit"}
        out, _ = self.play(code=2, CALLSHEET_PYTHON="none", **settings)
        self.assertRegex(out, r"(?s)Playbook run took 0 days.*TASKS RECAP.*\nbroken -+ \d+\.\d\ds")
        cases = ElementTree.parse(next((self.folder / "junit").iterdir())).iter("testcase")
        expected = [("[n1] all: quiet <one> msg=hello", "system-out"), ("[n1] all: skipped", "skipped")]
        self.assertEqual(
            [(case.get("name"), case[0].tag) for case in cases],
            [*expected, ("[n1] all: broken msg=no & never", "failure")],
        )

    def test_the_event_stream(self):
        self.tasks(*TASKS, "{debug: {msg: hidden}, no_log: true}")
        self.play("--start-at-task", "skipped", code=2, CALLSHEET_EVENTS="events")
        events = [json.loads(line) for line in (self.folder / "events").read_text().splitlines()]
        self.assertEqual({event["version"] for event in events}, {1})
        ended = [
            (event["task"]["name"], event["host"], event["status"]) for event in events if event["event"] == "finished"
        ]
        self.assertEqual(ended, [("skipped", "n1", "skipped"), ("broken", "n1", "failed")])
        self.assertEqual((events[0]["event"], events[-1]["hosts"]["n1"]["failures"]), ("playbook_started", 1))


class Runner(ProjectTest):
    def test_slices_run_side_by_side(self):
        self.fleet(4, 128)
        self.command(PROGRAM, "link", "bin")
        head, *hosts = (self.folder / "fleet/hosts.ini").read_text().splitlines(True)
        runner, pipelines = PEERS / "tools/bin/ansible-runner", []
        for n in range(2):
            self.write(f"job{n}/inventory/hosts", "".join([head, *hosts[n:4:2], *hosts[4:]]))
            self.write(
                f"job{n}/project/play.yml",
                "- {hosts: all, tasks: [copy: {content: '{{ groups.all | join(\" \") }}', dest: /etc/slice}]}",
            )
            far = f"{runner} worker --private-data-dir far{n}"
            line = f"mkdir far{n} home{n}; {runner} transmit job{n} -p play.yml | {far} | {runner} process home{n}"
            pipelines.append(
                self.start("sh", "-c", line, PATH=f"{self.folder}/bin:{self.env['PATH']}", CALLSHEET_PYTHON="none")
            )
        for n, pipeline in enumerate(pipelines):
            pipeline.communicate(timeout=300)
            events = [json.loads(file.read_text()) for file in self.folder.glob(f"home{n}/**/job_events/*.json")]
            (stats,) = (event["event_data"] for event in events if event["event"] == "playbook_on_stats")
            self.assertEqual(stats["changed"], {f"node00{n + 1}": 1, f"node00{n + 3}": 1})
        self.assertEqual(self.on("node004", "cat /etc/slice"), "node002 node004")
