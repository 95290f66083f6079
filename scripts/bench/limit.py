# SPDX-License-Identifier: GPL-2.0
"""What the RDMA driver alone allows: the same bytes as RDMA WRITEs, with no protocol."""

from lab import Lab, kbuild, kernels
from lab.host import progress

from .plan import Plan
from .results import RAW_VERBS, Table
from .workloads import Workload


def provide(lab: Lab, plan: Plan) -> None:
    kbuild.build(kernels.prepare(plan.kernel), kbuild.RAW_VERBS_SOURCE, lab.shared / "bench")


def operations_per_s(lab: Lab, workload: Workload, runtime_ms: int) -> float:
    return float(lab.client.run(f"""
        insmod /run/lab/bench/raw_verbs.ko address={lab.links[0].server.ipv4} \\
            size={workload.size} depth={workload.depth} runtime_ms={runtime_ms}
        cat /sys/module/raw_verbs/parameters/ops_per_s
        rmmod raw_verbs"""))


def add_to(table: Table, lab: Lab, plan: Plan, runtime_ms: int) -> None:
    provide(lab, plan)
    for row, workload in plan.workloads.items():
        for _ in range(plan.repeats):
            table.add(row, RAW_VERBS, operations_per_s(lab, workload, runtime_ms // 4))
        progress(f"{RAW_VERBS} {row}: {table.median(row, RAW_VERBS):,.0f}")
