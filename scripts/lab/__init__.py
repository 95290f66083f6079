# SPDX-License-Identifier: GPL-2.0
"""Boots real kernels in QEMU, joined by soft RDMA. Documentation/lab.md is the manual."""

from .config import Config
from .errors import CommandFailed, DeadlineMissed, GuestDied, KernelComplaint, LabError
from .guest import Guest
from .links import Link
from .machine import Job, Machine, Result
from .testbed import Lab
from .waiting import wait_until

__all__ = ["CommandFailed", "Config", "DeadlineMissed", "Guest", "GuestDied", "Job",
           "KernelComplaint", "Lab", "LabError", "Link", "Machine", "Result", "wait_until"]
