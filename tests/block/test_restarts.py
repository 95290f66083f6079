# SPDX-License-Identifier: GPL-2.0
"""One end loses its state. I/O resumes where that is provably safe, and fails where it is not."""

import pytest

from lab import disks, ibnbd, wait_until
from support import blockio
from support.blockio import KIB
from support.configs import both_drivers, fault, two_guests
from support.paths import disconnect_all, reconnect_all
from support.special_disks import TwoSpeedDisk
from support.traffic import verified_io


def reload(server):
    server.guest.run("rmmod ibnbd_server ibtrs_server")
    server.load()


def without_cache(guest, device):
    """The host keeps what a killed guest wrote, so its disks may as well say so."""
    file = f"/sys/block/{device.removeprefix('/dev/')}/queue/write_cache"
    guest.write(file, "write through")
    guest.defer(f"echo write back >{file}")
    return device


def assert_failed(disk, why):
    assert why in disk.wait_state("failed: ")
    with blockio.io_error():
        blockio.write(disk.guest, disk.device, 0, bytes(512))
    with blockio.io_error():
        blockio.read(disk.guest, disk.device, 0, 512)


@both_drivers
def test_io_resumes_after_the_servers_modules_are_reloaded(lab, server, attach, seed):
    backing = disks.loop(lab.server).device  # has a volatile cache, which unloading must flush
    disk = attach(backing)
    io = verified_io(lab.client, disk.device, seed)
    reload(server)
    wait_until(lambda: server.sessions(), "the client to return")
    assert disk.state == "waiting"
    server.export("disk", backing)
    io.finish()
    assert disk.state == "running"


@fault
def test_another_disk_behind_the_name_fails_the_device(lab, server, disk, seed):
    other = disks.ram_disk(lab.server)
    io = verified_io(lab.client, disk.device, seed)
    reload(server)
    server.export("disk", other)
    assert "Input/output error" in io.failure()
    assert_failed(disk, "another disk")
    assert disks.sectors_written(lab.server, other) == 0


def test_a_reused_device_name_is_not_the_same_disk(lab, server, attach):
    loop = disks.loop(lab.server)
    disk = attach(loop.device)
    reload(server)
    lab.server.run(f"losetup -d {loop.device}; losetup {loop.device} {loop.file}")
    server.export("disk", loop.device)
    assert_failed(disk, "another disk")


@fault
def test_another_writer_meanwhile_fails_the_device(lab, server, client, disk, backing, rng):
    disconnect_all(disk.session)
    reload(server)
    server.export("disk", backing)
    other, data = client.map("disk", lab.links, session="other"), rng.randbytes(4 * KIB)
    blockio.write(lab.client, other.device, 0, data)
    other.unmap()

    reconnect_all(disk.session)
    assert_failed(disk, "another writer")
    blockio.assert_holds(lab.server, backing, 0, data)


@fault
def test_a_write_in_doubt_is_not_replayed_on_a_shared_export(lab, server, attach, rng):
    slow = TwoSpeedDisk(lab.server, 3000)
    disk = attach(slow.device, shared=True)
    write = blockio.start_write(lab.client, disk.device, slow.SLOW, rng.randbytes(4 * KIB))
    slow.wait_holding()
    disconnect_all(disk.session)
    reload(server)
    server.export("disk", slow.device, shared=True)

    reconnect_all(disk.session)
    assert "Input/output error" in write.wait(check=False).stderr
    assert_failed(disk, "another writer")
    assert slow.bytes_written == 4 * KIB


@pytest.fixture
def short_lease(lab):
    lab.server.modprobe("ibtrs_server", lease_s=15 if lab.config.topology == "pair" else 5)


@pytest.mark.long
def test_a_shared_export_gets_no_replay_after_the_lease(lab, short_lease, server, attach):
    slow = TwoSpeedDisk(lab.server, 3000)
    disk = attach(slow.device, shared=True)
    write = blockio.start_write(lab.client, disk.device, slow.SLOW, bytes(4 * KIB))
    slow.wait_holding()
    disconnect_all(disk.session)
    wait_until(lambda: not server.sessions(), "the lease to run out")

    reconnect_all(disk.session)
    assert "Input/output error" in write.wait(check=False).stderr
    assert slow.bytes_written == 4 * KIB


@fault
def test_io_resumes_after_the_session_has_expired(lab, short_lease, server, export, disk, seed):
    io = verified_io(lab.client, disk.device, seed)
    disconnect_all(disk.session)
    wait_until(lambda: not server.sessions(), "the lease to run out")
    assert export.read("sessions") == ""
    reconnect_all(disk.session)
    io.finish()


@two_guests
@pytest.mark.long
def test_io_resumes_on_the_same_disk_after_the_server_is_killed(lab, server, attach, seed):
    def backing():
        return without_cache(lab.server, disks.virtio_disk(lab.server, "first"))

    disk = attach(backing(), wwid="first")
    io = verified_io(lab.client, disk.device, seed)
    lab.reboot(lab.server)
    io.assert_running()
    server.load()
    server.export("disk", backing(), wwid="first")
    io.finish()


@two_guests
def test_after_a_server_crash_only_devices_that_lost_nothing_resume(lab, server, client, attach,
                                                                    rng):
    def export_all(action, wwid_of_swapped):
        return [action(disks.virtio_disk(lab.server, "first"), "flushed", wwid="first"),
                action(disks.virtio_disk(lab.server, "second"), "unflushed", wwid="second"),
                action(disks.ram_disk(lab.server), "swapped", wwid=wwid_of_swapped),
                action(disks.ram_disk(lab.server), "nameless")]

    flushed, unflushed, swapped, nameless = export_all(attach, "before")
    data = rng.randbytes(4 * KIB)
    for disk in (flushed, unflushed):
        blockio.write(lab.client, disk.device, 0, data)
    blockio.flush(lab.client, flushed.device)

    lab.reboot(lab.server)
    server.load()
    export_all(lambda device, name, **options: server.export(name, device, **options), "after")

    blockio.assert_holds(lab.client, flushed.device, 0, data)
    assert_failed(unflushed, "unflushed writes")
    assert_failed(swapped, "another disk")
    assert_failed(nameless, "another disk")
    unflushed.unmap()
    blockio.assert_works(client.map("unflushed"), rng)


@pytest.mark.runs_on(full=["pair"])
def test_an_orderly_shutdown_loses_no_unflushed_writes(lab, server, attach, rng):
    disk, data = attach(disks.virtio_disk(lab.server, "first"), wwid="first"), rng.randbytes(512)
    unflushable = attach(disks.scsi_debug(lab.server, 16), "pulled")
    for device in (disk.device, unflushable.device):
        blockio.write(lab.client, device, 0, data)
    lab.server.write("/sys/block/sda/device/delete", 1)
    unflushable.wait_state("waiting: ")
    lab.shut_down(lab.server)
    lab.boot(lab.server)
    server.load()
    server.export("disk", disks.virtio_disk(lab.server, "first"), wwid="first")
    blockio.assert_holds(lab.client, disk.device, 0, data)


@two_guests
@pytest.mark.long
def test_a_rebooted_client_gets_its_exclusive_export_back(lab, server, export, disk, seed):
    export.write("takeover", "never")  # so that only its identity can win it back
    disk.session.write("path_timeout_ms", 600000)  # and so that its old paths stay
    verified_io(lab.client, disk.device, seed)
    old, = server.sessions()
    lab.reboot(lab.client)
    client = ibnbd.Client(lab.client)
    client.load()

    disk = client.map("disk", lab.links)
    verified_io(lab.client, disk.device, seed + 1).finish()
    new, = (session for session in server.sessions() if session.name != old.name)
    assert (export.read("sessions"), export.read("state")) == (f"{new.name} rw", "running")
