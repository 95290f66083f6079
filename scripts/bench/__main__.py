# SPDX-License-Identifier: GPL-2.0
"""Measure IBTRS beside RNBD and NVMe-oF, print the tables, and write them as JSON."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from lab import Config, LabError, accelerator, host, kernels
from lab.config import DRIVERS

from . import failover, memory, slow_path, throughput
from .contenders import CONTENDERS
from .plan import Plan
from .results import Table

TABLES: dict[str, Callable[[Plan], Table]] = {
    "count": throughput.counted, "wall": throughput.wall_clock, "failover": failover.measure,
    "slow-path": slow_path.measure, "memory": memory.measure}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    for option, choices in (("--tables", list(TABLES)), ("--contenders", list(CONTENDERS)),
                            ("--rows", list(throughput.ROWS))):
        parser.add_argument(option, nargs="+", choices=choices, default=choices,
                            metavar="NAME", help=f"any of {', '.join(choices)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3, help="samples a cell (default: 3)")
    parser.add_argument("--kernel", choices=list(kernels.STOCK_IMAGES), default=Config.kernel)
    parser.add_argument("--driver", choices=DRIVERS, default=Config.driver)
    parser.add_argument("--json", type=Path, default=host.REPOSITORY / "build/bench.json")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    if arguments.driver == "siw":
        arguments.contenders = [name for name in arguments.contenders if "rnbd" not in name]
        host.progress("RNBD does not work on siw, and is left out")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    plan = Plan(arguments.kernel, arguments.driver, arguments.contenders, arguments.rows,
                arguments.repeats)
    kernel = kernels.prepare(plan.kernel)
    tables: dict[str, object] = {}
    report = {"plan": asdict(plan), "release": kernel.release, "kvm": accelerator.kvm_works(kernel),
              "host_cpus": len(os.sched_getaffinity(0)), "tables": tables}
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    texts = []
    try:
        for name in arguments.tables:
            table = TABLES[name](plan)
            texts.append(table.as_text())
            tables[name] = table.as_json()
            arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    finally:
        for text in texts:
            print(f"\n{text}")
    print(f"\nWritten to {arguments.json}")


if __name__ == "__main__":
    try:
        main()
    except (LabError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
