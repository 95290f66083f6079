# SPDX-License-Identifier: GPL-2.0
"""What a client can make a server set aside, and what happens at each limit."""

import re

import pytest

from lab import disks, fio, wait_until
from lab.sysfs import Folder
from support import blockio
from support.blockio import MIB
from support.events import Trace
from support.paths import disconnect_all, reconnect_all, wait_live_paths
from support.refusals import assert_refused, errno_of
from support.symptoms import Containing, log_lines


def listener(lab):
    return Folder(lab.server, "/sys/kernel/ibtrs_core/server")


def assert_server_tells(lab, symptoms, cause, words):
    assert words in listener(lab).read("state")
    assert len(log_lines(lab.server, f"ibtrs_server: .*{words}")) == 1
    symptoms.uevents.expect(SUBSYSTEM="ibtrs_server", IBTRS_REASON=Containing(words))
    status, found, metrics = symptoms.reports()
    assert words in status and words in "".join(found)
    assert re.search(f'\nibtrs_server_refusals_total{{cause="{cause}"}} [1-9]', metrics)


@pytest.mark.long
@pytest.mark.parametrize("limit", ["address_limit", "memory_limit"])
def test_sessions_stay_within_the_budget_and_an_addresss_share(lab, limit, backing, symptoms,
                                                               request, rng):
    lab.server.modprobe("ibtrs_server", **{"address_limit_mb": 1024, f"{limit}_mb": 24})
    server, client = map(request.getfixturevalue, ("server", "client"))
    server.export("disk", backing, shared=True)

    def outcome(name, link):
        return errno_of(client, "map_device", f"session={name} export=disk path={link.path}")

    refusal = next(filter(None, (outcome(f"s{count}", lab.links[0]) for count in range(16))))
    assert refusal == "EDQUOT" and client.disks()
    assert 0 < int(listener(lab).read("memory_used")) <= 24 * MIB
    assert_server_tells(lab, symptoms, limit, f"{limit}_mb")
    assert outcome("other", lab.links[1]) == (None if limit == "address_limit" else "EDQUOT")

    for disk in client.disks():
        blockio.assert_works(disk, rng)
        disk.unmap()
    wait_until(lambda: listener(lab).read("memory_used") == "0", "all of it to be given back")


@pytest.mark.long
def test_newcomers_cannot_keep_a_session_from_reconnecting(lab, backing, request, rng):
    lab.server.modprobe("ibtrs_server", memory_limit_mb=64, address_limit_mb=1024)
    server, client = map(request.getfixturevalue, ("server", "client"))
    server.export("disk", backing, shared=True)
    disk = client.map("disk", lab.links)
    disk.session.wait_connected()
    disconnect_all(disk.session)
    wait_live_paths(server, 0)
    words = f"export=disk path={lab.links[0].path}"
    assert any(errno_of(client, "map_device", f"session=s{count} {words}") for count in range(64))

    reconnect_all(disk.session)
    disk.session.wait_connected(timeout=20)
    blockio.assert_works(disk, rng)


@pytest.mark.long
def test_a_host_that_no_export_allows_is_told_so_and_gets_no_session(lab, server, client, backing,
                                                                     symptoms):
    server.export("disk", backing, allow="203.0.113.0/24")
    words = f"no export allows {lab.links[0].client.ipv4}".replace("allows ", "allows ip:")
    assert words in assert_refused(
        client, "map_device", f"session=lab export=disk path={lab.links[0].path}", "EACCES",
        "ibnbd_client")
    assert not server.sessions()
    assert_server_tells(lab, symptoms, "not_allowed", words)


@pytest.mark.long
def test_io_that_waits_for_a_tag_leaves_from_its_own_cpu(lab, request):
    lab.server.modprobe("ibtrs_server", queue_depth=8)
    attach = request.getfixturevalue("attach")
    first, second = (attach(disks.null_blk(lab.server), name) for name in "ab")
    trace = Trace(lab.client, "ibtrs_client/ibtrs_clt_submit")
    jobs = [fio.Fio(lab.client, disk.device, rw="randread", bs=size, iodepth=32, number_ios=300,
                    cpus_allowed=cpu) for cpu, disk, size in ((0, first, 512), (1, second, 1024))]
    for job in jobs:
        job.wait()
    for cpu, size in enumerate((512, 1024)):
        lines = [line for line in trace.lines("ibtrs_clt_submit") if f" size={size} " in line]
        assert len(lines) >= 300
        assert sum(f"[{cpu:03}]" not in line for line in lines) < len(lines) // 10
