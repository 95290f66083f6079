# SPDX-License-Identifier: GPL-2.0
"""Programs with RDS sockets at both ends of the lab's first link."""

import ast
import textwrap

import pytest

from lab import rds, wait_until

from .traffic import Stream

NOBODY = 65534
MIXED_SIZES = (0, 64, 64, 1000, 1000, 5000, 40000, 150000)


class Program:
    """A Python process in a guest, which keeps its variables from one call to the next."""

    def __init__(self, guest, **values):
        self.guest = guest
        self.fifo = guest.unique_name("/tmp/interpreter")
        self.job = guest.start_program("tests/guest/interpreter.py", self.fifo)
        self.answers = 0
        self.result()
        self("import os, select, signal, time, rds; from rds_steps import *; from _socket import *",
             **values)

    def __call__(self, code, **values):
        """Returns the value of a last expression. `values` become variables first."""
        self.start(code, **values)
        return self.result()

    def start(self, code, **values):
        code = f"globals().update({values!r})\n{textwrap.dedent(code)}"
        self.guest.write(self.fifo, f"{code!r}\n")

    @property
    def busy(self):
        return self.job.stdout.count("\n") <= self.answers

    def result(self):
        wait_until(lambda: not (self.busy and self.job.running), "a program's answer",
                   timeout=self.guest.timeout, interval=0.005)
        assert not self.busy, f"the program has ended: {self.job.stderr}"
        kind, value = ast.literal_eval(self.job.stdout.splitlines()[self.answers])
        self.answers += 1
        assert kind == "value", value
        return value

    def kill(self):
        self.job.signal(9)
        self.job.wait(check=False)


class Host:
    """One end. Its programs know `me` and `other`, the two addresses."""

    def __init__(self, end, other_end):
        self.guest = end.guest
        self.service = rds.Service(self.guest)
        self.address, self.other = end.ipv4, other_end.ipv4
        self.peer = self.service.peer(self.address, self.other)

    def program(self, **values):
        return Program(self.guest, **{"me": self.address, "other": self.other, **values})

    def counter(self, name):
        return self.service.counters("counters")[name]

    def add_path(self, link):
        self.service.add_path(self.address, self.other, link)

    def remove_path(self, link):
        self.service.remove_path(self.address, self.other, link)

    def exchange(self, seed, sockets=4, sizes=MIXED_SIZES):
        job = self.guest.start_program("tests/guest/rds_exchange.py", self.address, self.other,
                                       sockets, seed, ",".join(map(str, sizes)))
        return Stream(self.guest, job, f"datagrams at {self.address}", steps=8)


def hosts_of(lab):
    link = lab.links[0]
    return Host(link.client, link.server), Host(link.server, link.client)


class Exchange:
    """Checked datagrams in both directions. It returns once they flow."""

    def __init__(self, hosts, seed, **options):
        self.streams = [host.exchange(seed, **options) for host in hosts]
        self.advance()

    def advance(self):
        for stream in self.streams:
            stream.advance()

    def advance_past_backlog(self, hosts):
        """What was queued before a fault proves nothing, so wait for new acknowledgments too."""
        goals = {host: host.counter("send_drop_acked") + 64 for host in hosts}
        wait_until(lambda: self.advance() or all(host.counter("send_drop_acked") >= goal
                                                 for host, goal in goals.items()),
                   "datagrams to be acknowledged", timeout=hosts[0].guest.timeout)

    def finish(self):
        self.advance()
        for stream in self.streams:
            stream.job.signal()
        for stream in self.streams:
            stream.job.wait()


def connect(client, server, links=()):
    """Have a session with these roles, and these further paths. Returns it, as the client's."""
    for link in links:
        client.add_path(link)
    program = client.program()
    program("ping(opened(me), other)")
    program.kill()
    assert (client.peer.role, server.peer.role) == ("client", "server")
    client.peer.session.wait_connected()
    return client.peer.session


@pytest.fixture
def hosts(lab):
    """The lab's client and server with the module loaded, as `near` and `far`."""
    for guest in lab.guests:
        rds.Service(guest).load()
    return hosts_of(lab)


@pytest.fixture
def near(hosts):
    return hosts[0]


@pytest.fixture
def far(hosts):
    return hosts[1]


@pytest.fixture
def a(near):
    """A program on `near`, with a socket `s` on port 4000. `there` is that of `b`."""
    program = near.program(there=(near.other, 4000))
    program("s = opened(me, 4000)")
    return program


@pytest.fixture
def b(far):
    """The same on `far`."""
    program = far.program(there=(far.other, 4000))
    program("s = opened(me, 4000)")
    return program
