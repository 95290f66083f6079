# SPDX-License-Identifier: GPL-2.0
"""The links between client and server, and the faults that can be put on them."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from .config import Config
from .guest import Guest
from .waiting import wait_until

IPV4_NETWORKS = ("192.0.2", "198.51.100")
HOST_NUMBERS = {"server": 1, "client": 2}
NETEM_QUEUE_PACKETS = 100_000
ROCE_OPCODE_OFFSET, ROCE_ACKNOWLEDGE = 28, 0x11


@dataclass
class End:
    """One end of a link: a network interface and the RDMA device on it.

    Its netem is there from the start and is only ever changed. Swapping a queueing discipline
    refuses packets for a moment, and rxe then fails a queue pair, even its management one.
    """

    guest: Guest
    driver: str
    index: int
    role: str
    shaped: bool = False
    was_shaped: bool = False
    has_classes: bool = False
    earlier_drops: int = 0

    @property
    def interface(self) -> str:
        return f"{self.role}{self.index}"

    @property
    def rdma_device(self) -> str:
        return f"{self.driver}_{self.interface}"

    @property
    def mac(self) -> str:
        return f"02:00:00:00:{self.index:02x}:{HOST_NUMBERS[self.role]:02x}"

    @property
    def ipv4(self) -> str:
        return f"{IPV4_NETWORKS[self.index]}.{HOST_NUMBERS[self.role]}"

    @property
    def ipv6(self) -> str:
        return f"2001:db8:{self.index + 1}::{HOST_NUMBERS[self.role]}"

    def name_of(self, address: str) -> str:
        """As sysfs shows one of its addresses."""
        return f"{'tcp' if self.driver == 'tcp' else 'ip'}:{address}"

    def counter(self, name: str) -> int:
        """One of the interface's statistics, like rx_packets or tx_bytes."""
        return int(self.guest.read(f"/sys/class/net/{self.interface}/statistics/{name}"))

    def netem_counter(self, name: str) -> int:
        """One of netem's statistics, like `qlen`, the packets that it is holding."""
        qdiscs = json.loads(self.guest.run(f"tc -s -j qdisc show dev {self.interface}"))
        return next(int(qdisc[name]) for qdisc in qdiscs if qdisc["kind"] == "netem")

    @property
    def drops(self) -> int:
        """Packets lost since the lab was reset."""
        return self.netem_counter("drops") - self.earlier_drops

    def netem_command(self, netem: str = "") -> str:
        # A changed netem keeps its old rate unless it is given another.
        return (f"tc qdisc replace dev {self.interface} root netem limit {NETEM_QUEUE_PACKETS} "
                + (netem if "rate" in netem else f"{netem} rate 0bit"))

    def shape(self, netem: str) -> None:
        """Apply netem options to what this end sends, in place of any before."""
        self.shaped = True
        self.guest.run(self.netem_command(netem))

    def count_dscp(self, tos: int) -> Callable[[], int]:
        """Start counting the IPv4 packets sent with this traffic class, on an idle link."""
        self._classify(f"ip tos {tos:#x} 0xfc", into_netem=True)
        return lambda: self.netem_counter("packets")

    def spare_acknowledgments(self) -> Callable[[str], object]:
        """On an idle RoCE link. Returns a way to shape all else that this end sends over IPv4."""
        self._classify(f"u8 {ROCE_ACKNOWLEDGE:#x} 0xff at {ROCE_OPCODE_OFFSET}", into_netem=False)
        return lambda netem: self.guest.run(
            f"tc qdisc change dev {self.interface} parent 1:2 handle 2: netem {netem}")

    def _classify(self, match: str, into_netem: bool) -> None:
        """Only the packets that match pass through netem, or only the others."""
        self.has_classes = True
        device, matching, others = f"dev {self.interface}", int(into_netem), int(not into_netem)
        self.guest.run(f"""
            tc qdisc replace {device} root handle 1: prio bands 2 priomap {f'{others} ' * 16}
            tc qdisc add {device} parent 1:2 handle 2: netem limit {NETEM_QUEUE_PACKETS}
            tc filter add {device} parent 1: protocol ip u32 match {match} flowid 1:{matching + 1}
            """)

    def silence(self) -> None:
        """Drop all that this end sends. The other direction still works."""
        self.shape("loss 100%")

    def heal(self) -> None:
        if self.shaped and self.guest.powered:
            self.guest.run(self.netem_command())
            self.was_shaped = True
        self.shaped = False

    def renew_queue(self) -> None:
        """For a reset, when nothing is being sent."""
        if self.has_classes and self.has_rdma_device():
            self.delete_rdma_device()
        if self.has_classes:
            self.guest.run(f"tc qdisc del dev {self.interface} root; {self.netem_command()}")
        if self.has_classes or self.was_shaped:
            self.earlier_drops = self.netem_counter("drops")
        self.has_classes = self.was_shaped = False

    def add_rdma_device(self) -> None:
        self.guest.run(self.add_rdma_command())

    def delete_rdma_device(self) -> None:
        self.guest.run(f"rdma link delete {self.rdma_device}")

    def has_rdma_device(self) -> bool:
        return self.guest.exists(f"/sys/class/infiniband/{self.rdma_device}")

    def add_rdma_command(self) -> str:
        return f"rdma link add {self.rdma_device} type {self.driver} netdev {self.interface}"


class Link:
    def __init__(self, config: Config, index: int, client: Guest, server: Guest) -> None:
        self.config = config
        self.index = index
        self.server = End(server, config.driver, index, "server")
        self.client = (self.server if config.topology == "loopback"
                       else End(client, config.driver, index, "client"))
        self.ends = [self.server] if self.client is self.server else [self.server, self.client]
        self.has_carrier = True
        self.lost_carrier = False  # at some time since its RDMA devices were made

    def __repr__(self) -> str:
        return f"<link {self.index}>"

    @property
    def path(self) -> str:
        """As map_device and add_path take it."""
        return ",".join(end.name_of(end.ipv4) for end in (self.client, self.server))

    @property
    def path6(self) -> str:
        return ",".join(end.name_of(end.ipv6) for end in (self.client, self.server))

    @property
    def tcp_path(self) -> str:
        return self.path.replace("ip:", "tcp:")

    def silence(self) -> None:
        """Drop every packet, with the carrier up."""
        self.shape("loss 100%")

    def lose(self, percent: float) -> None:
        self.shape(f"loss {percent}%")

    def delay(self, round_trip_ms: float) -> None:
        self.shape(f"delay {round_trip_ms / 2}ms")

    def limit_rate(self, mbit_per_s: float) -> None:
        self.shape(f"rate {mbit_per_s}mbit")

    def shape(self, netem: str) -> None:
        """At both ends together. Starting a second `tc` can take longer than a path's timeout."""
        batches = {guest: _shaping([end for end in self.ends if end.guest is guest], netem)
                   for guest in (self.server.guest, self.client.guest)}
        for job in [guest.start(f"tc -batch - <<END\n{batch}END")
                    for guest, batch in batches.items()]:
            job.wait()

    def drop_carrier(self) -> None:
        """Pull the cable. A veth pair has none, so there the server's end is set down."""
        self.has_carrier = False
        self.lost_carrier = True
        self._apply_carrier()

    def forget_neighbours(self) -> None:
        """Leave the addresses to ARP, with a cold cache, until the lab is reset."""
        for end in self.ends:
            end.guest.run(f"ip neigh flush dev {end.interface} nud all")
            end.guest.defer(ip_batch(self.routing_commands(end)))

    def heal(self) -> None:
        """Undo every fault but a deleted RDMA device."""
        for end in self.ends:
            end.heal()
        if not self.has_carrier:
            self.has_carrier = True
            self._apply_carrier()

    def routing_commands(self, end: End) -> list[str]:
        """The `ip` commands that lead from one end to the other. Setting it down undoes them."""
        if self.client is self.server:
            return []
        peer = self.client if end is self.server else self.server
        commands = []
        for source, destination in ((end.ipv4, peer.ipv4), (end.ipv6, peer.ipv6)):
            if not self.config.arp:
                commands.append(f"neigh replace {destination} lladdr {peer.mac} "
                                f"dev {end.interface} nud permanent")
            if self.config.topology == "single":
                commands.append(f"route replace {destination} dev {end.interface} src {source} "
                                "table 10")
        return commands

    def _apply_carrier(self) -> None:
        if self.config.topology == "pair":
            for end in self.ends:
                if end.guest.powered:
                    end.guest.qemu.set_carrier(self.index, self.has_carrier)
        elif self.has_carrier:
            self.server.guest.run(ip_batch([f"link set {self.server.interface} up",
                                            *self.routing_commands(self.server)]))
        else:
            self.server.guest.run(f"ip link set {self.server.interface} down")


class Shaper:
    """One `tc` that stays, since starting one takes the debug kernel many seconds."""

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.fifo = guest.unique_name("/tmp/tc")
        guest.run(f"mkfifo {self.fifo}")
        self.job = guest.start(f"exec tc -batch - <>{self.fifo}")

    def shape(self, ends: list[End], netem: str = "") -> None:
        shown = self.job.stdout.count("\n")
        self.guest.write(self.fifo, f"{_shaping(ends, netem)}qdisc show dev lo\n")
        wait_until(lambda: self.job.stdout.count("\n") > shown or not self.job.running,
                   "tc to answer", interval=0.01)
        if not self.job.running:
            self.job.wait()


def _shaping(ends: list[End], netem: str) -> str:
    """The lines for `tc -batch`. From now on these ends need healing."""
    for end in ends:
        end.shaped = True
    return "".join(end.netem_command(netem).removeprefix("tc ") + "\n" for end in ends)


def ip_batch(commands: list[str], options: str = "") -> str:
    return "\n".join([f"ip {options} -batch - <<END", *commands, "END"])
