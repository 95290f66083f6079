# SPDX-License-Identifier: GPL-2.0
"""Regular files as exports."""

import pytest

from lab import disks, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import each_kernel_in_full

pytestmark = each_kernel_in_full


@pytest.fixture
def file(lab, backing):
    lab.server.run(f"mkfs.ext4 -q {backing}")
    folder = disks.mount(lab.server, backing)
    lab.server.mounts.pop()
    lab.server.defer(f"until umount {folder}; do sleep 0.1; done")
    lab.server.run(f"truncate -s 8M {folder}/try.img")
    return f"{folder}/try.img"


def test_a_file_is_served_with_direct_io_and_returns_after_a_restart(lab, ctl, client, file, rng):
    lab.server.run(f"cd $(dirname {file}); ibtrsctl export add try try.img --allow any")
    exported, = ctl("export list")["exports"]
    assert exported["file"] == file
    assert lab.server.read(f"/sys/block/{exported['disk']}/loop/dio") == "1"
    disk, data = client.map("try", lab.links[:1]), rng.randbytes(64 * KIB)
    blockio.write(lab.client, disk.device, 0, data)

    ctl("save /tmp/files.json")
    lab.server.run("rmmod ibnbd_server ibtrs_server")
    ctl("apply /tmp/files.json")
    blockio.assert_holds(lab.client, disk.device, 0, data)
    assert ctl("apply /tmp/files.json")["steps"] == []
    ctl("export remove try --force")
    assert lab.server.read_bytes(file)[:len(data)] == data
    wait_until(lambda: not lab.server.run(f"losetup -j {file}"), "the loop device to go")


@pytest.mark.long
def test_a_file_has_one_export_which_follows_its_size(lab, ctl, client, file):
    lab.server.run(f"ln {file} {file}.link; : >{file}.empty")
    ctl(f"export add try {file} --allow any")
    assert "exists already" in ctl.error(f"export add try {file} --allow any", "exists")
    assert "exported or locked" in ctl.error(f"export add two {file}.link --allow any", "busy")
    assert "less than 4096" in ctl.error(f"export add two {file}.empty --allow any", "invalid")
    disk = client.map("try", lab.links)
    lab.server.run(f"truncate -s 12M {file}")
    ctl("export rescan try")
    wait_until(lambda: disk.size == 12 * MIB, "the client to follow")


@pytest.mark.long
def test_another_file_of_the_same_name_is_another_disk(lab, ctl, client, file):
    ctl(f"export add try {file} --allow any")
    disk = client.map("try", lab.links)
    lab.server.run(f"rmmod ibnbd_server ibtrs_server; rm {file}; truncate -s 8M {file}")
    ctl(f"export add try {file} --allow any")
    assert "its identity has changed" in disk.wait_state("failed")
