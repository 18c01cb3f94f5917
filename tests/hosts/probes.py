"""Random tasks and starting states for tools/generate-edits, a family for each group of modules."""

import gzip
import json
import os
import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

OLD, RECENT = 1_000_000_000, 1_500_000_000
FLAG = [True, False]
LINES = (
    "port = 22|#port = 22|# port 23|Port 22|[main]|[extra]|key=value|key = other|key||  indented: yes|name: café|a.b.c|"
    "path=C:\\temp|; note|port = 22 |\tport=80|# BEGIN ANSIBLE MANAGED BLOCK|# END ANSIBLE MANAGED BLOCK"
).split("|")
PATTERNS = [
    *r"^port ^#?\s*port (?i)^port\s+(\d+) ^(key)\s*=\s*(.*)$ ^\[main\] absent ^$ 22$ ^\s+ a.b \bvalue\b".split(),
    *[r"(?P<k>port) = (\d+)", r"^name: (\w+)$", "caf.$", "(?m)^key"],
]
MODES = ["0644", "0600", "u=rw,g=r,o=", "a+X", "g+s", "u+x,g=u", "o-rwx", "=r", 493, "2775", "+t", "go=u-w", "00755"]


def sh(script, at, check=True):
    done = subprocess.run(["bash", "-ec" if check else "-c", script], cwd=at, capture_output=True, text=True)
    assert not (check and done.returncode), f"{script}\n{done.stderr}"
    return done.stdout


@dataclass
class Probe:
    at: Path
    module: str
    args: dict
    setup: str | Callable = ""
    # A script whose output is part of the state.
    look: str = ""
    user: str = "root"
    # Keys of the result that are not compared.
    ignore: str = ""
    # The row of docs/reference/differences.md that applies to this starting state, if any.
    listed: str = ""

    def lay_out(self):
        self.at.mkdir()
        self.setup() if callable(self.setup) else sh(self.setup, self.at)
        for path in [self.at, *self.at.rglob("*")] if self.user != "root" else []:
            os.lchown(path, 65534, 65534)


@dataclass
class Family:
    make: Callable
    prepare: Callable = lambda work: None
    # Its tasks change the whole machine, so they run one at a time.
    is_global: bool = False
    needs_controller: bool = False
    # Debian packages to install in the sandbox.
    packages: str = ""


def some(r, **options):
    """Each option, given as (probability, values), or not at all."""
    return {name: r.choice(values) for name, (chance, values) in options.items() if r.random() < chance}


def text(r, lines=LINES, odd_ends=True):
    end = r.choices(["\n", "\r\n"], [6, odd_ends])[0]
    return end.join(r.choices(lines, k=r.randint(0, 7))) + r.choices([end, ""], [4, 1])[0]


def write(path, content, mode=0o644, age=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())
    path.chmod(mode)
    os.utime(path, (OLD + age, OLD + age))


def tree(r, at, main_text=None):
    """Returns what lays out some files, directories and links of each kind."""
    r = random.Random(r.random())

    def lay_out():
        names = ["f", "d/a.conf", "d/.hidden", "d/sub/b.conf"]
        names += r.sample(["e/a.conf", "e/sub/b.conf", "e/d/a.conf", "e/own", "e/d/sub/own"], r.randint(1, 3))
        for age, name in enumerate(names):
            content = main_text if name == "f" and main_text is not None else text(r)
            write(at / name, content, r.choice([0o644, 0o600, 0o755, 0o4755]), age)
            if r.random() < 0.1:
                os.chown(at / name, 1, 1)
        (at / "d/sub").chmod(r.choice([0o755, 0o700, 0o2775]))
        for name in r.sample(["d/empty", "empty"], r.randint(0, 2)):
            (at / name).mkdir()
        for name, to in [("link", "f"), ("broken", "missing"), ("dlink", "d"), ("d/sub/up", "b.conf")]:
            (at / name).symlink_to(to)
        os.link(at / "d/a.conf", at / "hard")

    return lay_out


def anywhere(r, at):
    return f"{at}/" + r.choice("f link new no/new d d/ broken dlink hard new/ e e/ empty".split())


def copy_options(r):
    return some(
        r,
        force=(0.2, FLAG),
        follow=(0.3, FLAG),
        mode=(0.4, [*MODES, "preserve", "preserve"]),
        directory_mode=(0.2, ["0700", "0751"]),
        local_follow=(0.1, FLAG),
        owner=(0.15, ["nobody"]),
        backup=(0.1, FLAG),
    )


def edit(r, at):
    path = f"{at}/" + r.choices("f link new no/new d broken hard".split(), [12, 2, 3, 1, 1, 1, 1])[0]
    after, before = {"insertafter": r.choice([*PATTERNS, "EOF"])}, {"insertbefore": r.choice([*PATTERNS, "BOF"])}
    place = r.choice([{}, {}, after, before])
    common = {"path": path} | some(r, mode=(0.3, MODES), backup=(0.1, FLAG))
    presence = some(r, state=(0.2, ["absent"]), create=(0.3, FLAG))
    match r.randrange(4):
        case 0:
            args = {"line": r.choice([*LINES, "\\1 = new", "two\nlines"])} | place | presence
            args |= r.choice([{}, {"regexp": r.choice(PATTERNS)}, {"search_string": r.choice(LINES)}])
            return "lineinfile", common | args | some(
                r, firstmatch=(0.2, FLAG), backrefs=(0.2 * ("regexp" in args), FLAG)
            )
        case 1:
            args = {"block": r.choice(["one\ntwo\n", "one", "", "port = 22\n\n"])} | place | presence
            args |= some(
                r, marker=(0.2, ["; {mark}", "# fixed"]), append_newline=(0.2, FLAG), prepend_newline=(0.2, FLAG)
            )
            return "blockinfile", common | args
        case 2:
            args = some(
                r,
                replace=(0.8, ["x", "\\1", "\\g<0>!", "a\\nb", "$1"]),
                after=(0.25, PATTERNS),
                before=(0.25, PATTERNS),
            )
            return "replace", common | {"regexp": r.choice(PATTERNS)} | args
    args = r.choice(
        [{"value": r.choice(["22", "value", ""])}, {"values": ["value", "second"]}, {"allow_no_value": True}]
    )
    args |= some(r, section=(0.7, ["main", "extra", "fresh"]), exclusive=(0.3, FLAG), no_extra_spaces=(0.2, FLAG))
    args |= some(r, ignore_spaces=(0.2, FLAG), modify_inactive_option=(0.2, FLAG), follow=(0.2, FLAG))
    return "community.general.ini_file", common | presence | args | {"option": r.choice(["port", "key", "new"])}


def files(r, at):
    content, listed = text(r), ""
    match r.choices(["edit", "file", "copy", "find", "stat", "slurp"], [8, 4, 4, 1, 1, 1])[0]:
        case "edit":
            module, args = edit(r, at)
            if module == "lineinfile" and "insertafter" in args and not content.endswith("\n"):
                listed = "a new line never joins an unended one"
        case "file":
            link = {"state": r.choice(["link", "hard"]), "src": r.choice([f"{at}/f", f"{at}/d", f"{at}/missing"])}
            states = [{"state": state} for state in "file absent touch directory".split()]
            states += [{}, link, link, {"state": "link", "src": "f"}, {"state": "directory", "recurse": True}]
            module, args = "file", {"path": anywhere(r, at)} | r.choice(states)
            args |= some(r, force=(0.3, FLAG), follow=(0.3, FLAG), mode=(0.6, MODES), owner=(0.2, ["nobody", "1"]))
        case "copy":
            source = f"{at}/" + r.choice("f f d d/ link d/sub/".split())
            dest = (
                anywhere(r, at) if source[-1] in "fk" else f"{at}/" + r.choice("new new/ no/new e e/ empty f".split())
            )
            dest = dest if dest != source else f"{at}/new"
            module, args = "copy", {"src": source, "dest": dest, "remote_src": True} | copy_options(r)
            if source.endswith("sub/") or (source[-1] in "d/" and dest.rstrip("/").endswith("/e")):
                listed = "links are copied into a directory that exists"
        case "find":
            module, args = (
                "find",
                {"paths": str(at)} | some(r, recurse=(0.6, FLAG), hidden=(0.3, FLAG), follow=(0.3, FLAG)),
            )
            args |= some(
                r, file_type=(0.5, ["any", "link", "directory"]), patterns=(0.4, ["*.conf", "f,link", "[fh]*"])
            )
            args |= some(r, excludes=(0.2, ["d", "*.conf"]), depth=(0.2, [1, 2]), size=(0.15, ["1", "-10"]))
            args |= some(r, contains=(0.15, ["port.*"]), age=(0.1, ["1d", "-1d"]))
        case "stat":
            module, args = "stat", {"path": anywhere(r, at), "get_mime": False, "get_attributes": False}
            args |= some(r, follow=(0.5, FLAG))
        case _:
            module, args = "slurp", {"src": anywhere(r, at)}
    return Probe(at, module, args, tree(r, at, content), user=r.choices(["root", "nobody"], [4, 1])[0], listed=listed)


def copy(r, at):
    sources = [{"src": f"{at}/{name}"} for name in "f link d d/ d/sub".split()]
    args = r.choice([{"content": r.choice(["x\n", ""])}, *sources])
    is_tree = "/d" in args.get("src", "")
    dest = f"{at}/" + r.choice("new new/ no/new e e/".split()) if is_tree else anywhere(r, at)
    return Probe(at, "copy", args | {"dest": dest} | copy_options(r), tree(r, at), ignore="src")


def prepare_archives(work):
    script = """mkdir -p p/top/sub p/top/empty; cd p; echo 1 >top/f; echo 2 >'top/sub/g h'; echo 3 >top/é
        chmod 750 top/f top/sub; ln -s f top/link; ln top/f top/twin; find . -exec touch -h -d 2020-01-01 {} +
        tar czf ../a.tgz --sort=name top; tar cJf ../a.txz --sort=name -C top .; tar cf ../a.tar top/f top/sub/g*
        tar cjf ../owned.tbz --owner=1 --group=1 --sort=name top
        zip -qry ../a.zip top -x top/é; zip -qD ../flat.zip top/f top/sub/g*
        cd ..; cat /etc/passwd a.zip >prefixed.zip; zip -qA prefixed.zip
        gzip <p/top/f >plain.gz; head -c 90 a.tgz >cut.tgz"""
    sh(script, work)


def archives(r, at):
    name = r.choice("a.tgz a.tgz a.txz a.tar owned.tbz a.zip a.zip flat.zip prefixed.zip plain.gz cut.tgz".split())
    unpack = f"unzip -q ../{name} || :" if "zip" in name else f"tar xf ../{name} || :"
    changes = [
        ":",
        "echo edit >top/f",
        "chmod 600 top/f",
        "chown -hR 2 top",
        "rm -r top/sub",
        "touch top/f",
        "chmod 700 top",
    ]
    setup = r.choice(["", f"{unpack}\n{r.choice(changes)} || :"])
    args = {"src": f"{at.parent}/{name}", "dest": str(at), "remote_src": True}
    args |= some(
        r, mode=(0.25, ["0750", "go-rx"]), owner=(0.25, ["nobody"]), list_files=(0.4, FLAG), keep_newer=(0.1, FLAG)
    )
    strip = {} if "zip" in name else {"extra_opts": ["--strip-components=1"]}
    args |= r.choice(
        [{}, {}, {}, strip, {"include": [r.choice(["top/f", "nosuch"])]}, {"exclude": [r.choice(["top/f", "*h"])]}]
    )
    return Probe(at, "unarchive", args, setup, user=r.choices(["root", "nobody"], [4, 1])[0])


GIT = "export GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z\n"


def prepare_git(work):
    script = """git config --system user.name n; git config --system user.email n@example.org
        git config --system protocol.file.allow always
        commit() { echo $1 >${2:-file}; git add -A; git commit -qm $1; }
        git init -q -b main part; cd part; commit part; git init -q -b main ../origin; cd ../origin
        commit one; git tag light; git checkout -qb side; commit side settings; git checkout -qb nested main
        git submodule -q add file://$PWD/../part part; commit nested; git checkout -q main; rm -rf part
        commit two; git tag -am note v2; git clone -q . ../older; commit three; git clone -q --mirror . ../moved"""
    sh(GIT + script, work)


def git(r, at):
    origin = f"file://{at.parent}/origin"
    how = r.choice(["", "", "-b side", "-b light", "--depth 1", "--single-branch", "-b nested --recursive"])
    changes = [
        ":",
        ":",
        "git reset -q --hard HEAD~",
        "echo edit >file",
        "echo mine >settings",
        "git checkout -q --detach",
    ]
    changes += [
        "git commit -qm local --allow-empty",
        "git checkout -qb own",
        "git tag -f light",
        "echo edit >part/file",
    ]
    setup = r.choice(["", "mkdir w", *[f"{GIT}git clone -q {how} {origin} w; cd w; {r.choice(changes)} || :"] * 6])
    args = {"repo": r.choices([origin, origin[7:], f"{at.parent}/moved"], [4, 2, 1])[0], "dest": f"{at}/w"}
    args |= some(
        r, version=(0.7, "main side nested light v2 nosuch main~1".split()), force=(0.3, FLAG), depth=(0.2, [1])
    )
    args |= some(r, update=(0.1, FLAG), single_branch=(0.1, FLAG), recursive=(0.1, FLAG), umask=(0.05, ["077"]))
    args |= some(r, refspec=(0.05, ["+refs/heads/side:refs/extra/side"]), remote=(0.05, ["up"]), clone=(0.05, FLAG))
    look = "cd w && git --no-optional-locks status -sb && git for-each-ref && git rev-list HEAD && cat .git/config"
    return Probe(at, "git", args, setup, look)


KEYS = [f"ssh-ed25519 AAAAC3Nza{letter}" for letter in "ABC"]


def tables(r, at):
    path, listed, ignore = f"{at}/table", "", ""
    state = some(r, state=(0.3, ["absent"]))
    match r.randrange(6):
        case 0:
            lines = ["#Ansible: a\n* * * * * root a", "#Ansible: b\n1 * * * * root b", 'A="1"', "B=2", "", "# note"]
            module, args = "cron", {"cron_file": path, "name": r.choice("abc"), "job": r.choice("a1")} | state
            args |= some(
                r, user=(0.9, ["root"]), minute=(0.3, [1]), special_time=(0.1, ["daily"]), disabled=(0.1, FLAG)
            )
            if r.random() < 0.4:
                args |= {"env": True, "name": r.choice("ABC")} | some(r, insertafter=(0.2, ["A", "B"]))
            lines.append("* * * * * root a")
        case 1:
            lines = [KEYS[0], f"{KEYS[1]}  two  words", f'no-pty,from="a,b" {KEYS[2]} c', "# note", "", "junk"]
            key = "\n".join(r.sample(lines[:3], r.randint(1, 2)))
            module, args = "ansible.posix.authorized_key", {"user": "daemon", "path": path, "key": key} | state
            args |= some(r, exclusive=(0.2, FLAG), comment=(0.2, ["new", ""]), manage_dir=(0.3, FLAG))
            args |= some(r, key_options=(0.2, ['from="a,b",no-pty', 'command="a b"', ""]))
        case 2:
            lines = ["a.b=1", "c.d = 2 3", " # note", "; e=1", "", "junk", "f.g=0.0"]
            module, args = "ansible.posix.sysctl", {"sysctl_file": path, "reload": False} | state
            args |= {"name": r.choice(["a.b", "c.d", "f.g", "new"]), "value": r.choice([1, "2 3", "yes", "0.0", False])}
        case 3:
            lines = [
                "/dev/a /m ext4 defaults 0 0",
                "/dev/b\t/a\\040b  xfs ro 0 2",
                "/dev/c /short ext4 ro",
                "# note",
                "",
            ]
            lines += ["/one none swap sw 0 0", "/two none swap sw 0 0", "/three swap swap sw 0 0"]
            module, args = (
                "ansible.posix.mount",
                {"fstab": path, "path": r.choice(["/m", "/a b", "/short", "none", "swap"])},
            )
            args |= {"state": r.choice(["present", "absent_from_fstab"]), "src": r.choice(["/dev/a", "/one"])}
            args |= {"fstype": r.choice(["ext4", "swap"])} | some(r, opts=(0.4, ["sw", "noauto"]), boot=(0.3, FLAG))
            ignore = "boot"
        case 4:
            lines = ["a soft core 1", "a\thard\tcore\tunlimited", "@g - nofile 100", "# note", "", "junk"]
            module, args = "community.general.pam_limits", {"dest": path, "domain": r.choice(["a", "@g"])}
            args |= {"limit_type": r.choice(["soft", "hard", "-"]), "limit_item": r.choice(["core", "nofile"])}
            args |= {"value": r.choice(["1", "500", "unlimited"])} | some(
                r, **{r.choice(["use_max", "use_min"]): (0.4, FLAG)}
            )
        case _:
            lines = ["[a]\nname = A\nbaseurl = file:///a", "[b]\n# note\nbaseurl=file:///b\n  file:///c\nname=B", ""]
            module, args = "yum_repository", {"reposdir": str(at), "file": "table", "name": r.choice("abc")} | state
            args |= {"description": r.choice("AB"), "baseurl": r.choice(["file:///a", ["file:///b", "file:///c"]])}
            args |= some(r, enabled=(0.3, FLAG), exclude=(0.2, ["x,y"]), mode=(0.2, ["0600"]))
            path += ".repo"
    content = "".join(f"{line}\n" for line in r.sample(lines, r.randint(0, len(lines))))
    exists = r.random() < 0.9 or "mount" in module
    return Probe(at, module, args, lambda: exists and write(Path(path), content), ignore=ignore, listed=listed)


class Server(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, body=b"", *headers):
        self.send_response(status, "Said so")
        for header in [*headers, f"Content-Length: {len(body)}"]:
            self.send_header(*header.split(": ", 1))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        match self.path.split("/")[1:]:
            case [status] if status.isdigit():
                cookies = ["Set-Cookie: a=1", "Set-Cookie: b=2; Path=/other", "Set-Cookie: c=3; Max-Age=0"]
                self.reply(
                    int(status),
                    b"" if status == "204" else b"[1]",
                    "Location: echo",
                    "Content-Type: text/json",
                    *cookies,
                )
            case ["dated"] if "If-Modified-Since" in self.headers:
                self.reply(304)
            case ["private"] if "Authorization" not in self.headers:
                self.reply(401, b"", 'WWW-Authenticate: Basic realm="r"')
            case ["packed"]:
                self.reply(200, gzip.compress(b"text", mtime=0), "Content-Encoding: gzip")
            case ["named"]:
                self.reply(
                    200,
                    b"caf\xe9",
                    'Content-Disposition: attachment; filename="n m"',
                    "Content-Type: text/plain; charset=cp1252",
                )
            case _:
                seen = [
                    self.command,
                    self.path,
                    body,
                    sorted((key.lower(), value) for key, value in self.headers.items()),
                ]
                seen[-1] = [pair for pair in seen[-1] if pair[0] != "if-modified-since"]
                self.reply(200, json.dumps(seen).encode(), "Content-Type: application/vnd.x+json")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


def prepare_http(_):
    server = HTTPServer(("127.0.0.1", 8080), Server)
    # The server ends with the sandbox.
    if not os.fork():
        os.close(1)
        server.serve_forever()


def http(r, at):
    path = r.choice('echo echo a%20b dir/ q?x="1"&y=<2> 301 302 303 307 308 404 204 dated private packed named'.split())
    args = {"url": f"http://{r.choices(['', 'u:p%40w@'], [9, 1])[0]}127.0.0.1:8080/{path}"}
    args |= some(
        r, url_username=(0.2 * ("@" not in args["url"]), ["me"]), force_basic_auth=(0.2, FLAG), force=(0.2, FLAG)
    )
    args |= some(
        r, headers=(0.3, [{"X-A": 1}, {"Authorization": "Bearer t", "content-type": "a/b"}]), decompress=(0.1, FLAG)
    )
    args |= some(r, unredirected_headers=(0.1, [["x-a"]]), mode=(0.2, ["0600"]))
    args |= {"url_password": "sesame"} if "url_username" in args else {}
    dest = f"{at}/" + r.choice(["f", "new", "", "no/new"])
    if r.random() < 0.4:
        args |= {"dest": dest} | some(r, backup=(0.2, FLAG), checksum=(0.2, ["md5:1cb251ec0d568de6a929b520c4aed8d1"]))
        listed = "attributes are set on a download that is current" if path == "dated" and "mode" in args else ""
        return Probe(at, "get_url", args, lambda: write(at / "f", "text"), listed=listed)
    args |= some(r, method=(0.6, ["POST", "PUT", "HEAD", "DELETE"]), return_content=(0.5, FLAG), dest=(0.2, [dest]))
    args |= some(
        r, follow_redirects=(0.5, ["all", "none", "urllib2"]), status_code=(0.6, [[200, 204, 302, 304, 307, 404]])
    )
    bodies = [{"body": "é"}, {"body": {"a b": ["&", 2]}, "body_format": r.choice(["json", "form-urlencoded"])}]
    return Probe(at, "uri", args | r.choice([{}, {}, *bodies]), lambda: write(at / "f", "text"), ignore="body")


def prepare_accounts(work):
    sh(
        "groupadd -g 4000 one; groupadd -g 4001 two; mkdir saved; cp -p /etc/{passwd,*shadow,group,sub?id} saved",
        work,
    )


def accounts(r, at):
    digest = "$6$salt$" + "h" * 86
    setup = "cp -p ../saved/* /etc; rm -f /var/spool/cron/crontabs/*\n"
    how = r.sample(
        ["-G one", "-G one,two", "-m", f"-p '{digest}'", f"-p '!{digest}'", "-e 2030-01-01", "-g two", "-c Ada"], 3
    )
    setup += r.choice(["", "groupadd ada", *[f"useradd -u 4100 -d $PWD/home {' '.join(how)} ada"] * 4])
    state = some(r, state=(0.15, ["absent"]))
    if r.random() < 0.2:
        module, args = "group", {"name": r.choice(["one", "two", "new"])} | state
        args |= some(r, gid=(0.5, [4000, 4005]), non_unique=(0.2, FLAG), system=(0.2, FLAG), force=(0.1, FLAG))
    else:
        module, args = (
            "user",
            {"name": "ada", "home": f"{at}/" + r.choice(["home", "home", "other", "deep/er"])} | state,
        )
        args |= some(r, uid=(0.2, [4100, 4101, 1]), group=(0.2, ["one", "4001", "nosuch"]), comment=(0.2, ["Ada", ""]))
        args |= some(
            r, groups=(0.3, ["", "one", ["two"], "4000"]), append=(0.3, FLAG), shell=(0.2, ["/bin/sh", "/bin/bash"])
        )
        args |= some(r, create_home=(0.3, FLAG), move_home=(0.2, FLAG), remove=(0.3, FLAG), system=(0.1, FLAG))
        args |= some(r, password=(0.3, [digest, digest + "2", "*", "!", ""]), update_password=(0.2, ["on_create"]))
        args |= some(
            r, password_lock=(0.2, FLAG), expires=(0.2, [-1, 0, 1893456000]), password_expire_max=(0.1, [90, -1])
        )
        args |= some(r, umask=(0.1, ["077"]), non_unique=(0.1, FLAG), password_expire_account_disable=(0.05, [3]))
    # The day of the last change is left out.
    look = "cd /etc; grep -E '^(ada|one|two|new)' passwd group gshadow sub?id; grep ^ada shadow | cut -d: -f2,4-"
    return Probe(at, module, args, setup, look, ignore="stderr")


def prepare_apt(work):
    script = r"""rm -rf /etc/apt/{sources.list*,preferences*,apt.conf.d/*} /var/lib/apt/lists/*
        rm -f /var/lib/dpkg/triggers/{File,Unincorp}
        mkdir repo /etc/apt/sources.list.d; cd repo; : >/var/lib/dpkg/status
        build() {
          rm -rf tree; mkdir -p tree/DEBIAN tree/etc; echo $2 >tree/etc/cs-$1; echo /etc/cs-$1 >tree/DEBIAN/conffiles
          printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: x\n%bDescription: x\n' "$@" \
            >tree/DEBIAN/control
          dpkg-deb -Zgzip -b tree $1_$2.deb
        }
        build rival 1 'Conflicts: lib\n'; build loose 1 'Depends: nowhere | lib (>= 2), virtual\nRecommends: extra\n'
        build needy 1 'Depends: nowhere\n'; build lib 3 ''; mv *.deb ..
        for version in 1.0 1.5 2.0; do build app $version 'Depends: lib\nRecommends: extra\n'; done
        for version in 1 2; do build lib $version ''; build real $version 'Provides: virtual, shared\n'; done
        build extra 1 'Provides: shared\n'; build strict 1 'Depends: lib (= 1)\n'
        for deb in *.deb; do
          dpkg-deb -f $deb
          printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $deb $(wc -c <$deb) $(sha256sum <$deb | cut -c-64)
        done >Packages
        echo "deb [trusted=yes] file:$PWD ./" >/etc/apt/sources.list; apt-get update
        echo 'Dpkg::Use-Pty 0; Dpkg::Options { "--force-unsafe-io"; };' >/etc/apt/apt.conf.d/quick
        rm -rf /var/lib/dpkg/info; mkdir /var/lib/dpkg/info; echo 1 >/var/lib/dpkg/info/format"""
    sh(script, work)


def apt(r, at):
    setup = ": >/var/lib/dpkg/status; rm -f /var/lib/apt/extended_states /etc/cs-* /var/lib/dpkg/info/*.*; cd ../repo\n"
    # apt trusts its cache while the status file keeps its size and its second.
    setup += "rm -f /var/cache/apt/pkgcache.bin\n"
    installed = r.choice(
        ["", "lib_1", "lib_1 app_1.0", "lib_2 app_2.0 real_1", "lib_1 strict_1 real_2", "lib_2 app_1.5 extra_1"]
    )
    if installed:
        setup += f"dpkg --force-unsafe-io -i {installed.replace(' ', '.deb ')}.deb\n"
        setup += r.choice(
            ["", "", "apt-mark hold lib", "apt-mark auto lib", "dpkg -r app", "apt-mark auto lib; dpkg -P app"]
        )
    names = "app app=1.0 app=1.* app>=1.2 lib lib=9 virtual shared strict nosuch ap* no* * app:all extra,real".split()
    debs = [f"{at.parent}/{name}.deb" for name in "rival_1 loose_1 needy_1 lib_3 repo/lib_1".split()]
    named = {"name": r.choice(names), "state": r.choice(["present", "present", "latest", "absent", "fixed"])}
    args = r.choice(
        [named] * 6 + [{"deb": r.choice(debs)}] * 2 + [{"upgrade": r.choice(["dist", "safe"])}, {"autoremove": True}]
    )
    flags = "purge autoremove only_upgrade install_recommends allow_downgrade allow_change_held_packages force"
    args = some(r, **{flag: (0.2, FLAG) for flag in [*flags.split(), "fail_on_autoremove"]}) | args
    look = "dpkg-query -Wf '${Package} ${Version} ${Status}\\n'\n"
    look += "grep -B2 'Installed: 1' /var/lib/apt/extended_states | grep Package | sort"
    return Probe(at, "apt", args, setup, look, ignore="stdout stderr msg")


def prepare_dnf(work):
    # Debian's rpm would keep its database in the home directory.
    script = r"""mkdir -p repo /etc/yum.repos.d /etc/rpm; echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
        build() {
          printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: x\nLicense: MIT\nBuildArch: noarch\n%b' "$@" >x.spec
          printf '%%description\n%%files\n' >>x.spec; rpmbuild --quiet -bb --define "_rpmdir $PWD/repo" x.spec
        }
        build loose 1 'Requires: lib >= 2\n'; build needy 1 'Requires: nowhere\n'; build lib 3; mv repo/noarch/* .
        for version in 1.0 1.5 2.0; do build app $version 'Requires: lib\nRecommends: extra\n'; done
        for version in 1 2; do build lib $version; build real $version 'Provides: virtual, shared\n'; done
        build extra 1 'Provides: shared\n'; build strict 1 'Requires: lib = 1\n'; build rival 1 'Conflicts: lib\n'
        build old 1; build new 1 'Obsoletes: old\n'; build epoch 2; build epoch 1 'Epoch: 1\n'
        createrepo_c -q repo; printf '[main]\nbest=1\n' >/etc/dnf/dnf.conf
        printf '[local]\nname=L\nbaseurl=file://%s\ngpgcheck=0\n' $PWD/repo >/etc/yum.repos.d/local.repo"""
    sh(script, work)


def dnf(r, at):
    setup = "rm -rf /var/lib/rpm /var/lib/dnf/*; rpm --initdb; cd ../repo/noarch\n"
    states = [
        "lib-1 app-1.0",
        "lib-2 app-2.0 real-1",
        "lib-1 strict-1 real-2",
        "lib-2 app-1.5 extra-1",
        "old-1 epoch-2",
    ]
    if installed := r.choice(["", *states]):
        setup += "rpm -i " + " ".join(f"{name}-1.noarch.rpm" for name in installed.split())
    setup += r.choice(["", "", "", "", "\ndnf -qy --releasever 9 install app || :"])
    names = "app app-1.0 app-2.0-1.noarch app.noarch lib lib-1 lib-9 virtual shared strict rival old new epoch".split()
    names += ["nosuch", "extra,real", "app,nosuch", "app,lib-1", "*", "ap*"]
    names += [f"{at.parent}/{name}-1.noarch.rpm" for name in "loose-1 needy-1 lib-3 repo/noarch/lib-1".split()]
    named = {"name": r.choice(names), "state": r.choice(["present", "present", "latest", "absent"])}
    listing = {"list": r.choice(["installed", "updates", "available", "repos", "app"])}
    args = r.choice([named] * 12 + [{"autoremove": True}, listing])
    flags = "autoremove update_only allow_downgrade install_weak_deps nobest"
    args = some(r, **{flag: (0.15, FLAG) for flag in flags.split()}, disablerepo=(0.05, ["local", "nosuch"])) | args
    args |= {"releasever": "9", "disable_gpg_check": r.random() < 0.8, "use_backend": "dnf4"}
    # Ansible lists a transaction in the order of a set.
    return Probe(at, "dnf", args, setup, "rpm -qa | sort", ignore="results")


def prepare_pip(work):
    script = r"""mkdir wheels; cd wheels
        build() {
          info=$1-$2.dist-info; mkdir $info; printf '%s\n' $info/{METADATA,WHEEL,RECORD},, >$info/RECORD
          printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n%b' "$@" >$info/METADATA
          printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
          zip -qr $1-$2-py3-none-any.whl $info
        }
        for version in 1.0 1.10 2.0 3.0rc1; do
          build cs_app $version 'Requires-Dist: cs-lib\nProvides-Extra: x\nRequires-Dist: cs-more; extra == "x"\n'
        done
        build cs_lib 1; build cs_lib 2; build cs_more 1; echo 'cs-app<2' >../requirements.txt
        printf '[global]\nno-index = true\nfind-links = %s\n' $PWD >/etc/pip.conf; python3 -m venv ../venv"""
    sh(script, work)


def pip(r, at):
    installed = r.choice(["", "lib-1", "lib-1 app-1.0", "lib-2 app-1.10", "lib-2 app-2.0 more-1", "lib-1 app-3.0rc1"])
    setup = "cd ../venv/lib/*/site-packages; rm -rf cs_*\n"
    setup += "".join(f"cp -r {at.parent}/wheels/cs_{name}.dist-info .\n" for name in installed.split())
    names = (
        "cs-app CS_App cs.app cs-app==1.0 cs-app==1.* cs-app>=1.2,<2 cs-app~=1.0 cs-app!=2.0 cs-app[x] cs-lib".split()
    )
    names += ["cs-lib,cs-more", "nosuch", "cs-app == 2", "", f"{at.parent}/wheels/cs_lib-2-py3-none-any.whl"]
    args = r.choices([{"name": r.choice(names)}, {"requirements": f"{at.parent}/requirements.txt"}], [9, 1])[0]
    args |= some(r, state=(0.5, ["absent", "absent", "latest", "forcereinstall"]), version=(0.15, ["1.0", ">1", "2"]))
    args |= some(r, extra_args=(0.15, ["--pre", "--no-deps", "-q"]), umask=(0.1, ["077"]))
    args |= r.choice([{"virtualenv": f"{at.parent}/venv"}, {"executable": f"{at.parent}/venv/bin/pip"}])
    look = "cd ../venv/lib/*/site-packages; stat -c '%n %a' cs_*"
    is_hopeless = args.get("state") == "forcereinstall" and args.get("name") == "nosuch"
    listed = "check mode predicts that pip would be run" if is_hopeless else ""
    return Probe(at, "pip", args, setup, look, ignore="stdout stderr", listed=listed)


FAMILIES = {
    "files": Family(files),
    "copy": Family(copy, needs_controller=True),
    "archives": Family(archives, prepare_archives),
    "git": Family(git, prepare_git),
    "tables": Family(tables),
    "http": Family(http, prepare_http),
    "accounts": Family(accounts, prepare_accounts, is_global=True),
    "apt": Family(apt, prepare_apt, is_global=True),
    "dnf": Family(dnf, prepare_dnf, is_global=True, packages="dnf rpm createrepo-c"),
    "pip": Family(pip, prepare_pip, is_global=True, packages="python3-venv python3-packaging"),
}
