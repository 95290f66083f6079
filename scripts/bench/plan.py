# SPDX-License-Identifier: GPL-2.0
"""What a run measures."""

from dataclasses import dataclass

from lab import Config, Lab

from .contenders import PRODUCT


@dataclass(frozen=True)
class Plan:
    kernel: str
    driver: str
    contenders: list[str]
    rows: list[str]
    repeats: int

    @property
    def transports(self) -> list[str]:
        """For the tables in which neither invalidation nor a local disk matters."""
        return [name for name in self.contenders if name not in ("rnbd-noinv", "null_blk")]

    def lab(self, topology: str, *, count: bool = False) -> Lab:
        return Lab(Config(self.kernel, self.driver, topology, fast=not count, count=count),
                   product=PRODUCT in self.contenders)
