# SPDX-License-Identifier: GPL-2.0
"""Sending and receiving: sizes, flags, the other calls that do it, ping and poll."""

import _socket
import ctypes
import os
import select
import struct
from _socket import (MSG_DONTWAIT, MSG_ERRQUEUE, MSG_OOB, MSG_PEEK, MSG_TRUNC, MSG_WAITALL,
                     SOL_SOCKET)

from .. import rds
from .options import SO_ZEROCOPY
from .table import (BAD_POINTER, EVERY_ROUTE, MOMENT_S, PATIENCE_S, events, interrupted_after,
                    outcome, pattern, scenario)

MSG_BATCH, MSG_ZEROCOPY = 0x40000, 0x4000000
SIZES = (0, 1, 63, 64, 65, 4095, 4096, 4097, 8192, 8193, 65536, 65537, rds.MAX_MESSAGE - 1,
         rds.MAX_MESSAGE)
SEND_FLAGS = {"MSG_BATCH": MSG_BATCH, "MSG_ZEROCOPY": MSG_ZEROCOPY, **{
    name: getattr(_socket, name) for name in """MSG_DONTWAIT MSG_NOSIGNAL MSG_EOR MSG_MORE MSG_OOB
    MSG_DONTROUTE MSG_CONFIRM MSG_PEEK MSG_WAITALL""".split()}}


def all_that_came(near, far):
    """What is in the far socket, up to a marker that follows it."""
    near.send(b"end", far.address)
    return list(iter(lambda: far.receive().data, b"end"))


@scenario(EVERY_ROUTE)
def sizes(run):
    near, far = run.pair()
    far.set_receive_buffer(4 * rds.MAX_MESSAGE)
    near.set_send_buffer(8192)
    run.row("a byte over the send buffer", near.send, bytes(8193), far.address)
    run.row("the whole send buffer",
            lambda: [near.send(bytes(8192), far.address), far.receive().length])
    near.set_send_buffer(4 * rds.MAX_MESSAGE)
    run.row("a byte over 1 MiB", near.send, bytes(rds.MAX_MESSAGE + 1), far.address)
    for size in SIZES:
        data = pattern(size)
        run.row(f"{size} bytes", lambda: [near.send(data, far.address), far.receive().data == data])
    mixed = [bytes([number]) * size for number, size in enumerate((1, 70000, 0, 9000, 5, 0, 300))]
    for data in mixed:
        near.send(data, far.address)
    run.row("mixed sizes keep their order", lambda: all_that_came(near, far) == mixed)
    far.set_receive_buffer(4096)
    run.row("over the receive buffer",
            lambda: [near.send(bytes(65536), far.address), far.receive().length])


@scenario(EVERY_ROUTE)
def send(run):
    near, far = run.pair()

    def sent(*cmsgs, flags=0):
        return [outcome(near.send, b"x", far.address, *cmsgs, flags=flags),
                all_that_came(near, far)]

    for name, flag in SEND_FLAGS.items():
        run.row(name, sent, flags=flag)
    for kind in (0, rds.CMSG_RDMA_STATUS, rds.CMSG_CONG_UPDATE, 10, rds.CMSG_RXPATH_LATENCY,
                 rds.CMSG_ZCOPY_COOKIE, rds.CMSG_ZCOPY_COMPLETION, 14):
        run.row(f"cmsg {kind}", sent, rds.Cmsg(kind, bytes(32)))
    run.row("a cmsg of another level", sent, rds.Cmsg(99, bytes(4), SOL_SOCKET))
    cookie = rds.Cmsg(rds.CMSG_ZCOPY_COOKIE, bytes(4))
    run.row("MSG_ZEROCOPY with a cookie", sent, cookie, flags=MSG_ZEROCOPY)
    near.set_option(SO_ZEROCOPY, 1, SOL_SOCKET)
    run.row("MSG_ZEROCOPY with a cookie and SO_ZEROCOPY", sent, cookie, flags=MSG_ZEROCOPY)

    near.connect(far.address)
    for name, length in (("shorter than its header", 8), ("longer than the buffer", 64)):
        control = rds.Buffer(rds.CMSG_HEADER.pack(length, rds.SOL_RDS, rds.CMSG_RDMA_DEST))
        run.row(f"a cmsg {name}", near.call, "sendmsg",
                rds.MSGHDR.pack(0, 0, 0, 0, control.address, len(control), 0), 0)
    run.row("from a bad pointer", near.call, "send", BAD_POINTER, 100, 0)
    half = rds.Buffer(2 * rds.PAGE)
    rds.call("mprotect", half.address + rds.PAGE, rds.PAGE, 0)
    run.row("from memory that ends early", near.call, "send", half, len(half), 0)
    run.row("nothing came of those", all_that_came, near, far)

    port = run.port()
    run.row("to an unbound port", near.send, b"lost", (run.far, port))
    run.settle(near)
    late = run.socket()
    late.bind((run.far, port))
    run.row("that port, bound later", all_that_came, near, late)


class Batch:
    """An array of struct mmsghdr, with a buffer for each."""

    ENTRY = struct.Struct(f"{rds.MSGHDR.size}sI4x")

    def __init__(self, *contents):
        self._buffers = [rds.Buffer(each) for each in contents]
        self._vectors = [rds.Buffer(struct.pack("PN", *each.piece())) for each in self._buffers]
        self.headers = rds.Buffer(b"".join(
            self.ENTRY.pack(rds.MSGHDR.pack(0, 0, each.address, 1, 0, 0, 0), 0)
            for each in self._vectors))

    def contents(self):
        return [buffer[:length] for buffer, (_, length)
                in zip(self._buffers, self.ENTRY.iter_unpack(self.headers[:]))]


@scenario(EVERY_ROUTE)
def other_calls(run):
    near, far = run.pair()
    near.connect(far.address)

    def sent(function, *arguments):
        return [outcome(function, *arguments), all_that_came(near, far)]

    run.row("write", sent, os.write, near.fileno(), b"one")
    run.row("writev", sent, os.writev, near.fileno(), [b"o", b"", b"ne"])
    batch = Batch(b"one", b"two")
    run.row("sendmmsg of one", sent, near.call, "sendmmsg", batch.headers, 1, 0)
    run.row("sendmmsg of two", sent, near.call, "sendmmsg", batch.headers, 2, 0)
    pieces = [rds.Buffer(each) for each in (b"gat", b"her", b"ed")]
    vector = rds.Buffer(b"".join(struct.pack("PN", *each.piece()) for each in pieces))
    run.row("sendmsg of three pieces", sent, near.call, "sendmsg",
            rds.MSGHDR.pack(0, 0, vector.address, 3, 0, 0, 0), 0)
    run.row("sendmsg of no pieces", sent, near.call, "sendmsg", bytes(rds.MSGHDR.size), 0)

    for data in (b"first", b"second", b"third", b"fourth", b"fifth", b"sixth", b"seventh"):
        near.send(data)
    run.row("read", os.read, far.fileno(), 100)
    run.row("a short read", os.read, far.fileno(), 3)
    parts = [bytearray(2), bytearray(4)]
    run.row("readv", lambda: [os.readv(far.fileno(), parts), *map(bytes, parts)])
    run.row("recvfrom with no buffer", far.call, "recvfrom", None, 0, 0, None, None)
    batch = Batch(16, 16)
    run.row("recvmmsg",
            lambda: [far.call("recvmmsg", batch.headers, 2, 0, None), batch.contents()])
    name, length = rds.Buffer(b"\xff" * 8), ctypes.c_int(4)
    run.row("recvfrom with a short name", lambda: [
        far.call("recvfrom", None, 0, 0, name, ctypes.addressof(length)), length.value,
        name[:4] == rds.pack_address(near.address)[:4], name[4:].hex()])


@scenario(EVERY_ROUTE)
def receive(run):
    near, far = run.pair()
    for _ in range(5):
        near.send(b"0123456789", far.address)
    run.row("MSG_PEEK", far.receive, flags=MSG_PEEK)
    run.row("MSG_PEEK into a short buffer", far.receive, 4, MSG_PEEK)
    run.row("MSG_PEEK and MSG_TRUNC with no buffer", far.receive, 0, MSG_PEEK | MSG_TRUNC)
    run.row("MSG_OOB", far.receive, flags=MSG_OOB)
    run.row("MSG_ERRQUEUE", far.receive, flags=MSG_ERRQUEUE)
    run.row("into a bad pointer", far.call, "recv", BAD_POINTER, 10, 0)
    run.row("an exact buffer", far.receive, 10)
    run.row("a short buffer", far.receive, 4)
    run.row("MSG_TRUNC with a short buffer", far.receive, 4, MSG_TRUNC)
    run.row("MSG_WAITALL with a long buffer", far.receive, 100, MSG_WAITALL)
    run.row("what is left", all_that_came, near, far)
    near.send(b"", far.address)
    run.row("an empty datagram", far.receive)
    near.send(pattern(70000), far.address)
    run.row("part of a long datagram", lambda: far.receive(40000).data == pattern(40000))
    run.row("the rest is dropped", all_that_came, near, far)
    near.send(b"last", far.address)
    far.receive(flags=MSG_PEEK)
    near.close()
    run.row("after the sender has closed", far.receive)

    run.row("MSG_DONTWAIT", far.receive, flags=MSG_DONTWAIT)
    run.row("MSG_DONTWAIT while unbound", run.socket().receive, flags=MSG_DONTWAIT)
    os.set_blocking(far.fileno(), False)
    run.row("O_NONBLOCK", far.receive)
    os.set_blocking(far.fileno(), True)
    with interrupted_after(MOMENT_S):
        run.row("a signal", far.receive)
    far.set_timeouts(receive=MOMENT_S)
    run.row("SO_RCVTIMEO", far.receive)


@scenario(EVERY_ROUTE)
def ping(run):
    near = run.socket(run.near, "near")
    for name, data in (("empty", b""), ("with data", b"data"), ("long", bytes(20000))):
        run.row(name, lambda: [near.send(data, (run.far, 0)), near.receive()])
    for _ in range(5):
        near.send(b"", (run.far, 0))
    run.row("five at once", lambda: [near.receive().length for _ in range(5)])
    run.row("no further answer", run.pending, near)


@scenario(EVERY_ROUTE)
def poll(run):
    near, far = run.pair()
    unbound = run.socket()
    # Or in-tree RDS would report any port's change of congestion.
    for socket in (far, unbound):
        socket.set_option(rds.CONG_MONITOR, 1)
    run.row("unbound", events, unbound)
    run.row("idle", events, far)
    near.send(b"", far.address)
    run.row("waiting for a datagram", events, far, select.POLLIN, PATIENCE_S)
    run.row("with a datagram", events, far)
    far.receive()
    run.row("after it is read", events, far)
    with select.epoll() as epoll:
        epoll.register(far, select.EPOLLIN | select.EPOLLET)
        run.row("epoll while idle", epoll.poll, 0)
        for name in ("a datagram", "another before that is read"):
            near.send(b"x", far.address)
            run.row(f"epoll's edge for {name}",
                    lambda: [mask for _, mask in epoll.poll(PATIENCE_S)])
