"""What the bridge to Python promises beyond Ansible's recordings."""

import json
import os
from pathlib import Path

from projects import LOCAL, PEERS, PROGRAM, ProjectTest
from scenarios import ROOT

FILTERS = """
    import os, time

    class FilterModule:
        def filters(self):
            return {
                "dies": lambda _: os._exit(3),
                "hangs": lambda _: time.sleep(600),
                "raises": lambda _: 1 / 0,
                "prints": lambda value: print("ok: [forged]") or value,
                "racks": lambda hostvars: [hostvars[name]["rack"] for name in hostvars],
            }
"""
MODULE = """
    #!/usr/bin/env python3
    import sys
    from ansible.module_utils.basic import AnsibleModule
    AnsibleModule({}).exit_json(major=sys.version_info[0])
"""


class Bridge(ProjectTest):
    def test_a_run_that_needs_no_python_never_starts_it(self):
        python = self.write("python", "#!/bin/sh\ntouch started\n", 0o755)
        self.write("filter_plugins/mine.py", FILTERS)
        self.write("library/mine.py", MODULE)
        self.tasks("debug: {msg: \"{{ 'a' | upper }}\"}", "{mine: {}, when: false}", "command: id")
        self.play(CALLSHEET_PYTHON=str(python))
        self.assertFalse((self.folder / "started").exists())

    def test_without_python_the_task_and_the_remedy_are_named(self):
        self.write("library/mine.py", MODULE)
        self.tasks("{name: needy, mine: {}}")
        _, err = self.play(code=2, CALLSHEET_PYTHON="none")
        for part in ("the module `mine`", 'in task "needy" (play.yml:4)', "pip install ansible-core"):
            self.assertIn(part, err)

    def test_a_module_in_another_language_needs_no_python(self):
        self.write("library/answer.sh", "#!/bin/sh\n# WANT_JSON\necho '{\"n\": 42}'\n")
        self.tasks("{answer: {}, register: r}", "assert: {that: r.n == 42}")
        self.play(CALLSHEET_PYTHON="none")

    def test_debug_shows_no_secret_that_a_module_leaves_to_the_controller(self):
        # As modules of ansible-core 2.22 answer.
        answer = {"long": "a open-sesame b", "short": "a pw1 b", "_ansible_new_secrets": ["open-sesame", "pw1"]}
        self.write("library/answer.sh", f"#!/bin/sh\n# WANT_JSON\necho '{json.dumps(answer)}'\n")
        self.tasks(
            "{answer: {}, register: r}",
            "assert: {that: r.long | length == 15}",
            "debug: {var: r}",
            "{debug: {msg: 'is {{ item }}'}, loop: ['{{ r.long }}', '{{ r.short }}']}",
        )
        out, _ = self.play("-v")
        self.assertIn('"long": "a ******** b"', out)
        self.assertNotRegex(out, "sesame|pw1")

    def test_a_module_that_starts_with_env_runs(self):
        self.write("library/mine.py", MODULE)
        self.tasks("{mine: {}, register: r}", "assert: {that: r.major == 3}")
        self.assertIn("Not native, and so slower: mine", self.play()[1])

    def test_a_plugins_change_that_cannot_take_effect_stops_the_run(self):
        callback = """
            import os
            from ansible.plugins.callback import CallbackBase

            class CallbackModule(CallbackBase):
                CALLBACK_VERSION, CALLBACK_NAME = 2.0, "meddle"

                def v2_playbook_on_%s(self, it, **options):
                    %s
        """
        self.tasks("copy: {content: x, dest: ran}")
        for event, change, words in [
            ("play_start", "it.check_mode = True", "`check_mode` of the play"),
            ("task_start", "it.no_log = True", "`no_log` of the task"),
            ("task_start", "it.args['dest'] = 'other'", "`args` of the task"),
            ("start", "os.environ['TOKEN'] = 'x'", "TOKEN in the environment"),
            ("play_start", "del it.get_variable_manager()._inventory.hosts['n1']", "removed the host n1"),
            ("play_start", "os._exit(0)", "has died"),
        ]:
            self.write("callback_plugins/meddle.py", callback % (event, change))
            self.assertIn(words, self.play(code=1, PYTHONDONTWRITEBYTECODE="1")[1])
            self.assertFalse((self.folder / "ran").exists(), change)

    def test_an_inventory_that_python_would_have_changed_stops_the_run(self):
        plugin = """
            from ansible.plugins.inventory import BaseInventoryPlugin

            class InventoryModule(BaseInventoryPlugin):
                def parse(self, inventory, loader, path, cache=True):
                    inventory.remove_host(inventory.hosts["n1"])
        """
        self.write("inventory_plugins/pruning.py", plugin)
        self.tasks("ping:")
        for source, python, words in [
            ("plugin: pruning", {}, "removed the host n1"),
            ("plugin: pruning", {"CALLSHEET_PYTHON": "/bin/false"}, "could not load it"),
            ("{plugin: constructed, groups: {a: 1 | my.own.filter}}", {"CALLSHEET_PYTHON": "none"}, "needs Python"),
        ]:
            self.write("second.yml", source)
            _, err = self.play("-i", "second.yml", code=1, ANSIBLE_INVENTORY_PLUGINS="inventory_plugins", **python)
            self.assertIn(words, err)

    def test_doctor_tries_the_bridge(self):
        self.assertIn("work, with ansible-core 2.", self.command(PROGRAM, "doctor")[0])
        self.write("old/ansible/__init__.py", "")
        self.write("old/ansible/release.py", "__version__ = '2.13.1'")
        self.assertRegex(self.command(PROGRAM, "doctor", PYTHONPATH="old")[0], "can't run: .* needs 2.14 or later")

    def test_a_module_that_a_task_rewrites_is_read_again(self):
        self.write("library/answer.sh", "#!/bin/sh\n# WANT_JSON\necho '{\"n\": 1}'\n")
        rewrite = "replace: {path: library/answer.sh, regexp: '1', replace: '2'}"
        self.tasks("answer: {}", rewrite, "{answer: {}, register: r}", "assert: {that: r.n == 2}")
        self.play(CALLSHEET_PYTHON="none")

    def test_a_module_takes_and_gives_any_bytes_but_not_endless_output(self):
        module = """
            import json, sys
            from ansible.module_utils.basic import AnsibleModule
            # In a list, since AnsibleModule fails to log plain text that holds such a byte.
            (text,) = AnsibleModule({"text": {"type": "list"}}).params["text"]
            while text == "flood":
                sys.stdout.write("x" * 4096)
            print(json.dumps({"code": ord(text), "text": text}))
        """
        self.write("library/echo.py", module)
        self.tasks(
            "{command: printf '\\377', register: byte}",
            "{echo: {text: ['{{ byte.stdout }}']}, register: r}",
            "assert: {that: [r.code == 56575, r.text == byte.stdout]}",
            "{echo: {text: flood}, register: r, failed_when: \"'CALLSHEET_MAX_REPLY_MB' not in r.msg\"}",
        )
        self.play(CALLSHEET_MAX_REPLY_MB="1")

    def test_python_has_cleaned_up_when_the_run_ends(self):
        self.write("library/mine.py", MODULE)
        self.tasks("mine: {}")
        (self.folder / "tmp").mkdir()
        # Not read to its end, since output stays open for as long as any Python process lives.
        with self.start(PROGRAM, "playbook", *LOCAL, "play.yml", TMPDIR=str(self.folder / "tmp")) as process:
            self.assertEqual(process.wait(timeout=300), 0)
            left = [*self.folder.glob("tmp/callsheet-python-*"), *self.folder.glob(".ansible/tmp/ansible-local-*")]
        self.assertEqual(left, [])

    def test_a_faulty_plugin_fails_its_own_task(self):
        self.write("filter_plugins/mine.py", FILTERS)
        faults = [
            f'{{block: [debug: {{msg: "{{{{ 1 | {name} }}}}"}}], rescue: [meta: noop]}}'
            for name in ("dies", "hangs", "raises")
        ]
        self.tasks(*faults, 'debug: {msg: "{{ 7 | prints }}"}')
        out, err = self.play(CALLSHEET_PLUGIN_TIMEOUT="8")
        self.assertRegex(out, r'(?s)"msg": 7.*ok=1 .*rescued=3')
        self.assertNotIn("forged", out)
        for part in ("has died", "did not finish in time", "ZeroDivisionError", "filter_plugins/mine.py"):
            self.assertIn(part, err)

    def test_a_filter_given_hostvars_renders_only_what_it_reads(self):
        self.write("filter_plugins/mine.py", FILTERS)
        self.write("group_vars/all.yml", "rack: r{{ 1 + 1 }}\ncostly: \"{{ lookup('pipe', 'touch rendered') }}\"")
        self.tasks("assert: {that: \"hostvars | racks == ['r2']\"}")
        self.play()
        self.assertFalse((self.folder / "rendered").exists())

    def test_a_removed_name_runs_its_successor(self):
        self.write("library/pool_info.py", MODULE)
        self.tasks("{pool_facts: {}, register: r}", "pool_facts: {}", "assert: {that: r.major == 3}")
        self.assertEqual(self.play()[1].count("its successor `pool_info`"), 1)

    def test_an_option_that_is_not_native_goes_to_python(self):
        self.write("note.j2", "price: €5\n")
        self.tasks("template: {src: note.j2, dest: ./note, output_encoding: cp1252}")
        self.play()
        self.assertEqual((self.folder / "note").read_bytes(), b"price: \x805\n")

    def test_an_item_that_goes_to_python_runs_once_and_in_its_turn(self):
        self.fleet(1, 127)
        self.write("note.j2", "€\n")
        self.tasks(
            "{template: {src: note.j2, dest: /srv/note, output_encoding: '{{ item }}'}, loop: [utf-8, cp1252]}",
            "{shell: wc -c </srv/note, register: r}",
            "assert: {that: r.stdout == '2'}",
        )
        out, _ = self.command(PROGRAM, "playbook", "-i", "fleet/hosts.ini", "play.yml")
        self.assertRegex(out, r"(?s)changed: .node001. => .item=utf-8.*changed: .node001. => .item=cp1252")

    def test_a_loops_items_share_a_plugins_connection(self):
        self.write(
            "connection_plugins/counted.py",
            """
            from ansible.plugins.connection.local import DOCUMENTATION, Connection as Local

            def note(word):
                with open("log", "a") as log:
                    print(word, file=log)

            class Connection(Local):
                transport = "counted"

                def _connect(self):
                    if not self._connected:
                        note("open")
                    return super()._connect()

                def close(self):
                    if self._connected:
                        note("close")
                    super().close()
            """,
        )
        self.tasks(*['{raw: "echo {{ item }} >> $HOME/log", connection: counted, loop: [a, b]}'] * 2)
        log = self.folder / "log"
        for dialect in ("classic", "modern"):
            self.command(PEERS / dialect / "bin/ansible-playbook", "-i", "n1,", "play.yml")
            theirs = log.read_text().split()
            log.unlink()
            self.command(
                PROGRAM, "playbook", "-i", "n1,", "play.yml", CALLSHEET_PYTHON=str(PEERS / dialect / "bin/python")
            )
            self.assertEqual(log.read_text().split(), theirs)
            self.assertEqual(theirs, ["open", "a", "b", "close"] * 2)
            log.unlink()

    def test_cache_connection_and_become_plugins(self):
        self.write(
            "connection_plugins/near.py",
            """
            from ansible.plugins.connection.local import DOCUMENTATION, Connection as Local

            class Connection(Local):
                transport = "near"

                def exec_command(self, cmd, in_data=None, sudoable=True):
                    return super().exec_command("export WAY=near; " + cmd, in_data, sudoable)
            """,
        )
        self.write(
            "become_plugins/marked.py",
            """
            from ansible.plugins.become.sudo import DOCUMENTATION
            from ansible.plugins.become import BecomeBase

            class BecomeModule(BecomeBase):
                name = "marked"

                def build_become_command(self, cmd, shell):
                    super().build_become_command(cmd, shell)
                    return "AS=marked " + self._build_success_command(cmd, shell)
            """,
        )
        self.tasks(
            "{shell: echo $WAY $AS, connection: near, become: true, become_method: marked, "
            "become_user: nobody, register: r}",
            'set_fact: {seen: "{{ r.stdout }}", cacheable: true}',
        )
        cache = {"ANSIBLE_CACHE_PLUGIN": "community.general.yaml", "ANSIBLE_CACHE_PLUGIN_CONNECTION": "cache"}
        cache |= {"CALLSHEET_PYTHON": str(PEERS / "classic/bin/python"), "ANSIBLE_PIPELINING": "true"}
        self.play(**cache)
        self.assertEqual((self.folder / "cache/n1").read_text(), "seen: near marked\n")
        self.tasks("assert: {that: seen == 'near marked'}")
        self.play(**cache)


class Examples(ProjectTest):
    def test_an_image_is_built_once_for_each_architecture(self):
        self.fleet(4, 127, "--i686", "node003", "node004")
        self.write("roles.ini", "[builders]\nnode00[1:3]\n[masters]\nnode002\nnode004\n")
        command = [PROGRAM, "playbook", "-i", "fleet/hosts.ini", "-i", "roles.ini", "-e", f"store={self.folder}/store"]
        command.append(ROOT / "examples/image-spread/site.yml")
        self.command(*command)
        built = [self.on(f"node00{n}", "ls /srv/build 2>/dev/null | wc -l") for n in (1, 2, 3)]
        self.assertEqual(built, ["2\n", "0\n", "2\n"])
        spread = [self.on(host, "cat /srv/images/architecture") for host in ("node002", "node004")]
        self.assertEqual(spread, [os.uname().machine + "\n", "i686\n"])
        self.assertNotIn("changed:", self.command(*command)[0])

    def test_the_pool_is_used_once_it_is_full(self):
        self.fleet(2, 127)

        def pool(*states):
            machines = [
                {"name": f"m{n}", "state": state, "address": f"127.127.0.{n}", "port": 2222}
                for n, state in enumerate(states, 1)
            ]
            self.write("draft", json.dumps({"capacity": 2, "machines": machines})).replace(self.folder / "pool.json")

        pool("running", "pending")
        login = [
            "-u",
            "root",
            "--private-key",
            "fleet/key",
            "--ssh-common-args",
            f"-o UserKnownHostsFile={self.folder}/fleet/known_hosts",
        ]
        run = self.start(
            PROGRAM,
            "playbook",
            *login,
            "-e",
            f"pool_file={self.folder}/pool.json",
            Path(ROOT, "examples/cloud-capacity/site.yml"),
        )
        self.assertTrue(any("RETRYING" in line for line in run.stdout))
        pool("running", "running")
        self.assertEqual((run.communicate(timeout=300)[0].count("failed=0"), run.returncode), (3, 0))
        self.assertEqual(self.on("node002", "cat /etc/pool"), "m1 m2\n")
