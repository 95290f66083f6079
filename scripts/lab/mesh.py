# SPDX-License-Identifier: GPL-2.0
"""Several servers and clients, with a wire from each client to each server."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from . import cache, host, kernels, module_tree
from .config import Config
from .fleet import Fleet
from .guest import Guest
from .links import IPV4_NETWORKS, ip_batch
from .network import DRIVER_MODULES
from .qemu import MTU, Hardware
from .wire import make_wire

DISK = "/dev/loop0"


@dataclass(frozen=True)
class Port:
    guest: Guest
    interface: str
    mac: str
    address: str


class Mesh(Fleet):
    """Each server has DISK, whose unflushed writes end with its power, and keeps its records."""

    def __init__(self, config: Config, servers: Sequence[str], clients: Sequence[str],
                 disk_mib: int) -> None:
        super().__init__()
        self.config = config
        kernel = kernels.prepare(config.kernel)
        with ExitStack() as resources:
            folder = resources.enter_context(cache.scratch_folder())
            shared = folder / "shared"
            module_tree.assemble(kernel, shared, product=True, adapter=False)
            (shared / "checkout").write_text(str(host.REPOSITORY))
            self.servers, self.clients = (
                [Guest(name, Hardware(config, kernel, shared, folder / f"{name}.console"))
                 for name in names] for names in (servers, clients))
            self.guests = self.servers + self.clients
            for server in self.servers:
                server.hardware.disks["disk"] = folder / f"{server.name}.disk"
                with server.hardware.disks["disk"].open("wb") as disk:
                    disk.truncate(disk_mib << 20)
            self._ports: dict[tuple[Guest, Guest], Port] = {}  # by its guest and the other
            for client in self.clients:
                for server in self.servers:
                    self._lay_wire(resources, server, client)
            self._resources = resources.pop_all()

    def __enter__(self) -> "Mesh":
        host.progress(f"booting {len(self.guests)} guests of {self.config}")
        try:
            self.boot(*self.guests)
        except BaseException:
            self.close()
            raise
        return self

    def boot(self, *guests: Guest) -> None:
        """Their wires come up whole, and no service is loaded."""
        super().boot(*guests)
        for job in [guest.start(self._set_up(guest)) for guest in guests]:
            job.wait()

    def path(self, client: Guest, server: Guest) -> str:
        return f"{'tcp' if self.config.tcp else 'ip'}:{self._ports[server, client].address}"

    def address(self, server: Guest) -> str:
        """One that every client reaches, over TCP."""
        return f"203.0.113.{self.servers.index(server) + 1}"

    def silence(self, guest: Guest, toward: Guest) -> None:
        """Drop all that the one sends to the other."""
        self._shape(self._ports[guest, toward], "loss 100%")

    def heal(self, guest: Guest, toward: Guest) -> None:
        self._shape(self._ports[guest, toward], "")

    def _shape(self, port: Port, netem: str) -> None:
        if port.guest.powered:
            port.guest.run(f"tc qdisc change dev {port.interface} root netem {netem}")

    def _lay_wire(self, resources: ExitStack, server: Guest, client: Guest) -> None:
        first = 2 * len(self._ports)
        for number, (guest, other), end in zip((first + 1, first + 2),
                                               ((server, client), (client, server)), make_wire()):
            port = Port(guest, f"eth{len(guest.hardware.nics)}", f"02:00:00:00:00:{number:02x}",
                        f"{IPV4_NETWORKS[0]}.{number}")
            self._ports[guest, other] = port
            guest.hardware.nics[port.mac] = resources.enter_context(end)

    def _set_up(self, guest: Guest) -> str:
        driver = "" if self.config.tcp else f"rdma_cm {DRIVER_MODULES[self.config.driver]}"
        links, shapes, devices = ["link set lo up"], [], []
        if guest in self.servers:
            links.append(f"address add {self.address(guest)} dev lo")
        for (owner, other), port in self._ports.items():
            if owner is guest:
                name, peer = port.interface, self._ports[other, owner]
                links += [f"link set {name} mtu {MTU} up",
                          f"address add {port.address}/30 dev {name}",
                          f"neigh replace {peer.address} lladdr {peer.mac} dev {name} "
                          "nud permanent"]
                if other in self.servers:
                    links.append(f"route add {self.address(other)} via {peer.address}")
                shapes.append(f"qdisc add dev {name} root netem")
                devices.append(f"rdma link add rdma_{name} type {self.config.driver} netdev {name}")
        return "\n".join([
            f"modprobe -q crc32-pclmul || true; modprobe -a virtio_net sch_netem {driver}",
            ip_batch(links), "tc -batch - <<END", *shapes, "END",
            *(devices if driver else []),
            # The page cache below the loop device is the disk's volatile cache.
            f"""modprobe -a virtio_blk loop; losetup {DISK} /dev/vda
            mkdir -p /run/lab/{guest.name}; ln -s /run/lab/{guest.name} /var/lib/ibtrs"""
            if guest in self.servers else ""])
