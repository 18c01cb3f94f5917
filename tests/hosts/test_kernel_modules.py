"""Modules that would change the kernel, which test hosts share with the controller: their programs are stand-ins."""

from scenarios import Scenario, converges, fails, once, program, sh

SYSCTL = """#!/bin/bash
case "$*" in
  *-n*) cat "/srv/${!#}" ;;
  *-w*) echo "${2#*=}" >"/srv/${2%%=*}" ;;
  *-p*) grep -v '^#' "$2" | grep = | while IFS== read -r name value; do echo "$value" >"/srv/$name"; done ;;
esac
"""

MOUNT = """#!/bin/sh
echo "${0##*/} $*" >>/srv/calls
case "$*" in *broken*) echo no >&2; exit 32 ;; esac
"""

# A module counts as loaded if the list of built-in ones has it.
MODPROBE = """#!/bin/sh
case "$*" in *" -n") exit ;; esac
echo "$*" >>/srv/calls
list=/lib/modules/$(uname -r)/modules.builtin
if [ "$1" = -r ]; then : >$list; else echo "kernel/$1.ko" >$list; fi
"""

FIREWALL = """#!/bin/bash
layer=running zone=public
[[ $0 == *offline* ]] && layer=stored
for word; do
  case $word in
    --state) test -e /srv/up; exit ;;
    --permanent) layer=stored ;;
    --zone=*) zone=${word#*=} ;;
    --query-*) grep -qxF "$zone ${word#--query-}" /srv/$layer; exit ;;
    --add-* | --change-*) echo "$zone ${word#--*-}" >>/srv/$layer ;;
    --remove-*) grep -vxF "$zone ${word#--remove-}" /srv/$layer >/tmp/rest; cp /tmp/rest /srv/$layer ;;
    --list-ports) echo $(sed -n "s/^$zone port=//p" /srv/$layer) ;;
    --get-default-zone) echo public ;;
    --get-zones) echo public $(cat /srv/zones) ;;
    --new-zone=*) echo "${word#*=}" >>/srv/zones ;;
    *) exit 2 ;;
  esac
done
"""


class KernelModules(Scenario):
    net = 123

    def test_sysctl(self):
        self.agree(
            [
                program("/usr/sbin/sysctl", SYSCTL),
                sh(r"printf ' # note\ndemo.a = 1\ndemo.b=2\n' >/etc/sysctl.conf; echo 0 >/srv/demo.c"),
                converges("sysctl", name="demo.b", value="4 5"),
                sh("echo 9 >/srv/demo.b"),
                converges("sysctl", name="demo.b", value="4 5"),
                converges("sysctl", name="demo.c", value=True, sysctl_set=True, reload=False),
                converges("sysctl", name="demo.a", state="absent"),
                sh("cat /etc/sysctl.conf; grep '' /srv/demo.*"),
            ]
        )

    def test_mount(self):
        export = {"src": "nfs:/x", "fstype": "nfs"}
        self.agree(
            [
                program("/usr/bin/mount", MOUNT),
                program("/usr/bin/umount", MOUNT),
                converges("mount", path="/srv", src="none", fstype="tmpfs", opts="size=1g", state="mounted"),
                once("mount", path="/srv/new/point", state="mounted", **export),
                fails("mount", path="/srv/broken/point", state="mounted", **export),
                once("mount", path="/srv/short", state="ephemeral", opts="ro", **export),
                once("mount", path="/srv", state="remounted", opts="ro"),
                once("mount", path="/srv", state="unmounted"),
                converges("mount", path="/srv/later", state="present", boot=False, **export),
                converges("mount", path="/srv/new/point", state="absent"),
                sh("cat /etc/fstab /srv/calls; find /srv | sort"),
            ]
        )

    def test_modprobe(self):
        look = sh("cat /srv/calls /etc/modules-load.d/demo_net.conf /etc/modprobe.d/demo_net.conf")
        results = self.converge(
            [
                program("/usr/sbin/modprobe", MODPROBE),
                sh("mkdir -p /lib/modules/$(uname -r) /etc/modules-load.d /etc/modprobe.d"),
                converges("modprobe", name="demo_net", params="a=1 b=2", persistent="present"),
                look,
                fails("modprobe", name="demo_net", state="absent", persistent="absent"),
                converges("modprobe", name="demo_net", state="absent"),
                look,
            ]
        )
        stored = ["demo_net", "options demo_net a=1", "options demo_net b=2"]
        self.assertEqual(results[3]["stdout_lines"], ["demo_net a=1 b=2", *stored])
        self.assertIn("Python", results[4]["msg"])
        self.assertEqual(results[6]["stdout_lines"], ["demo_net a=1 b=2", "-r demo_net", *stored])

    def test_firewalld(self):
        results = self.converge(
            [
                program("/usr/bin/firewall-cmd", FIREWALL),
                program("/usr/bin/firewall-offline-cmd", FIREWALL),
                sh("cd /srv; touch running stored zones"),
                fails("firewalld", service="ssh", state="enabled"),
                converges("firewalld", service="ssh", state="enabled", permanent=True, immediate=True, offline=True),
                sh("touch /srv/up"),
                converges("firewalld", port="80/tcp", state="enabled", permanent=True, immediate=True),
                converges("firewalld", zone="lab", state="present", permanent=True),
                converges("firewalld", zone="lab", source="192.0.2.0/24", state="enabled", permanent=True),
                converges("firewalld", masquerade=True, state="enabled"),
                converges("firewalld", port="80/tcp", state="disabled"),
                sh("cd /srv; cat running stored"),
            ]
        )
        expected = ["public masquerade", "public service=ssh", "public port=80/tcp", "lab source=192.0.2.0/24"]
        self.assertEqual(results[-1]["stdout_lines"], expected)
