"""On a real host, our facts equal Ansible's key by key, volatile values aside."""

from scenarios import Scenario, callsheet, once, program, reference, run, sh

# These change from moment to moment, or from one fresh host to the next. Only their shape is compared.
VOLATILE = "date_time loadavg uptime_seconds memfree_mb swapfree_mb memory_mb mounts ssh_host_key".split()
# Ansible gives these as sets.
UNORDERED = ["interfaces", "virtualization_tech_guest", "virtualization_tech_host"]


def os_release(**settings):
    return {"os-release": "".join(f'{name}="{value}"\n' for name, value in settings.items())}


SYSTEMS = [
    os_release(NAME="Red Hat Enterprise Linux", ID="rhel", VERSION="8.10 (Ootpa)", VERSION_ID="8.10")
    | {"redhat-release": "Red Hat Enterprise Linux release 8.10 (Ootpa)"},
    os_release(NAME="AlmaLinux", ID="almalinux", VERSION="9.4 (Seafoam Ocelot)", VERSION_ID="9.4")
    | {"redhat-release": "AlmaLinux release 9.4 (Seafoam Ocelot)"},
    os_release(NAME="CentOS Stream", ID="centos", VERSION="9", VERSION_ID="9")
    | dict.fromkeys(["redhat-release", "centos-release"], "CentOS Stream release 9"),
    os_release(NAME="CentOS Linux", ID="centos", VERSION="7 (Core)", VERSION_ID="7")
    | dict.fromkeys(["redhat-release", "centos-release"], "CentOS Linux release 7.9.2009 (Core)"),
    os_release(NAME="Oracle Linux Server", ID="ol", VERSION="9.3", VERSION_ID="9.3")
    | {
        "oracle-release": "Oracle Linux Server release 9.3",
        "redhat-release": "Red Hat Enterprise Linux release 9.3 (Plow)",
    },
    os_release(NAME="Fedora Linux", ID="fedora", VERSION="40 (Server Edition)", VERSION_ID="40", VERSION_CODENAME="")
    | dict.fromkeys(["redhat-release", "fedora-release"], "Fedora release 40 (Forty)"),
    os_release(NAME="openEuler", ID="openEuler", VERSION="22.03 (LTS-SP3)", VERSION_ID="22.03")
    | {"openEuler-release": "openEuler release 22.03 (LTS-SP3)"},
    os_release(NAME="Kylin Linux Advanced Server", ID="kylin", VERSION="V10 (Lance)", VERSION_ID="V10"),
    os_release(NAME="Amazon Linux", ID="amzn", VERSION="2", VERSION_ID="2", PRETTY_NAME="Amazon Linux 2"),
    os_release(NAME="SLES", ID="sles", PRETTY_NAME="SUSE Linux Enterprise Server 15 SP5", VERSION_ID="15.5"),
    os_release(NAME="openSUSE Leap", ID="opensuse-leap", VERSION="15.6", VERSION_ID="15.6"),
    os_release(NAME="Ubuntu", ID="ubuntu", ID_LIKE="debian", VERSION_ID="24.04", VERSION_CODENAME="noble"),
    os_release(NAME="Arch Linux", ID="arch") | {"arch-release": ""},
    os_release(NAME="Alpine Linux", ID="alpine", VERSION_ID="3.20.3") | {"alpine-release": "3.20.3"},
    os_release(NAME="NixOS", ID="nixos", VERSION="24.05 (Uakari)", VERSION_ID="24.05", VERSION_CODENAME="uakari"),
    {},
]


# A FUSE mount that nobody serves hangs as a stale NFS mount does. It goes when the host does.
DEAD_MOUNT = """mkdir /srv/dead; mknod /dev/fuse c 10 229; exec 3<>/dev/fuse
mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 server:/export /srv/dead
sleep 600 >/dev/null 2>&1 &"""


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return [shape(item) for item in value] if isinstance(value, list) else type(value).__name__


def steady(facts):
    facts = {name.removeprefix("ansible_"): value for name, value in facts.items()}
    described = ("mount", "device", "fstype", "options", "uuid")
    facts["mount_points"] = sorted([mount[key] for key in described] for mount in facts["mounts"])
    facts["disk_order"] = [[name, *disk["partitions"]] for name, disk in facts["devices"].items()]
    facts["env"] = {name: facts["env"].get(name) for name in ("HOME", "USER", "PATH", "SHELL")}
    facts["locally_reachable_ips"] = {kind: sorted(listed) for kind, listed in facts["locally_reachable_ips"].items()}
    facts |= {name: sorted(facts[name]) for name in UNORDERED}
    return {name: shape(value) if name.startswith(tuple(VOLATILE)) else value for name, value in facts.items()}


class Facts(Scenario):
    net = 126

    def test_all_facts(self):
        for dialect in ("classic", "modern"):
            theirs, ours = (
                steady(run(command, [once("setup")], self.net, dialect, rehearse=False)["real0"]["ansible_facts"])
                for command in (reference(dialect), callsheet())
            )
            for name in sorted(theirs | ours):
                with self.subTest(dialect=dialect, fact=name):
                    self.assertEqual(theirs.get(name, "missing"), ours.get(name, "missing"))

    def test_other_distributions(self):
        steps = [sh("rm -f /usr/lib/os-release /etc/debian_version /usr/bin/lsb_release")]
        for files in SYSTEMS:
            writes = "".join(f"echo '{text}' >/etc/{name}\n" for name, text in files.items())
            steps += [sh(f"rm -f /etc/*-release\n{writes}"), once("setup", gather_subset="!all,!min,distribution")]
        self.agree(steps)

    def test_facter_where_puppet_installs_it(self):
        facter = program("/opt/puppetlabs/bin/facter", """#!/bin/sh\necho '{"rack": 4}'\n""")
        self.agree([sh("mkdir -p /opt/puppetlabs/bin"), facter, once("setup", gather_subset="!all,!min,facter")])

    def test_a_mount_that_does_not_answer_costs_only_its_sizes(self):
        result = self.converge([sh(DEAD_MOUNT), once("setup", gather_timeout=1), once("ping")])[1]
        (dead,) = [mount for mount in result["ansible_facts"]["ansible_mounts"] if mount["mount"] == "/srv/dead"]
        self.assertEqual(dead["device"], "server:/export")
        self.assertNotIn("size_total", dead)
        self.assertIn("timeout", dead["note"])
