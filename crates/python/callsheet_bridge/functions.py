"""Filters, tests and lookups."""

from __future__ import annotations

from typing import Any

from callsheet_bridge import adapter
from callsheet_bridge.project import Cluster
from callsheet_bridge.wire import Peer


def names(peer: Peer, kind: str) -> list[str]:
    return adapter.function_names(kind)


def codec(direction: str, data: str, encoding: str, errors: str) -> str:
    """Convert in an encoding that callsheet does not know. Bytes travel as one character each."""
    if direction == "encode":
        return data.encode(encoding, errors).decode("latin-1")
    return data.encode("latin-1").decode(encoding, errors)


def call(peer: Peer, kind: str, name: str, args: list[Any], options: dict[str, Any], scope: Any, folder: str) -> Any:
    if name == "callsheet codec":
        return codec(*args)
    return adapter.call_function(kind, name, args, options, scope, folder)


def lookup(peer: Peer, name: str, terms: list[Any], options: dict[str, Any], variables: dict[str, Any]) -> Any:
    loader = adapter.data_loader(variables.get("playbook_dir", "."))
    return adapter.run_lookup(name, terms, options, Cluster(peer, loader).complete(variables), loader)
