# SPDX-License-Identifier: GPL-2.0
"""What a contender runs on: the lab, or two real hosts."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Protocol

from lab import Link, Machine


@dataclass(frozen=True)
class Route:
    """The IPv4 addresses of a client and a server."""

    source: str
    destination: str

    @classmethod
    def over(cls, link: Link) -> "Route":
        return cls(link.client.ipv4, link.server.ipv4)

    @classmethod
    def parse(cls, text: str) -> "Route":
        source, destination = (str(IPv4Address(part)) for part in text.split(","))
        return cls(source, destination)

    @property
    def path(self) -> str:
        return f"ip:{self.source},ip:{self.destination}"


class Rig(Protocol):
    @property
    def client(self) -> Machine:
        """Where fio runs."""

    @property
    def server(self) -> Machine:
        """Where the disk is. It may be the client."""

    @property
    def guests(self) -> Sequence[Machine]:
        """Each of the two, once."""

    def reset(self) -> None:
        """Remove the disks, and unload this project's modules."""


def routes_over(links: list[Link]) -> list[Route]:
    return [Route.over(link) for link in links]
