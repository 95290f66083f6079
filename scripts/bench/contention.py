# SPDX-License-Identifier: GPL-2.0
"""The cache lines that the I/O of different CPUs both writes, with 16 CPUs.

An emulator has no caches to measure. But what CPUs share, they write under a lock or atomically. So
probes record the address of each lock that a contender's modules take, and of each
atomic instruction in them, while one CPU submits and then while another does.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from lab import Config, Lab, fio, host
from lab.host import progress

from .contenders import PRODUCT, Ibtrs, attached
from .operations import TRACING
from .plan import Plan
from .results import Table
from .rig import routes_over
from .workloads import Workload

MODULES = r"^(ibtrs_|ibnbd_|rtrs_|rnbd_|nvme)"
LOCKS = ("_raw_spin_lock", "_raw_spin_lock_bh", "_raw_spin_lock_irq", "_raw_spin_lock_irqsave",
         "mutex_lock")
ATOMIC = re.compile(r"\s*([0-9a-f]+):\s+(?:lock \w+|xchg) +(?:[^,]+,)?(-?0x[0-9a-f]+)?\(%(\w+)\)")
CPUS = (3, 12)
REQUESTS = 64
LINE_BYTES = 64


class Write(NamedTuple):
    line: int
    cpu: int  # that wrote it, which for a completion need not be the one that submitted
    function: str


def measure(plan: Plan) -> Table:
    table = Table("Locks and atomic writes for each I/O, both ends together", digits=1,
                  higher_is_better=False)
    # Its CPUs take turns, because QEMU's threads can miss the patch that removes a probe.
    with Lab(Config(plan.kernel, plan.driver, "loopback", plan.adapter, many=True)) as lab:
        for name in plan.transports:
            if name == PRODUCT:  # with the connections that it has under load
                lab.client.modprobe("ibtrs_client", idle_s=0)
            with attached(name, lab, routes_over(lab.links)) as contender:
                if isinstance(contender, Ibtrs):  # its heartbeats would outnumber so few requests
                    contender.session.write("path_timeout_ms", 600_000)
                    contender.session.write("heartbeat_ms", 60_000)
                displacements = _place_probes(lab)
                for row, workload in plan.workloads.items():
                    runs = [_record(lab, workload, contender.device, cpu, displacements)
                            for cpu in CPUS]
                    shared, requests = shared_writes(*runs), REQUESTS * len(CPUS)
                    table.add(f"{row}: in all", name, sum(map(len, runs)) / requests)
                    table.add(f"{row}: shared", name, shared.total() / requests)
                    table.notes.append(f"{name} {row} shares in: " + (", ".join(
                        f"{function} {count / requests:.1f}"
                        for function, count in shared.most_common(4)) or "nothing"))
                lab.client.run(f"cd {TRACING}; echo 0 >events/bench/enable; echo >kprobe_events")
            progress(f"{name}: probed")
    return table


def shared_writes(one: list[Write], other: list[Write]) -> Counter[str]:
    """A line that a single CPU writes for both belongs to that CPU, and never moves."""
    writers = defaultdict(set)
    for write in one + other:
        writers[write.line].add(write.cpu)
    lines = {write.line for write in one} & {write.line for write in other}
    return Counter(write.function for write in one + other
                   if write.line in lines and len(writers[write.line]) > 1)


def _atomics(lab: Lab, module: str) -> Iterator[tuple[int, str, int]]:
    """Each one's offset in .text, its base register as a probe names it, and its displacement."""
    file = lab.client.run(f"modprobe --show-depends {module}").splitlines()[-1].split()[1]
    lab.client.run(f"cp {file} /run/lab/module.ko")
    listing = host.run("objdump", "-dj.text", "--no-show-raw-insn", lab.shared / "module.ko")
    for match in filter(None, map(ATOMIC.match, listing.splitlines())):
        offset, displacement, register = match.groups("0")
        if register not in ("rip", "rsp"):  # globals, which no I/O writes, and barriers
            yield int(offset, 16), re.sub(r"^r(\D)", r"\1", register), int(displacement, 16)


def _place_probes(lab: Lab) -> dict[str, int]:
    """Returns what to add to the address that each event records."""
    modules = [line.split()[0] for line in lab.client.read("/proc/modules").splitlines()
               if re.match(MODULES, line)]
    displacements = {f"at{function}": 0 for function in LOCKS}
    probes = [f"p:bench/at{function} {function} at=%di from=$stack0:symbol"
              for function in LOCKS]
    callers = []
    for module in modules:
        text = int(lab.client.read(f"/sys/module/{module}/sections/.text"), 16)
        for offset, register, displacement in _atomics(lab, module):
            displacements[event := f"at_{module}_{offset}"] = displacement
            probes.append(f"p:bench/{event} {text + offset:#x} at=%{register}")
        size = re.findall(r"^\.text +(\d+)", host.run("size", "-A", lab.shared / "module.ko"),
                          re.MULTILINE)[0]
        callers.append(f"(from >= {text:#x} && from < {text + int(size):#x})")
    lab.client.write(f"{TRACING}/tracing_on", 0)
    lab.client.write("/tmp/probes", "\n".join(probes) + "\n")
    lab.client.run(f"cat /tmp/probes >{TRACING}/kprobe_events")
    for function in LOCKS:
        lab.client.write(f"{TRACING}/events/bench/at{function}/filter", " || ".join(callers))
    lab.client.write(f"{TRACING}/events/bench/enable", 1)
    return displacements


def _record(lab: Lab, workload: Workload, device: str, cpu: int,
            displacements: dict[str, int]) -> list[Write]:
    lab.client.run(f"echo >{TRACING}/trace; echo 1 >{TRACING}/tracing_on")
    options = workload.fio_options(0) | {"cpus_allowed": cpu, "number_ios": REQUESTS}
    del options["time_based"], options["runtime"]
    fio.run(lab.client, device, **options)
    lab.client.run(f"echo 0 >{TRACING}/tracing_on; cat {TRACING}/trace >/run/lab/trace")
    events = re.findall(r"\[(\d+)\].* (at\w+): \((\w+).*\) at=(\w+)(?: from=(\w+))?",
                        (lab.shared / "trace").read_text())
    return [Write((int(address, 16) + displacements[event]) // LINE_BYTES, int(writer),
                  caller or function) for writer, event, function, address, caller in events]
