# SPDX-License-Identifier: GPL-2.0
"""RDS sockets while links are cut, sessions end and hosts restart."""

from contextlib import suppress

import pytest

from lab import ibtrs, wait_until
from support.configs import fault
from support.paths import LONG_TIMEOUT_MS, busiest_link, disconnect_all, reconnect_all
from support.sockets import Exchange, connect, hosts_of

pytestmark = [pytest.mark.parallel, pytest.mark.adapters, pytest.mark.tcp]

two_hosts = pytest.mark.runs_on("pair", full=["6.1-siw-pair", "newest-pair", "debug-pair"])


def messages_sent(path):
    return path.numbers("stats/user_ib_msgs")[2]


def only_session(lab):
    """The client's end, once there is one session and it carries datagrams."""
    def settled():
        clients = [each for guest in lab.guests for each in ibtrs.client_sessions(guest)]
        servers = [each for guest in lab.guests for each in ibtrs.server_sessions(guest)]
        return (len(clients), len(servers)) == (1, 1) and clients[0]

    return wait_until(settled, "one session to be left")


@fault
def test_datagrams_arrive_once_and_in_order_while_links_are_cut(lab, hosts, seed, full):
    session = connect(*hosts, lab.links[1:])
    exchange = Exchange(hosts, seed, sockets=16 if full and not lab.config.debug else 4)
    # One-way cuts leave what was delivered unacknowledged, so that it is sent again.
    for end in ("server", "client") * (2 if full else 1):
        link = busiest_link(session, lab.links, messages_sent)
        getattr(link, end).silence()
        session.path(link).wait_disconnected()
        exchange.advance_past_backlog(hosts)
        link.heal()
        session.wait_connected()
    disconnect_all(session)
    reconnect_all(session)
    exchange.finish()
    assert [host.counter("protocol_errors") for host in hosts] == [0, 0]


@pytest.mark.long
@fault
def test_datagrams_outlive_their_session(lab, seed):
    for guest in lab.guests:
        guest.modprobe("ibtrs_server", lease_s=1)
    hosts = hosts_of(lab)
    for host in hosts:
        host.service.load()
    connect(*hosts)
    exchange = Exchange(hosts, seed)
    for end in (lab.links[0].server, lab.links[0].client):
        session = only_session(lab)
        resets = hosts[0].counter("conn_reset")
        end.silence()
        disconnect_all(session)
        for served in ibtrs.server_sessions(end.guest):
            for path in served.paths():
                with suppress(FileNotFoundError):  # the client's own disconnect has got through
                    path.disconnect()
        wait_until(lambda: hosts[1].counter("conn_reset") > resets, "the lease to run out")
        end.heal()
        exchange.advance_past_backlog(hosts)
    exchange.finish()
    assert hosts[0].counter("send_again") > 0
    assert hosts[0].counter("send_drop_in_doubt") == 0


@fault
def test_ends_that_connect_at_once_keep_one_session(lab, a, b, near, far):
    lab.links[0].delay(300)
    for program in (a, b):
        program.start("for number in range(20): s.send(numbered(number, 100), there)")
    for program in (a, b):
        program.result()
    for program in (a, b):
        program("expect_numbered(s, 100, 20); until(lambda: not unacknowledged(s))")
    assert only_session(lab).name == f"rds-{far.address}-{near.address}"
    assert near.counter("connect_races") > 0
    assert a("pending(s)") == b("pending(s)") == []


@pytest.mark.long
@fault
def test_the_end_that_is_given_further_paths_becomes_the_client(lab, hosts, near, far, seed):
    connect(near, far)
    exchange = Exchange(hosts, seed)
    far.add_path(lab.links[1])
    wait_until(lambda: far.peer.role == "client" and far.peer.connected, "the roles to change")
    session = only_session(lab)
    session.wait_connected()
    assert len(session.paths()) == 2
    exchange.advance_past_backlog(hosts)

    # The end with the lower address would win a tie.
    far.remove_path(lab.links[1])
    exchange.advance_past_backlog(hosts)
    near.add_path(lab.links[1])
    wait_until(lambda: near.peer.role == "client" and near.peer.connected, "them to change back")
    assert len(only_session(lab).paths()) == 2
    exchange.finish()


@pytest.mark.long
@fault
def test_a_session_starts_without_its_first_path_only_if_both_ends_know_another(lab, a, b, near,
                                                                                far):
    lab.links[0].silence()
    near.add_path(lab.links[1])
    a("s.send(b'around', there)")
    wait_until(lambda: "no path from the address that it claims" in far.guest.kernel_log(),
               "the session to be refused")
    assert b("pending(s)") == []
    far.add_path(lab.links[1])
    assert b("s.receive().data") == b"around"


@pytest.mark.long
@two_hosts
@pytest.mark.parametrize("role", ["server", "client"])
def test_delivery_resumes_after_a_peer_has_rebooted(lab, hosts, near, far, seed, role):
    """The survivor only sends, so it has to find the new host by itself."""
    connect(*((near, far) if role == "server" else (far, near)))
    survivor, _ = Exchange(hosts, seed).streams
    lab.reboot(far.guest)
    far.service.load()
    reader = far.program()
    assert reader("opened(me, 4000).receive().source") == (near.address, 4000)
    assert "the peer has restarted" in near.guest.kernel_log()
    reader.kill()

    newcomer = far.exchange(seed)
    newcomer.advance()
    survivor.advance()
    only_session(lab)


@pytest.mark.long
@two_hosts
def test_what_a_restarted_peer_may_have_had_is_not_sent_again(lab, a, b, near, far):
    end = lab.links[0].server
    # On RoCE, a heartbeat that the adapter does not acknowledge would hold the datagram back.
    shape = end.spare_acknowledgments() if lab.config.driver == "rxe" else end.shape
    session = connect(near, far)
    session.write("path_timeout_ms", LONG_TIMEOUT_MS)
    path, = session.paths()
    shape("loss 100%")
    a("s.send(b'in doubt', there)")
    path.disconnect()
    a("s.send(b'never sent', there)")
    b.kill()
    far.service.unload()
    far.service.load()
    reader = far.program()
    reader("s = opened(me, 4000)")
    shape("loss 0%")
    path.reconnect()
    assert reader("s.receive().data, pending(s)") == (b"never sent", [])
    assert near.counter("send_drop_in_doubt") == 1


@fault
@pytest.mark.parametrize("silent", [False, pytest.param(True, marks=pytest.mark.long)],
                         ids=["healthy", "silent"])
def test_close_and_unload_with_datagrams_in_flight(lab, hosts, near, seed, silent):
    connect(*hosts, lab.links[1:])
    exchange = Exchange(hosts, seed)
    assert "in use" in lab.client.attempt("rmmod ibtrs_rds").stderr
    for link in lab.links if silent else []:
        link.silence()
    for stream in exchange.streams:
        stream.job.signal(9)
    near.service.unload()
    assert ibtrs.client_sessions(lab.client) == ibtrs.server_sessions(lab.client) == []


@pytest.mark.long
@fault
@pytest.mark.needs_rdma
def test_datagrams_survive_the_removal_of_an_rdma_device(lab, hosts, seed):
    connect(*hosts)
    exchange = Exchange(hosts, seed)
    for end in lab.links[0].ends:
        end.delete_rdma_device()
        end.add_rdma_device()
        exchange.advance_past_backlog(hosts)
    exchange.finish()
