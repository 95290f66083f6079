# SPDX-License-Identifier: GPL-2.0
"""A second implementation of the RDS service's records, which ibtrs-peer carries."""

import itertools
import socket
import struct

from .peer import Connection, Part
from .peer_client import CALL_SLOT, Request, Session
from .peer_client import WRITE as WRITE_REQUEST
from .peer_recordings import Sample

RDS_PORT = 1236
READ, WRITE, ADD, SWAP = range(4)
ACK_NOW, SILENT, HAS_COOKIE, ENDS_CALL = 1, 2, 4, 8

CALL = "id:Q offset:Q key:I size:I verb:B value:Q value_mask:Q compare:Q compare_mask:Q"
RECORDS = {  # in the order of their types, from 1
    "hello": "version:H incarnation:Q source:16s destination:16s",
    "resume": "round:I taken:Q",
    "start": "round:I",
    "ack": "taken:Q",
    "congestion": "port:H",
    "datagram": "sequence:Q size:I from_port:H to_port:H",
    "fragment": "",
    "ask": f"sequence:Q {CALL}",
    "answer": "sequence:Q id:Q value:Q outcome:B",
}
PART = f"{CALL} part_offset:I servers_call:B"
HEAD = struct.Struct("<BBH")


def layout(kind, flags):
    text = PART if kind == "part" else RECORDS[kind]
    if kind == "datagram":
        text += " cookie:Q" * bool(flags & HAS_COOKIE)
        text += " call_id:Q call_key:I" * bool(flags & ENDS_CALL)
    fields = dict(field.split(":") for field in text.split())
    return list(fields), struct.Struct("<" + "".join(fields.values()))


def body(part):
    """A field that is left out is 0."""
    names, shape = layout(part.kind, part.fields.get("flags", 0))
    return shape.pack(*(part.fields.get(name, 0) for name in names)) + part.fields.get("data", b"")


def encode(record):
    if isinstance(record, bytes):
        return record
    content = body(record)
    return HEAD.pack(list(RECORDS).index(record.kind) + 1, record.fields.get("flags", 0),
                     len(content)) + content


def decode_body(kind, content, **known):
    names, shape = layout(kind, known.get("flags", 0))
    if kind in ("datagram", "fragment"):
        known["data"] = content[shape.size:]
    return Part(kind, **dict(zip(names, shape.unpack_from(content))), **known)


def decode(message):
    while message:
        number, flags, size = HEAD.unpack_from(message)
        yield decode_body(list(RECORDS)[number - 1], message[HEAD.size:HEAD.size + size],
                          flags=flags)
        message = message[HEAD.size + size:]


def mapped(address):
    return socket.inet_pton(socket.AF_INET6, f"::ffff:{address}")


class Speaker:
    """One end of a session. It acknowledges only the transport's messages."""

    incarnations = itertools.count(1)

    def __init__(self, path, own_end, other_end):
        self.path = path
        self.incarnation = next(self.incarnations)
        self._addresses = {"source": mapped(own_end.ipv4), "destination": mapped(other_end.ipv4)}
        self.samples = []
        self._records = []
        self._messages = itertools.count(1)
        self._sequences = itertools.count(1)
        self._heard = 0

    def say(self, *records):
        self.path.send(Part("message", sequence=next(self._messages),
                            payload=b"".join(map(encode, records))), acknowledgment=self._heard)

    def hear(self, kind, **fields):
        """Wait for the first matching record, and remove it."""
        while True:
            for record in self._records:
                if record.kind == kind and fields.items() <= record.fields.items():
                    self._records.remove(record)
                    return record
            message = self.path.take("message")
            self._heard = message.sequence
            self.samples.append(Sample("rds", message.payload, list(decode(message.payload))))
            self._records += self.samples[-1].parts

    def hello(self, **fields):
        return Part("hello", version=1, incarnation=self.incarnation,
                    **self._addresses).but(**fields)

    def begin(self, taken=0):
        self.say(self.hello())
        self.hear("hello")
        self.say(Part("resume", round=1, taken=taken))
        self.hear("start", round=1)
        self.start_over()
        return self

    def start_over(self):
        """Follow a RESUME. Returns the last sequence that was taken."""
        resume = self.hear("resume")
        self.say(Part("start", round=resume.round))
        return resume.taken

    def numbered(self, kind, **fields):
        return Part(kind, sequence=next(self._sequences)).but(**fields)

    def datagram(self, port, data=b"", **fields):
        return self.numbered("datagram", size=len(data), from_port=9, to_port=port,
                             data=data).but(**fields)

    def barrier(self):
        """Returns once all that was said has been taken."""
        mark = self.datagram(1, flags=ACK_NOW | SILENT)
        self.say(mark)
        self.hear("ack", taken=mark.sequence)


class Listener(Speaker):
    """Speaks for the server's address on a link, once `dial` has made the module connect."""

    def __init__(self, peer, link, dial):
        peer.ask(Part("listen", address=link.server.ipv4, port=RDS_PORT))
        dial()
        super().__init__(Connection(peer, peer.take("hello").connection), link.server, link.client)


class Stranger(Speaker):
    """Speaks for the client's address on a link."""

    def __init__(self, peer, link):
        session = Session(peer, name="stranger", port=RDS_PORT)
        super().__init__(session.join(link), link.client, link.server)

    def submit(self, *parts):
        """Start a write request for the whole call of each part, in one frame."""
        self.path.send(*(
            record for slot, part in enumerate(parts, start=CALL_SLOT + 1)
            for record in self.path.records(Request(WRITE_REQUEST, data=bytes(part.size)), slot,
                                            self.path.session.next_sequence(slot),
                                            header=body(part))))

    def request(self, operation, header, data=b"", size=0):
        """The reply to a request whose header is a part, or bytes."""
        if not isinstance(header, bytes):
            header = body(header)
            self.samples.append(Sample("rds-part", header, [decode_body("part", header)]))
        return self.path.call(Request(operation, None, data, size), header=header)
