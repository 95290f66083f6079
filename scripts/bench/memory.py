# SPDX-License-Identifier: GPL-2.0
"""The kernel memory that an idle session takes, beyond that of the loaded modules."""

import re

from lab import Guest
from lab.host import progress

from .contenders import attached
from .plan import Plan
from .results import Table
from .rig import routes_over

ROW = "one disk, 2 CPUs, 1 path, both ends"
PAGES_PER_MIB = 256


def measure(plan: Plan) -> Table:
    table = Table("MiB for an idle session", digits=1, higher_is_better=False)
    with plan.lab("single") as lab:
        for name in plan.transports:
            free: list[float] = []
            for _ in range(plan.repeats):
                with attached(name, lab, routes_over(lab.links[:1]),
                              lambda: free.append(free_mib(lab.client))):
                    table.add(ROW, name, free.pop() - free_mib(lab.client))
            progress(f"{name}: " + " ".join(f"{mib:.1f}" for mib in table.samples[ROW][name]))
    return table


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
