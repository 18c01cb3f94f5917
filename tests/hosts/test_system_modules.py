"""Accounts, keys, cron, services and the host's name, on a real host, beside real Ansible."""

from scenarios import ROOT, Scenario, converges, fails, once, program, sh

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIMQ9AHwutiawCERvinuMtQRmzqL1qzsSwhMfUGfiFUoL"
OTHER_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIP3JVHgrJXxQCPB7p+j1oVxgpXHxZXRcggloXQ6E1nTa"
HASH = "$6$salt$" + "h" * 86

ACCOUNTS = [
    converges("group", name="lab", gid=4100),
    converges("group", name="lab", gid=2001, non_unique=True),
    converges("group", name="ada", gid_min=4300),
    converges("user", name="ada", uid=4200, groups=["lab"], password=HASH, password_lock=True, create_home=False),
    converges("user", name="ada", password_lock=False, shell="/bin/bash", comment="Ada"),
    converges("user", name="ada", password=HASH + "2", expires=1893456000, password_expire_max=90),
    converges("user", name="ada", expires=-1, groups="", group="operator1"),
    converges("user", name="bob", home="/srv/bob", umask="077", password_expire_warn=3, uid_min=5000),
    converges("user", name="bob", generate_ssh_key=True, ssh_key_type="ed25519", ssh_key_passphrase="sesame sesame"),
    sh("cd ~bob/.ssh; ssh-keygen -yP 'sesame sesame' -f id_ed25519 | cut -d' ' -f3-; ! ssh-keygen -yP '' -f *9"),
    converges("authorized_key", user="ada", key=f"{KEY} one\n{OTHER_KEY}", ignore="unique"),
    converges("authorized_key", user="ada", key=KEY, key_options='command="a, b",no-pty', comment="c", ignore="unique"),
    sh(
        "cat ~ada/.ssh/*; stat -c '%a %U:%G %n' ~ada ~ada/.bashrc ~ada/.ssh ~ada/.ssh/* ~bob\n"
        "grep -E '^(ada|bob)' /etc/{passwd,shadow,group}"
    ),
    converges("authorized_key", user="ada", key=OTHER_KEY, exclusive=True, ignore="unique"),
    converges("user", name="bob", state="absent", remove=True),
    converges("group", name="ada", state="absent"),
    once("getent", database="hosts", key="127.0.0.1"),
    converges("cron", name="tidy", user="ada", job="tidy", hour=2),
    converges("cron", name="bare", user="ada", job="bare", cron_file="", insertafter=""),
    fails("cron", name="x", user="", job="x", cron_file="site"),
    converges("cron", name="A", user="ada", job="1", env=True),
    converges("cron", name="B", user="ada", job="2", env=True, insertafter="A"),
    converges("cron", name="x", user="ada", job="x", cron_file="site", special_time="daily"),
    sh("crontab -u ada -l; cat /etc/cron.d/site; stat -c %a /etc/cron.d/site"),
    converges("cron", name="x", cron_file="site", state="absent", ignore="jobs envs state"),
    sh("ls /etc/cron.d"),
]

SCRIPT = """#!/bin/sh
### BEGIN INIT INFO
# Provides: demo
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
case $1 in
  status) test -e /srv/up || exit 3 ;;
  start) touch /srv/up ;;
  stop) rm -f /srv/up ;;
esac
"""

INIT_SCRIPTS = [
    sh("rm -f /etc/init.d/* /etc/rc?.d/* /usr/bin/systemctl"),
    program("/etc/init.d/demo", SCRIPT),
    converges("service", name="demo", state="started", enabled=True),
    once("service_facts"),
    once("service", name="demo", state="restarted"),
    converges("service", name="demo", state="stopped", enabled=False),
    fails("service", name="nosuch", state="started"),
    sh("ls /etc/rc?.d /srv"),
]

PAM_SERVICE = """#%PAM-1.0
@include common-auth
auth   required\tpam_env.so  readenv=1 debug # [1]

# Lost when a rule goes here.
session [success=ok default=bad]  pam_selinux.so close
  -session optional pam_motd.so noupdate
-session optional pam_motd.so
"""
ENV_RULE = {"type": "auth", "control": "required", "module_path": "pam_env.so"}
SELINUX_RULE = {"type": "session", "control": "[success=ok default=bad]", "module_path": "pam_selinux.so"}
NEW_RULE = {"new_type": "auth", "new_control": "optional", "new_module_path": "pam_echo.so"}
SHOW_PAM = sh("cd /etc/pam.d; sed -E 's/ - [0-9-]{10}T[0-9:.]{15}$/ - TIME/' demo linked; stat -c '%A %U' demo linked")


def pamd(step=converges, name="demo", **args):
    return step("community.general.pamd", name=name, **args)


PAM = [
    once("copy", dest="/etc/pam.d/demo", content=PAM_SERVICE, mode="0640", owner="deploy", ignore="src"),
    sh("cd /etc/pam.d; cp sshd /srv/sshd; ln -s /srv/sshd linked"),
    pamd(name="linked", type="session", control="optional", module_path="pam_motd.so", state="absent"),
    pamd(**ENV_RULE, state="args_present", module_arguments="a=b readenv=0 quiet", backup=True),
    pamd(**ENV_RULE, state="args_absent", module_arguments="debug,readenv"),
    SHOW_PAM,
    pamd(**SELINUX_RULE, **NEW_RULE, state="before", module_arguments=["listsep=,"]),
    pamd(**SELINUX_RULE, **NEW_RULE, state="after"),
    pamd(type="-session", control="optional", module_path="pam_motd.so", new_control="[default=1]"),
    pamd(**ENV_RULE, module_arguments=""),
    pamd(fails, **ENV_RULE, state="after"),
    pamd(fails, name="nosuch", **ENV_RULE),
    SHOW_PAM,
]


def stand_in_systemctl():
    case = (ROOT / "tests/cases/system/systemd-units.case").read_text()
    return "{% raw %}" + case.split("-- systemctl --\n")[1].split("-- ansible.cfg --")[0] + "{% endraw %}"


class SystemModules(Scenario):
    net = 122

    def test_accounts(self):
        self.agree(ACCOUNTS)

    def test_init_scripts(self):
        self.agree(INIT_SCRIPTS)

    def test_pam_rules(self):
        self.agree(PAM)

    def test_units(self):
        unit = "/srv/units/web.service"
        self.agree(
            [
                program("/usr/bin/systemctl", stand_in_systemctl()),
                sh(f"mkdir -p /run/systemd/system {unit}; echo inactive >{unit}/active; echo masked >{unit}/enabled"),
                converges("systemd", name="web", masked=False, enabled=True, state="started", daemon_reload=True),
                converges("service", name="web", enabled=False, state="stopped", use="systemd"),
                sh(f"cat {unit}/*"),
            ]
        )

    def test_hostname(self):
        results = self.converge([converges("hostname", name="head.example"), sh("hostname; cat /etc/hostname")])
        self.assertEqual(results[0]["ansible_facts"]["ansible_hostname"], "head")
        self.assertEqual(results[1]["stdout_lines"], ["head.example"] * 2)

    def test_systems_with_other_tools_are_left_to_python(self):
        marks = sh("mkdir -p /etc/conf.d; touch /etc/alpine-release /etc/conf.d/hostname")
        tasks = [fails("user", name="ada"), fails("group", name="lab"), fails("hostname", name="head")]
        *results, after = self.converge([marks, *tasks, sh("getent group ada lab || true; hostname")])[1:]
        for result in results:
            self.assertIn("Python with ansible-core is needed", result["msg"])
        self.assertEqual(after["stdout"], "node001")

    def test_a_hash_and_a_passphrase_stand_in_no_command_line(self):
        tools = ["/usr/sbin/useradd", "/usr/sbin/usermod", "/usr/sbin/chpasswd", "/usr/bin/ssh-keygen"]
        noting = '#!/bin/sh\necho "$0 $*" >>/tmp/lines\nexec "$0.real" "$@"\n'
        results = self.converge(
            [
                sh("install -m 666 /dev/null /tmp/lines\n" + "".join(f"cp {tool} {tool}.real\n" for tool in tools)),
                *(program(tool, noting) for tool in tools),
                once("user", name="ada", password=HASH, generate_ssh_key=True, ssh_key_passphrase="sesame sesame"),
                sh("cat /tmp/lines"),
            ]
        )
        self.assertRegex(results[-1]["stdout"], "(?s)chpasswd.*ssh-keygen|ssh-keygen.*chpasswd")
        self.assertNotRegex(results[-1]["stdout"], "hhhh|sesame")

    def test_facts_need_neither_ip_nor_python(self):
        hide = sh("rm -f /usr/bin/ip /usr/sbin/ip /usr/bin/python3* /usr/local/bin/python*")
        facts = self.converge([hide, once("setup", gather_subset="network")])[-1]["ansible_facts"]
        self.assertEqual(facts["ansible_lo"]["ipv4"]["address"], "127.0.0.1")
        self.assertNotIn("ansible_python", facts)

    def test_apt_leaves_an_upgrade_by_aptitude_to_python(self):
        results = self.converge(
            [
                sh("rm -rf /etc/apt/sources.list* /var/lib/apt/lists/*; : >/var/lib/dpkg/status"),
                program("/usr/bin/aptitude", "#!/bin/sh\ntouch /tmp/asked\n"),
                fails("apt", upgrade="safe"),
                once("apt", upgrade="safe", force_apt_get=True),
                once("stat", path="/tmp/asked"),
            ]
        )
        self.assertIn("aptitude", results[2]["msg"])
        self.assertFalse(results[-1]["stat"]["exists"])

    def test_keys_are_not_written_through_a_users_link(self):
        results = self.converge(
            [
                sh("mkdir /srv/private; rm -r ~deploy/.ssh; runuser -u deploy -- ln -s /srv/private ~deploy/.ssh"),
                fails("user", name="deploy", generate_ssh_key=True, ssh_key_type="ed25519"),
                fails("authorized_key", user="deploy", key=KEY),
                sh("stat -c %U /srv/private; ls -A /srv/private"),
            ]
        )
        self.assertEqual(results[-1]["stdout"], "root")
