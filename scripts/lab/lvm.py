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


def configure(guest: Machine) -> None:
    guest.run("rm -rf /etc/lvm; mkdir /etc/lvm; modprobe dm-thin-pool")
    guest.write("/etc/lvm/lvm.conf", SETTINGS)


def make_pool(guest: Machine, size_mib: int = 64, device: str = "") -> None:
    device = device or disks.loop(guest, size_mib + 64).device
    configure(guest)
    guest.run(f"""
        vgcreate --metadatasize 8M {GROUP} {device}
        lvcreate --thin --size {size_mib}M --poolmetadatasize 16M --poolmetadataspare n {POOL}""")
    guest.defer(f"dmsetup remove_all; rm -rf /dev/{GROUP}; [[ ! -e /dev/mapper/vg--0-thin_tdata ]]")


def logical_volumes(guest: Machine) -> list[str]:
    """Without the pool."""
    return [name for name in guest.run(f"lvs --noheadings -o lv_name {GROUP}").split()
            if f"{GROUP}/{name}" != POOL]
