# SPDX-License-Identifier: GPL-2.0
"""Check data, failover and speed between two hosts, on a disk in the server's memory."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from bench.hosts import Hosts, add_host_options
from lab import LabError, host

from .checks import FULL, QUICK, Checks, Cutter
from .inventory import describe


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="check-hosts", description=__doc__)
    add_host_options(parser, required=True)
    parser.add_argument("--cut", metavar="COMMAND",
                        help="run here, to take the first route's link down, as at its switch")
    parser.add_argument("--restore", metavar="COMMAND", help="run here, to bring it back")
    parser.add_argument("--quick", action="store_true", help="for slow hosts: far less I/O")
    parser.add_argument("--report", type=Path, default=host.REPOSITORY / "build/hosts-report.md")
    arguments = parser.parse_args()
    if bool(arguments.cut) != bool(arguments.restore):
        parser.error("--cut and --restore go together")
    if arguments.cut and len(arguments.route) < 2:
        parser.error("--cut needs a second --route to fail over to")
    return arguments


def block(text: str) -> str:
    """Indented, so that nothing that a host prints is taken for Markdown."""
    return "".join(f"    {line}\n" for line in text.splitlines())


def run_check(hosts: Hosts, check: Callable[[], Iterator[str]]) -> tuple[bool, str]:
    """What it has found before a failure is kept."""
    lines: list[str] = []
    try:
        try:
            for line in check():
                lines.append(line)
        finally:
            hosts.reset()
    except (LabError, OSError) as error:
        return False, "\n".join([*lines, str(error)])
    return True, "\n".join(lines)


def main() -> int:
    arguments = parse_arguments()
    arguments.report.parent.mkdir(parents=True, exist_ok=True)
    failures = 0
    with closing(Hosts(arguments.client, arguments.server)) as hosts, \
            arguments.report.open("w", buffering=1) as report:
        checks = Checks(hosts, arguments.route, QUICK if arguments.quick else FULL,
                        Cutter(arguments.cut, arguments.restore) if arguments.cut else None)
        report.write("# IBTRS on two hosts\n")
        for machine in hosts.guests:
            report.write(f"\n## The {machine.name}\n\n{block(describe(machine))}")
        for title, check in (("Data", checks.data), ("Failover", checks.failover),
                             ("Speed", checks.speed), ("Log", checks.log)):
            passed, text = run_check(hosts, check)
            failures += not passed
            verdict = f"{title}: {'passed' if passed else 'FAILED'}"
            print(f"{verdict}\n{block(text)}", flush=True)
            report.write(f"\n## {verdict}\n\n{block(text)}")
    print(f"The report is {arguments.report}. It holds addresses and the kernels' command lines.")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LabError, OSError) as error:
        sys.exit(f"check-hosts: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
