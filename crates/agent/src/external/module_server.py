"""Runs Python modules on a host, each in a fork of this process. It must work on Python 3.6.

Standard input is a socket, on which each command is one byte:

- `l`, then a message that names a module to load. The answer is a line of JSON: where Python looks for packages.
- `r`, then a message for the fork, with the two files for its output. The answer is a line with its wait status.

A message is eight hexadecimal digits for its length, then JSON. After a fork, each page that either side writes costs
a fault, and those are most of a short module's time. So the server does nothing for a task but fork and wait.
"""

import gc

gc.disable()

import atexit
import binascii
import contextlib
import importlib
import importlib.machinery
import json
import locale
import os
import site
import socket
import sys
import tempfile
import threading
import traceback
import types
from typing import Any, Dict, List, Tuple  # noqa: UP035

# ruff: noqa: E402, UP006

SOCKET = socket.socket(fileno=0, family=socket.AF_UNIX)
# By archive and module: its folder, its file, its code if that compiles, and its `__main__`.
LOADED: Dict[Tuple[str, str], Tuple[str, str, Any, types.ModuleType]] = {}
MANIFEST = "manifest.json"
HEADER_SIZE = 8
TWO_FILES = socket.CMSG_SPACE(8)


def receive() -> Tuple[Dict[str, Any], List[int]]:
    header, extras, _, _ = SOCKET.recvmsg(HEADER_SIZE, TWO_FILES, socket.MSG_WAITALL)
    files = memoryview(extras[0][2]).cast("i").tolist() if extras else []
    size, parts = int(header, 16), []
    while size:
        parts.append(os.read(0, size))
        if not parts[-1]:
            raise EOFError
        size -= len(parts[-1])
    return json.loads(b"".join(parts).decode()), files


def is_intact(folder: str) -> bool:
    """Whether each file has the CRC that the manifest gives. A power cut can leave them empty."""
    try:
        with open(os.path.join(folder, MANIFEST)) as manifest:
            for name, crc in json.load(manifest).items():
                with open(os.path.join(folder, name), "rb") as file:
                    if binascii.crc32(file.read()) != crc:
                        return False
    except (OSError, ValueError):
        return False
    return True


def unpacked(archive: str) -> str:
    """The folder with an archive's files. Each appears whole, so that several hosts may share a home."""
    folder = archive + ".d"
    if not is_intact(folder):
        import shutil
        import zipfile

        draft = tempfile.mkdtemp(dir=os.path.dirname(archive))
        with zipfile.ZipFile(archive) as files:
            files.extractall(draft)
            crcs = {file.filename: file.CRC for file in files.infolist() if not file.is_dir()}
        with open(os.path.join(draft, MANIFEST), "w") as manifest:
            json.dump(crcs, manifest)
        try:
            os.rename(draft, folder)
        except OSError:
            for name in [*crcs, MANIFEST] if not is_intact(folder) else []:
                os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
                os.replace(os.path.join(draft, name), os.path.join(folder, name))
            shutil.rmtree(draft)
    return folder


def compiled(path: str) -> Any:
    with open(path, "rb") as source:
        return compile(source.read(), path, "exec")


def load_locale() -> None:
    """Every module sets the user's locale, whose files the C library keeps once it has read them."""
    before = locale.setlocale(locale.LC_ALL)
    with contextlib.suppress(locale.Error):
        locale.setlocale(locale.LC_ALL, "")
        locale.setlocale(locale.LC_ALL, before)


def load(archive: str, module: str) -> None:
    folder = unpacked(archive)
    if "ansible" not in sys.modules:
        sys.path[0] = folder
        importlib.import_module("ansible.module_utils.basic")
        # From 2.19 on, every module imports its JSON profiles late.
        for direction in ("c2m", "m2c"):
            name = "ansible.module_utils._internal._json._profiles._module_legacy_" + direction
            if os.path.exists(os.path.join(folder, *name.split(".")) + ".py"):
                importlib.import_module(name)
        load_locale()
    path = os.path.join(folder, *module.split(".")) + ".py"
    try:
        code = compiled(path)
    except (SyntaxError, ValueError):
        code = None  # The fork meets the error again, and reports it.
    main = types.ModuleType("__main__")
    main.__spec__ = importlib.machinery.ModuleSpec(module, None, origin=path)
    main.__dict__.update(__file__=path, __package__=module.rpartition(".")[0], _module_fqn=module, _modlib_path=folder)
    LOADED[archive, module] = folder, path, code, main
    tempfile.tempdir = None
    getattr(gc, "freeze", gc.collect)()


def limit_open_files(wanted: int) -> None:
    import resource

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, most), most))


def run_module(request: Dict[str, Any]) -> None:
    folder, path, code, main = LOADED[request["archive"], request["module"]]
    # The packages that are loaded already must find the rest of their files in this module's folder.
    first = sys.path[0]
    if first != folder:
        sys.path[0] = folder
        for name, loaded in list(sys.modules.items()):
            if name.split(".")[0] == "ansible" and getattr(loaded, "__dict__", {}).get("__path__"):
                loaded.__path__ = [place.replace(first, folder, 1) for place in loaded.__path__]
    for name, value in request["environment"]:
        os.environ[name] = value
    if request["folder"]:
        os.chdir(request["folder"])
    if request["open_files"]:
        limit_open_files(request["open_files"])
    basic: Any = sys.modules["ansible.module_utils.basic"]
    basic._ANSIBLE_ARGS = ('{"ANSIBLE_MODULE_ARGS": ' + request["args"] + "}").encode()
    basic._ANSIBLE_PROFILE = "legacy"
    sys.modules["__main__"] = main
    sys.argv = [path]
    gc.enable()
    exec(code or compiled(path), main.__dict__)


def run_in_fork() -> None:
    code: Any = 1
    try:
        request, outputs = receive()
        SOCKET.detach()
        for given, standard in zip([os.open(os.devnull, os.O_RDONLY), *outputs], (0, 1, 2)):
            os.dup2(given, standard)
            os.close(given)
        run_module(request)
        code = 0
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException as error:
        # From 2.19 on, an exception that a module leaves uncaught is its result.
        if "ansible.module_utils._internal._messages" in sys.modules:
            event = {"msg": str(error), "formatted_traceback": traceback.format_exc()}
            print("\n" + json.dumps({"failed": True, "exception": {"event": event}}))
        else:
            traceback.print_exc()
    finally:
        try:
            if not isinstance(code, int):
                print(code, file=sys.stderr)
            for thread in threading.enumerate():
                if thread is not threading.current_thread() and not thread.daemon:
                    thread.join()
            atexit._run_exitfuncs()
            # A module may count on Python's end to flush the files that it left open.
            if sys.modules["__main__"] is not SERVER:
                sys.modules["__main__"].__dict__.clear()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code if isinstance(code, int) else 1)


def main() -> None:
    if sys.path[0]:
        sys.path.insert(0, "")
    read, write, fork, wait = os.read, os.write, os.fork, os.waitpid
    while True:
        command = read(0, 1)
        if command == b"r":
            child = fork()
            if child == 0:
                run_in_fork()
            write(0, b"%d\n" % wait(child, 0)[1])
        elif command == b"l":
            load(**receive()[0])
            searched = sys.path[1:] + [getattr(site, "USER_SITE", None) or ""]
            SOCKET.sendall(json.dumps(searched).encode() + b"\n")
        else:
            os._exit(0)


# A fork replaces `__main__`, whose functions must outlive that.
SERVER = sys.modules["__main__"]
main()
