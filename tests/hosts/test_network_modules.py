"""get_url and uri against servers that the tests start on the loopback address, beside real Ansible."""

import gzip
import hashlib
import json
import ssl
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from scenarios import Scenario, converges, fails, once, sh

FILE = b"payload\n"
ADDRESS = "127.125.1.1"


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.path == "/dated" and "If-Modified-Since" in self.headers:
            self.reply(304)
        elif self.path in ("/file", "/dated"):
            self.reply(200, FILE, Content_Disposition='attachment; filename="named"')
        elif self.path == "/packed":
            self.reply(200, gzip.compress(FILE), Content_Encoding="gzip")
        elif self.path == "/moved":
            self.reply(302, Location="echo", Set_Cookie="a=1; Path=/")
        elif self.path == "/private" and "Authorization" not in self.headers:
            self.reply(401, WWW_Authenticate='Basic realm="test"')
        else:
            names = ("Content-Type", "Authorization", "Cookie", "User-Agent", "X-Token")
            seen = {"method": self.command, "body": body} | {name: self.headers.get(name) for name in names}
            self.reply(200, json.dumps(seen).encode(), Content_Type="application/json")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


class NetworkModules(Scenario):
    net = 125

    def serve(self, port, context=None):
        server = ThreadingHTTPServer((ADDRESS, port), Handler)
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"{'https' if context else 'http'}://{ADDRESS}:{port}"

    def test_http(self):
        base, checksum = self.serve(8080), f"sha256:{hashlib.sha256(FILE).hexdigest()}"
        self.agree(
            [
                converges("get_url", url=f"{base}/dated", dest="/srv/dated", mode="0600"),
                once("get_url", url=f"{base}/dated", dest="/srv/dated", ignore="checksum_src checksum_dest"),
                converges("get_url", url=f"{base}/file", dest="/srv"),
                converges(
                    "get_url", url=f"{base}/packed", dest="/srv/unpacked", tmp_dest="", client_cert="", client_key=""
                ),
                sh("echo other >/srv/dated"),
                converges("get_url", url=f"{base}/dated", dest="/srv/dated", checksum=checksum, backup=True),
                converges("get_url", url="file:///srv/dated", dest="/srv/local"),
                once("uri", url=f"{base}/moved", headers={"X-Token": 7}),
                once("uri", url=f"{base}/moved", method="POST", body="x", status_code=302, ignore="body"),
                once("uri", url=f"{base}/moved", method="POST", body="x", follow_redirects="all"),
                once("uri", url=f"{base}/echo", method="PUT", body={"é": [1, None]}, body_format="json"),
                once("uri", url=f"{base}/echo", method="POST", body={"a b": ["&", 2]}, body_format="form-urlencoded"),
                once("uri", url=f"{base}/echo", method="POST", src="/srv/local", remote_src=True),
                once("uri", url=f"{base}/echo", method="DELETE", return_content=True, src="", ca_path=""),
                once("uri", url=f"{base}/private", user="someone", password="sesame"),
                once("uri", url=f"{base}/file", dest="/srv/stored", mode="0640"),
                fails("uri", url=f"{base}/private"),
                fails("uri", url=f"http://{ADDRESS}:8081/"),
                once("wait_for", host=ADDRESS, port=8081, state="drained"),
                sh("cd /srv; cat dated named unpacked local stored; ls -A | grep -v '~$'"),
            ]
        )

    def test_certificates_are_checked(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        leaf = f"-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{ADDRESS} -CA ca.pem -CAkey ca.key"
        for rest in ("-subj /CN=ca -keyout ca.key -out ca.pem", f"-subj /CN=server -keyout key -out pem {leaf}"):
            subprocess.run(f"{request} {rest}".split(), cwd=folder, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "pem", folder / "key")
        url = self.serve(8443, context) + "/file"
        results = self.converge(
            [
                fails("get_url", url=url, dest="/srv/never"),
                converges("get_url", url=url, dest="/srv/unchecked", validate_certs=False),
                once("copy", content=(folder / "ca.pem").read_text(), dest="/srv/ca.pem"),
                once("uri", url=url, ca_path="/srv/ca.pem"),
                sh("cat /srv/ca.pem >>/etc/ssl/certs/ca-certificates.crt"),
                converges("get_url", url=url, dest="/srv/checked"),
            ]
        )
        self.assertIn("CERTIFICATE_VERIFY_FAILED", results[0]["msg"])
