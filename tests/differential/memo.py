#!/usr/bin/env python3
"""Run generated playbooks with the memo on and off; what they print must be the same.

Each mixes lazy variables, hostvars, mutation and lookups of the outside with
tasks that change variables, groups and files between the reads.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HOSTS = [f"h{n}" for n in range(6)]
PLAIN = ["a", "b", "c", "d"]
GROUPS = ["all", "odd", "g0", "g1"]
LAZY = 12
STEPS = 14


class Program:
    def __init__(self, seed, folder):
        self.random, self.folder = random.Random(seed), folder
        self.pick = self.random.choice
        self.reads = 0

    def constant(self):
        return self.pick([0, 1, 1.0, True, "1", "x", [1], {"k": 1}])

    def name(self, below):
        return f"v{self.random.randrange(below)}" if below and self.random.random() < 0.6 else self.pick(PLAIN)

    def lazy(self, below):
        """A template that reads only plain variables and lazy ones numbered under `below`."""
        one, two = self.name(below), self.name(below)
        x, y = f"({one} | default('-'))", f"({two} | default('-'))"
        group, host = f"groups.{self.pick(GROUPS)} | default([])", self.pick([*HOSTS, "new0"])
        expressions = [
            f"[{x}, {y}] | to_json | hash('md5')",
            f"{x} if {y} == 1 else {self.pick(PLAIN)} | default(0)",
            f"[{x}, group_names]",
            f"[{x}, {group}]",
            f"hostvars.{host}.{one} | default('-')",
            f"hostvars[inventory_hostname].{one} | default('-')",
            f"{group} | map('extract', hostvars, '{one}') | map('default', '-') | list",
            f"hostvars | select('in', {group}) | list",
            f"hostvars.{host}.group_names | default('-')",
            f"hostvars.h0.keys() | select('in', {PLAIN}) | sort",
            f"lookup('vars', '{one}', default='-')",
            f"[{x}, item | default('-')]",
            f"[{x}, lookup('file', '{self.folder}/note')]",
            f"[{x}, lookup('template', '{self.folder}/note.j2')]",
            f"[{x}, lookup('pipe', 'echo >>{self.folder}/calls; cat {self.folder}/note')]",
        ]
        each = f"{{% for h in {group} %}}"
        theirs = f"hostvars[h].{one} | default('-')"
        mutations = [
            f"{{% set t = {{}} %}}{each}{{% set _ = t.update({{h: {theirs}}}) %}}{{% endfor %}}{{{{ t }}}}",
            f"{{% set t = pile %}}{{% set _ = t.append({x}) %}}{{{{ t }}}}",
            f"{{% set t = hostvars.h1.pile %}}{{% set _ = t.append({x}) %}}{{{{ [t, hostvars.h1.pile] }}}}",
        ]
        templates = [f"{{{{ {expression} }}}}" for expression in expressions] + mutations
        return self.pick([*templates, {"k": self.pick(templates)}, [self.pick(templates)]])

    def write(self, step):
        name, value, group = self.pick(PLAIN), self.constant(), self.pick(GROUPS[1:])
        (self.folder / f"{step}.json").write_text(json.dumps({name: self.pick([value, "{{ inventory_hostname }}"])}))
        some = {"when": f"inventory_hostname in {self.random.sample(HOSTS, self.pick([1, 3, 6]))}"}
        note = self.pick(["note", "note.j2"])
        return self.pick(
            [
                {"set_fact": {name: value}} | some,
                {"set_fact": {name: self.lazy(LAZY)}} | some,
                {"set_fact": {self.name(LAZY): value}} | some,
                {"set_fact": {name: value}, "delegate_to": "h2", "delegate_facts": True, "run_once": True},
                {"set_fact": {name: "{{ item }}", "d": self.lazy(LAZY)}, "loop": [1, 2]} | some,
                {"include_vars": f"{self.folder}/{step}.json"} | some,
                {"group_by": {"key": group}} | some,
                {"add_host": {"name": self.pick(["new0", "new1", "h3"]), "groups": group, name: value}},
                {"debug": {"msg": step}, "register": name} | some,
                {"shell": f"printf %s 'text {step} {{{{ 1 }}}}' >{self.folder}/{note}", "run_once": True},
            ]
        )

    def read(self):
        """Tasks that print variables, each on one line that names the read and the host."""
        extra = self.pick([{}, {}, {"vars": {self.pick(PLAIN): self.constant()}}, {"loop": [1, 2]}])
        for index in self.random.sample(range(LAZY), 6):
            self.reads += 1
            shown = f"read {self.reads} {{{{ inventory_hostname }}}} {{{{ v{index} | default('-') | to_json }}}}"
            yield {"debug": {"msg": shown}} | extra

    def save(self):
        hosts = {host: {name: self.constant() for name in self.random.sample(PLAIN, 1)} for host in HOSTS}
        shared = {"a": 1, "b": 1, "pile": [0], "ansible_connection": "local"}
        shared |= {f"v{index}": self.lazy(index) for index in range(LAZY)}
        inventory = {"all": {"hosts": hosts, "vars": shared}, "odd": {"hosts": dict.fromkeys(HOSTS[1::2])}}
        plays = []
        for first in (0, STEPS // 2):
            tasks = [task for step in range(first, first + STEPS // 2) for task in [*self.read(), self.write(step)]]
            play = {"hosts": "all", "gather_facts": False, "ignore_errors": True, "tasks": tasks}
            plays.append(play | self.pick([{}, {"vars": {"b": self.constant()}}, {"serial": 4}]))
        (self.folder / "hosts.yml").write_text(json.dumps(inventory, indent=1))
        (self.folder / "site.yml").write_text(json.dumps(plays, indent=1))


def run(binary, folder, dialect, memo):
    """The lines that reads printed, the recap, and how often the command ran."""
    for name, text in {"note": "first", "note.j2": "{{ a }}", "calls": ""}.items():
        (folder / name).write_text(text)
    env = os.environ | {"CALLSHEET_MEMO": memo, "CALLSHEET_DIALECT": dialect, "CALLSHEET_PYTHON": "none"}
    command = [binary, "playbook", "-i", "hosts.yml", "site.yml"]
    done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    reads = re.findall(r'"msg": "read .*', done.stdout)
    if done.returncode or len(reads) < STEPS * len(HOSTS):
        sys.exit(f"{done.stdout[-2000:]}{done.stderr[-2000:]}\nmemo: the program did not run to its end")
    calls = len((folder / "calls").read_text())
    return {*reads, *re.findall(r".* : ok=.*", done.stdout), f"{calls} calls"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0, help="the first program's seed")
    parser.add_argument("--count", type=int, default=5)
    args = parser.parse_args()
    compared = 0
    for seed in range(args.seed, args.seed + args.count):
        with tempfile.TemporaryDirectory(prefix="memo-") as name:
            Program(seed, Path(name)).save()
            for dialect in ("classic", "modern"):
                on, off = (run(args.bin.resolve(), Path(name), dialect, memo) for memo in ("on", "off"))
                if on != off:
                    sys.exit(f"memo: seed {seed}, {dialect}\n on: {sorted(on - off)[:3]}\noff: {sorted(off - on)[:3]}")
                compared += len(on)
    print(f"{compared} lines of {args.count} programs are the same with the memo on and off")


if __name__ == "__main__":
    main()
