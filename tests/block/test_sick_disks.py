# SPDX-License-Identifier: GPL-2.0
"""The server's disk hangs, goes, changes or fails. Both ends say so, and nothing else suffers."""

import pytest

from lab import disks, fio, wait_until
from support import blockio, special_disks
from support.blockio import KIB, MIB
from support.configs import each_kernel_in_full, fault
from support.paths import disconnect_all, reconnect_all
from support.traffic import verified_io

BAD_SECTOR = 0x1234  # scsi_debug's default
SCSI_FAULTS = "/sys/kernel/debug/scsi_debug/*:*:*:*/error"


def export_of(server, name="disk"):
    return next(export for export in server.exports() if export.name == name)


@pytest.fixture
def hanging(lab):
    return special_disks.stallable(lab.server)


@fault
def test_a_disk_that_hangs_is_stalled_until_it_answers(lab, server, attach, hanging, symptoms,
                                                       seed):
    disk, export = attach(hanging.device), export_of(server)
    assert export.read("stall_timeout_s") == disk.read("stall_timeout_s") == "30"
    export.write("stall_timeout_s", 2)
    io = verified_io(lab.client, disk.device, seed)
    hanging.suspend()
    symptoms.of_disks("stalled", "unanswered for over 2 s", export=export, disk=disk)
    assert disk.state.startswith("stalled: ") and export.read("state").startswith("stalled: ")

    hanging.resume()
    io.finish()
    wait_until(lambda: disk.state == export.read("state") == "running", "both ends to be well")


@fault
@pytest.mark.long
def test_a_write_that_timed_out_cannot_land_on_a_later_one(lab, attach, hanging, rng):
    disk, later = attach(hanging.device), rng.randbytes(4 * KIB)
    disk.write("io_timeout_s", 2)
    hanging.suspend()
    for data in (rng.randbytes(4 * KIB), later):
        with blockio.io_error():
            blockio.write(lab.client, disk.device, 0, data)
    assert "io_timeout_s" in disk.wait_state("stalled: ")

    hanging.resume()
    disk.wait_state("running")
    blockio.write(lab.client, disk.device, 0, later)
    blockio.assert_holds(lab.server, hanging.device, 0, later)


@fault
@pytest.mark.long
@pytest.mark.parametrize("size", ["4k", "128k"])
def test_a_hung_disk_leaves_tags_and_pages_to_its_neighbour(lab, size, backing, hanging, request,
                                                            seed):
    lab.server.modprobe("ibtrs_server", pool_limit_mb=16)
    attach = request.getfixturevalue("attach")
    well, sick = attach(backing, "well"), attach(hanging.device, "sick")
    hanging.suspend()
    flood = fio.Fio(lab.client, sick.device, rw="randwrite", bs=size, iodepth=1024, numjobs=2,
                    size="32m")
    wait_until(lambda: sum(path.rdma().in_flight for path in well.session.paths()) >= 64,
               "the flood to arrive")
    verified_io(lab.client, well.device, seed, depth=16).finish()
    hanging.resume()
    flood.stop()


@fault
@pytest.mark.long
def test_a_hung_export_can_be_removed_and_its_name_used_again(lab, server, client, attach, hanging,
                                                              backing, rng):
    disk = attach(hanging.device)
    hanging.suspend()
    write = blockio.start_write(lab.client, disk.device, 0, bytes(4 * KIB))
    wait_until(lambda: any(path.rdma().in_flight for path in disk.session.paths()), "the write")
    export_of(server).remove(force=True)
    server.export("disk", backing)
    blockio.assert_works(client.map("disk", lab.links, session="other"), rng)
    assert "Input/output error" in write.wait(check=False).stderr
    hanging.resume()


def pull(guest, device):
    guest.write(f"/sys/block/{device.removeprefix('/dev/')}/device/delete", 1)


def put_back(guest):
    guest.run("echo - - - | tee /sys/class/scsi_host/host*/scan")
    return "/dev/" + wait_until(lambda: guest.attempt(f"ls -d {disks.SCSI_DEBUG_DISKS}").stdout,
                                "the SCSI disk").strip().rpartition("/")[2]


@fault
@pytest.mark.long
def test_an_export_follows_its_disk_to_another_name(lab, server, attach, ctl, symptoms, rng):
    first = disks.scsi_debug(lab.server, 16)
    disk, export, data = attach(first), export_of(server), rng.randbytes(64 * KIB)
    blockio.write(lab.client, disk.device, 0, data)
    blockio.flush(lab.client, disk.device)
    with blockio.held_open(lab.server, first):  # so that its name stays taken
        pull(lab.server, first)
        write = blockio.start_write(lab.client, disk.device, MIB, data)
        symptoms.of_disks("missing", "is gone", export=export, disk=disk)
        assert disk.state.startswith("waiting: ") and write.running
        second = put_back(lab.server)
    assert second != first
    ctl("export rescan")  # as udev does

    write.wait()
    assert (export.read("state"), f"/dev/{export.read('disk')}") == ("running", second)
    for offset in (0, MIB):
        blockio.assert_holds(lab.client, disk.device, offset, data)


@pytest.mark.long
def test_a_disk_with_no_id_returns_only_when_the_operator_vouches_for_it(lab, attach, ctl, rng):
    loop = disks.loop(lab.server, 8)
    disk = attach(loop.device, wwid="named")
    loop.resize(0)
    disk.wait_state("waiting: ")
    lab.server.run(f"losetup -d {loop.device}; truncate -s 8M {loop.file}; "
                   f"until losetup {loop.device} {loop.file}; do sleep 0.1; done")
    assert "use force" in lab.server.attempt("ibtrsctl export rescan disk").stderr
    ctl("export rescan disk --force")
    blockio.assert_works(disk, rng)


@pytest.mark.long
def test_a_reload_does_not_hide_that_the_disk_was_away(lab, server, attach, rng):
    loop = disks.loop(lab.server, 8)
    disk = attach(loop.device)
    blockio.write(lab.client, disk.device, 0, rng.randbytes(4 * KIB))
    loop.resize(0)
    disk.wait_state("waiting: ")
    lab.server.run("rmmod ibnbd_server")
    server.load()
    server.export("disk", loop.device)
    wait_until(lambda: "has no size yet" in disk.state, "the client to find the export")
    loop.resize(8)
    assert "has been away, and may have lost" in disk.wait_state("failed: ")


@pytest.mark.long
def test_a_flush_at_the_shutdown_does_not_cover_a_lost_cache(lab, server, attach, ctl, rng):
    first = disks.scsi_debug(lab.server, 16)
    disk, export = attach(first), export_of(server)
    blockio.write(lab.client, disk.device, 0, rng.randbytes(4 * KIB))
    export.write("allow", "203.0.113.1")
    disk.wait_state("waiting: ")
    pull(lab.server, first)
    wait_until(lambda: export.read("cause") == "missing", "the disk to be missed")
    second = put_back(lab.server)
    ctl("export rescan")
    lab.server.run("rmmod ibnbd_server")
    server.load()
    server.export("disk", second)
    assert "unflushed writes" in disk.wait_state("failed: ")


@pytest.mark.long
def test_a_write_that_waits_for_a_hung_disks_pages_locks_nobody_out(lab, backing, hanging, request):
    lab.server.modprobe("ibtrs_server", pool_limit_mb=0, lease_s=1)
    server, client = map(request.getfixturevalue, ("server", "client"))
    server.export("sick", hanging.device, shared=True)
    server.export("well", backing)
    first, second = (client.map("sick", lab.links[:1], session=name) for name in "ab")
    well = client.map("well", [], session="b")
    hanging.suspend()
    for disk in (first, second):
        blockio.start_write(lab.client, disk.device, 0, bytes(64 * KIB))
        wait_until(lambda: disk.session.paths()[0].rdma().in_flight, "the write")
    disconnect_all(second.session)
    lab.server.run("sleep 3")  # nothing shows that the lease has passed
    reconnect_all(second.session)
    second.session.wait_connected(timeout=20)
    blockio.read(lab.client, well.device, 0, 4 * KIB)
    hanging.resume()


@pytest.mark.long
def test_a_disk_that_was_pulled_with_unflushed_writes_fails_until_it_is_revived(lab, attach, ctl,
                                                                                symptoms, rng):
    first = disks.scsi_debug(lab.server, 16)
    disk = attach(first)
    blockio.write(lab.client, disk.device, 0, rng.randbytes(4 * KIB))
    pull(lab.server, first)
    disk.wait_state("waiting: ")
    put_back(lab.server)
    ctl("export rescan")
    symptoms.of_disks("lost_writes", "unflushed writes", disk=disk)

    with blockio.held_open(lab.client, disk.device):
        refusal = lab.client.attempt(f"ibtrsctl device revive {disk.name}")
        assert refusal.status and "--force" in refusal.stderr
        assert disk.state.startswith("failed: ")
        ctl.text(f"device revive {disk.name} --force")
        blockio.assert_works(disk, rng)


@fault
def test_a_client_follows_a_disk_that_grows_and_fails_if_it_shrinks(lab, server, attach, symptoms):
    loop = disks.loop(lab.server, 8)
    disk = attach(loop.device)
    loop.resize(16)
    wait_until(lambda: disk.size == 16 * MIB, "the new size")
    loop.resize(12)
    symptoms.of_disks("shrunk", "shrunk from 16777216 to 12582912", export=export_of(server),
                      disk=disk)
    assert disk.state.startswith("failed: ")


@pytest.mark.long
@pytest.mark.parametrize("cause", ["shrunk", "block_size"])
def test_a_disk_that_changed_while_the_client_was_away_fails_it(lab, server, attach, cause):
    loop = disks.loop(lab.server, 8)
    disk = attach(loop.device, wwid="same")
    disconnect_all(disk.session)
    lab.server.run("rmmod ibnbd_server")
    if cause == "shrunk":
        loop.resize(4)
    else:
        lab.server.run(f"losetup --sector-size 4096 {loop.device}")
    server.load()
    server.export("disk", loop.device, wwid="same")
    reconnect_all(disk.session)
    assert cause.replace("_", " ") in disk.wait_state("failed: ")
    assert disk.read("cause") == cause


@fault
@pytest.mark.long
def test_a_disk_that_turns_read_only_does_so_on_the_client_too(lab, server, disk, export, backing,
                                                               symptoms, rng):
    lab.server.run(f"blockdev --setro {backing}")
    symptoms.of_disks("read_only", "turned read-only", export=export, disk=disk)
    local, remote = (blockio.start_write(lab.client, device, 0, bytes(512)).wait(check=False)
                     for device in (backing, disk.device))
    assert remote.status and remote.stderr.split(": ")[-1] == local.stderr.split(": ")[-1]
    blockio.read(lab.client, disk.device, 0, 512)

    lab.server.run(f"blockdev --setrw {backing}")
    wait_until(lambda: lab.client.read(f"/sys/block/{disk.name}/ro") == "0", "it to be writable")
    blockio.assert_works(disk, rng)


@pytest.mark.long
def test_what_the_disk_refuses_is_no_longer_offered(lab, server, attach, symptoms, rng):
    disk = attach(disks.scsi_debug(lab.server, 16))
    for write_same in (0x41, 0x93):
        lab.server.run(f"echo 2 -1000 {write_same:#x} 0 0 0x2 0x5 0x20 0 | tee {SCSI_FAULTS}")
    blockio.write(lab.client, disk.device, 0, rng.randbytes(64 * KIB))
    assert disk.queue.read("write_zeroes_max_bytes") != "0"

    lab.client.run(f"blkdiscard --force --zeroout --length 64K {disk.device}")
    blockio.assert_holds(lab.client, disk.device, 0, bytes(64 * KIB))
    symptoms.of_disks("unsupported", "refuses write-zeroes", export=export_of(server), disk=disk)
    assert disk.queue.read("write_zeroes_max_bytes") == "0"


@fault
@pytest.mark.long
def test_a_media_error_keeps_its_code(lab, server, attach, symptoms):
    disk = attach(disks.scsi_debug(lab.server, 16))
    special_disks.set_medium_errors(lab.server, True)
    read = lab.client.attempt(f"dd if={disk.device} skip={BAD_SECTOR} count=1 iflag=direct")
    assert "No data available" in read.stderr
    symptoms.of_disks("media_error", "has media errors", export=export_of(server), disk=disk)


@pytest.mark.long
def test_a_disk_that_fails_its_io_is_not_said_to_be_well(lab, server, attach, symptoms):
    disk = attach(special_disks.with_bad_range(lab.server, MIB, MIB))
    with blockio.io_error():
        blockio.read(lab.client, disk.device, MIB, 512)
    symptoms.of_disks("io_error", "fails I/O", export=export_of(server), disk=disk)


@each_kernel_in_full
@pytest.mark.long
def test_a_full_thin_pool_keeps_its_code(lab, server, attach, symptoms):
    metadata, data = disks.ram_disk(lab.server, 8), disks.ram_disk(lab.server, 1)
    pool = disks.device_mapper(
        lab.server, f"0 2048 thin-pool {metadata} {data} 128 0 1 error_if_no_space")
    lab.server.run(f"dmsetup message {pool.name} 0 create_thin 0")
    disk = attach(disks.device_mapper(lab.server, f"0 8192 thin {pool.device} 0").device)
    write = lab.client.attempt(f"dd if=/dev/zero of={disk.device} bs=64k count=32 oflag=direct")
    assert "No space left" in write.stderr
    symptoms.of_disks("no_space", "out of space", export=export_of(server), disk=disk)
