# SPDX-License-Identifier: GPL-2.0
"""A folder of a guest's sysfs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from .machine import Machine


@dataclass(frozen=True)
class Folder:
    guest: Machine
    folder: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.folder).name

    def exists(self, file: str = "") -> bool:
        return self.guest.exists(f"{self.folder}/{file}")

    def read(self, file: str) -> str:
        return self.guest.read(f"{self.folder}/{file}")

    def write(self, file: str, value: object, *, timeout: float | None = None) -> None:
        self.guest.write(f"{self.folder}/{file}", value, timeout=timeout)

    def numbers(self, file: str) -> list[int]:
        return [int(word) for word in self.read(file).split()]

    def counters(self, file: str) -> dict[str, int]:
        """A file of lines that each have a name and a number."""
        lines = (line.rsplit(maxsplit=1) for line in self.read(file).splitlines())
        return {name: int(value) for name, value in lines}

    def children(self, below: str = "") -> list[str]:
        """The full names of a subfolder's entries. A folder that is gone has none."""
        parent = PurePosixPath(self.folder, below)
        try:
            return [str(parent / name) for name in self.guest.listdir(str(parent))]
        except FileNotFoundError:
            return []


def format_options(options: Mapping[str, object]) -> str:
    return " ".join(f"{key}={int(value) if isinstance(value, bool) else value}"
                    for key, value in options.items())
