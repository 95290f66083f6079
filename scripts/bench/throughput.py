# SPDX-License-Identifier: GPL-2.0
"""IOPS over one path, by counting instructions in the lab, and on real hosts."""

from collections.abc import Mapping
from dataclasses import replace

from lab.host import progress

from . import limit
from .contenders import LOCAL, PRODUCT, PROTECTED, UNCOPIED, attached
from .plan import Plan
from .results import Table
from .rig import Rig, Route, routes_over
from .workloads import LATE_DISK, ROWS, VARIATIONS, Workload

COUNTED_MS = 200
WARM_UP_SHARE = 10


def counted(plan: Plan) -> Table:
    table = Table("IOPS at one instruction a nanosecond, both ends in one guest")
    with plan.lab("loopback", count=True) as lab:
        for name in plan.contenders:
            _measure(table, lab, routes_over(lab.links), name, plan.workloads, plan.repeats,
                     COUNTED_MS)
        if not lab.config.tcp:
            limit.add_to(table, lab, plan, COUNTED_MS)
    return table


def on_siw(plan: Plan) -> Table:
    """RNBD does not work there."""
    table = counted(replace(plan, driver="siw", contenders=[
        name for name in plan.contenders if "rnbd" not in name and name != LOCAL]))
    table.title += ", on siw"
    return table


def over_tcp(plan: Plan) -> Table:
    table = counted(plan.over_tcp)
    table.title += ", over TCP"
    return table


def over_tls(plan: Plan) -> Table:
    table = Table("Counted IOPS over TCP with encryption, on the newest kernel")
    with replace(plan.over_tcp, kernel="newest").lab("loopback", count=True) as lab:
        for name in ("ibtrs-encrypt", "nvme-tls"):
            _measure(table, lab, routes_over(lab.links), name, plan.workloads, plan.repeats,
                     COUNTED_MS)
    return table


def variations(plan: Plan) -> Table:
    table = Table("Counted IOPS of other workloads")
    with plan.lab("loopback", count=True) as lab:
        for name in plan.remote:
            for late in (False, True):
                rows = {row: load for row, load in VARIATIONS.items() if load.late_disk == late}
                _measure(table, lab, routes_over(lab.links), name, rows, plan.repeats, COUNTED_MS,
                         **(LATE_DISK if late else {}))
    return table


def copies(plan: Plan) -> Table:
    table = Table("Counted IOPS of small I/O that is copied, and that is registered")
    rows = {row: load for row, load in plan.workloads.items() if row.startswith("4k")}
    with plan.lab("loopback", count=True) as lab:
        for name in (PRODUCT, UNCOPIED):
            _measure(table, lab, routes_over(lab.links), name, rows, plan.repeats, COUNTED_MS)
    return table


def protection(plan: Plan) -> Table:
    table = Table("Counted IOPS at each level of protection, beside the peers in the clear")
    with plan.lab("loopback", count=True) as lab:
        for name in (*plan.remote, *PROTECTED):
            _measure(table, lab, routes_over(lab.links), name, plan.workloads, plan.repeats,
                     COUNTED_MS)
    return table


def interleaved(plan: Plan, rig: Rig, routes: list[Route], runtime_ms: int) -> Table:
    """The contenders take turns, so that a slow minute of the machine is not one's alone."""
    table = Table("IOPS by the wall clock, two hosts")
    for _ in range(plan.repeats):
        for name in plan.remote:
            _measure(table, rig, routes, name, plan.workloads, 1, runtime_ms)
    return table


def _measure(table: Table, rig: Rig, routes: list[Route], name: str,
             rows: Mapping[str, Workload], repeats: int, runtime_ms: int,
             **disk_attributes: int) -> None:
    with attached(name, rig, routes, lambda: None, **disk_attributes) as contender:
        ROWS["4k-read-1"].run(rig.client, contender.device, runtime_ms // WARM_UP_SHARE)
        for row, workload in rows.items():
            for _ in range(repeats):
                table.add(row, name, workload.run(rig.client, contender.device, runtime_ms).iops)
            progress(f"{name} {row}: "
                     + " ".join(f"{value:,.0f}" for value in table.samples[row][name]))
