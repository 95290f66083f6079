# SPDX-License-Identifier: GPL-2.0
"""An LVM thin pool in a guest, which has no udev and keeps no backups."""

from . import disks
from .machine import Machine

GROUP = "vg-0"
POOL = f"{GROUP}/thin"
SETTINGS = """
    devices { obtain_device_list_from_udev = 0 filter = ["a|/dev/loop|", "r|.|"] }
    backup { backup = 0 archive = 0 }
    activation { udev_sync = 0 udev_rules = 0 monitoring = 0 reserved_memory = 0 }
"""


def make_pool(guest: Machine, size_mib: int = 64) -> None:
    device = disks.loop(guest, size_mib + 64).device
    guest.run("rm -rf /etc/lvm; mkdir /etc/lvm")
    guest.write("/etc/lvm/lvm.conf", SETTINGS)
    guest.run(f"""
        modprobe dm-thin-pool
        vgcreate --metadatasize 8M {GROUP} {device}
        lvcreate --thin --size {size_mib}M --poolmetadatasize 16M --poolmetadataspare n {POOL}""")
    guest.defer(f"dmsetup remove_all; rm -rf /dev/{GROUP}; [[ ! -e /dev/mapper/vg--0-thin_tdata ]]")


def logical_volumes(guest: Machine) -> list[str]:
    """Without the pool."""
    return [name for name in guest.run(f"lvs --noheadings -o lv_name {GROUP}").split()
            if f"{GROUP}/{name}" != POOL]
