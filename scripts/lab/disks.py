# SPDX-License-Identifier: GPL-2.0
"""Block devices and mounts inside a guest. Each is torn down when the lab is reset."""

from dataclasses import dataclass

from .machine import Machine
from .waiting import wait_until

CONFIGFS = "/sys/kernel/config"
SCSI_DEBUG = "/sys/bus/pseudo/drivers/scsi_debug"
SCSI_DEBUG_DISKS = f"{SCSI_DEBUG}/adapter*/host*/target*/*/block/*"


def mount_configfs(guest: Machine) -> None:
    if " configfs " not in guest.read("/proc/mounts"):
        guest.run(f"modprobe configfs; mount -t configfs configfs {CONFIGFS}")


def null_blk(guest: Machine, size_mib: int = 1024, **attributes: int) -> str:
    """A disk that keeps nothing. The attributes are null_blk's configfs files."""
    if not guest.exists(f"{CONFIGFS}/nullb"):
        mount_configfs(guest)
        guest.run("modprobe null_blk nr_devices=0")
    name = guest.unique_name("disk")
    folder = f"{CONFIGFS}/nullb/{name}"
    guest.run(f"mkdir {folder}")
    guest.defer(f"rmdir {folder}")
    for attribute, value in {"size": size_mib, **attributes, "power": 1}.items():
        guest.write(f"{folder}/{attribute}", value)
    return f"/dev/{name}"


def ram_disk(guest: Machine, size_mib: int = 64, **attributes: int) -> str:
    """A null_blk disk that keeps its data, and takes discards."""
    return null_blk(guest, size_mib, **{"memory_backed": 1, "discard": 1, **attributes})


@dataclass(frozen=True)
class Loop:
    guest: Machine
    device: str
    file: str

    def resize(self, size_mib: int) -> None:
        self.guest.run(f"truncate -s {size_mib}M {self.file}; losetup -c {self.device}")


def loop(guest: Machine, size_mib: int = 64, *, sector_size: int = 512) -> Loop:
    """A disk on a file in the guest's memory, with a volatile cache, discard and write-zeroes."""
    file = guest.unique_name("/tmp/loop")
    device = guest.run(f"modprobe loop; truncate -s {size_mib}M {file}; "
                       f"losetup --find --show --sector-size {sector_size} {file}")
    guest.defer(f"losetup -d {device}; rm {file}")
    return Loop(guest, device, file)


def scsi_debug(guest: Machine, size_mib: int = 64, **parameters: object) -> str:
    """A SCSI disk, with a wwid. The parameters are the module's, so a guest has one at a time."""
    guest.modprobe("sd_mod")
    guest.modprobe("scsi_debug", dev_size_mb=size_mib, delay=parameters.pop("delay", 0),
                   **parameters)
    guest.defer("rmmod scsi_debug")
    folder = wait_until(lambda: guest.attempt(f"ls -d {SCSI_DEBUG_DISKS}").stdout.strip(),
                        "the SCSI disk")
    device = "/dev/" + folder.rpartition("/")[2]
    wait_until(lambda: guest.attempt(f": <{device}").status == 0, device)
    return device


@dataclass(frozen=True)
class Mapped:
    """A device-mapper disk."""

    guest: Machine
    name: str
    device: str

    def reload(self, table: str) -> None:
        self.guest.run(f"dmsetup reload {self.name} <<<'{table}'; "
                       f"dmsetup resume --noudevsync --nolockfs {self.name}")

    def suspend(self) -> None:
        """Hold all I/O until `resume`."""
        self.guest.run(f"dmsetup suspend --noudevsync --nolockfs {self.name}")

    def resume(self) -> None:
        self.guest.run(f"dmsetup resume --noudevsync {self.name}")


def device_mapper(guest: Machine, table: str) -> Mapped:
    """For example f"0 {sectors(guest, disk)} delay {disk} 0 500"."""
    name = guest.unique_name("mapped")
    minor = guest.run(f"modprobe dm-mod; dmsetup create --noudevsync {name} <<<'{table}'; "
                      f"dmsetup info -c --noheadings -o minor {name}")
    guest.defer(f"dmsetup remove --noudevsync --retry {name}")
    disk = f"dm-{int(minor)}"
    guest.write(f"/sys/block/{disk}/queue/iostats", "1")  # Linux 6.1 alone leaves them off.
    return Mapped(guest, name, f"/dev/{disk}")


def resume_all_mapped(guest: Machine) -> None:
    for name in guest.listdir("/sys/block"):
        if name.startswith("dm-") and guest.read(f"/sys/block/{name}/dm/suspended") == "1":
            Mapped(guest, guest.read(f"/sys/block/{name}/dm/name"), f"/dev/{name}").resume()


def stop_arrays(guest: Machine) -> None:
    for name in guest.listdir("/sys/block"):
        if name.startswith("md"):
            guest.attempt(f"echo clear >/sys/block/{name}/md/array_state")


def sectors(guest: Machine, device: str) -> int:
    return int(guest.read(f"/sys/class/block/{device.removeprefix('/dev/')}/size"))


def sectors_written(guest: Machine, device: str) -> int:
    return int(guest.read(f"/sys/class/block/{device.removeprefix('/dev/')}/stat").split()[6])


def in_flight(guest: Machine, device: str) -> tuple[int, int]:
    """Reads, and writes."""
    reads, writes = guest.read(f"/sys/class/block/{device.removeprefix('/dev/')}/inflight").split()
    return int(reads), int(writes)


def virtio_disk(guest: Machine, serial: str) -> str:
    """The device of one of the disks that outlive a reboot."""
    guest.modprobe("virtio_blk")
    device, = (f"/dev/{name}" for name in guest.listdir("/sys/block")
               if name.startswith("vd") and guest.read(f"/sys/block/{name}/serial") == serial)
    return device


def mount(guest: Machine, device: str, options: str = "defaults", kind: str = "ext4") -> str:
    folder = guest.unique_name("/tmp/mount")
    guest.run(f"mkdir {folder}; mount -t {kind} -o {options} {device} {folder}")
    guest.mounts.append(folder)
    return folder


def unmount_all(guest: Machine) -> None:
    while guest.mounts:
        folder = guest.mounts.pop()
        guest.run(f"if grep -q ' {folder} ' /proc/mounts; then umount {folder}; fi")
