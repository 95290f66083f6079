# SPDX-License-Identifier: GPL-2.0
"""Which guests to boot."""

from dataclasses import dataclass, replace

from . import kernels

DRIVERS = ("rxe", "siw")
TOPOLOGIES = ("single", "pair", "loopback")


@dataclass(frozen=True, order=True)
class Config:
    kernel: str = "6.12"
    driver: str = "rxe"
    topology: str = "single"
    arp: bool = False  # no static neighbours
    fast: bool = False  # no slab debugging, for measurements
    count: bool = False  # guest time counts instructions; implies `fast`
    wide: bool = False  # 512 possible CPUs, two of them present
    many: bool = False  # 16 CPUs
    noipv6: bool = False  # booted with ipv6.disable=1

    def __post_init__(self) -> None:
        if self.count and self.topology == "pair":
            raise ValueError("two guests cannot count instructions: their clocks would differ")
        if self.noipv6 and self.topology != "loopback":
            raise ValueError("only the loopback topology can do without IPv6")

    @classmethod
    def parse(cls, text: str) -> "Config":
        """Read words joined by dashes, like "6.1-siw-pair". What is left out is the default."""
        config = cls()
        for word in text.split("-"):
            if word in kernels.NAMES:
                config = replace(config, kernel=word)
            elif word in DRIVERS:
                config = replace(config, driver=word)
            elif word in TOPOLOGIES:
                config = replace(config, topology=word)
            elif word in FLAGS:
                config = replace(config, **{word: True})
            else:
                known = ", ".join((*kernels.NAMES, *DRIVERS, *TOPOLOGIES, *FLAGS))
                raise ValueError(f"{word!r} in {text!r} is none of {known}")
        return config

    def __str__(self) -> str:
        flags = [flag for flag in FLAGS if getattr(self, flag)]
        return "-".join((self.kernel, self.driver, self.topology, *flags))

    @property
    def debug(self) -> bool:
        return self.kernel == kernels.DEBUG

    @property
    def measuring(self) -> bool:
        return self.fast or self.count


FLAGS = ("arp", "fast", "count", "wide", "many", "noipv6")
