# SPDX-License-Identifier: GPL-2.0
"""What a link that goes silent costs, on two guests and by the wall clock."""

import time
from dataclasses import dataclass

from lab import DeadlineMissed, Lab, Link, fio, wait_until
from lab.host import progress

from .contenders import PRODUCT, Contender, Ibtrs, attached
from .plan import Plan
from .results import Table
from .rig import Route, routes_over

STALL = "I/O stall"
RETURN = "path back after the link returns"
TUNED_STALL = "I/O stall, tuned"
PATIENCE_S = 180
FLOW_BYTES = 1 << 18
TUNINGS_MS = ((100, 500), (50, 250), (20, 100), (10, 50))
SOAK_S = 20
DETOUR_MS = 10
# With the 8 large ones, two connections have the 640 that an adapter must free on a large host.
REGISTRATIONS_OF_16_CPUS = 312


@dataclass(frozen=True)
class Cut:
    stall_s: float
    return_s: float


def measure(plan: Plan) -> Table:
    table = Table("Seconds lost when one of two links goes silent", digits=2,
                  higher_is_better=False)
    with plan.lab("pair") as lab:
        for name in plan.transports:
            if plan.adapter and name == PRODUCT:
                lab.client.modprobe("ibtrs_client", small_mr_pool=REGISTRATIONS_OF_16_CPUS)
            with attached(name, lab, routes_over(lab.links)) as contender:
                # So that a policy which minds latency has every write on the link that is cut.
                lab.links[1].delay(DETOUR_MS)
                for _ in range(plan.repeats):
                    cut = _cut_busy_link(lab, contender)
                    progress(f"{name}: stalled {cut.stall_s:.2f} s, back in {cut.return_s:.2f} s")
                    table.add(STALL, name, cut.stall_s)
                    table.add(RETURN, name, cut.return_s)
                if isinstance(contender, Ibtrs) and not plan.adapter:
                    _tune(lab, contender, name, plan.repeats, table)
    return table


def _cut_busy_link(lab: Lab, contender: Contender) -> Cut:
    links = lab.links
    # Depth 1: with more in flight, rxe's retransmissions fail the queue pair and fake a failover.
    load = fio.Fio(lab.client, contender.device, rw="randwrite", bs="4k", iodepth=1,
                   time_based=True, runtime="1h", norandommap=True)
    _next_to_carry_data(links)
    busy = _next_to_carry_data(links)
    route = Route.over(busy)
    busy.silence()
    wait_until(lambda: not contender.connected(route), "the path to fail", timeout=PATIENCE_S,
               interval=0.2)
    _next_to_carry_data([link for link in links if link is not busy])
    busy.delay(DETOUR_MS * busy.index)
    healed = time.monotonic()
    wait_until(lambda: contender.connected(route), "the path to return", timeout=PATIENCE_S)
    return_s = time.monotonic() - healed
    return Cut(load.stop().longest_s, return_s)


def _next_to_carry_data(links: list[Link]) -> Link:
    before = {link: link.server.counter("rx_bytes") for link in links}

    def busiest() -> Link | None:
        carried = {link: link.server.counter("rx_bytes") - before[link] for link in links}
        link = max(links, key=carried.__getitem__)
        return link if carried[link] >= FLOW_BYTES else None

    return wait_until(busiest, "I/O to flow", timeout=PATIENCE_S, interval=0.2)


def _tune(lab: Lab, contender: Ibtrs, name: str, repeats: int, table: Table) -> None:
    """Shorten the timers until a healthy path fails, then measure at the step before."""
    session = contender.session
    best = int(session.read("heartbeat_ms")), int(session.read("path_timeout_ms"))
    for tuning in TUNINGS_MS:
        _set_timers(contender, *tuning)
        if _fails_falsely(contender):
            break
        progress(f"{name}: no false failover at path_timeout_ms={tuning[1]}")
        best = tuning
    _set_timers(contender, *best)
    session.wait_connected()
    for _ in range(repeats):
        table.add(TUNED_STALL, name, _cut_busy_link(lab, contender).stall_s)
    table.notes.append(f"Tuned: heartbeat_ms={best[0]} path_timeout_ms={best[1]}, the shortest "
                       f"with no false failover in {SOAK_S} s of saturating I/O.")


def _set_timers(contender: Ibtrs, heartbeat_ms: int, timeout_ms: int) -> None:
    """In the order that keeps the heartbeat shorter than the timeout."""
    writes = [("heartbeat_ms", heartbeat_ms), ("path_timeout_ms", timeout_ms)]
    if timeout_ms > int(contender.session.read("path_timeout_ms")):
        writes.reverse()
    for file, value in writes:
        contender.session.write(file, value)


def _fails_falsely(contender: Ibtrs) -> bool:
    paths = contender.session.paths()
    before = [path.reconnects() for path in paths]
    load = fio.Fio(contender.rig.client, contender.device, rw="randrw", bsrange="4k-128k",
                   iodepth=32, time_based=True, runtime=SOAK_S, norandommap=True)

    def failed() -> bool:
        return (before != [path.reconnects() for path in paths]
                or not all(path.connected for path in paths))

    try:
        wait_until(lambda: failed() or not load.job.running, timeout=PATIENCE_S, interval=1)
    except DeadlineMissed:
        raise DeadlineMissed("I/O hung while every path was connected") from None
    if not failed():
        load.wait()
        return False
    load.job.signal()
    _set_timers(contender, *TUNINGS_MS[0])  # or the I/O in flight might never get through
    load.job.wait(check=False)
    return True
