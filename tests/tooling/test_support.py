# SPDX-License-Identifier: GPL-2.0
"""The instruments of the other tests, tried on local disks: each must notice what it is for."""

import errno

import pytest

from lab import disks
from support import allocations, blockio, special_disks
from support.blockio import KIB, MIB
from support.events import Trace, Uevents
from support.special_disks import Logged, TwoSpeedDisk, WriteLog
from support.traffic import verified_io


def test_verified_io_notices_lost_writes(lab, backing, seed):
    guest = lab.server
    disk = disks.device_mapper(guest, f"0 16384 linear {backing} 0")
    io = verified_io(guest, disk.device, seed)
    disk.reload(f"0 16384 flakey {backing} 0 0 3600 1 drop_writes")
    assert "wrong data" in io.failure()


@pytest.mark.long
def test_verified_io_passes_on_a_sound_disk_and_notices_errors(lab, backing, seed):
    verified_io(lab.server, backing, seed).finish()
    disk = disks.device_mapper(lab.server, f"0 16384 linear {backing} 0")
    io = verified_io(lab.server, disk.device, seed)
    disk.reload("0 16384 error")
    assert "Input/output error" in io.failure()


@pytest.mark.long
def test_the_two_speed_disk_lets_a_write_be_overtaken(lab, rng):
    guest, disk = lab.server, TwoSpeedDisk(lab.server, 3000)
    early, late = rng.randbytes(4 * KIB), rng.randbytes(4 * KIB)
    job = blockio.start_write(guest, disk.device, disk.SLOW, early)
    disk.wait_holding()
    blockio.write(guest, disk.device, disk.FAST, late)
    job.wait()
    disk.wait_idle()
    assert disk.bytes_written == 8 * KIB
    blockio.assert_holds(guest, disk.below, 0, early)


@pytest.mark.long
def test_the_write_log_tells_durable_writes_from_cached_ones(lab):
    guest, log = lab.server, WriteLog(lab.server)
    blockio.write(guest, log.device, MIB, bytes(4 * KIB))
    assert log.entries() == []
    blockio.flush(guest, log.device)
    assert log.entries() == [Logged(set(), MIB, 4 * KIB), Logged({"flush"}, 0, 0)]
    blockio.write(guest, log.device, 2 * MIB, bytes(8 * KIB), flags="direct,dsync")
    assert Logged({"fua"}, 2 * MIB, 8 * KIB) in log.entries()


@pytest.mark.long
def test_uevents_and_tracepoints_are_heard(lab):
    uevents, trace = Uevents(lab.server), Trace(lab.server, "block")
    device = special_disks.stallable(lab.server).device
    uevents.expect(ACTION="add", SUBSYSTEM="block", DEVNAME=device.removeprefix("/dev/"))
    blockio.read(lab.server, device, 0, 512)
    trace.expect("block_bio_queue")


@pytest.mark.long
def test_packets_are_counted_by_traffic_class(lab):
    link = lab.links[0]
    marked = link.client.count_dscp(104)
    lab.client.start_python("""
        import _socket, sys
        sender = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
        for tos in (0, 104, 32, 106):
            sender.setsockopt(_socket.IPPROTO_IP, _socket.IP_TOS, tos)
            sender.sendto(b"", (sys.argv[1], 9))""", link.server.ipv4).wait()
    assert marked() == 2


@pytest.mark.runs_on(full=["debug"])
def test_allocations_can_be_made_to_fail(lab):
    guest = lab.server
    allocations.allow_failures(guest)
    alias = "/sys/class/net/lo/ifalias"
    error, total = guest.write_short_of_memory(alias, "name", allocations.PLENTY)
    assert error == 0 and total > 0
    assert guest.write_short_of_memory(alias, "name", 1) == (errno.ENOMEM, 1)

    disks.null_blk(guest)
    failure = allocations.SlabFailure(guest, "null_blk")
    assert failure.bytes_allocated_by(lambda: guest.read("/proc/meminfo")) == 0
    assert failure.bytes_allocated_by(lambda: disks.null_blk(guest)) > 0
    with failure.after(1):
        assert "allocate memory" in guest.attempt(f"mkdir {disks.CONFIGFS}/nullb/short").stderr
    assert failure.happened
