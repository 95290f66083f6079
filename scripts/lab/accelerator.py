# SPDX-License-Identifier: GPL-2.0
"""Chooses between KVM and TCG. /dev/kvm can open and still fail to run a guest."""

import os
import subprocess
from pathlib import Path

from . import cache, emulator, host
from .kernels import Kernel

PROBE_LIMIT_S = 10


def kvm_works(kernel: Kernel) -> bool:
    if kernel.suite.architecture != "amd64":
        return False
    if choice := os.environ.get("IBTRS_ACCEL"):
        return choice == "kvm"
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    answer = cache.ROOT / "accelerator"
    machine = (os.uname().release, os.uname().nodename, Path(emulator.HOSTS_OWN).stat().st_mtime)
    cache.step("accelerator", machine, answer, "trying KVM",
               lambda: answer.write_text("kvm" if _boots_with_kvm(kernel) else "tcg"))
    return answer.read_text() == "kvm"


def _boots_with_kvm(kernel: Kernel) -> bool:
    """A kernel that gets as far as missing its root file system has run well enough."""
    try:
        probe = subprocess.run(
            [*emulator.command(), "-accel", "kvm", "-cpu", "host", "-smp", "2", "-m", "512",
             "-serial", "stdio", "-kernel", str(kernel.image),
             "-append", "console=ttyS0 quiet panic=-1"],
            env=host.environment(), stdin=subprocess.DEVNULL, capture_output=True,
            timeout=PROBE_LIMIT_S)
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root fs" in probe.stdout
