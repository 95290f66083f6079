# SPDX-License-Identifier: GPL-2.0
"""ibtrsctl shutdown, against the real modules. test_installed.py has it run by systemd."""

from lab import disks


def test_a_shutdown_takes_a_stack_apart_and_loses_no_file(lab, ctl, disk, backing):
    guest = lab.client
    guest.run(f"""
        modprobe dm-mod
        dmsetup create --noudevsync stacked <<<'0 16384 linear {disk.device} 0'
        mkfs.ext4 -q /dev/dm-0""")
    guest.write(disks.mount(guest, "/dev/dm-0") + "/file", "never synced")

    ctl("shutdown begin --timeout 7")
    assert disk.read("no_path_timeout_s") == "7"
    assert [step["action"] for step in ctl("shutdown finish")["steps"]] == [
        "unmount", "stop", "unmap", "unload", "unload"]
    assert "ibtrs" not in guest.read("/proc/modules")
    assert guest.read(disks.mount(guest, backing, "ro,noload") + "/file") == "never synced"
