# SPDX-License-Identifier: GPL-2.0
"""Many sockets exchange numbered, checksummed datagrams with those of another such program.

Arguments: this host, the other, the number of sockets, a seed, and the sizes with commas between.
It prints a dot whenever every socket has had one more. On SIGTERM it sends an end mark, and exits
when it has had the other's marks and its own are acknowledged. So nothing can be missing.

Each run has a random name. A restarted program may find the other at any number, and after the
first datagram of a run none may be skipped or repeated.
"""

import os
import random
import select
import signal
import struct
import sys
import zlib
from _socket import MSG_DONTWAIT

import rds_steps

FIRST_PORT = 4000
HEAD = struct.Struct("<II8s?")  # checksum, number, the sender's run, end


class Flow:
    def __init__(self, host, other, index):
        self.socket = rds_steps.opened(host, FIRST_PORT + index, buffers=1 << 20)
        self.to = other, FIRST_PORT + index
        self.run = os.urandom(8)
        self.their_run = None
        self.sent = self.received = self.expected = 0
        self.said_end = self.heard_end = False

    def send(self, body, end):
        data = HEAD.pack(0, self.sent, self.run, end)[4:] + body
        error = rds_steps.error_of(self.socket.send, struct.pack("<I", zlib.crc32(data)) + data,
                                   self.to, flags=MSG_DONTWAIT)
        assert error in (None, "EAGAIN", "ENOBUFS"), error
        if not error:
            self.sent += 1
            self.said_end = end

    def receive(self):
        try:
            message = self.socket.receive(flags=MSG_DONTWAIT)
        except BlockingIOError:
            return
        checksum, number, run, self.heard_end = HEAD.unpack_from(message.data)
        assert checksum == zlib.crc32(message.data[4:]), f"datagram {number} is damaged"
        assert message.source == self.to, message.source
        if run == self.their_run:
            assert number == self.expected, f"{self.to}: got {number}, not {self.expected}"
        self.their_run, self.expected = run, number + 1
        self.received += 1


def main(host, other, count, seed, sizes):
    chance = random.Random(seed)
    sizes = [max(int(size) - HEAD.size, 0) for size in sizes.split(",")]
    noise = chance.randbytes(2 * max(sizes) + 1)
    flows = [Flow(host, other, index) for index in range(int(count))]
    ending = []
    signal.signal(signal.SIGTERM, lambda *_: ending.append(True))
    dots = 0

    while not all(flow.said_end and flow.heard_end for flow in flows):
        speakers = [flow.socket for flow in flows if not flow.said_end]
        readable, writable, _ = select.select([flow.socket for flow in flows], speakers, [], 1)
        for flow in flows:
            if flow.socket in readable:
                flow.receive()
                flow.receive()
            if flow.socket in writable:
                start = chance.randrange(max(sizes) + 1)
                flow.send(noise[start:start + chance.choice(sizes)], bool(ending))
        if min(flow.received for flow in flows) > dots:
            dots += 1
            print(end=".")
    rds_steps.until(lambda: not any(rds_steps.unacknowledged(flow.socket) for flow in flows))


main(*sys.argv[1:])
