# SPDX-License-Identifier: GPL-2.0
"""Whatever a client does, the server closes that path alone and serves the others."""

import errno
import re

import pytest

from lab import disks, ibnbd, wait_until
from support.blockio import KIB, MIB
from support.configs import DEFAULT, NEWEST, OTHER, fault
from support.events import Trace
from support.paths import transport_totals
from support.peer import VERDICTS, Part
from support.peer_bystander import bystander
from support.peer_client import (CANCEL, INLINE_SIZE, ON_STANDBY, QUEUE_DEPTH, READ, REGISTERED,
                                 WRITE, Path, Session, read, write)
from support.special_disks import stallable

pytestmark = pytest.mark.tcp

HALF_OPEN_OF_ONE_ADDRESS = 32


def request(**fields):
    return Part("request", slot=4, operation=READ).but(**fields)


# The records of a frame, and the fields of its trailer.
COMMON_VIOLATIONS = {
    "a frame shorter than a trailer": ([], {"cut": 15}),
    "a record longer than its frame": ([request(body_size=33)], {}),
    "a slot past the last": ([request(slot=QUEUE_DEPTH + 4)], {}),
    "data longer than its frame": ([request(operation=WRITE, payload=bytes(512), size=513)], {}),
    "a reply to nothing": ([Part("reply", slot=4)], {}),
}
RARER_VIOLATIONS = {
    "an empty frame": ([], {"raw": b""}),
    "records longer than their frame": ([], {"records_size": 1}),
    "half a record's head": ([], {"front": b"\x05\x00", "records_size": 2}),
    "record type 0": ([Part("unknown", type=0)], {}),
    "a truncated request": ([request(cut=31)], {}),
    "a header longer than its record": ([request(header_size=1)], {}),
    "a header past the limit": ([request(header=bytes(129))], {}),
    "the highest slot": ([request(slot=0xffff)], {}),
    "an unknown operation": ([request(operation=3)], {}),
    "sequence 0": ([request(sequence=0)], {}),
    "attempt 0": ([request(attempt=0)], {}),
    "a cancel with data": ([request(operation=CANCEL, size=512)], {}),
    "an inline read past the limit": ([request(size=INLINE_SIZE + 1)], {}),
    "an inline write past the limit": (
        [request(operation=WRITE, payload=bytes(INLINE_SIZE + 1))], {}),
    "data that is not aligned": (
        [request(operation=WRITE, payload=bytes(1024), address=8, size=512)], {}),
    "data at an offset that wraps": (
        [request(operation=WRITE, payload=bytes(1024), address=2**64 - 512)], {}),
    "a registration past the limit": ([request(flags=REGISTERED, size=MIB + 1)], {}),
    "an empty registration": ([request(flags=REGISTERED)], {}),
    "a registration that wraps": ([request(flags=REGISTERED, size=1024, address=2**64 - 512)], {}),
    "more credits than were spent": ([], {"credits": 5}),
    "an acknowledgment of nothing": ([], {"acknowledgment": 1}),
    "a second HELLO": ([Part("hello", name="again")], {}),
    "a WELCOME": ([Part("welcome", incarnation=1)], {}),
    "truncated timers": ([Part("timers", cut=7)], {}),
    "a heartbeat of 0": ([Part("timers", heartbeat_ms=0)], {}),
    "a timeout below two heartbeats": ([Part("timers", heartbeat_ms=100, timeout_ms=199)], {}),
    "a message out of order": ([Part("message", sequence=2, payload=b"x")], {}),
    "a message longer than its frame": ([Part("message", payload=b"x", size=2)], {}),
    "a message past the limit": ([Part("message", payload=bytes(16 * KIB + 1))], {}),
}


class Offender:
    """A session that offends on one link. Its path on the other link must stay."""

    def __init__(self, lab, peer, **terms):
        self.lab = lab
        self.session = Session(peer, "offender", **terms)
        self.innocent = self.session.join(lab.links[1])
        self.handle = self.innocent.open()
        self._trace = Trace(lab.server, "ibtrs_server/ibtrs_srv_path_state")
        self._closed = 0

    def join(self, **fields):
        return self.session.join(self.lab.links[0], **fields)

    def why_closed(self, path):
        """The errno with which the server has closed the path."""
        def errors():
            ends = (re.search(r"session=offender@.* err=-(\d+)", line)
                    for line in self._trace.lines("ibtrs_srv_path_state"))
            return [int(end[1]) for end in ends if end][self._closed:]

        path.wait_closed()
        error, = wait_until(errors, "the path to leave its session", interval=0.01)
        self._closed += 1
        self.innocent.barrier()
        return errno.errorcode[error]

    def commit(self, violations):
        for what, (records, trailer) in violations.items():
            print(what)
            path = self.join()
            path.send(*records, **trailer)
            assert self.why_closed(path) == "EPROTO", what


def kernel_memory(guest):
    """What is neither free nor a process's nor a file's."""
    sizes = {name: int(size) * KIB
             for name, size in re.findall(r"(\w+): +(\d+)", guest.read("/proc/meminfo"))}
    return sizes["MemTotal"] - sum(sizes[name] for name in ("MemFree", "AnonPages", "Cached"))


@fault
def test_a_malformed_frame_or_a_credit_overrun_closes_that_path_alone(lab, export, peer, seed):
    with bystander(lab, seed):
        offender = Offender(lab, peer)
        offender.commit(COMMON_VIOLATIONS)
        assert "protocol error: a malformed frame" in lab.server.kernel_log()

        # A server that gets no credits can grant none, so its own must run out.
        path = offender.join()
        path.ask("set", deaf=True)
        for _ in range(8 * path.greeting.credits):
            if not path.seen("closed", "failed"):
                path.ask("send", force=True)
        assert offender.why_closed(path) == "EPROTO"

        offender.join()
        counters = transport_totals(offender.session.on_server(lab.server))
        assert counters["protocol_errors"] == len(COMMON_VIOLATIONS) + 1


@fault
@pytest.mark.long
def test_every_field_of_a_frame_is_checked(lab, export, backing, peer, seed):
    with bystander(lab, seed):
        Offender(lab, peer).commit(RARER_VIOLATIONS)
    assert disks.sectors_written(lab.server, backing) == 0


@fault
@pytest.mark.long
@pytest.mark.needs_rdma
def test_a_wrong_key_or_a_reach_into_the_server_closes_that_path_alone(lab, export, backing, peer,
                                                                       seed, rng):
    data = rng.randbytes(16 * KIB)
    with bystander(lab, seed):
        offender = Offender(lab, peer)
        fetch, deliver = write(offender.handle, 0, data), read(offender.handle, 0, len(data))
        elsewhere = offender.innocent.expose(data, readable=True, writable=True)

        def with_memory(request, memory):
            def offend(path):
                path.submit(request, 4, offender.session.next_sequence(4), registered=False,
                            **{**memory(path), "size": len(data)})
            return offend

        def bad_key(path):
            memory = path.expose(data, readable=True, writable=True)
            return {**memory, "key": memory["key"] ^ 0x7f00}

        offences = [
            *(with_memory(request._replace(data=b""), memory) for request in (fetch, deliver)
              for memory in (bad_key, lambda path: elsewhere, lambda path: path.expose(data),
                             lambda path: path.expose(data[:-512], readable=True, writable=True))),
            lambda path: path.send(raw=bytes(32 * KIB + 1)),
            lambda path: path.send(invalidate=0x7fff00),
            lambda path: path.ask("write", address=0, key=0, data=data)]
        for number, offend in enumerate(offences):
            print("offence", number)
            path = offender.join()
            path.barrier()
            offend(path)
            assert offender.why_closed(path) == "ECONNRESET"
            assert all(reply.status for reply in path.seen("reply"))
        assert offender.innocent.inspect(elsewhere["key"]) == data
    assert disks.sectors_written(lab.server, backing) == 0


@fault
@pytest.mark.long
def test_a_malformed_handshake_makes_no_session(lab, server, peer, seed):
    link, session = lab.links[0], Session(peer)
    hello = session.hello
    with bystander(lab, seed):
        for fields in ({"credits": 3}, {"credits": 1025}, {"index": 128}, {"cut": 10},
                       *([] if lab.config.tcp else [{"responder_resources": 0}])):
            assert session.dial(link, **fields).answer() == "malformed", fields

        for record in (hello(cut=20), hello(name=""), hello(name="../up"), hello(name="a\0b"),
                       hello(name="n" * 64), hello(name_size=200), hello(host="h" * 65),
                       hello(queue_depth=0), hello(connections=0), hello(max_io_size=65535),
                       request(), Part("timers"), Part("goodbye"), Part("message", payload=b"x")):
            print(repr(record))
            path = session.accepted(link)
            path.send(record)
            path.wait_closed()
        assert not peer.seen("welcome")
        assert len(server.sessions()) == 1
        assert "timed out" not in lab.server.kernel_log()

        path = session.accepted(link)
        assert path.greet(host=b"\x1b[2J\n") == "accepted"
        assert session.on_server(lab.server).read("peer_hostname").isprintable()


@fault
@pytest.mark.long
def test_a_report_stays_one_line_of_text_and_a_malformed_one_is_ignored(lab, export, peer):
    path = Session(peer).accepted(lab.links[0])
    path.send(Part("report", text="too early"))
    assert path.greet() == "accepted"
    path.send(Part("timers"))
    session = path.session.on_server(lab.server)
    assert session.read("path_fault") == ""

    path.send(Part("report", flags=ON_STANDBY, text=b"%s%n\x1b[2J\nA=\xff".ljust(191, b"x")))
    shown = "%s%n?[2J?A=?".ljust(191, "x")
    wait_until(lambda: f"the client reports {shown}" in lab.server.kernel_log(), "the report")
    for flaw in ({"mark": 0}, {"cut": 4}, {"text_size": 9}, {"text": "a\0b"}, {"text": "x" * 192}):
        path.send(Part("report", text="ignored").but(**flaw))
        path.barrier()
        assert session.read("path_fault") == shown, flaw
    path.send(Part("report"))
    path.barrier()
    assert session.read("path_fault") == ""


@fault
@pytest.mark.long
def test_a_handshake_that_stalls_at_any_step_is_closed_and_leaves_nothing(lab, server, peer, seed):
    link = lab.links[0]
    with bystander(lab, seed) as traffic:
        mute, chatty = (Session(peer).accepted(link) for _ in range(2))
        welcomed, refused = (Session(peer, name).accepted(link) for name in ("welcomed", "refused"))
        assert welcomed.greet() == "accepted"
        assert refused.greet(incarnation=1) == "session gone"
        halfway = Session(peer, "halfway", connections=3).accepted(link)
        assert halfway.greet() == "accepted"
        second = halfway.session.accepted(link, index=1)
        traffic.advance()

        def closed_despite_pings():
            chatty.send(flags=1)
            return chatty.seen("closed")

        wait_until(closed_despite_pings, "the server to close a handshake", interval=0.3)
        for path in (mute, welcomed, refused, halfway, second):
            path.wait_closed()
        assert "timed out waiting for the client's next step" in lab.server.kernel_log()
        wait_until(lambda: len(server.sessions()) == 1, "unused sessions to end", timeout=30)


# The debug kernel is too slow to reach the limit before the first handshake has timed out.
@pytest.mark.runs_on(DEFAULT, full=[OTHER, NEWEST])
@pytest.mark.long
def test_one_address_cannot_use_up_the_handshakes(lab, export, peer):
    crowded, free = lab.links
    session = Session(peer)
    answers = peer.ask_all([[session.connect_command(crowded)]
                            for _ in range(HALF_OPEN_OF_ONE_ADDRESS + 8)])
    paths = [Path(session, crowded, answer.connection) for answer in answers]
    verdicts = [path.answer() for path in paths]
    assert set(verdicts) == {"accepted", "try again"}
    assert verdicts.count("accepted") >= HALF_OPEN_OF_ONE_ADDRESS
    Session(peer, "elsewhere").join(free).barrier()

    for path in paths:
        if VERDICTS[path.greeting.verdict] == "accepted":
            path.wait_closed()
    session.join(crowded).barrier()


@fault
@pytest.mark.long
def test_sessions_past_the_limit_are_refused_and_cost_nothing(lab, peer, seed):
    link = lab.links[0]
    lab.server.modprobe("ibtrs_server", max_sessions=3)
    with bystander(lab, seed):
        leaving, staying = (Session(peer, name).join(link) for name in ("leaving", "staying"))
        for _ in range(8):
            path = Session(peer, "surplus").accepted(link)
            assert path.greet() == "too many sessions"
            assert not any((path.welcome.incarnation, path.welcome.queue_depth, path.welcome.host))
            assert not path.session.on_server(lab.server)
            path.close()
        assert "is refused: the server has reached its max_sessions" in lab.server.kernel_log()
        staying.barrier()
        staying.session.join(lab.links[1]).barrier()

        leaving.send(Part("goodbye"))
        wait_until(lambda: not leaving.session.on_server(lab.server), "the session to end")
        wait_until(lambda: Session(peer, "next").accepted(link).greet() == "accepted",
                   "its place to be free")


@fault
@pytest.mark.long
def test_a_client_that_never_reads_holds_bounded_memory_until_its_path_is_closed(lab, peer, seed):
    lab.server.modprobe("ibtrs_server", pool_limit_mb=2)
    with bystander(lab, seed) as traffic:
        stopped = stallable(lab.server)
        exports = ibnbd.Server(lab.server)
        exports.export("disk", disks.ram_disk(lab.server))
        exports.export("stopped", stopped.device)
        offender = Offender(lab, peer, queue_depth=256)
        stopped_handle = offender.innocent.open("stopped")
        path = offender.join()
        memory = path.ask("expose", size=MIB, readable=True, writable=False).fields
        stopped.suspend()
        before = kernel_memory(lab.server)

        path.ask("set", deaf=True)
        large = write(stopped_handle, 0, bytes(MIB))._replace(data=b"")
        path.send(*(part for slot in range(4, 132)
                    for part in path.records(read(offender.handle, 0, 8 * KIB), slot, 1)),
                  *(part for slot in range(132, 260)
                    for part in path.records(large, slot, 1, flags=REGISTERED, size=MIB, **memory)),
                  Part("timers", heartbeat_ms=500, timeout_ms=3000))
        traffic.advance()
        assert offender.why_closed(path) == "ETIMEDOUT"
        assert 0 < len(path.seen("reply")) < 128
        # It has asked for 129 MiB. The debug kernel's quarantine holds on to what is freed.
        assert kernel_memory(lab.server) - before < (80 if lab.config.debug else 24) * MIB
        traffic.advance()
        stopped.resume()
        assert offender.innocent.call(read(offender.handle, 0, 64 * KIB)).data == bytes(64 * KIB)
