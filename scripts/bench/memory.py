# SPDX-License-Identifier: GPL-2.0
"""The kernel memory that an idle session takes, beyond that of the loaded modules."""

import re

from lab import Guest, Lab, crowd
from lab.host import progress

from .contenders import PRODUCT, attached
from .plan import Plan
from .results import Table
from .rig import routes_over

PAGES_PER_MIB = 256
CLIENTS = 256


def measure(plan: Plan) -> Table:
    table = Table("MiB for an idle session with one disk, two paths and 16 CPUs", digits=1,
                  higher_is_better=False)
    with plan.lab("pair", many=True) as lab:
        for name in plan.transports:
            free: dict[Guest, float] = {}
            for _ in range(plan.repeats):
                with attached(name, lab, routes_over(lab.links),
                              lambda: free.update({each: free_mib(each) for each in lab.guests})):
                    for guest, before in free.items():
                        table.add(guest.name, name, before - free_mib(guest))
            progress(f"{name}: weighed")
        if PRODUCT in plan.contenders:
            table.add(f"server with {CLIENTS} such clients", PRODUCT, _crowded_server_mib(lab))
    return table


def _crowded_server_mib(lab: Lab) -> float:
    crowd.serve(lab, CLIENTS, CLIENTS)
    before = free_mib(lab.server)
    crowd.map_resting(lab, CLIENTS)
    return before - free_mib(lab.server)


def free_mib(guest: Guest) -> float:
    """Counts pages, since /proc/meminfo misses those on per-CPU lists, and has no row for most."""
    # The second round frees what the first left waiting for an RCU grace period.
    guest.run("""
        for _ in 1 2; do
            echo 3 >/proc/sys/vm/drop_caches
            for cache in /sys/kernel/slab/*/shrink; do echo 1 >$cache; done
        done
        echo 1 >/proc/sys/vm/stat_refresh""")
    counts = re.findall(r"^ +(?:pages free|count:|nr_file_pages|nr_anon_pages) +(\d+)$",
                        guest.read("/proc/zoneinfo"), re.MULTILINE)
    return sum(map(int, counts)) / PAGES_PER_MIB
