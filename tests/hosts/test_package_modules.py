"""apt, dnf, pip and git with the real programs, on repositories that the tests build, beside real Ansible."""

from projects import PROGRAM, ProjectTest
from scenarios import Scenario, converges, fails, once, sh

DEBS = sh(r"""
rm -rf /etc/apt/sources.list* /etc/apt/apt.conf.d/* /var/lib/apt/lists/* /var/lib/apt/extended_states
rm -f /var/lib/dpkg/triggers/{File,Unincorp}; : >/var/lib/dpkg/status
mkdir -p /tmp/repo /etc/apt/sources.list.d; cd /tmp/repo
build() {
  mkdir -p tree/DEBIAN
  printf 'Package: %s\nVersion: %s\nArchitecture: all\nSection: misc\nMaintainer: x\n%bDescription: x\n' \
    "$1" "$2" "$3" >tree/DEBIAN/control
  dpkg-deb -Zgzip -b tree $1_$2.deb >/dev/null
}
build cs-loose 3 'Depends: cs-one\n'; mv cs-loose_3.deb ..
for version in 1.0 1.5 2.0; do build cs-app $version 'Depends: cs-lib\n'; done
for name in cs-lib cs-one cs-two; do build $name 1; done
build cs-real 1 'Provides: cs-virtual\n'
for deb in *.deb; do
  dpkg-deb -f $deb
  printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $deb $(wc -c <$deb) $(sha256sum <$deb | cut -c-64)
done >Packages""")


def apt(step=converges, **args):
    return step("apt", ignore="stdout stderr msg cache_updated", **args)


SOURCE = "deb [trusted=yes]  file:/tmp/repo ./"
APT = [
    DEBS,
    converges("apt_repository", repo=SOURCE),
    apt(name="cs-app=1.*"),
    apt(name="cs-app=1.0", allow_downgrade=True),
    apt(name="cs-app>=1.2"),
    apt(name="cs-virtual"),
    apt(once, deb=""),
    apt(once, name="cs-two", only_upgrade=True),
    apt(deb="/tmp/cs-loose_3.deb"),
    apt(name="cs-t*", policy_rc_d=101),
    fails("apt", name="cs-t.o"),
    apt(name="cs-app", state="absent"),
    apt(autoremove=True),
    apt(name="cs-app=1.0"),
    apt(upgrade="dist"),
    converges("package", name="cs-t*", state="absent", ignore="stdout stderr cache_updated cache_update_time"),
    once("package_facts", manager="apt"),
    sh("cat /etc/apt/sources.list.d/*; ls /etc/apt/sources.list.d"),
    converges("apt_repository", repo=SOURCE, state="absent", update_cache=False),
]

RPMS = sh(r"""
# Only on the test host: where rpm is installed, Ansible's package_facts no longer lists Debian's packages.
{ apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends dnf rpm createrepo-c; } >&2
mkdir -p /tmp/repo /etc/yum.repos.d; cd /tmp
build() {
  printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: x\nLicense: MIT\nBuildArch: noarch\n%b%%description\n%%files\n' \
    "$1" "$2" "$3" >x.spec
  rpmbuild --quiet -bb --define '_rpmdir /tmp/repo' x.spec
}
build cs-loose 3; mv repo/noarch/cs-loose* .
build cs-app 1.0 'Requires: cs-lib\n'; build cs-app 2.0 'Requires: cs-lib\n'
build cs-lib 1; build cs-real 1 'Provides: cs-virtual\n'
createrepo_c -q repo >/dev/null
printf '[main]\nbest=1\n' >/etc/dnf/dnf.conf""")


def dnf(step=converges, **args):
    ignore = {"ignore": "results"} if step is converges else {}
    return step("dnf", use_backend="dnf4", releasever="9", **ignore, **args)


REPOSITORY = {"file": "site", "description": "Local", "gpgcheck": False}
DNF = [
    RPMS,
    converges("yum_repository", name="local", baseurl="file:///tmp/repo", **REPOSITORY),
    converges(
        "yum_repository", name="off", baseurl=["file:///a", "file:///b"], enabled=False, exclude="x,y", **REPOSITORY
    ),
    sh("cat /etc/yum.repos.d/site.repo"),
    dnf(name="cs-app-1.0"),
    dnf(once, name="cs-app"),
    dnf(name="cs-app", state="latest"),
    dnf(once, name="cs-app-1.0"),
    dnf(name="cs-app-1.0", allow_downgrade=True),
    dnf(name="*", state="latest"),
    dnf(once, name="cs-real", state="latest", update_only=True),
    dnf(name="cs-virtual"),
    dnf(fails, name="cs-nosuch"),
    dnf(fails, name="/tmp/cs-loose-3-1.noarch.rpm"),
    dnf(name="/tmp/cs-loose-3-1.noarch.rpm", disable_gpg_check=True),
    dnf(once, list="cs-lib"),
    dnf(name="cs-app", state="absent"),
    dnf(autoremove=True),
    dnf(once, name="cs-real", state="absent"),
    sh("rpm -qa | sort"),
    converges("yum_repository", name="off", file="site", state="absent"),
]

WHEELS = sh(r"""
mkdir /tmp/wheels; cd /tmp/wheels
for version in 1.0 2.0; do
  info=cs_demo-$version.dist-info; mkdir $info; : >$info/RECORD
  printf 'Metadata-Version: 2.1\nName: cs-demo\nVersion: %s\n' $version >$info/METADATA
  printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
  zip -qrm cs_demo-$version-py3-none-any.whl $info
done
printf '[global]\nno-index = true\nfind-links = /tmp/wheels\n' >/etc/pip.conf""")


def pip(step=converges, **args):
    environment = {"virtualenv": "/srv/venv", "virtualenv_command": "/usr/bin/python3 -m venv"}
    return step("pip", ignore="stdout stderr cmd", **environment, **args)


PIP = [WHEELS, pip(name="cs-demo", version="1.0"), pip(name="cs_demo>1,<3"), pip(name="cs-demo", state="absent")]

COMMITS = r"""
export GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z
git config --global user.name Test; git config --global user.email test@example.org
commit() { echo $1 >file; git add file; git commit -qm $1; git tag -am $1 v$1; }
"""
GIT = [
    sh(COMMITS + "git init -q -b main /tmp/origin; cd /tmp/origin; commit 1; git branch side; commit 2"),
    converges("git", repo="/tmp/origin", dest="/srv/work"),
    converges("git", repo="/tmp/origin", dest="/srv/shallow", depth=1, version="v1"),
    converges("git", repo="/tmp/origin", dest="/srv/bare", bare=True, reference="", executable=""),
    sh(COMMITS + "cd /tmp/origin; commit 3"),
    converges("git", repo="/tmp/origin", dest="/srv/work"),
    converges("git", repo="/tmp/origin", dest="/srv/work", version="side"),
    converges("git", repo="/tmp/origin", dest="/srv/shallow", depth=1, version="main"),
    converges("git", repo="/tmp/origin", dest="/srv/bare", bare=True),
    sh("cd /srv; echo edit >work/file; git clone -q /tmp/origin /tmp/moved"),
    converges("git", repo="/tmp/moved", dest="/srv/work", version="v2", force=True),
    sh("cd /srv; for one in work shallow bare; do git -C $one log --format=%s; done; cat */file"),
]


class PackageModules(Scenario):
    net = 124

    def test_apt(self):
        self.agree(APT)

    def test_dnf(self):
        self.agree(DNF)

    def test_pip(self):
        self.agree(PIP)

    def test_git(self):
        self.agree(GIT)


class KilledApt(ProjectTest):
    def test_the_users_policy_script_outlives_a_killed_task(self):
        self.fleet(1, 124)
        script = "#!/bin/sh\\ntest -e /srv/spare || kill -9 $PPID\\n/usr/sbin/policy-rc.d; echo $? >/srv/seen\\n"
        self.on("node001", f"printf '{script}' >/usr/bin/apt-get; echo own >/usr/sbin/policy-rc.d")
        self.tasks("apt: {autoremove: true, policy_rc_d: 101}")
        command = [PROGRAM, "playbook", "-i", "fleet/hosts.ini", "play.yml"]
        for _ in range(2):
            self.command(*command, code=4)
        self.assertIn("exit 101", self.on("node001", "cat /usr/sbin/policy-rc.d; touch /srv/spare"))
        self.command(*command)
        self.assertEqual(self.on("node001", "cat /srv/seen /usr/sbin/policy-rc.d /usr/sbin/.policy*; :"), "101\nown\n")
