# SPDX-License-Identifier: GPL-2.0
"""The programs that a guest runs: the host's own, unless it has another architecture."""

from dataclasses import replace
from pathlib import Path

from . import host
from .kernels import Kernel

PROGRAMS = ("base-files", "bash", "busybox-static", "coreutils", "dash", "dmsetup", "e2fsprogs",
            "fio", "grep", "iproute2", "kmod", "mount", "python3", "sed", "util-linux")


def root(kernel: Kernel) -> Path:
    if kernel.suite.architecture == "amd64":
        return Path("/")
    folder = replace(kernel.suite, backports=False).root("programs", PROGRAMS)
    (folder / host.REPOSITORY.relative_to("/")).mkdir(parents=True, exist_ok=True)
    return folder
