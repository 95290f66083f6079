# SPDX-License-Identifier: GPL-2.0
"""ibtrs-peer as a client: sessions, paths and the block service's requests."""

import itertools
import os
from collections import Counter
from typing import NamedTuple

from lab import ibtrs, wait_until

from .peer import STATUSES, VERDICTS, Connection, Part

BLOCK_PORT = 1234
ECHO_PORT = 1235
READ, WRITE, CANCEL = range(3)
BLOCK = {name: number for number, name in enumerate(
    ["read", "write", "flush", "discard", "zeroes", "query", "open", "close", "list", "pr_out",
     "pr_in", "vote", "ballot"], start=1)}
REGISTERED = RESEND = PING = ON_STANDBY = FORCES = 1
PONG, ECHO = 2, 4
EXTENDING = {"features": 2, "flags": 1}
INLINE_SIZE = 8192
QUEUE_DEPTH = 32
BARRIER_SLOT, CALL_SLOT = 0, 1
UNTOUCHED = b"\xa5"


class Request(NamedTuple):
    """A request that has no slot yet."""

    operation: int
    header: Part | None = None
    data: bytes = b""
    size: int = 0  # of a read


def io_header(operation, handle, offset, size, **fields):
    return Part("io", operation=BLOCK[operation], handle=handle, sector=offset // 512,
                sectors=size // 512).but(**fields)


def read(handle, offset, size, **fields):
    return Request(READ, io_header("read", handle, offset, size, **fields), size=size)


def write(handle, offset, data, **fields):
    return Request(WRITE, io_header("write", handle, offset, len(data), **fields), data)


def without_data(operation, handle, offset=0, size=0):
    return Request(WRITE, io_header(operation, handle, offset, size))


def query(export, size=512, **fields):
    header = Part("open", operation=BLOCK["query"], writer=1, export=export)
    return Request(READ, header.but(**fields), size=size)


class Path(Connection):
    """A connection of a session. It is the whole path, unless the test adds others."""

    def __init__(self, session, link, number):
        super().__init__(session.peer, number)
        self.session = session
        self.link = link
        self._keys = {}

    def answer(self):
        """The verdict on the connect request."""
        self.greeting = self.take("accepted", "rejected")
        return VERDICTS[self.greeting.verdict]

    def greet(self, **fields):
        """Returns the verdict in the WELCOME."""
        self.send(self.session.hello(**fields))
        self.welcome = self.take("welcome")
        self.session.incarnation = self.session.incarnation or self.welcome.incarnation
        return VERDICTS[self.welcome.verdict]

    def expose(self, data, readable=False, writable=False):
        """The fields of a request that is registered with this memory."""
        memory = self.ask("expose", data=data, readable=readable, writable=writable)
        return {"flags": REGISTERED, "size": len(data), **memory.fields}

    def inspect(self, key):
        return self.ask("inspect", key=key).data

    def records(self, request, slot, sequence, attempt=1, registered=None, **fields):
        size = request.size or len(request.data)
        where = {"size": size}
        if size > INLINE_SIZE if registered is None else registered:
            where = self.expose(request.data or UNTOUCHED * size, request.operation == WRITE,
                                request.operation == READ)
        elif request.data:
            where = {"payload": request.data}
        self._keys[slot, sequence, attempt] = where.get("key")
        record = Part("request", operation=request.operation, slot=slot, sequence=sequence,
                      attempt=attempt, **where).but(**fields)
        return [record, request.header] if request.header else [record]

    def submit(self, *arguments, **options):
        self.send(*self.records(*arguments, **options))

    def reply(self, slot, sequence, attempt=1):
        """The reply, with its `outcome` by name, its `data`, and all of a registered `buffer`."""
        reply = self.take("reply", slot=slot, sequence=sequence, attempt=attempt)
        reply.outcome = "resend" if reply.flags & RESEND else STATUSES[reply.status]
        reply.key = self._keys.get((slot, sequence, attempt))
        reply.buffer = self.inspect(reply.key) if reply.key else getattr(reply, "payload", b"")
        reply.data = reply.buffer[:reply.size]
        return reply

    def exchange(self, request, slot, sequence, attempt=1, **options):
        self.submit(request, slot, sequence, attempt, **options)
        return self.reply(slot, sequence, attempt)

    def call(self, request, **options):
        return self.exchange(request, CALL_SLOT, self.session.next_sequence(CALL_SLOT), **options)

    def barrier(self):
        """Returns once the server has taken in all that was sent here, and proves it alive."""
        sequence = self.session.next_sequence(BARRIER_SLOT)
        assert self.exchange(Request(CANCEL), BARRIER_SLOT, sequence).outcome == "OK"

    def probe(self, size, flags=PING | ECHO):
        """Returns the frame with the pong. The connection needs `trace`."""
        self.send(front=UNTOUCHED * (size - 16), flags=flags)
        return self.take("frame", flags=PONG)

    def describe(self, export, **caller):
        reply = self.call(query(export, **caller))
        assert reply.outcome == "OK"
        return self.peer.decode("description", reply.data)

    def open_request(self, export, handle, writing=True, **fields):
        offer = self.describe(export)
        return query(export, **{
            "operation": BLOCK["open"], "flags": writing, "handle": handle,
            "writer": self.session.writer, "instance": offer.instance,
            "generation": offer.generation, **fields})

    def try_open(self, *arguments, **fields):
        return self.call(self.open_request(*arguments, **fields)).outcome

    def open(self, export="disk", writing=True, **fields):
        handle = next(self.session.handles)
        assert self.try_open(export, handle, writing, **fields) == "OK"
        return handle


class Session:
    """Its paths ask for the longest timeouts, so the server closes one only for a reason."""

    def __init__(self, peer, name="peer", port=BLOCK_PORT, **terms):
        self.peer = peer
        self.name = name
        self.port = port
        self.terms = {"queue_depth": QUEUE_DEPTH, "inline_size": INLINE_SIZE, **terms}
        self.id = os.urandom(16)
        self.writer = int.from_bytes(self.id[:7], "little") + 2
        self.incarnation = 0
        self.handles = itertools.count(1)
        self._generations = Counter()
        self._sequences = Counter()

    def next_sequence(self, slot):
        self._sequences[slot] += 1
        return self._sequences[slot]

    def hello(self, **fields):
        return Part("hello", name=self.name, host="peer", incarnation=self.incarnation,
                    **self.terms).but(**fields)

    def connect_command(self, link, **fields):
        """Each link has one path id. Its own connection 0 starts a new generation of it."""
        self._generations[link] += not fields.get("index") and not fields.get("flags")
        return Part("connect", source=link.client.ipv4, destination=link.server.ipv4,
                    port=self.port, credits=4, session=self.id, path=bytes([link.index + 1]),
                    generation=self._generations[link]).but(**fields)

    def dial(self, link, **fields):
        return Path(self, link, self.peer.ask(self.connect_command(link, **fields)).connection)

    def accepted(self, link, **fields):
        path = self.dial(link, **fields)
        assert path.answer() == "accepted"
        return path

    def join(self, link, **fields):
        """The whole handshake."""
        path = self.accepted(link, **fields)
        assert path.greet() == "accepted"
        path.send(Part("timers"))
        return path

    def on_server(self, guest):
        """The session's folder, or None."""
        return next((session for session in ibtrs.server_sessions(guest)
                     if session.name.startswith(f"{self.name}@")), None)

    def wait_paths(self, guest, count):
        wait_until(lambda: len(self.on_server(guest).paths()) == count,
                   f"{self.name} to have {count} paths")
