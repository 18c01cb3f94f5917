"""Inventory, vars and cache plugins."""

from __future__ import annotations

import functools
from typing import Any

from ansible import constants
from ansible.plugins.loader import cache_loader, inventory_loader
from ansible.vars.plugins import get_vars_from_path

from callsheet_bridge import adapter
from callsheet_bridge.inventory import Copy, Fields, dump, marked
from callsheet_bridge.wire import Peer


def inventory(peer: Peer, plugin: str, source: str, earlier: list[str]) -> Fields | None:
    """`None` if the source is not for this plugin."""
    found = inventory_loader.get(plugin)
    if found is None:
        raise adapter.error(f"inventory config '{source}' specifies unknown plugin '{plugin}'", False)
    if not found.verify_file(source):
        return None
    copy = Copy(peer.ask("inventory"))
    copy.data.current_source, copy.data.processed_sources = source, earlier
    found.parse(copy.data, adapter.data_loader("."), source, cache=True)
    if getattr(found, "_cache", None) is not None and hasattr(found, "update_cache_if_changed"):
        found.update_cache_if_changed()
    return copy.take_changes() or {"added": "{}", "removed": []}


def variables(peer: Peer, folder: str, name: str, is_host: bool, snapshot: Fields) -> str:
    """What the vars plugins give, apart from `host_group_vars`, which is native."""
    enabled = constants.VARIABLE_PLUGINS_ENABLED
    enabled[:] = [plugin for plugin in enabled if not plugin.endswith("host_group_vars")]
    copy = Copy(snapshot)
    entity = copy.data.hosts[name] if is_host else copy.data.groups[name]
    stages = ["inventory", "task"] if constants.RUN_VARS_PLUGINS == "start" else ["task"]
    found: dict[str, Any] = {}
    for stage in stages:
        found |= get_vars_from_path(adapter.data_loader(folder), folder, [entity], stage)
    if copy.take_changes():
        problem = f"a vars plugin changed the inventory when asked about {name}, which callsheet does not support"
        raise adapter.error(f"{problem}; have it return the variables", False)
    return dump(marked(found))


@functools.cache
def fact_cache() -> Any:
    found = cache_loader.get(constants.CACHE_PLUGIN)
    if found is None:
        raise adapter.error(f"Unable to load the facts cache plugin ({constants.CACHE_PLUGIN})", False)
    return found


def load_facts(peer: Peer, host: str) -> Any:
    return fact_cache().get(host) if fact_cache().contains(host) else None


def store_facts(peer: Peer, host: str, facts: dict[str, Any] | None) -> None:
    if facts is not None:
        fact_cache().set(host, facts)
    elif fact_cache().contains(host):
        fact_cache().delete(host)
