"""Runs Python modules on a host, each in a fork of this process. It must work on Python 3.6.

A request and its answer are each a line of JSON on standard input, which is a socket.
"""

import atexit
import gc
import importlib
import importlib.machinery
import json
import os
import site
import sys
import tempfile
import threading
import traceback
import types
from typing import IO, Any, Dict, List, Optional  # noqa: UP035

# ruff: noqa: UP006, UP045

CODE: Dict[str, Any] = {}


def unpacked(archive: str) -> str:
    """The folder with an archive's files. It appears whole, so that several hosts may share a home."""
    folder = archive + ".d"
    if not os.path.isdir(folder):
        import shutil
        import zipfile

        draft = tempfile.mkdtemp(dir=os.path.dirname(archive))
        with zipfile.ZipFile(archive) as files:
            files.extractall(draft)
        try:
            os.rename(draft, folder)
        except OSError:
            shutil.rmtree(draft)
    return folder


def stamps() -> List[Optional[int]]:
    """Changes when a package is installed, which may bring paths that only a new interpreter sees."""
    folders = sys.path[1:] + [getattr(site, "USER_SITE", None) or ""]
    return [os.stat(folder).st_mtime_ns if os.path.exists(folder) else None for folder in folders]


def run_module(request: Dict[str, Any], folder: str, path: str) -> None:
    # The packages that are loaded already must find the rest of their files in this module's folder.
    first, sys.path[0] = sys.path[0], folder
    if first != folder:
        for name, loaded in list(sys.modules.items()):
            if name.split(".")[0] == "ansible" and getattr(loaded, "__dict__", {}).get("__path__"):
                loaded.__path__ = [place.replace(first, folder, 1) for place in loaded.__path__]
    os.environ.update(request["environment"])
    tempfile.tempdir = None
    if request["folder"]:
        os.chdir(request["folder"])
    basic: Any = sys.modules["ansible.module_utils.basic"]
    basic._ANSIBLE_ARGS = ('{"ANSIBLE_MODULE_ARGS": ' + request["args"] + "}").encode()
    basic._ANSIBLE_PROFILE = "legacy"
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__spec__ = importlib.machinery.ModuleSpec(request["module"], None, origin=path)
    package = request["module"].rpartition(".")[0]
    main.__dict__.update(__file__=path, __package__=package, _module_fqn=request["module"], _modlib_path=folder)
    sys.argv = [path]
    exec(CODE.get(path) or compiled(path), main.__dict__)


def compiled(path: str) -> Any:
    with open(path, "rb") as source:
        return compile(source.read(), path, "exec")


def be_child(request: Dict[str, Any], folder: str, path: str, outputs: List[IO[bytes]]) -> None:
    code: Any = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(outputs[0].fileno(), 1)
        os.dup2(outputs[1].fileno(), 2)
        sys.stdin = open(0)
        run_module(request, folder, path)
        code = 0
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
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
            sys.modules["__main__"].__dict__.clear()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code if isinstance(code, int) else 1)


def serve(request: Dict[str, Any]) -> Dict[str, Any]:
    folder = unpacked(request["archive"])
    if "ansible" not in sys.modules:
        sys.path[0] = folder
        importlib.import_module("ansible.module_utils.basic")
        preload(folder)
        getattr(gc, "freeze", gc.collect)()
    path = os.path.join(folder, *request["module"].split(".")) + ".py"
    if path not in CODE:
        try:
            CODE[path] = compiled(path)
        except (SyntaxError, ValueError):
            CODE[path] = None  # The child meets the error again, and reports it.
    outputs: List[IO[bytes]] = [tempfile.TemporaryFile(dir=os.path.dirname(folder)) for _ in range(2)]
    child = os.fork()
    if child == 0:
        be_child(request, folder, path, outputs)
    status = os.waitpid(child, 0)[1]
    answer: Dict[str, Any] = {"rc": os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)}
    for name, output in zip(("stdout", "stderr"), outputs):
        with output:
            output.seek(0)
            answer[name] = output.read().decode(errors="backslashreplace")
    return answer


def preload(folder: str) -> None:
    """From 2.19 on, every module imports its JSON profiles late."""
    for direction in ("c2m", "m2c"):
        name = "ansible.module_utils._internal._json._profiles._module_legacy_" + direction
        if os.path.exists(os.path.join(folder, *name.split(".")) + ".py"):
            importlib.import_module(name)


def main() -> None:
    if sys.path[0]:
        sys.path.insert(0, "")
    at_start = stamps()
    with open(0, "wb", closefd=False) as answers:
        for line in iter(sys.stdin.buffer.readline, b""):
            answer = serve(json.loads(line.decode())) if stamps() == at_start else {"stale": True}
            answers.write(json.dumps(answer).encode() + b"\n")
            answers.flush()


# The child replaces `__main__`, whose functions must outlive that.
SERVER = sys.modules["__main__"]
main()
