# SPDX-License-Identifier: GPL-2.0
"""The host's end of the command channel. agent.py describes the messages."""

import itertools
import marshal
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Call:
    """One request. Its outcome is "done", "error", or "lost" if the guest died first."""

    id: int
    on_output: Callable[[bytes], object] | None = None
    output: dict[str, bytearray] = field(
        default_factory=lambda: {"stdout": bytearray(), "stderr": bytearray()})
    ended: threading.Event = field(default_factory=threading.Event)
    outcome: str = "lost"
    value: Any = None


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.greeting = Call(0)
        self._connection = connection
        self._ids = itertools.count(1)
        self._sending = threading.Lock()
        self._calls = {0: self.greeting}
        self._closed = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def request(self, operation: str, *arguments: Any,
                on_output: Callable[[bytes], object] | None = None) -> Call:
        with self._sending:
            call = Call(next(self._ids), on_output)
            if self._closed:
                call.ended.set()
                return call
            self._calls[call.id] = call
            body = marshal.dumps((call.id, operation, arguments))
            try:
                self._connection.sendall(len(body).to_bytes(4, "little") + body)
            except ConnectionError:
                call.ended.set()
        return call

    def wait_closed(self) -> None:
        self._reader.join()

    def _read(self) -> None:
        try:
            with self._connection.makefile("rb") as stream:
                while len(header := stream.read(4)) == 4:
                    self._deliver(*marshal.loads(stream.read(int.from_bytes(header, "little"))))
        except (ConnectionError, EOFError):
            pass
        finally:
            with self._sending:
                self._closed = True
                self._connection.close()
            for call in self._calls.values():
                call.ended.set()

    def _deliver(self, request: int, kind: str, value: Any) -> None:
        call = self._calls[request]
        if kind in call.output:
            call.output[kind] += value
            if call.on_output:
                call.on_output(value)
        else:
            del self._calls[request]
            call.outcome, call.value = kind, value
            call.ended.set()
