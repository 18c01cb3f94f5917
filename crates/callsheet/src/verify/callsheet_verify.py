"""Ansible's side of `callsheet verify`: a callback that writes down what each task is about to do.

Results come through the callback interface. That has no final arguments, connection or file, so each action
plugin is wrapped too, before Ansible forks its workers. Records are lines of JSON, in a file that is in memory.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.plugins.callback import CallbackBase

SETTINGS = json.loads(os.environ.pop("CALLSHEET_VERIFY", "{}"))
Record = dict[str, Any]


def plain(value: Any) -> Any:
    """As JSON would hold it, with vaults opened."""
    if value is None or isinstance(value, (bool, int, float)):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(member) for key, member in value.items()}
    if isinstance(value, (list, tuple, set)):
        return [plain(member) for member in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def write(record: Record) -> None:
    # The file is open for appending, so the workers' lines do not mix.
    os.write(SETTINGS["descriptor"], json.dumps(plain(record)).encode() + b"\n")


def place(task: Any) -> str:
    path, _, line = (task.get_path() or "").rpartition(":")
    return f"{os.path.realpath(path)}:{line}" if path else ""


def short_action(task: Any) -> str:
    return str(task.action).removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def option(plugin: Any, name: str) -> Any:
    with suppress(Exception):
        return plugin.get_option(name)


def describe(action: Any, host: str) -> Record:
    task, connection, environment = action._task, action._connection, Record()
    with suppress(Exception):
        action._compute_environment_string(environment)
    become = connection.become
    return {
        "kind": "call",
        "host": host,
        "place": place(task),
        "is_hidden": bool(task.no_log) or task.diff is False,
        "args": plain(task.args),
        "environment": {name: str(value) for name, value in environment.items()},
        "notify": task.notify or [],
        "delegate": task.delegate_to,
        "connection": connection._load_name,
        "address": option(connection, "host"),
        "port": option(connection, "port"),
        "user": option(connection, "remote_user"),
        "become": [become._load_name, option(become, "become_user")] if become else None,
        "files": {},
    }


def content(loader: Any, path: str) -> str:
    """Each character stands for one byte."""
    with open(loader.get_real_file(path) if os.path.getsize(path) <= SETTINGS["largest"] else path, "rb") as file:
        data = file.read(SETTINGS["largest"] + 1)
        if len(data) <= SETTINGS["largest"]:
            return data.decode("latin-1")
        digest = hashlib.sha1(data, usedforsecurity=False)
        while data := file.read(1 << 20):
            digest.update(data)
        return f"({file.tell()} bytes, SHA-1 {digest.hexdigest()})"


class Watcher:
    """One action plugin. Ansible makes one for each item, and `template` makes a `copy` within its own."""

    outermost: Record | None = None

    def __init__(self, action: Any) -> None:
        self.action, self.attempts = action, 0
        self.run, action.run = action.run, self.watch_run
        if hasattr(action, "_copy_file"):
            self.copy_file, action._copy_file = action._copy_file, self.watch_copy
        elif short_action(action._task) in ("script", "unarchive"):
            self.find, action._find_needle = action._find_needle, self.watch_find

    def add_file(self, name: str, path: str) -> None:
        if Watcher.outermost is not None:
            with suppress(Exception):
                Watcher.outermost["files"][name] = content(self.action._loader, path)

    def watch_copy(self, path: str, name: str, *rest: Any, **named: Any) -> Any:
        self.add_file(name, path)
        return self.copy_file(path, name, *rest, **named)

    def watch_find(self, *given: Any, **named: Any) -> Any:
        path = self.find(*given, **named)
        self.add_file("", path)
        return path

    def watch_run(self, *given: Any, **named: Any) -> Any:
        task = self.action._task
        if Watcher.outermost is not None or short_action(task) in SETTINGS["controller_actions"]:
            return self.run(*given, **named)
        record = describe(self.action, str(named["task_vars"]["inventory_hostname"]))
        if not task.check_mode and SETTINGS["allowed"] is not None and record["place"] not in SETTINGS["allowed"]:
            write({"kind": "refused", "place": record["place"]})
            return {"failed": True, "msg": "callsheet verify has no consent to run this task outside check mode"}
        Watcher.outermost, record["is_retry"] = record, self.attempts > 0
        self.attempts += 1
        try:
            result = self.run(*given, **named)
            record["diff"] = result.get("diff") if result.get("changed") else None
            record["real_result"] = None if task.check_mode else result
            return result
        finally:
            Watcher.outermost = None
            write(record)


def watch_actions(initialize: Callable[..., None] = ActionBase.__init__) -> None:
    def watched(action: Any, *given: Any, **named: Any) -> None:
        initialize(action, *given, **named)
        Watcher(action)

    ActionBase.__init__ = watched


def write_result(kind: str, result: Any, status: str = "") -> None:
    # From ansible-core 2.19 on, the names have no underscore.
    task, host, fields = (getattr(result, it if hasattr(result, it) else f"_{it}") for it in ("task", "host", "result"))
    write(
        {
            "kind": kind,
            "host": host.name,
            "place": place(task),
            "action": short_action(task),
            "status": status or ("changed" if fields.get("changed") else "ok"),
            "result": {
                key: fields[key] for key in SETTINGS["result_keys"].get(short_action(task), []) if key in fields
            },
        }
    )


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "callsheet_verify"

    def __init__(self) -> None:
        super().__init__()
        watch_actions()

    def v2_runner_on_ok(self, result: Any) -> None:
        write_result("task", result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        write_result("task", result, "failed")

    def v2_runner_on_skipped(self, result: Any) -> None:
        write_result("task", result, "skipped")

    def v2_runner_on_unreachable(self, result: Any) -> None:
        write_result("task", result, "unreachable")

    def v2_runner_item_on_ok(self, result: Any) -> None:
        write_result("item", result)

    def v2_runner_item_on_failed(self, result: Any) -> None:
        write_result("item", result, "failed")

    def v2_runner_item_on_skipped(self, result: Any) -> None:
        write_result("item", result, "skipped")

    def v2_playbook_on_stats(self, stats: Any) -> None:
        write({"kind": "end"})
