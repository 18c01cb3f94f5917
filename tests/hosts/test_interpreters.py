"""When Python starts, and what a warm interpreter sees."""

import time

from projects import ProjectTest

PROBE = """
    import importlib.util, os, subprocess, sys
    from ansible.module_utils.basic import AnsibleModule

    module = AnsibleModule({"daemon": {"type": "bool"}, "crash": {"type": "bool"}})
    if module.params["daemon"]:
        subprocess.Popen("for n in $(seq 300); do echo noise >&2; sleep 0.01; done", shell=True)
    if module.params["crash"]:
        os.write(2, b"caf\\xe9")
        sys.exit(3)
    module.exit_json(version="%d.%d" % sys.version_info[:2], fresh=bool(importlib.util.find_spec("fresh")))
"""
PARTS = """
    from ansible.module_utils import own
    from ansible.module_utils.basic import AnsibleModule
    from ansible_collections.lab.needed.plugins.module_utils import part

    try:
        from ansible_collections.lab.optional.plugins.module_utils.part import N
    except ImportError:
        N = 0
    AnsibleModule({}).exit_json(found="%d%d%d" % (own.N, part.N, N))
"""


class Interpreters(ProjectTest):
    def test_a_module_that_is_not_reached_starts_no_python(self):
        python = self.write("python", "#!/bin/sh\ntouch started\n", 0o755)
        self.write("library/mine.py", PROBE)
        self.tasks(
            "{mine: {}, when: false}",
            "{block: [mine: {}], when: false}",
            "{mine: {}, tags: never}",
            "{mine: {}, loop: '{{ range(0) | list }}'}",
            "{mine: {}, loop: '{{ extras }}', vars: {extras: []}}",
            "{block: [command: id], rescue: [mine: {}]}",
            "meta: end_play",
            "mine: {}",
        )
        self.play(CALLSHEET_PYTHON=str(python))
        self.assertFalse((self.folder / "started").exists())

    def test_python_starts_before_the_task_that_will_need_it(self):
        python = self.write("python", f'#!/bin/sh\ntouch started\nexec {self.env["CALLSHEET_PYTHON"]} "$@"\n', 0o755)
        self.write("library/mine.py", PROBE)
        self.tasks("wait_for: {path: '{{ playbook_dir }}/started'}", "mine: {}")
        self.assertIn("ok=2", self.play(CALLSHEET_PYTHON=str(python))[0])

    def test_a_warm_interpreter_behaves_as_a_new_one(self):
        self.write("library/probe.py", PROBE)
        site = "{{ lookup('env', 'HOME') }}/.local/lib/python{{ first.version }}/site-packages"
        self.tasks(
            "{probe: {daemon: true}, register: first}",
            f'file: {{path: "{site}", state: directory}}',
            f'copy: {{content: "", dest: "{site}/fresh.py"}}',
            "{probe: {}, register: installed}",
            "file: {path: ~/.cache/callsheet, state: absent}",
            "{probe: {}, register: swept}",
            "{probe: {crash: true}, register: crashed, ignore_errors: true}",
            "assert: {that: [not first.fresh, installed.fresh, swept.fresh, crashed.rc == 3]}",
            "debug: {var: crashed.module_stderr}",
        )
        self.assertIn(r'"crashed.module_stderr": "caf\xe9"', self.play()[0])

    def test_a_packed_module_is_kept_until_a_source_changes(self):
        self.write(
            "spy/sitecustomize.py", "import sys; sys.prefix != sys.base_prefix and open('started', 'a').write('x')"
        )
        collection = "collections/ansible_collections/lab/{}/plugins/module_utils/part.py"
        self.write("library/parts.py", PARTS)
        self.write("module_utils/own.py", "N = 1")
        self.write(collection.format("needed"), "N = 2")
        self.tasks("{parts: {}, register: r}", "debug: {msg: 'parts {{ r.found }}'}")

        def parts_and_starts():
            (self.folder / "started").write_text("")
            out, _ = self.play(PYTHONPATH=str(self.folder / "spy"))
            return out.partition('"parts ')[2][:3], (self.folder / "started").read_text()

        for name, text, found in [
            ("module_utils/own.py", "N = 3", "320"),
            (collection.format("needed"), "N = 4", "340"),
            (collection.format("optional"), "N = 5", "345"),
        ]:
            # Nothing is kept that is made from files which have only just changed.
            time.sleep(3.1)
            before, _ = parts_and_starts()
            self.assertEqual(parts_and_starts(), (before, ""))
            self.write(name, text)
            self.assertEqual(parts_and_starts(), (found, "x"))
