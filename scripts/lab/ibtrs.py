# SPDX-License-Identifier: GPL-2.0
"""The transport's sysfs trees: sessions, paths and statistics."""

from typing import NamedTuple

from .links import Link
from .machine import Machine
from .sysfs import Folder
from .waiting import wait_until

CLIENT_ROOT = "/sys/kernel/ibtrs_client"
SERVER_ROOT = "/sys/kernel/ibtrs_server"


class RdmaStats(NamedTuple):
    reads: int
    read_bytes: int
    writes: int
    write_bytes: int
    in_flight: int
    failed_over: int = 0  # on the client only

    @property
    def requests(self) -> int:
        return self.reads + self.writes


class Reconnects(NamedTuple):
    succeeded: int
    failed: int


class Path(Folder):
    """A path on either side. The server's has only `disconnect` of the actions."""

    @property
    def connected(self) -> bool:
        return self.read("state") == "connected"

    @property
    def phase(self) -> str:
        """The state machine's state, on the client."""
        return self.read("detail").partition(":")[0]

    def wait_connected(self, timeout: float = 60) -> None:
        wait_until(lambda: self.connected, f"{self.name} to connect", timeout=timeout)

    def wait_disconnected(self, timeout: float = 60) -> None:
        wait_until(lambda: not self.connected, f"{self.name} to disconnect", timeout=timeout)

    def rdma(self) -> RdmaStats:
        return RdmaStats(*self.numbers("stats/rdma")[:len(RdmaStats._fields)])

    def reconnects(self) -> Reconnects:
        return Reconnects(*self.numbers("stats/reconnects")[:2])

    def transport(self) -> dict[str, int]:
        return self.counters("stats/transport")

    def disconnect(self) -> None:
        self.write("disconnect", 1)

    def reconnect(self) -> None:
        self.write("reconnect", 1)

    def remove(self) -> None:
        self.write("remove_path", 1)


class Session(Folder):
    def paths(self) -> list[Path]:
        return [Path(self.guest, folder) for folder in self.children("paths")]

    def path(self, link: Link) -> Path:
        """The one path that runs over a link, with the lab's driver."""
        addresses = {end.name_of(address) for end in link.ends for address in (end.ipv4, end.ipv6)}
        found, = (path for path in self.paths() if addresses & set(path.name.split("@")))
        return found


class ClientSession(Session):
    @property
    def state(self) -> str:
        return self.read("state")

    def add_path(self, path: Link | str) -> None:
        self.write("add_path", path if isinstance(path, str) else path.path)

    def wait_connected(self, timeout: float = 60) -> None:
        """Wait for every path: mapping a disk needs only one."""
        for path in self.paths():
            path.wait_connected(timeout)


def client_session(guest: Machine, name: str) -> ClientSession:
    return ClientSession(guest, f"{CLIENT_ROOT}/{name}")


def client_sessions(guest: Machine) -> list[ClientSession]:
    return [ClientSession(guest, folder) for folder in Folder(guest, CLIENT_ROOT).children()]


def server_sessions(guest: Machine) -> list[Session]:
    return [Session(guest, folder) for folder in Folder(guest, SERVER_ROOT).children()]
