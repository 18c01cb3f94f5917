"""Undo and `--confirm-within` on a virtual machine, with systemd, sudo and firewalld. tools/test-machines runs it."""

import json
import os
import subprocess
import time

STATE = """
sysctl vm.swappiness net.ipv4.tcp_fin_timeout; hostname; findmnt -rn /mnt/data /dev/shm; cat /etc/fstab /etc/hostname
systemctl is-enabled cron probe; systemctl is-active cron probe firewalld; lsmod | grep -c ^dummy; ls /mnt /etc/sysctl.d
ls /etc/systemd/system /etc/modules-load.d; cat /run/reader /etc/reader.conf; true
"""
FIREWALL = "firewall-cmd --list-ports; firewall-cmd --permanent --list-services"
READER = "[Service]\\nType=oneshot\\nRemainAfterExit=yes\\nExecStart=cp /etc/reader.conf /run/reader\\n"
PROBE = "[Service]\nExecStart=sleep 999\n[Install]\nWantedBy=multi-user.target\n"
CHANGES = [
    {"sysctl": {"name": "vm.swappiness", "value": 7, "sysctl_file": "/etc/sysctl.d/own.conf"}},
    {"sysctl": {"name": "net.ipv4.tcp_fin_timeout", "value": 9, "sysctl_set": True, "reload": False}},
    {"hostname": {"name": "renamed"}},
    {"modprobe": {"name": "dummy", "persistent": "present"}},
    {"mount": {"path": "/mnt/data", "src": "/dev/vdb", "fstype": "ext4", "state": "mounted"}},
    {"copy": {"content": "on the disk", "dest": "/mnt/data/file"}},
    {"mount": {"path": "/dev/shm", "src": "tmpfs", "fstype": "tmpfs", "opts": "noexec,nosuid", "state": "mounted"}},
    {"copy": {"content": PROBE, "dest": "/etc/systemd/system/probe.service"}},
    {"systemd": {"name": "probe", "state": "started", "enabled": True, "daemon_reload": True}},
    {"service": {"name": "cron", "state": "stopped", "enabled": False}},
    {"systemd": {"name": "cron", "masked": True}},
    {"copy": {"content": "new", "dest": "/etc/reader.conf"}},
    {"service": {"name": "reader", "state": "restarted"}},
]
FIREWALL_CHANGES = [
    {"firewalld": {"port": "8080/tcp", "state": "enabled"}},
    {"firewalld": {"service": "http", "state": "enabled", "permanent": True}},
]
LOCK_OUTS = {
    "a broken sshd_config": [
        {"lineinfile": {"path": "/etc/ssh/sshd_config", "line": "NoSuchOption yes"}},
        {"service": {"name": "ssh", "state": "restarted"}},
    ],
    "a removed key": [{"file": {"path": "/home/deploy/.ssh/authorized_keys", "state": "absent"}}],
    "a bad sudoers file": [{"copy": {"content": "deploy ALL=(ALL NOPASSWD ALL", "dest": "/etc/sudoers.d/vm"}}],
    "a closed port": [{"firewalld": {"service": "ssh", "state": "disabled"}}],
}


class Machine:
    def __init__(self, program, work):
        self.program, self.work = program, work

    def ssh(self, command, user="root"):
        login = ["ssh", "-n", "-F", self.work / "vm/ssh_config", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"]
        return subprocess.run([*login, "-l", user, "vm1", command], capture_output=True, text=True)

    def callsheet(self, *words):
        env = os.environ | {"CALLSHEET_PYTHON": "none", "CALLSHEET_JOURNAL_DIR": str(self.work)}
        return subprocess.run([self.program, *words], cwd=self.work, env=env, capture_output=True, text=True)

    def play(self, tasks, *more):
        (self.work / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
        return self.callsheet("playbook", "-i", "vm/hosts.ini", "play.yml", "-b", "-e", "ansible_user=deploy", *more)

    def is_undone(self, tasks, look):
        before = self.ssh(look).stdout
        run, changed, undo = self.play(tasks, "--undoable"), self.ssh(look).stdout, self.callsheet("undo", "--yes")
        after = self.ssh(look).stdout
        if not (passed := (run.returncode, undo.returncode) == (0, 0) and before == after != changed):
            print(f"FAIL undo\n{run.stdout[-1500:]}{undo.stdout}{undo.stderr}before:\n{before}after:\n{after}")
        return passed

    def survives(self, name, tasks):
        marked = [{"copy": {"content": "", "dest": "/etc/marker"}}, *tasks]
        run, deadline = self.play(marked, "--confirm-within=15"), time.monotonic() + 180
        while (
            is_locked := self.ssh("sudo -n test ! -e /etc/marker", "deploy").returncode
        ) and time.monotonic() < deadline:
            time.sleep(3)
        if not (passed := run.returncode == 4 and "Not confirmed" in run.stderr and not is_locked):
            print(f"FAIL {name}: still locked: {bool(is_locked)}\n{run.stdout[-1500:]}{run.stderr}")
        return passed


def outcomes(program, work):
    machine = Machine(program, work)
    unit = f"printf '{READER}' >/etc/systemd/system/reader.service"
    machine.ssh(f"mkfs.ext4 -q /dev/vdb; echo old >/etc/reader.conf; {unit}; systemctl start reader").check_returncode()
    passed = [machine.is_undone(CHANGES, STATE)]
    machine.ssh("systemctl start firewalld").check_returncode()
    passed.append(machine.is_undone(FIREWALL_CHANGES, FIREWALL))
    return passed + [machine.survives(name, tasks) for name, tasks in LOCK_OUTS.items()]
