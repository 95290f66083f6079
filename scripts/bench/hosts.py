# SPDX-License-Identifier: GPL-2.0
"""Two real hosts, each reached through a command like `ssh root@host`."""

import argparse
import shlex
import socket
import subprocess
from pathlib import Path

from lab import LabError, Machine, agent, cleanup, ibnbd
from lab.channel import Channel

from .rig import Route

# With one of these loaded, the host may have disks of its own that the benchmark would disturb.
MODULES_IN_THE_WAY = ("ibtrs_core", "rtrs_client", "rtrs_server")
NVME_PORTS = "/sys/kernel/config/nvmet/ports"
GREETING_LIMIT_S = 60


def add_host_options(parser: argparse._ActionsContainer, *, required: bool) -> None:
    for name in ("client", "server"):
        parser.add_argument(f"--{name}", metavar="COMMAND", required=required,
                            help=f"like 'ssh root@{name}'")
    parser.add_argument("--route", type=Route.parse, action="append", required=required,
                        metavar="CLIENT_IP,SERVER_IP",
                        help="the RDMA addresses of a path; may be repeated")


class Host(Machine):
    """Runs the lab's agent there, as it would run in a guest."""

    def __init__(self, name: str, command: str) -> None:
        super().__init__(name)
        source = Path(agent.__file__).read_text()
        program = f"__name__ = 'agent'\n{source}\nAgent(0, 1).serve()"
        self._connection, far_end = socket.socketpair()
        with far_end:
            self._process = subprocess.Popen(
                [*shlex.split(command), shlex.join(["exec", "python3", "-I", "-c", program])],
                stdin=far_end.fileno(), stdout=far_end.fileno())
        self._channel = Channel(self._connection)
        self._channel.greeting.ended.wait(GREETING_LIMIT_S)
        if self._channel.greeting.outcome != "done":
            self.close()
            raise LabError(f"`{command}` does not lead to a host that runs python3")

    def check_unused(self) -> None:
        if self.run("id -u") != "0":
            raise LabError(f"the {self.name}'s command must log in as root")
        if self.attempt("command -v fio").status and self.name == "client":
            raise LabError("the client has no fio")
        for module in MODULES_IN_THE_WAY:
            if self.exists(f"/sys/module/{module}"):
                raise LabError(f"the {self.name} has {module} loaded; unload it first")
        if self.exists(NVME_PORTS) and self.listdir(NVME_PORTS):
            raise LabError(f"the {self.name} is an NVMe-oF target already; remove its ports first")

    def close(self) -> None:
        self.kill_jobs()
        self._process.terminate()
        self._process.wait()


class Hosts:
    def __init__(self, client_command: str, server_command: str) -> None:
        self.guests: list[Host] = []
        try:
            self.client = self._reach("client", client_command)
            self.server = self._reach("server", server_command)
        except BaseException:
            self.close()
            raise

    def reset(self) -> None:
        """IBTRS was not loaded before, so whatever it has is ours."""
        for host in self.guests:
            host.kill_jobs()
        for disk in ibnbd.Client(self.client).disks():
            disk.unmap(force=True)
        for export in ibnbd.Server(self.server).exports():
            export.remove(force=True)
        for host in self.guests:
            host.run_deferred()
            cleanup.unload_product(host)

    def close(self) -> None:
        for host in self.guests:
            host.close()

    def _reach(self, name: str, command: str) -> Host:
        host = Host(name, command)
        self.guests.append(host)
        host.check_unused()
        return host
