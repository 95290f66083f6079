# SPDX-License-Identifier: GPL-2.0
"""A machine in QEMU: its power and its kernel's log."""

from .channel import Channel
from .console import Console
from .errors import KernelComplaint
from .machine import Machine
from .qemu import Hardware, Qemu
from .waiting import wait_until

BOOT_LIMIT_S = 300
DEBUG_COMMAND_LIMIT_S = 300


class Guest(Machine):
    qemu: Qemu

    def __init__(self, name: str, hardware: Hardware) -> None:
        super().__init__(name)
        self.hardware = hardware
        self.uses_tcp = hardware.config.tcp
        self.console = Console(hardware.console)
        if hardware.config.debug:
            self.timeout = DEBUG_COMMAND_LIMIT_S
        self.powered = False  # still true after a crash

    def __repr__(self) -> str:
        return f"<guest {self.name}>"

    def power_on(self) -> None:
        self.qemu = Qemu(self.hardware)
        self._channel = Channel(self.qemu.agent)
        self.powered = True

    def wait_booted(self) -> None:
        self.outcome(self._channel.greeting, "booting", BOOT_LIMIT_S)
        self.write("/proc/sys/kernel/hostname", self.name)
        if not self.hardware.config.count:
            self.write("/proc/sys/kernel/printk", "7")

    def power_off(self) -> None:
        if self.powered:
            self.powered = False
            self.qemu.kill()
            self._channel.wait_closed()
            self.mounts.clear()
            self._jobs.clear()
            self._deferred.clear()

    def kernel_log(self) -> str:
        """What the kernel has logged since the lab was last reset."""
        if self.powered:
            # Another CPU may still be printing. Whatever came before this line is then complete.
            marker = self.unique_name("lab: log read #") + "."
            self.write("/dev/kmsg", f"<3>{marker}\n")
            wait_until(lambda: marker in self.console.text() or not self.qemu.running,
                       "the console", timeout=self.timeout, interval=0.005)
        return "".join(line for line in self.console.text().splitlines(keepends=True)
                       if "lab: log read #" not in line)

    def check_kernel(self) -> None:
        self.kernel_log()
        if complaint := self.console.complaint():
            raise KernelComplaint(f"{self.name}'s kernel complained:\n{complaint}")

    def last_words(self) -> str:
        return self.console.complaint() or self.console.tail()
