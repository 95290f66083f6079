# SPDX-License-Identifier: GPL-2.0
"""The RDS service's parameters and sysfs files, and the in-tree modules that it stands in for."""

from . import ibtrs
from .links import Link
from .machine import Machine
from .sysfs import Folder, format_options
from .waiting import wait_until

MODULE = "ibtrs_rds"
ROOT = f"/sys/kernel/{MODULE}"


class Peer(Folder):
    """A pair of addresses. Its folder may vanish at any time unless it has further paths."""

    @property
    def state(self) -> str:
        return self.read("state")

    @property
    def role(self) -> str:
        return self.read("role")

    @property
    def connected(self) -> bool:
        try:
            return self.state == "connected"
        except FileNotFoundError:
            return False

    @property
    def further_paths(self) -> list[str]:
        return self.read("paths").splitlines()

    @property
    def session(self) -> ibtrs.Session:
        """The transport's session at this end, whichever its role."""
        if self.role == "client":
            return self.client_session
        return ibtrs.Session(self.guest, f"{ibtrs.SERVER_ROOT}/{self._session_name()}")

    @property
    def client_session(self) -> ibtrs.ClientSession:
        return ibtrs.client_session(self.guest, self._session_name())

    def wait_connected(self, timeout: float = 60) -> None:
        wait_until(lambda: self.connected, f"{self.name} to connect", timeout=timeout)

    def _session_name(self) -> str:
        if not (name := self.read("session")):
            raise LookupError(f"{self.name} has no session")
        return name


class Service(Folder):
    """Addresses are bare, like 192.0.2.1."""

    def __init__(self, guest: Machine) -> None:
        super().__init__(guest, ROOT)
        self.parameters = Folder(guest, f"/sys/module/{MODULE}/parameters")

    def load(self, **parameters: object) -> None:
        if self.guest.uses_tcp and not self.exists():
            parameters.setdefault("carriers", "tcp")
        self.guest.modprobe(MODULE, **parameters)

    def unload(self) -> None:
        _unload(self.guest, MODULE)

    def allow(self, prefixes: str) -> None:
        self.parameters.write("allow", prefixes)

    def allowed(self) -> str:
        return self.parameters.read("allow")

    def peer(self, local: str, peer: str) -> Peer:
        return Peer(self.guest, f"{self.folder}/peers/ip:{local}@ip:{peer}")

    def peers(self) -> list[Peer]:
        return [Peer(self.guest, folder) for folder in self.children("peers")]

    def add_path(self, local: str, peer: str, path: Link | str) -> None:
        """A link stands for its path from the end that `local` is at, in that family."""
        self.write("add_path", _path_options(local, peer, path))

    def remove_path(self, local: str, peer: str, path: Link | str) -> None:
        self.write("remove_path", _path_options(local, peer, path))


class InTree:
    """Linux's own rds and rds_rdma, which the stock kernels have."""

    def __init__(self, guest: Machine) -> None:
        self.guest = guest

    def load(self) -> None:
        self.guest.modprobe("rds_rdma")

    def unload(self) -> None:
        for module in ("rds_tcp", "rds_rdma", "rds"):
            if self.guest.exists(f"/sys/module/{module}"):
                _unload(self.guest, module)


def _path_options(local: str, peer: str, path: Link | str) -> str:
    if isinstance(path, Link):
        # An end has the same host number on every link.
        ends = (path.client, path.server)
        addresses = [end.ipv6 if ":" in local else end.ipv4 for end in ends]
        if local[-1] != addresses[0][-1]:
            addresses.reverse()
        path = ",".join(map(path.client.name_of, addresses))
    return format_options({"local": local, "peer": peer, "path": path})


def _unload(guest: Machine, module: str) -> None:
    # A closed socket lets go of its module after a grace period.
    wait_until(lambda: guest.read(f"/sys/module/{module}/refcnt") == "0",
               f"the last user of {module} to go")
    guest.run(f"rmmod {module}")
