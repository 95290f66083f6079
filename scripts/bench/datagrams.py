# SPDX-License-Identifier: GPL-2.0
"""RDS sockets beside in-tree rds_rdma, by counting instructions and by the wall clock."""

from collections.abc import Iterator
from contextlib import contextmanager

from lab import CommandFailed, Job, Lab, LabError, host, rds, wait_until

from .contenders import IN_TREE_RDS, PRODUCT
from .plan import Plan
from .results import Table
from .workloads import RDS_ROWS, ROUND_TRIP, RdsLoad

PROGRAM = host.REPOSITORY / "build/userspace/bench/ibtrs-rds-load"
COUNTED_MS = 100
WALL_CLOCK_MS = 2000


def counted(plan: Plan) -> Table:
    """Not on the loopback topology, where ibtrs_rds would deliver with no RDMA."""
    table = Table("RDS operations a second at one instruction a nanosecond, both ends in one guest")
    with plan.lab("single", count=True) as lab:
        for name in plan.rds_contenders:
            measure(table, lab, name, plan.rds_rows, plan.repeats, COUNTED_MS)
    return _with_round_trip_time(table)


def wall_clock(plan: Plan) -> Table:
    table = Table("RDS operations a second by the wall clock, two guests")
    with plan.lab("pair") as lab:
        for _ in range(plan.repeats):
            for name in plan.rds_contenders:
                measure(table, lab, name, plan.rds_rows, 1, WALL_CLOCK_MS)
    return _with_round_trip_time(table)


def measure(table: Table, lab: Lab, name: str, rows: list[str], repeats: int,
            runtime_ms: int) -> None:
    for by_server in (False, True):
        if chosen := [row for row in rows if RDS_ROWS[row].by_server == by_server]:
            with responding(lab, name, by_server) as responder:
                for row in chosen:
                    for _ in range(repeats):
                        table.add(row, name, drive(lab, responder, RDS_ROWS[row], runtime_ms))
                    host.progress(f"{name} {row}: " + " ".join(
                        f"{value:,.0f}" for value in table.samples[row][name]))


@contextmanager
def responding(lab: Lab, name: str, by_server: bool) -> Iterator[Job]:
    """Fresh modules, because the end that sends first becomes the session's client."""
    near, far = lab.links[0].client.ipv4, lab.links[0].server.ipv4
    modules: list[rds.Service | rds.InTree] = [
        rds.InTree(guest) if name == IN_TREE_RDS else rds.Service(guest) for guest in lab.guests]
    for module in modules:
        module.load()
    responder = lab.server.start(f"exec {PROGRAM} respond {far} {near if by_server else ''}")
    wait_until(lambda: responder.stdout or not responder.running, "the responder")
    yield responder
    if name == PRODUCT:
        role = rds.Service(lab.client).peer(near, far).role
        if role != ("server" if by_server else "client"):
            raise LabError(f"the load came from the wrong end of its session: {role}")
    responder.signal()
    responder.wait(check=False)
    if name == IN_TREE_RDS:
        # It warns of a leak of its own when Linux 7.3 unloads it. The reset boots the guests again.
        lab.check_kernels()
        for guest in lab.guests:
            lab.kill(guest)
    else:
        for module in modules:
            module.unload()
    lab.reset()


def drive(lab: Lab, responder: Job, load: RdsLoad, runtime_ms: int) -> float:
    link = lab.links[0]
    driver = lab.client.start(f"exec {PROGRAM} {load.kind} {link.client.ipv4} {link.server.ipv4} "
                              f"{load.size} {load.depth} {runtime_ms}")
    wait_until(lambda: not (driver.running and responder.running), "the load to end",
               timeout=lab.client.timeout)
    if not responder.running:
        raise CommandFailed(f"the responder has ended: {responder.stderr}")
    return float(driver.wait().stdout)


def _with_round_trip_time(table: Table) -> Table:
    if ROUND_TRIP in table.samples:
        table.notes.append("\nA round trip takes " + " and ".join(
            f"{1e6 / table.median(ROUND_TRIP, name):,.1f} µs with {name}"
            for name in table.samples[ROUND_TRIP]) + ".")
    return table
