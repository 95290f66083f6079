# SPDX-License-Identifier: GPL-2.0
"""What a counting guest is doing at regular steps of its clock, from perf."""

import re
import signal
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from lab import Lab, LabError, host, wait_until

GOLDEN_RATIO = (1 + 5 ** 0.5) / 2
SOFT_DEVICE = r"\[(rdma_rxe|siw)\]"
CARRYING = rf"{SOFT_DEVICE}|^_*tcp_"


class Sample(NamedTuple):
    thread: str  # empty if it has ended since
    stack: list[str]  # "<function> [<module>]", innermost first. User space has no name.


def symbol_table(lab: Lab) -> Callable[[int], str]:
    lab.client.run("cat /proc/kallsyms >/run/lab/kallsyms")
    lines = (line.split(maxsplit=2) for line in (lab.shared / "kallsyms").read_text().splitlines())
    starts, names = zip((0, ""), *sorted((int(address, 16), name) for address, kind, name in lines
                                         if kind in "tT"))
    return lambda address: str(names[bisect_right(starts, address) - 1])


def sample(lab: Lab, run: Callable[[], object], name_of: Callable[[int], str], period_ns: int, *,
           stacks: bool = False) -> list[Sample]:
    """Without `stacks`, each has only the innermost function. That disturbs the guest less."""
    # One timer alone falls into step with I/O that repeats exactly. These two disturb each other.
    events = ",".join(f"cpu-clock/period={round(period_ns * factor)}/I"
                      for factor in (GOLDEN_RATIO, GOLDEN_RATIO ** 2))
    perf = lab.client.start(f"exec perf record -a -B -N --synth=no -e {events} "
                            f"{'-g --kernel-callchains' if stacks else ''} "
                            "-m 2048 -o /run/lab/perf.data --no-bpf-event "
                            "sh -c 'echo recording; exec sleep infinity'")
    wait_until(lambda: perf.stdout, "perf to start")
    run()
    perf.signal(signal.SIGINT)
    perf.wait(check=False)
    threads = dict(re.findall(r"^/proc/(\d+)/comm:(.*)$",
                              lab.client.attempt("grep -s '' /proc/[0-9]*/comm").stdout,
                              re.MULTILINE))
    text = host.run("perf", "script", "-f", "-F", "tid,ip", "-i", lab.shared / "perf.data")
    (lab.shared / "perf.data").unlink()
    records = re.findall(r"^ *(\d+) +((?:[0-9a-f]+)?(?:\s*\n\t *[0-9a-f]+)*) *$", text,
                         re.MULTILINE)
    return _while_busy([Sample(threads.get(thread, ""),
                               [name_of(int(word, 16)) for word in addresses.split()] or [""])
                        for thread, addresses in records])


def _while_busy(samples: list[Sample]) -> list[Sample]:
    """Leaves out the start and the end of the programs, in which there are only heartbeats."""
    busy = [index for index, each in enumerate(samples) if re.search(CARRYING, each.stack[0])]
    if not busy:
        raise LabError(f"none of perf's {len(samples)} samples is in the RDMA driver or in TCP")
    margin = len(busy) // 20
    return samples[busy[margin]:busy[-1 - margin]]
