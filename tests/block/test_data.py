# SPDX-License-Identifier: GPL-2.0
"""What is written to a mapped disk is what the server's disk holds, and what is read back."""

import pytest

from lab import disks, fio
from support import blockio, special_disks
from support.blockio import KIB, MIB
from support.configs import both_drivers, each_kernel_in_full, everywhere, on_every_adapter
from support.paths import transport_totals
from support.special_disks import Logged, WriteLog
from support.traffic import verified_io

pytestmark = [pytest.mark.adapters, pytest.mark.tcp]


@everywhere
@pytest.mark.parametrize("sizes, volume", [("512-16k", "1m"), ("16k-4m", "12m")])
def test_fio_verifies_requests_from_512_bytes_to_4_mib(lab, disk, seed, sizes, volume):
    report = fio.run(lab.client, disk.device, rw="randwrite", bsrange=sizes, size=volume,
                     numjobs=2, offset_increment="32m", iodepth=16, randseed=seed, **fio.VERIFY)
    assert report.writes > 0 and report.reads > 0
    assert transport_totals(disk.session)["protocol_errors"] == 0


@both_drivers
def test_every_size_lands_at_its_place_on_the_servers_disk(lab, disk, backing, rng):
    sizes = [512, 3584, 4096, 4608, 8192, 8704, 16896, 128 * KIB, MIB + 512, 4 * MIB]
    pieces, offset = {}, 512
    for size in sizes:
        pieces[offset] = rng.randbytes(size)
        blockio.write(lab.client, disk.device, offset, pieces[offset])
        offset += size + 512

    blockio.assert_holds(lab.server, backing, 0, bytes(512).join([b"", *pieces.values(), b""]))
    for offset, data in pieces.items():
        blockio.assert_holds(lab.client, disk.device, offset, data)


@everywhere
def test_unaligned_and_scattered_buffers_arrive_intact(lab, disk, backing, rng, seed):
    data = rng.randbytes(MIB)
    lab.client.write("/tmp/scattered", data)
    alignment = int(disk.queue.read("dma_alignment")) + 1
    assert alignment <= 512
    lab.client.start_program("tests/guest/scatter.py", disk.device, "/tmp/scattered", seed,
                             alignment).wait()
    blockio.assert_holds(lab.server, backing, 0, data)


@on_every_adapter
def test_large_buffers_that_start_and_end_within_pages_move_only_their_own_bytes(lab, disk, backing,
                                                                                 rng):
    data = rng.randbytes(MIB)
    lab.client.write("/tmp/data", data)
    lab.client.start_python("""
        import mmap, os, sys
        data, disk = open("/tmp/data", "rb").read(), os.open(sys.argv[1], os.O_RDWR | os.O_DIRECT)
        memory = mmap.mmap(-1, 2 * len(data))
        for start, size in ((0, 8704), (4, 16384), (512, 65024), (4092, 131584), (2048, len(data))):
            buffer = memoryview(memory)[start:start + size]
            buffer[:] = data[:size]
            os.pwritev(disk, [buffer], 0)
            memory[:] = b"-" * len(memory)
            os.preadv(disk, [buffer], 0)
            assert memory[:] == (b"-" * start + data[:size]).ljust(len(memory), b"-"), start
        """, disk.device).wait()
    blockio.assert_holds(lab.server, backing, 0, data)
    assert transport_totals(disk.session)["mapping_failures"] == 0


@both_drivers
def test_large_reads_may_overtake_a_write_whose_data_is_on_its_way(lab, attach, backing, seed):
    """siw completes an RDMA WRITE when TCP has it, and so ahead of an earlier RDMA READ."""
    link = lab.links[0]
    disk = attach(backing, links=[link])
    link.client.shape("delay 100ms")
    report = fio.run(lab.client, disk.device, rw="randrw", rwmixread=95, bs="12k", size="6m",
                     iodepth=64, iodepth_batch=64, cpus_allowed=0, randseed=seed, **fio.VERIFY)
    assert report.writes > 16 and disk.session.path(link).rdma().failed_over == 0


def test_the_last_sector_can_be_used(lab, disk, backing, rng):
    data = rng.randbytes(512)
    blockio.write(lab.client, disk.device, disk.size - 512, data)
    blockio.assert_holds(lab.server, backing, disk.size - 512, data)


def test_offsets_past_2_tib_are_not_cut_short(lab, attach, rng):
    backing = disks.ram_disk(lab.server, 3 << 20)
    disk, data, offset = attach(backing), rng.randbytes(4 * KIB), (1 << 41) + 4 * KIB
    assert disk.size == 3 << 40
    blockio.write(lab.client, disk.device, offset, data)
    blockio.assert_holds(lab.server, backing, offset, data)


@each_kernel_in_full
def test_a_disk_with_4096_byte_sectors_works(lab, attach, seed):
    disk = attach(disks.ram_disk(lab.server, blocksize=4096))
    assert disk.queue.read("logical_block_size") == "4096"
    fio.run(lab.client, disk.device, rw="randwrite", bsrange="4k-256k", size="4m", iodepth=8,
            randseed=seed, **fio.VERIFY)


@both_drivers
@pytest.mark.parametrize("option, limit", [("", "discard_max_bytes"),
                                           ("--zeroout", "write_zeroes_max_bytes")],
                         ids=["discard", "write-zeroes"])
def test_a_range_is_cleared_exactly(lab, attach, rng, option, limit):
    backing = special_disks.thin_scsi_disk(lab.server)
    expected = bytearray(rng.randbytes(2 * MIB))
    blockio.write(lab.server, backing, 0, bytes(expected))
    disk = attach(backing)
    assert int(disk.queue.read(limit)) > 0

    def arrived():
        return sum(link.server.counter("rx_bytes") for link in lab.links)

    before = arrived()
    for offset, size in ((512, 512), (7 * 512, 9 * 512), (64 * KIB + 512, MIB + 1024)):
        lab.client.run(f"blkdiscard --force {option} -o {offset} -l {size} {disk.device}")
        expected[offset:offset + size] = bytes(size)

    blockio.assert_holds(lab.server, backing, 0, bytes(expected))
    assert arrived() - before < MIB, "the zeroes themselves crossed the wire"


@each_kernel_in_full
def test_flush_and_fua_reach_the_servers_disk(lab, attach):
    log = WriteLog(lab.server)
    disk = attach(log.device)
    earlier = len(log.entries())

    blockio.write(lab.client, disk.device, MIB, bytes(4 * KIB))
    assert log.entries()[earlier:] == []
    blockio.flush(lab.client, disk.device)
    assert log.entries()[earlier:] == [Logged(set(), MIB, 4 * KIB), Logged({"flush"}, 0, 0)]

    for offset, size in ((2 * MIB, 512), (3 * MIB, 32 * KIB)):
        blockio.write(lab.client, disk.device, offset, bytes(size), flags="direct,dsync")
        assert Logged({"fua"}, offset, size) in log.entries()


@both_drivers
def test_a_disk_error_reaches_the_caller_and_harms_nothing_else(lab, attach, rng):
    disk = attach(special_disks.with_bad_range(lab.server, MIB, 4 * KIB))
    for offset, size in ((MIB, 512), (MIB - 128 * KIB, 256 * KIB)):
        with blockio.io_error():
            blockio.write(lab.client, disk.device, offset, bytes(size))
        with blockio.io_error():
            blockio.read(lab.client, disk.device, offset, size)

    blockio.assert_works(disk, rng)
    assert disk.state.startswith("running")
    assert all(path.rdma().failed_over == 0 for path in disk.session.paths())


def test_a_failed_flush_reaches_the_caller(lab, attach):
    disk = attach(special_disks.failing_writes(lab.server))
    with blockio.io_error():
        blockio.flush(lab.client, disk.device)


@each_kernel_in_full
def test_a_file_system_written_on_the_client_is_whole_on_the_server(lab, disk, export, rng):
    files = {f"file{size}": rng.randbytes(size) for size in (1, 5000, MIB + 1)}
    lab.client.run(f"mkfs.ext4 -q {disk.device} 16M")
    folder = disks.mount(lab.client, disk.device)
    for name, data in files.items():
        lab.client.write(f"{folder}/{name}", data)
    disks.unmount_all(lab.client)
    disk.unmap()
    backing = export.read("device")
    export.remove()

    lab.server.run(f"e2fsck -fn {backing}")
    folder = disks.mount(lab.server, backing, "ro")
    assert [name for name, data in files.items()
            if lab.server.read_bytes(f"{folder}/{name}") != data] == []


@both_drivers
def test_ipv6_paths_carry_io_beside_ipv4_ones(lab, attach, backing, seed):
    six, four = lab.links
    disk = attach(backing, links=[six.path6, four.path],
                  allow=f"{six.client.ipv6}/128,{four.client.ipv4}/32")
    disk.session.write("mp_policy", "round-robin")
    path = disk.session.path(six)
    assert path.name == path.read("dst_addr") == six.server.name_of(six.server.ipv6)
    assert path.read("src_addr") == six.client.name_of(six.client.ipv6)

    verified_io(lab.client, disk.device, seed).finish()
    assert all(path.rdma().writes > 0 for path in disk.session.paths())
