"""What the journal stores, how it is sealed, and its formats."""

import base64
import hashlib
import json
import os
import shutil
import sqlite3
import struct
import subprocess
import tempfile
import zlib
from pathlib import Path

from journals import GATE, STALL, JournalTest
from projects import PROGRAM
from scenarios import ROOT

SAMPLES = ROOT / "crates/journal/samples"
MAGIC = b"callsheet journal 2\n"
TRAILER_BYTES = 36
DAY_MS = 86_400_000


def signed(part):
    return struct.pack("<I", zlib.crc32(part)) + part


def read_log(path):
    """A file's header, its frames as clear and sealed parts, and the totals in its trailer."""
    rest, frames = path.read_bytes().removeprefix(MAGIC), []
    while len(rest) > TRAILER_BYTES:
        _, clear, sealed = struct.unpack_from("<III", rest)
        frames.append((rest[12 : 12 + clear], rest[12 + clear : 12 + clear + sealed]))
        rest = rest[12 + clear + sealed :]
    return json.loads(frames[0][0]), frames, rest[12:]


def rewrite_log(path, frame_count=None, **header):
    """As an earlier boot or an earlier day would have left it."""
    old, frames, totals = read_log(path)
    frames[0] = (json.dumps(old | header).encode(), frames[0][1])
    body = MAGIC + b"".join(signed(struct.pack("<II", *map(len, it)) + b"".join(it)) for it in frames[:frame_count])
    path.write_bytes(body + signed(struct.pack("<Q", len(body)) + totals))


def sealed_bytes(path):
    return sum(len(sealed) for _, sealed in read_log(path)[1])


SECRETS_PLAY = """
- name: play {{ extra }}
  hosts: all
  gather_subset: min
  vars_files: [vault.yml]
  vars_prompt: [{name: typed, default: "{{ lookup('file', 'prompt') }}"}]
  environment: {TOKEN: "{{ lookup('env', 'CLOUD_SECRET') }}"}
  handlers:
    - {name: "restart {{ extra }}", command: "true {{ extra }}"}
  tasks:
    - {name: "as {{ extra }}", command: "echo --password={{ extra }} {{ typed }}", notify: "restart {{ extra }}"}
    - {command: "echo {{ lookup('password', 'generated') | b64encode }}", register: login}
    - {command: "echo {{ pin }} {{ phrase | upper }} {{ phrase | b64encode }}", register: card}
    - {slurp: {src: key}, register: key}
    - {command: cat hidden, register: hidden, no_log: true}
    - {command: "true {{ item }}", loop: ["{{ extra }}", {password: "{{ phrase }}"}]}
    - {copy: {content: "{{ hidden.stdout }} {{ extra }}", dest: "./out-{{ extra }}"}, register: written}
    - {shell: "echo $TOKEN {{ hidden.stdout }} >&2; test -e fixed"}
"""


class Secrets(JournalTest):
    def setUp(self):
        super().setUp()
        self.runtime = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.env |= {"XDG_RUNTIME_DIR": str(self.runtime), "TMPDIR": str(self.runtime)}

    def test_no_secret_is_in_anything_that_a_run_writes(self):
        secrets = {name: f"Marked-{name}-4471" for name in "extra env prompt key hidden phrase vault become".split()}
        for name in ("prompt", "key", "hidden", "vault", "become"):
            self.write(name, secrets[name])
        self.write("vault.yml", f"pin: 48151623\nphrase: {secrets['phrase']}")
        self.command(PROGRAM, "vault", "encrypt", "--vault-id", "vault", "vault.yml")
        self.write("play.yml", SECRETS_PLAY)
        self.write("generated", "Marked-generated-4471")
        own = set(self.folder.rglob("*")) | {self.folder / "fixed", self.folder / f"out-{secrets['extra']}"}
        plain = [text.encode() for text in [*secrets.values(), "48151623", "Marked-generated-4471"]]
        plain.append(f"{secrets['hidden']} {secrets['extra']}".encode())
        digests = [hashlib.new(name, text) for text in plain for name in ("sha1", "sha256")]
        forms = plain + [text.upper() for text in plain] + [base64.b64encode(text)[:-4] for text in plain]
        forms += [it.digest()[:12] for it in digests] + [it.hexdigest()[:24].encode() for it in digests]
        flags = ["--vault-id=vault", "--become-password-file=become", "-e", f"extra={secrets['extra']}", "--diff"]

        def search(*more, code, keys):
            self.play(*flags, *more, code=code, CLOUD_SECRET=secrets["env"], CALLSHEET_JOURNAL_KEYS=keys)
            written = [it for top in (self.folder, self.runtime) for it in top.rglob("*") if it.is_file()]
            stored = b"".join(path.read_bytes() for path in written if path not in own)
            self.assertIn(b"as {{ extra }}", stored)
            self.assertEqual([form for form in forms if form in stored], [])

        for keys in ("vault", "keyring", "runtime", "none"):
            (self.folder / "fixed").unlink(missing_ok=True)
            search(code=2, keys=keys)
            self.fix()
            search("--resume", *(["--rerun"] if keys == "none" else []), code=0, keys=keys)

    def test_a_no_log_result_is_replayed_only_with_the_runs_vault_password(self):
        self.write("key", "vault-password")
        self.tasks(
            "{shell: echo token | tee -a ran, register: token, no_log: true}",
            "shell: echo why >&2; test -e fixed",
            "shell: echo got-{{ token.stdout }} >>ran",
        )
        self.play("--vault-id=key", code=2)
        self.assertIn("why", self.report("last")["tasks"][1]["results"][0]["failure"])
        self.fix()
        self.assertIn("had a vault password", self.play("--resume", "--rerun", code=1)[1])
        self.assertNotIn("token", self.play("--resume", "--vault-id=key")[0])
        self.assertEqual(self.ran(), ["token", "got-token"])

    def test_with_no_key_nothing_is_sealed_and_a_resume_asks(self):
        self.tasks("{name: first, shell: echo first >>ran}", "{name: second, shell: echo second >>ran}", GATE)
        # The runtime directory does not count when it is in the home directory.
        (self.folder / "run").mkdir(0o700)
        self.env |= {"CALLSHEET_JOURNAL_KEYS": "vault,runtime", "XDG_RUNTIME_DIR": str(self.folder / "run")}
        self.play(code=2)
        self.assertEqual([sealed_bytes(path) for path in self.runs.iterdir()], [0, 0])
        self.assertIn('"first" finished on n1, but its result was not stored', self.play("--resume", code=1)[1])
        self.play("--resume", "--assume-done", code=2)
        self.fix()
        self.play("--resume", "--rerun=second")
        self.assertEqual(self.ran(), ["first", "second", "second"])

    def test_a_key_that_is_gone_leads_to_a_question(self):
        self.env["CALLSHEET_JOURNAL_KEYS"] = "runtime"
        self.tasks("shell: echo x >>ran", GATE)
        self.play(code=2)
        self.play("--resume", code=2)
        shutil.rmtree(self.runtime / "callsheet")
        self.assertIn("was not stored, or has expired", self.play("--resume", code=1)[1])
        self.assertIn("their key is gone", self.command(PROGRAM, "report", "last", "--json")[1])

    def test_success_drops_what_a_resume_needs_and_the_rest_expires(self):
        self.tasks("copy: {content: new, dest: ./out}", GATE)
        self.play("--diff", code=2, CALLSHEET_JOURNAL_REPORT_DAYS="30")
        self.fix()
        self.play("--resume")
        self.assertEqual([sealed_bytes(path) for path in self.runs.glob("*.spool")], [0])
        (self.folder / "fixed").unlink()
        self.play(code=2)
        for path in list(self.runs.iterdir()):
            rewrite_log(path, started=read_log(path)[0]["started"] - 5 * DAY_MS)
            path.rename(path.with_name("2020" + path.name[4:]))
        newest, _, kept = (run["id"] for run in self.report())
        self.assertEqual([path.name for path in self.runs.iterdir() if sealed_bytes(path)], [f"{kept}.run"])
        self.assertIn("+new", self.report(kept)["tasks"][0]["results"][0]["diff"])
        [result] = self.report(newest)["tasks"][1]["results"]
        self.assertEqual((result["status"], result["failure"]), ("failed", None))

    def test_a_large_secret_costs_little_memory(self):
        (self.folder / "keystore").write_bytes(os.urandom(5_000_000))
        self.tasks("{slurp: {src: keystore}, register: r, no_log: true}", "ping:")

        def peak(journal):
            self.env["CALLSHEET_JOURNAL"] = journal
            with self.start_play() as process:
                _, status, usage = os.wait4(process.pid, 0)
            self.assertEqual(status, 0)
            return usage.ru_maxrss

        self.assertLess(peak("on"), 3 * peak("off"))


class Damage(JournalTest):
    def setUp(self):
        super().setUp()
        self.tasks("{name: a, shell: echo a >>ran}", "{name: b, shell: echo b >>ran}", STALL)
        self.kill_at("stalled")
        [self.spool] = self.runs.glob("*.spool")

    def test_a_spool_that_is_cut_or_altered_is_not_believed(self):
        whole = self.spool.read_bytes()
        ends = [len(MAGIC)]
        for clear, sealed in read_log(self.spool)[1]:
            ends.append(ends[-1] + 12 + len(clear) + len(sealed))
        altered = whole[: ends[3] + 20] + bytes(8) + whole[ends[3] + 28 :]
        for damaged in [altered, b"", *(whole[:end] for end in ends)]:
            self.spool.write_bytes(damaged)
            self.assertRegex(self.play("--resume", "--assume-done", code=1)[1], "may be incomplete|is damaged")
        self.spool.unlink()
        self.assertIn("it is gone", self.play("--resume", code=1)[1])
        self.assertEqual(self.ran(), ["a", "b"])

    def test_after_a_power_cut_a_spool_that_looks_whole_is_not_believed(self):
        rewrite_log(self.spool, frame_count=3, boot="an earlier one")
        self.assertIn('any task after "a" may have run on n1', self.play("--resume", code=1)[1])
        self.play("--resume", "--rerun", "--assume-done=b")
        self.assertEqual(self.ran(), ["a", "b"])


class Keeping(JournalTest):
    def setUp(self):
        super().setUp()
        self.tasks("shell: echo x >>ran")

    def test_it_is_private_and_pruned_and_runs_may_overlap(self):
        run = [PROGRAM, "playbook", "-i", "n1,", "-c", "local", "play.yml"]
        for process in [self.start(*run) for _ in range(4)]:
            self.assertEqual((process.communicate()[1], process.returncode), ("", 0))
        self.assertEqual([it["state"] for it in self.report()], ["ok"] * 4)
        self.play(CALLSHEET_JOURNAL_KEEP="2")
        modes = [path.stat().st_mode & 0o777 for path in (self.runs, *self.runs.iterdir())]
        self.assertEqual(modes, [0o700, 0o600, 0o600])

    def test_a_run_is_the_same_with_no_journal_or_with_a_damaged_one(self):
        usual = self.play(CALLSHEET_JOURNAL="off")
        self.assertFalse(self.runs.exists())
        self.assertIn("there is no run", self.play("--resume", code=1)[1])
        self.assertEqual(self.play(HOME=str(self.folder / "play.yml")), usual)
        self.assertEqual(self.play(), usual)
        for path in self.runs.iterdir():
            path.write_bytes(b"damaged" * 1000)
        self.assertIn("cannot use the journal", self.play("--resume", code=1)[1])
        self.assertEqual(self.play(), usual)
        self.assertEqual(len(self.ran()), 4)

    def test_a_run_records_who_ran_what_and_is_listed_in_its_own_project(self):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in ("init", "commit --allow-empty -m first"):
            self.command(*git, *words.split())
        self.play("--limit=n1", "--tags=y,x", "--skip-tags=z", SUDO_USER="operator")
        self.command(*git, "pack-refs", "--all")
        self.play()
        revision = self.command(*git, "rev-parse", "HEAD")[0].strip()
        fields = [[run[key] for key in ("user", "limit", "tags", "skip_tags", "revision")] for run in self.report()]
        self.assertEqual(
            fields, [["root", None, ["all"], [], revision], ["operator", "n1", ["x", "y"], ["z"], revision]]
        )
        elsewhere = self.enterContext(tempfile.TemporaryDirectory())
        for where, flags, count in ((self.runs, [], 2), (elsewhere, [], 0), (elsewhere, ["--all"], 2)):
            listed = subprocess.check_output([PROGRAM, "report", "--json", *flags], cwd=where, env=self.env)
            self.assertEqual(len(json.loads(listed)), count)


class Samples(JournalTest):
    """Each has a failed run, and a resume of it that was cut short while the task `wait` ran."""

    def take(self, name):
        shutil.copytree(SAMPLES / name, self.folder, dirs_exist_ok=True, copy_function=shutil.copy)
        self.env["CALLSHEET_JOURNAL_DIR"] = str(self.folder)
        self.fix()
        self.write("go", "")

    def test_version_1_is_reported_and_resumed(self):
        self.take("version-1")
        killed, failed = self.report()
        self.assertEqual((killed["state"], failed["state"], failed["hosts"]), ("killed", "failed", 2))
        self.assertRegex(self.report(failed["id"])["tasks"][1]["results"][0]["failure"], "not yet")
        self.assertEqual(self.report(killed["id"])["in_flight"], [{"task": "wait", "hosts": "a,b"}])
        for stored, more, replayed in ((failed, [], 2), (killed, ["--rerun"], 4)):
            out, err = self.on_two(f"--resume={stored['id']}", *more)
            self.assertIn(f"Replayed {replayed} results", err)
            self.assertIn("it said recorded", out)

    def test_version_1_is_carried_through_a_resume_that_fails(self):
        self.take("version-1")
        (self.folder / "fixed").unlink()
        self.on_two(f"--resume={self.report()[1]['id']}", code=2)
        self.fix()
        self.assertIn("it said recorded", self.on_two("--resume")[0])

    def test_version_1_is_read_as_sqlite_reads_it_when_it_is_large_and_was_killed_in_a_transaction(self):
        self.take("version-1")
        failed = self.report()[1]["id"]
        stored, long = self.folder / f"runs/{failed}.sqlite", "".join(f"line {n}\n" for n in range(9000))
        database = sqlite3.connect(stored, isolation_level=None)
        self.addCleanup(database.close)
        database.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = 2; BEGIN")
        database.execute("UPDATE details SET failure = ?", [long])
        database.executemany("INSERT INTO hosts (name) VALUES (?)", [[f"h{n}" * (n % 50)] for n in range(20_000)])
        # One cell in postcard's form: task 1, host 20000, changed, and no times or detail.
        database.execute("INSERT INTO results VALUES (x'0101a09c0101000000')")
        database.commit()
        committed = stored.read_bytes()
        database.executescript("BEGIN; UPDATE details SET failure = 'x'; UPDATE hosts SET name = 'x'")
        self.assertNotEqual(stored.read_bytes(), committed)
        tasks = self.report(failed)["tasks"]
        self.assertIn("h19997" * 47, tasks[0]["results"][0]["hosts"])
        self.assertEqual(tasks[1]["results"][0]["failure"], long)

    def test_version_2_is_reported_and_resumed(self):
        self.take("version-2")
        stopped, failed = self.report("--all")
        self.assertEqual((stopped["state"], failed["state"], failed["hosts"]), ("interrupted", "failed", 2))
        self.assertIn("give its vault password", self.command(PROGRAM, "report", failed["id"], "--json")[1])
        tasks = self.report(failed["id"], "--vault-id=password")["tasks"]
        self.assertRegex(tasks[3]["results"][0]["failure"], "not yet")
        self.assertEqual(self.report(stopped["id"])["in_flight"], [{"task": "wait", "hosts": "a,b"}])
        # The sample was made in this folder, and pending handlers belong to a playbook's path.
        pending = self.folder / "runs/pending-handlers.json"
        pending.write_text(pending.read_text().replace("/tmp/sample", str(self.folder)))
        self.assertIn('Handler "restart" is pending on a,b', self.on_two("--check")[1])
        out, err = self.on_two(f"--resume={stopped['id']}", "--rerun=wait", "--vault-id=password")
        self.assertIn("Replayed 6 results", err)
        self.assertIn("it said recorded", out)
