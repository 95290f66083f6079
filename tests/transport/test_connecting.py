# SPDX-License-Identifier: GPL-2.0
"""What a connection asks of the host and the network: its class, timeout, partition and address."""

import re

import pytest

from lab import disks, rds, wait_until
from support import blockio
from support.configs import NEWEST, both_drivers, each_kernel_in_full
from support.events import Trace
from support.refusals import assert_all_refused
from support.sockets import hosts_of

LOSSLESS, ANOTHER_CLASS = 104, 32
on_roce = pytest.mark.runs_on("6.12", full=["6.1", NEWEST])


def set_default_tos(end, tos):
    disks.mount_configfs(end.guest)
    folder = f"{disks.CONFIGFS}/rdma_cm/{end.rdma_device}"
    end.guest.run(f"mkdir {folder}; echo {tos} >{folder}/ports/1/default_roce_tos; rmdir {folder}")


@on_roce
@pytest.mark.parametrize("default, options", [(LOSSLESS, {}), (ANOTHER_CLASS, {"tos": LOSSLESS})],
                         ids=["the-hosts", "the-sessions"])
def test_both_ends_send_in_the_traffic_class(lab, client, export, default, options):
    link = lab.links[0]
    counters = [end.count_dscp(LOSSLESS) for end in link.ends]
    set_default_tos(link.client, default)
    disk = client.map("disk", [link], **options)
    blockio.repeat(lab.client, disk.device, "write", 20, 4096)
    assert min(marked() for marked in counters) >= 20


@on_roce
@pytest.mark.parametrize("default, options", [(LOSSLESS, {}), (ANOTHER_CLASS, {"tos": LOSSLESS})],
                         ids=["the-hosts", "the-modules"])
def test_rds_sends_in_the_traffic_class(lab, default, options):
    link = lab.links[0]
    counters = [end.count_dscp(LOSSLESS) for end in link.ends]
    set_default_tos(link.client, default)
    rds.Service(lab.client).load(**options)
    hosts_of(lab)[0].program()("s = opened(me)\nfor _ in range(20): ping(s, other)")
    assert min(marked() for marked in counters) >= 20


@on_roce
def test_a_lost_packet_is_sent_again_within_the_paths_timeout(lab, disk):
    link = lab.links[0]
    path = disk.session.path(link)
    disk.session.write("heartbeat_ms", 225)  # each one restarts rxe's timer
    disk.session.write("path_timeout_ms", 450)
    path.reconnect()
    path.wait_connected()

    def timeouts():
        return int(lab.client.read(f"/sys/class/infiniband/{link.client.rdma_device}/ports/1/"
                                   "hw_counters/completer_retry_err"))

    before = timeouts()
    link.silence()
    path.wait_disconnected()
    assert timeouts() > before


def test_a_gid_path_looks_for_its_own_partition(lab, disk):
    """No soft device has partitions, so this sees only what the connection manager is asked."""
    gid = "gid:fe80:0000:0000:0000:0000:0000:0000:0001"
    trace = Trace(lab.client)
    trace.probe("pkey", "ib_find_cached_pkey pkey=$arg3:x16")
    for given, name, pkey in (("", "", "ffff"), ("%0x12", "%8012", "8012")):
        trace.forget()
        disk.session.add_path(f"gid:fe80::1{given}")
        path, = (path for path in disk.session.paths() if path.name == gid + name)
        wait_until(lambda: ": " in path.read("detail"), "an attempt")
        path.remove()
        assert {line[-4:] for line in trace.lines("pkey") if "ibtrs_connect" in line} == {pkey}

    disk.session.add_path("gid:fe80::1%8012")
    assert_all_refused(disk.session, "add_path", {
        "EEXIST": ["gid:fe80::1%12"],
        "EINVAL": [*(f"gid:fe80::1%{pkey}" for pkey in ("", "0", "8000", "10000", "ib0")),
                   "gid:fe80::2%1,gid:fe80::1%2"]})


@each_kernel_in_full
def test_reconnecting_makes_no_thread(lab, disk):
    """That may wait for writeback, which may be waiting for the path."""
    path = disk.session.path(lab.links[0])
    trace = Trace(lab.client, "task")
    path.reconnect()
    path.wait_connected()
    lab.client.run("true")
    named = re.findall(r"(?: |new)comm=(\S+)",
                       " ".join(trace.lines("task_newtask") + trace.lines("task_rename")))
    assert "bash" in named and "ibtrs_connect" not in named


@both_drivers
def test_the_server_follows_its_ipv6_addresses(lab, client, export, rng):
    link = lab.links[0]
    added = f"{link.server.ipv6}00"
    server, client_end = link.server.interface, link.client.interface
    lab.server.run(f"""
        ip address add {added}/64 dev {server} nodad
        ip neigh add {added} lladdr {link.server.mac} dev {client_end}
        ip route add {added} dev {client_end} src {link.client.ipv6} table 10""")
    lab.server.defer(f"ip route del {added} table 10; ip neigh del {added} dev {client_end}")

    def listens_on(device):
        ids = re.sub(r"[][]", "", lab.server.run("rdma resource show cm_id"))
        return re.findall(rf"link (\w+)/.* LISTEN .* {added}:1234 ", ids) == device

    wait_until(lambda: listens_on([link.server.rdma_device]), "a listener on the new address")
    disk = client.map("disk", [f"{link.client.ipv6},{added}"])
    blockio.assert_works(disk, rng)
    disk.unmap()
    other = lab.links[1].server
    lab.server.run(f"ip address add {added}/64 dev {other.interface} nodad; "
                   f"ip address del {added}/64 dev {server}")
    wait_until(lambda: listens_on([other.rdma_device]), "the listener to move")
    lab.server.run(f"ip address del {added}/64 dev {other.interface}")
    wait_until(lambda: listens_on([]), "the address to be given up")
