# SPDX-License-Identifier: GPL-2.0
"""Which QEMU runs a guest."""

from . import packages

PROGRAMS = {"amd64": ("qemu-system-x86", "qemu-system-x86_64"),
            "arm64": ("qemu-system-arm", "qemu-system-aarch64")}
HOSTS_OWN = "/usr/bin/qemu-system-x86_64"


def command(architecture: str = "amd64", *, threads: bool = False) -> list[str]:
    """With a thread for each CPU, Debian 12's can miss a patch to the kernel's code: an oops."""
    needs_other = architecture != "amd64" or (threads and packages.HOST == packages.BOOKWORM)
    # QEMU is killed when the thread that started it ends, however that happens.
    return ["setpriv", "--pdeathsig", "KILL",
            *(_from_trixie(architecture) if needs_other else [HOSTS_OWN]),
            "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot"]


def _from_trixie(architecture: str) -> list[str]:
    """It runs on its own libraries, but not in its own root, since it serves the host's files."""
    package, program = PROGRAMS[architecture]
    usr = packages.TRIXIE.root(package, [package]) / "usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    return [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries),
            f"{usr}/bin/{program}", "-L", f"{usr}/share/qemu", "-L", f"{usr}/share/seabios"]
