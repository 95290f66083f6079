# SPDX-License-Identifier: GPL-2.0
"""Making sockets, and the addresses that bind, connect and sendmsg take."""

import _socket
import os
import struct
from _socket import AF_INET, AF_UNIX, AF_UNSPEC, MSG_DONTWAIT, SO_REUSEADDR, SOL_SOCKET
from contextlib import contextmanager

from .. import rds
from .table import BAD_POINTER, EVERY_ROUTE, ONCE, outcome, scenario

CLONE_NEWNET = 0x40000000
WITHOUT_A_DEVICE = "203.0.113.1"


def unusable_addresses(run):
    good = rds.pack_address((run.far, run.port()))
    hosts = run.pick(
        {"a wildcard": "0.0.0.0", "multicast": "224.0.0.1", "broadcast": "255.255.255.255"},
        {"a wildcard": "::", "multicast": "ff02::1", "a mapped wildcard": "::ffff:0.0.0.0",
         "mapped multicast": "::ffff:224.0.0.1", "mapped broadcast": "::ffff:255.255.255.255",
         "link-local with no scope": "fe80::1"})
    return {**{name: (host, run.port()) for name, host in hosts.items()},
            "one byte of an address": good[:1], "only a family": good[:2],
            "an address a byte short": good[:-1], "an address of 129 bytes": good.ljust(129, b"\0"),
            "AF_UNSPEC": struct.pack("H", AF_UNSPEC) + good[2:],
            "AF_UNIX": struct.pack("H", AF_UNIX) + good[2:],
            "AF_RDS": struct.pack("H", rds.AF_RDS) + good[2:]}


def exchange(sender, receiver, to=None):
    sender.send(b"hello", to or receiver.address)
    return receiver.receive()


@scenario(ONCE)
def socket(run):
    def make(kind, protocol=0):
        os.close(rds.call("socket", rds.AF_RDS, kind, protocol))

    for kind in ("SEQPACKET", "DGRAM", "STREAM", "RAW", "RDM"):
        run.row(f"SOCK_{kind}", make, getattr(_socket, f"SOCK_{kind}"))
    run.row("SOCK_NONBLOCK and SOCK_CLOEXEC", make,
            rds.SOCK_SEQPACKET | _socket.SOCK_NONBLOCK | _socket.SOCK_CLOEXEC)
    run.row("a protocol", make, rds.SOCK_SEQPACKET, 1)
    run.row("socketpair", rds.call, "socketpair", rds.AF_RDS, rds.SOCK_SEQPACKET, 0, rds.Buffer(8))
    bound = run.socket(run.near)
    run.row("listen", bound.call, "listen", 1)
    run.row("accept", bound.call, "accept", None, None)
    for how in ("RD", "WR", "RDWR"):
        run.row(f"shutdown SHUT_{how}", bound.call, "shutdown", getattr(_socket, f"SHUT_{how}"))
    run.row("mmap", rds.call, "mmap", None, rds.PAGE, 1, 1, bound.fileno(), 0)
    run.row("lseek", os.lseek, bound.fileno(), 0, 0)


@scenario(EVERY_ROUTE)
def bind(run):
    fresh = run.socket()
    for name, address in unusable_addresses(run).items():
        run.row(name, fresh.bind, address)
    run.row("no address", fresh.bind, b"")
    run.row("a bad pointer", fresh.call, "bind", BAD_POINTER, 28)
    run.row("port 1", fresh.bind, (run.near, 1))
    run.row("not local", fresh.bind, (run.nobody, run.port()))
    holder = run.socket(run.near)
    taken = holder.address
    run.row("taken", fresh.bind, taken)
    fresh.set_option(SO_REUSEADDR, 1, SOL_SOCKET)
    run.row("taken, with SO_REUSEADDR", fresh.bind, taken)
    run.row("the name after failures", lambda: fresh.address)
    run.row("the same port on the far host", run.socket().bind, (run.far, taken[1]))
    run.row("the same port in the other family", run.socket().bind,
            (run.pick("::1", "127.0.0.1"), taken[1]))
    holder.close()
    run.row("free again after close", fresh.bind, taken)
    run.row("the name", lambda: fresh.address == taken)
    run.row("a second time", fresh.bind, (run.near, run.port()))
    run.row("port 2", run.socket().bind, (run.near, 2))
    run.row("port 65535", run.socket().bind, (run.near, 65535))
    run.row("a sockaddr_storage", run.socket().bind,
            rds.pack_address((run.near, run.port())).ljust(rds.SOCKADDR_STORAGE, b"\0"))
    picker = run.socket()
    run.row("port 0", picker.bind, (run.near, 0))
    run.row("the port picked", lambda: [picker.address[0] == run.near, picker.address[1] > 1])


@scenario(EVERY_ROUTE)
def connect(run):
    fresh = run.socket()
    for name, address in unusable_addresses(run).items():
        run.row(name, fresh.connect, address)
    run.row("no address", fresh.connect, b"")
    run.row("no peer", lambda: fresh.peer)
    run.row("to nobody", fresh.connect, (run.nobody, 9))
    run.row("to port 0", fresh.connect, (run.far, 0))
    near, far = run.pair()
    run.row("unbound", fresh.connect, far.address)
    run.row("the name while unbound", lambda: fresh.address)
    run.row("a send while unbound", fresh.send, b"x")
    run.row("bind afterwards", fresh.bind, (run.near, run.port()))
    run.row("bound", near.connect, far.address)
    run.row("the peer", lambda: near.peer)
    run.row("a send with no address", lambda: [near.send(b"default"), far.receive()])
    other = run.socket(run.far)
    run.row("a send to another", exchange, near, other)
    run.row("a datagram from another", exchange, other, near)
    run.row("again", near.connect, other.address)
    run.row("a send after that", lambda: [near.send(b"moved"), other.receive()])
    run.row("the peer after a failure",
            lambda: [outcome(near.connect, struct.pack("H14x", AF_UNSPEC)), near.peer])
    run.row("to the other family", near.connect, (run.pick("::1", "127.0.0.1"), run.port()))
    run.row("a send to the other family", near.send, b"x")


@scenario(EVERY_ROUTE)
def destination(run):
    near, far = run.pair()
    for name, address in unusable_addresses(run).items():
        run.row(name, near.send, b"x", address)
    run.row("none", near.send, b"x")
    run.row("from an unbound socket", run.socket().send, b"x", far.address)
    run.row("the other family", near.send, b"x", (run.pick("::1", "127.0.0.1"), run.port()))
    run.row("port 1", near.send, b"x", (run.far, 1))
    run.row("the far host", exchange, near, far)
    run.row("and back", exchange, far, near)


@scenario(("loop4", "wire4"))
def mapped_addresses(run):
    near, far = run.socket(f"::ffff:{run.near}", "near"), run.socket(run.far, "far")
    mapped = (f"::ffff:{run.far}", far.address[1])
    run.row("the name is IPv4", lambda: near.address[0] == run.near)
    run.row("taken in IPv4", run.socket().bind, mapped)
    run.row("a send to IPv4", exchange, near, far)
    run.row("a send to a mapped one", exchange, near, far, mapped)
    run.row("connect", lambda: [outcome(near.connect, mapped), near.peer])


def link_local_of(end):
    """The host and its scope."""
    with open("/proc/net/if_inet6") as lines:
        digits, = (line[:32] for line in lines
                   if line.startswith("fe80") and line.split()[-1] == end.interface)
    return (_socket.inet_ntop(rds.AF_INET6, bytes.fromhex(digits)),
            _socket.if_nametoindex(end.interface))


def introduce_neighbours(far_host, scope, far_scope):
    """With a cold cache, RDMA's first attempt to connect sits out its timeout."""
    near, far = (_socket.socket(rds.AF_INET6, _socket.SOCK_DGRAM) for _ in range(2))
    far.bind((far_host, 0, 0, far_scope))
    near.sendto(b"", (far_host, far.getsockname()[1], 0, scope))
    far.sendto(*far.recvfrom(1))
    near.recv(1)
    near.close()
    far.close()


@scenario(ONCE)
def link_local(run):
    (host, scope), (far_host, far_scope) = map(link_local_of, (run.near_end, run.far_end))
    run.row("bind on another link", run.socket().bind, (host, run.port(), far_scope))
    run.row("bind on no link", run.socket().bind, (host, run.port(), 9999))
    near = run.socket(host, "near", scope)
    run.row("the name has the scope", lambda: near.address[::2] == (host, scope))
    run.row("connect on another link", near.connect, (far_host, 9, far_scope))
    run.row("a send on another link", near.send, b"x", (far_host, 9, far_scope))
    run.row("connect", near.connect, (far_host, 9, scope))
    run.row("the peer has the scope", lambda: near.peer == (far_host, 9, scope))
    far = run.socket(far_host, "far", far_scope)
    introduce_neighbours(far_host, scope, far_scope)
    near.send(b"hello", (far_host, far.address[1], scope))
    run.row("a datagram's source has the receiver's scope",
            lambda: far.receive().source == (host, near.address[1], far_scope))
    far.send(b"hello", (host, near.address[1], far_scope))
    run.row("and so has the answer's",
            lambda: near.receive().source == (far_host, far.address[1], scope))
    unbound = run.socket()
    unbound.connect((host, 9, far_scope))
    run.row("bind on another link than the peer's", unbound.bind, (host, run.port(), scope))
    ordinary = run.socket()
    ordinary.bind(("::1", run.port(), scope))
    run.row("other addresses lose their scope", lambda: len(ordinary.address) == 2)


@contextmanager
def address_without_a_device():
    def ip(verb):
        if os.system(f"ip address {verb} {WITHOUT_A_DEVICE}/32 dev lo"):
            raise RuntimeError(f"cannot {verb} the address")

    ip("add")
    try:
        yield WITHOUT_A_DEVICE
    finally:
        ip("delete")


@contextmanager
def another_namespace():
    with open("/proc/self/ns/net") as initial:
        rds.call("unshare", CLONE_NEWNET)
        try:
            os.system("ip link set lo up")
            yield
        finally:
            rds.call("setns", initial.fileno(), CLONE_NEWNET)


@scenario(ONCE)
def local_addresses(run):
    def between(host, other):
        return exchange(run.socket(host, "near"), run.socket(other, "far"))

    run.row("two loopback addresses", between, "127.0.0.1", "127.0.0.2")
    with address_without_a_device() as host:
        run.row("without an RDMA device", between, host, host)
    run.row("getsockname into 4 bytes", short_name, run.socket(run.near))


def short_name(socket):
    name, length = rds.Buffer(b"\xff" * 8), rds.Buffer(struct.pack("i", 4))
    socket.call("getsockname", name, length)
    return [name[:2] == struct.pack("H", AF_INET), name[4:].hex(), length[0]]


@scenario(ONCE)
def namespaces(run):
    outside = run.socket("127.0.0.1")
    with another_namespace():
        near, far = run.socket("127.0.0.1", "near"), run.socket("127.0.0.1", "far")
        run.row("loopback", exchange, near, far)
        near.send(b"across", outside.address)
        exchange(near, far)
        run.row("a datagram to a port outside", outside.receive, flags=MSG_DONTWAIT)
        run.row("the sockets listed", lambda: len(near.info(rds.INFO_SOCKETS)))
        run.row("a port that is taken outside", run.socket().bind, outside.address)
        run.row("an address from outside", run.socket().bind, (run.near, run.port()))
        run.row("a send to the link", near.send, b"x", (run.far, run.port()))
        run.row("RDS_TRANS_IB", run.socket().set_option, rds.SO_TRANSPORT, rds.TRANS_IB)
        with address_without_a_device() as host:
            run.row("another local address", run.socket().bind, (host, run.port()))
