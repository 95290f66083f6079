# SPDX-License-Identifier: GPL-2.0
"""Stands between the kernel's client and server, on the bare connections of ibtrs-peer."""

import struct
import threading
from dataclasses import dataclass

from dissononce.cipher.aesgcm import AESGCMCipher
from dissononce.dh.x25519.public import PublicKey
from dissononce.dh.x25519.x25519 import X25519DH
from dissononce.extras.meta.protocol.factory import NoiseProtocolFactory

from .peer import Connection, Part
from .peer_client import BLOCK_PORT, Session
from .peer_server import PORT

PROTOCOL = "Noise_XK_25519_AESGCM_SHA256"
REQUEST, REPLY, HANDSHAKE, FETCH, DATA = 5, 6, 9, 10, 11
SWITCH = 16


@dataclass
class Frame:
    payloads: bytes
    records: list  # of (type, flags, body)
    acknowledgment: int
    credits: int
    flags: int

    @classmethod
    def parse(cls, data):
        acknowledgment, size, credits, flags = struct.unpack("<QHHI", data[-16:])
        records, rest = [], data[-16 - size:-16]
        while rest:
            kind, record_flags, length = struct.unpack_from("<BBH", rest)
            records.append((kind, record_flags, rest[4:4 + length]))
            rest = rest[4 + length:]
        return cls(data[:-16 - size], records, acknowledgment, credits, flags)

    def __bytes__(self):
        records = b"".join(struct.pack("<BBH", kind, flags, len(body)) + body
                           for kind, flags, body in self.records)
        return self.payloads + records + struct.pack("<QHHI", self.acknowledgment, len(records),
                                                     self.credits, self.flags)

    def bodies(self, kind):
        return [body for each, _, body in self.records if each == kind]


class Direction:
    """The keys of the frames that go one way on one connection."""

    def __init__(self):
        self.key = self.next_key = None
        self.nonce = 0

    def apply(self, operation, data):
        if not self.key:
            return data
        self.nonce += 1
        return getattr(AESGCMCipher(), operation)(self.key, self.nonce - 1, b"", data)

    def switch(self):
        self.key, self.next_key = self.next_key, AESGCMCipher().rekey(self.next_key)[:32]


class KeyedEnd:
    """Another implementation of one end of an encrypted connection, on dissononce."""

    def __init__(self, pair, prologue, server_key=None):
        self.initiates = bool(server_key)
        protocol = NoiseProtocolFactory().get_noise_protocol(PROTOCOL)
        self.noise = protocol.create_handshakestate()
        self.noise.initialize(protocol.pattern, self.initiates, prologue, s=pair,
                              rs=server_key and PublicKey(bytes.fromhex(server_key)))
        self.sending, self.receiving = Direction(), Direction()

    def open(self, data):
        """A HANDSHAKE record's body is replaced by its payload."""
        frame = Frame.parse(self.receiving.apply("decrypt", data))
        for body in frame.bodies(HANDSHAKE):
            assert struct.unpack_from("<HB", body) == (0, len(body) - 3)
            frame.records = [(HANDSHAKE, 0, self._step(self.noise.read_message, body[3:]))]
        if frame.flags & SWITCH:
            self.receiving.switch()
        return frame

    def seal(self, frame):
        for payload in frame.bodies(HANDSHAKE):
            message = self._step(self.noise.write_message, payload)
            frame.records = [(HANDSHAKE, 0, struct.pack("<HB", 0, len(message)) + message)]
        data = self.sending.apply("encrypt", bytes(frame))
        if frame.flags & SWITCH:
            self.sending.switch()
        return data

    def _step(self, step, given):
        result = bytearray()
        if ciphers := step(given, result):
            order = 1 if self.initiates else -1
            for direction, cipher in zip((self.sending, self.receiving)[::order], ciphers):
                direction.next_key = cipher._key
        return bytes(result)


class Relay:
    """Passes each frame on as it is, until a test gives it something else to do.

    With `server_key` it has a key of its own, and is the server to the client and a client to the
    server. A test then sees and changes a Frame, and otherwise the bytes on the wire.
    """

    def __init__(self, peer, link, server_key=None):
        self.peer, self.link, self.server_key = peer, link, server_key
        self.pair = X25519DH().generate_keypair()
        self.key = self.pair.public.data.hex()
        self.change_connect = lambda data: data
        self.history = []
        self._tricks = {}
        self._ends = {}  # by connection: whom it faces, its counterpart, and its KeyedEnd
        self._failure = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        sample = Session(peer).accepted(link)
        sample.close()
        self.answer_with(sample.greeting.bytes[:16])
        peer.ask(Part("listen", address="0.0.0.0", port=PORT))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    def answer_with(self, answer):
        self.answer = answer
        self.peer.ask(Part("answer", bare=answer))

    def play(self, sender, trick):
        """`trick` gets each frame from that end, until it returns what to send in its place."""
        self._tricks[sender] = trick

    @property
    def has_played(self):
        return not self._tricks

    def _run(self):
        try:
            while not self._stopping.wait(0.002):
                for event in self.peer.take_all("connecting", "received", "closed"):
                    getattr(self, f"_{event.kind}")(event)
        except Exception as failure:
            self._failure = failure

    def _connecting(self, event):
        connect = event.bytes[:56]
        near = Connection(self.peer, event.connection)
        far = Connection(self.peer, self.peer.ask(Part(
            "connect", source=self.link.client.ipv4, destination=self.link.server.ipv4,
            port=BLOCK_PORT, bare=self.change_connect(connect))).connection)
        if far.take("accepted", "rejected").kind == "rejected":
            near.close()
            return
        prologue = connect[2:] + self.answer[2:]
        for end, other, faces, key in ((near, far, "client", None),
                                       (far, near, "server", self.server_key)):
            self._ends[end.number] = faces, other, (self.server_key
                                                    and KeyedEnd(self.pair, prologue, key))

    def _received(self, event):
        if event.connection not in self._ends:
            return
        sender, other, keyed = self._ends[event.connection]
        frame = keyed.open(event.data) if keyed else event.data
        self.history.append((sender, bytes(frame)))
        frames = self._tricks[sender](frame) if sender in self._tricks else None
        if frames:
            del self._tricks[sender]
        for each in [frame] if frames is None else frames:
            other.ask("post", data=self._ends[other.number][2].seal(each) if keyed else each)

    def _closed(self, event):
        if event.connection in self._ends:
            _, other, _ = self._ends.pop(event.connection)
            del self._ends[other.number]
            other.close()
            Connection(self.peer, event.connection).close()
