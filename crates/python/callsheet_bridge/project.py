"""The project as plugins see it: its folders and its variables."""

from __future__ import annotations

import importlib
from typing import Any

from ansible.inventory.host import Host
from ansible.plugins import loader as plugin_loaders
from ansible.vars.hostvars import HostVars

from callsheet_bridge import adapter
from callsheet_bridge.wire import Peer


def enter(peer: Peer, homes: list[str], modules: list[str], command_line: dict[str, Any]) -> None:
    """Adds the plugins beside the playbooks and in the roles, and the module folders of the command line."""
    adapter.set_command_line(command_line)
    for home in homes:
        plugin_loaders.add_all_plugin_dirs(home)
    for folder in modules:
        plugin_loaders.module_loader.add_directory(folder)


def check(peer: Peer) -> None:
    """Does once what each kind of plugin needs, for `callsheet doctor`."""
    for name in ("actions", "callbacks", "functions", "payloads", "sources"):
        importlib.import_module(f"callsheet_bridge.{name}")
    adapter.module_archive("ping", plugin_loaders.module_loader.find_plugin("ansible.builtin.ping"))
    adapter.call_function("filter", "ansible.builtin.basename", ["a/b"], {}, {}, ".")


class Cluster:
    """Stands in for the inventory and the variable manager behind `hostvars`, and asks for a host at a time."""

    localhost = None
    _hostvars = None

    def __init__(self, peer: Peer, loader: Any) -> None:
        self.peer, self._loader = peer, loader
        self.known: dict[str, dict[str, Any] | None] = {}
        self.delegated: dict[str, Any] = {}

    @property
    def hosts(self) -> dict[str, None]:
        return dict.fromkeys(self.peer.ask("hosts"))

    def variables(self, name: str) -> dict[str, Any] | None:
        if name not in self.known:
            self.known[name] = self.peer.ask("host", name=name)
        return self.known[name]

    def get_host(self, name: str) -> Any:
        return Host(name) if self.variables(name) is not None else None

    def get_vars(self, host: Any, **options: Any) -> dict[str, Any]:
        return dict(self.variables(host.name) or {})

    def get_delegated_vars_and_hostname(self, templar: Any, task: Any, variables: Any) -> tuple[Any, Any]:
        return (
            ({"ansible_delegated_vars": self.delegated}, next(iter(self.delegated))) if self.delegated else ({}, None)
        )

    def complete(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Adds the names that are no stored variable."""
        variables["hostvars"] = HostVars(inventory=self, variable_manager=self, loader=self._loader)
        if not adapter.MARKS_TRUST:
            variables["omit"] = adapter.omit()
        variables["vars"] = dict(variables)
        return variables
