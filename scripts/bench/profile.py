# SPDX-License-Identifier: GPL-2.0
"""Where the instructions of a large I/O go, beside raw verbs, by sampling counted time."""

import re
from functools import partial

from . import limit
from .contenders import PRODUCT, attached
from .plan import Plan
from .results import Table
from .rig import routes_over
from .sampling import sample, symbol_table
from .workloads import ROWS

PROFILED = ("128k-read-8", "128k-write-8")
RUNTIME_MS = 200
PERIOD_NS = 20_000
# The first that matches "<function> [<module>]" counts. User space has no name.
PARTS = {
    "checksums": r"crc|chksum|crypto_shash",
    "copying and zeroing memory": r"^_*mem(cpy|set|move)|^clear_page|^rep_(movs|stos)",
    "the rest of the RDMA driver and core": r"\[(rdma_rxe|siw|ib_core)\]",
    "xarrays, in which rxe keeps pages and keys": r"^_*xas?_",
    "IBTRS's modules": r"\[ib(trs|nbd)_",
    "fio, aio, the block layer and null_blk":
        r"^$|\[null_blk\]|aio|io_submit|io_getevents|blk|bio|sbitmap|gup|iov_iter|^_*sg_|folio",
    "the rest: packets, slabs, locks and switches": "",
}


def measure(plan: Plan) -> Table:
    table = Table("Thousands of instructions for each I/O", higher_is_better=False)
    if PRODUCT not in plan.contenders:
        return table
    with plan.lab("loopback", count=True) as lab:
        limit.provide(lab, plan)
        with attached(PRODUCT, lab, routes_over(lab.links)) as contender:
            def iops(row: str) -> float:
                return ROWS[row].run(lab.client, contender.device, RUNTIME_MS).iops

            name_of = symbol_table(lab)
            runs = {row: partial(iops, row) for row in PROFILED}
            runs["raw verbs"] = partial(limit.operations_per_s, lab, ROWS[PROFILED[0]], RUNTIME_MS)
            for column, run in runs.items():
                thousands = 1e6 / run()  # apart, because sampling has a cost of its own
                parts = [_part_of(each.stack[0]) for each in sample(lab, run, name_of, PERIOD_NS)]
                for part in PARTS:
                    table.add(part, column, thousands * parts.count(part) / len(parts))
                table.add("in all", column, thousands)
    return table


def _part_of(symbol: str) -> str:
    return next(part for part, pattern in PARTS.items() if re.search(pattern, symbol))
