"""The modules that manage files, on a real host, beside real Ansible."""

from projects import PROGRAM, ProjectTest
from scenarios import Scenario, converges, fails, once, sh

TREE = sh(
    r"cd /srv; find . -printf '%y %m %u:%g %p %l\n' | grep -v '~ $' | sort -k4; grep -rI '' --exclude='*~' . | sort"
)

FILES = [
    sh("cd /srv; mkdir -p src/sub src/empty; echo a >src/a; echo b >src/sub/b; echo old >acl"),
    converges("file", path="/srv/a/b", state="directory", mode="u=rwx,g=rx,o=", owner="deploy"),
    converges("file", path="/srv/a", state="directory", recurse=True, group="operator1"),
    converges("file", path="/srv/t", state="touch", access_time="preserve", modification_time="202001020304.05"),
    converges("file", path="/srv/l", src="t", state="link"),
    converges("file", path="/srv/l", src="acl", state="link", owner="deploy", follow=False),
    converges("file", path="/srv/h", src="/srv/t", state="hard"),
    converges("file", path="/srv/a", state="absent"),
    fails("file", path="/srv/t", src="/srv/acl", state="file"),
    converges("copy", content="one\n", dest="/srv/c", mode="0640", owner="deploy"),
    converges("copy", content="two\n", dest="/srv/c", backup=True, validate="grep -q two %s"),
    converges("copy", content="two\n", dest="/srv/c", mode="g-r"),
    converges("copy", src="/srv/c", dest="/srv/made/here/", remote_src=True, mode="preserve", directory_mode="0711"),
    converges("copy", src="/srv/src", dest="/srv/tree", remote_src=True, group="deploy"),
    converges("copy", src="/srv/src/", dest="/srv/made", remote_src=True, mode="0750"),
    fails("copy", content="x", dest="/srv/c", checksum="0" * 40),
    once("stat", path="/srv/c", ignore="version"),
    once("stat", path="/srv/l", ignore="version"),
    once("stat", path="/srv/src", ignore="version"),
    once("slurp", src="/srv/c"),
    once("find", paths="/srv/src", recurse=True, patterns="b", get_checksum=True),
    once("find", paths="/srv", mode="0600", size="-1k", patterns="c"),
    once("find", paths="/srv/src", mode=""),
    once("find", paths="/srv/src", depth=-1, recurse=True),
    once("wait_for", path="", timeout=0, ignore="path"),
    converges("assemble", src="/srv/src", dest="/srv/whole", delimiter="#\\t-", mode="0600"),
    once("tempfile", path="/tmp", state="directory", ignore="path"),
    TREE,
]

EDITS = [
    sh(r"""cd /srv; printf 'a=1\r\nb=2\r\n\xe9=3\r\n' >dos; printf 'x\ny\nx\nz' | tee lines >text
echo "$(<text)" >block
printf '[s]\n  a = 1\n;b=2\n#b = 3\nb = 4\nflag\n\n# tail\n[t]\nk=1\n[t]\nk=2\n' >ini"""),
    converges("lineinfile", path="/srv/dos", regexp="^b=", line="b=9"),
    converges("lineinfile", path="/srv/lines", insertafter="^x", firstmatch=True, line="new"),
    converges("lineinfile", path="/srv/lines", search_string="y", line="why", backup=True, mode="0600"),
    converges("lineinfile", path="/srv/lines", line="x", state="absent"),
    converges("lineinfile", path="/srv/lines", line="last", insertbefore=""),
    converges("lineinfile", path="/srv/made/new", line="é", create=True, owner="deploy"),
    converges("blockinfile", path="/srv/block", block="1\n2", insertbefore="^x", append_newline=True),
    converges("blockinfile", path="/srv/block", block="3", marker="# {mark} b", insertafter="(?m)^x\ny"),
    converges("blockinfile", path="/srv/block", state="absent"),
    converges("replace", path="/srv/text", regexp="^x$", replace="<\\g<0>>", after="y"),
    once("replace", path="/srv/text", regexp="x", before="nowhere"),
    converges("ini_file", path="/srv/ini", section="s", option="a", value="5"),
    converges("ini_file", path="/srv/ini", section="s", option="b", value="6"),
    converges("ini_file", path="/srv/ini", section="s", option="b", values=["7", "8"], exclusive=False),
    converges("ini_file", path="/srv/ini", section="s", option="b", value="7", exclusive=False, state="absent"),
    converges("ini_file", path="/srv/ini", section="s", option="bare", allow_no_value=True),
    converges("ini_file", path="/srv/ini", section="s", option="flag", value=""),
    once("ini_file", path="/srv/ini", section="t", option="k", value="1", ignore_spaces=True),
    converges(
        "ini_file",
        path="/srv/ini",
        section="t",
        option="n",
        value="3",
        section_has_values=[{"option": "k", "value": "2"}],
    ),
    converges(
        "ini_file",
        path="/srv/ini",
        section="t",
        option="n",
        value="4",
        section_has_values=[{"option": "k", "value": "9"}],
    ),
    sh("cd /srv; cat ini lines block text; od -c dos"),
]

ARCHIVES = [
    sh("""cd /tmp; mkdir -p p/d/e; echo 1 >p/d/f; echo 2 >'p/d/e/g h'; chmod 750 p/d/f; ln -s f p/d/l
find p -exec touch -h -d 2020-01-01 {} +; cd p; zip -qy ../a.zip d/ d/f d/e/ 'd/e/g h'; tar czf ../a.tgz --sort=name d
cd /srv; mkdir zip some tar"""),
    converges("unarchive", src="/tmp/a.zip", dest="/srv/zip", remote_src=True, list_files=True, owner="deploy"),
    sh("echo 3 >/srv/zip/d/f; touch -d 2020-01-01 /srv/zip/d/f"),
    converges("unarchive", src="/tmp/a.zip", dest="/srv/zip", remote_src=True),
    converges("unarchive", src="/tmp/a.zip", dest="/srv/some", remote_src=True, include=["d/f"], mode="0700"),
    *[once("unarchive", src="/tmp/a.tgz", dest="/srv/tar", remote_src=True, list_files=True, group="deploy")] * 2,
    TREE,
]


class FileModules(Scenario):
    net = 121

    def test_files(self):
        self.agree(FILES, "modern")

    def test_edits(self):
        self.agree(EDITS)

    def test_archives(self):
        self.agree(ARCHIVES)

    def test_assemble_leaves_out_no_fragment(self):
        results = self.converge(
            [
                sh(r"mkdir /srv/parts; cd /srv/parts; echo 1 >a; echo 2 >$'caf\xe9'"),
                converges("assemble", src="/srv/parts", dest="/srv/whole"),
                sh("cat /srv/whole"),
            ],
            "modern",
        )
        self.assertEqual(results[-1]["stdout"], "1\n2")

    def test_a_replaced_file_keeps_its_acl(self):
        results = self.converge(
            [
                sh("echo old >/srv/f; chmod 640 /srv/f; setfacl -m u:deploy:rw /srv/f; getfacl -p /srv/f"),
                converges("copy", content="new\n", dest="/srv/f"),
                converges("lineinfile", path="/srv/f", line="more"),
                sh("getfacl -p /srv/f"),
            ]
        )
        self.assertIn("user:deploy:rw-", results[0]["stdout"])
        self.assertEqual(results[0]["stdout"], results[-1]["stdout"])


class Unprivileged(ProjectTest):
    def test_assemble_does_not_take_a_closed_folder_for_an_empty_one(self):
        self.fleet(1, 121)
        self.on("node001", "mkdir -m 711 /srv/parts; echo new >/srv/parts/a; echo old >~deploy/whole")
        self.tasks("{assemble: {src: /srv/parts, dest: ~deploy/whole}, become: true, become_user: deploy}")
        out, _ = self.command(PROGRAM, "playbook", "-i", "fleet/hosts.ini", "play.yml", code=2)
        self.assertIn("Could not list /srv/parts", out)
        self.assertEqual(self.on("node001", "cat ~deploy/whole"), "old\n")
