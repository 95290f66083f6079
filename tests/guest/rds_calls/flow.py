# SPDX-License-Identifier: GPL-2.0
"""What holds a sender back: its send buffer and congested ports. Also cancelling."""

import _thread
import os
import select
from _socket import MSG_DONTWAIT

from .. import rds
from .info import table
from .table import (BAD_POINTER, EVERY_ROUTE, LOOPBACK, MOMENT_S, PATIENCE_S, WIRE, events,
                    eventually, interrupted_after, outcome, scenario)

KIB = bytes(1024)
LIMIT_KIB = 8
PROBES = 4
SENDMSG = "46"


def try_send(socket, data, to):
    return outcome(socket.send, data, to, flags=MSG_DONTWAIT)


def fill(socket, data, to, most=200):
    """How many were accepted, and what stopped the next."""
    for count in range(most):
        if (result := try_send(socket, data, to)) != len(data):
            return [count, result]
    return [most, "no refusal"]


def unsent(run, socket, port):
    return [row.len for row in table(run, socket, "SEND_MESSAGES") if row.lport == port]


class Background:
    """A call in a thread of its own."""

    def __init__(self, function, *arguments):
        self._results = []
        self._thread = None
        _thread.start_new_thread(self._run, (function, arguments))

    def _run(self, function, arguments):
        self._thread = _thread.get_native_id()
        self._results.append(outcome(function, *arguments))

    def _sleeps_in_sendmsg(self):
        try:
            with open(f"/proc/self/task/{self._thread}/syscall") as call:
                number = call.read().split()[0]
            with open(f"/proc/self/task/{self._thread}/stat") as status:
                return number == SENDMSG and status.read().split()[2] == "S"
        except (FileNotFoundError, ProcessLookupError):
            return False

    def blocks(self):
        eventually(lambda: self._results or self._sleeps_in_sendmsg())
        return not self._results

    def result(self):
        return eventually(lambda: self._results)


@scenario(WIRE)
def send_buffer(run):
    def sender():
        socket = run.socket(run.near)
        socket.set_option(rds.CONG_MONITOR, 1)
        socket.set_send_buffer(LIMIT_KIB * 1024)
        return socket

    nobody = (run.nobody, 9)
    near, far = sender(), run.socket(run.far)
    run.row("to an unreachable peer", fill, near, KIB, nobody)
    run.row("poll when full", events, near)
    run.row("an empty datagram when full", try_send, near, b"", nobody)
    run.row("to a reachable peer when full", try_send, near, KIB, far.address)
    os.set_blocking(near.fileno(), False)
    run.row("O_NONBLOCK", near.send, KIB, nobody)
    os.set_blocking(near.fileno(), True)
    with interrupted_after(MOMENT_S):
        run.row("a signal", near.send, KIB, nobody)
    near.set_timeouts(send=MOMENT_S)
    run.row("SO_SNDTIMEO", near.send, KIB, nobody)
    near.set_send_buffer((LIMIT_KIB + 2) * 1024)
    run.row("poll after the buffer has grown", events, near)
    run.row("the room that it gained", fill, near, KIB, nobody)
    near.set_timeouts(send=PATIENCE_S)
    waiter = Background(near.send, KIB, far.address)
    run.row("a blocking send waits", waiter.blocks)
    near.cancel(nobody)
    run.row("and goes on after a cancel", waiter.result)

    run.row("the last datagram may overshoot", fill, sender(), bytes(5000), nobody)
    run.row("datagrams of one byte", fill, sender(), b"x", nobody)
    closing = sender()
    port = closing.address[1]
    closing.send(KIB, nobody)
    run.row("before close", unsent, run, near, port)
    closing.close()
    run.row("after close", unsent, run, near, port)


@scenario(EVERY_ROUTE)
def acknowledgements(run):
    near, far = run.pair()
    near.set_send_buffer(LIMIT_KIB * 1024)
    run.row("four buffers' worth that nobody reads",
            lambda: sum(near.send(KIB, far.address) for _ in range(4 * LIMIT_KIB)))
    run.row("then there is room", events, near, select.POLLOUT, PATIENCE_S)


@scenario(EVERY_ROUTE)
def cancel_arguments(run):
    near = run.socket(run.near)
    address = rds.pack_address((run.far, 9))
    run.row("while unbound", run.socket().cancel, address)
    for size in (0, 15, 16, 27, 28, 128):
        run.row(f"{size} bytes", near.cancel, address.ljust(size, b"\0")[:size])
    run.row("no family", near.cancel, bytes(2) + address[2:])
    run.row("a wildcard", near.cancel, (run.pick("0.0.0.0", "::"), 0))
    run.row("a bad pointer", near.call, "setsockopt", rds.SOL_RDS, rds.CANCEL_SENT_TO, BAD_POINTER,
            len(address))
    far = run.socket(run.far)
    near.send(b"x", far.address)
    run.settle(near)
    near.cancel(far.address)
    run.row("a datagram that has arrived stays", far.receive)


@scenario(WIRE)
def cancel(run):
    near, bystander = run.socket(run.near), run.socket(run.near)
    for size, port in ((100, 9), (200, 10), (300, 9), (400, 11)):
        near.send(bytes(size), (run.nobody, port))
    bystander.send(bytes(500), (run.nobody, 9))

    def left_after(address):
        near.cancel(address)
        return unsent(run, near, near.address[1])

    run.row("another host", left_after, (run.far, 9))
    run.row("port 0", left_after, (run.nobody, 0))
    run.row("a port", left_after, (run.nobody, 9))
    run.row("another socket's datagrams", unsent, run, near, bystander.address[1])
    run.row("as sockaddr_in6", left_after, (run.pick("::ffff:", "") + run.nobody, 10))
    run.row("in a sockaddr_storage", left_after,
            rds.pack_address((run.nobody, 11)).ljust(rds.SOCKADDR_STORAGE, b"\0"))


class Port:
    """A far socket that is read only when told to, and a count of what it holds."""

    def __init__(self, run):
        self._run = run
        self._pinger = run.socket(run.near)
        self.socket = run.socket(run.far, "far")
        self.socket.set_receive_buffer(LIMIT_KIB * 1024)
        self.address = self.socket.address
        self.held = 0

    def offer(self, sender, data=KIB):
        result = try_send(sender, data, self.address)
        self.held += result == len(data)
        return result

    def settle(self):
        self._run.settle(self._pinger)

    def congest(self, sender):
        """What the sender gets in the end."""
        while self.held < LIMIT_KIB and self.offer(sender) == len(KIB):
            pass
        for _ in range(PROBES):
            if (result := self.offer(sender)) != len(KIB):
                break
            self.settle()
        return result

    def drain(self, leaving=0):
        while self.held > leaving:
            self.socket.receive()
            self.held -= 1
        self.settle()


@scenario(EVERY_ROUTE)
def congestion(run):
    near, port = run.socket(run.near), Port(run)
    for _ in range(LIMIT_KIB):
        port.offer(near)
    port.settle()
    run.row("at the limit", port.offer, near)
    port.settle()  # or the next could be accepted and then held back, and be miscounted
    run.row("above it", port.congest, near)
    run.row("an empty datagram", port.offer, near, b"")
    run.row("another sender", port.offer, run.socket(run.near))
    run.row("a sender on the far host", port.offer, run.socket(run.far))
    other = run.socket(run.far)
    run.row("another port", lambda: [try_send(near, b"x", other.address), other.receive().data])
    run.row("the congested socket sends",
            lambda: [try_send(port.socket, b"x", near.address), near.receive()])
    run.row("POLLOUT", events, near, select.POLLOUT)
    impatient = run.socket(run.near)
    with interrupted_after(MOMENT_S):
        run.row("a signal", impatient.send, KIB, port.address)
    impatient.set_timeouts(send=MOMENT_S)
    with interrupted_after(run.stall_s):
        run.row("SO_SNDTIMEO", impatient.send, KIB, port.address)
    port.drain(leaving=LIMIT_KIB // 2)
    run.row("at half", port.offer, near)
    port.drain(leaving=LIMIT_KIB // 2 - 1)
    run.row("below half", eventually, lambda: port.offer(near) == len(KIB))

    port = Port(run)
    port.congest(near)
    port.socket.close()
    run.row("after the receiver has closed",
            eventually, lambda: port.offer(near) == len(KIB))

    port = Port(run)
    port.socket.set_receive_buffer(2048)
    for _ in range(40):
        port.offer(near, b"x")
    port.settle()
    run.row("after 40 datagrams of one byte, with a limit of 2 KiB", port.offer, near, b"x")


@scenario((*LOOPBACK, "wire4"))
def blocked_sender(run):
    # With both ends on one host, in-tree RDS wakes a sender only by way of the receiver's
    # connection to itself, which it cannot make over IPv6.
    run.settle(run.socket(run.far))
    near, port = run.socket(run.near), Port(run)
    port.congest(near)
    waiter = Background(near.send, KIB, port.address)
    run.row("it waits", waiter.blocks)
    port.drain()
    run.row("and goes on when the port is drained", waiter.result)


@scenario(EVERY_ROUTE)
def congestion_ends(run):
    port = Port(run)
    monitor, plain, stopped, idle_monitor, bystander = (run.socket(run.near) for _ in range(5))
    for socket in (monitor, stopped, idle_monitor):
        socket.set_option(rds.CONG_MONITOR, 1)
    port.congest(plain)
    patience = PATIENCE_S if port.offer(monitor) == "ENOBUFS" else 0
    port.offer(stopped)
    stopped.set_option(rds.CONG_MONITOR, 0)
    port.socket.send(b"data", monitor.address)
    port.settle()
    for socket in (plain, bystander):
        socket.poll()
    port.drain()
    run.row("poll of a refused sender", events, plain, select.POLLIN | select.POLLWRBAND, patience)
    run.row("its receive", run.pending, plain)
    run.row("its poll after that", events, plain)
    run.row("poll of a bystander", events, bystander)
    run.row("poll of a monitor that was not refused", events, idle_monitor)
    run.row("receive of one that has stopped monitoring", run.pending, stopped)
    run.row("poll of a refused monitor", events, monitor)

    def update():
        message = monitor.receive()
        return [message, message.cleared_ports == rds.port_mask(port.address[1])]

    run.row("its update comes first, with the port's bit", update)
    run.row("then its datagram", run.pending, monitor)
    run.row("then nothing", events, monitor)
