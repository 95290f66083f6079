# SPDX-License-Identifier: GPL-2.0
"""Steps that the tests of RDS sockets share. A test's interpreter starts with all of them."""

import errno
import os
import select
import time
from _socket import MSG_DONTWAIT

import rds

PATIENCE_S = 100


def pattern(size, salt=0):
    """Bytes that differ by position and by salt. 251 is prime, so no page equals the next."""
    period = bytes((salt + 7 * n) % 256 for n in range(251))
    return (period * (size // len(period) + 1))[:size]


def opened(host, port=0, scope=0, buffers=None):
    sock = rds.Socket(host, port, scope)
    sock.set_timeouts(send=PATIENCE_S, receive=PATIENCE_S)
    if buffers:
        sock.set_send_buffer(buffers)
        sock.set_receive_buffer(buffers)
    return sock


def error_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except OSError as error:
        return errno.errorcode[error.errno]
    return None


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def ping(sock, host, scope=0):
    sock.send(b"", (host, 0, scope))
    pong = sock.receive()
    assert (pong.length, pong.source[:2]) == (0, (host, 0)), pong


def numbered(number, size):
    return number.to_bytes(4, "little") + pattern(size - 4, number)


def send_until_refused(sock, to, size, first=0):
    """Returns how many numbered datagrams went, and the error that the next one got."""
    count = 0
    while not (error := error_of(sock.send, numbered(first + count, size), to, flags=MSG_DONTWAIT)):
        count += 1
    return count, error


def congest(sock, to, size):
    """Returns how many numbered datagrams went before the port was known to be congested."""
    count = 0
    while True:
        more, error = send_until_refused(sock, to, size, count)
        count += more
        if error == "ENOBUFS":
            return count
        assert error == "EAGAIN", error
        sock.poll(select.POLLOUT, 0.05)


def expect_numbered(sock, size, count, first=0):
    for number in range(first, first + count):
        data = sock.receive(size + 1).data
        assert data == numbered(number, size), (number, data[:4], len(data))


def pending(sock):
    """The data of all that has arrived."""
    found = []
    while sock.poll():
        found.append(sock.receive().data)
    return found


def unacknowledged(sock):
    def count(table):
        return sum(row.lport == sock.address[1] for row in sock.info(table))

    # A datagram that goes between the reading of the two tables would be in both.
    while True:
        unsent, sent = count(rds.INFO6_SEND_MESSAGES), count(rds.INFO6_RETRANS_MESSAGES)
        if count(rds.INFO6_SEND_MESSAGES) == unsent:
            return unsent + sent


def notices(sock, count):
    found = []
    while len(found) < count:
        found += sock.receive().statuses
    return found


def perform(sock, to, cmsg, data=b""):
    """Returns the status of an operation, which must have NOTIFY_ME."""
    sock.send(data, to, cmsg)
    (_, status), = notices(sock, 1)
    return status


def pinned_pages(sock):
    """Of the whole namespace. Unlike VmPin, it counts the pages of operations."""
    counters = sock.counters()
    return counters["pages_pinned"] - counters["pages_unpinned"]


def pinned_kib():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmPin"))


def become(uid):
    os.setgid(uid)
    os.setuid(uid)
