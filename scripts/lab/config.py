# SPDX-License-Identifier: GPL-2.0
"""Which guests to boot."""

import argparse
from dataclasses import dataclass, fields
from typing import Any

from . import kernels

RDMA_DRIVERS = ("rxe", "siw")
DRIVERS = (*RDMA_DRIVERS, "tcp")
TOPOLOGIES = ("single", "pair", "loopback")
# The drivers that have each adapter's protocol. The first is its default.
ADAPTERS = {"bounce": RDMA_DRIVERS, "mlx5": ("rxe",), "irdma": RDMA_DRIVERS, "hns": ("rxe",),
            "erdma": ("siw",)}
CHOICES = {"kernel": kernels.NAMES, "driver": DRIVERS, "topology": TOPOLOGIES,
           "adapter": tuple(ADAPTERS), "protection": ("checksum", "encrypt")}
FLAGS = ("parallel", "arp", "fast", "count", "wide", "many", "noipv6")


@dataclass(frozen=True, order=True)
class Config:
    kernel: str = "6.12"
    driver: str = "rxe"
    topology: str = "single"
    adapter: str = ""  # what the driver is made to resemble
    parallel: bool = False  # each CPU has a thread of its own, even without KVM
    arp: bool = False  # no static neighbours
    fast: bool = False  # no slab debugging, for measurements; implies `parallel`
    count: bool = False  # guest time counts instructions; no slab debugging either
    wide: bool = False  # 512 possible CPUs, two of them present
    many: bool = False  # 16 CPUs
    noipv6: bool = False  # booted with ipv6.disable=1
    protection: str = ""  # of the disks that tests map

    def __post_init__(self) -> None:
        if self.count and self.topology == "pair":
            raise ValueError("two guests cannot count instructions: their clocks would differ")
        if self.noipv6 and self.topology != "loopback":
            raise ValueError("only the loopback topology can do without IPv6")
        if self.adapter and self.driver not in ADAPTERS[self.adapter]:
            raise ValueError(f"{self.adapter} needs the driver {ADAPTERS[self.adapter][0]}")

    @classmethod
    def of(cls, **chosen: Any) -> "Config":
        """What is None or left out is the default, which may depend on the adapter."""
        given = {field.name: chosen[field.name] for field in fields(cls)
                 if chosen.get(field.name) is not None}
        if adapter := given.get("adapter"):
            given.setdefault("driver", ADAPTERS[adapter][0])
        if adapter == "bounce":
            given.setdefault("kernel", kernels.DEBUG)  # no other has DMA debugging
        return cls(**given)

    @classmethod
    def parse(cls, text: str) -> "Config":
        """Read words joined by dashes, like "6.1-siw-pair"."""
        meanings: dict[str, dict[str, object]] = {flag: {flag: True} for flag in FLAGS}
        meanings |= {word: {part: word} for part, words in CHOICES.items() for word in words}
        chosen: dict[str, object] = {}
        for word in text.split("-"):
            if word not in meanings:
                raise ValueError(f"{word!r} in {text!r} is none of {', '.join(meanings)}")
            chosen |= meanings[word]
        return cls.of(**chosen)

    def __str__(self) -> str:
        flags = [flag for flag in FLAGS if getattr(self, flag)]
        return "-".join(filter(None, (self.kernel, self.driver, self.topology, self.adapter,
                                      self.protection, *flags)))

    @property
    def debug(self) -> bool:
        return self.kernel == kernels.DEBUG

    @property
    def tcp(self) -> bool:
        """Whether there is no RDMA device, and every path is TCP's."""
        return self.driver == "tcp"

    @property
    def measuring(self) -> bool:
        return self.fast or self.count


def add_options(parser: argparse.ArgumentParser, *parts: str) -> None:
    """Options whose values are for Config.of()."""
    for part in parts:
        parser.add_argument(f"--{part}", choices=CHOICES[part])
