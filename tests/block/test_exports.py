# SPDX-License-Identifier: GPL-2.0
"""The files of /sys/kernel/ibnbd_server."""

import re

import pytest

from lab import disks
from support import blockio, special_disks
from support.blockio import MIB
from support.refusals import assert_all_refused, assert_refused, nothing_changes


def test_an_export_describes_itself(lab, server, client, export, backing):
    expected = {"device": backing, "access": "rw", "shared": "0", "size": str(64 * MIB),
                "wwid": "", "wwid_source": "none", "rtrs": "0", "allow": "any", "sessions": ""}
    assert {file: export.read(file) for file in expected} == expected
    for usage in (server.read("add_export"), export.read("rescan"), export.read("remove")):
        assert usage.startswith("Usage")

    client.map("disk", lab.links)
    session, = server.sessions()
    assert re.fullmatch(r"lab@[0-9a-f]{8}", session.name)
    assert export.read("sessions") == f"{session.name} rw"


def test_add_export_takes_any_order_blanks_and_crlf(server, backing):
    name = "0aZ_.:@-".ljust(63, "x")
    server.write("add_export", " \twwid=naa.1  shared=1 allow=192.0.2.0/24,2001:db8::/32 rtrs=0 "
                               f"access=ro\tdevice={backing} name={name} \r\n")
    export, = server.exports()
    assert export.name == name
    expected = {"access": "ro", "shared": "1", "wwid": "naa.1", "wwid_source": "operator",
                "allow": "192.0.2.0/24,2001:db8::/32"}
    assert {file: export.read(file) for file in expected} == expected


def test_add_export_refuses_what_is_wrong(lab, server, export, backing):
    device = f"device={disks.null_blk(lab.server)}"
    good = f"name=new {device} allow=any"
    bad_names = ("", "-a", ".", "..", "a/b", "é", "x" * 64)
    too_many = ",".join(f"192.0.2.{host}/32" for host in range(65))
    assert_all_refused(server, "add_export", {
        "EINVAL": ["\n", "words", f"name=new {device}", "name=new allow=any", f"{device} allow=any",
                   *(f"name={name} {device} allow=any" for name in bad_names),
                   *(f"{good} {extra}" for extra in (
                       "name=again", "colour=red", "access=wo", "shared=maybe", "rtrs=2", "wwid=",
                       "wwid=é", f"wwid={'x' * 128}")),
                   *(f"name=new {device} allow={allow}" for allow in ("", "all", "192.0.2/24"))],
        "EEXIST": [f"name=disk {device} allow=any"],
        "ENOENT": ["name=new device=/dev/missing allow=any"],
        "ENOTBLK": ["name=new device=/dev/null allow=any"],
        "EBUSY": [f"name=new device={backing} allow=any"],
        "ENOSPC": [f"name=new {device} allow={too_many}"]})


def test_an_exports_files_check_what_is_written(export):
    most = ",".join(f"192.0.2.{host}/32" for host in range(64))
    for value in (most, " 2001:db8::/32,198.51.100.0/24\r\n", "gid:fe80::/64", "any\n"):
        export.write("allow", value)
        if "gid" in value:
            assert export.read("allow").startswith("gid:fe80:")
        else:
            assert export.read("allow") == value.strip()
    assert_all_refused(export, "allow", {
        "EINVAL": ["\n", "nobody", "192.0.2.0/33", "::/129", "192.0.2.0/24,,", "192.0.2.0/24,x"],
        "ENOSPC": [f"{most},192.0.2.64/32"]})
    for file in ("rescan", "remove"):
        assert_all_refused(export, file, {"EINVAL": ["\n", "0", "yes please"]})
    export.write("rescan", " 1\r\n")
    export.write("remove", " 1\r\n")
    assert not export.exists()


def test_a_mounted_disk_and_a_writable_export_exclude_each_other(lab, server, backing):
    lab.server.run(f"mkfs.ext4 -q {backing} 8M")
    disks.mount(lab.server, backing)
    with nothing_changes(lab.server):
        assert_refused(server, "add_export", f"name=disk device={backing} allow=any", "EBUSY")
    disks.unmount_all(lab.server)

    export = server.export("disk", backing)
    assert lab.server.attempt(f"mount -t ext4 {backing} /mnt").status != 0
    export.remove()
    disks.mount(lab.server, backing)


def test_a_read_only_disk_cannot_be_exported_for_writing(lab, server, backing):
    lab.server.run(f"blockdev --setro {backing}")
    assert_refused(server, "add_export", f"name=disk device={backing} allow=any", "EROFS")
    server.export("disk", backing, access="ro")


def test_the_wwid_comes_from_the_disk_and_tells_partitions_apart(lab, server):
    whole = disks.scsi_debug(lab.server, 16)
    parts = special_disks.partition(lab.server, whole, (MIB, MIB), (4 * MIB, MIB))
    exports = [server.export(f"disk{index}", device, access="ro")
               for index, device in enumerate([whole, *parts])]
    assert {export.read("wwid_source") for export in exports} == {"disk"}
    assert len({export.read("wwid") for export in exports} - {""}) == 3


@pytest.mark.long
def test_a_volume_does_not_get_the_wwid_of_the_disk_below(lab, server):
    below = disks.scsi_debug(lab.server, 16)
    volume = disks.device_mapper(lab.server, f"0 2048 linear {below} 0")
    assert server.export("disk", volume.device).read("wwid_source") == "none"


def test_an_export_in_use_is_removed_only_by_force(lab, export, disk, rng):
    with nothing_changes(lab.server):
        assert_refused(export, "remove", 1, "EBUSY")
    blockio.assert_works(disk, rng)

    export.remove(force=True)
    assert not export.exists()
    assert "export was removed" in disk.wait_state("failed: ")
    with blockio.io_error():
        blockio.read(lab.client, disk.device, 0, 512)
