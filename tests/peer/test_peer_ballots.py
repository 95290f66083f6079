# SPDX-License-Identifier: GPL-2.0
"""A mirror's ballots on the wire, by the rules and against them."""

import struct

import pytest

from support.peer import Part
from support.peer_client import BLOCK, READ, WRITE, Session, query, read, write
from support.peer_recordings import Sample, assert_recorded, bare

SIZE = 2060
STORES, YOURS = 1, 2
FOR_MIRROR = 16


def ballot(number, text=b"", flags=STORES):
    return struct.pack("<QHH", number, flags, len(text)) + text


def look(path, size=SIZE):
    return query("disk", size, operation=BLOCK["ballot"], writer=path.session.writer)


def vote(path, body):
    header = look(path).header.but(operation=BLOCK["vote"])
    return look(path)._replace(operation=WRITE, header=header, size=0,
                               data=body.ljust(SIZE, b"\0"))


@pytest.fixture
def record(lab, server, backing):
    file = lab.server.unique_name("/tmp/record")
    lab.server.run(f"touch {file}")
    server.export("disk", backing, record=file, wwid="id")
    return file


def test_a_wrong_vote_is_refused_and_changes_nothing(lab, record, peer):
    path = Session(peer).join(lab.links[0])
    assert path.call(vote(path, ballot(5, b"text"))).outcome == "EBUSY", "it has no handle"
    handle = path.open(host_id=7)
    assert path.call(read(handle, 0, 512, flags=FOR_MIRROR)).outcome == "EBADE"
    good = vote(path, ballot(5, b"text"))
    wrong = {"no number": vote(path, ballot(0, b"text")),
             "a line break": vote(path, ballot(5, b"a\nb")),
             "too long": vote(path, ballot(5, b"x" * 2048)),
             "cut short": good._replace(data=good.data[:-1]),
             "as a read": good._replace(operation=READ, data=b"", size=SIZE),
             "no room for the answer": look(path, SIZE - 1)}
    assert [name for name, request in wrong.items() if path.call(request).outcome == "OK"] == []
    assert path.call(look(path)).data == ballot(0, flags=0)

    assert path.call(good).outcome == "OK"
    assert path.call(write(handle, 0, bytes(512), flags=FOR_MIRROR)).outcome == "OK"


@pytest.mark.long
def test_a_ballot_has_a_recording(lab, record, peer):
    path = Session(peer).join(lab.links[0])
    path.open()
    assert path.call(vote(path, ballot(5, b"text"))).outcome == "OK"
    answer = path.call(look(path)).data
    assert answer == ballot(5, b"text", STORES | YOURS)
    slot = lab.server.read_bytes(record)[:4096]
    found = peer.decode("ownership", slot)
    assert found.version == 3 and b"\2id" + ballot(5, b"text") in slot
    assert_recorded("mirrors-1.1", "Sent and written by ibnbd_server.", [
        Sample("ballot", answer, [Part("ballot", number=5, flags=STORES | YOURS, text="text")]),
        Sample("ownership", slot, [bare("ownership", found)])])
