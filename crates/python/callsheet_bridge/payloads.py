"""A Python module with everything that it imports from Ansible, as a zip whose bytes depend on nothing else."""

from __future__ import annotations

import hashlib
import io
import zipfile
from typing import Any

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
    return {"module": importable, "archive": steady.getvalue(), "base": hashlib.sha1(base).hexdigest()}
