# SPDX-License-Identifier: GPL-2.0
"""Runs ibtrs-peer in a guest. Documentation/peer.md describes its commands and events."""

from collections import deque

import pytest

from lab import host, ibnbd, wait_until

PROGRAM = host.REPOSITORY / "build/peer/peer/ibtrs-peer"

# In the order of their numbers on the wire.
STATUSES = """OK EIO EINVAL ENOMEM ENOENT EACCES EROFS EBUSY EAGAIN ESTALE ESHUTDOWN EOPNOTSUPP
    ENOSPC ETIMEDOUT ENOLINK EREMOTEIO EBADE ENODATA EILSEQ EMSGSIZE EFAULT""".split()
VERDICTS = ["accepted", "another version", "malformed", "try again", "too many sessions",
            "too many paths", "session gone", "duplicate path", "not allowed", "stale attempt",
            "budget used up", "share used up", "no key", "wrong key", "not trusted"]
CAUSES = """none other no_path no_export removed stalled missing another_disk shrunk block_size
    read_only unsupported media_error no_space not_allowed held lease draining another_writer
    lost_writes evicted record too_many io_error key unprotected""".split()


class Part:
    """A name with fields, which are numbers or bytes. A request's decoded header is its `block`."""

    def __init__(self, kind, /, **fields):
        self.kind = kind
        self.__dict__.update(fields)

    @classmethod
    def parse(cls, text):
        kind, *words = text.split()
        return cls(kind, **{name: bytes.fromhex(value[1:]) if value[0] == "x" else int(value)
                            for name, value in (word.split("=") for word in words)})

    @property
    def fields(self):
        return {name: value for name, value in vars(self).items() if name != "kind"}

    def but(self, **fields):
        return Part(self.kind, **{**self.fields, **fields})

    def __str__(self):
        def text(value):
            value = value.encode() if isinstance(value, str) else value
            return f"x{value.hex()}" if isinstance(value, bytes) else int(value)

        return " ".join([self.kind, *(f"{name}={text(value)}"
                                      for name, value in self.fields.items())])

    def __repr__(self):
        fields = (f"{name}={value!r:.60}" for name, value in self.fields.items())
        return f"<{self.kind} {' '.join(fields)}>"


class Peer:
    def __init__(self, guest, program=PROGRAM):
        assert PROGRAM.exists(), "`make peer` builds ibtrs-peer"
        self.guest = guest
        self.history = []
        self._events = []
        self._answers = deque()
        self._unread = b""
        self._input = guest.unique_name("/tmp/peer")
        guest.run(f"mkfifo {self._input}" + ("" if guest.uses_tcp else """
            [[ -e /dev/infiniband/rdma_cm ]] || modprobe -a ib_uverbs rdma_ucm"""))
        self.job = guest.start(f"ulimit -l unlimited; exec {program} {'--tcp' * guest.uses_tcp} "
                               f"<>{self._input} 2>{self._input}.log", self._read)

    def ask(self, *parts):
        return self.ask_all([parts])[0]

    def ask_all(self, commands):
        if self.guest.uses_tcp:
            commands = [[first.but(port=ibnbd.tcp_port_for(first.fields.get("port", 1234)))
                         if first.kind in ("connect", "listen") else first, *rest]
                        for first, *rest in commands]
        self.guest.write(self._input, "".join(" ; ".join(map(str, parts)) + "\n"
                                              for parts in commands))
        self._wait(lambda: len(self._answers) == len(commands), "an answer")
        answers = [self._answers.popleft() for _ in commands]
        assert all(answer.kind == "ok" for answer in answers), answers
        return answers

    def seen(self, *kinds, **fields):
        """The matching events that have not been taken."""
        return [event for event in list(self._events) if event.kind in kinds
                and all(getattr(event, name, None) == value for name, value in fields.items())]

    def take(self, *kinds, **fields):
        """Wait for the first matching event, and remove it."""
        event = self._wait(lambda: self.seen(*kinds, **fields), f"{' or '.join(kinds)} {fields}")[0]
        self._events.remove(event)
        return event

    def take_all(self, *kinds, **fields):
        return [self.take(*kinds, **fields) for _ in self.seen(*kinds, **fields)]

    def decode(self, layout, data):
        return self.ask(Part("decode"), Part(layout, bytes=data))

    def assert_no_violation(self):
        assert not self.seen("violation"), "the kernel broke the protocol"

    def _wait(self, condition, what):
        def met():
            self.assert_no_violation()
            assert self.job.running, self.guest.read(f"{self._input}.log")
            return condition()

        try:
            return wait_until(met, f"the peer to report {what}", interval=0.003,
                              timeout=self.guest.timeout / 3)
        except Exception:
            print("the peer's last events:", *map(repr, self._events[-20:]), sep="\n")
            raise

    def _read(self, data):
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            first, *rest = map(Part.parse, line.decode().split(" ; "))
            if rest:
                first.block, = rest
            if first.kind in ("ok", "error"):
                self._answers.append(first)
            else:
                self.history.append(first.but())
                self._events.append(first)


class Connection:
    """One of the peer's connections, in either role."""

    def __init__(self, peer, number):
        self.peer = peer
        self.number = number

    def ask(self, command, *parts, **fields):
        return self.peer.ask(Part(command, connection=self.number, **fields), *parts)

    def seen(self, *kinds, **fields):
        return self.peer.seen(*kinds, connection=self.number, **fields)

    def take(self, *kinds, **fields):
        return self.peer.take(*kinds, connection=self.number, **fields)

    def send(self, *records, **trailer):
        self.ask("send", *records, **trailer)

    def transfer(self, command, **fields):
        """An RDMA `read` or `write`. Returns what was read, or None if it was refused."""
        self.ask(command, **fields)
        done = self.take("transferred")
        return None if done.status else done.data

    def wait_closed(self):
        """Wait for the other side to close it, and free it."""
        # A server that has not yet seen the connection established ends it with a rejection.
        self.take("closed", "rejected")
        self.close()

    def close(self):
        self.ask("close")


@pytest.fixture
def start_peer(lab):
    started = []

    def start(guest):
        started.append(Peer(guest))
        return started[-1]

    yield start
    for peer in started:
        peer.assert_no_violation()


@pytest.fixture
def peer(lab, start_peer):
    """ibtrs-peer on the client's host."""
    return start_peer(lab.client)
