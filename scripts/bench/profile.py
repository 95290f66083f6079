# SPDX-License-Identifier: GPL-2.0
"""Where the instructions of a large I/O go, beside raw verbs, by sampling counted time."""

import re
import signal
from bisect import bisect_right
from collections.abc import Callable
from functools import partial

from lab import Lab, LabError, host, wait_until

from . import limit
from .contenders import PRODUCT, attached
from .plan import Plan
from .results import Table
from .rig import routes_over
from .workloads import ROWS

PROFILED = ("128k-read-8", "128k-write-8")
RUNTIME_MS = 200
PERIOD_NS = 20_000
DRIVER = "the rest of the RDMA driver and core"
# The first that matches "<function> [<module>]" counts. User space has no name.
PARTS = {
    "checksums": r"crc|chksum|crypto_shash",
    "copying and zeroing memory": r"^_*mem(cpy|set|move)|^clear_page|^rep_(movs|stos)",
    DRIVER: r"\[(rdma_rxe|siw|ib_core)\]",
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

            name_of = _symbol_table(lab)
            runs = {row: partial(iops, row) for row in PROFILED}
            runs["raw verbs"] = partial(limit.operations_per_s, lab, ROWS[PROFILED[0]], RUNTIME_MS)
            for column, run in runs.items():
                thousands = 1e6 / run()  # apart, because sampling has a cost of its own
                addresses = _sample(lab, run)
                parts = _while_busy([_part_of(name_of(address)) for address in addresses])
                for part in PARTS:
                    table.add(part, column, thousands * parts.count(part) / len(parts))
                table.add("in all", column, thousands)
    return table


def _symbol_table(lab: Lab) -> Callable[[int], str]:
    lab.client.run("cat /proc/kallsyms >/run/lab/kallsyms")
    lines = (line.split(maxsplit=2) for line in (lab.shared / "kallsyms").read_text().splitlines())
    starts, names = zip((0, ""), *sorted((int(address, 16), name) for address, kind, name in lines
                                         if kind in "tT"))
    return lambda address: str(names[bisect_right(starts, address) - 1])


def _part_of(symbol: str) -> str:
    return next(part for part, pattern in PARTS.items() if re.search(pattern, symbol))


def _while_busy(parts: list[str]) -> list[str]:
    """Leaves out the start and the end of the programs, in which there are only heartbeats."""
    busy = [index for index, part in enumerate(parts) if part == DRIVER]
    if not busy:
        raise LabError(f"none of perf's {len(parts)} samples is in the RDMA driver")
    margin = len(busy) // 20
    return parts[busy[margin]:busy[-1 - margin]]


def _sample(lab: Lab, run: Callable[[], float]) -> list[int]:
    perf = lab.client.start(f"exec perf record -a -B -N --synth=no -e cpu-clock:I -c {PERIOD_NS} "
                            "-m 1024 -o /run/lab/perf.data --no-bpf-event "
                            "sh -c 'echo recording; exec sleep infinity'")
    wait_until(lambda: perf.stdout, "perf to start")
    run()
    perf.signal(signal.SIGINT)
    perf.wait(check=False)
    samples = host.run("perf", "script", "-f", "-F", "ip", "-i", lab.shared / "perf.data")
    (lab.shared / "perf.data").unlink()
    return [int(word, 16) for word in re.findall(r"^ *([0-9a-f]+) *$", samples, re.MULTILINE)]
