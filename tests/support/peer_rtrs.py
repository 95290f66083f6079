# SPDX-License-Identifier: GPL-2.0
"""Both ends of RTRS and RNBD, on the bare connections of ibtrs-peer."""

import errno
import os
import struct

from .peer import Connection, Part

MAGIC, VERSION = 0x1bbd, 0x200
GREETING, OFFER, WRITE, READ, NEW_KEY = range(5)
REQUEST, REPLY, REPLY_AFTER_INVALIDATION = range(3)
RENEWS_KEYS = 2
CHUNKS = 9  # no power of two, so that a number past the last fits the wire
RNBD_OPEN, RNBD_OPENED, RNBD_IO, RNBD_CLOSE = range(2, 6)
IO_READ, IO_WRITE, IO_FLUSH, IO_DISCARD, IO_SECURE_ERASE = range(5)
PREFLUSH = 0x400
PORT = 4321


def immediate(signal, payload):
    return signal << 28 | payload


def offset_bits(chunks):
    return 28 - (chunks - 1).bit_length()


def open_message(path, access=1):
    return struct.pack("<HxxBx256s2x", RNBD_OPEN, access, path.encode())


def io_message(device, operation, offset, size):
    return struct.pack("<HxxIQII8x", RNBD_IO, device, offset // 512, operation, size)


def connect_data(session, path, index=0, connections=1, version=VERSION, first=True):
    return struct.pack("<2xHHHHH16s16sB11x", MAGIC, version, index, connections, 0, path, session,
                       first)


def answer_data(error=0, chunks=CHUNKS, max_io_size=8192, max_header_size=4096, flags=0,
                version=VERSION):
    return struct.pack("<HHhHIII36x", MAGIC, version, error, chunks, max_io_size, max_header_size,
                       flags)


class ClientPath(Connection):
    """A session of one path, whose one connection carries everything."""

    def __init__(self, peer, link, data=None):
        data = connect_data(os.urandom(16), os.urandom(16)) if data is None else data
        super().__init__(peer, peer.ask(Part("connect", source=link.client.ipv4,
                                             destination=link.server.ipv4, bare=data)).connection)
        self.answer = self.take("accepted", "rejected")
        self.chunks = []

    @property
    def error(self):
        return errno.errorcode.get(-struct.unpack_from("<h", self.answer.bytes, 4)[0])

    def greet(self, name):
        self.ask("post", data=struct.pack("<H270s", GREETING, name.encode()))
        offer = self.take("received").data
        self.chunks = [[address, key] for address, key, _ in struct.iter_unpack("<QII", offer[8:])]
        return self

    def put(self, content, offset, chunk=0, at=0, signal=REQUEST):
        """Write `content` into a chunk, and say that its request is described at `offset`."""
        address, key = self.chunks[chunk % len(self.chunks)]
        self.ask("write", address=address + at, key=key, data=content,
                 immediate=immediate(signal, chunk << offset_bits(len(self.chunks)) | offset))

    def start_write(self, header, data=b"", chunk=0):
        self.put(data + header + struct.pack("<HH", WRITE, len(header)), len(data + header), chunk)

    def start_read(self, header, size, **lies):
        """Returns the key of the memory that gets the data."""
        memory = self.ask("expose", size=size, readable=False, writable=True)
        sink = {"regions": 1, "address": memory.address, "key": memory.key, "room": size, **lies}
        self.put(header + struct.pack("<HHHHQII", READ, len(header), 0, *sink.values()),
                 size + len(header), at=size)
        return memory.key

    def outcome(self):
        reply = self.take("received")
        if reply.data:
            _, chunk, key = struct.unpack("<HHI", reply.data)
            self.chunks[chunk][1] = key
        return errno.errorcode.get(reply.immediate >> 19 & 0x1ff, "OK")

    def write(self, header, data=b""):
        self.start_write(header, data)
        return self.outcome()

    def read(self, header, size):
        key = self.start_read(header, size)
        return self.outcome(), self.ask("inspect", key=key).data

    def open(self, path, access=1):
        outcome, answer = self.read(open_message(path, access), 56)
        assert outcome == "OK"
        return struct.unpack_from("<I", answer, 4)[0]


class Request:
    """What the kernel's client has put in a chunk."""

    def __init__(self, path, position):
        self.path = path
        self.chunk, offset = divmod(position, 1 << offset_bits(CHUNKS))
        content = path.ask("inspect", key=path.memory.key).data[self.chunk * path.chunk_size:]
        kind, header_size, _, _, self.address, self.key = struct.unpack_from("<HHHHQI", content,
                                                                             offset)
        self.size = offset - header_size
        self.header = content[self.size:offset]
        self.type, = struct.unpack_from("<H", self.header)
        self.data = content[:self.size] if kind == WRITE else None

    def fill(self, data):
        """Returns whether the client's memory took it."""
        return self.path.transfer("write", address=self.address, key=self.key,
                                  data=data) is not None

    def reply(self, error=0, signal=REPLY, chunk=None, data=b""):
        payload = error << 19 | (self.chunk if chunk is None else chunk)
        self.path.ask("post", data=data, immediate=immediate(signal, payload))


class ServerPath(Connection):
    """The connection that carries the requests of a path that the kernel's client has begun."""

    chunk_size = 8192 + 4096

    def __init__(self, peer, tamper=lambda offer: offer):
        greeting = peer.take("received")
        assert struct.unpack_from("<H", greeting.data) == (GREETING,)
        self.control = Connection(peer, greeting.connection)
        super().__init__(peer, greeting.connection + 1)
        size = CHUNKS * self.chunk_size
        self.memory = self.ask("expose", size=size, readable=False, writable=True)
        self.control.ask("post", data=tamper(struct.pack(
            "<HH4xQII", OFFER, 1, self.memory.address, self.memory.key, size)))

    def next_request(self):
        return Request(self, self.take("received").immediate)


def opened_message(sectors=4096, block_size=512):
    return struct.pack("<HxxIQ20xHH16x", RNBD_OPENED, 7, sectors, block_size, block_size)
