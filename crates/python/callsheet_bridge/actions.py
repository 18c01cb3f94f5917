"""A whole task, run by Ansible's own executor. Its commands and files go through callsheet's session."""

from __future__ import annotations

import copy
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.inventory.host import Host
from ansible.playbook.block import Block
from ansible.playbook.play import Play
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task

from callsheet_bridge import adapter
from callsheet_bridge.project import Cluster
from callsheet_bridge.wire import Peer

# The plugin's own connection, which the task's next item may use again.
kept_connection: Any = None


def borrow_session(peer: Peer, connection: Any) -> None:
    """Turns the real ssh or local plugin into one that asks callsheet, whose agent already runs as the right user."""

    def ask(question: str, **arguments: Any) -> dict[str, Any]:
        answer: dict[str, Any] = peer.ask(question, **arguments)
        if answer.get("unreachable"):
            raise AnsibleConnectionFailure(answer["msg"])
        if answer.get("failed") and "rc" not in answer:
            raise AnsibleError(answer["msg"])
        return answer

    def exec_command(command: Any, in_data: Any = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        answer = ask("execute", command=text(command), stdin=None if in_data is None else text(in_data))
        stdout, stderr = (answer.get(name, "").encode(errors="surrogateescape") for name in ("stdout", "stderr"))
        return answer["rc"], stdout, stderr

    def put_file(in_path: Any, out_path: Any) -> None:
        ask("put", source=text(in_path), destination=text(out_path))

    def fetch_file(in_path: Any, out_path: Any) -> None:
        ask("fetch", source=text(in_path), destination=text(out_path))

    def text(given: Any) -> str:
        return given.decode(errors="surrogateescape") if isinstance(given, bytes) else str(given)

    connection.exec_command, connection.put_file, connection.fetch_file = exec_command, put_file, fetch_file
    connection.reset = lambda: peer.ask("reset")
    connection.always_pipeline_modules = True
    if connection.become:
        if connection.has_option("remote_user"):
            connection.set_option("remote_user", connection.become.get_option("become_user"))
        connection.default_user = connection.become.get_option("become_user")
        # That user may have no home.
        connection._shell.set_option("remote_tmp", "/tmp")
        connection.become = None


def lend_interpreter(peer: Peer, task: Any) -> None:
    """Has the modules that most actions end with run in the host's warm interpreter, rather than in a new one each."""

    def terms(of: Any) -> tuple[Any, ...]:
        return of.check_mode, of.diff, of.no_log, of.environment, of.async_val

    def run_module(asking: Any, name: str, args: dict[str, Any]) -> dict[str, Any] | None:
        if name.removeprefix("ansible.legacy.") not in ("copy", "file", "slurp", "stat") or asking.async_val:
            return None
        # An action may have made a task of its own, with other terms than callsheet would use.
        answer: dict[str, Any] | None = peer.ask("module", name=name, args=args) if terms(asking) == ours else None
        if answer and answer.get("unreachable"):
            raise AnsibleConnectionFailure(answer["msg"])
        return answer

    ours = copy.deepcopy(terms(task))
    adapter.divert_modules(run_module)


def run(
    peer: Peer,
    host: str,
    action: str,
    args: dict[str, Any],
    keywords: dict[str, Any],
    variables: dict[str, Any],
    delegate: list[Any] | None,
    connection: dict[str, Any],
    place: dict[str, Any],
    borrows: bool,
) -> dict[str, Any]:
    global kept_connection
    adapter.divert_modules(None)
    loader = adapter.data_loader(place["folder"])
    cluster = Cluster(peer, loader)
    (delegate[1] if delegate else variables).update(connection)
    if delegate:
        keywords["delegate_to"] = delegate[0]
        cluster.delegated = {delegate[0]: cluster.complete(delegate[1])}
    play = Play.load({"hosts": "all"}, loader=loader)
    task = Task.load({action: {}, **keywords}, block=Block(play=play), loader=loader)
    # Loading a task does this renaming, which its rendered arguments have missed.
    short = action.removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")
    if short in ("command", "shell", "script") and "cmd" in args:
        args["_raw_params"] = args.pop("cmd")
    task.args = args
    adapter.place_task(task, place["path"], place["search_path"], place["role"])

    def connected(plugin: Any) -> None:
        if borrows:
            borrow_session(peer, plugin)
            lend_interpreter(peer, task)

    earlier = None if borrows else kept_connection
    result, used = adapter.execute(
        Host(host), task, cluster.complete(variables), PlayContext(), loader, cluster, earlier, connected
    )
    if not borrows:
        kept_connection = used
    loader.cleanup_all_tmp_files()
    return result


def close(peer: Peer) -> None:
    if kept_connection:
        kept_connection.close()
