# SPDX-License-Identifier: GPL-2.0
"""The fio jobs and RDS loads that the tables are made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from lab import Machine, fio

KIB = 1024
LATE_DISK = {"irqmode": 2, "completion_nsec": 100_000}


@dataclass(frozen=True)
class Workload:
    rw: str
    size: int | str  # bytes, or a range as fio takes it
    depth: int
    options: Mapping[str, object] = field(default_factory=dict)
    late_disk: bool = False  # the disk completes from a timer

    def fio_options(self, runtime_ms: int) -> dict[str, object]:
        return {"rw": self.rw, "bs" if isinstance(self.size, int) else "bsrange": self.size,
                "iodepth": self.depth, "time_based": True, "runtime": f"{runtime_ms}ms",
                "norandommap": True, **self.options}

    def start(self, client: Machine, device: str, runtime_ms: int, **options: object) -> fio.Fio:
        return fio.Fio(client, device, **self.fio_options(runtime_ms), **options)

    def run(self, client: Machine, device: str, runtime_ms: int, **options: object) -> fio.Report:
        return self.start(client, device, runtime_ms, **options).wait()


ROWS = {
    "4k-read-1": Workload("randread", 4 * KIB, 1),
    "4k-write-1": Workload("randwrite", 4 * KIB, 1),
    "4k-read-32": Workload("randread", 4 * KIB, 32),
    "4k-write-32": Workload("randwrite", 4 * KIB, 32),
    "128k-read-8": Workload("read", 128 * KIB, 8),
    "128k-write-8": Workload("write", 128 * KIB, 8),
}

# The rows above submit one request at a time, which is fio's default.
_IN_BATCHES = {"iodepth_batch_submit": 16, "iodepth_batch_complete_min": 16}
_IO_URING = {"ioengine": "io_uring"}
VARIATIONS = {
    "mixed-512-64k-16": Workload("randrw", "512-64k", 16),
    "4k-read-32-batches": Workload("randread", 4 * KIB, 32, _IN_BATCHES),
    "4k-write-32-batches": Workload("randwrite", 4 * KIB, 32, _IN_BATCHES),
    "4k-read-32-io_uring": Workload("randread", 4 * KIB, 32, _IO_URING),
    "4k-write-32-io_uring": Workload("randwrite", 4 * KIB, 32, _IO_URING),
    "4k-read-32-late-disk": Workload("randread", 4 * KIB, 32, late_disk=True),
    "4k-write-32-late-disk": Workload("randwrite", 4 * KIB, 32, late_disk=True),
}


@dataclass(frozen=True)
class RdsLoad:
    kind: str  # as ibtrs-rds-load names it
    size: int
    depth: int
    by_server: bool = False  # the other end opens the connection


ROUND_TRIP = "64-round-trip"
_ONE_WAY = {
    "64-send-128": RdsLoad("send", 64, 128),
    "1k-send-128": RdsLoad("send", KIB, 128),
    "64k-send-16": RdsLoad("send", 64 * KIB, 16),
    "64k-rdma-read-8": RdsLoad("read", 64 * KIB, 8),
    "64k-rdma-write-8": RdsLoad("write", 64 * KIB, 8),
    "1m-rdma-read-4": RdsLoad("read", KIB * KIB, 4),
    "1m-rdma-write-4": RdsLoad("write", KIB * KIB, 4),
}
RDS_ROWS = {
    ROUND_TRIP: RdsLoad("echo", 64, 1), **_ONE_WAY,
    **{f"{row}-by-server": replace(load, by_server=True) for row, load in _ONE_WAY.items()}}
