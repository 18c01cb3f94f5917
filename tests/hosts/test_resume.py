"""`--resume`: what is replayed, what runs again, and what is asked."""

import re

from journals import GATE, STALL, JournalTest

GATE_FOR_B = "{name: gate, command: 'test -e fixed -o {{ inventory_hostname }} = a'}"
FORMAT = "{name: format, shell: 'echo {{ inventory_hostname }} >>ran'}"


class Replaying(JournalTest):
    def test_only_a_loops_failed_item_and_what_follows_run_again(self):
        self.tasks(
            "shell: echo before >>ran",
            "{shell: 'echo {{ item }} >>ran; [ {{ item }} != b ] || [ -e fixed ]', loop: [a, b, c]}",
            "shell: echo after >>ran",
        )
        self.play(code=2)
        self.fix()
        self.assertIn("Replayed 3 results", self.play("--resume", "--stream")[1])
        self.assertEqual(self.ran(), ["before", "a", "b", "c", "b", "after"])

    def test_a_result_that_is_out_of_date_can_be_fetched_anew(self):
        self.tasks(
            "{name: look, stat: {path: ./fixed}, register: r}", "shell: echo x >>ran", "assert: {that: r.stat.exists}"
        )
        self.play(code=2)
        self.fix()
        self.play("--resume", code=2)
        self.assertIn("did you mean `look`", self.play("--resume", "--rerun=lok", code=1)[1])
        self.play("--resume", "--rerun=look")
        self.assertEqual(self.ran(), ["x"])

    def test_a_host_that_catches_up_does_not_repeat_what_another_did_for_all(self):
        self.tasks(
            "shell: '[ {{ inventory_hostname }} = b ] || [ -e fixed ]'",
            "{shell: 'echo once | tee -a ran; : {{ inventory_hostname }} {{ now() }}', run_once: true, register: r}",
            "shell: echo {{ inventory_hostname }}-{{ r.stdout }} >>ran",
        )
        self.on_two(code=2)
        self.fix()
        self.on_two("--resume")
        self.assertEqual(self.ran(), ["once", "b-once", "a-once"])

    def test_each_batch_and_each_free_host_keeps_its_own_run_once(self):
        for keyword in ("serial: 1", "strategy: free"):
            self.tasks(
                "{name: gate, command: 'test -e fixed -o {{ inventory_hostname }} = a'}",
                "{shell: 'echo {{ inventory_hostname }} >>ran', run_once: true}",
            )
            self.edit("  tasks:", f"  {keyword}\n  tasks:")
            (self.folder / "fixed").unlink(missing_ok=True)
            self.write("ran", "")
            self.on_two(code=2)
            self.fix()
            self.on_two("--resume")
            self.assertEqual(self.ran(), ["a", "b"])

    def test_replayed_text_is_no_template_and_replayed_retries_do_not_wait(self):
        self.write("said", "{{ 6 * 7 }}")
        self.tasks(
            "{shell: 'echo try >>ran; cat said; [ $(wc -l <ran) = 2 ]', register: r,"
            " until: r.rc == 0, delay: '{{ pause }}'}",
            GATE,
            "debug: {msg: '{{ r.stdout }} after {{ r.attempts }}'}",
        )
        self.env["CALLSHEET_DIALECT"] = "classic"
        self.play("-e", "pause=0", code=2)
        self.fix()
        self.assertIn("{{ 6 * 7 }} after 2", self.play("-e", "pause=9999", "--resume")[0])

    def test_bytes_that_are_not_utf_8_are_replayed(self):
        key = b"\xff\x00\xf4\x8f\xbe\x80 \xc3\xa9\x80"
        (self.folder / "key").write_bytes(key)
        self.tasks("{shell: cat key; rm key, register: r}", GATE, "copy: {content: '{{ r.stdout }}', dest: ./out}")
        self.play("--dialect=classic", code=2)
        self.fix()
        self.play("--dialect=classic", "--resume")
        self.assertEqual((self.folder / "out").read_bytes(), key)

    def test_the_clock_and_chance_come_out_as_they_did(self):
        values = [
            "now().isoformat()",
            "'%s%f' | strftime",
            "1000000000 | random",
            "range(20) | shuffle | join",
            "lookup('password', '/dev/null', chars='ascii_letters')",
            "lookup('random_choice', *range(1000))",
            "'x' | password_hash('sha256', rounds=1000) | hash",
        ]
        words = " ".join(f"{{{{ {value} }}}}" for value in values)
        self.tasks(
            f'shell: "echo {words} >>ran"',
            'set_fact: {drawn: "' + words + '"}',
            "shell: echo {{ drawn }} >>ran",
            GATE_FOR_B,
        )
        self.on_two(code=2)
        first = self.ran()
        self.assertEqual(len(set(first[2::7])), 4)
        self.edit("  tasks:\n", "  tasks:\n  - debug: {msg: '{{ now() }} {{ 9 | random }}'}\n")
        self.on_two("--resume", code=2)
        self.fix()
        self.on_two("--resume")
        self.assertEqual(self.ran(), first)
        self.on_two()
        self.assertEqual(len(set(self.ran()[2::7])), 8)

    def test_a_task_that_failed_sees_the_present_time(self):
        self.tasks("assert: {that: \"now().timestamp() > lookup('file', 'opens') | float\"}")
        self.write("opens", "9999999999")
        self.play(code=2)
        self.write("opens", self.command("date", "+%s.%N")[0])
        self.play("--resume")

    def test_facts_are_those_of_the_first_run_whatever_a_cache_holds(self):
        self.write("ansible.cfg", "[defaults]\ngathering=smart\nfact_caching=jsonfile\nfact_caching_connection=facts")
        self.tasks("shell: echo {{ ansible_facts.date_time.iso8601_micro }} >>ran", "setup:", GATE_FOR_B)
        self.edit("gather_facts: false", "gather_subset: min")
        self.on_two(code=2)
        self.fix()
        self.on_two("--resume")
        self.assertEqual(len(self.ran()), 2)


class Edits(JournalTest):
    def fail_and_fix(self, *tasks):
        self.tasks(*tasks, GATE)
        self.play(code=2)
        self.fix()
        self.write("ran", "")

    def test_a_changed_command_is_asked_about_and_costs_no_later_record(self):
        for answer, ran in (("--rerun=shell", ["y"]), ("--assume-done", [])):
            (self.folder / "fixed").unlink(missing_ok=True)
            self.fail_and_fix("shell: echo 1 >>ran", "shell: echo x >>ran", "shell: echo 3 >>ran")
            self.edit("echo x", "echo y")
            self.assertIn('"shell" finished on n1, but has changed since', self.play("--resume", code=1)[1])
            self.play("--resume", answer)
            self.assertEqual(self.ran(), ran)

    def test_a_stop_names_every_host_and_item_and_runs_no_rescue(self):
        self.tasks(
            "{block: [{name: add, shell: 'echo {{ item }} {{ word }} >>ran', loop: [p, q]}],"
            " rescue: [shell: echo rescue >>ran]}",
            GATE,
        )
        self.on_two("-e", "word=x", code=2)
        self.write("ran", "")
        out, err = self.on_two("-e", "word=y", "--resume", code=1)
        self.assertIn('items 1-2 (p, q) of "add" finished on a,b, but has changed since', err)
        self.assertEqual((self.ran(), "skipping" in out), ([], False))
        self.fix()
        self.on_two("-e", "word=x", "--resume")
        self.assertEqual(self.ran(), [])

    def test_each_host_is_named_with_its_own_items(self):
        self.tasks("{name: add, command: 'true {{ item == inventory_hostname and word }}', loop: [a, b]}", GATE)
        self.on_two("-e", "word=x", code=2)
        refusal = self.on_two("-e", "word=y", "--resume", code=1)[1]
        self.assertEqual(
            sorted(re.findall(r"= (.*) of .* on (\w),", refusal)), [("item 1 (a)", "a"), ("item 2 (b)", "b")]
        )

    def test_a_stop_names_the_later_changes_too(self):
        self.fail_and_fix(
            "{name: one, shell: echo x | tee -a ran, register: r}",
            "{name: same, shell: 'echo {{ r.stdout }} >>ran'}",
            "{name: two, shell: echo x2 >>ran}",
        )
        self.edit("echo x", "echo y")
        self.edit("  - {name: two", "  - {name: new, shell: echo new >>ran}\n  - {name: two")
        out, err = self.play("--resume", code=1)
        self.assertEqual((re.findall('"(.*)" finished', err), self.ran()), (["one", "two"], []))
        self.assertEqual(re.findall(r"TASK \[(.*)\]|RECAP", out), ["one"])
        # The new result changes another command, to which the operator has not agreed.
        self.assertEqual(re.findall('"(.*)" finished.*since\n', self.play("--resume", "--rerun", code=1)[1]), ["same"])
        self.play("--resume", "--rerun")
        self.assertEqual(self.ran(), ["y", "y", "new", "y2"])

    def test_an_answer_for_a_task_in_flight_does_not_cover_an_edit(self):
        self.tasks("{name: one, shell: echo x >>ran}", STALL)
        self.kill_at("stalled")
        self.edit("echo x", "echo y")
        self.assertIn('"one" finished on n1, but has changed', self.play("--resume", "--rerun", code=1)[1])
        self.play("--resume", "--assume-done")
        self.assertEqual(self.ran(), ["x"])

    def test_tasks_may_be_added_removed_moved_and_renamed(self):
        tasks = {name: f"{{name: {name}, shell: echo {name} >>ran}}" for name in ("a", "b", "c", "d", "new")}
        self.fail_and_fix(*(tasks[name] for name in "abcd"))
        renamed = tasks["d"].replace("name: d", "name: renamed")
        self.tasks(tasks["new"], tasks["c"], renamed, tasks["a"], GATE)
        self.play("--resume")
        self.assertEqual(self.ran(), ["new"])

    def test_a_new_item_runs_and_an_edited_one_is_asked_about(self):
        self.fail_and_fix("{name: add, shell: 'echo {{ item }} >>ran', loop: [a, b, c]}")
        self.edit("[a, b, c]", "[new, c, a, edited]")
        self.assertIn('of "add" finished on n1, but has changed', self.play("--resume", code=1)[1])
        self.edit("edited", "b, last")
        self.play("--resume")
        self.assertEqual(sorted(self.ran()), ["last", "new"])

    def test_another_user_or_environment_is_a_change(self):
        self.fail_and_fix("{name: t, shell: echo t >>ran}")
        for keyword in ("become: true, become_user: nobody", "environment: {A: b}", "delegate_to: localhost"):
            self.tasks(f"{{name: t, shell: echo t >>ran, {keyword}}}", GATE)
            self.assertIn("has changed since", self.play("--resume", code=1)[1])
        self.assertEqual(self.ran(), [])

    def test_a_result_is_there_for_a_register_that_the_fix_adds(self):
        self.fail_and_fix("{shell: echo x | tee -a ran}", "{file: {path: ./made, state: directory}}")
        self.edit("tee -a ran}", "tee -a ran, register: said}")
        self.edit("directory}}", "directory}, register: made}")
        self.edit(GATE, "assert: {that: [said.stdout == 'x', made is changed, made.state == 'directory']}")
        self.play("--resume")
        self.assertEqual(self.ran(), [])

    def test_a_changed_file_is_written_with_its_later_edits_and_its_handler_runs_again(self):
        self.tasks(
            "{copy: {content: '{{ word }}', dest: ./conf}, notify: restart}",
            "lineinfile: {path: ./conf, line: more}",
            "meta: flush_handlers",
            FORMAT,
            GATE,
        )
        self.edit("  tasks:", "  handlers: [{name: restart, shell: cat conf >>ran}]\n  tasks:")
        for word in ("x", "x", "y", "y", "x"):
            self.play("-e", f"word={word}", *(["--resume"] if self.runs.exists() else []), code=2)
        self.assertEqual(self.ran(), ["x", "more", "n1", "y", "more", "x", "more"])

    def test_a_failed_task_can_be_taken_as_done_by_name(self):
        self.tasks(GATE, FORMAT)
        self.play(code=2)
        self.play("--resume", "--assume-done", code=2)
        self.play("--resume", "--assume-done=gate")
        self.assertEqual(self.ran(), ["n1"])


class Blocks(JournalTest):
    def drained(self, *tasks, cleanup="always: [{name: put back, shell: echo serve >>ran}]"):
        body = ", ".join(["{name: drain, shell: echo drain >>ran}", *tasks])
        self.tasks("shell: echo before >>ran", f"{{block: [{body}], {cleanup}}}")

    def test_a_block_that_was_undone_is_asked_about(self):
        rescue = "rescue: [{shell: echo serve >>ran}, fail: ]"
        for gate, more, answer, ran in (
            (GATE, {}, "--rerun", ["drain", "serve"]),
            (GATE, {}, "--assume-done=drain", ["serve"]),
            (GATE, {"cleanup": rescue}, "--rerun=drain", ["drain"]),
            ("{assert: {that: \"'fixed' is exists\"}}", {}, "--rerun", ["drain", "serve"]),
        ):
            (self.folder / "fixed").unlink(missing_ok=True)
            self.drained(gate, **more)
            self.play(code=2)
            self.fix()
            self.write("ran", "")
            self.assertIn('the block that starts with "drain" may have been undone', self.play("--resume", code=1)[1])
            self.play("--resume", answer)
            self.assertEqual(self.ran(), ran)

    def test_a_cleanup_that_changed_nothing_needs_no_question(self):
        self.drained(GATE, cleanup="always: [stat: {path: .}]")
        self.play(code=2)
        self.fix()
        self.play("--resume")
        self.assertEqual(self.ran(), ["before", "drain"])

    def test_a_run_that_was_killed_in_a_rescue_goes_on_with_it(self):
        self.drained("{command: 'false'}", cleanup=f"rescue: [{{shell: echo undo >>ran}}, {STALL}]")
        self.kill_at("stalled")
        self.play("--resume", "--rerun=stall")
        self.assertEqual(self.ran(), ["before", "drain", "undo"])

    def test_an_edit_inside_a_finished_block_starts_the_block_again(self):
        self.drained("{copy: {content: '{{ word }}', dest: ./conf}}")
        self.edit("  tasks:", f"  post_tasks: [{GATE}]\n  tasks:")
        self.play("-e", "word=x", code=2)
        self.fix()
        self.assertIn("may have been undone", self.play("-e", "word=y", "--resume", "--rerun", code=1)[1])
        self.assertEqual((self.folder / "conf").read_text(), "x")
        self.play("-e", "word=y", "--resume", "--rerun")
        self.assertEqual(self.ran(), ["before", "drain", "serve", "drain", "serve"])

    def test_what_one_host_did_for_all_starts_again_with_the_block(self):
        once = "{{shell: echo {} >>ran, run_once: true}}".format
        self.tasks(f"{{block: [{once('lock')}, {GATE_FOR_B}], always: [{once('unlock')}]}}")
        self.on_two(code=2)
        self.assertIn("may have been undone by its rescue or always on b", self.on_two("--resume", code=1)[1])
        self.on_two("--resume", "--rerun", code=2)
        self.fix()
        self.on_two("--resume", code=1)
        self.on_two("--resume", "--rerun")
        self.assertEqual(self.ran(), ["lock", "unlock"] * 3)


class Choosing(JournalTest):
    def setUp(self):
        super().setUp()
        self.tasks("{name: fix, command: touch fixed, tags: [never, fix]}", FORMAT, GATE_FOR_B)
        self.on_two(code=2)
        self.failed = self.report()[0]["id"]

    def test_a_run_with_another_limit_or_other_tags_is_passed_over(self):
        self.on_two("--tags=fix", "--limit=b")
        refusal = self.on_two("--resume", "--limit=a", code=1)[1]
        self.assertIn(f"run {self.failed} did not finish, and had no limit and no tags", refusal)
        self.assertIn(f"Resuming run {self.failed} (failed)", self.on_two("--resume")[1])
        self.assertEqual(sorted(self.ran()), ["a", "b"])
        self.assertIn("there is no run of these playbooks to resume", self.on_two("--resume", code=1)[1])
        self.assertIn("was completed by run", self.on_two(f"--resume={self.failed}", code=1)[1])

    def test_it_refuses_when_the_same_run_has_succeeded_since(self):
        self.fix()
        self.on_two()
        self.assertIn("it is not clear which run to resume", self.on_two("--resume", code=1)[1])

    def test_a_run_that_was_resumed_is_not_resumed_a_second_time(self):
        self.on_two("--resume", code=2)
        self.assertIn("was resumed already", self.on_two(f"--resume={self.failed}", code=1)[1])
        self.assertIn("was not in check mode", self.on_two(f"--resume={self.report()[0]['id']}", "-C", code=1)[1])

    def test_a_resume_of_some_hosts_leaves_the_others_to_be_resumed(self):
        self.on_two(f"--resume={self.failed}", "--limit=a")
        self.fix()
        self.on_two("--resume")
        self.assertEqual(sorted(self.ran()), ["a", "b"])

    def test_a_command_that_another_run_has_finished_since_is_asked_about(self):
        self.write("play.yml", (self.folder / "play.yml").read_text() + "  - {name: last, shell: echo last >>ran}\n")
        self.fix()
        self.on_two("--limit=b", "--start-at-task=last")
        self.assertIn('"last" has finished on b in run', self.on_two("--resume", code=1)[1])
        self.on_two("--resume", "--assume-done=last")
        self.assertEqual(sorted(self.ran()), ["a", "b", "last", "last"])
