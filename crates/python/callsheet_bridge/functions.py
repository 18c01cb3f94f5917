"""Filters, tests and lookups."""

from __future__ import annotations

from typing import Any

from callsheet_bridge import adapter
from callsheet_bridge.project import Cluster
from callsheet_bridge.wire import Peer


def names(peer: Peer, kind: str) -> list[str]:
    return adapter.function_names(kind)


def call(peer: Peer, kind: str, name: str, args: list[Any], options: dict[str, Any], scope: Any, folder: str) -> Any:
    return adapter.call_function(kind, name, args, options, scope, folder)


def lookup(peer: Peer, name: str, terms: list[Any], options: dict[str, Any], variables: dict[str, Any]) -> Any:
    loader = adapter.data_loader(variables.get("playbook_dir", "."))
    return adapter.run_lookup(name, terms, options, Cluster(peer, loader).complete(variables), loader)
