"""Callback plugins, all in one process, told of each event in order."""

from __future__ import annotations

import contextlib
import os
import sys
from types import SimpleNamespace
from typing import Any

from ansible.executor.stats import AggregateStats
from ansible.inventory.host import Host
from ansible.inventory.manager import InventoryManager
from ansible.playbook import Playbook
from ansible.playbook.block import Block
from ansible.playbook.handler import Handler
from ansible.playbook.play import Play
from ansible.playbook.task import Task
from ansible.plugins.loader import callback_loader
from ansible.utils.display import Display
from ansible.vars.manager import VariableManager

from callsheet_bridge import adapter
from callsheet_bridge.wire import Peer

Fields = dict[str, Any]


class Audience:
    """Each method turns one of callsheet's events into the calls that Ansible would make."""

    def __init__(self) -> None:
        self.plugins: list[Any] = []
        self.loader = adapter.data_loader(".")
        self.play: Any = None
        self.tasks: dict[int, Any] = {}

    def tell(self, method: str, *args: Any, **options: Any) -> None:
        for plugin in self.plugins:
            for name in (method, "v2_on_any") if not getattr(plugin, "disabled", False) else ():
                try:
                    getattr(plugin, name)(
                        *[arg.copy() if isinstance(arg, adapter.Result) else arg for arg in args], **options
                    )
                except Exception as error:
                    Display().warning(
                        f"Failure using method ({name}) in callback plugin ({plugin.CALLBACK_NAME}): {error}"
                    )

    def playbook_started(self, event: Fields) -> None:
        playbook = Playbook(self.loader)
        adapter.place_playbook(playbook, event["path"])
        self.tell("v2_playbook_on_start", playbook)

    def play_started(self, event: Fields) -> None:
        keywords = {"name": event["name"], "hosts": event["pattern"].split(","), "check_mode": event["check"]}
        keywords["strategy"] = "linear" if event["lockstep"] else "free"
        # It knows none of the run's variables, but callbacks such as ARA's expect one.
        manager = VariableManager(self.loader, InventoryManager(self.loader, parse=False))
        self.play = Play.load(keywords, variable_manager=manager, loader=self.loader)
        adapter.place_play(self.play, event["path"] or "")
        self.tell("v2_playbook_on_play_start", self.play)

    def no_hosts_matched(self, event: Fields) -> None:
        self.tell("v2_playbook_on_no_hosts_matched")

    def no_hosts_left(self, event: Fields) -> None:
        self.tell("v2_playbook_on_no_hosts_remaining")

    def task_started(self, event: Fields) -> None:
        about = event["task"]
        if about["id"] not in self.tasks:
            task = self.tasks[about["id"]] = Task(block=Block(play=self.play))
            task.name = "" if about["name"] == about["action"] else about["name"]
            task.action, task.args, task.tags, task.check_mode = (
                about["action"],
                event["args"],
                event["tags"],
                about["check"],
            )
            adapter.place_task(task, about["path"] or "", [], about["role"] and {"name": about["role"], "path": ""})
            adapter.set_resolved_action(task, about["resolved_action"])
        if about["handler"]:
            self.tell("v2_playbook_on_handler_task_start", self.tasks[about["id"]])
        else:
            self.tell("v2_playbook_on_task_start", self.tasks[about["id"]], is_conditional=False)

    def host_started(self, event: Fields) -> None:
        self.tell("v2_runner_on_start", Host(event["host"]), self.tasks[event["task"]["id"]])

    def result(self, event: Fields) -> adapter.Result:
        task = self.tasks[event["task"]["id"]]
        task.delegate_to, task.ignore_errors = event["delegate"], event["ignored"]
        task.loop = event["result"].get("results") if "results" in event["result"] else None
        result = adapter.Result(
            Host(event["host"]), task, event["status"], event["result"], event["label"], event["shown"]
        )
        if event["result"].get("diff") and event["result"].get("changed"):
            self.tell("v2_on_file_diff", result)
        return result

    def item(self, event: Fields) -> None:
        ending = {"changed": "ok", "unreachable": "failed"}.get(event["status"], event["status"])
        self.tell(f"v2_runner_item_on_{ending}", self.result(event))

    def retrying(self, event: Fields) -> None:
        self.tell("v2_runner_retry", self.result(event))

    def polled(self, event: Fields) -> None:
        ending = "failed" if event["status"] == "failed" else "ok" if event["result"].get("finished") else "poll"
        self.tell(f"v2_runner_on_async_{ending}", self.result(event))

    def finished(self, event: Fields) -> None:
        options = {"ignore_errors": event["ignored"]} if event["status"] == "failed" else {}
        self.tell("v2_runner_on_" + event["status"].replace("changed", "ok"), self.result(event), **options)

    def included(self, event: Fields) -> None:
        hosts = [Host(name) for name in event["hosts"]]
        variables = {"item": event["label"]} if event["label"] is not None else {}
        including = next(reversed(self.tasks.values()))
        self.tell(
            "v2_playbook_on_include",
            SimpleNamespace(_filename=event["what"], _hosts=hosts, _vars=variables, _args={}, _task=including),
        )

    def notified(self, event: Fields) -> None:
        handler = Handler(block=Block(play=self.play))
        handler.name = event["handler"]
        self.tell("v2_playbook_on_notify", handler, Host(event["host"]))

    def recap(self, event: Fields) -> None:
        stats = AggregateStats()
        for host, counts in event["hosts"].items():
            stats.processed[host] = 1
            for name, count in counts.items():
                if count:
                    getattr(stats, name.replace("unreachable", "dark"))[host] = count
        stats.custom = event["custom"]
        self.tell("v2_playbook_on_stats", stats)


AUDIENCE = Audience()


def load(peer: Peer, main: str | None, enabled: list[str], offered: list[str]) -> None:
    """`offered` are the project's callbacks, each of which runs unless it waits to be named."""
    os.dup2(adapter.STANDARD_OUTPUT, 1)
    for name in dict.fromkeys([main] * bool(main) + enabled + offered):
        kind = callback_loader.get(name, class_only=True)
        if kind is None:
            if name == main:
                raise adapter.error(f"Invalid callback for stdout specified: {name}", False)
            Display().warning(f"Skipping callback plugin '{name}', unable to load")
            continue
        asks = getattr(kind, "CALLBACK_NEEDS_ENABLED", getattr(kind, "CALLBACK_NEEDS_WHITELIST", False))
        if name == main or getattr(kind, "CALLBACK_TYPE", "") != "stdout" and (name in enabled or not asks):
            plugin = callback_loader.get(name)
            with contextlib.suppress(AttributeError):
                plugin._init_callback_methods()
            plugin.set_options()
            AUDIENCE.plugins.append(plugin)


def tell(peer: Peer, name: str, event: Fields) -> None:
    if hasattr(AUDIENCE, name):
        getattr(AUDIENCE, name)(event)
    sys.stdout.flush()
