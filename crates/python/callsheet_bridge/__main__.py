"""Imports ansible-core once, then forks a worker for each connection. It ends, with them, when its input closes."""

from __future__ import annotations

import importlib
import json
import os
import select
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


def main() -> None:
    folder = sys.argv[1]
    # What a plugin prints must not pass for a result.
    adapter.STANDARD_OUTPUT = os.dup(1)
    os.dup2(2, 1)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.path.join(folder, "socket"))
    listener.listen(512)
    ready = socket.socket(fileno=os.dup(0))
    try:
        adapter.start(json.loads(ready.makefile("rb").readline()))
        ready.sendall(json.dumps({"version": adapter.VERSION}).encode() + b"\n")
    except Exception as error:
        ready.sendall(json.dumps({"error": f"{type(error).__name__}: {error}"}).encode() + b"\n")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while ready not in select.select([listener, ready], [], [])[0]:
        connection = listener.accept()[0]
        if os.fork() == 0:
            listener.close()
            ready.close()
            work(connection)
        connection.close()
    shutil.rmtree(folder, ignore_errors=True)
    adapter.clean_up()
    os.killpg(0, signal.SIGKILL)


main()
