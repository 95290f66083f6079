# SPDX-License-Identifier: GPL-2.0
"""What each I/O asks of the RDMA device, at both ends together. This carries over to adapters.

Probes on rxe count every contender alike. Only IBTRS copies, and counts that itself.
"""

from lab import Lab, ibtrs
from lab.host import progress

from .contenders import PRODUCT, attached
from .plan import Plan
from .results import Table
from .rig import routes_over

TRACING = "/sys/kernel/debug/tracing"
RUNTIME_MS = 100
# rxe ends every work request of a send queue in do_complete(), signalled or not.
PROBES = {"work requests": "do_complete", "doorbells": "rxe_post_send",
          "completions": "rxe_cq_post", "registrations": "rxe_reg_fast_mr"}


def measure(plan: Plan) -> Table:
    table = Table("Per I/O, both ends together", digits=2, higher_is_better=False)
    if plan.driver != "rxe":
        table.notes.append("The probes are rxe's, so nothing was counted.")
        return table
    with plan.lab("loopback", count=True) as lab:
        for function in PROBES.values():
            lab.client.run(f"echo p:bench/{function} rdma_rxe:{function} >>{TRACING}/kprobe_events")
        lab.client.write(f"{TRACING}/tracing_on", 0)
        lab.client.write(f"{TRACING}/events/bench/enable", 1)
        for name in plan.remote:
            with attached(name, lab, routes_over(lab.links)) as contender:
                for row, workload in plan.workloads.items():
                    before = _counts(lab, name)
                    report = workload.run(lab.client, contender.device, RUNTIME_MS)
                    for what, count in _counts(lab, name).items():
                        table.add(f"{row}: {what}", name,
                                  (count - before[what]) / (report.reads + report.writes))
            progress(f"{name}: counted")
    return table


def _counts(lab: Lab, name: str) -> dict[str, float]:
    profile = map(str.split, lab.client.read(f"{TRACING}/kprobe_profile").splitlines())
    hits = {function: int(count) for function, count, _ in profile}
    counts: dict[str, float] = {what: hits[function] for what, function in PROBES.items()}
    if name == PRODUCT:
        sessions = [*ibtrs.client_sessions(lab.client), *ibtrs.server_sessions(lab.server)]
        counts["KiB copied"] = sum(path.transport()["copied_bytes"] for session in sessions
                                   for path in session.paths()) / 1024
    return counts
