# SPDX-License-Identifier: GPL-2.0
"""Records the handshake, data in frames and a listing, for the fuzzer and for later releases."""

import struct
from functools import reduce

import pytest

from lab import keys
from support import blockio
from support.peer import Part
from support.peer_client import BLOCK, READ, Request, Session
from support.peer_recordings import Sample, assert_recorded
from support.peer_relay import DATA, FETCH, HANDSHAKE, PORT, Frame, Relay


def crc32c(data):
    def step(crc, byte):
        return reduce(lambda rest, _: rest >> 1 ^ 0x82f63b78 * (rest & 1), range(8), crc ^ byte)

    return struct.pack("<I", reduce(step, data, 0xffffffff) ^ 0xffffffff)


def parts_of(frame):
    yield Part("trailer", acknowledgment=frame.acknowledgment, credits=frame.credits,
               flags=frame.flags)
    for body in frame.bodies(HANDSHAKE):
        yield Part("handshake", verdict=struct.unpack_from("<H", body)[0], message=body[3:])
    for body in frame.bodies(FETCH):
        yield Part("fetch", slot=struct.unpack("<H", body)[0])
    for slot, size, offset in (struct.unpack("<HII", body) for body in frame.bodies(DATA)):
        yield Part("data", slot=slot, size=size, offset=offset)
        yield Part("payload", data=frame.payloads[offset:offset + size])


def frame_samples(relay):
    for _, data in relay.history:
        assert data[-4:] == crc32c(data[:-4])
        frame = Frame.parse(data[:-4])
        if len(frame.records) == 1 and frame.records[0][0] in (HANDSHAKE, FETCH, DATA):
            yield Sample("frame", data[:-4], list(parts_of(frame)))


def listing_sample(data):
    following, count = struct.unpack_from("<QB", data)
    addresses, export = data[9:9 + 16 * count], data[9 + 16 * count:]
    sectors, flags, _, name, _, holder = struct.unpack("<QIB4sB5s", export)
    return Sample("listing", data, [
        Part("listing", next=following, addresses=addresses),
        Part("export", sectors=sectors, flags=flags, name=name, holder=holder)])


@pytest.fixture
def nothing_inline(lab):
    lab.client.modprobe("ibtrs_core", inline_size=0)


@pytest.mark.long
def test_keys_checksums_and_listings_have_a_recording(lab, nothing_inline, client, export,
                                                      start_peer):
    with Relay(start_peer(lab.client), lab.links[0]) as relay:
        disk = client.map("disk", lab.links[:1], port=PORT, server_key=keys.key_of(lab.server),
                          protect="checksum")
        blockio.write(lab.client, disk.device, 0, bytes(range(256)) * 2)
        path = Session(start_peer(lab.client)).join(lab.links[1])
        listing = path.call(Request(READ, Part("block", operation=BLOCK["list"]), size=4096),
                            registered=True).data
    assert_recorded("keys-1.1", "Sent by the modules, and decoded by test_recording.py.",
                    [*frame_samples(relay), listing_sample(listing)])
