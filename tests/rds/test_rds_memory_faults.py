# SPDX-License-Identifier: GPL-2.0
"""RDS's reads, writes and atomics while links are cut and memory is taken away."""

import pytest

from lab import wait_until
from support.configs import both_drivers, fault, two_guests
from support.paths import busiest_link, disconnect_all, reconnect_all
from support.regions import (CANCELLED, DROPPED, REFUSED, SUCCESS, offer, wait_no_page_pinned,
                             wait_unpinned)
from support.sockets import connect

pytestmark = [pytest.mark.parallel, pytest.mark.adapters, pytest.mark.tcp]

STOP = "/tmp/stop-operations"

ADD_UNTIL_STOPPED = f"""
    old, seen = rds.Buffer(8 * 8), []
    while not os.path.exists({STOP!r}):
        for slot in range(8):
            s.send(b'', there, rds.fetch_add(cookie, old.address + 8 * slot, 1,
                                             flags=rds.NOTIFY_ME | rds.SILENT))
        assert notices(s, 8) == [(0, rds.SUCCESS)] * 8
        seen += [old.word(8 * slot) for slot in range(8)]
    seen"""

COPY_UNTIL_STOPPED = f"""
    size, rounds = 100001, 0
    out, back = ([rds.Buffer(size) for _ in range(4)] for _ in range(2))
    while not os.path.exists({STOP!r}):
        rounds += 1
        for slot in range(4):
            out[slot][:] = pattern(size, rounds + slot)
        for buffers, flags in ((out, rds.READWRITE), (back, 0)):
            for slot in range(4):
                s.send(b'', there, rds.rdma_args(cookie, buffers[slot], offset=slot * size,
                                                 flags=flags | rds.NOTIFY_ME | rds.SILENT))
        assert notices(s, 8) == [(0, rds.SUCCESS)] * 8
        assert [each[:] for each in back] == [each[:] for each in out], rounds
    rounds"""

# It takes seconds on a slow link, so that it is under way when the test acts.
START_LARGE = """
    local = rds.Buffer(b'x' * (1 << 20))
    s.send(b'', there, rds.rdma_args(cookie, local, flags=flags | rds.NOTIFY_ME, token=7))"""


@pytest.fixture
def stop(lab):
    lab.client.defer(f"rm -f {STOP}")
    return lambda: lab.client.run(f"touch {STOP}")


def advance(host, counter, by):
    goal = host.counter(counter) + by
    wait_until(lambda: host.counter(counter) >= goal, f"{counter} to advance",
               timeout=host.guest.timeout)


def cut_links(lab, session, carried, progress):
    for end in ("server", "client"):
        link = busiest_link(session, lab.links, carried)
        getattr(link, end).silence()
        session.path(link).wait_disconnected()
        progress()
        link.heal()
        session.wait_connected()


def start_large(lab, a, b, flags, mbit_per_s=2):
    offer(b, a, size=1 << 20)
    lab.links[0].limit_rate(mbit_per_s)
    moved = sum(end.counter("tx_bytes") for end in lab.links[0].ends)
    a(START_LARGE, flags=flags)
    wait_until(lambda: sum(end.counter("tx_bytes") for end in lab.links[0].ends) > moved + 20000,
               "data to move")


@fault
def test_processes_that_add_to_one_counter_across_failovers_lose_and_repeat_nothing(
        lab, b, near, far, stop):
    session = connect(near, far, lab.links[1:])
    adders = [near.program(there=(far.address, 4000)) for _ in range(3)]
    offer(b, *adders, size=8)
    for adder in adders:
        adder("s = opened(me)")
        adder.start(ADD_UNTIL_STOPPED)
    cut_links(lab, session, lambda path: path.numbers("stats/user_ib_msgs")[2],
              lambda: advance(near, "send_atomic", 48))
    disconnect_all(session)
    reconnect_all(session)
    advance(near, "send_atomic", 48)
    stop()
    seen = sorted(value for adder in adders for value in adder.result())
    assert seen == list(range(b("memory.word()")))


@pytest.mark.long
@both_drivers
def test_reads_and_writes_in_flight_at_a_failover_complete(lab, a, b, near, roles, stop):
    session = connect(*roles, lab.links[1:])
    session.write("mp_policy", "round-robin")
    offer(b, a, size=400004)
    a.start(COPY_UNTIL_STOPPED)
    cut_links(lab, session, lambda path: path.rdma().requests,
              lambda: advance(near, "send_rdma", 16))
    stop()
    assert a.result() > 2
    assert sum(path.rdma().failed_over for path in session.paths()) > 0
    b("s.close()")
    wait_unpinned(a, b)


@pytest.mark.long
@fault
def test_operations_outlive_their_session_when_the_roles_change(lab, a, b, near, roles, stop):
    connect(*roles)
    adder = near.program(there=(near.other, 4000))
    adder("s = opened(me)", cookie=b("counter = rds.Buffer(8); s.get_mr(counter)"))
    offer(b, a, size=400004)
    adder.start(ADD_UNTIL_STOPPED)
    a.start(COPY_UNTIL_STOPPED)
    advance(near, "send_rdma", 16)
    roles[1].add_path(lab.links[1])
    wait_until(lambda: roles[1].peer.role == "client", "the roles to change")
    advance(near, "send_rdma", 16)
    stop()
    assert a.result() > 2
    assert adder.result() == list(range(b("counter.word()")))


@pytest.mark.long
@fault
def test_nothing_lands_in_a_region_after_it_was_freed(lab, a, b, session):
    start_large(lab, a, b, flags=1)
    assert b("s.free_mr(cookie); memory[:] = bytes(len(memory)); pinned_kib()") == 0
    lab.links[0].heal()
    assert a("notices(s, 1)") == [(7, REFUSED)]
    a("ping(s, other)")
    assert b("memory[:] == bytes(len(memory)), pending(s)") == (True, [])
    wait_unpinned(a, b)


@pytest.mark.long
@fault
def test_nothing_lands_in_a_buffer_after_its_read_was_cancelled(lab, a, b, session):
    start_large(lab, a, b, flags=0)
    assert a("""
        before = pinned_pages(s)
        s.cancel(there)
        local[:] = b'y' * len(local)
        notices(s, 1), before - pinned_pages(s)""") == ([(7, CANCELLED)], 256)
    lab.links[0].heal()
    assert a("ping(s, other); local[:] == b'y' * len(local)")
    assert b("pending(s)") == []


@pytest.mark.long
def test_an_atomic_does_not_fail_with_another_sockets_operation(lab, a, b, near, far):
    """Its own write ends before the large read, which leaves it next to that in the queue."""
    session = connect(near, far, lab.links[1:])
    session.write("mp_policy", "min-inflight")
    session.write("path_timeout_ms", 10000)  # heartbeats queue behind the read on its slow link
    quick = session.path(lab.links[1])
    quick.disconnect()
    a("t = opened(me)", counter=b("word = rds.Buffer(8); s.get_mr(word)"))
    start_large(lab, a, b, flags=0, mbit_per_s=0.5)
    quick.reconnect()
    quick.wait_connected()  # or the small write would queue behind the read
    written = near.counter("send_rdma_bytes")
    a("""
        old, first = rds.Buffer(8), rds.Buffer(8)
        t.send(b'both', there, rds.rdma_args(counter, first, flags=rds.READWRITE),
               rds.fetch_add(counter, old, 5, flags=rds.NOTIFY_ME))""")
    wait_until(lambda: near.counter("send_rdma_bytes") > written, "the small write to end")
    assert a("s.cancel(there); notices(s, 1)") == [(7, CANCELLED)]
    lab.links[0].heal()
    assert a("notices(t, 1)") == [(0, SUCCESS)]
    assert b("s.receive().data, word.word()") == (b"both", 5)


@pytest.mark.long
@fault
def test_operations_that_were_cancelled_while_the_link_was_down_never_run(
        lab, a, b, near, session):
    """The first waits behind a datagram that fills the transport, and the others for a path."""
    offer(b, a, size=16)
    a("""
        bulk, old, local = opened(me, buffers=1 << 20), rds.Buffer(8), rds.Buffer(b'contents')
        add = rds.fetch_add(cookie, old, 1, flags=rds.NOTIFY_ME)
        write = rds.rdma_args(cookie, local, offset=8, flags=rds.READWRITE | rds.NOTIFY_ME)

        def cancelled(cmsg):
            s.send(b'cancelled', there, cmsg)
            s.cancel(there)
            return notices(s, 1)[0][1]
        """)
    lab.links[0].silence()
    assert a("bulk.send(bytes(1 << 20), (other, 9)); cancelled(add)") == CANCELLED
    wait_until(lambda: not near.peer.connected, "the session to be down")
    assert a("bulk.close(); cancelled(add), cancelled(write)") == (CANCELLED, CANCELLED)
    lab.links[0].heal()
    assert a("perform(s, there, rds.fetch_add(cookie, old, 0, flags=rds.NOTIFY_ME))") == SUCCESS
    assert b("s.receive().data, memory[:], pending(s)") == (b"", bytes(16), [])


@pytest.mark.long
@fault
@pytest.mark.parametrize("first", ["initiator", "owner"])
def test_processes_that_die_behind_a_dead_link_leave_no_page_pinned(lab, a, b, session, first):
    start_large(lab, a, b, flags=1)
    lab.links[0].silence()
    for program in (a, b) if first == "initiator" else (b, a):
        program.kill()
    for guest in lab.guests:
        wait_no_page_pinned(guest)


@pytest.mark.long
@two_guests
def test_an_operation_on_a_peer_that_has_restarted_is_dropped(lab, a, b, near, far):
    path, = connect(near, far).paths()
    start_large(lab, a, b, flags=1)
    path.disconnect()
    lab.links[0].heal()
    b.kill()
    far.service.unload()
    far.service.load()
    path.reconnect()
    assert a("notices(s, 1)") == [(7, DROPPED)]
    assert a("perform(s, there, rds.rdma_args(cookie, local, flags=rds.NOTIFY_ME))") == REFUSED
    wait_unpinned(a)


@pytest.mark.long
@two_guests
@pytest.mark.parametrize("silently", [False, True], ids=["announced", "silent"])
def test_the_first_operation_after_a_peers_restart_succeeds_with_a_new_cookie(
        lab, a, near, far, session, silently):
    if silently:
        lab.links[0].silence()
    far.service.unload()
    far.service.load()
    wait_until(lambda: not near.peer.connected, "the session to be down")
    owner = far.program()
    owner("s = opened(me, 4000)")
    offer(owner, a, size=8)
    a("""
        old = rds.Buffer(8)
        s.send(b'added', there, rds.fetch_add(cookie, old, 5, flags=rds.NOTIFY_ME))""")
    lab.links[0].heal()
    assert a("notices(s, 1)") == [(0, SUCCESS)]
    assert owner("s.receive().data, memory.word()") == (b"added", 5)
