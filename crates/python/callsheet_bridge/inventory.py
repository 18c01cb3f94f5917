"""A copy of callsheet's inventory as Ansible's objects, and what a plugin has changed in it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import jinja2
from ansible.inventory.data import InventoryData

from callsheet_bridge import adapter

Fields = dict[str, Any]


def marked(value: Any) -> Any:
    """As an inventory script would write it: text is a template unless it says otherwise."""
    if isinstance(value, jinja2.Undefined):
        return None  # A vault that can't be opened.
    if isinstance(value, Mapping):
        return {str(key): marked(member) for key, member in value.items()}
    if isinstance(value, (list, tuple, set)):
        return [marked(member) for member in value]
    if adapter.is_vaulted(value) or isinstance(value, str) and "{" in value and not adapter.is_trusted(value):
        return {"__ansible_unsafe": str(value)}
    return value


def dump(value: Any) -> str:
    return json.dumps(value, default=lambda other: getattr(other, "isoformat", other.__str__)())


def changed_variables(before: Fields, now: Fields, owner: str, removed: list[str]) -> Fields:
    """Both are `marked`."""
    removed += [f"the variable `{name}` of {owner}" for name in before if name not in now]
    return {name: value for name, value in now.items() if name not in before or before[name] != value}


def describe_group(group: Any) -> Fields:
    return {
        "hosts": dict.fromkeys(host.name for host in group.hosts),
        "children": dict.fromkeys(child.name for child in group.child_groups),
        "vars": marked(group.vars) | {"ansible_group_priority": group.priority},
    }


NEW_GROUP: Fields = {"hosts": {}, "children": {}, "vars": {"ansible_group_priority": 1}}


class Copy:
    def __init__(self, snapshot: Fields) -> None:
        """`snapshot` is what `Inventory::snapshot` gives."""
        self.data = data = InventoryData()
        for name, variables in snapshot["hosts"].items():
            data.add_host(name)
            data.hosts[name].vars = adapter.as_loaded(variables)
        for name, about in snapshot["groups"].items():
            data.groups.setdefault(name, adapter.group(name))
            data.groups[name].vars, data.groups[name].priority = adapter.as_loaded(about["vars"]), about["priority"]
        for name, about in snapshot["groups"].items():
            for child in about["children"]:
                data.groups[name].add_child_group(data.groups[child])
        for name, about in snapshot["groups"].items():
            for host in about["hosts"]:
                data.groups[name].add_host(data.hosts[host])
        self.hosts = {name: marked(host.vars) for name, host in data.hosts.items()}
        self.groups = {name: describe_group(group) for name, group in data.groups.items()}

    def take_changes(self, only_hosts: Iterable[str] | None = None) -> Fields | None:
        """What has changed since the last call, as `InventoryChanges` takes it."""
        removed: list[str] = []
        hosts, groups = {}, {}
        if only_hosts is None:
            removed += [f"the host {name}" for name in self.hosts if name not in self.data.hosts]
            removed += [f"the group {name}" for name in self.groups if name not in self.data.groups]
            groups = self.changed_groups(removed)
        for name in self.data.hosts if only_hosts is None else only_hosts:
            now, is_new = marked(self.data.hosts[name].vars), name not in self.hosts
            if is_new:
                # callsheet gives a host these itself.
                self.hosts[name] = {key: now[key] for key in ("inventory_file", "inventory_dir") if key in now}
            changed = changed_variables(self.hosts[name], now, f"the host {name}", removed)
            if changed or is_new:
                hosts[name] = changed
            self.hosts[name] = now
        if not (hosts or groups or removed):
            return None
        return {"added": dump(groups | {"_meta": {"hostvars": hosts}}), "removed": removed}

    def changed_groups(self, removed: list[str]) -> Fields:
        changed = {}
        for name, group in self.data.groups.items():
            before, now = self.groups.get(name, NEW_GROUP), describe_group(group)
            added: Fields = {"vars": changed_variables(before["vars"], now["vars"], f"the group {name}", removed)}
            for part in ("hosts", "children"):
                added[part] = [member for member in now[part] if member not in before[part]]
                # A host leaves `ungrouped` by joining any other group.
                left = [member for member in before[part] if member not in now[part] and name != "ungrouped"]
                removed += [f"{member} from the group {name}" for member in left]
            if any(added.values()) or name not in self.groups:
                changed[name] = added
            self.groups[name] = now
        return changed
