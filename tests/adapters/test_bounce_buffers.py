# SPDX-License-Identifier: GPL-2.0
"""Hosts whose adapters see only copies of memory, as in a confidential VM."""

import pytest

from lab import disks, wait_until
from lab.adapters import Adapter
from support import blockio, special_disks
from support.blockio import KIB, MIB
from support.configs import BOUNCE, BOUNCE_IWARP
from support.ibtrsctl import Ibtrsctl
from support.paths import reconnects, transport_totals

pytestmark = pytest.mark.runs_on(BOUNCE, full=[BOUNCE_IWARP])


def exhausted(guest):
    return Adapter(guest).setting("exhausted", "1")


def wait_retrying(session):
    wait_until(lambda: transport_totals(session)["mapping_failures"] >= 3, "mappings to fail")


def test_a_request_in_one_huge_page_is_larger_than_any_bounce_buffer(lab, disk, backing, rng):
    data = rng.randbytes(MIB)
    lab.client.write("/tmp/data", data)
    lab.client.write("/proc/sys/vm/nr_hugepages", 1)
    lab.client.defer("echo 0 >/proc/sys/vm/nr_hugepages")
    lab.client.start_python("""
        import mmap, os, sys
        MAP_HUGETLB, MIB = 0x40000, 1 << 20
        page = memoryview(mmap.mmap(-1, 2 * MIB, mmap.MAP_PRIVATE | MAP_HUGETLB))
        disk = os.open(sys.argv[1], os.O_RDWR | os.O_DIRECT)
        page[:MIB] = open("/tmp/data", "rb").read()
        os.pwritev(disk, [page[:MIB]], 0)
        os.preadv(disk, [page[MIB:]], 0)
        assert page[:MIB] == page[MIB:]""", disk.device).wait()
    blockio.assert_holds(lab.server, backing, 0, data)
    assert transport_totals(disk.session)["mapping_failures"] == 0


def test_a_write_waits_for_a_bounce_buffer_and_says_so(lab, disk, backing, rng):
    data, before = rng.randbytes(256 * KIB), reconnects(disk.session)
    with exhausted(lab.client):
        write = blockio.start_write(lab.client, disk.device, 0, data)
        wait_retrying(disk.session)
        blockio.write(lab.client, disk.device, MIB, bytes(4 * KIB))
        assert write.running
    write.wait()
    blockio.assert_holds(lab.server, backing, 0, data)
    assert reconnects(disk.session) == before
    assert "more bounce buffers, with swiotlb=" in lab.client.kernel_log()
    assert ["warning"] == [finding["severity"] for finding in Ibtrsctl(lab.client)("doctor")[
        "findings"] if finding["check"] == "dma"][:1]


def test_a_servers_reply_waits_for_a_bounce_buffer(lab, server, attach, rng):
    stallable, data = special_disks.stallable(lab.server), rng.randbytes(256 * KIB)
    blockio.write(lab.server, stallable.device, 0, data)
    disk = attach(stallable.device)
    (served,), before = server.sessions(), reconnects(disk.session)
    stallable.suspend()
    read = lab.client.start(f"dd if={disk.device} of=/tmp/late bs=256K count=1 iflag=direct")
    wait_until(lambda: any(path.rdma().in_flight for path in served.paths()), "the read")
    with exhausted(lab.server):
        stallable.resume()
        wait_retrying(served)
    read.wait()
    assert lab.client.read_bytes("/tmp/late") == data
    assert reconnects(disk.session) == before


def test_cancelling_a_request_that_waits_to_be_mapped_takes_no_path_down(lab, disk, attach):
    doomed = attach(disks.ram_disk(lab.server), "doomed")
    session, before = disk.session, reconnects(disk.session)
    with exhausted(lab.client):
        write = blockio.start_write(lab.client, doomed.device, 0, bytes(256 * KIB))
        wait_retrying(session)
        doomed.unmap(force=True)
        assert write.wait(check=False).status
        assert reconnects(session) == before


@pytest.mark.runs_on(BOUNCE, full=["debug-bounce"])
def test_a_read_that_is_repeated_over_rtrs_keeps_the_disks_data(lab, connect, rng):
    """The disk fills the pages at once and completes late, so the repeat arrives between."""
    late = disks.ram_disk(lab.server, 1, irqmode=2, completion_nsec=2_000_000_000)
    device = disks.device_mapper(lab.server, f"0 2048 linear {disks.ram_disk(lab.server, 1)} 0\n"
                                             f"2048 2048 linear {late} 0").device
    data = rng.randbytes(4 * KIB + 512)
    blockio.write(lab.server, late, 0, data)
    disk = connect("ibtrs-to-ibtrs", "Y", device)
    read = lab.client.start(f"dd if={disk.device} of=/tmp/late bs={len(data)} count=1 skip={MIB} "
                            "iflag=direct,skip_bytes")
    wait_until(lambda: disks.in_flight(lab.server, late)[0],
               "the read to reach the disk", interval=0.01)
    path, = (path for path in disk.session.paths() if path.rdma().in_flight)
    path.disconnect()
    read.wait()
    assert path.rdma().failed_over == 1
    assert lab.client.read_bytes("/tmp/late") == data
