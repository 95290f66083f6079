# SPDX-License-Identifier: GPL-2.0
"""Whatever a server of mainline's protocol does, the client closes the path or fails that I/O."""

import errno
import os
import struct

import pytest

from lab import ibnbd, wait_until
from support.blockio import KIB, io_error
from support.configs import NEWEST
from support.peer import Part
from support.peer_rtrs import (NEW_KEY, PORT, RENEWS_KEYS, REQUEST, RNBD_IO, RNBD_OPEN, ServerPath,
                               answer_data, opened_message)
from support.peer_server import Reading

pytestmark = [pytest.mark.long, pytest.mark.runs_on("6.12", full=[NEWEST, "debug"])]


class Served:
    def __init__(self, lab, peer):
        self.lab = lab
        self.peer = peer
        lab.client.modprobe("ibtrs_client", connections_per_path=1)
        self.client = ibnbd.Client(lab.client)
        self.client.load()
        peer.ask(Part("listen", address="0.0.0.0", port=PORT))
        self.answer()

    def answer(self, data=None, reject=False, **fields):
        self.peer.ask(Part("answer", bare=answer_data(**fields) if data is None else data,
                           reject=reject))

    def start_map(self):
        return self.lab.client.start(
            f"echo session=peer path={self.lab.links[0].path} export=disk protocol=rtrs "
            f"port={PORT} >{self.client.folder}/map_device")

    def refused_map(self, serve=lambda: None):
        """Returns what the kernel has logged."""
        before = len(self.lab.client.kernel_log())
        job = self.start_map()
        serve()
        assert job.wait(check=False).status
        assert self.client.sessions() == []
        return self.lab.client.kernel_log()[before:]

    def serve(self, request):
        request.fill(opened_message() if request.type == RNBD_OPEN else bytes(request.size))
        request.reply()

    def map(self):
        job, path = self.start_map(), ServerPath(self.peer)

        def mapped():
            if path.seen("received"):
                self.serve(path.next_request())
            return not job.running

        wait_until(mapped, "the map")
        job.wait()
        disk = self.client.disk("disk", "peer")
        disk.session.write("path_timeout_ms", 600000)
        return disk, path

    def next_io(self, path):
        """Opens come first, on a new path."""
        while (request := path.next_request()).type != RNBD_IO:
            self.serve(request)
        return request


@pytest.fixture
def served(lab, start_peer):
    return Served(lab, start_peer(lab.server))


def invalidating_twice(request):
    request.path.ask("post", data=b"", invalidate=request.key)
    request.path.ask("post", data=b"", invalidate=request.key)


VIOLATIONS = {
    "a reply to an idle chunk": lambda request: request.reply(chunk=request.chunk ^ 1),
    "a reply to a chunk past the last": lambda request: request.reply(chunk=0x7ffff),
    "a request": lambda request: request.reply(signal=REQUEST),
    "a ping where none may come": lambda request: request.reply(signal=8),
    "a send with no immediate data": lambda request: request.path.ask("post", data=b"x"),
    "a send that is too long": lambda request: request.reply(data=bytes(9)),
    "a write past its region": lambda request: request.fill(bytes(request.size + 1)),
    "a key invalidated twice": invalidating_twice,
    "a reply on the control connection": lambda request: request.path.control.ask(
        "post", data=b"", immediate=1 << 28 | request.chunk),
}


def test_each_violation_closes_the_path_and_the_read_is_made_again(lab, served):
    disk, path = served.map()
    for what, violate in VIOLATIONS.items():
        print(what)
        reading, data = Reading(disk, 0, 4 * KIB), os.urandom(4 * KIB)
        request = served.next_io(path)
        request.fill(b"?" * request.size)
        violate(request)
        path.wait_closed()
        path.control.wait_closed()

        path = ServerPath(served.peer)
        request = served.next_io(path)
        request.fill(data)
        request.reply()
        assert reading.data() == data
    assert "protocol error" in lab.client.kernel_log()


def test_a_reads_memory_is_closed_to_the_server_before_the_read_ends(served):
    disk, path = served.map()
    reading = Reading(disk, 0, 4 * KIB)
    request = served.next_io(path)
    assert request.fill(bytes(request.size))
    request.reply()
    assert reading.data() == bytes(request.size)
    assert not request.fill(b"?" * request.size)


def test_a_read_does_not_end_on_the_invalidation_of_anothers_key(lab, served):
    disk, path = served.map()
    readings = [Reading(disk, offset, 4 * KIB) for offset in (0, 64 * KIB)]
    first, second = [served.next_io(path) for _ in readings]
    path.ask("post", data=b"", invalidate=second.key)
    first.reply()
    path.wait_closed()
    assert "that the reply does not answer" in lab.client.kernel_log()

    path = ServerPath(served.peer)
    for _ in readings:
        served.serve(served.next_io(path))
    assert [reading.data() for reading in readings] == 2 * [bytes(4 * KIB)]


@pytest.mark.parametrize("error", [errno.EIO, errno.ECONNRESET, errno.ECANCELED, errno.EINPROGRESS,
                                   511])
def test_no_errno_of_the_servers_has_a_meaning_of_its_own(served, error):
    disk, path = served.map()
    reading = Reading(disk, 0, 4 * KIB)
    served.next_io(path).reply(error)
    with io_error():
        reading.data()
    assert disk.state == "running"


def test_an_impossible_answer_to_the_connect_fails_the_map_and_says_why(served):
    for why, answer in (("does not speak rtrs", {"data": bytes(56)}),
                        ("does not speak rtrs", {"version": 0x300}),
                        ("malformed answer", {"chunks": 0}),
                        ("malformed answer", {"max_header_size": 287}),
                        ("malformed answer", {"max_io_size": 2**32 - 1}),
                        ("offers 4 chunks", {"chunks": 4}),
                        ("offers 4097 chunks", {"chunks": 4097}),
                        ("chunks of 512 bytes", {"max_io_size": 512}),
                        ("not allowed", {"error": -errno.EACCES, "reject": True})):
        served.answer(**answer)
        assert why in served.refused_map(), answer


def test_a_malformed_list_of_chunks_closes_the_path_and_says_so(served):
    disk, path = served.map()
    for tamper in (lambda offer: offer[:-1],
                   lambda offer: b"\x09" + offer[1:],
                   lambda offer: offer[:2] + b"\0\0" + offer[4:],
                   lambda offer: offer[:-4] + struct.pack("<I", 7 * ServerPath.chunk_size)):
        path.close()
        path = ServerPath(served.peer, tamper)
        path.take("closed")
        assert "malformed list of chunks" in disk.session.paths()[0].read("detail")


@pytest.mark.parametrize("description", [
    opened_message(block_size=0), opened_message(block_size=513), opened_message(sectors=2**63),
    b"\x09" + opened_message()[1:]],
    ids=["no block size", "an odd one", "an impossible size", "another type"])
def test_an_impossible_disk_is_not_mapped(served, description):
    def describe():
        request = ServerPath(served.peer).next_request()
        request.fill(description)
        request.reply()

    assert "makes no sense" in served.refused_map(describe)


@pytest.mark.parametrize("new_key", [b"", struct.pack("<HHI", NEW_KEY, 7, 1)],
                         ids=["none", "another chunk's"])
def test_a_server_that_renews_keys_must_send_the_right_one(lab, served, new_key):
    served.answer(flags=RENEWS_KEYS)
    job, path = served.start_map(), ServerPath(served.peer)
    path.next_request().reply(data=new_key)
    path.wait_closed()
    assert "without its chunk's new key" in lab.client.kernel_log()
    served.answer(error=-errno.EACCES, reject=True)
    job.signal()
    assert job.wait(check=False).status
