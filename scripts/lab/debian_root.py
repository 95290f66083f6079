# SPDX-License-Identifier: GPL-2.0
"""Clean Debian roots, kept in the cache as archives, and scripts that run in a copy of one."""

import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from . import cache, host
from .packages import Suite

ENTER = Path(__file__).with_name("enter-root")
# Most of a kernel's modules, which would only slow down every copy and every depmod.
UNWANTED = [f"*/lib/modules/*/kernel/{folder}/*" for folder in (
    "sound", "drivers/gpu", "drivers/media", "drivers/net/ethernet", "drivers/net/wireless",
    "drivers/infiniband/hw", "drivers/staging", "drivers/iio", "drivers/comedi", "drivers/usb",
    "drivers/hid", "drivers/hwmon", "drivers/input", "drivers/platform", "net/netfilter")]


def bootstrap(suite: Suite, name: str, packages: Sequence[str]) -> Path:
    """An archive of a minimal Debian with these packages, from the host's own mirrors."""
    archive = cache.ROOT / "debian" / suite.codename / f"{name}.tar"

    def build() -> None:
        # The lab brings its own initramfs.
        host.run("env", "INITRD=No", "mmdebstrap", "--variant=apt",
                 f"--mode={'root' if os.geteuid() == 0 else 'unshare'}",
                 *(f"--include={package}" for package in packages),
                 *(f"--aptopt={option}" for option in _apt_options()), "--dpkgopt=force-unsafe-io",
                 *(f"--dpkgopt=path-exclude={pattern}" for pattern in UNWANTED),
                 suite.codename, archive, *suite.sources())

    return cache.step(f"{suite.codename}-{name}", (packages, UNWANTED), archive,
                      f"bootstrapping {suite.codename} to {name} in (a few minutes)", build)


def identity(archive: Path) -> int:
    """Changes whenever the archive is made again."""
    return archive.stat().st_mtime_ns


def run_in(archive: Path, script: str, exchange: Path, keep: Path | None = None) -> str:
    """Run a bash script in a copy of a root, with `exchange` at /mnt, and return its output.

    It has no network, sees no process of the host's, and can load no module. The copy is then
    thrown away, or kept as an archive (.tar) or as a disk (.ext4).
    """
    as_root = [] if os.geteuid() == 0 else ["--map-auto", "--map-root-user"]
    with cache.scratch_folder() as mount_point:
        return host.run("unshare", *as_root, "--mount", "--net", "--uts", "--ipc", "--pid",
                        "--kill-child", "bash", ENTER, archive, mount_point, exchange,
                        textwrap.dedent(script), keep or "")


def _apt_options() -> list[str]:
    """How the host's apt reaches those mirrors."""
    return re.findall(r"^Acquire::(?:https?::Proxy|Check-).*$", host.run("apt-config", "dump"),
                      re.MULTILINE)
