"""Generated playbooks, broken at each task in turn: a resume must leave the state that an unbroken run does.

RESUME_PLAYBOOKS=50 tries that many playbooks, and RESUME_SEED says which is the first.
"""

import json
import os
import random
import shutil

from journals import JournalTest
from projects import PROGRAM

FIRST_SEED = int(os.environ.get("RESUME_SEED", 1))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("RESUME_PLAYBOOKS", 3)))
HOME = "state/{{ inventory_hostname }}"


class Generator:
    """Commands append to logs, so a repeat shows. A block drains its host, and its cleanup puts the host back."""

    def __init__(self, seed):
        self.chance, self.files, self.count, self.points = random.Random(seed), {}, 0, []
        self.strategy = self.chance.choice([{}, {}, {"serial": 1}, {"strategy": "free"}, {"force_handlers": True}])

    def number(self):
        self.count += 1
        return self.count

    def named(self, task):
        return {"name": f"task {self.number()}", **task} if self.chance.random() < 0.6 else task

    def shell(self, command, item="", **keywords):
        """It fails, or kills the controller, before its work if a file says so."""
        self.points.append(point := self.number())
        mark = f"{point}-{{{{ inventory_hostname }}}}{item}"
        gate = f"test ! -e fail-{mark} || exit 1; if rm kill-{mark} 2>&-; then kill -9 $(cat pid); exit 1; fi"
        return self.named({"shell": f"{gate}; cd {HOME}; {command}", **keywords})

    def module(self, **task):
        """It fails on the controller if a file says so."""
        self.points.append(point := self.number())
        return self.named({**task, "when": f"('fail-{point}-' ~ inventory_hostname) is not exists or undefined.x"})

    def tasks(self, count, log, depth=0):
        return [task for _ in range(count) for task in self.some(log, depth)]

    def some(self, log, depth):
        word, is_top = f"w{self.number()}", log == "log"
        seen = "$(cat drained* 2>&- | tr -d '\\n')"
        kinds = ["command", "loop", "register", "file", "line", "clock", "ignored", "rescued"]
        kinds += ["block", "block", "include"] * (depth < 2) + ["once", "flush"] * is_top
        match self.chance.choice(kinds):
            case "command":
                return [self.shell(f"echo {word} {seen} >>{log}")]
            case "loop":
                return [self.shell(f"echo {word} {{{{ item }}}} {seen} >>{log}", "{{ item }}", loop=["x", "", "z"])]
            case "register":
                first = self.shell(f"echo {word} | tee -a {log}", register=word)
                return [first, self.shell(f"echo read {{{{ {word}.stdout }}}} >>{log}")]
            case "file":
                write = self.module(
                    copy={"content": word, "dest": f"{HOME}/{word}.conf"}, notify="restart", register=word
                )
                return [write, {"shell": f"echo {word} changed >>{HOME}/{log}", "when": f"{word} is changed"}]
            case "line":
                line = {"path": f"{HOME}/lines.conf", "line": word, "create": True}
                return [self.module(lineinfile=line, notify="restart")]
            case "clock":
                return [self.shell(f": {{{{ now().isoformat() }}}} {{{{ 99999 | random }}}}; echo {word} >>{log}")]
            case "ignored":
                return [{"shell": f"echo {word} >>{HOME}/{log}; exit 1", "ignore_errors": True}]
            case "rescued":
                rescue = self.shell(f"echo {word} {{{{ ansible_failed_result.rc }}}} >>{word}.set")
                return [{"block": [{"shell": "exit 3"}], "rescue": [rescue]}]
            case "once":
                return [self.shell(f"echo {word} >>../once", run_once=True)]
            case "flush":
                return [{"meta": "flush_handlers"}]
            case "include":
                self.files[f"{word}.yml"] = self.tasks(2, log, depth + 1)
                return [{"include_tasks": f"{word}.yml"}]
        # A block that starts again repeats its commands, so its log is compared as a set.
        body = [self.shell(f"echo {word} >drained-{word}"), *self.tasks(2, f"{word}.set", depth + 1)]
        undo = {"shell": f"rm -f {HOME}/drained-{word}"}
        if self.chance.random() < 0.5:
            return [{"block": body, "always": [undo]}]
        return [
            {"block": [*body, undo], "rescue": [{"shell": f"cd {HOME}; rm -f drained-{word} {word}.set"}, {"fail": {}}]}
        ]

    def project(self):
        tasks = self.tasks(5, "log")
        restart = self.shell("cat *.conf >running") | {"name": "restart"}
        play = {"hosts": "all", "gather_facts": False, **self.strategy, "tasks": tasks, "handlers": [restart]}
        return self.files | {"play.yml": [play]}


class Generated(JournalTest):
    def run_play(self, *more):
        line = 'echo $$ >pid; exec "$0" playbook -i a,b -c local play.yml "$@"'
        process = self.start("sh", "-c", line, PROGRAM, *more)
        output = "".join(process.communicate(timeout=300))
        return process.returncode, output

    def reset(self):
        for folder in (self.folder / "state", self.runs):
            shutil.rmtree(folder, ignore_errors=True)
        for host in "ab":
            (self.folder / "state" / host).mkdir(parents=True)

    def state(self, is_exact=True):
        files = {
            str(it.relative_to(self.folder)): it.read_text() for it in self.folder.glob("state/**/*") if it.is_file()
        }
        lines = {name: sorted(text.splitlines()) for name, text in files.items()}
        return {name: it if is_exact and not name.endswith(".set") else sorted(set(it)) for name, it in lines.items()}

    def break_and_resume(self, mark, expected):
        self.reset()
        path = self.write(mark, "")
        code, output = self.run_play()
        path.unlink(missing_ok=True)
        if code == 0:
            return False
        is_killed = code < 0
        if is_killed:
            self.wait_for(lambda: self.report()[0]["state"] != "running")
        code, output = self.run_play("--resume")
        is_exact = True
        if "cannot be replayed" in output:
            self.assertRegex(output, "was in flight" if is_killed else "may have been undone")
            self.assertNotRegex(output, "has changed since|not stored|incomplete")
            # What was in flight on the other host may have finished, and is repeated with the operator's consent.
            is_exact = "in flight on b" not in output and "in flight on a,b" not in output
            code, output = self.run_play("--resume", "--rerun")
        self.assertEqual(code, 0, output)
        self.assertNotIn("is pending", output.split("Replayed")[1])
        self.assertEqual(self.state(is_exact), expected[is_exact], output)
        return True

    def test_a_resume_leaves_the_state_of_an_unbroken_run(self):
        broken = 0
        for seed in SEEDS:
            generator = Generator(seed)
            for name, content in generator.project().items():
                self.write(name, json.dumps(content, indent=1))
            self.reset()
            code, output = self.run_play()
            self.assertEqual(code, 0, output)
            expected = {is_exact: self.state(is_exact) for is_exact in (True, False)}
            for point in generator.points:
                marks = [f"fail-{point}-{generator.chance.choice('ab')}", f"kill-{point}-a"]
                for mark in marks[: generator.chance.choice([1, 2])]:
                    with self.subTest(seed=seed, mark=mark):
                        broken += self.break_and_resume(mark, expected)
        self.assertGreater(broken, 3 * len(SEEDS))
        print(f"{broken} runs of {len(SEEDS)} playbooks broken and resumed")
