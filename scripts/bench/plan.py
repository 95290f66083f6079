# SPDX-License-Identifier: GPL-2.0
"""What a run measures."""

from dataclasses import dataclass, replace

from lab import Config, Lab

from .contenders import LOCAL, OVER_TCP, PRODUCT
from .workloads import ROWS, Workload


@dataclass(frozen=True)
class Plan:
    kernel: str
    driver: str
    adapter: str
    contenders: list[str]
    rows: list[str]
    repeats: int
    rds_contenders: list[str]
    rds_rows: list[str]

    @property
    def workloads(self) -> dict[str, Workload]:
        return {row: ROWS[row] for row in self.rows}

    @property
    def remote(self) -> list[str]:
        return [name for name in self.contenders if name != LOCAL]

    @property
    def transports(self) -> list[str]:
        """For the tables in which invalidation does not matter."""
        return [name for name in self.remote if name != "rnbd-noinv"]

    @property
    def over_tcp(self) -> "Plan":
        return replace(self, driver="tcp", adapter="", contenders=[
            name for name in OVER_TCP if name in self.contenders or name == "nbd"])

    def lab(self, topology: str, *, count: bool = False, many: bool = False) -> Lab:
        return Lab(Config(self.kernel, self.driver, topology, self.adapter, fast=not count,
                          count=count, many=many),
                   product=PRODUCT in self.contenders)
