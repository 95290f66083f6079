# SPDX-License-Identifier: GPL-2.0
"""A machine that runs the agent: its commands, background jobs and files."""

import itertools
import os
import signal
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .channel import Call, Channel
from .errors import CommandFailed, DeadlineMissed, GuestDied

COMMAND_LIMIT_S = 120


@dataclass(frozen=True)
class Result:
    status: int  # negative for a signal
    stdout: str
    stderr: str


class Job:
    """A process on a machine, with a process group of its own."""

    def __init__(self, machine: "Machine", description: str, channel: Channel, call: Call) -> None:
        self._machine = machine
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
            status = self._machine.outcome(self._call, self._description, timeout)
        except DeadlineMissed as error:
            self.signal(signal.SIGKILL)
            raise DeadlineMissed(f"{error}\n{self.stdout}{self.stderr}") from None
        if check and status:
            raise CommandFailed(f"{self._machine.name}: status {status} from: {self._description}\n"
                                f"{self.stdout}{self.stderr}")
        return Result(status, self.stdout, self.stderr)


class Machine:
    """A `timeout` is in seconds of the host's clock. Left out, it is the machine's `timeout`."""

    _channel: Channel

    def __init__(self, name: str) -> None:
        self.name = name
        self.timeout: float = COMMAND_LIMIT_S
        self.uses_tcp = False  # in place of RDMA
        self.mounts: list[str] = []
        self._jobs: list[Job] = []
        self._deferred: list[str] = []
        self._serial = itertools.count()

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

    def last_words(self) -> str:
        """What is known of why the machine has stopped answering."""
        return ""

    def outcome(self, call: Call, description: str, timeout: float | None) -> Any:
        limit = self.timeout if timeout is None else timeout
        if not call.ended.wait(limit):
            raise DeadlineMissed(f"{self.name}: no end after {limit:g} s of: {description}")
        if call.outcome == "lost":
            raise GuestDied(f"{self.name} died before the end of: {description}\n"
                            f"{self.last_words()}")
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
