# SPDX-License-Identifier: GPL-2.0
"""Trouble with one export, or one CPU, stays where it is."""

import pytest

from lab import disks, fio, ibnbd, wait_until
from support import allocations, blockio, special_disks
from support.blockio import KIB, MIB
from support.configs import fault
from support.paths import disconnect_all, reconnect_all, wait_live_paths
from support.refusals import assert_refused

LOOP_CHANGE_FD = 0x4c06
SCSI_DELAY_JIFFIES = f"{disks.SCSI_DEBUG}/delay"


@pytest.mark.long
def test_a_disk_whose_queue_is_full_holds_up_no_other(lab, attach, backing, rng):
    stuck = disks.scsi_debug(lab.server, 16, max_queue=1, host_max_queue=1)
    lab.server.write(f"/sys/block/{stuck.removeprefix('/dev/')}/queue/scheduler", "none")
    healthy, slow = attach(backing, links=lab.links[:1]), attach(stuck, "slow")
    path, = healthy.session.paths()
    lab.server.write(SCSI_DELAY_JIFFIES, 1500)

    writes = [blockio.start_write(lab.client, slow.device, offset, bytes(4 * KIB), cpu=0)
              for offset in (256 * KIB, 512 * KIB)]
    wait_until(lambda: path.rdma().in_flight == 2, "both writes to leave")
    blockio.write(lab.client, healthy.device, 0, rng.randbytes(4 * KIB), cpu=0)
    assert path.rdma().in_flight == 2
    for write in writes:
        write.wait()
    lab.server.write(SCSI_DELAY_JIFFIES, 0)


@pytest.mark.long
def test_a_device_has_512_requests_in_flight_with_the_defaults(lab, attach):
    stallable = special_disks.stallable(lab.server)
    disk = attach(stallable.device, links=lab.links[:1])
    path, = disk.session.paths()
    stallable.suspend()
    reads = fio.Fio(lab.client, disk.device, rw="randread", bs="512", iodepth=512, number_ios=512,
                    cpus_allowed=0)
    wait_until(lambda: path.rdma().in_flight == 512, "all to leave", timeout=lab.client.timeout)
    stallable.resume()
    assert reads.wait().reads == 512


@pytest.mark.long
@pytest.mark.runs_on("debug")
def test_with_no_free_memory_only_four_stalled_sessions_hold_up_another(lab, client, rng):
    lab.server.modprobe("ibtrs_server", pool_limit_mb=0)
    server = ibnbd.Server(lab.server)
    server.load()
    backings = [special_disks.stallable(lab.server) for _ in range(5)]
    for number, backing in enumerate(backings):
        server.export(f"disk{number}", backing.device)
    healthy, *stalled = (client.map(f"disk{number}", lab.links[:1], session=f"session{number}")
                         for number in range(5))
    shortage = allocations.PageShortage(lab.server, "ibtrs_server")

    for disk, backing in zip(stalled, backings[1:]):
        blockio.assert_works(healthy, rng)
        backing.suspend()
        fio.Fio(lab.client, disk.device, rw="read", bs=MIB, size=MIB)
        wait_until(lambda: disk.session.paths()[0].rdma().in_flight, "the read to leave",
                   timeout=lab.client.timeout)
    write = blockio.start_write(lab.client, healthy.device, 0, rng.randbytes(4 * KIB))
    wait_until(lambda: healthy.session.paths()[0].rdma().in_flight, "the write to leave")
    goal = shortage.failures + 50
    wait_until(lambda: shortage.failures >= goal, "the server to keep trying")
    assert write.running
    shortage.end()
    write.wait()


@fault
def test_narrowing_one_export_while_the_client_is_away_leaves_it_the_others(lab, server, attach,
                                                                            rng):
    lost, kept = (attach(disks.ram_disk(lab.server), name) for name in ("lost", "kept"))
    disconnect_all(kept.session)
    wait_live_paths(server, 0)
    session, = server.sessions()
    server.exports()[1].write("allow", "203.0.113.0/24")

    reconnect_all(kept.session)
    blockio.assert_works(kept, rng)
    assert "not allowed" in lost.wait_state("waiting: ")
    assert server.sessions() == [session]


@fault
def test_a_cpu_can_go_offline_while_its_io_waits_for_a_path(lab, disk, backing, rng):
    disconnect_all(disk.session)
    data = rng.randbytes(4 * KIB)
    write = blockio.start_write(lab.client, disk.device, 0, data, cpu=1)
    wait_until(lambda: disks.in_flight(lab.client, disk.device)[1] == 1, "the write to wait")
    lab.client.write("/sys/devices/system/cpu/cpu1/online", 0, timeout=40)
    reconnect_all(disk.session)
    write.wait()
    blockio.assert_holds(lab.server, backing, 0, data)


def test_a_refused_map_leaves_its_session_as_it_was(lab, client, attach, backing):
    session = attach(backing, links=lab.links[:1]).session
    assert_refused(client, "map_device",
                   f"session=lab export=missing tos=32 path={lab.links[1].path}", "ENOENT",
                   "ibnbd_client")
    assert (session.read("tos"), len(session.paths())) == ("0", 1)


def test_what_the_server_had_cached_is_written_before_a_client_comes(lab, attach, backing, rng):
    data = rng.randbytes(4 * KIB)
    with blockio.held_open(lab.server, backing):  # or the writer's close would write it back
        blockio.write(lab.server, backing, 0, data, flags="noatime")
        blockio.assert_holds(lab.client, attach(backing).device, 0, data)


@pytest.mark.long
def test_another_medium_under_an_export_fails_the_device(lab, server, client):
    device = lab.server.run("modprobe loop; truncate -s 1M /tmp/first /tmp/second; "
                            "losetup --find --show --read-only /tmp/first")
    lab.server.defer(f"losetup -d {device}")
    server.export("disk", device, access="ro")
    disk = client.map("disk", lab.links, access="ro")
    lab.server.start_python(f"""
        import fcntl, os
        fcntl.ioctl(os.open("{device}", 0), {LOOP_CHANGE_FD}, os.open("/tmp/second", 0))""").wait()
    with blockio.io_error():
        blockio.read(lab.client, disk.device, 0, 512)
    disk.wait_state("failed: ")
