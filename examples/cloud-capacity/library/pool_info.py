#!/usr/bin/python
"""Describes a pool: its `capacity`, and its `machines`, each with a name, state, address and port."""

import json
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule({"path": {"type": "path", "required": True}}, supports_check_mode=True)
module.exit_json(changed=False, **json.loads(Path(module.params["path"]).read_text()))
