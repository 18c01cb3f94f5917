"""Handlers that a run notified and never ran."""

from journals import GATE, STALL, JournalTest
from projects import PROGRAM

WRITE = "{name: write, copy: {content: new, dest: './{{ inventory_hostname }}.conf'}, notify: changed}"
RESTART = "{name: restart, listen: changed, shell: 'echo restart-{{ inventory_hostname }} >>ran'}"


class Pending(JournalTest):
    def with_handlers(self, *tasks, handlers=RESTART):
        self.tasks(*tasks)
        self.edit("  tasks:", f"  handlers: [{handlers}]\n  tasks:")
        self.write("ran", "")

    def test_they_are_named_at_both_ends_of_every_run_until_the_flag_runs_them(self):
        self.with_handlers(WRITE, "{name: gate, command: 'test -e fixed -o {{ inventory_hostname }} = a'}")
        notice = 'Handler "restart" is pending on b since run'
        self.assertEqual(self.on_two(code=2)[1].count(notice), 1)
        self.fix()
        for _ in range(2):
            self.assertEqual(self.on_two(CALLSHEET_JOURNAL_KEEP="1")[1].count(notice), 2)
        self.assertIn(notice, self.on_two("--run-pending-handlers", "--check")[1].split("runs now")[1])
        self.assertIn(notice, self.on_two("--run-pending-handlers", "--limit=a")[1].split("runs now")[1])
        self.on_two("--run-pending-handlers")
        self.assertEqual((self.on_two()[1], self.ran()), ("", ["restart-a", "restart-b"]))

    def test_they_run_where_an_unbroken_run_would_have_run_them(self):
        self.with_handlers(
            "meta: flush_handlers", "shell: echo 1 >>ran", WRITE, GATE, "meta: flush_handlers", "shell: echo 2 >>ran"
        )
        self.play(code=2)
        self.fix()
        self.play("--run-pending-handlers")
        self.assertEqual(self.ran(), ["1", "1", "restart-n1", "2"])

    def test_they_run_at_the_end_of_the_play_if_their_task_does_not(self):
        self.with_handlers(WRITE, GATE)
        self.play(code=2)
        self.play("--run-pending-handlers", "--tags=nothing")
        self.assertEqual(self.ran(), ["restart-n1"])

    def test_a_kill_a_failed_item_and_a_failed_handler_each_leave_one(self):
        looped = "{copy: {content: new, dest: '{{ item }}'}, loop: [./made, /no/such/file], notify: changed}"
        self.write("inner.yml", f"- {GATE}")
        for tasks, handlers in (
            ([WRITE, STALL], RESTART),
            ([looped], RESTART),
            (["{debug: , changed_when: true, notify: restart}"], GATE.replace("gate", "restart")),
            (["{command: 'true', notify: restart}"], "{name: restart, include_tasks: inner.yml}"),
        ):
            self.with_handlers(*tasks, handlers=handlers)
            self.kill_at("stalled") if STALL in tasks else self.play(code=2)
            self.with_handlers("ping:")
            self.assertIn('Handler "restart" is pending on n1', self.play()[1])
            self.play("--run-pending-handlers")
            self.assertEqual((self.play()[1], self.ran()), ("", ["restart-n1"]))

    def test_none_is_left_by_a_handler_that_ran_or_a_task_that_changed_nothing(self):
        self.write("inner.yml", "- ping:")
        self.with_handlers(
            WRITE,
            "meta: flush_handlers",
            WRITE,
            "{command: 'true', changed_when: false, notify: changed}",
            "{command: 'false', notify: changed}",
            handlers="{listen: changed, include_tasks: inner.yml}, "
            "{name: once, listen: changed, ping: , run_once: true},"
            " {name: skipped, listen: changed, ping: , when: false}, {name: meta, listen: changed, meta: noop}",
        )
        self.assertNotIn("pending", self.on_two(code=2)[1])

    def test_a_resume_clears_them_and_another_inventory_is_not_concerned(self):
        self.with_handlers(WRITE, GATE)
        self.play(code=2)
        self.write("staging", "n1 ansible_connection=local")
        self.fix()
        self.assertEqual(self.command(PROGRAM, "playbook", "-i", "staging", "play.yml")[1], "")
        self.assertNotIn("pending", self.play("--resume")[1])
        self.assertEqual((self.play()[1], self.ran()), ("", ["restart-n1"]))

    def test_one_that_the_play_no_longer_has_is_dropped_with_a_warning(self):
        self.with_handlers(WRITE, GATE)
        self.play(code=2)
        self.tasks("ping:")
        self.assertIn('the pending handler "restart" is not in this play', self.play("--run-pending-handlers")[1])
        self.assertEqual(self.play()[1], "")
