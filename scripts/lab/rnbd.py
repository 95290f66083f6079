# SPDX-License-Identifier: GPL-2.0
"""Mainline's RNBD, unchanged, as a peer."""

import re
from collections.abc import Sequence

from .machine import Machine
from .sysfs import Folder
from .waiting import wait_until

CLOSE_LIMIT_S = 120
PREEMPTION = "/sys/kernel/debug/sched/preempt"


def _unload(machine: Machine, side: str) -> None:
    # RTRS closes a session in the background, and warns if it is unloaded meanwhile.
    wait_until(lambda: not machine.listdir(f"/sys/class/rtrs-{side}"),
               "RTRS to close its sessions", timeout=CLOSE_LIMIT_S)
    machine.run(f"rmmod rnbd_{side} rtrs_{side}")


class Server:
    """It offers every device of its machine to anyone."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def load(self, **parameters: object) -> None:
        self.machine.modprobe("rtrs_server", **parameters)
        self.machine.modprobe("rnbd_server")

    def unload(self) -> None:
        _unload(self.machine, "server")


class Disk(Folder):
    @property
    def device(self) -> str:
        return "/dev/" + self.folder.split("/")[3]

    def unmap(self, *, force: bool = False) -> None:
        self.write("unmap_device", "force" if force else "normal")


class Client:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def load(self) -> None:
        self.machine.modprobe("rnbd_client")

    def unload(self) -> None:
        _unload(self.machine, "client")

    def map(self, device_path: str, paths: Sequence[str], *, session: str = "mainline",
            access: str = "rw") -> Disk:
        before = {disk.folder for disk in self.disks()}
        self.machine.write("/sys/class/rnbd-client/ctl/map_device", " ".join(
            [f"sessname={session}", *(f"path={path}" for path in paths),
             f"device_path={device_path}", f"access_mode={access}"]))
        # Its default policy marks paths in a list for each CPU, and fails I/O if it is preempted.
        if re.search(r"\((full|lazy)\)", self.machine.attempt(f"cat {PREEMPTION}").stdout):
            self.machine.write(f"/sys/class/rtrs-client/{session}/mpath_policy", "round-robin")
        disk, = (disk for disk in self.disks() if disk.folder not in before)
        return disk

    def disks(self) -> list[Disk]:
        return [Disk(self.machine, f"/sys/block/{name}/rnbd")
                for name in self.machine.listdir("/sys/block") if name.startswith("rnbd")]

    def path(self, path: str, session: str = "mainline") -> Folder:
        return Folder(self.machine,
                      f"/sys/class/rtrs-client/{session}/paths/{path.replace(',', '@')}")
