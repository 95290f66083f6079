# SPDX-License-Identifier: GPL-2.0
"""What every group of guests does alike."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from .guest import Guest
from .wire import Drain


class Fleet:
    """Guests that are joined by wires. Leaving a `with` block powers them off."""

    guests: list[Guest]
    _resources: ExitStack

    def __init__(self) -> None:
        self._drains: dict[Guest, Drain] = {}

    def __exit__(self, *exception: object) -> None:
        self.close()

    def boot(self, *guests: Guest) -> None:
        """Returns once their agents answer, which under systemd is before the boot has finished."""
        for guest in guests:
            guest.power_on()
        for guest in guests:
            guest.wait_booted()
            self._stop_draining(guest)

    def kill(self, guest: Guest) -> None:
        """Cut a guest's power, without a word to its peers."""
        guest.power_off()
        if guest not in self._drains:
            self._drains[guest] = Drain(list(guest.hardware.nics.values()))

    def check_kernels(self) -> None:
        """Raise if a kernel has complained or died since the last reset."""
        for guest in self.guests:
            guest.check_kernel()

    def keep_consoles(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for guest in self.guests:
            shutil.copy(guest.console.file, folder)

    def close(self) -> None:
        for guest in self.guests:
            guest.power_off()
        while self._drains:
            self._drains.popitem()[1].stop()
        self._resources.close()

    def _stop_draining(self, guest: Guest) -> None:
        if guest in self._drains:
            self._drains.pop(guest).stop()
