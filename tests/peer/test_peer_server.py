# SPDX-License-Identifier: GPL-2.0
"""The client works with a server that was written from the protocol's description."""

import pytest

from lab import wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import each_kernel_in_full, fault
from support.paths import disconnect_all, reconnect_all, transport_totals
from support.peer import Connection, Part
from support.peer_client import CANCEL, ECHO, REGISTERED, RESEND
from support.peer_server import DISK_SIZE, PORT, Reading, Server, reply_to
from support.traffic import verified_io

pytestmark = [each_kernel_in_full, pytest.mark.tcp]
FUTURE = b"fields of a later version"
LARGE = 16 * KIB


@pytest.fixture
def served(lab, start_peer):
    return Server(lab, start_peer(lab.server))


@fault
def test_a_key_is_dead_once_its_request_has_completed(lab, served, rng):
    served.behave(Part("welcome", connections=1))
    disk = served.map(lab.links[:1])
    path, = disk.session.paths()
    for number, invalidate in enumerate((True, False)):
        served.hold_io(Part("welcome", connections=1), invalidate=invalidate)
        data = rng.randbytes(LARGE)
        writing = blockio.start_write(lab.client, disk.device, 0, data)
        request, connection = served.next_request()
        memory = {"address": request.address, "key": request.key}
        assert connection.transfer("read", **memory, size=512) == data[:512]
        served.release(request)
        writing.wait()
        assert connection.transfer("read", **memory, size=512) is None
        connection.close()
        wait_until(lambda: path.reconnects().succeeded > 2 * number, "the path to return")

        reading = Reading(disk, 0, LARGE)
        request, connection = served.next_request()
        served.release(request)
        assert reading.data() == data
        assert_refused(connection, "write", address=request.address, key=request.key, data=b"late")
        wait_until(lambda: path.reconnects().succeeded > 2 * number + 1, "the path to return")


def assert_refused(connection, command, **fields):
    """iWARP completes a write before the other side has seen it, and then ends the connection."""
    if connection.transfer(command, **fields) is not None:
        assert command == "write"
        connection.take("closed")
    connection.close()


@pytest.mark.long
def test_a_key_opens_only_its_own_bytes_in_one_direction_on_one_path(lab, served, rng):
    single = Part("welcome", connections=1)
    served.behave(single)
    disk, data = served.map(lab.links), rng.randbytes(LARGE)
    served.hold_io(single)

    def refused(command, fields):
        request, connection = served.next_request()
        disk.session.wait_connected()
        assert_refused(connection, command,
                       **{"address": request.address, "key": request.key, **fields(request)})

    writing = blockio.start_write(lab.client, disk.device, 0, data)
    refused("write", lambda request: {"data": b"scribble"})
    refused("read", lambda request: {"size": LARGE + 1})
    refused("read", lambda request: {"address": (request.address - 1) % 2**64, "size": 1})
    request, connection = served.next_request()
    disk.session.wait_connected()
    assert request.address < 4 * KIB, "the address tells where the client's pages are"
    path_of = {event.connection: event.path for event in served.peer.seen("connecting")}
    elsewhere = max(number for number in path_of if path_of[number] != path_of[connection.number])
    assert_refused(Connection(served.peer, elsewhere), "read", address=request.address,
                   key=request.key, size=1)
    served.release(request)
    writing.wait()
    assert served.content(0, LARGE) == data

    reading = Reading(disk, 0, LARGE)
    refused("read", lambda request: {"size": 1})
    refused("write", lambda request: {"address": request.address + LARGE, "data": b"x"})
    served.release(served.next_request()[0])
    assert reading.data() == data


@pytest.mark.long
def test_a_server_of_any_minor_version_carries_verified_io(lab, served, seed, rng):
    later = [Part("accept", minor=200, features=0xfffffffc, credits=4, extra=FUTURE),
             Part("welcome", flags=0xff, extra=FUTURE), Part("description", extra=FUTURE)]
    least = [Part("welcome", max_io_size=64 * KIB + 1, inline_size=0, queue_depth=1, connections=1,
                  lease_s=0)]
    earlier = [Part("accept", minor=0)]
    for lies, invalidate in (([], True), (earlier, True), (later, False), (least, True)):
        served.peer.take_all("connecting")
        served.behave(*lies, invalidate=invalidate, quiet=True)
        disk = served.map(lab.links)
        assert disk.session.read("peer_hostname") == "ibtrs-peer"
        traffic = verified_io(lab.client, disk.device, seed, depth=4)
        for event in served.peer.seen("connecting", index=0):
            if not served.peer.seen("closed", connection=event.connection):
                Connection(served.peer, event.connection).send(
                    Part("unknown", type=8, extra=FUTURE), flags=0xfffffffc)
        traffic.finish()
        data = rng.randbytes(256 * KIB)
        blockio.write(lab.client, disk.device, MIB, data)
        assert served.content(MIB, len(data)) == data
        assert transport_totals(disk.session)["protocol_errors"] == 0
        served.load(0, bytes(MIB))
        disk.unmap()
        served.peer.take("goodbye")


@pytest.mark.long
def test_the_client_probes_each_connection_before_it_uses_it(lab, served):
    served.behave(Part("accept", trace=True), Part("welcome", connections=2))
    served.client.map("disk", lab.links[:1], session="peer", port=PORT)
    steps = [(event.connection, len(event.bytes) if event.kind == "frame" else event.kind)
             for event in served.peer.history if event.kind in ("hello", "timers")
             or event.kind == "frame" and event.flags & ECHO]
    assert steps == [*((1, size) for size in (256, KIB, 2 * KIB, 4 * KIB, 32 * KIB)), (1, "hello"),
                     (2, 32 * KIB), (1, "timers")]


@pytest.mark.long
def test_the_client_numbers_its_attempts_and_cancels_what_it_gives_up(lab, served, rng):
    disk, data = served.map(lab.links), rng.randbytes(4 * KIB)
    served.hold_io()
    writing = blockio.start_write(lab.client, disk.device, 0, data)
    first, connection = served.next_request()
    assert (first.attempt, first.flags, first.payload) == (1, 0, data)
    connection.close()
    second, connection = served.next_request()
    connection.send(reply_to(second, flags=RESEND))
    third, connection = served.next_request()
    assert [(each.slot, each.sequence, each.attempt) for each in (second, third)] == [
        (first.slot, first.sequence, attempt) for attempt in (2, 3)]
    assert third.flags == REGISTERED
    served.release(third)
    writing.wait()
    assert served.content(0, len(data)) == data

    disk.write("no_path_timeout_s", 0)
    abandoned = blockio.start_write(lab.client, disk.device, 0, data)
    request, _ = served.next_request()
    disconnect_all(disk.session)
    assert "Input/output error" in abandoned.wait(check=False).stderr
    reconnect_all(disk.session)
    # The write itself may have come again, on the path that was disconnected last.
    cancel = served.peer.take("request", slot=request.slot, operation=CANCEL)
    assert cancel.sequence > request.sequence

    generations = {}
    for event in served.peer.seen("connecting", index=0):
        assert event.generation > generations.get(event.path, 0)
        generations[event.path] = event.generation
    assert len(generations) == 2


@pytest.mark.long
def test_the_client_follows_the_notices_that_it_knows_and_ignores_others(lab, served):
    disk = served.map(lab.links[:1])
    connection = Connection(served.peer, served.peer.take("timers").connection)
    handle = next(event.block.handle for event in served.peer.seen("request")
                  if event.block.kind == "io").to_bytes(8, "little")
    served.behave(Part("description", sectors=2 * DISK_SIZE // 512))
    notices = [b"", b"\x02", b"\xff\xff\0\0" + handle, b"\x02\0\0\0" + bytes(8),
               b"\x01\0\xf0\xff" + handle + FUTURE]
    connection.send(*(Part("message", sequence=sequence, payload=notice)
                      for sequence, notice in enumerate(notices, start=1)))
    wait_until(lambda: disk.size == 2 * DISK_SIZE, "the new size")
    assert disk.state == "running" and not connection.seen("closed")
