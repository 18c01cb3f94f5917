"""Each way of installing, outside the checkout, and then a host configured with the result. tools/release runs it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from projects import ProjectTest
from scenarios import ROOT

DIST = Path(os.environ.get("CALLSHEET_DIST", ROOT / "target/dist"))
# With Debian's name for it, and what runs its programs on an x86_64 machine.
ARCHITECTURES = {"x86_64": ("amd64", []), "aarch64": ("arm64", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"])}
MODULE = """
    from ansible.module_utils.basic import AnsibleModule
    AnsibleModule({}).exit_json(answer=42)
"""


class Routes(ProjectTest):
    def setUp(self):
        super().setUp()
        del self.env["CALLSHEET_PYTHON"]
        self.fleet(2, 130)
        self.tasks("copy: {content: '{{ inventory_hostname }}', dest: /etc/configured}")

    def install(self, *command):
        """With the caller's own environment, which says where packages come from."""
        subprocess.run(command, cwd=self.folder, stdin=subprocess.DEVNULL, check=True)

    def configure_with(self, *program):
        self.command(*program, "playbook", "-i", "fleet/hosts.ini", "play.yml")
        self.assertEqual(self.on("node002", "cat /etc/configured; rm /etc/configured"), "node002")

    def built(self):
        """The architectures that were built."""
        found = {arch: about for arch, about in ARCHITECTURES.items() if list(DIST.glob(f"*{arch}*.tar.gz"))}
        self.assertTrue(found)
        return found.items()

    def test_the_checksums_cover_every_file(self):
        checked = self.command("env", "-C", DIST, "sha256sum", "--check", "SHA256SUMS")[0]
        self.assertEqual([checked.count(": OK"), len(list(DIST.iterdir())) - 1], [4 * len(self.built())] * 2)

    def test_the_wheels_and_their_extra(self):
        self.install(sys.executable, "-m", "venv", "venv")
        pip = ["venv/bin/pip", "install", "--quiet", "--no-compile"]
        for arch, (_, emulator) in self.built():
            platform = ["--platform", f"manylinux_2_28_{arch}", "--only-binary=:all:", "--target", arch]
            self.install(*pip, *platform, *DIST.glob(f"*{arch}.whl"))
            self.configure_with(*emulator, f"{arch}/bin/callsheet")
        self.install(*pip, f"{next(DIST.glob('*x86_64.whl'))}[ansible]")
        self.write("library/mine.py", MODULE)
        self.tasks(
            "{mine: {}, register: mine}", "copy: {content: 'node00{{ mine.answer - 40 }}', dest: /etc/configured}"
        )
        self.configure_with("venv/bin/callsheet")

    def test_the_archives(self):
        for arch, (_, emulator) in self.built():
            self.command("tar", "xf", *DIST.glob(f"*{arch}*.tar.gz"))
            (program,) = self.folder.glob(f"callsheet-*{arch}*/bin/callsheet")
            self.configure_with(*emulator, program)
            doctor = json.loads(self.command(*emulator, program, "doctor", "--json")[0])
            self.assertEqual(sorted(doctor["agents"]), ["aarch64", "x86_64"])
            needed = re.findall(r"GLIBC_2\.(\d+)", self.command("readelf", "--version-info", program)[0])
            self.assertLessEqual(max(map(int, needed)), 28)

    def test_the_agents_hold_no_glibc_and_find_accounts_that_only_nss_knows(self):
        self.command("tar", "xf", *DIST.glob("*x86_64*.tar.gz"))
        (program,) = self.folder.glob("callsheet-*/bin/callsheet")
        # nss-systemd stands for any directory service: it is a plugin of the host's glibc, with accounts of its own.
        record = '{"userName": "remote", "uid": 60123, "gid": 60123}'
        self.on(
            "node002",
            f"mkdir -p /etc/userdb; cd /etc/userdb; echo '{record}' >remote.user; ln -s remote.user 60123.user",
        )
        self.on("node002", "sed -i 's/^passwd:.*/passwd: files systemd/' /etc/nsswitch.conf; ! grep remote /etc/passwd")
        self.tasks("copy: {content: '', dest: /etc/owned, owner: remote}")
        self.command(program, "playbook", "-i", "fleet/hosts.ini", "-l", "node002", "play.yml")
        self.assertEqual(
            self.on("node002", "stat -c %u /etc/owned; ! grep -a GLIBC .ansible/callsheet/agent-*"), "60123\n"
        )

    def test_a_package_on_one_host_configures_another(self):
        self.command("scp", "-F", "fleet/ssh_config", *DIST.glob("*.[dr][ep][bm]"), "play.yml", "fleet/key", "node001:")
        self.command("scp", "-F", "fleet/ssh_config", "fleet/known_hosts", "node001:.ssh/")
        run = (
            "/usr/bin/callsheet playbook -i node002, -e ansible_host=127.130.0.2 -e ansible_port=2222 --private-key key"
        )
        for arch, (debian_name, emulator) in self.built():
            # The host is Debian, so rpm knows none of its packages, and dpkg none for another architecture.
            forced = "--force-architecture --force-depends" * bool(emulator)
            for install, remove in (
                (f"dpkg --install {forced} *{debian_name}.deb", f"dpkg --purge callsheet:{debian_name}"),
                (f"rpm --install --nodeps --ignorearch *{arch}.rpm", "rpm --erase callsheet"),
            ):
                self.on("node001", f"{install} && ls /usr/share/bash-completion/completions/callsheet")
                self.on("node001", f"{' '.join(emulator)} {run} play.yml && {remove} && test ! -e /usr/bin/callsheet")
                self.assertEqual(self.on("node002", "cat /etc/configured; rm /etc/configured"), "node002")

    def test_cargo_install_from_git(self):
        # Unoptimised, since the route is what is tried. It builds the last commit.
        where = ["--git", ROOT.as_uri(), "--root", self.folder / "cargo"]
        self.install("cargo", "install", "--quiet", "--locked", "--debug", *where, "callsheet")
        self.configure_with("cargo/bin/callsheet")
