# SPDX-License-Identifier: GPL-2.0
"""IOPS between two guests by the wall clock, which under emulation moves by half in a minute.

So all contenders are attached at once, and take short turns in every order. Each round gives a
ratio in which the machine's mood cancels out, and rounds are added until their mean is known.
"""

from itertools import cycle, islice, permutations

from lab import Lab, fio
from lab.host import progress

from .contenders import side_by_side
from .plan import Plan
from .results import LEAST_PAIRS, Table
from .rig import routes_over
from .workloads import Workload

SAMPLE_MS = 300
WANTED_MARGIN = 0.05
MOST_ROUNDS = 8 * LEAST_PAIRS


def measure(plan: Plan) -> Table:
    table = Table(f"IOPS by the wall clock, two guests on {plan.driver}", paired=True)
    # RNBD's two settings exclude each other, and this is the faster.
    names = [name for name in plan.remote if name != "rnbd" or "rnbd-noinv" not in plan.remote]
    with plan.lab("pair") as lab, side_by_side(names, lab, routes_over(lab.links[:1])) as devices:
        for row, workload in plan.workloads.items():
            _take_turns(lab, workload, devices, 1)  # lets the emulator translate, and paths extend
            for rounds in range(LEAST_PAIRS, MOST_ROUNDS + 1, LEAST_PAIRS):
                for name, iops in _take_turns(lab, workload, devices, LEAST_PAIRS):
                    table.add(row, name, iops)
                if (table.margin(row) or 0) <= WANTED_MARGIN:
                    break
            progress(f"{row}: {rounds} rounds")
    return table


def _take_turns(lab: Lab, workload: Workload, devices: dict[str, str],
                rounds: int) -> list[tuple[str, float]]:
    turns = [name for order in islice(cycle(permutations(devices)), rounds) for name in order]
    reports = fio.run_in_turn(lab.client, [devices[name] for name in turns],
                              **workload.fio_options(SAMPLE_MS))
    return [(name, report.iops) for name, report in zip(turns, reports, strict=True)]
