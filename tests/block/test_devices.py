# SPDX-License-Identifier: GPL-2.0
"""Mapped devices: their properties, their numbers, and their life from map to unmap."""

import pytest

from lab import cleanup, disks, wait_until
from support import blockio, special_disks
from support.blockio import KIB, MIB
from support.configs import each_kernel_in_full, everywhere, fault
from support.refusals import assert_all_refused, assert_refused
from support.traffic import verified_io


def test_a_device_describes_itself(lab, attach, backing):
    disk = attach(backing, wwid="lab-1")
    assert disk.name == "ibnbd0" and lab.client.exists("/dev/ibnbd0")
    assert disk.size == 64 * MIB
    expected = {"session": "lab", "export": "disk", "access": "rw", "wwid": "lab-1",
                "state": "running", "no_path_timeout_s": "600"}
    assert {file: disk.read(file) for file in expected} == expected
    assert disk.read("unmap").startswith("Usage")


def test_a_devices_files_check_what_is_written(disk):
    for value in ("-1", "0", "2147483", " 7 \r\n"):
        disk.write("no_path_timeout_s", value)
        assert disk.read("no_path_timeout_s") == value.strip()
    assert_all_refused(disk, "no_path_timeout_s",
                       {"ERANGE": ["-2", "2147484"], "EINVAL": ["\n", "soon", "1 2"]})
    assert_all_refused(disk, "unmap", {"EINVAL": ["\n", "0", "forced"]})


@each_kernel_in_full
def test_limits_and_cache_mode_follow_the_exported_disk(lab, attach):
    backings = [disks.null_blk(lab.server), disks.loop(lab.server, sector_size=4096).device,
                special_disks.thin_scsi_disk(lab.server, physblk_exp=3, opt_blks=256)]
    same = ("logical_block_size", "physical_block_size", "minimum_io_size", "optimal_io_size",
            "discard_granularity", "write_cache")
    offered = ("discard_max_bytes", "write_zeroes_max_bytes")

    def properties(guest, device):
        queue = f"/sys/block/{device.removeprefix('/dev/')}/queue"
        return ({file: guest.read(f"{queue}/{file}") for file in same}
                | {file: guest.read(f"{queue}/{file}") != "0" for file in offered})

    for index, backing in enumerate(backings):
        disk = attach(backing, f"disk{index}")
        assert properties(lab.client, disk.device) == properties(lab.server, backing)


def test_a_mib_travels_as_one_request(lab, attach, backing):
    disk = attach(backing, links=lab.links[:1])
    path, = disk.session.paths()
    assert int(disk.session.read("max_io_size")) >= MIB
    before = path.rdma()
    blockio.repeat(lab.client, disk.device, "write", 1, MIB)
    blockio.repeat(lab.client, disk.device, "read", 1, MIB)
    assert (path.rdma().writes - before.writes, path.rdma().reads - before.reads) == (1, 1)


@each_kernel_in_full
def test_partitions_appear_and_lead_to_their_ranges(lab, client, disk, backing, rng):
    made = special_disks.partition(lab.client, disk.device, (MIB, MIB), (4 * MIB, 2 * MIB))
    assert [disks.sectors(lab.client, device) for device in made] == [2048, 4096]
    disk.unmap()
    assert not any(map(lab.client.exists, made))

    client.map("disk", lab.links)
    data = rng.randbytes(4 * KIB)
    blockio.write(lab.client, made[1], 0, data)
    blockio.assert_holds(lab.server, backing, 4 * MIB, data)


@pytest.mark.long
def test_many_devices_share_a_session_that_closes_with_the_last(lab, server, client, attach, rng):
    backings = [disks.ram_disk(lab.server, 4) for _ in range(8)]
    mapped = [attach(backing, f"disk{index}") for index, backing in enumerate(backings)]
    assert [disk.name for disk in mapped] == [f"ibnbd{index}" for index in range(8)]
    assert len(client.sessions()) == len(server.sessions()) == 1

    contents = [rng.randbytes(64 * KIB) for _ in mapped]
    for job in [blockio.start_write(lab.client, disk.device, 0, data)
                for disk, data in zip(mapped, contents)]:
        job.wait()
    for backing, data in zip(backings, contents):
        blockio.assert_holds(lab.server, backing, 0, data)

    for disk in mapped[:-1]:
        disk.unmap()
    blockio.assert_works(mapped[-1], rng)
    mapped[-1].unmap()
    wait_until(lambda: not (client.sessions() or server.sessions()), "the session to close")
    assert client.children("devices") == []


def test_a_new_device_takes_the_lowest_free_number(lab, client, attach):
    mapped = [attach(disks.null_blk(lab.server), name) for name in "abc"]
    mapped[1].unmap()
    mapped[0].unmap()
    assert client.map("b").name == "ibnbd0"


@each_kernel_in_full
def test_a_device_follows_its_disks_size_while_in_use(lab, server, attach, rng, seed):
    loop = disks.loop(lab.server, 16)
    disk = attach(loop.device)
    export, = server.exports()
    io = verified_io(lab.client, disk.device, seed)
    for size_mib in (48, 56):
        loop.resize(size_mib)
        export.rescan()
        wait_until(lambda: disk.size == size_mib * MIB, f"the device to have {size_mib} MiB")
        assert int(export.read("size")) == disk.size
        data = rng.randbytes(4 * KIB)
        blockio.write(lab.client, disk.device, disk.size - len(data), data)
        blockio.assert_holds(lab.server, loop.device, disk.size - len(data), data)
    io.finish()


def test_an_open_device_is_unmapped_only_by_force(lab, client, disk, rng):
    with blockio.held_open(lab.client, disk.device):
        assert_refused(disk, "unmap", 1, "EBUSY")
        blockio.assert_works(disk, rng)
        disk.write("unmap", " force\r\n")
        assert client.disks() == []
    wait_until(lambda: not client.sessions(), "the session to close")


@fault
def test_a_forced_unmap_ends_io_that_waits_for_a_dead_server(lab, client, disk, seed):
    io = verified_io(lab.client, disk.device, seed)
    for link in lab.links:
        link.silence()
    disk.unmap(force=True)
    assert "wrong data" not in io.failure()
    wait_until(lambda: not client.sessions(), "the session to close")
    lab.client.run("rmmod ibnbd_client ibtrs_client")


@each_kernel_in_full
@pytest.mark.long
def test_mapping_and_unmapping_100_times_leaves_nothing(lab, server, client, export):
    paths = " ".join(f"path={link.path}" for link in lab.links)
    lab.client.run(f"""
        for _ in {{1..100}}; do
            echo 'session=lab {paths} export=disk' >{client.folder}/map_device
            echo 1 >/sys/block/ibnbd0/ibnbd/unmap
        done""", timeout=600)
    wait_until(lambda: not (client.sessions() or server.sessions()), "the sessions to close")
    assert export.read("sessions") == ""
    wait_until(lambda: " RC " not in lab.client.run("rdma resource show qp"), "every QP to go")


@everywhere
def test_every_module_unloads_cleanly_and_loads_again(lab, server, client, disk, backing, rng):
    lab.server.modprobe("ibtrs_echo_server", tcp=int(lab.config.tcp))
    lab.client.modprobe("ibtrs_echo_client", path=lab.links[0].path)
    blockio.assert_works(disk, rng)
    disk.unmap()

    cleanup.unload_product(lab.client)

    assert not [name for name in lab.client.listdir("/sys/module") + lab.client.listdir(
        "/sys/kernel") if name.startswith(cleanup.PRODUCT_PREFIXES)]
    left = lab.client.run("rdma resource show pd; rdma resource show cq; rdma resource show cm_id")
    assert "ibtrs" not in left
    server.load()
    client.load()
    server.export("disk", backing)
    blockio.assert_works(client.map("disk", lab.links), rng)
