"""Random playbooks that mix ordinary keywords on three hosts, as conformance cases.

Nearly all tasks run on the controller, so what is compared is the engine: order, scope, failures and handlers.
"""

import json
import random
from dataclasses import dataclass
from typing import Any

Entry = dict[str, Any]
HOSTS = ["h1", "h2", "h3"]
NAMES = ["va", "vb", "vc"]
TAGS = ["red", "blue"]
SHOW = " ".join(f"{{{{ {name} | default('-') }}}}" for name in NAMES)


INVENTORY = "h3\n[web]\nh1\nh2\n[all:vars]\nansible_connection=local\nansible_ssh_executable=./no-ssh\n"
# Exit code 255 is how ssh says that it could not log in. No address is ever contacted.
NO_SSH = "#!/bin/sh\nexit 255\n"


@dataclass
class Project:
    seed: int
    flags: str
    files: dict[str, Any]

    def case(self) -> str:
        text = f"Generated from seed {self.seed}.\n"
        if any(play.get("strategy") for play in self.files["site.yml"]):
            text += "order: by host\n"
        text += f"$ ansible-playbook -i hosts site.yml{self.flags}\n-- hosts --\n{INVENTORY}-- no-ssh --\n{NO_SSH}"
        return text + "".join(f"-- {name} --\n{as_yaml(content)}" for name, content in self.files.items())


def as_yaml(value: Any, indent: str = "") -> str:
    """Block style down to the tasks, and a line of JSON for each of those."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "".join(f"{indent}- {as_yaml(entry, indent + '  ').lstrip()}" for entry in value)
    if isinstance(value, dict) and ("hosts" in value or "block" in value):
        nested = {key: as_yaml(member, indent + "  ") for key, member in value.items()}
        return "".join(
            f"{indent}{key}:\n{text}" if text.lstrip().startswith("- ") else f"{indent}{key}: {text.lstrip()}"
            for key, text in nested.items()
        )
    return f"{indent}{json.dumps(value)}\n"


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.files: dict[str, Any] = {}
        self.count = 0
        self.roles: list[str] = []
        self.seed = seed
        # Without lockstep, whatever one host does to another is a race.
        self.lockstep = self.chance(0.88)

    def chance(self, p: float) -> bool:
        return self.random.random() < p

    def fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def variables(self, origin: str) -> Entry:
        return {name: origin for name in self.random.sample(NAMES, self.random.randint(1, 2))}

    def condition(self) -> str:
        host, name = self.random.choice(HOSTS), self.random.choice(NAMES)
        return self.random.choice(
            [
                f"inventory_hostname == '{host}'",
                f"inventory_hostname != '{host}'",
                f"inventory_hostname != '{host}'",
                "'web' in group_names",
                f"{name} is defined",
                "marked is not defined",
                "last is defined and last is changed",
            ]
        )

    def decorate(self, task: Entry, origin: str, *, notify: bool = False) -> Entry:
        if self.chance(0.2):
            task.setdefault("when", self.condition())
        if self.chance(0.2):
            task["tags"] = [self.random.choice(TAGS + TAGS + ["always", "never"])]
        if self.chance(0.2):
            task["vars"] = self.variables(origin)
        if notify and self.chance(0.1):
            task["notify"] = self.random.choice(["restart", "reload", "topic"])
        return task

    def action(self) -> Entry:
        name, host = self.fresh("t"), self.random.choice(HOSTS)
        weights = {"show": 4, "change": 4, "fail": 3, "fact": 2, "retry": 1, "last": 1, "unreachable": 0.7}
        if self.lockstep:
            weights |= {"batch": 1, "add_host": 0.3, "rewrite": 0.3}
        kind = self.random.choices(list(weights), list(weights.values()))[0]
        task: Entry = {"name": name}
        if kind == "show":
            task["debug"] = {"msg": SHOW}
        elif kind == "change":
            task |= {
                "debug": {"msg": name},
                "changed_when": self.random.choice([True, self.condition()]),
                "notify": self.random.choice(["restart", "reload", "topic", ["reload", "restart"]]),
            }
        elif kind == "fail":
            task |= self.random.choice(
                [
                    {"fail": {"msg": name}, "when": f"inventory_hostname == '{host}'"},
                    {"debug": {"msg": name}, "failed_when": f"inventory_hostname == '{host}'"},
                    {"assert": {"that": f"inventory_hostname != '{host}'", "quiet": True}},
                ]
            )
            if self.chance(0.2):
                task["ignore_errors"] = True
        elif kind == "fact":
            task["set_fact"] = self.random.choice(
                [self.variables(name + "-{{ inventory_hostname }}"), {"marked": True}]
            )
        elif kind == "batch":
            task["debug"] = {
                "msg": "{{ ansible_play_hosts | join(',') }} / {{ ansible_play_batch | join(',') }}"
                " / {{ role_name | default('-') }} / {{ ansible_failed_task.name | default('-') }}"
            }
        elif kind == "unreachable":
            task |= {"raw": "true", "check_mode": False, "ignore_unreachable": self.chance(0.2)}
            task["vars"] = {"ansible_connection": f"{{{{ 'ssh' if inventory_hostname == '{host}' else 'local' }}}}"}
            return task
        elif kind == "add_host":
            task["add_host"] = {"name": self.random.choice(["h4", host]), "groups": "web"} | self.variables(name)
            return self.decorate(task, name)
        elif kind == "rewrite":
            task |= {"raw": f"echo 'vc: {name}' >state.yml", "run_once": True}
            return self.decorate(task, name)
        elif kind == "retry":
            task |= {
                "debug": {"msg": name},
                "register": "tried",
                "until": f"inventory_hostname != '{host}'",
                "retries": 1,
                "delay": 0,
            }
        else:
            task["debug"] = {
                "msg": "{% if last is defined %}c={{ last is changed }} f={{ last is failed }} "
                "s={{ last is skipped }} n={{ last.results | default([]) | length }}{% else %}none{% endif %}"
            }
        if self.chance(0.12):
            task |= {"loop": self.random.choice([[1, 2], [1, 2], []]), "loop_control": {"loop_var": name}}
        if self.lockstep and self.chance(0.08):
            task["run_once"] = True
        if self.chance(0.08):
            task["delegate_to"] = self.random.choice(HOSTS)
            if kind == "fact" and self.lockstep and self.chance(0.5):
                task |= {"delegate_facts": True, "run_once": True}
        if self.chance(0.2):
            task.setdefault("register", "last")
        return self.decorate(task, name)

    def task(self, depth: int, folder: str) -> Entry:
        kinds, weights = ["action", "meta", "block", "file", "role"], [11, 1.5, 3, 2, 1.5 if self.roles else 0]
        kind = self.random.choices(kinds, weights)[0] if depth < 2 else "action"
        if kind == "action":
            return self.action()
        name = self.fresh(kind[0])
        if kind == "meta":
            metas = {"flush_handlers": 8, "end_host": 3, "end_role": 3 if folder else 0}
            if self.lockstep:
                metas |= {"clear_host_errors": 3, "end_play": 1, "end_batch": 1}
            what = self.random.choices(list(metas), list(metas.values()))[0]
            task = {"name": name, "meta": what}
            if what in ("end_host", "end_role") or self.chance(0.15):
                task["when"] = f"inventory_hostname == '{self.random.choice(HOSTS)}'"
            return task
        if kind == "block":
            task = {"block": self.tasks(depth + 1, folder)}
            for part, p in [("rescue", 0.6), ("always", 0.4)]:
                if self.chance(p):
                    task[part] = self.tasks(depth + 1, folder, 2)
            for keyword in ["ignore_errors", "any_errors_fatal", "run_once"]:
                if self.chance(0.06) and (self.lockstep or keyword == "ignore_errors"):
                    task[keyword] = True
            return self.decorate(task, name, notify=True)
        # An included role's handlers and public variables reach the other hosts at a time of their own.
        verb = self.random.choice(["include", "import"]) if self.lockstep or kind == "file" else "import"
        arguments: Entry
        if kind == "file":
            self.files[f"{folder}{name}.yml"] = self.tasks(depth + 1, folder)
            keyword, arguments = f"{verb}_tasks", {"file": f"{name}.yml"}
        else:
            keyword, arguments = f"{verb}_role", {"name": self.random.choice(self.roles)}
            if verb == "include" and self.chance(0.3):
                arguments["public"] = True
            if self.chance(0.15):
                arguments["allow_duplicates"] = False
        task = {"name": name, keyword: arguments}
        if verb == "include":
            if self.chance(0.25):
                arguments["apply"] = self.random.choice(
                    [{"tags": ["red"]}, {"ignore_errors": True}, {"vars": self.variables("apply")}]
                )
            if self.chance(0.2):
                task |= {"loop": [1, 2], "loop_control": {"loop_var": name}}
        return self.decorate(task, name)

    def tasks(self, depth: int, folder: str, most: int = 3) -> list[Entry]:
        return [self.task(depth, folder) for _ in range(self.random.randint(1, most))]

    def handler(self, name: str) -> Entry:
        handler: Entry = {"name": name, "debug": {"msg": f"{self.fresh('handler')} {SHOW}"}}
        if self.chance(0.15):
            file = f"{self.fresh('handlers')}.yml"
            fails = {"failed_when": f"inventory_hostname == '{self.random.choice(HOSTS)}'"} if self.chance(0.3) else {}
            self.files[file] = [{"debug": {"msg": file}} | fails, {"debug": {"msg": SHOW}}]
            return {"name": name, "include_tasks": file}
        if self.chance(0.5):
            handler["listen"] = "topic"
        if self.chance(0.1):
            handler["failed_when"] = f"inventory_hostname == '{self.random.choice(HOSTS)}'"
        if self.chance(0.1):
            handler["when"] = self.condition()
        if self.lockstep and self.chance(0.08):
            handler["run_once"] = True
        if self.chance(0.25 if name == "reload" else 0.06):
            handler |= {"changed_when": True, "notify": "restart" if name == "reload" else "reload"}
        return handler

    def role(self) -> None:
        name = self.fresh("role")
        self.files[f"roles/{name}/tasks/main.yml"] = self.tasks(1, f"roles/{name}/tasks/")
        for part in ["defaults", "vars"]:
            if self.chance(0.5):
                self.files[f"roles/{name}/{part}/main.yml"] = self.variables(f"{name}-{part}")
        if self.chance(0.25):
            self.files[f"roles/{name}/handlers/main.yml"] = [self.handler(self.random.choice(["restart", "reload"]))]
        if self.roles and self.chance(0.5):
            self.files[f"roles/{name}/meta/main.yml"] = {"dependencies": [self.use_role()]}
        self.roles.append(name)

    def use_role(self) -> Entry:
        use = self.decorate({"role": self.random.choice(self.roles)}, "use")
        return use | (self.variables("parameter") if self.chance(0.2) else {})

    def play(self, size: int) -> Entry:
        play: Entry = {"name": self.fresh("play"), "hosts": "all", "gather_facts": False}
        for keyword, p, value in [
            ("serial", 0.25, self.random.choice([1, 2, [1, 2], "50%"])),
            ("any_errors_fatal", 0.1, True),
            ("max_fail_percentage", 0.1, self.random.choice([0, 40])),
            ("force_handlers", 0.15, True),
            ("vars", 0.3, self.variables("play")),
            ("order", 0.05, "reverse_sorted"),
            ("vars_files", 0.25, ["state.yml"]),
        ]:
            if self.chance(p):
                play[keyword] = value
        if not self.lockstep:
            play = {key: value for key, value in play.items() if key not in ("any_errors_fatal", "max_fail_percentage")}
            play["strategy"] = self.random.choice(["free", "host_pinned"])
        if self.chance(0.2):
            play["pre_tasks"] = self.tasks(1, "", 2)
        if self.roles and self.chance(0.6):
            play["roles"] = [self.use_role() for _ in range(self.random.randint(1, 2))]
        play["tasks"] = [self.task(0, "") for _ in range(size)]
        play["post_tasks"] = [{"name": self.fresh("end"), "debug": {"msg": SHOW}}]
        play["handlers"] = [self.handler("reload"), self.handler("restart") | {"listen": "topic"}]
        return play

    def project(self) -> Project:
        for _ in range(self.random.choice([0, 1, 2, 3])):
            self.role()
        plays = [self.play(self.random.randint(2, 4))] + ([self.play(1)] if self.chance(0.3) else [])
        self.files |= {"site.yml": plays, "state.yml": {"vc": "state"}}
        if self.chance(0.4):
            self.files["group_vars/web.yml"] = self.variables("group")
        flags = {"": 12, " --tags red": 2, " --skip-tags blue": 2, " --limit h2,h3": 1, " --check": 1}
        # Ansible gathers facts if it is told to start at a play's first task, whatever `gather_facts` says.
        later = [task["name"] for task in plays[0]["tasks"][1:] if "name" in task]
        if later and "tags" not in plays[0]["tasks"][0] and "debug" in plays[0]["tasks"][0]:
            flags[f" --start-at-task {self.random.choice(later)}"] = 5
        return Project(self.seed, self.random.choices(list(flags), list(flags.values()))[0], self.files)
