# SPDX-License-Identifier: GPL-2.0
"""Measure IBTRS beside RNBD, NVMe-oF and in-tree RDS. Print tables, and write JSON and a chart."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from lab import Config, LabError, accelerator, host, kernels
from lab.config import ADAPTERS, RDMA_DRIVERS

from . import (chart, contention, csi, datagrams, failover, hung_disk, latency, memory, mirrors,
               operations, own_cost, profile, scale, sharing, slow_path, throughput, volumes,
               wall_clock)
from .contenders import CONTENDERS, IN_TREE_RDS, RDS_CONTENDERS
from .hosts import Hosts, add_host_options
from .plan import Plan
from .results import Table
from .workloads import RDS_ROWS, ROWS

TABLES: dict[str, Callable[[Plan], Table]] = {
    "count": throughput.counted, "variations": throughput.variations, "siw": throughput.on_siw,
    "copies": throughput.copies, "protection": throughput.protection,
    "latency": latency.measure, "operations": operations.measure, "slow-path": slow_path.measure,
    "own-cost": own_cost.measure, "profile": profile.measure, "contention": contention.measure,
    "scale": scale.measure, "memory": memory.measure, "wall": wall_clock.measure,
    "tcp": throughput.over_tcp, "tcp-wall": lambda plan: wall_clock.measure(plan.over_tcp),
    "tcp-encrypted": throughput.over_tls,
    "failover": failover.counted, "failover-wall": failover.wall_clock,
    "hung-disk": hung_disk.measure, "limits": sharing.limits, "neighbours": sharing.neighbours,
    "counting": sharing.counting, "volumes": volumes.measure,
    "mirror": mirrors.throughput, "mirror-stall": mirrors.stall, "mirror-copy": mirrors.copying,
    "csi": csi.measure, "rds": datagrams.counted, "rds-wall": datagrams.wall_clock}
CHARTED = ("count", "hosts")


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    for option, choices in (("--tables", list(TABLES)),
                            ("--contenders", [*CONTENDERS, IN_TREE_RDS]),
                            ("--rows", list(ROWS)), ("--rds-rows", list(RDS_ROWS))):
        parser.add_argument(option, nargs="+", choices=choices, default=choices,
                            metavar="NAME", help=f"any of {', '.join(choices)} (default: all)")
    parser.add_argument("--repeats", type=positive, default=3, help="samples a cell (default: 3)")
    parser.add_argument("--kernel", choices=kernels.STOCK, default=Config.kernel)
    parser.add_argument("--driver", choices=RDMA_DRIVERS, default=Config.driver)
    parser.add_argument("--adapter", choices=list(ADAPTERS), default="",
                        help="a profile for the soft driver; not all contenders work under each")
    parser.add_argument("--json", type=Path, default=host.REPOSITORY / "build/bench.json",
                        help="the chart is written beside it, as .svg")
    real = parser.add_argument_group("one wall-clock table on real hosts, in place of the lab's")
    add_host_options(real, required=False)
    real.add_argument("--runtime-ms", type=positive, default=10_000,
                      help="of each sample (default: 10000)")
    arguments = parser.parse_args()
    if len({not arguments.client, not arguments.server, not arguments.route}) > 1:
        parser.error("real hosts need all of --client, --server and --route")
    if arguments.driver == "siw":
        arguments.contenders = [name for name in arguments.contenders
                                if "rnbd" not in name and name != IN_TREE_RDS]
        host.progress("RNBD and in-tree RDS do not work on siw, and are left out")
    return arguments


def in_the_lab(plan: Plan, names: list[str],
               report: dict[str, object]) -> Iterator[tuple[str, Table]]:
    kernel = kernels.prepare(plan.kernel)
    report |= {"release": kernel.release, "kvm": accelerator.kvm_works(kernel),
               "host_cpus": len(os.sched_getaffinity(0))}
    for name in names:
        yield name, TABLES[name](plan)


def on_hosts(plan: Plan, arguments: argparse.Namespace,
             report: dict[str, object]) -> Iterator[tuple[str, Table]]:
    with closing(Hosts(arguments.client, arguments.server)) as hosts:
        report["releases"] = {each.name: each.run("uname -r") for each in hosts.guests}
        yield "hosts", throughput.interleaved(plan, hosts, arguments.route,
                                              arguments.runtime_ms)


def main() -> None:
    arguments = parse_arguments()
    plan = Plan(arguments.kernel, arguments.driver, arguments.adapter,
                [name for name in arguments.contenders if name in CONTENDERS], arguments.rows,
                arguments.repeats,
                [name for name in arguments.contenders if name in RDS_CONTENDERS],
                arguments.rds_rows)
    tables: dict[str, object] = {}
    report: dict[str, object] = {"plan": asdict(plan), "tables": tables}
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    for name, table in (on_hosts(plan, arguments, report) if arguments.client
                        else in_the_lab(plan, arguments.tables, report)):
        print(f"\n{table.as_text()}\n", flush=True)
        tables[name] = table.as_json()
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
        if name in CHARTED:
            arguments.json.with_suffix(".svg").write_text(chart.draw(table))
    print(f"Written to {arguments.json}")


if __name__ == "__main__":
    try:
        main()
    except (LabError, OSError, ValueError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
