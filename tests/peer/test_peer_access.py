# SPDX-License-Identifier: GPL-2.0
"""A client that follows the protocol still gets nothing that is not its own."""

import pytest

from lab import disks
from support import blockio
from support.blockio import KIB, MIB
from support.configs import fault
from support.peer import Part
from support.peer_client import (BLOCK, ECHO_PORT, READ, UNTOUCHED, WRITE, Request, Session,
                                 io_header, query, read, without_data, write)
from support.special_disks import with_bad_range

pytestmark = [fault, pytest.mark.long]
SECRET = b"a secret"


def changes(handle, data):
    return [write(handle, 0, data[:4 * KIB]), write(handle, 0, data),
            without_data("discard", handle, 0, len(data)),
            without_data("zeroes", handle, 0, len(data))]


def test_no_write_gets_past_a_read_only_export_or_another_sessions_handle(lab, server, peer, rng):
    kept, other = rng.randbytes(16 * KIB), rng.randbytes(16 * KIB)
    devices = {access: disks.ram_disk(lab.server) for access in ("ro", "rw")}
    for access, device in devices.items():
        blockio.write(lab.server, device, 0, kept)
        server.export(access, device, access=access)
    owner, thief = (Session(peer, name).join(lab.links[0]) for name in ("owner", "thief"))

    stolen = 1 << 32 | 7
    assert owner.try_open("rw", stolen) == "OK"
    for request in (read(stolen, 0, 512), *changes(stolen, other), without_data("flush", stolen)):
        assert thief.call(request).outcome == "ESTALE"
    thief.call(Request(WRITE, Part("block", operation=BLOCK["close"], handle=stolen)))
    assert thief.try_open("rw", stolen) == "EBUSY"
    assert owner.call(read(stolen, 0, len(kept))).data == kept
    assert owner.call(read(7, 0, 512)).outcome == "ESTALE"

    assert thief.try_open("ro", 1) == "EROFS"
    for export in devices:
        handle = thief.open(export, writing=False)
        assert thief.try_open(export, handle) == "EINVAL"
        for request in changes(handle, other):
            assert thief.call(request).outcome == "EROFS"
        assert thief.call(read(handle, 0, len(kept))).data == kept
    for device in devices.values():
        blockio.assert_holds(lab.server, device, 0, kept)


def test_a_malformed_block_request_is_refused_and_keeps_its_path(lab, server, peer):
    device = disks.ram_disk(lab.server, blocksize=4096)
    server.export("disk", device)
    server.export("hidden", disks.ram_disk(lab.server), allow="203.0.113.0/24")
    path = Session(peer).join(lab.links[0])
    handle, block = path.open(), b"x" * 4 * KIB
    refusals = {
        "EINVAL": [
            Request(READ, size=512), read(handle, 0, 4 * KIB, cut=11),
            read(handle, 0, 4 * KIB, cut=23), read(handle, 0, 4 * KIB, sectors=16),
            write(handle, 0, block, sectors=16), write(handle, 0, 2 * block, sectors=8),
            write(handle, 0, block, sectors=2**23 + 8), write(handle, 0, block, sector=2**64 - 8),
            write(handle, 512, block), write(handle, 0, block[:512]), write(handle, 0, b""),
            Request(READ, io_header("write", handle, 0, 4 * KIB), size=4 * KIB),
            Request(WRITE, io_header("read", handle, 0, 4 * KIB), block),
            Request(WRITE, io_header("discard", handle, 0, 4 * KIB), block),
            without_data("flush", handle, 0, 4 * KIB), without_data("discard", handle, 0, 2**32),
            query("disk", size=511), query("disk", size=0), query("disk", writer=0),
            query("disk", export_size=99), query("n" * 64),
            Request(WRITE, query("disk").header, block)],
        "EIO": [read(handle, 64 * MIB, 4 * KIB), write(handle, 64 * MIB - 4 * KIB, 2 * block),
                without_data("discard", handle, 4 * KIB, 64 * MIB)],
        "ENOENT": [query(""), query(device), query("../disk")],
        "EACCES": [query("hidden"), query("hidden", operation=BLOCK["open"], handle=9)],
        "EAGAIN": [query("disk", operation=BLOCK["open"], handle=9, instance=1)],
        "EOPNOTSUPP": [Request(READ, Part("block", operation=0), size=512)],
    }
    for outcome, requests in refusals.items():
        for request in requests:
            reply = path.call(request)
            assert (reply.outcome, reply.size) == (outcome, 0), request.header
    assert disks.sectors_written(lab.server, device) == 0
    assert path.call(read(handle, 0, 4 * KIB)).data == bytes(4 * KIB)


def test_a_failed_short_or_idle_read_returns_no_stale_memory(lab, server, peer):
    server.export("private", disks.ram_disk(lab.server))
    server.export("failing", with_bad_range(lab.server, 4 * KIB, 4 * KIB))
    server.export("idle", disks.null_blk(lab.server))  # succeeds, and fills nothing in
    lab.server.modprobe("ibtrs_echo_server")
    owner = Session(peer, "owner").join(lab.links[0])
    private = owner.open("private")
    thief = Session(peer, "thief").join(lab.links[0], trace=True)
    failing, idle = thief.open("failing"), thief.open("idle")
    echo = Session(peer, "echo", ECHO_PORT).join(lab.links[0], trace=True)
    assert echo.call(Request(WRITE, data=b"short")).outcome == "OK"

    def after_the_owner(path, request, size):
        assert owner.call(write(private, 0, SECRET * (size // len(SECRET)))).outcome == "OK"
        assert owner.call(read(private, 0, size)).data.startswith(SECRET)
        reply = path.call(request)
        assert SECRET not in reply.buffer
        if reply.key:
            assert reply.buffer[reply.size:] == UNTOUCHED * (size - reply.size)
        return reply

    def is_blank(data):
        """A page may start with the session's own answer to a query, by which CPU had it last."""
        return data and SECRET not in data and not any(
            any(data[page + 512:page + 4 * KIB]) for page in range(0, len(data), 4 * KIB))

    for size in (8 * KIB, 32 * KIB):
        assert is_blank(after_the_owner(thief, read(idle, 0, size), size).data)
        failed = after_the_owner(thief, read(failing, 0, size), size)
        assert (failed.outcome, failed.size) == ("EIO", 0)
        assert 0 < after_the_owner(thief, query("idle", size), size).size < 512
        assert after_the_owner(echo, Request(READ, size=size), size).data == b"short"

        # A write that covers part of a page must not make the rest of it the writer's.
        assert owner.call(write(private, 0, SECRET * KIB)).outcome == "OK"
        assert thief.call(write(idle, 0, bytes(512))).outcome == "OK"
        assert is_blank(thief.call(read(idle, 0, size)).data)
    frames = peer.seen("frame")
    assert frames and not any(SECRET in frame.bytes for frame in frames)
