# SPDX-License-Identifier: GPL-2.0
"""Data over the rtrs protocol, with mainline's unchanged modules at either end."""

import pytest

from lab import disks, fio, ibnbd, wait_until
from support import blockio, special_disks
from support.blockio import KIB, MIB
from support.configs import BOUNCE, MLX5, NEWEST
from support.mainline import on_each_kernel
from support.paths import put_off_repeats, transport_totals
from support.special_disks import Logged, WriteLog
from support.traffic import verified_io

MIXED = ["ibtrs-to-rnbd", "rnbd-to-ibtrs"]
either_way = pytest.mark.parametrize("pairing", MIXED)
either_mode = pytest.mark.parametrize("invalidate", ["Y", "N"])


def verify(lab, disk):
    report = fio.run(lab.client, disk.device, rw="randwrite", bsrange="512-256k", iodepth=16,
                     size="2M", **fio.VERIFY)
    assert report.reads == report.writes > 0


@pytest.mark.runs_on("6.12", NEWEST, full=["6.1"])
@either_way
@either_mode
def test_what_is_written_is_read_back_and_is_on_the_servers_disk(lab, connect, backing, pairing,
                                                                 invalidate, rng):
    disk = connect(pairing, invalidate, backing)
    if (pairing, invalidate, lab.config.kernel) == ("ibtrs-to-rnbd", "Y", "6.1"):
        put_off_repeats(disk.session)  # That server would not notice the broken connection.
    verify(lab, disk)
    data = rng.randbytes(MIB + 512)
    blockio.write(lab.client, disk.device, 512, data)
    blockio.assert_holds(lab.server, backing, 512, data)
    blockio.assert_holds(lab.client, disk.device, 512, data)


@pytest.mark.long
@pytest.mark.runs_on("6.12", "debug", "debug-bounce", BOUNCE, MLX5)
@either_mode
def test_ibtrs_speaks_rtrs_to_itself(lab, connect, backing, invalidate):
    disk = connect("ibtrs-to-ibtrs", invalidate, backing)
    verify(lab, disk)
    session, = ibnbd.Server(lab.server).sessions()
    assert session.read("protocol") == disk.session.read("protocol") == "rtrs"
    assert transport_totals(session)["protocol_errors"] == 0


@pytest.mark.long
@on_each_kernel
@either_way
@either_mode
def test_ext4_flush_fua_and_discard_reach_the_servers_disk(lab, connect, backing, pairing,
                                                           invalidate, rng):
    disk = connect(pairing, invalidate, backing)
    data = rng.randbytes(MIB + 1)
    lab.client.run(f"mkfs.ext4 -q {disk.device} 16M")
    lab.client.write(f"{disks.mount(lab.client, disk.device)}/file", data)
    disks.unmount_all(lab.client)
    lab.server.run(f"dd if={backing} of=/tmp/copy bs=1M count=16 iflag=direct; "
                   "e2fsck -fn /tmp/copy; debugfs -R 'dump file /tmp/file' /tmp/copy; rm /tmp/copy")
    assert lab.server.read_bytes("/tmp/file") == data

    log = WriteLog(lab.server)
    disk = connect(pairing, invalidate, log.device)
    earlier = len(log.entries())
    blockio.write(lab.client, disk.device, MIB, bytes(4 * KIB))
    assert log.entries()[earlier:] == []
    blockio.flush(lab.client, disk.device)
    written, flush = log.entries()[earlier:]
    assert written == Logged(set(), MIB, 4 * KIB) and "flush" in flush.flags
    blockio.write(lab.client, disk.device, 2 * MIB, bytes(512), flags="direct,dsync")
    assert Logged({"fua"}, 2 * MIB, 512) in log.entries()

    thin = special_disks.thin_scsi_disk(lab.server)
    disk = connect(pairing, invalidate, thin)
    data = bytearray(rng.randbytes(64 * KIB))
    blockio.write(lab.client, disk.device, 0, bytes(data))
    for option, offset in (("", 4 * KIB), ("--zeroout", 32 * KIB)):
        lab.client.run(f"blkdiscard -f {option} -o {offset} -l {8 * KIB} {disk.device}")
        data[offset:offset + 8 * KIB] = bytes(8 * KIB)
    blockio.assert_holds(lab.server, thin, 0, data)


@pytest.mark.runs_on(NEWEST)
def test_a_mainline_clients_zeroes_free_blocks_only_if_it_lets_them(lab, connect, rng):
    thin = special_disks.thin_scsi_disk(lab.server)
    disk = connect("rnbd-to-ibtrs", "Y", thin)
    blockio.write(lab.client, disk.device, 0, rng.randbytes(64 * KIB))

    def allocated():
        return lab.server.read(f"{disks.SCSI_DEBUG}/map")

    lab.client.run(f"fallocate --zero-range -l 32K {disk.device}")
    assert allocated() == "0-127"
    lab.client.run(f"fallocate --punch-hole -o 32K -l 32K {disk.device}")
    assert allocated() == "0-63"
    blockio.assert_holds(lab.server, thin, 0, bytes(64 * KIB))


@pytest.mark.long
@on_each_kernel
@either_way
def test_a_disk_error_reaches_the_caller_and_harms_nothing_else(lab, connect, pairing, rng):
    disk = connect(pairing, "Y", special_disks.with_bad_range(lab.server, MIB, 4 * KIB))
    with blockio.io_error():
        blockio.write(lab.client, disk.device, MIB, bytes(512))
    with blockio.io_error():
        blockio.read(lab.client, disk.device, MIB, 512)
    blockio.assert_works(disk, rng)


@pytest.mark.long
@on_each_kernel
def test_replies_wait_while_the_send_queue_is_full(lab, connect):
    """With all of the usual 512 chunks, and every reply ready at the same moment."""
    stalled = special_disks.stallable(lab.server)
    disk = connect("rnbd-to-ibtrs", "Y", stalled.device, chunks=512)
    session, = ibnbd.Server(lab.server).sessions()
    before = transport_totals(session)["send_ring_full"]
    stalled.suspend()
    reads = fio.Fio(lab.client, disk.device, rw="randread", bs=512, iodepth=400, number_ios=400,
                    cpus_allowed=0)
    wait_until(lambda: sum(path.rdma().in_flight for path in session.paths()) >= 256,
               "the reads to arrive")
    for link in lab.links:
        link.delay(200)
    stalled.resume()
    assert reads.wait().reads == 400
    assert transport_totals(session)["send_ring_full"] > before


@on_each_kernel
def test_native_and_mainline_clients_share_a_server_and_its_port(lab, rtrs_server, client,
                                                                 mainline_client, seed):
    rtrs_server.export("old", disks.ram_disk(lab.server), rtrs=True)
    rtrs_server.export("new", disks.ram_disk(lab.server))
    mapped = [mainline_client.map("old", [lab.links[0].path]), client.map("new", lab.links)]
    for stream in [verified_io(lab.client, disk.device, seed) for disk in mapped]:
        stream.finish()
    assert {session.read("name"): session.read("protocol")
            for session in rtrs_server.sessions()} == {"mainline": "rtrs", "lab": "native"}
