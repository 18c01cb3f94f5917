"""Hosts that are not POSIX machines, which Ansible's own executor and connections reach."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from projects import PEERS, PROGRAM, ProjectTest


class Restconf(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps({"asked": self.path}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Devices(ProjectTest):
    def test_a_network_device_is_reached_over_a_persistent_connection(self):
        server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Restconf))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        self.write(
            "hosts",
            f"switch ansible_host=127.0.0.1 ansible_httpapi_port={server.server_port} ansible_user=admin "
            "ansible_connection=ansible.netcommon.httpapi ansible_network_os=ansible.netcommon.restconf",
        )
        self.tasks(
            "{ansible.netcommon.restconf_get: {path: '/{{ item }}'}, loop: [ports, vlans], register: got}",
            "debug: {msg: \"{{ got.results | map(attribute='response.asked') | join(' ') }}\"}",
        )
        for dialect in ("classic", "modern"):
            python = PEERS / dialect / "bin/python"
            out, _ = self.command(PROGRAM, "playbook", "-i", "hosts", "play.yml", CALLSHEET_PYTHON=str(python))
            self.assertIn('"/restconf/ports /restconf/vlans"', out)
