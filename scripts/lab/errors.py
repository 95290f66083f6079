# SPDX-License-Identifier: GPL-2.0
"""What the lab raises."""


class LabError(Exception):
    """The lab could not do what was asked."""


class BuildFailed(LabError):
    """A step on the host failed, or the compiler warned."""


class DeadlineMissed(LabError):
    """A command or a condition took longer than it was given."""


class GuestDied(LabError):
    """QEMU has exited, most often because the kernel panicked."""


class KernelComplaint(LabError):
    """The kernel logged a warning, an oops, a hung task or a leak."""


class CommandFailed(LabError):
    """A command in a guest exited with a status other than 0."""
