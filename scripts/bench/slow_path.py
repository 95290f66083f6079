# SPDX-License-Identifier: GPL-2.0
"""How much of one healthy path's IOPS each default policy keeps beside a slow path."""

from statistics import median

from lab import Lab
from lab.host import progress

from .contenders import attached
from .plan import Plan
from .results import Table
from .rig import routes_over
from .workloads import ROWS as WORKLOADS

SLOWER_MS = 20
ROWS = ("4k-read-1", "4k-read-32")
RUNTIME_MS = 300
RAMP_MS = 50


def measure(plan: Plan) -> Table:
    table = Table(f"% of the healthy path's IOPS kept when the other is {SLOWER_MS} ms slower")
    with plan.lab("single", count=True) as lab:
        healthy, slow = lab.links
        for name in plan.transports:
            with attached(name, lab, routes_over([healthy])) as contender:
                alone = {row: median(_samples(plan, lab, contender.device, row)) for row in ROWS}
            for place, links in (("first", [slow, healthy]), ("second", [healthy, slow])):
                slow.delay(SLOWER_MS)
                with attached(name, lab, routes_over(links)) as contender:
                    for row in ROWS:
                        for value in _samples(plan, lab, contender.device, row):
                            table.add(f"{row}, slow path {place}", name, 100 * value / alone[row])
                progress(f"{name}: measured with the slow path {place}")
    return table


def _samples(plan: Plan, lab: Lab, device: str, row: str) -> list[float]:
    return [WORKLOADS[row].run(lab.client, device, RUNTIME_MS, ramp_time=f"{RAMP_MS}ms").iops
            for _ in range(plan.repeats)]
