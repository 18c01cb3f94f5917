#!/usr/bin/python
"""Packs files into a tar archive that says which architecture built it. Equal files give an equal archive."""

import io
import os
import platform
import tarfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule


def packed(files: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def main() -> None:
    options = {
        "sources": {"type": "list", "elements": "path", "required": True},
        "dest": {"type": "path", "required": True},
    }
    module = AnsibleModule(options, supports_check_mode=True)
    files = {os.path.basename(path): Path(path).read_bytes() for path in module.params["sources"]}
    image, destination = (
        packed(files | {"architecture": platform.machine().encode() + b"\n"}),
        Path(module.params["dest"]),
    )
    changed = not destination.exists() or destination.read_bytes() != image
    if changed and not module.check_mode:
        draft = Path(module.tmpdir, "image")
        draft.write_bytes(image)
        module.atomic_move(str(draft), str(destination))
    module.exit_json(changed=changed)


main()
