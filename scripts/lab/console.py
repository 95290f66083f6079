# SPDX-License-Identifier: GPL-2.0
"""A guest's serial console, which carries its whole kernel log and survives a crash."""

import re
from pathlib import Path

COMPLAINT = re.compile(
    r"WARNING:|\bBUG\b|\bOops\b|UBSAN:|Kernel panic|general protection fault"
    r"|blocked for more than|detected stall|new suspected memory leak"
    r"|waiting for \S+ to become free")


class Console:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._start = 0
        file.touch()

    def text(self) -> str:
        """What was printed since `forget`."""
        with self.file.open("rb") as stream:
            stream.seek(self._start)
            return stream.read().decode(errors="replace").replace("\r", "")

    def forget(self) -> None:
        self._start = self.file.stat().st_size

    def complaint(self, lines: int = 80) -> str | None:
        """The first warning, oops, hung task or leak since `forget`, with the lines after it."""
        log = self.text().splitlines()
        for index, line in enumerate(log):
            if COMPLAINT.search(line):
                return "\n".join(log[max(index - 3, 0):index + lines])
        return None

    def tail(self, lines: int = 40) -> str:
        return "\n".join(self.text().splitlines()[-lines:])
