# SPDX-License-Identifier: GPL-2.0
"""An operator's mistakes cost no disk, and are named. The unit tests have the tool's own."""

import json

import pytest

from lab import disks, wait_until
from support import blockio
from support.blockio import KIB
from support.configs import fault
from support.refusals import assert_refused
from support.symptoms import log_lines

FILE = "/tmp/config.json"


@pytest.mark.long
def test_whoever_is_cut_off_is_named_and_fails_only_if_another_has_written(lab, client, ctl, attach,
                                                                           backing, rng):
    first, second = lab.links
    disk = attach(backing, links=[first], allow=first.client.ipv4)
    typo = f"export set disk --allow {second.client.ipv4}"
    assert f"Would cut off {lab.client.run('hostname')} (lab@" in ctl.text(f"{typo} --dry-run")
    blockio.assert_works(disk, rng)
    assert first.client.ipv4 in ctl.text(typo)
    disk.wait_state("waiting: ")

    other = client.map("disk", [second], session="other")
    blockio.assert_works(other, rng)
    other.unmap()
    ctl(f"export set disk --allow-add {first.client.ipv4}")
    assert "another writer" in disk.wait_state("failed: ")


@pytest.mark.long
def test_a_path_that_one_export_takes_from_the_others_names_that_export(lab, server, client, attach,
                                                                        backing):
    first, second = lab.links
    disk = attach(backing, "narrow")
    server.exports()[0].write("allow", first.client.ipv4)
    wait_until(lambda: "export narrow" in disk.session.path(second).read("detail"), "the cause")

    server.export("other", disks.null_blk(lab.server), allow=second.client.ipv4)
    assert f"export narrow keeps the session from using ip:{second.client.ipv4}" in assert_refused(
        client, "map_device", "session=lab export=other", "EACCES", "ibnbd_client")
    assert len(log_lines(lab.server, 'may not open "other"')) == 1
    assert "not_allowed 1" in server.read("refusals").splitlines()


@pytest.mark.long
def test_a_saved_export_follows_a_renamed_volume_and_not_its_name(lab, client, ctl, rng):
    def volume(uuid):
        below, data = disks.ram_disk(lab.server), rng.randbytes(4 * KIB)
        blockio.write(lab.server, below, 0, data)
        lab.server.run(f"modprobe dm-mod; dmsetup create --noudevsync vg-a --uuid {uuid} "
                       f"--table '0 2048 linear {below} 0'; dmsetup mknodes")
        lab.server.defer(f"dmsetup remove --noudevsync --retry --uuid {uuid}")
        return data

    data = volume("LVM-first")
    ctl("export add disk /dev/mapper/vg-a --allow any")
    ctl(f"save {FILE}")
    lab.server.defer(f"rm {FILE}")
    assert json.loads(lab.server.read(FILE))["version"] == 2
    lab.server.run("rmmod ibnbd_server; dmsetup rename --noudevsync vg-a vg-b; dmsetup mknodes")
    volume("LVM-second")

    assert "is another disk now" in lab.server.attempt(f"ibtrsctl apply {FILE}").stderr
    blockio.assert_holds(lab.client, client.map("disk", lab.links).device, 0, data)


@fault
def test_a_disks_name_stays_taken_while_anything_holds_it(lab, client, disk):
    with blockio.held_open(lab.client, disk.device):
        disk.unmap(force=True)
        again = client.map("disk", lab.links)
        assert again.name != disk.name
        again.unmap()
    assert client.map("disk", lab.links).name == disk.name
