# SPDX-License-Identifier: GPL-2.0
"""The RDS service, with a peer that is not the module and need not keep the rules."""

import pytest

from lab import ibtrs, wait_until
from support import peer_client, peer_rds
from support.allocations import SlabFailure
from support.configs import fault, two_guests
from support.peer import Part
from support.peer_rds import ADD, ENDS_CALL, READ, WRITE, Listener, Stranger, mapped
from support.peer_recordings import assert_recorded
from support.regions import offer, wait_unpinned
from support.sockets import hosts_of

PORT = 4000


@pytest.fixture
def stranger(lab, hosts, peer):
    return Stranger(peer, lab.links[0]).begin()


@fault
def test_a_peer_that_ignores_congestion_cannot_fill_memory(b, far, stranger):
    size, limit = 16000, 20000
    b("s.set_receive_buffer(limit); bystander = opened(me, 4001)", limit=limit)
    for _ in range(50):
        stranger.say(stranger.datagram(PORT, bytes(size)))
    stranger.hear("congestion", port=PORT, flags=1)
    taken = stranger.start_over()
    assert taken == (limit + (512 << 10)) // size + 1
    for _ in range(3):
        stranger.say(stranger.datagram(PORT, bytes(size)))
        assert stranger.start_over() == taken

    stranger.say(stranger.datagram(4001, b"past"))
    assert b("bystander.receive().data, len(pending(s))") == (b"past", taken)
    stranger.hear("congestion", port=PORT, flags=0)


@pytest.mark.long
@fault
def test_replies_that_a_peer_never_acknowledges_are_bounded(far, stranger):
    for _ in range(4):
        stranger.say(*(stranger.datagram(0) for _ in range(600)))
    wait_until(lambda: far.counter("recv_ping") == 2400, "the pings to be taken")
    assert far.counter("send_pong") == 2048
    for _ in range(11):
        assert far.counter("protocol_errors") == 0
        stranger.say(*(stranger.numbered("ask", verb=ADD, size=8) for _ in range(200)))
    stranger.path.wait_closed()
    assert (far.counter("protocol_errors"), far.counter("rdma_refused")) == (1, 2048)


@pytest.mark.long
def test_an_operation_does_not_wait_for_requests_that_never_come(b, stranger):
    """With two under way, a server leaves a third for the frame of its next response."""
    b("local = rds.Buffer(8)")
    for key in (1, 2, 3):
        b("s.send(b'', there, rds.rdma_args(key, local, flags=rds.SILENT))", key=key)
        assert stranger.hear("ask", verb=READ).key == key


VIOLATIONS = {
    "a record past its message": lambda it: [b"\x04\x00\x09\x00" + bytes(8)],
    "a short record": lambda it: [b"\x04\x00\x01\x00\x00"],
    "type 0": lambda it: [bytes(4)],
    "a second greeting": lambda it: [it.hello()],
    "an acknowledgment of nothing": lambda it: [Part("ack", taken=1 << 40)],
    "a resume after nothing": lambda it: [Part("resume", taken=1 << 40)],
    "the start of another round": lambda it: [Part("start", round=1 << 20)],
    "a sequence that goes back": lambda it: [it.datagram(1), it.datagram(PORT, sequence=1)],
    "too large a datagram": lambda it: [it.datagram(PORT, size=(1 << 20) + 1)],
    "more data than its size": lambda it: [it.datagram(PORT, b"data", size=3)],
    "a fragment of nothing": lambda it: [Part("fragment", data=b"x")],
    "too long a fragment": lambda it: [it.datagram(PORT, size=5000),
                                       Part("fragment", data=bytes(5001))],
    "a client that asks for requests": lambda it: [it.numbered("ask", verb=READ, size=8)],
    "an atomic of another size": lambda it: [it.numbered("ask", verb=ADD, size=4096)],
    "an unknown verb": lambda it: [it.numbered("ask", verb=4, size=8)],
}


@fault
def test_each_violation_ends_the_session_and_nothing_else(lab, b, far, peer):
    for count, (name, records) in enumerate(VIOLATIONS.items(), start=1):
        stranger = Stranger(peer, lab.links[0]).begin()
        stranger.say(b"\x63\x00\x02\x00??")  # of a later version
        stranger.say(*records(stranger))
        stranger.path.wait_closed()
        assert far.counter("protocol_errors") == count, name
    stranger = Stranger(peer, lab.links[0]).begin()
    stranger.say(stranger.datagram(PORT, b"proper"))
    assert b("s.receive().data, pending(s)") == (b"proper", [])


@pytest.mark.long
@fault
def test_a_greeting_for_the_wrong_addresses_is_refused(lab, far, peer):
    for wrong in (dict(version=2), dict(incarnation=0), dict(source=mapped("127.0.0.1")),
                  dict(source=mapped(far.address)), dict(source=bytes(16)),
                  dict(destination=mapped("203.0.113.1")), dict(source=mapped("192.0.2.99")), None):
        stranger = Stranger(peer, lab.links[0])
        if wrong:
            stranger.say(stranger.hello(**wrong))
        stranger.path.wait_closed()
        assert far.service.peers() == [], wrong


@pytest.mark.long
@fault
def test_a_greeting_needs_a_path_between_the_two_addresses_that_it_claims(lab, far, peer):
    own, other = lab.links
    strangers = [Stranger(peer, own) for _ in range(2)]
    strangers[0].say(strangers[0].hello(source=mapped(other.client.ipv4)))
    strangers[1].say(strangers[1].hello(destination=mapped(other.server.ipv4)))
    for stranger in strangers:
        stranger.path.wait_closed()
        assert not stranger.path.seen("message")
    assert (far.service.peers(), far.counter("sessions_refused")) == ([], 2)
    assert "no path from the address that it claims" in lab.server.kernel_log()

    stranger = Stranger(peer, own)
    stranger.path.session.join(other)
    stranger.say(stranger.hello(source=mapped(other.client.ipv4),
                                destination=mapped(other.server.ipv4)))
    assert stranger.hear("hello").source == mapped(other.server.ipv4)


@pytest.mark.long
@two_guests
def test_a_servers_greeting_for_other_addresses_ends_the_session(lab, start_peer):
    near, _ = hosts_of(lab)
    near.service.load()
    a = near.program(there=(near.other, PORT))
    server = Listener(start_peer(lab.server), lab.links[0],
                      lambda: a("s = opened(me); s.send(b'private', there)"))
    server.say(server.hello(source=mapped(lab.links[1].server.ipv4)))
    wait_until(lambda: near.counter("protocol_errors") == 1, "the greeting to be refused")
    assert not any(b"private" in message.payload for message in server.path.seen("message"))


@fault
def test_a_request_reaches_only_what_its_call_is_allowed(b, peer, stranger):
    offer(b, size=20000, start=100)
    key = b("memory[:] = pattern(len(memory)); cookie & 0xffffffff")
    part = Part("part", verb=WRITE, key=key, offset=100, size=20000)
    refusals = {
        "EINVAL": [part.but(part_offset=19999), part.but(part_offset=(1 << 32) - 1),
                   part.but(size=1), part.but(size=(1 << 20) + 1), part.but(verb=READ),
                   part.but(verb=ADD, size=8), peer_rds.body(part)[:-1]],
        "EACCES": [part.but(offset=99), part.but(offset=101), part.but(key=key ^ 1),
                   part.but(offset=(1 << 64) - 1)],
        "ENOENT": [part.but(verb=READ, servers_call=1)]}
    for outcome, headers in refusals.items():
        for header in headers:
            assert stranger.request(peer_client.WRITE, header, b"no").outcome == outcome, header
    assert b("memory[:] == pattern(len(memory))")

    assert stranger.request(peer_client.WRITE, part.but(part_offset=1), b"y" * 19999).status == 0
    reply = stranger.request(peer_client.READ, part.but(verb=READ), size=20000)
    assert reply.data == b("pattern(101)[100:]") + b"y" * 19999
    b("s.close()")
    peer.job.signal(9)  # it pins pages too
    wait_unpinned(b)


@fault
def test_a_region_for_one_use_admits_no_second_call_before_the_first_has_ended(b, stranger):
    key = b("memory = rds.Buffer(4096); s.get_mr(memory, rds.USE_ONCE)")
    part = Part("part", verb=WRITE, id=3, key=key, size=4)
    assert stranger.request(peer_client.WRITE, part, b"ab").status == 0
    assert stranger.request(peer_client.WRITE, part.but(id=4), b"next").outcome == "EACCES"
    assert stranger.request(peer_client.WRITE, part.but(part_offset=2), b"cd").status == 0
    assert b("memory[:4]") == b"abcd"


@fault
def test_an_atomic_that_was_taken_is_not_asked_for_again_in_the_next_session(lab, b, peer,
                                                                             stranger):
    b("old = rds.Buffer(8); s.send(b'', there, rds.fetch_add(7, old, 1))")
    ask = stranger.hear("ask", verb=ADD)
    stranger.path.close()

    again = Stranger(peer, lab.links[0])
    again.incarnation = stranger.incarnation
    again.begin(taken=ask.sequence)
    again.say(again.numbered("answer", id=ask.id, value=41))
    again.hear("datagram", call_id=ask.id)
    assert "ask" not in [part.kind for sample in again.samples for part in sample.parts]
    assert b("old.word()") == 41


@fault
def test_a_datagram_does_not_wait_for_a_request_that_never_comes(b, stranger):
    b("""
        local = rds.Buffer(8)
        for key in 7, 8:
            s.send(b'', there, rds.rdma_args(key, local, flags=rds.READWRITE))""")
    first = stranger.hear("ask", key=7)
    stranger.hear("ask", key=8)
    stranger.say(stranger.numbered("answer", id=first.id))
    assert stranger.hear("datagram").call_id == first.id


def leave_a_write_unfinished(lab, far, stranger, part):
    """The module's RDMA READ is lost. The refusal of a later request shows that it has begun."""
    lab.links[0].server.silence()
    stranger.submit(part, Part("part", verb=WRITE, size=1))
    wait_until(lambda: far.counter("rdma_refused"), "the requests to be served")


@fault
def test_a_write_that_is_stuck_on_one_path_is_served_again_on_another(lab, b, far, stranger):
    key = b("memory = rds.Buffer(20000); s.get_mr(memory)")
    part = Part("part", verb=WRITE, key=key, size=20000)
    other = stranger.path.session.join(lab.links[1])
    leave_a_write_unfinished(lab, far, stranger, part)
    again = peer_client.Request(peer_client.WRITE, data=b"y" * 20000)
    reply = other.exchange(again, peer_client.CALL_SLOT + 1, 1, 2, header=peer_rds.body(part))
    assert (reply.outcome, b("memory[:]")) == ("OK", again.data)


@pytest.mark.runs_on("debug")
def test_a_request_that_finds_no_memory_in_the_poll_still_succeeds(lab, b, stranger):
    key = b("memory = rds.Buffer(4096); s.get_mr(memory)")
    part = Part("part", verb=WRITE, key=key, size=2)
    failure = SlabFailure(lab.server, "ibtrs_rds")
    with failure.after(0):
        reply = stranger.request(peer_client.WRITE, part, b"ab")
    assert (failure.happened, reply.outcome, b("memory[:2]")) == (True, "OK", b"ab")


def assert_violation_and_no_news(host, program):
    wait_until(lambda: host.counter("protocol_errors") or program("s.poll()"), "a reaction")
    assert (host.counter("protocol_errors"), program("s.poll()")) == (1, 0)


@pytest.mark.long
@fault
def test_an_answer_to_a_read_whose_data_can_still_land_is_a_violation(lab, b, far, stranger):
    b("local = rds.Buffer(20000); s.send(b'', there, rds.rdma_args(7, local, flags=rds.NOTIFY_ME))")
    ask = stranger.hear("ask", verb=READ)
    leave_a_write_unfinished(lab, far, stranger, Part("part", **ask.fields, servers_call=1))
    stranger.say(stranger.numbered("answer", id=ask.id))
    assert_violation_and_no_news(far, b)


@pytest.mark.long
@fault
def test_the_end_of_a_call_that_can_still_write_its_region_is_a_violation(lab, b, far, stranger):
    key = b("memory = rds.Buffer(20000); s.get_mr(memory, rds.USE_ONCE)")
    leave_a_write_unfinished(lab, far, stranger,
                             Part("part", verb=WRITE, id=3, key=key, size=20000))
    stranger.say(stranger.datagram(PORT, b"written", flags=ENDS_CALL, call_id=3, call_key=key))
    assert_violation_and_no_news(far, b)


@pytest.mark.long
@two_guests
def test_a_servers_answer_to_a_clients_own_write_is_a_violation(lab, start_peer):
    near, _ = hosts_of(lab)
    near.service.load()
    a = near.program(there=(near.other, PORT))
    server = Listener(start_peer(lab.server), lab.links[0], lambda: a("""
        s, local = opened(me), rds.Buffer(20000)
        s.send(b'', there, rds.fetch_add(7, local, 1))"""))
    session, = ibtrs.client_sessions(near.guest)
    session.write("path_timeout_ms", 600000)
    session.wait_connected()
    server.begin()
    ask = server.hear("ask", verb=ADD)
    server.say(server.numbered("answer", id=ask.id))
    server.hear("datagram", call_id=ask.id)

    lab.links[0].client.silence()
    a("s.send(b'', there, rds.rdma_args(7, local, flags=rds.READWRITE | rds.NOTIFY_ME))")
    server.say(server.numbered("answer", id=ask.id + 1))
    assert_violation_and_no_news(near, a)


@pytest.mark.long
def test_what_the_module_sends_has_a_recording(b, stranger):
    offer(b, size=8)
    key = b("""
        s.set_receive_buffer(1)
        s.send(b'with a cookie', there, rds.rdma_dest(cookie))
        s.send(pattern(16400), there)
        local = rds.Buffer(b'contents')
        s.send(b'', there, rds.rdma_args(0x500000007, local, flags=rds.READWRITE | rds.SILENT))
        cookie & 0xffffffff""")
    ask = stranger.hear("ask", verb=WRITE, key=7, offset=5, size=8)
    part = Part("part", **{**ask.fields, "servers_call": 1})
    assert stranger.request(peer_client.READ, part, size=8).data == b"contents"
    stranger.say(stranger.numbered("answer", id=ask.id), stranger.datagram(PORT, bytes(2000)),
                 stranger.numbered("ask", verb=ADD, size=8, key=key, id=3, value=1))
    stranger.hear("datagram", call_id=ask.id, call_key=7)
    stranger.hear("congestion", port=PORT)
    stranger.hear("answer", id=3, outcome=0)
    stranger.barrier()
    assert {part.kind for sample in stranger.samples for part in sample.parts} == {
        *peer_rds.RECORDS, "part"}
    assert_recorded("rds-1", "Sent by ibtrs_rds, and decoded by support/peer_rds.py. The part is "
                    "one that it served.", stranger.samples)
