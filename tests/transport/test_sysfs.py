# SPDX-License-Identifier: GPL-2.0
"""The transport's session and path files: their formats, ranges and effects."""

import re

from lab import wait_until
from support.configs import each_kernel_in_full
from support.paths import disconnect_all, wait_live_paths
from support.refusals import assert_all_refused, errno_of
from support.special_disks import TwoSpeedDisk
from support.traffic import verified_io

NOT_A_NUMBER = ["\n", "many", "1x", "1 2"]
NOT_ONE = ["\n", "0", "2", "now"]
POLICIES = {"round-robin (RR: 0)": ["round-robin", "RR", "rr", "0"],
            "min-inflight (MI: 1)": ["min-inflight", "MI", "mi", " 1\r\n"],
            "min-latency (ML: 2)": ["\tmin-latency \r\n", "ML", "ml", "2"]}


def contents(folder, files):
    return {file: folder.read(file) for file in files}


@each_kernel_in_full
def test_a_new_session_shows_its_defaults(lab, disk):
    session = disk.session
    expected = {"max_reconnect_attempts": "-1", "mp_policy": "min-latency (ML: 2)",
                "reconnect_delay_ms": "2000", "heartbeat_ms": "200", "path_timeout_ms": "1000",
                "tos": "0", "state": "connected", "protocol": "native", "port": "1234",
                "peer_hostname": lab.server.name, "user_queue_depth": session.read("queue_depth")}
    assert contents(session, expected) == expected
    assert session.read("add_path").startswith("Usage")
    assert session.read("reconnect").startswith("Usage")

    for link in lab.links:
        path = session.path(link)
        expected = {"state": "connected", "spec": link.path, "hca_port": "1",
                    "src_addr": f"ip:{link.client.ipv4}", "dst_addr": f"ip:{link.server.ipv4}",
                    "hca_name": link.client.rdma_device,
                    **{file: f"Usage: echo 1 > {file}"
                       for file in ("disconnect", "reconnect", "remove_path")}}
        assert contents(path, expected) == expected
        assert (path.name, path.phase) == (f"ip:{link.server.ipv4}", "connected")
        wait_until(lambda: int(path.read("rtt_us")) > 0, "a round trip to be timed")


@each_kernel_in_full
def test_the_server_shows_the_session_and_its_paths(lab, server, disk):
    wait_live_paths(server, 2)
    session, = server.sessions()
    assert re.fullmatch(r"lab@[0-9a-f]{8}", session.name)
    expected = {"name": "lab", "protocol": "native", "peer_hostname": lab.client.name,
                "state": "connected", "queue_depth": disk.session.read("queue_depth")}
    assert contents(session, expected) == expected

    for link in lab.links:
        path = session.path(link)
        assert path.name == link.path.replace(",", "@")
        expected = {"state": "connected", "hca_name": link.server.rdma_device, "hca_port": "1",
                    "src_addr": f"ip:{link.client.ipv4}", "dst_addr": f"ip:{link.server.ipv4}"}
        assert contents(path, expected) == expected


def test_only_root_may_write_and_only_where_it_means_something(lab, disk):
    found = lab.client.run("find /sys/kernel/ib{trs,nbd}_* /sys/block/ibnbd0/ibnbd -type f "
                           r"-printf '%m %f\n'").splitlines()
    modes = {tuple(line.split()) for line in found}
    assert [entry for entry in modes if int(entry[0], 8) & 0o022] == []
    writable = {name for mode, name in modes if int(mode, 8) & 0o200}
    assert not writable & {"state", "detail", "protocol", "queue_depth", "max_io_size", "name",
                           "peer_hostname", "src_addr", "dst_addr", "hca_name", "hca_port",
                           "rtt_us", "device", "size", "wwid", "sessions"}


def test_numbers_are_held_to_their_ranges(disk):
    session = disk.session
    disconnect_all(session)  # the shortest timers would fail a path, which logs
    ranges = {"max_reconnect_attempts": (-1, 9999), "reconnect_delay_ms": (100, 600000),
              "tos": (0, 255), "user_queue_depth": (1, int(session.read("queue_depth"))),
              "heartbeat_ms": (10, 60000), "path_timeout_ms": (50, 600000)}
    session.write("path_timeout_ms", 600000)
    for file, (least, most) in ranges.items():
        for value in (f" {most} \r\n", f"{least}\n"):
            session.write(file, value)
            assert session.read(file) == value.strip()
        assert_all_refused(session, file,
                           {"ERANGE": [least - 1, most + 1, 1 << 32], "EINVAL": NOT_A_NUMBER})


def test_the_timeout_stays_at_least_twice_the_heartbeat(disk):
    assert_all_refused(disk.session, "path_timeout_ms", {"ERANGE": [399]})
    assert_all_refused(disk.session, "heartbeat_ms", {"ERANGE": [501]})
    disk.session.write("heartbeat_ms", 500)


def test_a_policy_has_three_spellings(disk):
    for spellings in zip(*POLICIES.values()):
        for shown, spelling in zip(POLICIES, spellings):
            disk.session.write("mp_policy", spelling)
            assert disk.session.read("mp_policy") == shown
    assert_all_refused(disk.session, "mp_policy", {"EINVAL": ["\n", "fastest", "round", "rr mi"]})
    assert errno_of(disk.session, "mp_policy", 3) in ("EINVAL", "ERANGE")


def test_actions_take_only_a_one(lab, server, disk):
    wait_live_paths(server, 2)
    path, far_end = disk.session.path(lab.links[0]), server.sessions()[0].path(lab.links[0])
    for folder, file in ((disk.session, "reconnect"), (path, "disconnect"), (path, "reconnect"),
                         (path, "remove_path"), (path, "stats/reset_all"), (far_end, "disconnect")):
        assert_all_refused(folder, file, {"EINVAL": NOT_ONE})


def test_add_path_refuses_duplicates_and_nonsense(lab, disk):
    link = lab.links[0]
    assert_all_refused(disk.session, "add_path", {
        "EEXIST": [link.path, f" {link.client.ipv4}@{link.server.ipv4}\r\n"],
        "EINVAL": ["\n", "ip:", "ip:192.0.2.256", "gid:fe80", "udp:192.0.2.1", "tcp:gid:fe80::1",
                   ",", "x" * 4000, f"{link.path},ip:192.0.2.3",
                   f"ip:{link.client.ipv4},ip:{link.server.ipv6}"]})


def test_a_session_takes_16_paths(disk):
    for host in range(100, 114):
        disk.session.add_path(f"ip:192.0.2.{host}")
    assert errno_of(disk.session, "add_path", "ip:192.0.2.114") == "ENOSPC"
    assert len(disk.session.paths()) == 16
    assert disk.session.state == "degraded"


def test_a_further_path_to_one_destination_is_named_for_both_ends(lab, attach, backing):
    link = lab.links[0]
    address = f"192.0.2.3/24 dev {link.client.interface}"
    lab.client.run(f"ip address add {address}")
    lab.client.defer(f"ip address del {address}")
    session = attach(backing, links=[link]).session
    session.add_path(f"ip:192.0.2.3,ip:{link.server.ipv4}")
    first, further = session.paths()
    assert (first.name, further.name) == ("ip:192.0.2.1", "ip:192.0.2.3@ip:192.0.2.1")
    first.remove()
    assert session.paths() == [further]


def test_a_disconnected_path_stays_down_until_told(lab, server, disk):
    session = disk.session
    session.write("reconnect_delay_ms", 100)
    stays, other = session.paths()
    stays.write("disconnect", " 1\r\n")
    assert (stays.read("state"), stays.phase, session.state) == (
        "disconnected", "disconnected", "degraded")
    wait_live_paths(server, 1)

    # The other path's whole recovery is time in which this one could have come back.
    before = other.reconnects().succeeded
    server.sessions()[0].path(lab.links[1]).disconnect()
    wait_until(lambda: other.reconnects().succeeded > before, "the other path to recover")
    assert stays.phase == "disconnected"

    other.disconnect()
    assert (session.state, disk.wait_state("waiting")) == ("disconnected", "waiting")
    session.write("reconnect", 1)
    wait_until(lambda: session.state == "connected", "both paths")
    disk.wait_state("running")


def test_the_last_path_can_be_removed_and_io_waits_for_another(lab, disk, seed):
    io = verified_io(lab.client, disk.device, seed)
    for path in disk.session.paths():
        path.remove()
    assert (disk.session.paths(), disk.session.state) == ([], "disconnected")
    disk.session.add_path(f" {lab.links[1].path}\r\n")
    io.finish()


def test_a_paths_state_wakes_a_poller(lab, disk):
    path = disk.session.paths()[0]
    job = lab.client.start_python("""
        import select, sys
        state = open(sys.argv[1], "rb", buffering=0)
        while True:
            state.seek(0)
            print(state.read().decode(), end="")
            select.select([], [], [state])""", f"{path.folder}/state")
    wait_until(lambda: job.stdout.split() == ["connected"], "the poller")
    path.disconnect()
    wait_until(lambda: job.stdout.split()[-1] == "disconnected", "the poller to wake")
    path.reconnect()
    wait_until(lambda: job.stdout.split()[-1] == "connected", "the poller to wake again")


def test_a_path_gives_up_after_its_attempts_and_says_why(lab, disk):
    link = lab.links[0]
    path = disk.session.path(link)
    disk.session.write("max_reconnect_attempts", 2)
    link.server.delete_rdma_device()
    wait_until(lambda: path.phase == "disconnected", "the path to give up")
    assert path.reconnects() == (0, 2)
    assert re.fullmatch(r"disconnected: \w.*", path.read("detail"))

    link.server.add_rdma_device()
    path.reconnect()
    path.wait_connected()


def test_user_queue_depth_caps_the_requests_in_flight(lab, attach, seed):
    slow = TwoSpeedDisk(lab.server, 50)
    disk = attach(slow.device, links=lab.links[:1])
    disk.session.write("user_queue_depth", 2)
    io = verified_io(lab.client, disk.device, seed, sizes=[4096])
    assert max(slow.held for _ in range(100)) <= 2

    disk.session.write("user_queue_depth", 8)
    wait_until(lambda: slow.held > 2, "a deeper queue")
    io.finish()
