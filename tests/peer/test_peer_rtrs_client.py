# SPDX-License-Identifier: GPL-2.0
"""Whatever a client of mainline's protocol does, the server closes that path alone."""

import errno
import os
import re
import struct

import pytest

from lab import disks, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import NEWEST
from support.events import Trace
from support.mainline import load_server
from support.peer_bystander import bystander
from support.peer_rtrs import (CHUNKS, IO_DISCARD, IO_READ, IO_SECURE_ERASE, IO_WRITE, PREFLUSH,
                               READ, REPLY, RNBD_CLOSE, WRITE, ClientPath, connect_data, io_message,
                               open_message)
from support.special_disks import Logged, WriteLog, stallable

pytestmark = [pytest.mark.long, pytest.mark.runs_on("6.12", full=[NEWEST, "debug"])]
CHUNK_SIZE, MAX_IO_SIZE = 128 * KIB, 124 * KIB
IDS = bytes(16), bytes(16)


@pytest.fixture
def serving(lab):
    return load_server(lab, rtrs_queue_depth=CHUNKS)


def described(*fields):
    return struct.pack(f"<{len(fields)}H", *fields)


VIOLATIONS = {
    "a chunk's very end": lambda path: path.put(b"x", CHUNK_SIZE - 1),
    "an offset past the chunk": lambda path: path.put(b"x", CHUNK_SIZE),
    "a chunk past the last": lambda path: path.start_write(b"", chunk=CHUNKS),
    "a header before the chunk": lambda path: path.put(described(WRITE, 1), 0),
    "an unknown type": lambda path: path.put(described(9, 0, 0, 0), 0),
    "more data than was offered": lambda path: path.put(
        described(WRITE, 0), MAX_IO_SIZE + 1, at=MAX_IO_SIZE + 1),
    "a read with no region": lambda path: path.put(described(READ, 0, 0, 0), 512, at=512),
    "a read with two": lambda path: path.start_read(bytes(4), 512, regions=2),
    "a region smaller than its read": lambda path: path.start_read(bytes(4), 512, room=511),
    "a reply": lambda path: path.put(described(WRITE, 0), 0, signal=REPLY),
    "a send": lambda path: path.ask("post", data=b""),
    "a send with immediate data": lambda path: path.ask("post", data=b"", immediate=0),
}


@pytest.mark.parametrize("always_invalidate", "YN")
def test_each_violation_closes_its_path_and_no_other(lab, peer, backing, seed, always_invalidate):
    server = load_server(lab, rtrs_queue_depth=CHUNKS, always_invalidate=always_invalidate)
    server.export("disk", backing, rtrs=True)
    trace = Trace(lab.server, "ibtrs_server/ibtrs_srv_path_state")
    with bystander(lab, seed):
        for number, (what, violate) in enumerate(VIOLATIONS.items()):
            print(what)
            path = ClientPath(peer, lab.links[0]).greet(f"offender{number}")
            violate(path)
            path.wait_closed()
            wait_until(lambda: any(re.search(f"=offender{number}@.* err=-{errno.EPROTO}$", line)
                                   for line in trace.lines("ibtrs_srv_path_state")),
                       "the path to end with a protocol error")


def test_a_wrong_handshake_is_refused_or_closed(lab, peer, serving, backing):
    serving.export("disk", backing, rtrs=True)
    link = lab.links[0]
    for error, data in (("EPROTONOSUPPORT", connect_data(*IDS, version=0x300)),
                        ("EPROTO", connect_data(*IDS, index=1)),
                        ("EPROTO", connect_data(*IDS, connections=0)),
                        ("E2BIG", connect_data(*IDS, connections=769)),
                        ("ENXIO", connect_data(*IDS, first=False)),
                        ("EBUSY", connect_data(*IDS, index=1, connections=2))):
        path = ClientPath(peer, link, data)
        assert (path.answer.kind, path.error) == ("rejected", error)
        path.close()

    for greeting in (b"", described(1) + b"n" + bytes(269), described(0) + b"n" * 270,
                     described(0) + b"../%s\n".ljust(270, b"\0"), bytes(273)):
        path = ClientPath(peer, link)
        path.ask("post", data=greeting)
        path.wait_closed()
    assert serving.sessions() == []
    ClientPath(peer, link).greet("proper").open("disk")


def test_a_wrong_message_gets_an_error_and_changes_nothing(lab, peer, serving, backing):
    serving.export("disk", backing, rtrs=True)
    serving.export("private", disks.ram_disk(lab.server))
    path = ClientPath(peer, lab.links[0]).greet("offender")
    device, data = path.open("disk"), os.urandom(4 * KIB)
    assert path.write(io_message(device, IO_WRITE, 0, len(data)), data) == "OK"

    junk = b"?" * 512
    for outcome, header, payload in (
            ("EINVAL", b"", junk),
            ("EINVAL", described(9, 0), junk),
            ("EINVAL", described(RNBD_CLOSE, 0), b""),
            ("EINVAL", open_message("disk"), bytes(56)),
            ("EINVAL", io_message(device, IO_WRITE, 0, 512)[:23], junk),
            ("EINVAL", io_message(device, IO_WRITE, 0, 1024), junk),
            ("EINVAL", io_message(device, IO_WRITE, 0, 512), 2 * junk),
            ("EINVAL", io_message(device, IO_WRITE, 0, 511), junk[1:]),
            ("EINVAL", io_message(device, IO_READ, 0, 512), junk),
            ("EIO", io_message(device, IO_WRITE, 64 * MIB, 512), junk),
            ("EINVAL", io_message(device, IO_WRITE, 2**73 - 512, 512), junk),
            ("EINVAL", io_message(device, IO_SECURE_ERASE, 0, 512), b""),
            ("EINVAL", io_message(device, IO_DISCARD | PREFLUSH, 0, 512), b""),
            ("ESTALE", io_message(device + 1, IO_WRITE, 0, 512), junk)):
        assert path.write(header, payload) == outcome, header
    for outcome, header, size in (("EACCES", open_message("private"), 56),
                                  ("ENOENT", open_message("../../dev/sda"), 56),
                                  ("ENAMETOOLONG", open_message("x" * 256), 56),
                                  ("EINVAL", open_message("disk", access=3), 56),
                                  ("EINVAL", open_message("disk"), 55),
                                  ("EINVAL", io_message(device, IO_WRITE, 0, 512), 512)):
        assert path.read(header, size) == (outcome, bytes(size)), header
    assert path.read(io_message(device, IO_READ, 0, len(data)), len(data)) == ("OK", data)
    blockio.assert_holds(lab.server, backing, 0, data)


@pytest.mark.parametrize("always_invalidate", "YN")
def test_a_chunk_cannot_be_changed_or_used_again_while_its_request_runs(lab, peer,
                                                                        always_invalidate):
    """Without invalidation it can be changed, so there only its second use is tried."""
    serving = load_server(lab, rtrs_queue_depth=CHUNKS, always_invalidate=always_invalidate)
    disk = stallable(lab.server)
    serving.export("disk", disk.device, rtrs=True)
    path = ClientPath(peer, lab.links[0]).greet("offender")
    device, data = path.open("disk"), os.urandom(4 * KIB)
    session, = serving.sessions()
    disk.suspend()
    path.start_write(io_message(device, IO_WRITE, 0, len(data)), data)
    wait_until(lambda: session.paths()[0].rdma().in_flight, "the write to arrive")
    path.start_write(io_message(device, IO_WRITE, 0, len(data)),
                     b"?" * len(data) if always_invalidate == "Y" else data)
    path.wait_closed()
    if always_invalidate == "N":
        assert "no request for a free chunk" in lab.server.kernel_log()
    disk.resume()
    wait_until(lambda: not serving.sessions(), "the session to end")
    blockio.assert_holds(lab.server, disk.device, 0, data)


def test_a_read_into_memory_that_is_not_the_clients_closes_its_path(lab, peer, serving, backing):
    serving.export("disk", backing, rtrs=True)
    path = ClientPath(peer, lab.links[0]).greet("offender")
    path.start_read(io_message(path.open("disk"), IO_READ, 0, 512), 512, key=0x123456)
    path.wait_closed()
    wait_until(lambda: not serving.sessions(), "the session to end")
    ClientPath(peer, lab.links[0]).greet("next").open("disk")


def test_a_write_with_a_preflush_makes_earlier_writes_durable_first(lab, peer, serving):
    log = WriteLog(lab.server)
    serving.export("disk", log.device, rtrs=True)
    path = ClientPath(peer, lab.links[0]).greet("flusher")
    device, earlier = path.open("disk"), len(log.entries())
    assert path.write(io_message(device, IO_WRITE, MIB, 512), bytes(512)) == "OK"
    assert log.entries()[earlier:] == []
    assert path.write(io_message(device, IO_WRITE | PREFLUSH, 2 * MIB, 512), bytes(512)) == "OK"
    write, flush = log.entries()[earlier:]
    assert (write, flush.flags) == (Logged(set(), MIB, 512), {"flush"})
