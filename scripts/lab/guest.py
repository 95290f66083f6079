# SPDX-License-Identifier: GPL-2.0
"""A running guest: its commands, background jobs, files and kernel log."""

import itertools
import os
import signal
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .channel import Call, Channel
from .console import Console
from .errors import CommandFailed, DeadlineMissed, GuestDied, KernelComplaint
from .qemu import Hardware, Qemu
from .waiting import wait_until

BOOT_LIMIT_S = 300
COMMAND_LIMIT_S = 120
DEBUG_COMMAND_LIMIT_S = 300


@dataclass(frozen=True)
class Result:
    status: int  # negative for a signal
    stdout: str
    stderr: str


class Job:
    """A process in a guest, with a process group of its own."""

    def __init__(self, guest: "Guest", description: str, channel: Channel, call: Call) -> None:
        self._guest = guest
        self._description = description
        self._channel = channel
        self._call = call

    @property
    def running(self) -> bool:
        return not self._call.ended.is_set()

    @property
    def stdout(self) -> str:
        """What it has printed so far."""
        return self._call.output["stdout"].decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._call.output["stderr"].decode(errors="replace")

    def signal(self, number: int = signal.SIGTERM) -> None:
        self._channel.request("signal", self._call.id, int(number))

    def wait(self, *, timeout: float | None = None, check: bool = True) -> Result:
        try:
            status = self._guest.outcome(self._call, self._description, timeout)
        except DeadlineMissed as error:
            self.signal(signal.SIGKILL)
            raise DeadlineMissed(f"{error}\n{self.stdout}{self.stderr}") from None
        if check and status:
            raise CommandFailed(f"{self._guest.name}: status {status} from: {self._description}\n"
                                f"{self.stdout}{self.stderr}")
        return Result(status, self.stdout, self.stderr)


class Guest:
    """A `timeout` is in seconds of the host's clock. Left out, it is the guest's `timeout`."""

    qemu: Qemu
    _channel: Channel

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.name = name
        self.hardware = hardware
        self.console = Console(hardware.console)
        self.timeout: float = DEBUG_COMMAND_LIMIT_S if hardware.config.debug else COMMAND_LIMIT_S
        self.powered = False  # still true after a crash
        self.mounts: list[str] = []
        self._jobs: list[Job] = []
        self._deferred: list[str] = []
        self._serial = itertools.count()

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

    def run(self, script: str, *, timeout: float | None = None) -> str:
        """Run a bash script that must succeed, and return its output without the last newline."""
        return self.start(script).wait(timeout=timeout).stdout.removesuffix("\n")

    def attempt(self, script: str, *, timeout: float | None = None) -> Result:
        """Run a bash script that may fail."""
        return self.start(script).wait(timeout=timeout, check=False)

    def start(self, script: str, on_output: Callable[[bytes], object] | None = None) -> Job:
        """Start a bash script in the background. It stops at its first failing command."""
        script = textwrap.dedent(script)
        return self._spawn(["/bin/bash", "-e", "-o", "pipefail", "-c", script], script, on_output)

    def start_program(self, file: str, *arguments: object) -> Job:
        """Start a Python program, named from the top of the checkout."""
        command = ["/usr/bin/python3", "-S", "-u", file, *map(str, arguments)]
        return self._spawn(command, " ".join(command))

    def start_python(self, code: str, *arguments: object) -> Job:
        code = textwrap.dedent(code)
        return self._spawn(["/usr/bin/python3", "-S", "-u", "-c", code, *map(str, arguments)], code)

    def read(self, path: str) -> str:
        """A file's text without the last newline. Raises OSError with the guest's errno."""
        return self.read_bytes(path).decode(errors="replace").removesuffix("\n")

    def read_bytes(self, path: str) -> bytes:
        return bytes(self._call("read", path))

    def write(self, path: str, value: object, *, timeout: float | None = None) -> None:
        """Write exactly this, adding no newline. Raises OSError with the guest's errno."""
        data = value if isinstance(value, bytes) else str(value).encode()
        self._call("write", path, data, timeout=timeout)

    def write_short_of_memory(self, path: str, value: str, nth: int) -> tuple[int, int]:
        """Write with the nth allocation failing. Returns the errno, and how many were reached."""
        error, left = self._call("write_short_of_memory", path, value.encode(), nth)
        return error, nth - left

    def listdir(self, path: str) -> list[str]:
        return list(self._call("listdir", path))

    def exists(self, path: str) -> bool:
        return bool(self._call("exists", path))

    def realpath(self, path: str) -> str:
        return str(self._call("realpath", path))

    def modprobe(self, module: str, **parameters: object) -> None:
        self.run(" ".join(["modprobe", *(["--first-time"] if parameters else []), module,
                           *(f"{name}={value}" for name, value in parameters.items())]))

    def unique_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._serial)}"

    def defer(self, script: str) -> None:
        """Have a script run when the lab is reset, latest first, after exports are removed."""
        self._deferred.append(script)

    def run_deferred(self) -> None:
        while self._deferred:
            self.run(self._deferred.pop())

    def kill_jobs(self) -> list[Job]:
        jobs = [job for job in self._jobs if job.running]
        for job in jobs:
            job.signal(signal.SIGKILL)
        return jobs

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

    def outcome(self, call: Call, description: str, timeout: float | None) -> Any:
        limit = self.timeout if timeout is None else timeout
        if not call.ended.wait(limit):
            raise DeadlineMissed(f"{self.name}: no end after {limit:g} s of: {description}")
        if call.outcome == "lost":
            raise GuestDied(f"{self.name} died before the end of: {description}\n"
                            f"{self.console.complaint() or self.console.tail()}")
        if call.outcome == "error":
            raise OSError(call.value, os.strerror(call.value), description)
        return call.value

    def _call(self, operation: str, path: str, *more: object, timeout: float | None = None) -> Any:
        description = " ".join([operation, path, *(f"{value!r:.200}" for value in more)])
        return self.outcome(self._channel.request(operation, path, *more), description, timeout)

    def _spawn(self, command: list[str], description: str,
               on_output: Callable[[bytes], object] | None = None) -> Job:
        call = self._channel.request("spawn", command, on_output=on_output)
        job = Job(self, description, self._channel, call)
        self._jobs = [*(other for other in self._jobs if other.running), job]
        return job
