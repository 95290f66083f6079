# SPDX-License-Identifier: GPL-2.0
"""What the kernel announces: uevents and tracepoints."""

from lab import wait_until

TRACING = "/sys/kernel/debug/tracing"


class Uevents:
    def __init__(self, guest):
        self._job = guest.start_program("tests/guest/uevents.py")
        wait_until(lambda: "\n" in self._job.stdout, "the uevent listener")
        self._forgotten = 0

    def _all(self):
        return [dict(field.split("=", 1) for field in line.split("\t"))
                for line in self._job.stdout.split("\n")[1:-1]]

    def forget(self):
        self._forgotten = len(self._all())

    def expect(self, **fields):
        """Wait for an event with these fields. None stands for one that must be absent."""
        return wait_until(
            lambda: next((event for event in self._all()[self._forgotten:]
                          if all(event.get(key) == value for key, value in fields.items())), None),
            f"a uevent with {fields}")


class Trace:
    def __init__(self, guest, *systems):
        self._guest = guest
        guest.defer(f"echo 0 >{TRACING}/events/enable; : >{TRACING}/trace")
        for system in systems:
            guest.write(f"{TRACING}/events/{system}/enable", 1)

    def probe(self, event, definition):
        """Trace a function of the kernel's, with a definition as kprobe_events takes it."""
        self._guest.write(f"{TRACING}/kprobe_events", f"p:{event} {definition}")
        self._guest.defer(f"echo 0 >{TRACING}/events/enable; : >{TRACING}/kprobe_events")
        self._guest.write(f"{TRACING}/events/kprobes/enable", 1)

    def forget(self):
        self._guest.run(f": >{TRACING}/trace")

    def lines(self, event):
        return [line for line in self._guest.read(f"{TRACING}/trace").splitlines()
                if f" {event}: " in line]

    def expect(self, event):
        return wait_until(lambda: self.lines(event), f"the tracepoint {event}")
