# SPDX-License-Identifier: GPL-2.0
"""How exactly an export's limits hold, what a neighbour feels, and what counting I/O costs."""

from functools import partial

from lab import Lab, disks, ibnbd, wait_until

from .contenders import PRODUCT, attached
from .latency import FOR_EVER_MS
from .plan import Plan
from .results import Table
from .rig import routes_over
from .sampling import sample, symbol_table
from .workloads import ROWS

MIB = 1 << 20
LIMITS = (("max_iops", 100, "4k-write-1"), ("max_iops", 5000, "4k-read-32"),
          ("max_bandwidth", 20 * MIB, "4k-write-32"), ("max_bandwidth", 50 * MIB, "128k-read-8"))
# The other export's limit, how its disk is made, and its load.
NEIGHBOURS: dict[str, tuple[int, dict[str, int], str]] = {
    "limited to 2,000 IOPS": (2000, {}, "4k-read-32"),
    "greedy, on a disk that does 2,000": (
        0, {"irqmode": 2, "completion_nsec": 500_000, "hw_queue_depth": 1}, "4k-read-32"),
    "greedy, on a disk without end": (0, {}, "4k-read-32")}


def limits(plan: Plan) -> Table:
    table = Table("% of its limit that an export does, in counted time", digits=1)
    with plan.lab("loopback", count=True) as lab:
        with attached(PRODUCT, lab, routes_over(lab.links)) as contender:
            export, = ibnbd.Server(lab.server).exports()
            for file, limit, row in LIMITS:
                export.write(file, limit)
                for _ in range(plan.repeats):
                    iops = ROWS[row].run(lab.client, contender.device, 2000, ramp_time="200ms").iops
                    rate = iops if file == "max_iops" else iops * int(ROWS[row].size)
                    table.add(f"{file}={limit} {row}", PRODUCT, 100 * rate / limit)
                export.write(file, 0)
    return table


def neighbours(plan: Plan) -> Table:
    table = Table("p99 of 1,000 reads a second, in counted microseconds, beside another export",
                  higher_is_better=False)
    with plan.lab("loopback", count=True) as lab:
        with attached(PRODUCT, lab, routes_over(lab.links)) as light:
            _add_latencies(table, "alone", plan, lab, light.device)
            for title, (limit, attributes, row) in NEIGHBOURS.items():
                name = lab.server.unique_name("other")
                export = ibnbd.Server(lab.server).export(
                    name, disks.null_blk(lab.server, 1024, **attributes), max_iops=limit)
                load = ROWS[row].start(lab.client, ibnbd.Client(lab.client).map(name).device,
                                       FOR_EVER_MS)
                wait_until(lambda: export.counters("stats")["read_requests"] > 500, "the load")
                _add_latencies(table, title, plan, lab, light.device)
                load.stop()
    table.notes.append("Against alone: " + ", ".join(
        f"{table.median(title, PRODUCT) / table.median('alone', PRODUCT):.2f}"
        for title in NEIGHBOURS))
    return table


def _add_latencies(table: Table, title: str, plan: Plan, lab: Lab, device: str) -> None:
    for _ in range(plan.repeats):
        table.add(title, PRODUCT, 1e6 * ROWS["4k-read-1"].run(
            lab.client, device, 1000, rate_iops=1000, rate_process="poisson",
            lat_percentiles=1).p99_s)


def counting(plan: Plan) -> Table:
    table = Table("% of all instructions that the server spends on counting I/O", digits=2,
                  higher_is_better=False)
    with plan.lab("loopback", count=True) as lab:
        with attached(PRODUCT, lab, routes_over(lab.links)) as contender:
            name_of = symbol_table(lab)
            for row in ("4k-read-1", "4k-read-32", "4k-write-32"):
                for _ in range(plan.repeats):
                    samples = sample(lab, partial(ROWS[row].run, lab.client, contender.device, 400),
                                     name_of, 53_000, stacks=True)
                    counting = sum(any(name.startswith("ibnbd_stats_") for name in each.stack[:4])
                                   for each in samples)
                    table.add(row, PRODUCT, 100 * counting / len(samples))
    return table
