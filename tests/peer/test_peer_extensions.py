# SPDX-License-Identifier: GPL-2.0
"""A client that extends its paths, by the rules and against them."""

import pytest

from lab import wait_until
from support.blockio import KIB
from support.peer import Part
from support.peer_client import EXTENDING, Session, read, write
from support.symptoms import log_lines


@pytest.fixture
def path(lab, export, peer):
    return Session(peer, connections=3).join(lab.links[0])


def extend(path):
    """The server may still be taking the last one apart."""
    def attempt():
        extension = path.session.dial(path.link, **EXTENDING)
        return extension if extension.answer() == "accepted" else None

    extension = wait_until(attempt, "the server to accept an extension")
    extension.send(Part("timers"))
    return extension


def test_an_extension_serves_its_session_and_ends_alone_or_with_its_path(path, rng):
    handle, data = path.open(), rng.randbytes(32 * KIB)
    extension = extend(path)
    assert extension.call(write(handle, 0, data)).outcome == "OK"
    extension.close()
    assert path.call(read(handle, 0, len(data))).data == data

    extension = extend(path)
    extension.barrier()
    path.close()
    extension.wait_closed()


def test_an_extension_needs_its_path_its_addresses_and_a_free_index(lab, path):
    def verdict(session=path.session, link=path.link, **fields):
        return session.dial(link, **EXTENDING, **fields).answer()

    assert verdict(Session(path.peer, "stranger")) == "stale attempt"
    assert verdict(generation=9) == "stale attempt"
    assert verdict(index=1) == "stale attempt"
    assert verdict(source=lab.links[1].client.ipv4,
                   destination=lab.links[1].server.ipv4) == "malformed"
    extend(path)
    assert [verdict(index=index) for index in (0, 1, 1, 2)] == [
        "try again", "accepted", "stale attempt", "malformed"]
    path.barrier()


def test_the_server_says_why_it_closed_an_extension_and_nothing_of_an_orderly_end(lab, path):
    extend(path).close()
    extension = extend(path)
    extension.send(Part("timers", heartbeat_ms=50, timeout_ms=100))
    extension.barrier()
    path.link.silence()
    line, = wait_until(lambda: log_lines(lab.server, "has lost its connections for each CPU"))
    assert "silent" in line


def test_a_hello_on_an_extension_closes_the_path(path):
    extension = extend(path)
    extension.send(path.session.hello())
    path.wait_closed()
    extension.wait_closed()
