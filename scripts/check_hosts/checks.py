# SPDX-License-Identifier: GPL-2.0
"""Each check yields the lines of its report, and raises LabError if it fails."""

import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench import throughput
from bench.contenders import PRODUCT, Ibtrs
from bench.hosts import Hosts
from bench.plan import Plan
from bench.rig import Route
from bench.workloads import ROWS
from lab import KernelComplaint, LabError, Machine, disks, fio, ibnbd, ibtrs, wait_until
from lab.console import COMPLAINT

PEER_MODULES = {"nvme": ("nvme_rdma", "nvmet_rdma"), "rnbd": ("rnbd_client", "rnbd_server")}
# Sizes and alignments that travel inline, registered, and split.
SHAPES: list[dict[str, object]] = [
    {"bsrange": "512-16k"}, {"bsrange": "4k-4m"}, {"bsrange": "512-256k", "iomem_align": 512}]
NOTICE_LIMIT_S = 30
ADVICE = "Run ibtrsctl doctor on both hosts."


@dataclass(frozen=True)
class Effort:
    disk_mib: int
    failovers: int
    sample_ms: int
    samples: int


FULL = Effort(512, 10, 5000, 3)
QUICK = Effort(8, 2, 200, 1)


@dataclass(frozen=True)
class Cutter:
    cut: str
    restore: str


class Checks:
    def __init__(self, hosts: Hosts, routes: list[Route], effort: Effort,
                 cutter: Cutter | None) -> None:
        self._hosts, self._routes, self._effort, self._cutter = hosts, routes, effort, cutter
        self._marker = f"ibtrs check-hosts: started at {time.time():.0f}"
        for machine in hosts.guests:
            machine.write("/dev/kmsg", self._marker + "\n")

    def data(self) -> Iterator[str]:
        disk, backing = self._attach()
        for shape in SHAPES:
            report = fio.run(self._hosts.client, disk.device, rw="randwrite", iodepth=16, **shape,
                             **fio.VERIFY)
            yield f"{report.writes} writes of {shape['bsrange']} were read back and verified."
        if _digest(self._hosts.client, disk.device) != _digest(self._hosts.server, backing):
            raise LabError("The client reads other data than the server's disk holds.")
        yield "The client reads what the server's disk holds."
        for route in self._routes:
            path = disk.path(route)
            counters = path.transport()
            yield (f"{path.name} on {path.read('hca_name')} carried {path.rdma().requests} "
                   f"requests, and found no room to map {counters['mapping_failures']} times.")
            if any(path.reconnects()) or counters["protocol_errors"]:
                raise LabError(f"It failed with nothing cut: {path.read('detail')}")

    def failover(self) -> Iterator[str]:
        disk, _ = self._attach()
        paths = [disk.path(route) for route in self._routes]
        for number in range(self._effort.failovers):
            path = paths[number % len(paths)]
            stall_s = self._under_load(disk, path, self._disconnected)
            yield f"The server dropped {path.name}. I/O stalled for {stall_s:.2f} s."
        if self._cutter:
            stall_s = self._under_load(disk, paths[0], self._cut)
            yield f"The link was cut under {paths[0].name}. I/O stalled for {stall_s:.2f} s."
        else:
            yield "No link was really cut; --cut and --restore add that."
        moved = sum(path.rdma().failed_over for path in paths)
        if not moved:
            raise LabError("No request was in flight at any of these, so they prove nothing.")
        yield f"{moved} requests were sent again, and all data was verified."

    def speed(self) -> Iterator[str]:
        peers = [peer for peer, modules in PEER_MODULES.items() if self._can_run(peer, *modules)]
        plan = Plan("", "", "", [PRODUCT, *peers], list(ROWS), self._effort.samples, [], [])
        yield throughput.interleaved(plan, self._hosts, self._routes,
                                     self._effort.sample_ms).as_text()

    def log(self) -> Iterator[str]:
        logs = {machine.name: machine.run("dmesg").rpartition(self._marker)[2]
                for machine in self._hosts.guests}
        for name, text in logs.items():
            yield f"The {name}:{text}"
        if any(map(COMPLAINT.search, logs.values())):
            raise KernelComplaint("A kernel complained.")

    def _can_run(self, peer: str, client_module: str, server_module: str) -> bool:
        ends = {client_module: self._hosts.client, server_module: self._hosts.server}
        # RNBD does not work on iWARP, whose devices are RNICs.
        if peer == "rnbd" and "RNIC" in self._hosts.client.run(
                "cat /sys/class/infiniband/*/node_type"):
            return False
        return not any(machine.attempt(f"modprobe --dry-run {module}").status
                       for module, machine in ends.items())

    def _attach(self) -> tuple[Ibtrs, str]:
        backing = disks.ram_disk(self._hosts.server, self._effort.disk_mib)
        disk = Ibtrs(self._hosts)
        disk.serve(backing, self._routes)
        disk.device = disk.attach(backing, self._routes)
        wait_until(lambda: all(map(disk.connected, self._routes)), f"every path. {ADVICE}")
        disk.session.write("mp_policy", "round-robin")
        return disk, backing

    def _under_load(self, disk: Ibtrs, path: ibtrs.Path,
                    fault: Callable[[ibtrs.Path], None]) -> float:
        """Returns the longest that any I/O took."""
        load = fio.Fio(self._hosts.client, disk.device, rw="randwrite", bsrange="4k-128k",
                       iodepth=16, time_based=True, runtime="1h", verify_backlog=64, **fio.VERIFY)
        _wait_carrying(path, load)
        before = path.reconnects().succeeded
        fault(path)
        wait_until(lambda: path.reconnects().succeeded > before, f"{path.name} to return. {ADVICE}",
                   timeout=120)
        _wait_carrying(path, load)
        longest_s = load.stop().longest_s
        # This clears its past. Otherwise the next fault would put it on standby for minutes.
        path.reconnect()
        path.wait_connected()
        return longest_s

    def _disconnected(self, path: ibtrs.Path) -> None:
        session, = ibnbd.Server(self._hosts.server).sessions()
        name = f"{path.read('src_addr')}@{path.read('dst_addr')}"
        ibtrs.Path(self._hosts.server, f"{session.folder}/paths/{name}").disconnect()

    def _cut(self, path: ibtrs.Path) -> None:
        assert self._cutter
        try:
            _run_here(self._cutter.cut)
            path.wait_disconnected(NOTICE_LIMIT_S)
        finally:
            _run_here(self._cutter.restore)


def _run_here(command: str) -> None:
    if status := subprocess.run(command, shell=True).returncode:
        raise LabError(f"`{command}` failed with status {status}.")


def _wait_carrying(path: ibtrs.Path, load: fio.Fio) -> None:
    goal = path.rdma().requests + 32
    wait_until(lambda: path.rdma().requests >= goal or not load.job.running, f"I/O on {path.name}")
    if not load.job.running:
        raise LabError(f"fio failed: {load.job.stderr}")


def _digest(machine: Machine, device: str) -> str:
    return machine.run(f"dd if={device} bs=1M iflag=direct status=none | sha256sum")
