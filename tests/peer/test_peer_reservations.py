# SPDX-License-Identifier: GPL-2.0
"""Persistent reservations on the wire, by the rules and against them."""

import struct

import pytest

from support.peer import Part
from support.peer_client import BLOCK, READ, WRITE, Request, Session
from support.peer_recordings import Sample, assert_recorded, bare

REGISTER, RESERVE = 1, 3
WRITE_EXCLUSIVE = 1
KEY = 0x1122334455667788
STATUS_SIZE = 528


def change(action, kind=0, key=0, other_key=0):
    return struct.pack("<HHQQ", action, kind, key, other_key)


def pr_out(handle, body):
    return Request(WRITE, Part("block", operation=BLOCK["pr_out"], handle=handle, extra=body))


def pr_in(handle, size=STATUS_SIZE):
    return Request(READ, Part("block", operation=BLOCK["pr_in"], handle=handle), size=size)


def test_a_wrong_request_is_refused_and_changes_nothing(lab, server, backing, peer):
    server.export("disk", backing, shared=1)
    nameless, reader, path = (Session(peer, name).join(lab.links[0]) for name in "abc")
    handle, register = nameless.open(), change(REGISTER, other_key=KEY)
    assert reader.try_open("disk", handle, writing=False, host_id=7) == "OK"
    assert path.try_open("disk", handle, host_id=8) == "OK"
    assert nameless.call(pr_out(handle, register)).outcome == "EOPNOTSUPP"
    assert reader.call(pr_out(handle, register)).outcome == "EROFS"

    wrong = {"no such handle": (pr_out(handle + 1, register), "ESTALE"),
             "cut short": (pr_out(handle, register[:-1]), "EINVAL"),
             "no such type": (pr_out(handle, change(RESERVE, 7, KEY)), "EINVAL"),
             "a change as a read": (pr_out(handle, register)._replace(operation=READ, size=512),
                                    "EINVAL"),
             "a status as a write": (pr_in(handle)._replace(operation=WRITE, size=0), "EINVAL"),
             "no room for the status": (pr_in(handle, STATUS_SIZE - 1), "EINVAL")}
    assert {name: path.call(request).outcome for name, (request, _) in wrong.items()} == {
        name: outcome for name, (_, outcome) in wrong.items()}
    assert path.call(pr_in(handle)).data == bytes(STATUS_SIZE)


@pytest.mark.long
def test_a_reservation_has_a_recording(lab, server, backing, peer):
    file = lab.server.unique_name("/tmp/record")
    lab.server.run(f"touch {file}")
    server.export("disk", backing, record=file)
    path = Session(peer).join(lab.links[0])
    assert path.try_open("disk", 1, host_id=7) == "OK"

    samples = []
    for action, kind, key, other in ((REGISTER, 0, 0, KEY), (RESERVE, WRITE_EXCLUSIVE, KEY, 0)):
        body = change(action, kind, key, other)
        assert path.call(pr_out(1, body)).outcome == "OK"
        samples.append(Sample("pr-change", body, [
            Part("pr-change", action=action, type=kind, key=key, other_key=other)]))

    status, keys = path.call(pr_in(1)).data, KEY.to_bytes(8, "little")
    assert status == (struct.pack("<IHHQ", 1, WRITE_EXCLUSIVE, 1, KEY) + keys).ljust(
        STATUS_SIZE, b"\0")
    samples.append(Sample("pr-status", status, [
        Part("pr-status", generation=1, type=WRITE_EXCLUSIVE, holder_key=KEY, keys=keys)]))

    slot = lab.server.read_bytes(file)[:4096]
    found = peer.decode("ownership", slot)
    assert (found.version, found.host_id) == (2, 7) and keys in slot
    samples.append(Sample("ownership", slot, [bare("ownership", found)]))
    assert_recorded("reservations-1.1", "Taken, sent and written by ibnbd_server.", samples)
