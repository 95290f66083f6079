# SPDX-License-Identifier: GPL-2.0
"""How time and memory grow with sessions and devices, in counted time."""

from lab import Lab, crowd
from lab.host import progress

from .contenders import PRODUCT
from .memory import free_mib
from .plan import Plan
from .results import Table

SIZES = ((26, 100), (256, 1000))


def measure(plan: Plan) -> Table:
    table = Table("Many sessions and devices on one server, 1 CPU, both ends together", digits=2,
                  higher_is_better=False)
    if PRODUCT in plan.contenders:
        with plan.lab("loopback", count=True) as lab:
            for sessions, devices in SIZES:
                _measure(table, lab, sessions, devices)
                lab.reset()
    return table


def _measure(table: Table, lab: Lab, sessions: int, devices: int) -> None:
    column = f"{sessions} sessions, {devices:,} devices"
    crowd.serve(lab, sessions, devices)
    free = free_mib(lab.client)
    mapping_s = crowd.map_all(lab, sessions, devices)
    table.add("ms to map, a device", column, 1000 * mapping_s / devices)
    table.add("MiB when idle, a session", column, (free - free_mib(lab.client)) / sessions)
    table.add("ms to write and read 128 KiB, a device", column,
              1000 * crowd.use_all(lab, devices) / devices)
    table.add("ms to unmap, a device", column, 1000 * crowd.unmap_all(lab, devices) / devices)
    progress(f"measured {column}")
