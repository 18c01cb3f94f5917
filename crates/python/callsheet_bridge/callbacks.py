"""Callback plugins, all in one process, told of each event in order.

Under Ansible they hold the run's own objects. Here they hold copies, which are compared after each event: a change to
variables or groups goes back to callsheet, and any other stops the run.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from ansible.executor.stats import AggregateStats
from ansible.inventory.host import Host
from ansible.playbook import Playbook
from ansible.playbook.block import Block
from ansible.playbook.handler import Handler
from ansible.playbook.play import Play
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task
from ansible.plugins.loader import callback_loader
from ansible.utils.display import Display
from ansible.vars.manager import VariableManager

from callsheet_bridge import adapter
from callsheet_bridge.inventory import Copy, Fields, changed_variables, dump, marked
from callsheet_bridge.project import Cluster
from callsheet_bridge.wire import Peer


class Variables(VariableManager):  # type: ignore[misc]
    """Asks callsheet, since the copy of the inventory has neither `group_vars` nor facts."""

    def __init__(self, peer: Peer, loader: Any, inventory: Any, extra_vars: Fields) -> None:
        super().__init__(loader, inventory)
        self.peer, self._extra_vars = peer, extra_vars

    def get_vars(self, play: Any = None, host: Any = None, *args: Any, **options: Any) -> Fields:
        found = self.peer.ask("variables", name=host.name if host else None, in_play=play is not None)
        return Cluster(self.peer, self._loader).complete(dict(adapter.as_loaded(found or {})))


def unsupported(what: str) -> Exception:
    return adapter.error(f"a callback changed {what}, which callsheet does not support", False)


class Dispatcher:
    """Each method turns one of callsheet's events into the calls that Ansible would make."""

    def __init__(self) -> None:
        self.plugins: list[Any] = []
        self.loader = adapter.data_loader(".")
        self.play: Any = None
        self.tasks: dict[int, Any] = {}
        self.peer: Any = None
        self.inventory: Copy | None = None
        # The hosts that the present event has handed out, or None if any part of the inventory may have changed.
        self.touched: list[str] | None = []
        self.play_vars: Fields = {}
        # None beside an installed callback, whose libraries may set variables for themselves, as Django does.
        self.environment: dict[str, str] | None = None

    def host(self, name: str) -> Any:
        if self.inventory is None or name not in self.inventory.data.hosts:
            return Host(name)
        if self.touched is not None:
            self.touched.append(name)
        return self.inventory.data.hosts[name]

    @contextlib.contextmanager
    def unchanged(self, owner: Any, kind: str, ignored: tuple[str, ...]) -> Iterator[None]:
        before = adapter.keywords(owner)
        yield
        for name, value in adapter.keywords(owner).items():
            if value != before[name] and name not in ignored:
                raise unsupported(f"`{name}` of the {kind} `{owner.get_name()}`")

    def take_changes(self) -> Fields:
        if self.environment is not None and os.environ != self.environment:
            names = sorted({name for name, _ in os.environ.items() ^ self.environment.items()})
            raise unsupported(f"{', '.join(names)} in the environment (export that before the run)")
        touched, self.touched = self.touched, []
        play_vars, self.play_vars = self.play_vars, {}
        inventory = self.inventory.take_changes(touched) if self.inventory else None
        return {"inventory": inventory, "play_vars": dump(play_vars) if play_vars else None}

    def call(self, method: str, *args: Any, **options: Any) -> None:
        for plugin in self.plugins:
            for name in (method, "v2_on_any") if not getattr(plugin, "disabled", False) else ():
                try:
                    getattr(plugin, name)(
                        *[arg.copy() if isinstance(arg, adapter.Result) else arg for arg in args], **options
                    )
                except Exception as error:
                    Display().warning(
                        f"Failure using method ({name}) in callback plugin ({plugin._load_name}): {error}"
                    )

    def playbook_started(self, event: Fields) -> None:
        playbook = Playbook(self.loader)
        adapter.place_playbook(playbook, event["path"])
        self.call("v2_playbook_on_start", playbook)

    def prompting(self, event: Fields) -> None:
        self.call("v2_playbook_on_vars_prompt", event["name"], private=event["private"])

    def play_started(self, event: Fields) -> None:
        keywords = {"name": event["name"], "hosts": event["pattern"].split(","), "check_mode": event["check"]}
        keywords["strategy"] = "linear" if event["lockstep"] else "free"
        self.inventory, self.touched = Copy(event["inventory"]), None
        inventory = adapter.inventory_manager(self.loader, self.inventory.data)
        inventory.subset(event["limit"])
        inventory.restrict_to_hosts([self.host(name) for name in event["hosts"]] or None)
        manager = Variables(self.peer, self.loader, inventory, event["extra_vars"])
        self.play = Play.load(keywords, variable_manager=manager, loader=self.loader)
        adapter.place_play(self.play, event["path"] or "")
        self.play.vars = adapter.as_loaded(event["vars"])
        before = marked(self.play.vars)
        for plugin in self.plugins:
            if hasattr(plugin, "set_play_context"):
                plugin.set_play_context(PlayContext(self.play))
        with self.unchanged(self.play, "play", ("name", "vars")):
            self.call("v2_playbook_on_play_start", self.play)
        removed: list[str] = []
        self.play_vars = changed_variables(before, marked(self.play.vars), "the play", removed)
        if removed:
            raise unsupported(removed[0])

    def no_hosts_matched(self, event: Fields) -> None:
        self.call("v2_playbook_on_no_hosts_matched")

    def no_hosts_left(self, event: Fields) -> None:
        self.call("v2_playbook_on_no_hosts_remaining")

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
            # Without lockstep this event comes for each host, and comparing every host each time would be too slow.
            self.touched = None
        with self.unchanged(self.tasks[about["id"]], "task", ("name",)):
            if about["handler"]:
                self.call("v2_playbook_on_handler_task_start", self.tasks[about["id"]])
            else:
                self.call("v2_playbook_on_task_start", self.tasks[about["id"]], is_conditional=False)

    def host_started(self, event: Fields) -> None:
        self.call("v2_runner_on_start", self.host(event["host"]), self.tasks[event["task"]["id"]])

    def result(self, event: Fields) -> adapter.Result:
        task = self.tasks[event["task"]["id"]]
        task.delegate_to, task.ignore_errors = event["delegate"], event["ignored"]
        task.loop = event["result"].get("results") if "results" in event["result"] else None
        result = adapter.Result(
            self.host(event["host"]), task, event["status"], event["result"], event["label"], event["shown"]
        )
        if event["result"].get("diff") and event["result"].get("changed"):
            self.call("v2_on_file_diff", result)
        return result

    def item(self, event: Fields) -> None:
        ending = {"changed": "ok", "unreachable": "failed"}.get(event["status"], event["status"])
        self.call(f"v2_runner_item_on_{ending}", self.result(event))

    def retrying(self, event: Fields) -> None:
        self.call("v2_runner_retry", self.result(event))

    def polled(self, event: Fields) -> None:
        ending = "failed" if event["status"] == "failed" else "ok" if event["result"].get("finished") else "poll"
        self.call(f"v2_runner_on_async_{ending}", self.result(event))

    def finished(self, event: Fields) -> None:
        options = {"ignore_errors": event["ignored"]} if event["status"] == "failed" else {}
        self.call("v2_runner_on_" + event["status"].replace("changed", "ok"), self.result(event), **options)

    def included(self, event: Fields) -> None:
        hosts = [self.host(name) for name in event["hosts"]]
        variables = {"item": event["label"]} if event["label"] is not None else {}
        including = next(reversed(self.tasks.values()))
        self.call(
            "v2_playbook_on_include",
            SimpleNamespace(_filename=event["what"], _hosts=hosts, _vars=variables, _args={}, _task=including),
        )

    def notified(self, event: Fields) -> None:
        handler = Handler(block=Block(play=self.play))
        handler.name = event["handler"]
        self.call("v2_playbook_on_notify", handler, self.host(event["host"]))

    def recap(self, event: Fields) -> None:
        stats = AggregateStats()
        for host, counts in event["hosts"].items():
            stats.processed[host] = 1
            for name, count in counts.items():
                if count:
                    getattr(stats, name.replace("unreachable", "dark"))[host] = count
        self.touched = None
        stats.custom = event["custom"]
        self.call("v2_playbook_on_stats", stats)


DISPATCHER = Dispatcher()


def load(peer: Peer, main: str | None, enabled: list[str], offered: list[str]) -> None:
    """`offered` are the project's callbacks, each of which runs unless it waits to be named."""
    os.dup2(adapter.STANDARD_OUTPUT, 1)
    DISPATCHER.peer, environment, is_installed = peer, dict(os.environ), False
    for name in dict.fromkeys([main] * bool(main) + enabled + offered):
        kind = callback_loader.get(name, class_only=True)
        if kind is None:
            if name == main:
                raise adapter.error(f"Invalid callback for stdout specified: {name}", False)
            Display().warning(f"Skipping callback plugin '{name}', unable to load")
            continue
        asks = getattr(kind, "CALLBACK_NEEDS_ENABLED", getattr(kind, "CALLBACK_NEEDS_WHITELIST", False))
        # A redirect gives one plugin two names.
        if any(type(plugin) is kind for plugin in DISPATCHER.plugins):
            continue
        if name == main or getattr(kind, "CALLBACK_TYPE", "") != "stdout" and (name in enabled or not asks):
            plugin = callback_loader.get(name)
            with contextlib.suppress(AttributeError):
                plugin._init_callback_methods()
            plugin.set_options()
            DISPATCHER.plugins.append(plugin)
            is_installed |= "-packages/" in callback_loader.find_plugin(name)
    DISPATCHER.environment = None if is_installed else environment


def tell(peer: Peer, name: str, event: Fields) -> Fields:
    """Answers with what the callbacks have changed, or with the status that one of them wants to exit with."""
    try:
        if hasattr(DISPATCHER, name):
            getattr(DISPATCHER, name)(event)
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        return {"exit": ending.code if isinstance(ending.code, int) else int(ending.code is not None)}
    finally:
        sys.stdout.flush()
    return DISPATCHER.take_changes()
