# SPDX-License-Identifier: GPL-2.0
"""How much of its IOPS a disk keeps while another disk of its session hangs."""

from statistics import median

from lab import Lab, disks, fio, ibnbd, wait_until

from .contenders import PRODUCT, attached
from .plan import Plan
from .results import Table
from .rig import routes_over
from .workloads import Workload

RUNTIME_MS = 200
FLOOD_DEPTH = 64


def measure(plan: Plan) -> Table:
    table = Table("% of its IOPS that a disk keeps while its session's other disk hangs")
    if PRODUCT not in plan.contenders:
        return table
    with plan.lab("loopback", count=True) as lab:
        with attached(PRODUCT, lab, routes_over(lab.links)) as well:
            alone = {row: median(_samples(plan, lab, well.device, workload))
                     for row, workload in plan.workloads.items()}
            below = disks.null_blk(lab.server)
            hanging = disks.device_mapper(
                lab.server, f"0 {disks.sectors(lab.server, below)} linear {below} 0")
            ibnbd.Server(lab.server).export("sick", hanging.device)
            sick = ibnbd.Client(lab.client).map("sick")
            for row, workload in plan.workloads.items():
                hanging.suspend()
                flood = _flood(lab, sick, workload)
                for value in _samples(plan, lab, well.device, workload):
                    table.add(row, PRODUCT, 100 * value / alone[row])
                hanging.resume()
                flood.wait()
    return table


def _flood(lab: Lab, disk: ibnbd.Disk, workload: Workload) -> fio.Fio:
    """With requests of the neighbour's size, which need the same registrations."""
    flood = fio.Fio(lab.client, disk.device, rw="randwrite", bs=workload.size, numjobs=2,
                    iodepth=FLOOD_DEPTH, number_ios=FLOOD_DEPTH, norandommap=True)
    wait_until(lambda: sum(path.rdma().in_flight for path in disk.session.paths()) >= FLOOD_DEPTH,
               "the hung disk to fill up")
    return flood


def _samples(plan: Plan, lab: Lab, device: str, workload: Workload) -> list[float]:
    return [workload.run(lab.client, device, RUNTIME_MS).iops for _ in range(plan.repeats)]
