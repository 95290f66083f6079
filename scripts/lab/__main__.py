# SPDX-License-Identifier: GPL-2.0
"""The lab's command line."""

import argparse
import shlex
import sys
from pathlib import Path

from . import cleanup, config, host, kbuild, kernels, lint, shell
from .config import Config
from .errors import DeadlineMissed, LabError
from .testbed import Lab

CONSOLES = host.REPOSITORY / "build/consoles"


def parse_arguments() -> argparse.Namespace:
    guests = argparse.ArgumentParser(add_help=False)
    config.add_options(guests, *config.CHOICES)
    guests.add_argument("--parallel", action="store_true", help="a thread for each CPU")
    guests.add_argument("--arp", action="store_true", help="no static neighbours")
    guests.add_argument("--fast", action="store_true", help="no slab debugging")
    guests.add_argument("--count", action="store_true", help="guest time counts instructions")
    guests.add_argument("--no-product", action="store_true", help="without this project's modules")

    parser = argparse.ArgumentParser(prog="lab", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("shell", parents=[guests], help="open a shell in the guests")
    run = commands.add_parser("run", parents=[guests], help="run a bash script in the client")
    run.add_argument("--timeout", type=float, default=600, metavar="SECONDS")
    run.add_argument("--dmesg", action="store_true", help="print the kernel's log at the end")
    run.add_argument("script", help="a file, or - for standard input")
    run.add_argument("arguments", nargs=argparse.REMAINDER)
    modules = commands.add_parser("modules", help="build the modules and print where they are")
    modules.add_argument("kernels", nargs="*", metavar="KERNEL", type=kernel_name,
                         default=list(kernels.STOCK))
    commands.add_parser("lint", help="run the kernel's checkers on the modules")
    return parser.parse_args()


def kernel_name(name: str) -> str:
    if name not in kernels.NAMES:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(kernels.NAMES)}")
    return name


def make_lab(arguments: argparse.Namespace) -> Lab:
    return Lab(Config.of(**vars(arguments)), product=not arguments.no_product)


def show(output: bytes) -> None:
    sys.stdout.buffer.write(output)
    sys.stdout.buffer.flush()


def run_script(arguments: argparse.Namespace) -> int:
    script = sys.stdin.read() if arguments.script == "-" else Path(arguments.script).read_text()
    with make_lab(arguments) as lab:
        (lab.shared / "script").write_text(script)
        job = lab.client.start(f"exec bash /run/lab/script {shlex.join(arguments.arguments)}", show)
        try:
            status = job.wait(timeout=arguments.timeout, check=False).status
            lab.check_kernels()
        except DeadlineMissed:
            cleanup.show_blocked_tasks(lab.client)
            raise
        finally:
            lab.keep_consoles(CONSOLES / "run")
            if arguments.dmesg:
                print(lab.client.console.text(), end="")
            host.progress(f"the console is kept in {CONSOLES / 'run'}")
    return status if status >= 0 else 128 - status


def main() -> int:
    arguments = parse_arguments()
    if arguments.command == "run":
        return run_script(arguments)
    if arguments.command == "shell":
        with make_lab(arguments) as lab:
            shell.interact(lab)
    elif arguments.command == "modules":
        for name in arguments.kernels:
            print(kbuild.build_product(kernels.prepare(name)))
    else:
        lint.lint()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LabError, OSError, ValueError) as error:
        sys.exit(f"lab: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
