# SPDX-License-Identifier: GPL-2.0
"""The transports under test, each behind the same few operations.

They may run on real hosts, so each finds its disk by its own name and touches no other.
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lab import Machine, disks, ibnbd, ibtrs, keys, packages, rnbd, wait_until
from lab.sysfs import Folder

from .rig import Rig, Route

DISK_MIB = 1024


class Contender(ABC):
    device: str  # on the client

    def __init__(self, rig: Rig) -> None:
        self.rig = rig

    @abstractmethod
    def serve(self, backing: str, routes: list[Route]) -> None:
        """Load the modules of both ends, and offer a disk."""

    @abstractmethod
    def attach(self, backing: str, routes: list[Route]) -> str:
        """Connect, with a path on each route in this order, and return the client's device."""

    @abstractmethod
    def detach(self) -> None:
        """Undo what resetting the rig does not."""

    @abstractmethod
    def connected(self, route: Route) -> bool:
        """Whether the client holds its path on this route to be working."""


class Ibtrs(Contender):
    port = 1234
    protection = "none"

    def serve(self, backing: str, routes: list[Route]) -> None:
        server = ibnbd.Server(self.rig.server)
        server.load(port=self.port)
        self._export = server.export("bench", backing,
                                     allow=",".join(route.source for route in routes))
        self._client = ibnbd.Client(self.rig.client, port=self.port, **keys.map_options(
            self.rig.client, self.rig.server, self.protection))
        self._client.load()

    def attach(self, backing: str, routes: list[Route]) -> str:
        self._disk = self._client.map("bench", [route.path.replace("ip:", self._kind)
                                                for route in routes])
        self.session = self._disk.session
        return self._disk.device

    def detach(self) -> None:
        self._disk.unmap()
        self._export.remove(force=True)

    def connected(self, route: Route) -> bool:
        return self.path(route).connected

    def path(self, route: Route) -> ibtrs.Path:
        return ibtrs.Path(self.rig.client,
                          f"{self.session.folder}/paths/{self._kind}{route.destination}")

    @property
    def _kind(self) -> str:
        return "tcp:" if self.rig.client.uses_tcp else "ip:"


class IbtrsBesideRnbd(Ibtrs):
    port = 1233


class IbtrsWithoutCopies(Ibtrs):
    def serve(self, backing: str, routes: list[Route]) -> None:
        self.rig.client.modprobe("ibtrs_core", inline_size=0)
        super().serve(backing, routes)


class IbtrsWithChecksums(Ibtrs):
    protection = "checksum"


class IbtrsEncrypted(Ibtrs):
    protection = "encrypt"


class Rnbd(Contender):
    always_invalidate = "Y"

    def serve(self, backing: str, routes: list[Route]) -> None:
        self._server, self._client = rnbd.Server(self.rig.server), rnbd.Client(self.rig.client)
        self._server.load(always_invalidate=self.always_invalidate)
        self._client.load()

    def attach(self, backing: str, routes: list[Route]) -> str:
        self._disk = self._client.map(backing, [route.path for route in routes], session="bench")
        return self._disk.device

    def detach(self) -> None:
        self._disk.unmap()
        self._client.unload()
        self._server.unload()

    def connected(self, route: Route) -> bool:
        return self._client.path(route.path, "bench").read("state") == "connected"


class RnbdWithoutInvalidation(Rnbd):
    always_invalidate = "N"


class Nvme(Contender):
    NQN = "nqn.2014-08.org.example:bench"
    PORT = 4420
    TARGET = f"{disks.CONFIGFS}/nvmet"
    SUBSYSTEM = f"{TARGET}/subsystems/{NQN}"
    port_settings = connect_options = ""
    first_port = 1

    def serve(self, backing: str, routes: list[Route]) -> None:
        server = self.rig.server
        self._transport = "tcp" if server.uses_tcp else "rdma"
        self.rig.client.modprobe(f"nvme_{self._transport}")
        server.modprobe(f"nvmet_{self._transport}")
        server.run(f"""
            mkdir -p {self.SUBSYSTEM}/namespaces/1
            cd {self.SUBSYSTEM}
            echo 1 >attr_allow_any_host
            echo -n {backing} >namespaces/1/device_path
            echo 1 >namespaces/1/enable""")
        self._ports = [f"{self.TARGET}/ports/{self.first_port + number}"
                       for number in range(len(routes))]
        for port, route in zip(self._ports, routes):
            server.run(f"""
                mkdir {port}
                cd {port}
                echo {self._transport} >addr_trtype
                echo ipv4 >addr_adrfam
                echo {route.destination} >addr_traddr
                echo {self.PORT} >addr_trsvcid
                {self.port_settings}
                ln -s {self.SUBSYSTEM} subsystems/""")

    def attach(self, backing: str, routes: list[Route]) -> str:
        self._controllers = {route: self._connect(route) for route in routes}
        name, = wait_until(self._namespaces, "the namespace")
        wait_until(lambda: self.rig.client.exists(f"/dev/{name}"), "the namespace's device")
        return f"/dev/{name}"

    def detach(self) -> None:
        for controller in self._controllers.values():
            controller.write("delete_controller", 1)
        for port in self._ports:
            self.rig.server.run(f"rm {port}/subsystems/{self.NQN}; rmdir {port}")
        self.rig.server.run(f"rmdir {self.SUBSYSTEM}/namespaces/1 {self.SUBSYSTEM}")

    def connected(self, route: Route) -> bool:
        return self._controllers[route].read("state") == "live"

    def _namespaces(self) -> list[str]:
        client = self.rig.client
        return [name for name in client.listdir("/sys/block")
                if re.fullmatch(r"nvme\d+n\d+", name)
                and client.read(f"/sys/block/{name}/device/subsysnqn") == self.NQN]

    def _connect(self, route: Route) -> Folder:
        reply = self.rig.client.run(f"""
            exec 3<>/dev/nvme-fabrics
            printf %s transport={self._transport},nqn={self.NQN},traddr={route.destination}\\
            ,trsvcid={self.PORT},host_traddr={route.source}{self.connect_options} >&3
            cat <&3""")
        instance = re.findall(r"instance=(\d+)", reply)[0]
        return Folder(self.rig.client, f"/sys/class/nvme/nvme{instance}")


class NvmeOverTls(Nvme):
    """For one guest in the lab. Only Debian 13 has the daemon that makes the handshakes."""

    HOST_NQN = "nqn.2014-08.org.example:host"
    port_settings = "echo tls1.3 >addr_tsas"
    connect_options = f",hostnqn={HOST_NQN},hostid=00000000-0000-4000-8000-000000000001,tls"

    def serve(self, backing: str, routes: list[Route]) -> None:
        guest = self.rig.server
        root = packages.TRIXIE.root("tls", ["base-files", "ktls-utils", "nvme-cli"])
        inside = f"chroot /run/host{root}"
        for folder in ("proc", "sys"):
            guest.run(f"mount --bind /{folder} /run/host{root}/{folder}")
            guest.defer(f"umount /run/host{root}/{folder}")
        (root / "bench.conf").write_text("[authenticate]\nkeyrings=.nvme\n")
        guest.run(f"""
            modprobe -a aesni-intel tls nvme_tcp
            {inside} /usr/sbin/nvme gen-tls-key --hostnqn {self.HOST_NQN} --subsysnqn {self.NQN} \\
                --identity 1 --secret {os.urandom(32).hex()} --insert""")
        daemon = guest.start(f"exec {inside} /usr/sbin/tlshd --stderr --config /bench.conf")
        wait_until(lambda: daemon.stderr or not daemon.running, "tlshd")
        super().serve(backing, routes)


class Nbd(Contender):
    """The kernel's client, and QEMU's server with direct I/O. Only in the lab, and on one path."""

    def serve(self, backing: str, routes: list[Route]) -> None:
        self._server = self.rig.server.start(
            f"exec qemu-nbd --format raw --cache none --aio native --persistent {backing}")
        wait_until(lambda: ":10809 " in self.rig.server.run("ss -Hltn"), "qemu-nbd")
        self.rig.client.modprobe("nbd")
        root = packages.BOOKWORM.root("nbd", ["nbd-client"])
        self._program = (f"LD_LIBRARY_PATH=/run/host{root}/lib/x86_64-linux-gnu "
                         f"/run/host{root}/sbin/nbd-client")

    def attach(self, backing: str, routes: list[Route]) -> str:
        self.rig.client.run(f"{self._program} {routes[0].destination} /dev/nbd0 -name ''")
        return "/dev/nbd0"

    def detach(self) -> None:
        self.rig.client.run(f"{self._program} -d /dev/nbd0")
        self._server.signal()
        self._server.wait(check=False)

    def connected(self, route: Route) -> bool:
        return self.rig.client.read("/sys/block/nbd0/size") != "0"


class Local(Contender):
    """The backing disk alone, which shows the cost of fio and the block layer."""

    def serve(self, backing: str, routes: list[Route]) -> None:
        """There is no other end."""

    def attach(self, backing: str, routes: list[Route]) -> str:
        return backing if self.rig.client is self.rig.server else backing_disk(self.rig.client)

    def detach(self) -> None:
        """There is only the disk, which the reset removes."""

    def connected(self, route: Route) -> bool:
        return True


PRODUCT = "ibtrs"
IN_TREE_RDS = "rds_rdma"
RDS_CONTENDERS = (PRODUCT, IN_TREE_RDS)
PEERS = ("rnbd", "rnbd-noinv", "nvme", "nbd", "nvme-tls", IN_TREE_RDS)
LOCAL = "null_blk"
CONTENDERS: dict[str, Callable[[Rig], Contender]] = {
    PRODUCT: Ibtrs, "rnbd": Rnbd, "rnbd-noinv": RnbdWithoutInvalidation, "nvme": Nvme,
    LOCAL: Local}
UNCOPIED = "ibtrs-uncopied"
PROTECTED = {"ibtrs-checksum": IbtrsWithChecksums, "ibtrs-encrypt": IbtrsEncrypted}
OVER_TCP = [PRODUCT, "nvme", "nbd"]
KINDS: dict[str, Callable[[Rig], Contender]] = {
    **CONTENDERS, **PROTECTED, UNCOPIED: IbtrsWithoutCopies, "nbd": Nbd, "nvme-tls": NvmeOverTls}


def backing_disk(guest: Machine, **attributes: int) -> str:
    return disks.null_blk(guest, DISK_MIB, **attributes)


def _attach(contender: Contender, routes: list[Route],
            before_connecting: Callable[[], object] = lambda: None,
            **disk_attributes: int) -> Contender:
    rig = contender.rig
    foreign = {guest: set(guest.listdir("/sys/block")) for guest in rig.guests}
    backing = backing_disk(rig.server, **disk_attributes)
    contender.serve(backing, routes)
    before_connecting()
    contender.device = contender.attach(backing, routes)
    wait_until(lambda: all(map(contender.connected, routes)), f"the paths of {contender.device}")
    for guest in rig.guests:
        for disk in set(guest.listdir("/sys/block")) - foreign[guest]:
            if guest.exists(scheduler := f"/sys/block/{disk}/queue/scheduler"):
                guest.write(scheduler, "none")
    return contender


@contextmanager
def attached(name: str, rig: Rig, routes: list[Route],
             before_connecting: Callable[[], object] = lambda: None,
             **disk_attributes: int) -> Iterator[Contender]:
    contender = _attach(KINDS[name](rig), routes, before_connecting, **disk_attributes)
    yield contender
    contender.detach()
    rig.reset()


@contextmanager
def side_by_side(names: list[str], rig: Rig, routes: list[Route]) -> Iterator[dict[str, str]]:
    """Each with a disk of its own. Gives their devices."""
    kinds = KINDS | {PRODUCT: IbtrsBesideRnbd}
    contenders = {name: _attach(kinds[name](rig), routes) for name in names}
    yield {name: contender.device for name, contender in contenders.items()}
    for contender in contenders.values():
        contender.detach()
    rig.reset()
