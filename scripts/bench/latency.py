# SPDX-License-Identifier: GPL-2.0
"""The 99th percentile of latency, by counting instructions."""

from lab import Lab, wait_until
from lab.host import progress

from .contenders import attached
from .plan import Plan
from .results import Table
from .rig import routes_over
from .throughput import COUNTED_MS
from .workloads import ROWS

ALONE = ("4k-read-1", "4k-write-1", "4k-read-32", "4k-write-32")
BEHIND = "4k-read-1 behind 128k-write-8"
BEHIND_MS = 500
FOR_EVER_MS = 3_600_000


def measure(plan: Plan) -> Table:
    table = Table("p99 latency in counted microseconds", higher_is_better=False)
    with plan.lab("loopback", count=True) as lab:
        for name in plan.remote:
            with attached(name, lab, routes_over(lab.links)) as contender:
                for _ in range(plan.repeats):
                    for row in ALONE:
                        table.add(row, name, _p99_us(lab, contender.device, row, COUNTED_MS // 2))
                    table.add(BEHIND, name, _behind_large_writes(lab, contender.device))
            progress(f"{name}: " + " ".join(f"{table.median(row, name):,.0f}"
                                            for row in table.samples))
    return table


def _p99_us(lab: Lab, device: str, row: str, runtime_ms: int) -> float:
    return 1e6 * ROWS[row].run(lab.client, device, runtime_ms, lat_percentiles=1,
                               ramp_time="10ms").p99_s


def _behind_large_writes(lab: Lab, device: str) -> float:
    def packets() -> int:
        return int(lab.client.read(f"/sys/class/infiniband/{lab.links[0].server.rdma_device}"
                                   "/ports/1/hw_counters/sent_pkts"))

    flowing = packets() + 1000
    stream = ROWS["128k-write-8"].start(lab.client, device, FOR_EVER_MS)
    wait_until(lambda: packets() > flowing, "the large writes to flow")
    p99_us = _p99_us(lab, device, "4k-read-1", BEHIND_MS)
    stream.stop()
    return p99_us
