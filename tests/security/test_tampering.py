# SPDX-License-Identifier: GPL-2.0
"""Somebody stands on the wire of a protected session, or has a key and breaks the rules."""

import struct

import pytest

from lab import keys, wait_until
from support import blockio
from support.blockio import KIB
from support.configs import fault
from support.paths import reconnects, transport_totals
from support.peer import Part
from support.peer_relay import DATA, FETCH, HANDSHAKE, PORT, REPLY, REQUEST, Frame, Relay
from support.peer_server import PORTS
from support.refusals import errno_of
from support.symptoms import complaints, log_lines

pytestmark = pytest.mark.tcp

LARGE = 72 * KIB
KEYED, CHECKSUMS, ENCRYPTS = 2, 4, 8


@pytest.fixture
def map_through(lab, client):
    def map_through(**options):
        disk = client.map("disk", lab.links[:1], port=PORT, **options)
        disk.session.write("path_timeout_ms", 600000)
        disk.session.write("heartbeat_ms", 60000)
        disk.session.write("reconnect_delay_ms", 100)
        return disk

    return map_through


@pytest.fixture
def relay(lab, export, client, peer):
    with Relay(peer, lab.links[0]) as relay:
        yield relay


@pytest.fixture
def keyed_relay(lab, export, client, peer):
    with Relay(peer, lab.links[0], keys.key_of(lab.server)) as relay:
        yield relay


def write_and_read(lab, disk, backing, rng, size):
    data = rng.randbytes(size)
    blockio.write(lab.client, disk.device, 0, data)
    blockio.assert_holds(lab.server, backing, 0, data)
    blockio.assert_holds(lab.client, disk.device, 0, data)
    return data


@fault
def test_another_implementation_agrees_on_both_roles_and_on_new_keys(lab, frequent_renewals, server,
                                                                     keyed_relay, map_through,
                                                                     backing, rng):
    disk = map_through(server_key=keyed_relay.key)
    assert server.sessions()[0].read("client_key") == keyed_relay.key
    data = write_and_read(lab, disk, backing, rng, 1100 * KIB)
    assert any(data[:512] in frame for _, frame in keyed_relay.history)
    assert transport_totals(disk.session)["key_renewals"] == 2
    assert set(reconnects(disk.session).values()) == {(True, (0, 0))}


def flip(frame):
    return [frame[:1000] + bytes([frame[1000] ^ 1]) + frame[1001:]]


def truncate(frame):
    return [frame[:-1]]


def replay(frame):
    return [frame, frame]


def reorder(held):
    def trick(frame):
        held.append(frame)
        return held[::-1] if len(held) == 2 else []

    return trick


def tampering(level, trick, size, *marks):
    name = f"{level}-{trick.__name__}-{size}"
    return pytest.param(level, trick, size, id=name, marks=marks)


@fault
@pytest.mark.parametrize("protection, trick, size", [
    tampering("encrypt", flip, LARGE),
    *(tampering(*case, pytest.mark.long) for case in (
        ("encrypt", flip, 4 * KIB), ("encrypt", truncate, LARGE), ("encrypt", replay, LARGE),
        ("encrypt", reorder, LARGE), ("checksum", flip, 4 * KIB), ("checksum", flip, LARGE),
        ("checksum", truncate, LARGE)))])
def test_a_changed_frame_is_counted_and_never_used(lab, userspace, server, relay, map_through,
                                                   backing, rng, trick, size):
    disk = map_through()
    for sender, receiver in (("client", "ibtrs_server"), ("server", "ibtrs_client")):
        play = reorder([]) if trick is reorder else trick
        relay.play(sender, lambda frame: play(frame) if len(frame) > 4 * KIB
                   and len(frame) != 32 * KIB else None)
        write_and_read(lab, disk, backing, rng, size)
        assert relay.has_played
        assert log_lines(lab.client, f"{receiver}: .*a frame was damaged")
    for session in (disk.session, *server.sessions()):
        assert transport_totals(session)["damaged_frames"] == 1
    assert len([line for line in complaints(lab.client) if "damaged or forged" in line]) == 2


def with_flags(flags):
    return lambda data: data[:14] + struct.pack("<H", flags) + data[16:]


def assert_no_session(lab, server, client):
    words = f"session=lab path={lab.links[0].path} export=disk {PORTS}"
    assert errno_of(client, "map_device", f"{words} server_key={keys.key_of(lab.server)}")
    assert server.sessions() == []


@pytest.mark.long
@pytest.mark.parametrize("change", [
    with_flags(KEYED), with_flags(KEYED | CHECKSUMS), with_flags(0),
    lambda data: data[:6] + bytes(4) + data[10:], lambda data: data[:40] + bytes(16)],
    ids=["unprotected", "checksum", "no keys", "no features", "another path"])
def test_nobody_on_the_wire_can_change_what_a_connect_asks_for(lab, server, client, relay, change):
    relay.change_connect = change
    assert_no_session(lab, server, client)
    assert not any(b"disk" in frame or b"lab" in frame for _, frame in relay.history)


@pytest.mark.long
def test_a_client_does_not_fall_back_for_a_server_that_seems_old(lab, server, client, export, peer):
    relay = Relay(peer, lab.links[0])
    relay.answer_with(relay.answer[:6] + bytes(4) + relay.answer[10:])
    with relay:
        assert_no_session(lab, server, client)
    assert relay.history == []
    assert log_lines(lab.client, "the server's release has no keys")


@pytest.mark.long
@pytest.mark.parametrize("sender, nth", [("client", 1), ("server", 1), ("client", 2)])
def test_a_changed_handshake_opens_no_session(lab, server, client, relay, sender, nth):
    seen = []

    def spoil(data):
        seen.extend(Frame.parse(data).bodies(HANDSHAKE))
        if len(seen) == nth:
            assert server.sessions() == []
            return [data[:20] + bytes([data[20] ^ 1]) + data[21:]]

    relay.play(sender, spoil)
    words = f"session=lab path={lab.links[0].path} export=disk {PORTS}"
    errno_of(client, "map_device", f"{words} server_key={keys.key_of(lab.server)}")
    assert relay.has_played
    assert log_lines(lab.client, "could not prove its key|another key than")


def rewrite(kind, change):
    """A trick that replaces the first record of that kind with those that `change` returns."""
    def trick(frame):
        for at, record in enumerate(frame.records):
            if record[0] == kind:
                frame.records[at:at + 1] = change(record)
                return [frame]

    return trick


def with_field(offset, value):
    return lambda record: [(*record[:2], record[2][:offset] + value
                            + record[2][offset + len(value):])]


BAD_DATA = {"another slot": with_field(0, b"\xff\x01"), "no bytes": with_field(2, bytes(4)),
            "past the frame": with_field(6, b"\0\x7f\0\0"),
            "too much": lambda record: [record] * 3, "cut": lambda record: [(DATA, 0, b"")]}
BROKEN_RULES = {
    **{f"{sender}'s DATA: {name}": (sender, rewrite(DATA, change))
       for sender in ("client", "server") for name, change in BAD_DATA.items()},
    "a reply before all DATA": ("server", rewrite(DATA, lambda record: [])),
    "a second FETCH": ("server", rewrite(FETCH, lambda record: [record] * 2)),
    "a FETCH for another slot": ("server", rewrite(FETCH, with_field(0, b"\xff\x01"))),
    "a resend of a large write": ("server", rewrite(REPLY, lambda record: [(REPLY, 1, record[2])])),
    "DATA unasked": ("client", rewrite(REQUEST, lambda record: [
        record, (DATA, 0, record[2][:2] + struct.pack("<II", 1, 0))])),
}


@fault
@pytest.mark.long
def test_a_keyed_peer_that_breaks_a_rule_of_large_data_only_loses_its_path(lab, keyed_relay,
                                                                           map_through, backing,
                                                                           rng):
    disk = map_through(server_key=keyed_relay.key)
    for count, (name, (sender, trick)) in enumerate(BROKEN_RULES.items(), start=1):
        keyed_relay.play(sender, trick)
        write_and_read(lab, disk, backing, rng, LARGE)
        assert keyed_relay.has_played, name
        wait_until(lambda: disk.session.paths()[0].reconnects().succeeded == count, name)


@pytest.mark.long
def test_a_client_that_withholds_data_loses_its_path(lab, keyed_relay, map_through, backing, rng):
    def withhold(frame):
        frame.records = [record for record in frame.records if record[0] != DATA]

    disk = map_through(server_key=keyed_relay.key)
    disk.session.write("heartbeat_ms", 200)
    disk.session.write("path_timeout_ms", 600)
    keyed_relay.play("client", withhold)
    write = blockio.start_write(lab.client, disk.device, 0, rng.randbytes(LARGE))
    wait_until(lambda: log_lines(lab.server, "ibtrs_server: .*made no progress"), "the path's end")
    keyed_relay.play("client", lambda frame: [frame])
    write.wait()


@pytest.mark.long
@pytest.mark.parametrize("protection", ["encrypt"])
def test_a_connect_that_was_overheard_cannot_join_its_path(lab, relay, map_through, start_peer,
                                                           rng):
    overheard = []
    relay.change_connect = lambda data: overheard.append(data) or data
    disk, link, other = map_through(), lab.links[0], start_peer(lab.client)
    blockio.assert_works(disk, rng)
    other.ask(Part("connect", source=link.client.ipv4, destination=link.server.ipv4,
                   bare=overheard[0][:12] + struct.pack("<H", 1) + overheard[0][14:]))
    assert other.take("accepted", "rejected").kind == "rejected"
    assert set(reconnects(disk.session).values()) == {(True, (0, 0))}
