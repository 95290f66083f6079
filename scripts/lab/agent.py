# SPDX-License-Identifier: GPL-2.0
"""Runs inside a guest and serves the command channel, one thread a request.

A message is a 4-byte length and a marshalled tuple. A request is (id, operation, arguments). It is
answered by any number of (id, "stdout" or "stderr", bytes), then by (id, "done", value) or
(id, "error", errno). Importing is slow under emulation, hence marshal and the bare modules.
"""

import _thread
import marshal
import os
import select

PORT_NAME = b"agent\n"
SIGNALS_TO_RESET = (2, 3, 13, 25)  # INT, QUIT, PIPE and XFSZ, which Python or its parent ignores


class Agent:
    def __init__(self, requests: int, answers: int) -> None:
        self.requests = requests
        self.answers = answers
        self.sending = _thread.allocate_lock()
        self.process_groups: dict[int, int] = {}

    def serve(self) -> None:
        self.send(0, "done", None)
        while True:
            request, operation, arguments = marshal.loads(
                self.receive(int.from_bytes(self.receive(4), "little")))
            if operation == "spawn":
                # Started here, so that a signal that follows at once finds the process.
                self.spawn(request, *arguments)
            else:
                _thread.start_new_thread(self.answer, (request, operation, arguments))

    def receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (chunk := os.read(self.requests, size - len(data))):
                raise SystemExit("the host has gone")
            data += chunk
        return data

    def send(self, request: int, kind: str, value: object) -> None:
        body = marshal.dumps((request, kind, value))  # type: ignore[arg-type]
        data = len(body).to_bytes(4, "little") + body
        with self.sending:
            while data:
                data = data[os.write(self.answers, data):]

    def answer(self, request: int, operation: str, arguments: tuple[object, ...]) -> None:
        try:
            self.send(request, "done", getattr(self, operation)(*arguments))
        except OSError as error:
            self.send(request, "error", error.errno)

    def spawn(self, request: int, command: list[str]) -> None:
        stdout, stderr = os.pipe(), os.pipe()
        try:
            pid = os.posix_spawn(
                command[0], command, os.environ, setsid=True, setsigdef=SIGNALS_TO_RESET,
                file_actions=[(os.POSIX_SPAWN_OPEN, 0, "/dev/null", os.O_RDONLY, 0),
                              (os.POSIX_SPAWN_DUP2, stdout[1], 1),
                              (os.POSIX_SPAWN_DUP2, stderr[1], 2)])
        except OSError as error:
            os.close(stdout[0])
            os.close(stderr[0])
            self.send(request, "error", error.errno)
        else:
            self.process_groups[request] = pid
            _thread.start_new_thread(
                self.follow, (request, pid, {stdout[0]: "stdout", stderr[0]: "stderr"}))
        finally:
            os.close(stdout[1])
            os.close(stderr[1])

    def follow(self, request: int, pid: int, pipes: dict[int, str]) -> None:
        """Pass output on until the process ends, without waiting for daemons that it left."""
        exited = os.pidfd_open(pid)
        while (ready := select.select([*pipes, exited], [], [])[0]) != [exited]:
            for pipe in pipes.keys() & ready:
                if data := os.read(pipe, 65536):
                    self.send(request, pipes[pipe], data)
                else:
                    os.close(pipe)
                    del pipes[pipe]
        for descriptor in (*pipes, exited):
            os.close(descriptor)
        del self.process_groups[request]
        self.send(request, "done", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))

    def signal(self, request: int, number: int) -> None:
        try:
            os.killpg(self.process_groups[request], number)
        except (KeyError, ProcessLookupError):
            pass

    def read(self, path: str) -> bytes:
        with open(path, "rb", buffering=0) as file:
            return file.readall()

    def write(self, path: str, data: bytes) -> None:
        # O_CREAT would turn a missing sysfs file's ENOENT into EACCES.
        create = 0 if path.startswith(("/sys/", "/proc/", "/dev/")) else os.O_CREAT | os.O_TRUNC
        file = os.open(path, os.O_WRONLY | create, 0o644)
        try:
            while data := data[os.write(file, data):]:
                pass
        finally:
            os.close(file)

    def write_short_of_memory(self, path: str, data: bytes, nth: int) -> tuple[int, int]:
        """Fail the write's nth allocation. Returns its errno, and what is left of the count."""
        file = os.open(path, os.O_WRONLY)
        countdown = os.open("/proc/thread-self/fail-nth", os.O_RDWR)
        error = 0
        os.write(countdown, b"%d" % nth)
        try:
            os.write(file, data)
        except OSError as failure:
            error = failure.errno
        left = int(os.pread(countdown, 32, 0))
        os.write(countdown, b"0")
        os.close(countdown)
        os.close(file)
        return error, left

    def listdir(self, path: str) -> list[str]:
        return sorted(os.listdir(path))

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def realpath(self, path: str) -> str:
        return os.path.realpath(path, strict=True)


def open_port() -> int:
    """The host names its ports a moment after the driver has loaded."""
    while True:
        for port in os.listdir("/sys/class/virtio-ports"):
            try:
                with open(f"/sys/class/virtio-ports/{port}/name", "rb") as name:
                    if name.read() == PORT_NAME:
                        return os.open(f"/dev/{port}", os.O_RDWR)
            except FileNotFoundError:
                pass
        select.select([], [], [], 0.05)


if __name__ == "__main__":
    port = open_port()
    Agent(port, port).serve()
