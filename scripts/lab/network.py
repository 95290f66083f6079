# SPDX-License-Identifier: GPL-2.0
"""Sets up a freshly booted guest's interfaces, addresses and RDMA devices."""

from .config import Config
from .guest import Guest
from .links import End, Link, ip_batch
from .qemu import MTU

DRIVER_MODULES = {"rxe": "rdma_rxe", "siw": "siw"}
INTERFACE_MODULES = {"single": "veth", "pair": "virtio_net", "loopback": "dummy"}
SETTINGS = {"ipv4/conf/all/accept_local": 1, "ipv4/conf/all/rp_filter": 0,
            "ipv4/conf/default/rp_filter": 0, "ipv6/conf/default/accept_dad": 0,
            "ipv6/conf/default/router_solicitations": 0, "ipv6/conf/all/keep_addr_on_down": 1}


def setup_script(config: Config, guest: Guest, links: list[Link]) -> str:
    ends = [(link, end) for link in links for end in link.ends if end.guest is guest]
    commands = ["link set lo up"]
    for link, end in ends:
        commands += _create_interface(config, link, end)
    for link, end in ends:
        commands += [f"link set {end.interface} address {end.mac} mtu {MTU} up",
                     f"address add {end.ipv4}/24 dev {end.interface}"]
        if not config.noipv6:
            commands.append(f"address add {end.ipv6}/64 dev {end.interface} nodad")
    for link, end in ends:
        commands += link.routing_commands(end)
    return "\n".join([
        *(f"echo {value} >/proc/sys/net/{name}" for name, value in SETTINGS.items()
          if not (config.noipv6 and name.startswith("ipv6"))),
        # rxe keeps the CRC code that it finds first. Not every kernel or CPU has the fast one.
        "modprobe -q crc32-pclmul || true",
        f"modprobe -a {INTERFACE_MODULES[config.topology]} sch_netem"
        + ("" if config.tcp else f" rdma_cm {DRIVER_MODULES[config.driver]}"),
        ip_batch(commands),
        *(_leave_by_the_wire([end for _, end in ends]) if config.topology == "single" else []),
        *(_receive_in_order(end) for _, end in ends if config.topology == "single"),
        *(end.netem_command() for _, end in ends if config.topology != "loopback"),
        *(end.add_rdma_command() for _, end in ends if not config.tcp)])


def _create_interface(config: Config, link: Link, end: End) -> list[str]:
    if config.topology == "pair":
        return [f"link set eth{link.index} name {end.interface}"]
    if config.topology == "loopback":
        return [f"link add {end.interface} type dummy"]
    if end is link.server:
        return [f"link add {end.interface} type veth peer name {link.client.interface}"]
    return []


def _receive_in_order(end: End) -> str:
    """A veth queues each packet on the CPU that sent it, so two CPUs would reorder a link."""
    return f"echo 1 >/sys/class/net/{end.interface}/queues/rx-0/rps_cpus"


def _leave_by_the_wire(ends: list[End]) -> list[str]:
    """Both ends are local, so table 10 must come before `local` or packets would never leave."""
    rules = ["rule add pref 100 lookup local", "rule del pref 0",
             "rule add pref 10 iif lo lookup 10"]
    # The connection manager checks an IPv6 request's way back by its interface alone.
    ways_back = [f"rule add pref 11 oif {end.interface} lookup 10" for end in ends]
    return [ip_batch(rules, "-4"), ip_batch(rules + ways_back, "-6")]
