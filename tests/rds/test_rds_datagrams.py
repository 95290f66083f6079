# SPDX-License-Identifier: GPL-2.0
"""RDS sockets on a healthy network: delivery, buffers and congestion."""

import pytest

from lab import ibtrs, wait_until
from support.configs import both_drivers, everywhere, fault

pytestmark = [pytest.mark.adapters, pytest.mark.tcp]

SIZES = (0, 1, 63, 3000, 4096, 4097, 16356, 16384, 32768, 65537, (1 << 20) - 1, 1 << 20)


@everywhere
def test_datagrams_of_every_size_arrive_whole_in_both_directions(a, b, near):
    for sender, receiver in ((a, b), (b, a)):
        receiver("s.set_receive_buffer(4 << 20)")
        sender("""
            s.set_send_buffer(4 << 20)
            for size in sizes:
                assert s.send(pattern(size, size), there) == size
            """, sizes=SIZES)
        assert receiver("""
            [(got := s.receive()).data == pattern(size, size) and got.source == there
             for size in sizes]""", sizes=SIZES) == [True] * len(SIZES)
    assert near.peer.session.paths()[0].numbers("stats/user_ib_msgs")[3] > sum(SIZES)


@pytest.mark.long
@both_drivers
def test_ipv6_has_a_session_of_its_own(lab, a, b, near):
    ends = lab.links[0].client.ipv6, lab.links[0].server.ipv6
    a("ping(s, other); t = opened(host, 4000)", host=ends[0])
    b("t = opened(host, 4000)", host=ends[1])
    a("t.send(pattern(70000), (host, 4000))", host=ends[1])
    assert b("(got := t.receive()).data == pattern(70000), got.source") == (True, (ends[0], 4000))
    assert b("pending(s)") == []
    assert sorted(session.name for session in ibtrs.client_sessions(lab.client)) == [
        f"rds-{near.address}-{near.other}", f"rds-{ends[0]}-{ends[1]}"]


@pytest.mark.long
@pytest.mark.runs_on("pair")
def test_link_local_addresses_keep_their_zone(lab, a, b):
    zones = {}
    for program, end, number in ((a, lab.links[0].client, 2), (b, lab.links[0].server, 1)):
        change = f"fe80::{number}/64 dev {end.interface}"
        end.guest.run(f"ip address add {change} nodad")
        end.guest.defer(f"ip address del {change}")
        zones[number] = int(end.guest.read(f"/sys/class/net/{end.interface}/ifindex"))
        program("t = opened(host, 4000, zone)", host=f"fe80::{number}", zone=zones[number])
    a("t.send(b'ask', ('fe80::1', 4000, zone))")
    assert b("got = t.receive(); t.send(b'answer', got.source); got.source") == (
        "fe80::2", 4000, zones[1])
    assert a("(got := t.receive()).data, got.source") == (b"answer", ("fe80::1", 4000, zones[2]))


def test_every_socket_shares_one_session_and_local_delivery_needs_none(lab, a, b, near, far):
    assert a("""
        for host in ('127.0.0.1', '127.0.0.2', '::1', me):
            t = opened(host)
            t.send(pattern(9000), t.address)
            assert t.receive().data == pattern(9000)
            ping(t, host)
        t = opened('127.0.0.1')
        t.send(b'across', s.address)
        s.receive().data""") == b"across"
    assert near.service.peers() == []

    a("""
        for _ in range(20):
            ping(opened(me), other)""")
    b("ping(s, other)")
    assert len(ibtrs.client_sessions(lab.client)) == len(ibtrs.server_sessions(lab.server)) == 1
    assert (near.peer.role, far.peer.role) == ("client", "server")


def test_what_is_sent_just_before_a_program_exits_arrives(a, b):
    b("s.set_receive_buffer(1 << 20)")
    a.start("""
        ping(s, other)
        s.set_send_buffer(1 << 20)
        for message in [numbered(number, 3000) for number in range(200)]:
            s.send(message, there)
        os._exit(0)""")
    b("expect_numbered(s, 3000, 200)")


@pytest.mark.long
def test_a_close_gives_the_session_that_it_has_caused_a_moment(a):
    assert a("""
        started = time.monotonic()
        s.send(b'', ('192.0.2.77', 4000))
        s.close()
        time.monotonic() - started""") > 0.9


@fault
def test_bytes_stay_charged_until_the_peer_has_acknowledged_them(lab, a, b):
    a("ping(s, other); s.set_send_buffer(10000)")
    lab.links[0].server.silence()
    assert a("send_until_refused(s, there, 1000)") == (10, "EAGAIN")
    assert a("s.poll(select.POLLOUT), unacknowledged(s)") == (0, 10)
    assert a("s.set_timeouts(send=0.1); error_of(s.send, b'late', there)") == "ETIMEDOUT"

    a.start("""
        watcher = select.epoll()
        watcher.register(s, select.EPOLLOUT | select.EPOLLET)
        len(watcher.poll(100))""")
    lab.links[0].heal()
    assert a.result() == 1
    a("until(lambda: not unacknowledged(s))")
    assert b("expect_numbered(s, 1000, 10); pending(s)") == []


@fault
@pytest.mark.parametrize("local", [False, True], ids=["wire", "local"])
def test_a_full_receiver_blocks_only_its_own_senders_and_wakes_them(a, near, far, local):
    host = near if local else far
    reader, blocked = host.program(), near.program()
    full, free = reader("full, free = opened(me), opened(me); full.address, free.address")
    sent = a("s.set_option(rds.CONG_MONITOR, 1); congest(s, full, 4000)", full=full, free=free)
    blocked.start("opened(me).send(b'patient', full)", full=full)
    wait_until(lambda: near.counter("cong_send_blocked"), "a sender to block")

    a("s.send(b'past', free)")
    assert reader("free.receive().data") == b"past"
    assert blocked.busy
    assert a("s.poll(), error_of(s.send, b'', full, flags=MSG_DONTWAIT)") == (0, "ENOBUFS")

    reader("expect_numbered(full, 4000, sent)", sent=sent)
    assert blocked.result() == len(b"patient")
    assert a("s.receive().cleared_ports") == 1 << full[1] % 64
    assert a("s.send(b'again', full, flags=MSG_DONTWAIT)") == 5


@pytest.mark.long
def test_closing_a_full_receiver_clears_its_port(a, b):
    a("congest(s, there, 4000)")
    b("s.close()")
    assert a("s.poll(select.POLLWRBAND, 100) == select.POLLWRBAND")
    assert a("s.send(b'dropped', there, flags=MSG_DONTWAIT), s.poll(select.POLLWRBAND)") == (7, 0)


@pytest.mark.long
def test_a_new_session_learns_of_a_port_that_is_already_congested(a, b, near):
    b("congest(opened(me), s.address, 4000)")
    assert a("ping(s, other); error_of(s.send, b'', there, flags=MSG_DONTWAIT)") == "ENOBUFS"


@pytest.fixture
def long_send_ring(lab):
    """One round trip then carries more than a receiver takes."""
    lab.client.modprobe("ibtrs_core", send_ring=12)


@fault
def test_a_receiver_that_is_overrun_refuses_and_loses_nothing(lab, long_send_ring, a, b, near, far):
    """A backlog of tiny datagrams is under way long before the port is known to be congested."""
    count = 12000
    b("bystander = opened(me, 4001); s.set_receive_buffer(4096)")
    a("ping(s, other); s.set_send_buffer(4 << 20)")
    path = near.peer.session.paths()[0]
    path.disconnect()
    a("""
        s.connect(there)
        for number in range(count):
            os.write(s.fileno(), number.to_bytes(2, 'little'))
        s.send(b'past', (other, 4001))""", count=count)
    lab.links[0].delay(400)
    path.reconnect()

    assert b("bystander.receive().data") == b"past"
    assert far.counter("recv_refused") > 0
    assert b("len(s.info(rds.INFO_RECV_MESSAGES))") <= (4096 + (512 << 10)) // 64 + 1
    lab.links[0].heal()
    b("""
        s.set_receive_buffer(4 << 20)
        for number in range(count):
            assert os.read(s.fileno(), 3) == number.to_bytes(2, 'little'), number
        """, count=count)
    assert near.counter("send_again") > 0


@fault
def test_cancel_and_close_discard_what_waits_for_an_unreachable_peer(a, b, near):
    b("t = opened(me, 4001)")
    a("ping(s, other)")
    path = near.peer.session.paths()[0]
    path.disconnect()
    assert a("""
        closing = opened(me)
        for sock, data, port in ((s, b'cancelled', 4000), (s, b'kept', 4001),
                                 (closing, b'closed', 4000)):
            sock.send(data, (other, port))
        s.cancel(('192.0.2.77', 4001))
        s.cancel(there)
        closing.close()
        s.send(b'later', there)
        unacknowledged(s)""") == 2
    path.reconnect()
    assert b("s.receive().data, t.receive().data, pending(s)") == (b"later", b"kept", [])


@pytest.mark.long
@fault
def test_a_datagram_that_is_cancelled_halfway_is_not_delivered(lab, a, b, near):
    a("ping(s, other); s.set_send_buffer(2 << 20)")
    lab.links[0].limit_rate(1)
    a("s.send(pattern(1 << 20), there); until(lambda: s.info(rds.INFO_RETRANS_MESSAGES))"
      " and s.cancel(there); s.send(b'next', there)")
    lab.links[0].heal()
    assert b("s.receive().data[:10]") == b"next"
    assert near.counter("protocol_errors") == 0
