"""`--undoable`, `undo` and `--confirm-within`, on a host with a real sshd."""

import json
import shutil
import time

from journals import JournalTest
from projects import PROGRAM
from scenarios import ROOT

STATE = (
    "cd /; find srv home etc var/spool/cron var/mail -name .ansible -prune -o -path etc/.pwd.lock -o -type d "
    "-printf '%p %m %U %G\n' -o -printf '%p %y %m %U %G %n %l %s\n' -type f -exec cksum {} + | cat -v | sort;"
    "find srv ! -type d -printf '%p %T@\n' | cat -v | sort; getfacl -Rps srv | cat -v | sort;"
    "hostname; crontab -l 2>&1; true"
)
PREPARE = """
mkdir -p /srv/tree/sub /srv/kept; cd /srv; echo old >conf; echo x >tree/sub/file; ln -s sub/file tree/link
mkfifo tree/pipe
echo twin >twin; ln twin kept/twin; chmod 4750 tree/sub/file; setfacl -m u:deploy:r conf; chown deploy tree/sub
printf '\\377\\n' >"$(printf 'tree/\\377')"; tar -cf /root/tree.tar tree
useradd -m -G users leaver; echo mine >/home/leaver/file
"""
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl key"
EVERYTHING = [
    "copy: {content: new, dest: /srv/conf, mode: '0600', backup: true}",
    "lineinfile: {path: /srv/conf, line: more}",
    "lineinfile: {path: /srv/a/b/c, line: made, create: true}",
    "file: {path: /srv/tree, owner: nobody, recurse: true}",
    "copy: {src: /srv/kept, dest: /srv/a/, remote_src: true}",
    "file: {path: /srv/tree, state: absent}",
    "file: {path: /srv/tree, src: /srv/kept, state: link}",
    "copy: {content: through, dest: /srv/tree/sub}",
    "replace: {path: /srv/twin, regexp: twin, replace: single}",
    "file: {path: /srv/kept/twin, state: touch}",
    "unarchive: {src: /root/tree.tar, dest: /srv/a, remote_src: true}",
    "tempfile: {path: /srv}",
    "group: {name: staffers}",
    "user: {name: joiner, groups: 'staffers,users', password: '*'}",
    "user: {name: leaver, state: absent, remove: true}",
    "user: {name: operator1, shell: /bin/bash, uid: 2050, password_expire_max: 9}",
    f"authorized_key: {{user: joiner, key: {KEY}}}",
    "{copy: {content: own, dest: /home/joiner/own}, become: true, become_user: joiner}",
    "file: {path: /home/joiner/own, mode: '0400'}",
    "cron: {name: job, job: 'true'}",
    "cron: {name: job, job: 'true', user: root, cron_file: job}",
    "hostname: {name: renamed}",
]


class UndoTest(JournalTest):
    def setUp(self):
        super().setUp()
        self.fleet(2, 71)

    def run_play(self, *more, code=0, **env):
        return self.command(PROGRAM, "playbook", "-i", "fleet/hosts.ini", "play.yml", *more, code=code, **env)

    def undo(self, *more, code=0):
        return self.command(PROGRAM, "undo", *more, code=code)[0]


class Undo(UndoTest):
    def test_every_kind_of_change_is_taken_back(self):
        self.on("node001", PREPARE)
        before = self.on("node001", STATE)
        self.tasks(*EVERYTHING)
        self.assertIn("callsheet undo", self.run_play("--undoable", "-l", "node001")[1])
        after = self.on("node001", STATE)
        plan = self.undo("--check", "--diff")
        for line in ("node001  restore /srv/conf", "+old", "remove joiner in /etc/passwd", "can be undone"):
            self.assertIn(line, plan)
        self.assertNotIn("leaver:!", plan)
        self.undo(code=2)
        self.assertEqual(self.on("node001", STATE), after)
        self.assertIn("is undone", self.undo("--yes"))
        self.assertEqual(self.on("node001", STATE).splitlines(), before.splitlines())
        self.assertEqual(self.on("node001", "find /var/*/callsheet-undo-* -mindepth 1"), "")
        self.assertIn("nothing to undo", self.undo("--yes"))

    def test_what_changed_since_is_named_and_left_until_forced(self):
        self.tasks(
            "file: {path: /srv/d, state: directory}", "{copy: {content: new, dest: '/srv/{{ item }}'}, loop: [a, b]}"
        )
        self.run_play("--undoable")
        self.on("node002", "echo later >/srv/a; touch /srv/d/other")
        self.assertIn("node[001-002]  remove /srv/b", self.undo("--check", code=1))
        self.undo("--yes", "--limit", "node001")
        report = json.loads(self.undo("--yes", "--json", code=1))
        self.assertEqual([row["what"] for row in report["changed_since"]], ["/srv/a", "/srv/d"])
        self.assertEqual(
            self.on("node002", "cat /srv/a; ls /srv /srv/d").split(), "later /srv: a d /srv/d: other".split()
        )
        self.undo("--yes", "--force")
        self.assertEqual(self.on("node002", "ls /srv"), "")

    def test_what_cannot_be_undone_is_named(self):
        self.tasks(
            "{name: looks, command: id, changed_when: false}",
            "{name: finds, command: 'true', args: {creates: /srv}}",
            "{name: acts, command: touch /srv/made}",
            "copy: {content: new, dest: /srv/conf}",
        )
        self.run_play("--undoable")
        self.on("node002", "rm -r /var/lib/callsheet-undo-0")
        report = json.loads(self.undo("--yes", "--json", code=1))
        self.assertEqual([row["what"].split('"')[1] for row in report["believed"]], ["looks", "finds"])
        said = [(row["hosts"], row["what"]) for row in report["cannot_undo"]]
        lost, command = "its record has expired, or was removed", '"acts" (play.yml:6): a command'
        self.assertEqual(said, [(["node002"], lost), (["node001", "node002"], command)])
        self.assertEqual(self.on("node001", "ls /srv"), "made\n")

    def test_a_change_that_cannot_be_recorded_is_not_made(self):
        self.on("node001", "head -c 2000000 /dev/zero >/srv/big; mkdir -m 777 /srv/callsheet-undo-0")
        self.tasks("file: {path: /srv/big, state: absent}")
        for name, value in (("CALLSHEET_UNDO_MAX_MB", "1"), ("CALLSHEET_UNDO_DIR", "/srv")):
            self.assertIn(name, self.run_play("--undoable", code=2, **{name: value})[0])
            self.on("node001", "test -s /srv/big")

    def test_records_are_private_and_the_oldest_make_room(self):
        self.tasks("file: {path: /srv/big, state: absent}")
        for _ in range(3):
            self.on("node001", "head -c 900000 /dev/zero >/srv/big")
            self.run_play("--undoable", CALLSHEET_UNDO_MAX_MB="2")
        listing = "cd /var/lib/callsheet-undo-0; ls | wc -l; find . -perm /077"
        self.assertEqual(self.on("node001", listing), "2\n")
        self.on("node001", """sed -i 's/"expires":[0-9]*/"expires":1/' /var/lib/callsheet-undo-0/*/usage""")
        self.run_play()
        self.assertEqual(self.on("node001", listing), "0\n")

    def test_a_killed_run_and_its_resume_are_one_and_no_password_is_stored(self):
        self.write(
            "group_vars/all.yml", "{ansible_user: operator1, ansible_become: true, ansible_become_pass: swordfish}"
        )
        stall = "{shell: '[ -e /tmp/stalled ] || { touch /tmp/stalled; sleep 60; }', changed_when: false}"
        self.tasks("copy: {content: a, dest: /srv/a}", stall, "copy: {content: b, dest: /srv/b}")
        self.write("hosts", (self.folder / "fleet/hosts.ini").read_text().replace("ansible_user=root", ""))
        command = [PROGRAM, "playbook", "-i", "hosts", "play.yml", "-l", "node001"]
        run = self.start(*command, "--undoable")
        self.wait_for(lambda: "stalled" in self.on("node001", "ls /tmp"))
        self.assertIn("still going on", self.command(PROGRAM, "undo", "--yes", code=2)[1])
        run.kill()
        run.communicate()
        self.command(*command, "--resume", "--rerun")
        self.assertEqual(self.on("node001", "ls /srv"), "a\nb\n")
        self.assertNotIn("swordfish", next(self.runs.glob("*.undo")).read_text())
        self.undo("--yes", code=1)
        self.assertEqual(self.on("node001", "ls /srv"), "")

    def test_an_undone_run_is_not_resumed(self):
        self.tasks("copy: {content: a, dest: /srv/a}", "fail:")
        self.run_play("--undoable", code=2)
        self.undo("--yes")
        self.assertIn("has been undone", self.run_play("--resume", code=1)[1])

    def test_a_restarted_service_reads_its_old_configuration(self):
        script = "case $1 in start) cp /srv/$N /run/$N;; stop) rm -f /run/$N;; status) test -e /run/$N;; esac"
        for name in ("old", "new"):
            self.on("node001", f"printf '#!/bin/sh\nN={name}; {script}' >/etc/init.d/{name}; echo 1 >/srv/{name}")
        self.on("node001", "chmod +x /etc/init.d/*; /etc/init.d/old start")
        self.tasks(
            "copy: {content: '2', dest: /srv/old}",
            "service: {name: old, state: restarted}",
            "service: {name: new, state: started}",
        )
        self.run_play("--undoable", "-l", "node001")
        self.assertEqual(self.on("node001", "cat /run/old /run/new"), "21\n")
        self.undo("--yes")
        self.assertEqual(self.on("node001", "cat /run/old; test ! -e /run/new"), "1\n")


class Confirming(UndoTest):
    def is_restored(self):
        login = self.start("ssh", "-F", "fleet/ssh_config", "-o", "BatchMode=yes", "node001", "ls /srv")
        return login.communicate()[0] == "" and login.returncode == 0

    def test_a_host_that_accepts_a_new_login_keeps_a_long_run(self):
        self.tasks("copy: {content: a, dest: /srv/a}", "command: sleep 9")
        self.run_play("--confirm-within", "6")
        self.wait_for(lambda: self.on("node001", "pgrep -cf '[w]atchdog' || true") == "0\n")
        self.assertEqual(self.on("node001", "ls /srv"), "a\n")

    def test_a_lock_out_undoes_itself(self):
        shared = "ansible_ssh_extra_args='-o ControlMaster=auto -o ControlPersist=20'"
        for task, more in (
            ("file: {path: /root/.ssh/authorized_keys, state: absent}", ["--ssh-client=openssh", "-e", shared]),
            ("copy: {content: 'not sudoers', dest: /etc/sudoers.d/fleet}", ["-b", "-e", "ansible_user=deploy"]),
        ):
            self.tasks("copy: {content: a, dest: /srv/a}", task)
            self.assertIn("Not confirmed", self.run_play("--confirm-within=3", "-l", "node001", *more, code=4)[1])
            self.wait_for(self.is_restored)
            self.assertIn("nothing to undo", self.undo("--yes"))

    def test_a_host_that_loses_its_controller_undoes_the_run(self):
        self.tasks("copy: {content: a, dest: /srv/a}", "command: sleep 60")
        run = self.start(PROGRAM, "playbook", "-i", "fleet/hosts.ini", "play.yml", "--confirm-within=3")
        self.wait_for(lambda: not self.is_restored())
        run.kill()
        run.communicate()
        self.wait_for(self.is_restored)
        self.assertIn("was not confirmed", self.run_play("--resume", "--rerun", code=1)[1])


class Formats(UndoTest):
    def test_version_1_is_still_undone(self):
        """The sample is of a run on the local connection, which replaced /srv/conf and made /srv/new."""
        sample = ROOT / "crates/undo/samples/version-1"
        shutil.copytree(sample, self.folder / "sample")
        shutil.copy(PROGRAM, self.folder / "sample/callsheet")
        self.command("scp", "-qrF", "fleet/ssh_config", "sample", "node001:/root/")
        self.on("node001", "cp -r sample/callsheet-undo-0 /var/lib/; chmod 700 /var/lib/callsheet-undo-0")
        self.on(
            "node001",
            f"""sed -i 's/"expires":[0-9]*/"expires":{int(time.time()) + 99}/' /var/lib/callsheet-undo-0/*/usage""",
        )
        self.on("node001", "printf new >/srv/conf; mkdir /srv/new")
        self.on("node001", "CALLSHEET_JOURNAL_DIR=sample sample/callsheet undo --yes")
        self.assertEqual(self.on("node001", "cat /srv/conf; ls /srv"), "old\nconf\n")
