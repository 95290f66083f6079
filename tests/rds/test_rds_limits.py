# SPDX-License-Identifier: GPL-2.0
"""What ordinary users, other namespaces and other hosts can and cannot do with RDS sockets."""

import pytest

from lab import ibtrs, rds, wait_until
from support.allocations import SlabFailure
from support.configs import fault
from support.refusals import assert_all_refused
from support.sockets import NOBODY, hosts_of

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
GROUPS = "/tmp/groups"


def load(lab, **parameters):
    rds.Service(lab.client).load(**parameters)
    return hosts_of(lab)


@fault
@pytest.mark.long
def test_an_idle_session_is_closed_and_the_next_goes_on_where_it_ended(lab):
    near, far = load(lab, idle_timeout_s=1)
    sender, receiver = near.program(), far.program()
    receiver("s = opened(me, 4000)")
    sender("s = opened(me, 4000)")
    for data in (b"first", b"second", b"third"):
        sender("s.send(data, (other, 4000))", data=data)
        assert receiver("s.receive().data") == data
        wait_until(lambda: not ibtrs.client_sessions(lab.client), "the session to be closed")


@pytest.mark.long
def test_a_session_that_is_given_a_path_later_stays_open(lab):
    near, far = load(lab, idle_timeout_s=2)
    near.program()("s = opened(me); ping(s, other)")
    near.add_path(lab.links[1])
    resets = near.counter("conn_reset")
    lab.client.run("sleep 6")  # the server waits twice as long
    assert (near.counter("conn_reset"), near.peer.connected) == (resets, True)


@fault
@pytest.mark.long
def test_a_peer_cannot_queue_past_its_cap_on_many_sockets(lab):
    near, far = load(lab, max_queued_per_peer=64)
    sender, receiver = near.program(), far.program()
    receiver("sockets = [opened(me, 5000 + port) for port in range(8)]; empty = opened(me, 4000)")
    queued = "len(empty.info(rds.INFO_RECV_MESSAGES))"
    sender("s = opened(me); ping(s, other)")
    lab.links[0].delay(400)  # so that all of them leave before any port is known to be congested
    sender.start("[s.send(b'%d' % n, (other, 5000 + n % 8)) for n in range(320)]")
    wait_until(lambda: receiver(queued) >= 32, "half of the cap")
    near.program()("s = opened(me); s.send(b'past', (other, 4000))")
    assert receiver("empty.receive().data") == b"past"
    assert receiver(queued) <= 64

    lab.links[0].heal()
    assert receiver("[int(sockets[n % 8].receive().data) for n in range(320)]") == [*range(320)]


def test_the_sessions_of_a_user_and_of_the_host_are_bounded(lab):
    near, _ = load(lab, max_peers=4, max_peers_per_user=2)
    user, root = near.program(), near.program()
    send = "[error_of(s.send, b'', (f'192.0.2.{host}', 9)) for host in hosts]"
    user("become(uid); s = opened(me)", uid=NOBODY)
    assert user(send, hosts=[10, 11, 10, 12]) == [None, None, None, "EDQUOT"]
    root("s = opened(me)")
    assert root(send, hosts=[12, 13, 14, 10]) == [None, None, "ENOSPC", None]
    assert "max_peers_per_user (2)" in lab.client.kernel_log()

    user("s.close(); s = opened(me)")
    root("s.close()")
    wait_until(lambda: not near.service.peers() and not ibtrs.client_sessions(lab.client),
               "the unreachable peers to be given up")
    user("ping(s, other)")


@pytest.mark.long
def test_users_gain_no_sessions_by_their_number_or_by_a_user_namespace(lab):
    near, _ = load(lab, max_peers=4, max_peers_per_user=2)
    send = "[error_of(s.send, b'', (f'192.0.2.{host}', 9)) for host in hosts]"
    user, inside, another, root = (near.program() for _ in range(4))
    user("become(uid); s = opened(me)", uid=NOBODY)
    assert user(send, hosts=[10, 11]) == [None, None]

    # A guest's programs run in a chroot, from which no user namespace can be made.
    inside("""
        root = os.open('/', os.O_RDONLY)
        rds.call('setns', os.open('/proc/self/ns/mnt', os.O_RDONLY), 0)
        become(uid)
        rds.call('unshare', flag)
        os.fchdir(root)
        os.chroot('.')""", uid=NOBODY, flag=CLONE_NEWUSER)
    lab.client.write(f"/proc/{inside('os.getpid()')}/uid_map", "5 100005 1")
    inside("os.setuid(5); s = opened(me)")
    assert inside(send, hosts=[12]) == ["EDQUOT"]

    another("become(1000); s = opened(me)")
    assert another(send, hosts=[12, 13]) == [None, "EDQUOT"]
    root("s = opened(me)")
    assert root(send, hosts=[13]) == [None]


@pytest.mark.long
@pytest.mark.runs_on("loopback-noipv6")
def test_ipv6_addresses_are_refused_on_a_host_without_ipv6(lab, a, near):
    assert a("[error_of(opened, *name) for name in names]",
             names=[("2001:db8::1",), ("fe80::1", 0, 1)]) == ["EADDRNOTAVAIL"] * 2
    assert a("error_of(opened('::1').send, b'', ('2001:db8::1', 9))") == "ENETUNREACH"
    near.service.write("add_path", f"local={near.address} peer=192.0.2.9 "
                                   "path=2001:db8::1,2001:db8::2")
    a("s.send(b'', ('192.0.2.9', 9))")
    wait_until(lambda: any("IPv6 is disabled" in path.read("detail")
                           for session in ibtrs.client_sessions(lab.client)
                           for path in session.paths()), "the path to be refused")


@fault
def test_nothing_crosses_a_network_namespace(a, near):
    inside = near.program()
    cookie = a("""
        memory = rds.Buffer(4096)
        t = opened('127.0.0.1', 4000)
        ping(s, other)
        t.get_mr(memory)""")
    inside("""
        rds.call('unshare', flag)
        assert os.system(f'ip link set lo up && ip address add {me}/32 dev lo') == 0
        t = opened('127.0.0.1', 4000)
        u = opened(me, 4000)
        u.send(b'inside', t.address)""", flag=CLONE_NEWNET)
    assert inside("t.receive().data, error_of(u.send, b'', (other, 4000))") == (
        b"inside", "ENETUNREACH")
    assert inside("""
        target = rds.Buffer(8)
        perform(t, t.address, rds.rdma_args(cookie, target, flags=rds.NOTIFY_ME))
        """, cookie=cookie) == 1
    assert inside("len(t.info(rds.INFO_SOCKETS)), t.info(rds.INFO_CONNECTIONS),"
                  " t.counters()['recv_ping']") == (2, [], 0)
    assert a("pending(t), pending(s), len(s.info(rds.INFO_SOCKETS))") == ([], [], 2)


@pytest.fixture
def kernel_mib(lab, a, b):
    """Gives each program a cgroup of its name, and in it a socket `s` with large buffers."""
    lab.client.run(f"""
        mkdir -p {GROUPS} && mount -t cgroup2 none {GROUPS}
        echo +memory >{GROUPS}/cgroup.subtree_control && mkdir {GROUPS}/a {GROUPS}/b""")
    lab.client.defer(f"rmdir {GROUPS}/a {GROUPS}/b && umount {GROUPS}")
    for program, group in ((a, "a"), (b, "b")):
        lab.client.write(f"{GROUPS}/{group}/cgroup.procs", program("os.getpid()"))
        program("s = opened(me, 4001, buffers=32 << 20)")

    def read(group):
        lines = lab.client.read(f"{GROUPS}/{group}/memory.stat").splitlines()
        return int(dict(map(str.split, lines))["kernel"]) >> 20
    return read


@pytest.mark.long
def test_queued_datagrams_are_charged_to_the_cgroup_that_holds_them(a, near, kernel_mib):
    a("ping(s, other)")
    path, = near.peer.session.paths()
    path.disconnect()
    a("for _ in range(16): s.send(bytes(1 << 20), (other, 4001))")
    wait_until(lambda: kernel_mib("a") >= 15, "the sender to be charged")
    path.reconnect()
    wait_until(lambda: kernel_mib("b") >= 15 and kernel_mib("a") <= 1, "the charge to move")


@pytest.mark.long
def test_a_receiver_whose_cgroup_is_full_congests_only_its_port(lab, a, b, near, kernel_mib):
    a("ping(s, other)")
    path, = near.peer.session.paths()
    path.disconnect()
    a("for number in range(120): s.send(numbered(number, 100000), (other, 4001))")
    lab.client.write(f"{GROUPS}/b/memory.max", 4 << 20)
    path.reconnect()
    wait_until(lambda: near.counter("cong_update_received"), "the port to be congested")
    assert kernel_mib("b") <= 4
    a("ping(opened(me), other)")
    lab.client.write(f"{GROUPS}/b/memory.max", "max")
    b("expect_numbered(s, 100000, 120)")


def test_the_allow_list_keeps_out_peers_in_both_directions(lab):
    near, far = load(lab, allow="203.0.113.0/24")
    a, b = near.program(), far.program()
    b("s = opened(me, 4000)")
    assert a("s = opened(me); error_of(s.send, b'', (other, 4000))") == "EACCES"

    # In one guest, this lets `near` send and has `far` turn it away.
    near.service.allow(far.address)
    a("s.send(b'knock', (other, 4000))")
    session = ibtrs.client_session(lab.client, f"rds-{near.address}-{far.address}")
    wait_until(lambda: session.paths() and "not allow" in session.paths()[0].read("detail"),
               "the path to be refused")
    assert b("pending(s)") == []
    near.service.allow("203.0.113.0/24")
    assert a("error_of(s.send, b'behind a queued one', (other, 4000))") == "EACCES"
    near.service.allow("192.0.2.0/24")
    assert b("s.receive().data") == b"knock"

    near.add_path(lab.links[1])
    further = session.path(lab.links[1])
    wait_until(lambda: "not allow" in further.read("detail"), "the further path to be refused")
    near.service.allow("203.0.113.0/24")
    wait_until(lambda: not ibtrs.server_sessions(lab.server), "the session to end")
    assert a("error_of(s.send, b'', (other, 4000))") == "EACCES"
    assert near.service.allowed() == "203.0.113.0/24"


@pytest.mark.long
def test_bad_settings_are_refused(lab, near):
    pair = f"local={near.address} peer={near.other}"
    path = f"path={lab.links[1].path}"
    near.add_path(lab.links[1])
    malformed = ["\n", pair, f"{pair} path=nowhere", f"{pair} {path} more=1",
                 *(f"local={near.address} peer={peer} {path}" for peer in (
                     near.address, "127.0.0.1", "::1", "2001:db8::1", "224.0.0.1", "0.0.0.0",
                     "gid:fe80::1", "192.0.2.8,192.0.2.9", "fe80::1"))]
    wait_until(lambda: near.peer.state == "idle")
    assert_all_refused(near.service, "add_path", {
        "EINVAL": malformed,
        "EEXIST": [f"{pair} {path}", f"{pair} path={near.other}",
                   f"{pair} path={lab.links[1].server.ipv4}"]})
    assert_all_refused(near.service, "remove_path", {
        "EINVAL": malformed[:3],
        "ENOENT": [f"{pair} path=192.0.2.9", f"local=192.0.2.8 peer=192.0.2.9 {path}"]})
    assert_all_refused(near.service.parameters, "allow", {"EINVAL": ["\n", "all", "10.0.0.0/33"]})

    for host in range(14):
        near.service.write("add_path", f" path=203.0.113.{host + 1}  {pair}\r\n")
    assert_all_refused(near.service, "add_path", {"ENOSPC": [f"{pair} path=203.0.113.99"]})
    assert near.peer.further_paths[:2] == [lab.links[1].path, "ip:203.0.113.1"]


@pytest.mark.long
@pytest.mark.runs_on("debug")
def test_a_receiver_without_memory_has_the_datagram_sent_again(lab, a, b, far):
    a("ping(s, other); s.set_send_buffer(1 << 20)")
    failure = SlabFailure(lab.server, "ibtrs_rds")
    client_path, = ibtrs.client_sessions(lab.client)[0].paths()
    client_path.disconnect()
    a("for number in range(30): s.send(numbered(number, 2000), there)")
    with failure.after(5 * 4096):
        client_path.reconnect()
        b("expect_numbered(s, 2000, 30)")
    assert (failure.happened, far.counter("recv_no_memory")) == (True, 1)
