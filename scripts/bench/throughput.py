# SPDX-License-Identifier: GPL-2.0
"""IOPS over one path, by counting instructions and by the wall clock."""

from lab import Lab, fio
from lab.host import progress

from .contenders import attached
from .plan import Plan
from .results import Table

ROWS = {
    "4k-read-1": {"rw": "randread", "bs": "4k", "iodepth": 1},
    "4k-write-1": {"rw": "randwrite", "bs": "4k", "iodepth": 1},
    "4k-read-32": {"rw": "randread", "bs": "4k", "iodepth": 32},
    "4k-write-32": {"rw": "randwrite", "bs": "4k", "iodepth": 32},
    "128k-read-8": {"rw": "read", "bs": "128k", "iodepth": 8},
    "128k-write-8": {"rw": "write", "bs": "128k", "iodepth": 8},
}
COUNTED_MS = 300
WALL_CLOCK_MS = 2000


def counted(plan: Plan) -> Table:
    table = Table("IOPS at one instruction a nanosecond, both ends in one guest")
    with plan.lab("loopback", count=True) as lab:
        return _measure(plan, lab, table, COUNTED_MS)


def wall_clock(plan: Plan) -> Table:
    table = Table("IOPS by the wall clock, two guests")
    with plan.lab("pair") as lab:
        return _measure(plan, lab, table, WALL_CLOCK_MS)


def iops(lab: Lab, device: str, row: str, runtime_ms: int, **options: object) -> float:
    return fio.run(lab.client, device, **ROWS[row], time_based=True, runtime=f"{runtime_ms}ms",
                   norandommap=True, **options).iops


def _measure(plan: Plan, lab: Lab, table: Table, runtime_ms: int) -> Table:
    for name in plan.contenders:
        with attached(name, lab, lab.links[:1]) as contender:
            iops(lab, contender.device, plan.rows[0], runtime_ms // 10)  # warms the caches
            for row in plan.rows:
                for _ in range(plan.repeats):
                    table.add(row, name, iops(lab, contender.device, row, runtime_ms))
                progress(f"{name} {row}: "
                         + " ".join(f"{value:,.0f}" for value in table.samples[row][name]))
    return table
