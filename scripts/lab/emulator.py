# SPDX-License-Identifier: GPL-2.0
"""Which QEMU runs a guest."""

from . import packages

HOSTS_OWN = "/usr/bin/qemu-system-x86_64"


def command(architecture: str = "amd64") -> list[str]:
    # QEMU is killed when the thread that started it ends, however that happens.
    return ["setpriv", "--pdeathsig", "KILL",
            *([HOSTS_OWN] if architecture == "amd64" else _for_arm64()),
            "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot"]


def _for_arm64() -> list[str]:
    """Few runs need it, so it stays in the cache, with libraries of its own."""
    usr = packages.TRIXIE.root("emulator", ["qemu-system-arm"]) / "usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    return [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries),
            f"{usr}/bin/qemu-system-aarch64", "-L", f"{usr}/share/qemu"]
