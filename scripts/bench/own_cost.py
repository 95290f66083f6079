# SPDX-License-Identifier: GPL-2.0
"""The instructions of an I/O outside the soft device and the network stack, for each end.

An adapter does the rest in hardware, so this is the best forecast that the lab has for real hosts.
"""

import re
from collections import Counter
from functools import cache, partial

from lab.host import progress

from .contenders import LOCAL, attached
from .plan import Plan
from .results import Table
from .rig import routes_over
from .sampling import SOFT_DEVICE, Sample, sample, symbol_table

RUNTIME_MS = 200
SAMPLED_MS = 400
PERIOD_NS = 53_000
CLIENT, SERVER, EITHER, DEVICE = "client", "server", "either", "device"
# Code that both ends use. What has called it may still tell them apart.
SHARED = "shared"
FRAMES = {
    # rxe_cq_post() wakes its consumer with interrupts off, so that is sampled as its own.
    EITHER: r"^(irq_poll_softirq|blk_done_softirq|asm_sysvec_irq_work|rxe_cq_post)",
    DEVICE: SOFT_DEVICE + r"|^net_rx_action",
    CLIENT: r"\[(ibtrs_client|ibnbd_client|rtrs_client|rnbd_client|nvme_(rdma|core|fabrics))\]",
    SERVER: r"\[(ibtrs_server|ibnbd_server|rtrs_server|rnbd_server|nvmet|nvmet_rdma|null_blk)\]",
    SHARED: r"\[(ibtrs|rtrs)_core\]|^ib_cq_completion",
}
# The soft devices work in unbound workers and threads, and every server in bound workers.
THREADS = {DEVICE: r"^kworker/u|^siw", SERVER: r"^kworker/", CLIENT: r"^$"}


@cache
def _owner_of_frame(symbol: str) -> str | None:
    return next((owner for owner, pattern in FRAMES.items() if re.search(pattern, symbol)), None)


def owner_of(each: Sample) -> str:
    """The innermost function that belongs to someone decides, or else the thread."""
    shared = False
    for owner in filter(None, map(_owner_of_frame, each.stack)):
        if owner != SHARED:
            return EITHER if shared and owner == DEVICE else owner
        shared = True
    return next((owner for owner, pattern in THREADS.items() if re.search(pattern, each.thread)),
                EITHER)


def measure(plan: Plan) -> Table:
    table = Table("Thousands of the host's own instructions for each I/O", digits=1,
                  higher_is_better=False)
    with plan.lab("loopback", count=True) as lab:
        for name in plan.remote:
            with attached(name, lab, routes_over(lab.links)) as contender:
                name_of = symbol_table(lab)
                for row, workload in plan.workloads.items():
                    run = partial(workload.run, lab.client, contender.device)
                    thousands = 1e6 / run(RUNTIME_MS).iops  # apart, since sampling has a cost
                    owners = Counter(map(owner_of, sample(lab, partial(run, SAMPLED_MS), name_of,
                                                          PERIOD_NS, stacks=True)))
                    ends = {end: thousands * (owners[end] + owners[EITHER] / 2) / owners.total()
                            for end in (CLIENT, SERVER)}
                    for end, cost in (ends | {"both": sum(ends.values())}).items():
                        table.add(f"{row}: {end}", name, cost)
            progress(f"{name}: sampled")
        if LOCAL in plan.contenders:
            with attached(LOCAL, lab, []) as contender:
                for row, workload in plan.workloads.items():
                    table.add(f"{row}: both", LOCAL,
                              1e6 / workload.run(lab.client, contender.device, RUNTIME_MS).iops)
    table.notes.append("Each end has half of the interrupts and polls that could be either's.")
    return table
