# SPDX-License-Identifier: GPL-2.0
"""Runs scenarios over routes, and writes their results so that no two runs differ."""

import errno
import itertools
import select
import signal
import time
from _socket import MSG_CTRUNC, MSG_DONTWAIT, MSG_OOB, MSG_TRUNC
from collections import namedtuple
from contextlib import contextmanager

from .. import rds

PATIENCE_S = 30  # for what must happen
MOMENT_S = 0.02  # a timeout that must expire
BAD_POINTER = 8
FIRST_PORT = 20_000

ONCE = ("any",)
LOOPBACK = ("loop4", "loop6")
WIRE = ("wire4", "wire6")
EVERY_ROUTE = LOOPBACK + WIRE

EVENTS = {getattr(select, f"POLL{name}"): name
          for name in "IN PRI OUT ERR HUP RDNORM RDBAND WRNORM WRBAND RDHUP".split()}
ALL_EVENTS = sum(EVENTS)
MESSAGE_FLAGS = {MSG_OOB: "OOB", MSG_CTRUNC: "CTRUNC", MSG_TRUNC: "TRUNC"}
ERRORS = {**errno.errorcode, errno.EOPNOTSUPP: "EOPNOTSUPP"}

End = namedtuple("End", "interface ipv4 ipv6")
_ports = itertools.count(FIRST_PORT)


def scenario(routes):
    def mark(function):
        function.routes = routes
        return function

    return mark


def outcome(function, *arguments, **options):
    """What a call returns, or the name of its errno."""
    try:
        result = function(*arguments, **options)
    except OSError as error:
        return ERRORS[error.errno]
    return "ok" if result is None else result


def eventually(condition):
    """The condition's first true value, or its last."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return value


@contextmanager
def interrupted_after(seconds):
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def bit_names(mask, names):
    words = [name for bit, name in names.items() if mask & bit]
    unknown = mask & ~sum(names)
    return "|".join(words + [hex(unknown)] * bool(unknown)) or "none"


def events(socket, wanted=ALL_EVENTS, timeout=0):
    return bit_names(socket.poll(wanted, timeout), EVENTS)


def pattern(size):
    """Its period is a prime, so a misplaced page or fragment shows."""
    return (bytes(range(251)) * (size // 251 + 1))[:size]


class Run:
    """One scenario on one route, which leads from the host `near` to the host `far`."""

    def __init__(self, name, route, near_end, far_end, stall_s):
        self._name, self.route, self.stall_s = name, route, stall_s
        self.near_end, self.far_end = near_end, far_end
        self.ipv6 = route.endswith("6")
        if route in LOOPBACK:
            self.near = self.far = self.pick("127.0.0.1", "::1")
        else:
            self.near, self.far = (self.pick(end.ipv4, end.ipv6) for end in (near_end, far_end))
        self.nobody = self.pick(near_end.ipv4, near_end.ipv6) + "7"  # on the link, and unused
        self._sockets = []
        self._labels = {}

    def pick(self, for_ipv4, for_ipv6):
        return for_ipv6 if self.ipv6 else for_ipv4

    def port(self):
        """Never used before, so that no datagram of an earlier row can reach it."""
        return next(_ports)

    def socket(self, host=None, label="another", scope=0):
        socket = rds.Socket()
        self._sockets.append(socket)
        socket.set_timeouts(send=PATIENCE_S, receive=PATIENCE_S)
        if host:
            socket.bind((host, self.port(), scope))
            self._labels[socket.address] = label
        return socket

    def pair(self):
        return self.socket(self.near, "near"), self.socket(self.far, "far")

    def row(self, name, function, *arguments, **options):
        result = self._text(outcome(function, *arguments, **options))
        print(f"{self._name}: {name}\t{self.route}\t{result}")

    def settle(self, socket):
        """Returns once the far host has what a near socket sent, and its news of that is back."""
        for _ in range(2):
            socket.send(b"", (self.far, 0))
            socket.receive(0)

    def pending(self, socket):
        return outcome(socket.receive, flags=MSG_DONTWAIT)

    def close(self):
        for socket in self._sockets:
            socket.close()

    def _text(self, value):
        if isinstance(value, rds.Message):
            return self._message(value)
        if isinstance(value, tuple) and value and isinstance(value[0], str):
            hosts = {self.near: "near host", self.far: "far host"}
            return self._labels.get(value) or " ".join(
                [hosts.get(value[0], value[0]), *map(self._text, value[1:])])
        if isinstance(value, (list, tuple)):
            return "[" + ", ".join(map(self._text, value)) + "]"
        return str(value)

    def _message(self, message):
        words = [str(message.length)]
        words += [repr(message.data)] if message.data else []
        words += [f"from {self._text(message.source)}"] if message.source else []
        words += [bit_names(message.flags, MESSAGE_FLAGS)] if message.flags else []
        words += [f"cmsg {each.level}/{each.type} of {len(each.data)}" for each in message.cmsgs]
        return " ".join(words)


def run(modules, near_end, far_end, stall_s, chosen):
    signal.signal(signal.SIGALRM, lambda *_: None)
    for module in modules:
        for name, function in vars(module).items():
            if hasattr(function, "routes") and (not chosen or name in chosen):
                for route in function.routes:
                    each = Run(name.replace("_", " "), route, near_end, far_end, stall_s)
                    each.row("reaches its end", function, each)
                    each.close()
