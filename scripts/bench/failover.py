# SPDX-License-Identifier: GPL-2.0
"""What a link that goes silent costs: the stall in counted time, and the return by the clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from lab import Lab, Link, wait_until
from lab.host import progress

from .contenders import PRODUCT, Contender, attached
from .plan import Plan
from .results import Table
from .rig import Route, routes_over
from .workloads import ROWS

PATIENCE_S = 180
HOUR_MS = 3_600_000
FLOW_BYTES = 1 << 18
# Depth 1: with more in flight, rxe's retransmissions fail the queue pair and fake a failover.
LOADS = {f"{row.rpartition('-')[0]}-1": replace(ROWS[row], depth=1)
         for row in ("4k-read-1", "4k-write-1", "128k-read-8", "128k-write-8")}
# With the 8 large ones, two connections have the 640 that an adapter must free on a large host.
REGISTRATIONS_OF_16_CPUS = 312


def counted(plan: Plan) -> Table:
    table = Table("Counted milliseconds of stall when one of two links goes silent",
                  higher_is_better=False)
    with plan.lab("single", count=True) as lab:
        for name in plan.transports:
            for row, workload in LOADS.items():
                for _ in range(plan.repeats):  # afresh, or the path would count as flapping
                    with attached(name, lab, routes_over(lab.links)) as contender:
                        load = workload.start(lab.client, contender.device, HOUR_MS)
                        with _busy_link_cut(lab, contender):
                            table.add(row, name, 1000 * load.stop().longest_s)
                progress(f"{name} {row}: {table.samples[row][name]}")
    return table


def wall_clock(plan: Plan) -> Table:
    table = Table("Seconds lost by the wall clock when one of two links goes silent", digits=2,
                  higher_is_better=False)
    with plan.lab("pair") as lab:
        for name in plan.transports:
            for _ in range(plan.repeats):
                if plan.adapter and name == PRODUCT:
                    lab.client.modprobe("ibtrs_client", small_mr_pool=REGISTRATIONS_OF_16_CPUS,
                                        idle_s=0)
                with attached(name, lab, routes_over(lab.links)) as contender:
                    load = LOADS["4k-write-1"].start(lab.client, contender.device, HOUR_MS)
                    with _busy_link_cut(lab, contender):
                        table.add("I/O stall", name, load.stop().longest_s)
                        healed = time.monotonic()
                    table.add("path back after the link returns", name, time.monotonic() - healed)
            progress(f"{name}: cut and healed")
    return table


@contextmanager
def _busy_link_cut(lab: Lab, contender: Contender) -> Iterator[None]:
    """Inside, its path has failed and I/O flows on the other. Afterwards the path is back."""
    _next_to_carry_data(lab.links)
    busy = _next_to_carry_data(lab.links)
    route = Route.over(busy)
    busy.silence()
    wait_until(lambda: not contender.connected(route), "the path to fail", timeout=PATIENCE_S,
               interval=0.2)
    _next_to_carry_data([link for link in lab.links if link is not busy])
    yield
    busy.heal()
    wait_until(lambda: contender.connected(route), "the path to return", timeout=PATIENCE_S)


def _next_to_carry_data(links: list[Link]) -> Link:
    def carried(link: Link) -> int:
        return link.server.counter("rx_bytes") + link.server.counter("tx_bytes")

    before = {link: carried(link) for link in links}

    def busiest() -> Link | None:
        since = {link: carried(link) - before[link] for link in links}
        link = max(links, key=since.__getitem__)
        return link if since[link] >= FLOW_BYTES else None

    return wait_until(busiest, "I/O to flow", timeout=PATIENCE_S, interval=0.2)
