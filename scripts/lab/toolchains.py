# SPDX-License-Identifier: GPL-2.0
"""A kernel's headers work only with the compiler and the C library of their own Debian."""

import functools
from pathlib import Path

from . import cache, packages
from .packages import Suite

TOOLS = ("base-files", "bash", "binutils", "coreutils", "dash", "diffutils", "findutils", "gcc",
         "grep", "kmod", "libelf-dev", "make", "mawk", "pahole", "sed", "sparse")
TARGETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}


@functools.cache
def entry(suite: Suite) -> list[str | Path]:
    """What to put before a command that builds, in the cache, for a kernel of this suite."""
    native = Suite(suite.codename)
    if native == packages.HOST and suite.architecture == native.architecture:
        return []
    cross = [] if suite.architecture == "amd64" else [f"gcc-{TARGETS[suite.architecture]}"]
    root = native.root(f"compiler-for-{suite.architecture}", (*TOOLS, *cross))
    # objtool needs /proc.
    return ["bwrap", "--die-with-parent", "--unshare-net", "--bind", root, "/", "--dev", "/dev",
            "--bind", "/proc", "/proc", "--tmpfs", "/tmp", "--bind", cache.ROOT, cache.ROOT,
            "--ro-bind", root / "usr/bin/mawk", "/usr/bin/awk"]
