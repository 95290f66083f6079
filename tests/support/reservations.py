# SPDX-License-Identifier: GPL-2.0
"""Calls of IOC_PR_* in a guest, and LIO's disks to hold their results against."""

from lab import disks, wait_until

WRITE_EXCLUSIVE, EXCLUSIVE_ACCESS, WRITE_EXCLUSIVE_REG_ONLY = 1, 2, 3
IGNORE_KEY = 1
TARGET = f"{disks.CONFIGFS}/target"


def start_calls(guest, devices, *calls):
    """tests/guest/reservations.py says what a call looks like."""
    file = guest.unique_name("/tmp/calls")
    guest.write(file, "\n".join(calls))
    return guest.start_program("tests/guest/reservations.py", file, *devices)


def results_of(guest, devices, *calls):
    return start_calls(guest, devices, *calls).wait(timeout=600).stdout.splitlines()


def lio_disks(guest, count):
    """One disk of the kernel's SCSI target, as each of so many initiators sees it."""
    store = f"{TARGET}/core/iblock_0/disk"
    guest.run(f"""
        modprobe -a sd_mod target_core_iblock tcm_loop
        mkdir -p /etc/target/pr
        grep -qx /etc/target {TARGET}/dbroot || echo /etc/target >{TARGET}/dbroot
        mkdir -p {store}
        echo udev_path={disks.ram_disk(guest)} >{store}/control
        echo 1 >{store}/enable""")
    guest.defer(f"rmdir {store} $(dirname {store}) {TARGET}/loopback")
    devices = []
    for index in range(count):
        target = f"{TARGET}/loopback/naa.500140500000000{index}"
        group = f"{target}/tpgt_1"
        guest.run(f"""
            mkdir -p {group}/lun/lun_0
            echo naa.500140500000001{index} >{group}/nexus
            ln -s {store} {group}/lun/lun_0/disk""")
        guest.defer(f"rm {group}/lun/lun_0/disk; rmdir {group}/lun/lun_0 {group} {target}")
        folder = f"/sys/class/scsi_disk/{guest.read(f'{group}/address')}:0/device/block"
        name, = wait_until(lambda: guest.attempt(f"ls {folder}").stdout.split(), "LIO's disk")
        wait_until(lambda: guest.attempt(f": </dev/{name}").status == 0, name)
        devices.append(f"/dev/{name}")
    return devices
