"""JSON lines to and from callsheet. Either side may ask while it waits for an answer.

What JSON cannot hold is an object with one key that starts with a NUL.
"""

from __future__ import annotations

import base64
import datetime
import json
import os
import re
import socket
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from callsheet_bridge import adapter

Handler = Callable[[str, dict[str, Any]], Any]
# The rest stand for bytes that are not UTF-8, and callsheet keeps them.
OTHER_SURROGATES = re.compile(r"[\ud800-\udc7f\udd00-\udfff]")
READERS: dict[str, Callable[[Any], Any]] = {
    "\0trusted": adapter.trusted,
    "\0unsafe": adapter.unsafe,
    "\0undefined": adapter.undefined,
    "\0omit": lambda _: adapter.omit(),
    "\0pairs": dict,
    "\0tuple": tuple,
    "\0bytes": base64.b64decode,
    "\0moment": lambda text: (datetime.datetime if len(text) > 10 else datetime.date).fromisoformat(text),
}


class View(Mapping[Any, Any]):
    """A mapping that callsheet holds, such as `hostvars`. Only what is read is rendered and sent."""

    def __init__(self, peer: Peer, handle: int) -> None:
        self.peer, self.handle = peer, handle
        self.known: dict[Any, Any] = {}

    def __getitem__(self, key: Any) -> Any:
        if key not in self.known:
            found = self.peer.ask("item", view=self.handle, key=key)
            if not found:
                raise KeyError(key)
            self.known[key] = found[0]
        return self.known[key]

    def __contains__(self, key: object) -> bool:
        return key in self.known or bool(self.peer.ask("has", view=self.handle, key=key))

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self.peer.ask("keys", view=self.handle)))

    def __len__(self) -> int:
        return len(self.peer.ask("keys", view=self.handle))


def encode(value: Any) -> Any:
    if value is None or isinstance(value, (bool, int, float)):
        return value
    if isinstance(value, str):
        text = OTHER_SURROGATES.sub("?", "".join(value))
        return {"\0unsafe": text} if adapter.is_unsafe(value) else text
    if isinstance(value, View):
        return {"\0view": value.handle}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("\0") for key in value):
            return {str(key): encode(member) for key, member in value.items()}
        return {"\0pairs": [[encode(key), encode(member)] for key, member in value.items()]}
    if isinstance(value, (bytes, bytearray)):
        return {"\0bytes": base64.b64encode(value).decode()}
    if isinstance(value, datetime.date):
        return {"\0moment": value.isoformat()}
    adapter.fail_if_undefined(value)
    if isinstance(value, tuple):
        return {"\0tuple": [encode(member) for member in value]}
    if isinstance(value, Iterable) and not adapter.is_vaulted(value):
        return [encode(member) for member in value]
    return str(value)


class Peer:
    def __init__(self, connection: socket.socket) -> None:
        self.stream = connection.makefile("rwb")
        self.handler: Handler | None = None
        self.send({"answer": os.getpid()})

    def decode(self, fields: dict[str, Any]) -> Any:
        if len(fields) != 1:
            return fields
        ((tag, value),) = fields.items()
        if tag == "\0view":
            return View(self, value)
        return READERS[tag](value) if tag.startswith("\0") else fields

    def send(self, message: dict[str, Any]) -> None:
        self.stream.write(json.dumps(message).encode() + b"\n")
        self.stream.flush()

    def ask(self, question: str, **arguments: Any) -> Any:
        self.send({"ask": question, "with": encode(arguments)})
        return self.wait()

    def serve(self, handler: Handler) -> None:
        self.handler = handler
        self.wait()

    def wait(self) -> Any:
        """Answers questions until an answer comes."""
        while line := self.stream.readline():
            message = json.loads(line, object_hook=self.decode)
            if "error" in message:
                raise adapter.error(message["error"], message["undefined"])
            if "answer" in message or self.handler is None:
                return message["answer"]
            try:
                reply = {"answer": encode(self.handler(message["ask"], message["with"]))}
            except (Exception, SystemExit) as error:
                reply = {
                    "error": str(error) if adapter.is_meant(error) else f"{type(error).__name__}: {error}",
                    "undefined": adapter.is_undefined(error),
                    "traceback": "" if adapter.is_meant(error) else traceback.format_exc(),
                }
            self.send(reply)
        raise EOFError
