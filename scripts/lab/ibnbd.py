# SPDX-License-Identifier: GPL-2.0
"""The block service's sysfs files: exporting on the server and mapping on the client."""

import re
from collections.abc import Sequence

from . import ibtrs
from .links import Link
from .machine import Machine
from .sysfs import Folder, format_options
from .waiting import wait_until

CLIENT_ROOT = "/sys/kernel/ibnbd_client"
SERVER_ROOT = "/sys/kernel/ibnbd_server"


def tcp_port_for(port: object) -> int:
    """Where the lab does over TCP what a test asks for on that port. So it is with the defaults."""
    return int(str(port)) + 10


class Export(Folder):
    def rescan(self) -> None:
        self.write("rescan", 1)

    def remove(self, *, force: bool = False) -> None:
        self.write("remove", "force" if force else 1)


class Disk(Folder):
    """A mapped disk. Its folder is /sys/block/ibnbd<k>/ibnbd."""

    @property
    def name(self) -> str:
        return self.folder.split("/")[3]

    @property
    def device(self) -> str:
        return f"/dev/{self.name}"

    @property
    def queue(self) -> Folder:
        return Folder(self.guest, f"/sys/block/{self.name}/queue")

    @property
    def size(self) -> int:
        return 512 * int(self.guest.read(f"/sys/block/{self.name}/size"))

    @property
    def state(self) -> str:
        return self.read("state")

    @property
    def session(self) -> ibtrs.ClientSession:
        return ibtrs.client_session(self.guest, self.read("session"))

    def wait_state(self, beginning: str) -> str:
        wait_until(lambda: self.state.startswith(beginning), f"{self.name} to be {beginning}")
        return self.state

    def unmap(self, *, force: bool = False) -> None:
        self.write("unmap", "force" if force else 1)


class Server(Folder):
    def __init__(self, guest: Machine) -> None:
        super().__init__(guest, SERVER_ROOT)

    def load(self, **parameters: object) -> None:
        if self.guest.uses_tcp and "port" in parameters:
            parameters.setdefault("tcp_port", tcp_port_for(parameters["port"]))
        self.guest.modprobe("ibnbd_server", **parameters)

    def export(self, name: str, device: str, *, allow: str = "any", **options: object) -> Export:
        if self.guest.uses_tcp:
            options.setdefault("tcp", True)
        self.write("add_export",
                   format_options({"name": name, "device": device, "allow": allow, **options}))
        return Export(self.guest, f"{self.folder}/exports/{name}")

    def exports(self) -> list[Export]:
        return [Export(self.guest, folder) for folder in self.children("exports")]

    def sessions(self) -> list[ibtrs.Session]:
        return ibtrs.server_sessions(self.guest)


class Client(Folder):
    def __init__(self, guest: Machine, **usual_options: object) -> None:
        super().__init__(guest, CLIENT_ROOT)
        self.usual_options = usual_options

    def load(self, **parameters: object) -> None:
        self.guest.modprobe("ibnbd_client", **parameters)

    def map(self, export: str, paths: Sequence[Link | str] = (), *, session: str = "lab",
            **options: object) -> Disk:
        """A link stands for its IPv4 path."""
        words = [f"path={path if isinstance(path, str) else path.path}" for path in paths]
        options = {"export": export, **self.usual_options, **options}
        if self.guest.uses_tcp and "port" in options:
            options.setdefault("tcp_port", tcp_port_for(options["port"]))
        self.write("map_device", " ".join([f"session={session}", *words, format_options(options)]))
        return self.disk(export, session)

    def disk(self, export: str, session: str = "lab") -> Disk:
        target = self.guest.realpath(f"{self.folder}/devices/{session}/{export.replace('/', '!')}")
        name = re.findall(r"/(ibnbd\d+)", target)[-1]
        return Disk(self.guest, f"/sys/block/{name}/ibnbd")

    def disks(self) -> list[Disk]:
        return [Disk(self.guest, f"/sys/block/{name}/ibnbd")
                for name in self.guest.listdir("/sys/block") if name.startswith("ibnbd")]

    def sessions(self) -> list[ibtrs.ClientSession]:
        return ibtrs.client_sessions(self.guest)
