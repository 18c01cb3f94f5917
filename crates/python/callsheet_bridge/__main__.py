"""Imports ansible-core once, then forks a worker for each connection. It ends, with them, when its input closes."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import select
import shlex
import shutil
import signal
import socket
import sys
import traceback
from typing import Any

from callsheet_bridge import adapter
from callsheet_bridge.wire import Peer


def serve(peer: Peer) -> None:
    """A request names a function of this package as `module.function`."""

    def handle(operation: str, arguments: dict[str, Any]) -> Any:
        module, function = operation.split(".")
        return getattr(importlib.import_module(f"callsheet_bridge.{module}"), function)(peer, **arguments)

    peer.serve(handle)


def work(connection: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        serve(Peer(connection))
    except (BrokenPipeError, ConnectionResetError, EOFError):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def password_helper(folder: str) -> str:
    """Ansible's ssh plugin asks the `ansible` beside its own program for a password. The one on PATH may be us."""
    installed = os.path.join(os.path.dirname(sys.executable), "ansible")
    with contextlib.suppress(OSError), open(installed, "rb") as file:
        if file.read(2) == b"#!":
            return installed
    written = os.path.join(folder, "ansible")
    words = [sys.executable, "-c", "import sys; sys.argv[0] = 'ansible'; import ansible.cli"]
    with open(os.open(written, os.O_WRONLY | os.O_CREAT, 0o700), "w") as script:
        script.write(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    return written


def listen(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(512)
    return listener


def import_executor() -> None:
    """Each task has a worker of its own, which would spend most of its time on these. A worker reports any failure."""
    plugins = [f"ansible.plugins.{kind}" for kind in ("action", "become", "connection", "shell")]
    with contextlib.suppress(Exception):
        for name in ["callsheet_bridge.actions", "ansible.executor.task_executor", *plugins]:
            importlib.import_module(name)


def main() -> None:
    folder = sys.argv[1]
    sys.argv[0] = password_helper(folder)
    # What a plugin prints must not pass for a result.
    adapter.STANDARD_OUTPUT = os.dup(1)
    os.dup2(2, 1)
    listeners = plain, for_tasks = [listen(os.path.join(folder, name)) for name in ("socket", "tasks")]
    ready = socket.socket(fileno=os.dup(0))
    try:
        adapter.start(json.loads(ready.makefile("rb").readline()))
        ready.sendall(json.dumps({"version": adapter.VERSION}).encode() + b"\n")
    except Exception as error:
        ready.sendall(json.dumps({"error": f"{type(error).__name__}: {error}"}).encode() + b"\n")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while ready not in (called := select.select([*listeners, ready], [], [])[0]):
        if called[0] is for_tasks:
            import_executor()
        connection = called[0].accept()[0]
        # Otherwise each worker's collector would walk, and so copy, all that has been imported.
        gc.freeze()
        if os.fork() == 0:
            plain.close()
            for_tasks.close()
            ready.close()
            work(connection)
        connection.close()
    shutil.rmtree(folder, ignore_errors=True)
    adapter.clean_up()
    os.killpg(0, signal.SIGKILL)


main()
