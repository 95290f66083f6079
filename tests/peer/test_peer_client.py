# SPDX-License-Identifier: GPL-2.0
"""The server works with a client that was written from the protocol's description."""

import pytest

from lab import wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import each_kernel_in_full
from support.peer import CAUSES, STATUSES, Part
from support.peer_client import (BLOCK, ECHO, ECHO_PORT, FORCES, PING, PONG, UNTOUCHED, WRITE,
                                 Request, Session, query, read, without_data, write)

pytestmark = [each_kernel_in_full, pytest.mark.tcp]
FUTURE = b"fields of a later version"


def assert_reads_and_writes(lab, backing, path, handle, rng, sizes):
    for size in sizes:
        data = rng.randbytes(size)
        assert path.call(write(handle, 4 * KIB, data)).outcome == "OK"
        reply = path.call(read(handle, 4 * KIB, size))
        assert reply.data == data
        if lab.config.driver == "rxe":  # siw does not tell user space
            assert getattr(reply, "invalidated", None) == reply.key
    blockio.assert_holds(lab.server, backing, 4 * KIB, data)


def test_a_client_of_any_minor_version_works_and_another_major_is_refused(
        lab, export, backing, peer, rng):
    path = Session(peer).join(lab.links[0], minor=0)
    assert_reads_and_writes(lab, backing, path, path.open(), rng, (512, 8 * KIB, 132 * KIB))
    assert not hasattr(path.describe("disk"), "mark")
    assert path.call(query("nothing")).outcome == "ENOENT"
    path.send(Part("goodbye"))
    path.wait_closed()

    path = Session(peer, "later").accepted(lab.links[0], minor=200, features=0xffffffff)
    assert (path.greeting.major, path.greeting.minor, path.greeting.features) == (1, 1, 7)
    path.send(Part("unknown", type=8, extra=FUTURE), flags=0xfffffffc)
    assert path.greet(flags=0xff, extra=FUTURE) == "accepted"
    path.send(Part("timers", extra=FUTURE), Part("unknown", type=255))
    handle, data = path.open(), rng.randbytes(KIB)
    assert path.call(write(handle, 0, data, flags=0xfff0, extra=FUTURE), flags=0xfe,
                     extra=FUTURE).outcome == "OK"
    assert path.call(read(handle, 0, KIB)).data == data
    assert path.call(Request(WRITE, Part("block", operation=99))).outcome == "EOPNOTSUPP"

    for major in (0, 2):
        refused = Session(peer).dial(lab.links[0], major=major)
        assert (refused.answer(), refused.greeting.major) == ("another version", 1)
    assert "is refused: it speaks version 0.1" in lab.server.kernel_log()
    assert "bad_version 2" in lab.server.read("/sys/kernel/ibtrs_core/server/refusals")
    assert not any(Session(peer).dial(lab.links[0], magic=0x5858).take("rejected").bytes)
    assert "speaks another protocol" in lab.server.kernel_log()


@pytest.mark.long
def test_a_probe_is_answered_at_its_own_size_and_shows_no_other_memory(lab, export, peer):
    earlier = Session(peer, "earlier").join(lab.links[0])
    handle = earlier.open()
    assert earlier.call(write(handle, 0, UNTOUCHED * 8 * KIB)).outcome == "OK"
    for _ in range(16):
        assert earlier.call(read(handle, 0, 8 * KIB)).outcome == "OK"
    earlier.send(Part("goodbye"))
    earlier.wait_closed()

    path = Session(peer).accepted(lab.links[0], trace=True)
    for size in (32 * KIB, 16, 17, 4 * KIB + 1):
        assert path.probe(size).bytes[:-16] == bytes(size - 16)
    assert path.greet() == "accepted"
    path.send(Part("timers"))
    assert len(path.probe(32 * KIB).bytes) == 32 * KIB
    assert len(path.probe(KIB, flags=PING).bytes) == 16
    peer.take_all("frame")
    path.send(front=bytes(KIB), flags=ECHO)
    path.barrier()
    assert all(len(frame.bytes) < KIB for frame in path.seen("frame"))


@pytest.mark.long
def test_only_a_valid_caller_gets_reasons_and_may_force(lab, export, peer):
    holder, rival = (Session(peer, name).join(lab.links[0]) for name in ("holder", "rival"))
    handle = holder.open()
    caller = {"host_id": 7, "boot": 1}
    assert rival.describe("disk", **caller, extra=FUTURE).cause == CAUSES.index("none")
    refusal = peer.decode("refusal", rival.call(rival.open_request("disk", 1, **caller)).data)
    assert (refusal.instance, STATUSES[refusal.status], CAUSES[refusal.cause]) == (
        0, "EBUSY", "held")
    assert b"session holder@" in refusal.reason

    forcing = {**caller, "caller_flags": FORCES}
    whole = 12 + 24 + 5 + 22
    for flaw in ({"mark": 0}, {"host_id": 0}, {"cut": whole - 1}):
        assert rival.try_open("disk", 1, **{**forcing, **flaw}) == "EBUSY", flaw
    assert holder.call(read(handle, 0, 512)).outcome == "OK"
    rival.call(rival.open_request("disk", 1, **forcing, cut=whole))
    assert holder.call(read(handle, 0, 512)).outcome == "ESTALE"


@pytest.mark.long
def test_every_operation_works_on_every_connection(lab, export, backing, peer, rng):
    session = Session(peer, connections=2, max_io_size=64 * MIB, inline_size=MIB, queue_depth=9999)
    first = session.accepted(lab.links[0], trace=True)
    assert first.greet() == "accepted"
    terms = first.welcome
    assert (terms.max_io_size, terms.inline_size, terms.queue_depth, terms.connections,
            terms.lease_s, terms.host) == (MIB, 8 * KIB, 640, 2, 60, lab.server.name.encode())
    second = session.accepted(lab.links[0], index=1)
    first.send(Part("timers"), flags=PING)
    first.take("frame", flags=PONG)
    assert first.describe("disk").sectors == 64 * MIB // 512
    handle = first.open()
    assert_reads_and_writes(lab, backing, second, handle, rng, (4 * KIB, 8 * KIB + 512, MIB))

    blocks = {slot: rng.randbytes(KIB) for slot in (*range(4, 24), 643)}
    second.send(*(part for slot, data in blocks.items()
                  for part in second.records(write(handle, slot * KIB, data), slot, 1)))
    assert all(second.reply(slot, 1).outcome == "OK" for slot in blocks)
    first.send(*(part for slot in blocks
                 for part in first.records(read(handle, slot * KIB, KIB), slot, 2)))
    assert {slot: first.reply(slot, 2).data for slot in blocks} == blocks

    assert first.call(without_data("flush", handle)).outcome == "OK"
    assert first.call(without_data("discard", handle, 0, MIB)).outcome == "OK"
    assert first.call(read(handle, 4 * KIB, 4 * KIB)).data == bytes(4 * KIB)
    assert first.call(Request(WRITE, Part("block", operation=BLOCK["close"],
                                          handle=handle))).outcome == "OK"
    assert first.call(read(handle, 0, 512)).outcome == "ESTALE"

    handle = first.open()
    export.remove(force=True)
    notice = peer.decode("notice", first.take("message", sequence=1).payload)
    assert (notice.type, notice.handle) == (2, handle)

    first.send(Part("goodbye"))
    first.wait_closed()
    second.wait_closed()
    wait_until(lambda: not session.on_server(lab.server), "the session to end")


@pytest.mark.long
def test_only_the_latest_attempt_of_a_path_joins_its_session(lab, export, peer):
    one, other = lab.links
    session = Session(peer, connections=2)
    old = session.join(one, generation=5)
    for generation in (4, 5):
        assert session.accepted(one, generation=generation).greet() == "stale attempt"
    assert session.accepted(one, path=b"another").greet() == "duplicate path"
    assert session.accepted(other).greet(incarnation=session.incarnation ^ 2) == "session gone"
    assert Session(peer).accepted(other).greet(incarnation=session.incarnation) == "session gone"

    for fields, verdict in [({"index": 2}, "malformed"),
                            ({"source": other.client.ipv4, "destination": other.server.ipv4},
                             "malformed"),
                            ({"generation": 4}, "stale attempt"),
                            ({"session": b"a guess"}, "stale attempt"),
                            ({}, "accepted"),
                            ({}, "stale attempt")]:
        assert session.dial(one, **{"index": 1, "generation": 5, **fields}).answer() == verdict
    old.barrier()

    new = session.join(one, generation=6)
    assert new.welcome.incarnation == old.welcome.incarnation
    old.wait_closed()
    new.barrier()


@pytest.mark.long
def test_messages_that_are_replayed_across_paths_arrive_once_and_in_order(lab, peer):
    def message(sequence):
        return Part("message", sequence=sequence, payload=b"number %d" % sequence)

    def assert_echoed(path, sequences):
        for sequence in sequences:
            echo = path.take("message")
            assert (echo.sequence, echo.payload) == (sequence, message(sequence).payload)

    lab.server.modprobe("ibtrs_echo_server", tcp=int(lab.config.tcp))
    session = Session(peer, port=ECHO_PORT)
    first = session.join(lab.links[0])
    first.send(message(1), message(2), message(1))
    assert_echoed(first, (1, 2))
    second = session.join(lab.links[1])
    second.send(message(2), message(3), message(3), acknowledgment=1)
    assert_echoed(first, (3,))

    first.send(message(5))
    first.wait_closed()
    assert_echoed(second, (2, 3))

    for start in range(4, 80, 4):
        second.send(*map(message, range(start, start + 4)))
        second.barrier()
    assert_echoed(second, range(4, 66))
    second.barrier()
    assert not peer.seen("message"), "the server went past the window"
    second.send(acknowledgment=65)
    assert_echoed(second, range(66, 80))
