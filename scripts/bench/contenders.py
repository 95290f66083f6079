# SPDX-License-Identifier: GPL-2.0
"""The transports under test, each behind the same few operations."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lab import Lab, Link, disks, ibnbd, wait_until
from lab.sysfs import Folder

DISK_MIB = 1024


class Contender(ABC):
    device: str  # on the client

    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    @abstractmethod
    def serve(self, backing: str, links: list[Link]) -> None:
        """Load the modules of both ends, and offer a disk."""

    @abstractmethod
    def attach(self, backing: str, links: list[Link]) -> str:
        """Connect, with a path on each link in this order, and return the client's device."""

    @abstractmethod
    def detach(self) -> None:
        """Undo what resetting the lab does not."""

    @abstractmethod
    def connected(self, link: Link) -> bool:
        """Whether the client holds its path on this link to be working."""


class Ibtrs(Contender):
    def serve(self, backing: str, links: list[Link]) -> None:
        server = ibnbd.Server(self.lab.server)
        server.load()
        server.export("bench", backing)
        ibnbd.Client(self.lab.client).load()

    def attach(self, backing: str, links: list[Link]) -> str:
        self._disk = ibnbd.Client(self.lab.client).map("bench", links)
        self.session = self._disk.session
        return self._disk.device

    def detach(self) -> None:
        self._disk.unmap()

    def connected(self, link: Link) -> bool:
        return self.session.path(link).connected


class Rnbd(Contender):
    always_invalidate = "Y"

    def serve(self, backing: str, links: list[Link]) -> None:
        self.lab.server.modprobe("rtrs_server", always_invalidate=self.always_invalidate)
        self.lab.server.modprobe("rnbd_server")
        self.lab.client.modprobe("rnbd_client")

    def attach(self, backing: str, links: list[Link]) -> str:
        paths = " ".join(f"path={link.path}" for link in links)
        self.lab.client.write("/sys/class/rnbd-client/ctl/map_device",
                              f"sessname=bench {paths} device_path={backing}")
        return "/dev/rnbd0"

    def detach(self) -> None:
        self.lab.client.write("/sys/block/rnbd0/rnbd/unmap_device", "normal")
        # RNBD closes its session in the background, and warns if it is unloaded meanwhile.
        for guest, side in ((self.lab.client, "client"), (self.lab.server, "server")):
            wait_until(lambda: not guest.listdir(f"/sys/class/rtrs-{side}"),
                       "RTRS to close its session", timeout=120)
        self.lab.client.run("rmmod rnbd_client rtrs_client")
        self.lab.server.run("rmmod rnbd_server rtrs_server")

    def connected(self, link: Link) -> bool:
        path = f"/sys/class/rtrs-client/bench/paths/{link.path.replace(',', '@')}"
        return self.lab.client.read(f"{path}/state") == "connected"


class RnbdWithoutInvalidation(Rnbd):
    always_invalidate = "N"


class Nvme(Contender):
    NQN = "nqn.2014-08.org.example:bench"
    PORT = 4420
    TARGET = f"{disks.CONFIGFS}/nvmet"
    SUBSYSTEM = f"{TARGET}/subsystems/{NQN}"

    def serve(self, backing: str, links: list[Link]) -> None:
        self.lab.client.modprobe("nvme_rdma")
        server = self.lab.server
        server.modprobe("nvmet_rdma")
        server.run(f"""
            mkdir -p {self.SUBSYSTEM}/namespaces/1
            cd {self.SUBSYSTEM}
            echo 1 >attr_allow_any_host
            echo -n {backing} >namespaces/1/device_path
            echo 1 >namespaces/1/enable""")
        for link in links:
            server.run(f"""
                mkdir {self.TARGET}/ports/{link.index + 1}
                cd {self.TARGET}/ports/{link.index + 1}
                echo rdma >addr_trtype
                echo ipv4 >addr_adrfam
                echo {link.server.ipv4} >addr_traddr
                echo {self.PORT} >addr_trsvcid
                ln -s {self.SUBSYSTEM} subsystems/""")

    def attach(self, backing: str, links: list[Link]) -> str:
        client = self.lab.client
        self._controllers = {link: self._connect(link) for link in links}
        names = wait_until(lambda: [name for name in client.listdir("/sys/block")
                                    if re.fullmatch(r"nvme\d+n\d+", name)], "the namespace")
        wait_until(lambda: client.exists(f"/dev/{names[0]}"), "the namespace's device")
        return f"/dev/{names[0]}"

    def detach(self) -> None:
        for controller in self._controllers.values():
            controller.write("delete_controller", 1)
        self.lab.server.run(f"""
            rm {self.TARGET}/ports/*/subsystems/*
            rmdir {self.TARGET}/ports/* {self.SUBSYSTEM}/namespaces/1 {self.SUBSYSTEM}""")

    def connected(self, link: Link) -> bool:
        return self._controllers[link].read("state") == "live"

    def _connect(self, link: Link) -> Folder:
        reply = self.lab.client.run(f"""
            exec 3<>/dev/nvme-fabrics
            printf %s transport=rdma,nqn={self.NQN},traddr={link.server.ipv4}\\
            ,trsvcid={self.PORT},host_traddr={link.client.ipv4} >&3
            cat <&3""")
        instance = re.findall(r"instance=(\d+)", reply)[0]
        return Folder(self.lab.client, f"/sys/class/nvme/nvme{instance}")


class Local(Contender):
    """The backing disk alone, which shows the cost of fio and the block layer."""

    def serve(self, backing: str, links: list[Link]) -> None:
        """There is no other end."""

    def attach(self, backing: str, links: list[Link]) -> str:
        return backing if self.lab.client is self.lab.server else backing_disk(self.lab, True)

    def detach(self) -> None:
        """There is only the disk, which the reset removes."""

    def connected(self, link: Link) -> bool:
        return True


PRODUCT = "ibtrs"
PEERS = ("rnbd", "rnbd-noinv", "nvme")
CONTENDERS: dict[str, Callable[[Lab], Contender]] = {
    PRODUCT: Ibtrs, "rnbd": Rnbd, "rnbd-noinv": RnbdWithoutInvalidation, "nvme": Nvme,
    "null_blk": Local}


def backing_disk(lab: Lab, on_client: bool = False) -> str:
    return disks.null_blk(lab.client if on_client else lab.server, DISK_MIB)


@contextmanager
def attached(name: str, lab: Lab, links: list[Link],
             before_connecting: Callable[[], object] = lambda: None) -> Iterator[Contender]:
    contender = CONTENDERS[name](lab)
    backing = backing_disk(lab)
    contender.serve(backing, links)
    before_connecting()
    contender.device = contender.attach(backing, links)
    wait_until(lambda: all(map(contender.connected, links)), f"{name}'s paths")
    for guest in lab.guests:
        guest.run("""
            for file in /sys/block/*/queue/scheduler; do
                if [[ -e $file ]]; then echo none >$file; fi
            done""")
    yield contender
    for link in links:
        link.heal()
    contender.detach()
    lab.reset()
