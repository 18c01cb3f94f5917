"""Inventory, vars and cache plugins."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.inventory.data import InventoryData
from ansible.inventory.group import Group
from ansible.inventory.host import Host
from ansible.plugins.loader import cache_loader, inventory_loader
from ansible.vars.plugins import get_vars_from_path

from callsheet_bridge import adapter
from callsheet_bridge.wire import Peer


def marked(value: Any) -> Any:
    """As an inventory script would write it: text is a template unless it says otherwise."""
    if isinstance(value, Mapping):
        return {str(key): marked(member) for key, member in value.items()}
    if isinstance(value, (list, tuple, set)):
        return [marked(member) for member in value]
    if adapter.is_vaulted(value) or isinstance(value, str) and "{" in value and not adapter.is_trusted(value):
        return {"__ansible_unsafe": str(value)}
    return value


def dump(value: Any) -> str:
    return json.dumps(marked(value), default=lambda other: getattr(other, "isoformat", other.__str__)())


def inventory(peer: Peer, plugin: str, source: str) -> str | None:
    found = inventory_loader.get(plugin)
    if found is None:
        raise adapter.error(f"inventory config '{source}' specifies unknown plugin '{plugin}'", False)
    if not found.verify_file(source):
        return None
    data = InventoryData()
    found.parse(data, adapter.data_loader("."), source, cache=True)
    if getattr(found, "_cache", None) is not None and hasattr(found, "update_cache_if_changed"):
        found.update_cache_if_changed()
    own = {"inventory_file", "inventory_dir"}
    answer: dict[str, Any] = {
        name: {
            "hosts": [host.name for host in group.hosts],
            "children": [child.name for child in group.child_groups],
            "vars": group.vars | ({"ansible_group_priority": group.priority} if group.priority != 1 else {}),
        }
        for name, group in data.groups.items()
    }
    hosts = {name: {key: host.vars[key] for key in host.vars if key not in own} for name, host in data.hosts.items()}
    return dump(answer | {"_meta": {"hostvars": hosts}})


def variables(peer: Peer, folder: str, name: str, is_host: bool) -> str:
    """What the vars plugins give, apart from `host_group_vars`, which is native."""
    enabled = constants.VARIABLE_PLUGINS_ENABLED
    enabled[:] = [plugin for plugin in enabled if not plugin.endswith("host_group_vars")]
    entities = [Host(name) if is_host else Group(name)]
    stages = ["inventory", "task"] if constants.RUN_VARS_PLUGINS == "start" else ["task"]
    found: dict[str, Any] = {}
    for stage in stages:
        found |= get_vars_from_path(adapter.data_loader(folder), folder, entities, stage)
    return dump(found)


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
