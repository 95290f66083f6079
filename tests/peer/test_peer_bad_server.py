# SPDX-License-Identifier: GPL-2.0
"""Whatever a server does, the client closes that path alone and returns no wrong data."""

import pytest

from lab import wait_until
from support import blockio
from support.blockio import KIB
from support.configs import each_kernel_in_full, fault
from support.paths import transport_totals
from support.peer import CAUSES, STATUSES, VERDICTS, Part
from support.peer_bystander import bystander
from support.peer_client import RESEND
from support.peer_server import PORTS, Reading, Server, reply_to
from support.refusals import errno_of

pytestmark = [each_kernel_in_full, pytest.mark.long, pytest.mark.tcp]
ONE_CONNECTION = Part("welcome", connections=1)
SMALL, LARGE = 4 * KIB, 16 * KIB
WRONG = b"?" * SMALL
HOSTILE, SHOWN = b"%s%n\x1b[2J\n\xff", "%s%n?[2J??"


@pytest.fixture
def served(lab, start_peer):
    return Server(lab, start_peer(lab.server))


def replying(**fields):
    return lambda connection, request: connection.send(reply_to(request, **fields))


def sending(*records, **trailer):
    return lambda connection, request: connection.send(*records, **trailer)


def misnumbering(field, by):
    return lambda connection, request: connection.send(
        reply_to(request, payload=WRONG, **{field: getattr(request, field) + by}))


ANSWERS_TO_AN_INLINE_READ = {
    "a frame shorter than a trailer": sending(cut=15),
    "records longer than their frame": sending(records_size=1),
    "more credits than were spent": sending(credits=1000),
    "an acknowledgment of nothing": sending(acknowledgment=1),
    "a request": sending(Part("request")),
    "a second WELCOME": sending(Part("welcome", incarnation=1)),
    "a message out of order": sending(Part("message", sequence=2, payload=b"x")),
    "a truncated reply": replying(cut=23),
    "a reply longer than its frame": replying(body_size=25),
    "a reply to an idle slot": misnumbering("slot", 1),
    "a reply to a slot past the last": replying(slot=0xffff),
    "a reply to another sequence": misnumbering("sequence", 1),
    "a reply to the attempt before": misnumbering("attempt", -1),
    "more data than was asked for": replying(payload=WRONG + b"?"),
    "data longer than its frame": replying(payload=WRONG[:-1], size=SMALL),
    "data at an offset that wraps": replying(payload=WRONG, offset=2**32 - 512),
    "data that is not aligned": replying(payload=2 * WRONG, offset=8, size=SMALL),
    "data with an error": replying(payload=WRONG, status=1),
    "a resend of a read": replying(flags=RESEND),
}
ANSWERS_TO_A_REGISTERED_WRITE = {
    "data for a write": replying(size=512),
    "a resend of what is registered": replying(flags=RESEND),
    "an invalidation with no reply": lambda connection, request: connection.send(
        invalidate=request.key),
}


@fault
def test_a_malformed_or_misplaced_reply_closes_that_path_alone(lab, served, seed, rng):
    data = rng.randbytes(LARGE)
    served.behave(ONE_CONNECTION)
    disk = served.map(lab.links)
    served.hold_io(ONE_CONNECTION)

    def counts():
        return (transport_totals(disk.session)["protocol_errors"],
                sum(path.reconnects().succeeded for path in disk.session.paths()))

    def offend(offences):
        for what, offence in offences.items():
            print(what)
            request, connection = served.next_request()
            errors, _ = counts()
            offence(connection, request)
            connection.wait_closed()
            wait_until(lambda: counts() == (errors + 1, errors + 1), "one path to reconnect")
        return served.next_request()

    with bystander(lab, seed):
        writing = blockio.start_write(lab.client, disk.device, 0, data)
        served.release(offend({what: offence for what, offence in
                               ANSWERS_TO_A_REGISTERED_WRITE.items()
                               if not (lab.config.tcp and "invalidation" in what)})[0])
        writing.wait()

        reading = Reading(disk, 0, SMALL)
        request, connection = offend(ANSWERS_TO_AN_INLINE_READ)
        assert request.attempt == len(ANSWERS_TO_AN_INLINE_READ) + 1
        other, = wait_until(lambda: served.working_connections() - {connection.number},
                            "the other path's TIMERS")
        other = type(connection)(served.peer, other)
        other.send(reply_to(request, payload=WRONG))
        other.wait_closed()
        served.release(request)
        assert reading.data() == data[:SMALL]

        connection.send(reply_to(request, payload=WRONG))
        connection.wait_closed()
    assert "protocol error: " in lab.client.kernel_log()


def test_a_client_keeps_sending_until_it_is_welcomed(lab, served):
    """siw may leave a HELLO unread until another frame follows it."""
    served.behave(Part("accept", trace=1), hold_hello=True)
    lab.client.start(f"echo session=peer export=disk {PORTS} path={lab.links[0].path} "
                     f">{served.client.folder}/map_device")
    first = served.peer.take("hello").connection
    served.peer.take_all("frame")  # the probes
    served.peer.take("frame", connection=first, records_size=0)


def test_health_stays_one_line_of_text_and_malformed_health_is_ignored(lab, served):
    sick = Part("description", cause=CAUSES.index("media_error"), reason=HOSTILE)
    well = "none", "running"
    for flaw, expected in (({}, ("media_error", f"running: {SHOWN}")),
                           ({"cause": 0xffff}, ("other", f"running: {SHOWN}")),
                           ({"mark": 0}, well), ({"reason_size": 99}, well),
                           ({"reason": "r" * 224, "health_flags": 1}, well)):
        served.behave(sick.but(**flaw), quiet=True)
        disk = served.map(lab.links[:1])
        wait_until(lambda: disk.state.startswith("running"), "the disk to run")
        assert (disk.read("cause"), disk.read("state")) == expected, flaw
        assert lab.client.read(f"/sys/block/{disk.name}/ro").strip() == "0"
        disk.unmap()


def test_a_short_or_failed_read_is_an_error(lab, served):
    disk = served.map(lab.links[:1])
    served.hold_io()
    retried = {STATUSES.index("ESTALE")}
    answers = [(SMALL, {"payload": WRONG[:512]}), (SMALL, {}), (LARGE, {"size": LARGE - 512}),
               *((SMALL, {"status": status}) for status in (*range(1, len(STATUSES) + 1), 0xffff)
                 if status not in retried)]
    for size, fields in answers:
        reading = Reading(disk, 0, size)
        request, connection = served.next_request()
        connection.send(reply_to(request, **fields))
        assert reading.job.wait(check=False).status == 1, fields
        assert lab.client.read_bytes(reading.file) == b""
    assert disk.session.paths()[0].reconnects() == (0, 0)


def test_a_server_that_never_reads_loses_that_path_alone(lab, served, rng):
    served.behave(ONE_CONNECTION)
    disk, data = served.map(lab.links), rng.randbytes(SMALL)
    served.hold_io(ONE_CONNECTION)
    writing = blockio.start_write(lab.client, disk.device, 0, data)
    _, connection = served.next_request()
    connection.ask("set", deaf=True)
    disk.session.write("path_timeout_ms", 4000)
    connection.wait_closed()
    served.release(served.next_request()[0])
    writing.wait()
    assert served.content(0, SMALL) == data
    assert lab.client.kernel_log().count("the peer was silent") == 1


def test_a_bad_handshake_or_description_fails_the_map_and_says_why(lab, served):
    def accept(**fields):
        return Part("accept", **fields)

    def welcome(**fields):
        return Part("welcome", **fields)

    def described(**fields):
        return Part("description", **fields), "EPROTO", "makes no sense"

    def refusal(**fields):
        return Part("refusal", status=STATUSES.index("EBUSY"), cause=CAUSES.index("held"),
                    reason=HOSTILE).but(**fields)

    not_allowed = VERDICTS.index("not allowed")
    malformed, greedy = "a malformed or misplaced WELCOME", "more was granted than was asked for"
    cases = [
        (accept(major=2), "EPROTONOSUPPORT", "the server speaks version 2, and this client 1"),
        (accept(major=2, verdict=1), "EPROTONOSUPPORT", "the server speaks version 2"),
        (accept(magic=1), "EPROTONOSUPPORT", "the server speaks another protocol"),
        (accept(credits=3), "EPROTO", "a malformed answer"),
        (accept(credits=1025), "EPROTO", "a malformed answer"),
        (accept(verdict=999), "ECONNREFUSED", "with code 999"),
        (welcome(verdict=4), "EUSERS", "max_sessions"),
        (welcome(verdict=7), "EAGAIN", "has yet to drop an earlier path"),  # it has no twin
        (accept(verdict=10), "EDQUOT", "memory_limit_mb"),
        (welcome(verdict=11), "EDQUOT", "address_limit_mb"),
        (welcome(verdict=not_allowed, reason=HOSTILE), "EACCES", f"is not allowed: {SHOWN}"),
        (welcome(verdict=not_allowed, reason="r" * 192), "EACCES", "is not allowed"),
        (refusal(), "EBUSY", SHOWN), (refusal(cause=0xffff), "EBUSY", SHOWN),
        (refusal(status=0), "EPROTO", "makes no sense"),
        (refusal(reason_size=99), "EPROTO", "makes no sense"),
        *((welcome(**fields), "EPROTO", malformed) for fields in (
            {"cut": 26}, {"incarnation": 0}, {"queue_depth": 0}, {"connections": 0},
            {"max_io_size": 4096}, {"host": "h" * 65})),
        *((welcome(**{term: 0xffff if size == 2 else 2**31}), "EPROTO", greedy) for term, size in (
            ("queue_depth", 2), ("connections", 2), ("inline_size", 4), ("max_io_size", 4))),
        described(cut=96), described(logical_block_size=0), described(logical_block_size=768),
        described(physical_block_size=256), described(sectors=2**53), described(wwid="a b"),
        described(discard_sectors=2**22 + 1),
        (Part("description", logical_block_size=65536, physical_block_size=65536), "EOPNOTSUPP",
         ""),
        (None, "ETIMEDOUT", "timed out waiting for the server's welcome")]
    for lie, expected, why in cases:
        served.behave(*filter(None, [lie]), hold_hello=not lie)
        before = len(lab.client.kernel_log())
        outcome = errno_of(served.client, "map_device",
                           f"session=peer export=disk {PORTS} path={lab.links[0].path}")
        assert outcome == expected, lie
        assert why in lab.client.kernel_log()[before:], lie
        assert not served.client.sessions()


def test_extreme_limits_in_a_description_do_the_client_no_harm(lab, served, rng):
    hints = ("alignment_offset", "minimum_io", "optimal_io", "discard_granularity",
             "discard_alignment")
    for fields in ({**dict.fromkeys(hints, 2**32 - 512), "flags": 0xffffffe0},
                   {**dict.fromkeys(hints, 2**31), "physical_block_size": 2**31},
                   {**dict.fromkeys(hints, 1536), "discard_sectors": 1, "zeroes_sectors": 1},
                   {**dict.fromkeys(hints, 2**32 - 1), "sectors": 2**53 - 1},
                   {"logical_block_size": 4096, "physical_block_size": 4096, "sectors": 4095,
                    "discard_granularity": 4096, "discard_sectors": 7, "zeroes_sectors": 7}):
        print(fields)
        served.behave(Part("description", **fields), quiet=True)
        disk = served.map(lab.links[:1])
        blockio.assert_works(disk, rng)
        lab.client.attempt(f"blkdiscard -f -l 16384 {disk.device}")
        lab.client.run(f"blkdiscard -f -z -l 16384 {disk.device}")
        assert served.content(0, LARGE) == bytes(LARGE)
        lab.client.check_kernel()
        disk.unmap()
