"""A Python module with everything that it imports from Ansible, as a zip whose bytes depend on nothing else."""

from __future__ import annotations

import glob
import hashlib
import io
import os
import re
import sys
import zipfile
from collections.abc import Iterable
from typing import Any

import ansible
from ansible.utils.collection_loader import AnsibleCollectionConfig

from callsheet_bridge import adapter
from callsheet_bridge.wire import Peer


def build(peer: Peer, name: str, path: str) -> dict[str, Any]:
    importable, archive = adapter.module_archive(name, path)
    steady = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(steady, "w") as target:
        files = {member: source.read(member) for member in sorted(set(source.namelist()))}
        for member, content in files.items():
            target.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)
    # Modules with the same `basic` can share a warm interpreter.
    base = files.get("ansible/module_utils/basic.py", b"") + files.get("ansible/__init__.py", b"")
    built = {"module": importable, "archive": steady.getvalue(), "base": hashlib.sha1(base).hexdigest()}
    return built | sources(files)


def sources(members: Iterable[str]) -> dict[str, Any]:
    """Where a change could give another archive: in any file of `trees`, or in the names in one of `listings`."""
    core = os.path.dirname(ansible.__file__)
    trees = [sys.executable, *(os.path.join(core, part) for part in ("release.py", "config", "module_utils"))]
    trees += adapter.module_utils_folders()
    # The first is the bridge's own, which is new in each run.
    listings = sys.path[1:]
    used = {os.path.join(*name.split("/")[1:3]) for name in members if re.match(r"ansible_collections/\w+/\w+/", name)}
    for root in AnsibleCollectionConfig.collection_paths:
        home = os.path.join(root, "ansible_collections")
        # A module may try to import from a collection that is not installed yet.
        listings += [home, *glob.glob(os.path.join(glob.escape(home), "*"))]
        parts = [os.path.join(name, part) for name in sorted(used) for part in ("meta", "plugins/module_utils")]
        trees += [os.path.join(home, part) for part in parts]
    return {"trees": trees, "listings": listings, "python": os.path.realpath(sys.executable)}
