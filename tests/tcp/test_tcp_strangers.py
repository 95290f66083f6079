# SPDX-License-Identifier: GPL-2.0
"""Whatever reaches the TCP port costs a bounded amount, and harms no other client."""

import struct

import pytest

from lab import wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import DEFAULT, TCP, over_tcp
from support.peer import Part
from support.peer_bystander import bystander
from support.peer_client import Session, read, write
from support.peer_recordings import Sample, assert_recorded
from support.peer_server import Reading, Server
from support.peer_tcp import ACCEPT, CONNECT, FRAME, PORT, READ, READ_DATA, REJECT, WRITE, pdu
from support.sockets import Program
from support.symptoms import log_lines

pytestmark = over_tcp

MOST_NEWCOMERS = 128


def sockets_of_server(lab):
    return len(lab.server.run(f"ss -Htn state established sport {PORT}").splitlines())


def stranger(lab):
    program = Program(lab.client, there=(lab.links[1].server.ipv4, PORT))
    program("""
        def dial():
            each = socket()
            each.connect(there)
            return each

        def is_closed(each):
            try:
                while each.recv(4096):
                    pass
            except ConnectionError:
                pass
            return True""")
    return program


def test_a_scan_noise_and_a_slow_talker_are_dropped(lab, client, seed):
    with bystander(lab, seed) as io:
        program = stranger(lab)
        program("for _ in range(100): dial().close()")
        assert not log_lines(lab.server, "is refused")
        for noise in (b"GET / HTTP/1.0\r\n\r\n", pdu(CONNECT, size=129), pdu(FRAME, bytes(16)),
                      pdu(CONNECT, struct.pack("<2xH52x", 0x1bbd))):
            assert program("each = dial(); each.send(noise + bytes(9999)); is_closed(each)",
                           noise=noise)
        assert log_lines(lab.server, "tcp:.* is refused: it speaks another protocol")

        program("slow = [dial() for _ in range(count)]\nfor each in slow[-9:]: each.send(b'I')",
                count=MOST_NEWCOMERS + 50)
        wait_until(lambda: sockets_of_server(lab) <= MOST_NEWCOMERS + 2, "the oldest to go")
        client.map("bystander", lab.links[1:], session="newcomer", access="ro").unmap()
        assert program("all(map(is_closed, slow))")
        io.advance()


@pytest.mark.long
@pytest.mark.runs_on(DEFAULT)
def test_a_crowd_on_the_tcp_port_keeps_nobody_else_out(lab, server, client, backing):
    server.export("disk", backing, tcp=True)
    program = stranger(lab)
    program("early = socket(); early.connect(other); crowd = [dial() for _ in range(count)]",
            other=(lab.links[0].server.ipv4, PORT), count=MOST_NEWCOMERS + 9)
    assert program("is_closed(crowd[0])")
    greetings = [pdu(CONNECT, struct.pack("<2xHBB4xH4xQQ24x", 0x4249, 1, 1, 4, 1, session))
                 for session in range(81)]
    assert program("early.send(first); early.recv(4)", first=greetings.pop()) == pdu(ACCEPT)[:4]

    answers = program("""
        crowd = [socket() for _ in greetings]
        for index, each in enumerate(crowd):
            each.connect((there, other)[index % 2])
            each.send(greetings[index])
        [each.recv(4) for each in crowd]""", greetings=greetings)
    assert pdu(REJECT)[:4] in answers
    client.map("disk", lab.links[:1])
    assert not log_lines(lab.server, r"\bip:.* is refused")


@pytest.mark.long
def test_a_client_that_stops_reading_loses_its_path_and_its_pages(lab, server, export, peer, seed):
    with bystander(lab, seed):
        session = Session(peer)
        path = session.join(lab.links[1])
        handle = path.open()
        path.send(Part("timers", heartbeat_ms=100, timeout_ms=400))
        requests = [part for slot in range(4, 32) for part in path.records(
            read(handle, 0, MIB), slot, 1, registered=False, flags=1, size=MIB, key=1)]
        path.expose(bytes(MIB), writable=True)
        path.send(*requests)
        peer.job.signal(19)
        session.wait_paths(lab.server, 0)
        peer.job.signal(18)


@pytest.mark.long
def test_a_client_that_breaks_a_rule_of_pdus_loses_its_path(lab, export, peer, seed):
    with bystander(lab, seed):
        session = Session(peer)
        for bad in (pdu(FRAME, bytes(16), magic=1), pdu(0), pdu(8, b"x"), pdu(FRAME),
                    pdu(FRAME, size=32769), pdu(CONNECT), pdu(ACCEPT), pdu(WRITE, b"x"),
                    pdu(READ, size=1), pdu(READ_DATA, b"x")):
            path = session.join(lab.links[1])
            path.ask("inject", data=bad)
            path.wait_closed()
        path = session.join(lab.links[1])
        assert path.call(write(path.open(), 0, bytes(64 * KIB))).outcome == "OK"
        assert session.on_server(lab.server).paths()[0].transport()["protocol_errors"] == 10


@pytest.mark.long
def test_a_server_reaches_only_what_is_exposed(lab, peer, rng):
    served, size = Server(lab, peer), 16 * KIB
    disk, data = served.map(lab.links[:1]), rng.randbytes(size)
    served.load(0, data)
    for lie in (lambda key: pdu(WRITE, b"x", key=key + 1),
                lambda key: pdu(WRITE, b"x", key=1 << 31),
                lambda key: pdu(WRITE, b"xx", key=key, offset=size - 1),
                lambda key: pdu(WRITE, b"xx", key=key, offset=(1 << 32) - 1),
                lambda key: pdu(READ, size=1, key=key), lambda key: pdu(READ_DATA, b"x")):
        served.hold_io()
        reading = Reading(disk, 0, size)
        request, connection = served.next_request()
        served.behave()
        connection.ask("inject", data=lie(request.key))
        connection.wait_closed()
        assert reading.data() == data
    assert disk.session.paths()[0].transport()["protocol_errors"] == 6


@pytest.mark.long
def test_a_read_does_not_end_while_a_write_into_it_is_unfinished(lab, peer):
    served, size = Server(lab, peer), 16 * KIB
    disk = served.map(lab.links[:1])
    disk.session.write("heartbeat_ms", 60000)
    served.hold_io()
    reading = Reading(disk, 0, size)
    request, connection = served.next_request()
    reply = struct.pack("<BBHHHQIII", 6, 0, 24, request.slot, 0, request.sequence, request.attempt,
                        size, 0)
    path, = disk.session.paths()
    before = path.transport()["frames_received"]
    connection.ask("inject", data=pdu(FRAME, reply + struct.pack("<QHHI", 0, len(reply), 0, 0))
                   + pdu(WRITE, b"a" * 512, size=size, key=request.key))
    wait_until(lambda: path.transport()["frames_received"] > before, "the reply")
    assert path.rdma().in_flight == 1
    connection.ask("inject", data=b"b" * (size - 512))
    assert reading.data() == b"a" * 512 + b"b" * (size - 512)


@pytest.mark.runs_on(TCP)  # The debug kernel has no packet sockets.
@pytest.mark.long
def test_the_heads_of_pdus_have_a_recording(lab, client, export):
    link = lab.links[0]
    capture = lab.server.start_program("tests/guest/packets.py", link.server.interface)
    wait_until(lambda: capture.stdout, "the capture")
    disk = client.map("disk", [link])
    blockio.write(lab.client, disk.device, 0, bytes(9 * KIB))
    blockio.read(lab.client, disk.device, 0, 9 * KIB)

    def heads():
        stream = b"".join(map(bytes.fromhex, capture.stdout.split("\n")[1:-1]))
        found = {kind: stream.find(pdu(kind)[:4]) for kind in (CONNECT, ACCEPT, FRAME, WRITE, READ,
                                                               READ_DATA)}
        return min(found.values()) >= 0 and [stream[at:at + 16] for at in found.values()]

    samples = [Sample("pdu", head, [Part("pdu", **dict(zip(
        ("type", "size", "key", "offset"), struct.unpack("<2xHIII", head))))])
        for head in wait_until(heads, "a PDU of each type")]
    assert_recorded("tcp-1", "Sent by the modules, and decoded by test_tcp_strangers.py.", samples)
