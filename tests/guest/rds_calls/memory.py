# SPDX-License-Identifier: GPL-2.0
"""Regions, RDMA, and the arguments of atomics."""

import mmap
import os
import resource
import select
import struct
from _socket import MSG_DONTWAIT, MSG_PEEK
from contextlib import contextmanager

from .. import rds
from ..rds import FENCE, MAX_MESSAGE, MAX_PIECES, NOTIFY_ME, PAGE, READWRITE, SILENT, USE_ONCE
from .datagrams import all_that_came
from .flow import try_send
from .table import BAD_POINTER, EVERY_ROUTE, PATIENCE_S, WIRE, events, outcome, pattern, scenario

NOBODY = 65534
UNKNOWN_COOKIE = 0x7fff_ff55
TOKEN = 0x1122_3344_5566_7788
ATOMICS = {"FADD": rds.CMSG_ATOMIC_FADD, "CSWP": rds.CMSG_ATOMIC_CSWP,
           "MASKED_FADD": rds.CMSG_MASKED_ATOMIC_FADD, "MASKED_CSWP": rds.CMSG_MASKED_ATOMIC_CSWP}


def read_only(size):
    buffer = rds.Buffer(pattern(size))
    rds.call("mprotect", buffer, size, mmap.PROT_READ)
    return buffer


def shortened(cmsg):
    return cmsg._replace(data=cmsg.data[:-1])


def with_word(cmsg, index, value):
    data = bytearray(cmsg.data)
    struct.pack_into("Q", data, 8 * index, value)
    return cmsg._replace(data=bytes(data))


@contextmanager
def ordinary_user(lockable):
    limits = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (lockable, limits[1]))
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        resource.setrlimit(resource.RLIMIT_MEMLOCK, limits)


class Region:
    """Memory of a far socket, whose cookie a near one has been sent with RDMA_MAP."""

    def __init__(self, run, size=PAGE, start=0, flags=READWRITE, prepare=lambda far: None):
        self.near, self.far = run.pair()
        prepare(self.far)
        self.memory = rds.Buffer(pattern(start + size + PAGE))
        run.settle(self.near)
        self.far.send(b"", self.near.address, rds.rdma_map(self.memory.piece(start, size), flags))
        self.cookie = self.near.receive().cookie

    def send(self, cmsg, data=b"message"):
        return self.near.send(data, self.far.address, cmsg)

    def start(self, pieces, flags=0, data=b"message", token=1, **options):
        self.send(rds.rdma_args(self.cookie, pieces, flags=flags, token=token, **options), data)

    def transfer(self, pieces, flags=0, **options):
        """The status."""
        self.start(pieces, flags | NOTIFY_ME, **options)
        (_, status), = self.near.receive().statuses
        return status


@scenario(EVERY_ROUTE)
def region_arguments(run):
    near, far = run.pair()
    run.settle(near)
    memory, locked = rds.Buffer(MAX_MESSAGE + 2 * PAGE), read_only(PAGE)
    destination = rds.pack_address(far.address).ljust(rds.SOCKADDR_STORAGE, b"\0")
    cookie = rds.Buffer(8)
    ways = {"RDS_GET_MR": lambda socket, data: socket.set_option(rds.GET_MR, data),
            "RDS_GET_MR_FOR_DEST":
                lambda socket, data: socket.set_option(rds.GET_MR_FOR_DEST, destination + data),
            "RDMA_MAP": lambda socket, data: socket.send(b"", far.address,
                                                         rds.Cmsg(rds.CMSG_RDMA_MAP, data))}
    good = rds.mr_args(memory.piece(0, PAGE), cookie)
    for way, make in ways.items():
        run.row(f"{way} while unbound", make, run.socket(), good)
        for name, data in {
                "a byte short": good[:-1], "a byte long": good + b"\0", "of a page": good,
                "of no bytes": rds.mr_args(memory.piece(0, 0), cookie),
                "of a range that wraps": rds.mr_args((2**64 - PAGE, 2 * PAGE), cookie),
                "of 4 GiB": rds.mr_args(memory.piece(0, 2**32), cookie),
                "of 257 pages": rds.mr_args(memory.piece(0, MAX_MESSAGE + PAGE), cookie),
                "of 258 pages": rds.mr_args(memory, cookie),
                "of unmapped memory": rds.mr_args((BAD_POINTER, 8), cookie),
                "of read-only memory": rds.mr_args(locked, cookie),
                "with no cookie pointer": rds.mr_args(memory.piece(0, PAGE)),
                "with a bad cookie pointer": rds.mr_args(memory.piece(0, PAGE), BAD_POINTER),
                "with unknown flags": rds.mr_args(memory.piece(0, PAGE), cookie, 1 << 40)}.items():
            run.row(f"{way} {name}", make, near, data)
    for name, option, size in (("RDS_GET_MR", rds.GET_MR, 32), ("RDS_FREE_MR", rds.FREE_MR, 16),
                               ("RDS_GET_MR_FOR_DEST", rds.GET_MR_FOR_DEST, 160)):
        run.row(f"{name} from a bad pointer", near.call, "setsockopt", rds.SOL_RDS, option,
                BAD_POINTER, size)
    for size in (15, 17):
        run.row(f"RDS_FREE_MR with {size} bytes", near.set_option, rds.FREE_MR, bytes(size))
    run.row("RDS_FREE_MR of cookie 0", near.free_mr, 0)
    run.row("RDS_FREE_MR of cookie 0 while unbound", run.socket().free_mr, 0)
    run.row("RDS_FREE_MR of an unknown cookie", near.free_mr, UNKNOWN_COOKIE)
    for name, cmsg in {"a byte short": shortened(rds.rdma_dest(1)), "of cookie 0": rds.rdma_dest(0),
                       "of an unknown cookie": rds.rdma_dest(UNKNOWN_COOKIE)}.items():
        run.row(f"RDMA_DEST {name}", near.send, b"", far.address, cmsg)
    for lockable in (0, PAGE):
        with ordinary_user(lockable):
            run.row(f"RDMA_MAP of 16 pages with RLIMIT_MEMLOCK at {lockable}", near.send, b"",
                    far.address, rds.rdma_map(memory.piece(0, 16 * PAGE)))


@scenario(EVERY_ROUTE)
def operation_arguments(run):
    near, far = run.pair()
    memory, locked = rds.Buffer(MAX_MESSAGE + PAGE), read_only(PAGE)
    piece = memory.piece(0, 8)

    def refused(name, *cmsgs):
        run.row(name, near.send, b"x", far.address, *cmsgs)

    def rdma(pieces, **options):
        return rds.rdma_args(UNKNOWN_COOKIE, pieces, **options)

    good = rdma([piece])
    refused("RDMA_ARGS a byte short", shortened(good))
    refused("RDMA_ARGS of no pieces", rdma([]))
    refused("RDMA_ARGS of 1025 pieces", rdma([piece] * (MAX_PIECES + 1)))
    refused("RDMA_ARGS with a bad vector", with_word(good, 3, BAD_POINTER))
    refused("RDMA_ARGS with an empty piece", rdma([piece, memory.piece(0, 0)]))
    refused("RDMA_ARGS with a piece that wraps", rdma([(2**64 - 4, 8)]))
    refused("RDMA_ARGS with a piece of 4 GiB", rdma([memory.piece(0, 2**32)], length=8))
    refused("RDMA_ARGS of unmapped memory", rdma([piece, (BAD_POINTER, 8)]))
    refused("RDMA_ARGS reading into read-only memory", rdma(locked))
    refused("RDMA_ARGS a byte over 1 MiB", rdma([memory.piece(0, MAX_MESSAGE + 1)]))
    refused("RDMA_ARGS with a remote length over 1 MiB", rdma([piece], length=MAX_MESSAGE + 1))
    refused("RDMA_ARGS longer than the remote length", rdma([piece], length=7))
    refused("RDMA_ARGS twice", good, good)
    refused("RDMA_ARGS with RDMA_MAP", good, rds.rdma_map(piece))
    refused("RDMA_ARGS with RDMA_DEST", good, rds.rdma_dest(UNKNOWN_COOKIE))
    for name, kind in ATOMICS.items():
        atomic = rds.fetch_add(UNKNOWN_COOKIE, memory, 1)._replace(type=kind)
        refused(f"{name} a byte short", shortened(atomic))
        refused(f"{name} with an unaligned result", with_word(atomic, 1, memory.address + 4))
        refused(f"{name} with an unmapped result", with_word(atomic, 1, BAD_POINTER))
        refused(f"{name} with a read-only result", with_word(atomic, 1, locked.address))
        refused(f"{name} twice", atomic, atomic)
        refused(f"{name} with RDMA_MAP", atomic, rds.rdma_map(piece))
    run.row("nothing came of those", lambda: [all_that_came(near, far), run.pending(near)])


@scenario(EVERY_ROUTE)
def regions(run):
    def announced():
        near, far = run.pair()
        memory = rds.Buffer(2 * PAGE)
        cmsg = rds.rdma_map(memory.piece(PAGE + 123, 10))
        near.send(b"x", far.address, cmsg)
        message = far.receive()
        return [message, message.cookie == cmsg.cookie, cmsg.cookie >> 32]

    def sent_again():
        region = Region(run)
        region.far.send(b"x", region.near.address, rds.rdma_dest(region.cookie))
        return [region.near.receive(flags=MSG_PEEK, control_size=0),
                region.near.receive().cookie == region.cookie]

    def foreign():
        region = Region(run)
        other = run.socket(run.far)
        return [outcome(other.send, b"", region.near.address, rds.rdma_dest(region.cookie)),
                outcome(other.free_mr, region.cookie)]

    def two_cookies():
        region = Region(run)
        dest, mapping = rds.rdma_dest(region.cookie), rds.rdma_map(region.memory)
        return [outcome(region.far.send, b"", region.near.address, *cmsgs)
                for cmsgs in ((dest, dest), (dest, mapping), (mapping, dest), (mapping, mapping))]

    def freed(flags):
        region = Region(run)
        return [outcome(region.far.free_mr, region.cookie, flags),
                outcome(region.far.free_mr, region.cookie),
                outcome(region.far.send, b"", region.near.address, rds.rdma_dest(region.cookie))]

    def freed_by_key():
        region = Region(run, start=100)
        return region.far.free_mr(region.cookie & 0xffff_ffff)

    def after_cookie_0():
        region = Region(run)
        region.far.free_mr(0)
        return region.transfer(rds.Buffer(8))

    def used(flags):
        region = Region(run, flags=flags)
        status = region.transfer(rds.Buffer(8))
        region.far.receive()
        return [status, outcome(region.far.free_mr, region.cookie)]

    def made_by_option(for_host=None):
        region = Region(run)
        region.cookie = (region.far.get_mr_for_dest((for_host, 9), region.memory) if for_host
                         else region.far.get_mr(region.memory))
        return region.transfer(rds.Buffer(8))

    run.settle(run.socket(run.near))
    run.row("a read of RDS_GET_MR's", made_by_option)
    run.row("a read of RDS_GET_MR_FOR_DEST's", made_by_option, run.near)
    run.row("a read of one that is for another host", made_by_option, run.nobody)
    run.row("RDMA_MAP arrives as RDMA_DEST, with the page offset", announced)
    run.row("RDMA_DEST, without and with room for it", sent_again)
    run.row("another socket's cookie, sent and freed", foreign)
    run.row("two cookies in one message", two_cookies)
    run.row("freed, freed again and sent", freed, 0)
    run.row("the same with RDS_RDMA_INVALIDATE", freed, rds.INVALIDATE)
    run.row("freed by its key alone", freed_by_key)
    run.row("used after freeing cookie 0", after_cookie_0)
    run.row("used and then freed", used, 0)
    run.row("the same with RDS_RDMA_USE_ONCE", used, USE_ONCE)


@scenario(EVERY_ROUTE)
def transfers(run):
    def read(size, start=0, offset=0, piece_size=None, flags=FENCE):
        region, local = Region(run, offset + size, start), rds.Buffer(2 * size + 1)
        step = piece_size or size
        places = range(1, 2 * size, 2 * step)
        status = region.transfer([local.piece(place, step) for place in places], flags,
                                 offset=offset)
        return [status, region.far.receive(), region.memory[start + offset:][:size]
                == b"".join(local[place:place + step] for place in places)]

    def write(size, start=0, offset=0, piece_size=None, region_flags=READWRITE):
        region = Region(run, offset + size, start, region_flags)
        local, step = rds.Buffer(pattern(2 * size + 1)[::-1]), piece_size or size
        places = range(1, 2 * size, 2 * step)
        expected = bytearray(region.memory)
        expected[start + offset:start + offset + size] = b"".join(
            local[place:place + step] for place in places)
        region.start([local.piece(place, step) for place in places], READWRITE | NOTIFY_ME,
                     offset=offset)
        # The bytes are there by the time that the message is.
        return [region.far.receive(), region.memory[:] == expected, region.near.receive().statuses]

    for name, move in (("read", read), ("write", write)):
        run.row(f"a {name} of a byte", move, 1)
        run.row(f"a {name} at odd offsets", move, 10001, start=4001, offset=333)
        run.row(f"a {name} of 1 MiB", move, MAX_MESSAGE)
        run.row(f"a {name} in 1024 pieces", move, 7 * MAX_PIECES, piece_size=7)
    run.row("a read without RDS_RDMA_FENCE", read, 100, flags=0)
    run.row("a write to a region without RDS_RDMA_READWRITE", write, 100, region_flags=0)
    run.row("a write from read-only memory",
            lambda: Region(run).transfer(read_only(PAGE), READWRITE))
    run.row("less than the remote length", lambda: Region(run).transfer(rds.Buffer(8), length=100))
    run.row("unknown flags", lambda: Region(run).transfer(rds.Buffer(8), 1 << 40))

    def by_another_socket():
        region = Region(run)
        region.near = run.socket(run.near)
        return region.transfer(rds.Buffer(8))

    def to_another_port():
        region = Region(run)
        owner, region.far = region.far, run.socket(run.far)
        return [region.transfer(rds.Buffer(8)), region.far.receive(), run.pending(owner)]

    run.row("by another socket of the host", by_another_socket)
    run.row("with its message to another port", to_another_port)


@scenario(EVERY_ROUTE)
def notifications(run):
    local = rds.Buffer(8)

    def delivered(flags, data):
        region = Region(run)
        return [region.transfer(local, flags, data=data), all_that_came(region.near, region.far)]

    def silent():
        region, source = Region(run), rds.Buffer(b"written")
        region.start(source, READWRITE | SILENT, b"")
        return [all_that_came(region.near, region.far), region.memory[:7] == b"written"]

    def finished(count, flags=NOTIFY_ME, recverr=0):
        """A region whose near socket has had that many reads, and then a datagram."""
        region = Region(run)
        region.near.set_option(rds.CONG_MONITOR, 1)
        region.near.set_option(rds.RECVERR, recverr)
        for number in range(count):
            region.start(local, flags | FENCE, token=TOKEN + number)
        for _ in range(count):
            region.far.receive()
        region.far.send(b"data", region.near.address)
        run.settle(run.socket(run.near))
        return region

    def received(count, *controls, flags=0, **options):
        near = finished(count, **options).near
        return [near.receive(flags=flags, control_size=size) for size in controls]

    def tokens():
        return [[token - TOKEN, status] for token, status in finished(3).near.receive().statuses]

    def polled():
        region = Region(run)
        region.near.set_option(rds.CONG_MONITOR, 1)
        region.start(local, NOTIFY_ME)
        return [events(region.near, select.POLLIN, PATIENCE_S), region.near.receive(),
                events(region.near)]

    run.row("an empty message", delivered, 0, b"")
    run.row("RDS_RDMA_SILENT with no payload: what came, and whether it wrote", silent)
    run.row("RDS_RDMA_SILENT with a payload", delivered, SILENT, b"data")
    run.row("they come first and alone", received, 2, 1024, 1024)
    run.row("their tokens and statuses", lambda: sorted(tokens()))
    run.row("their order in one receive", lambda: [token for token, _ in tokens()])
    run.row("room for two of three", received, 3, 64, 64, 64)
    run.row("too little room for one", received, 1, 24, 1024)
    run.row("no room", received, 1, 0, 1024)
    run.row("MSG_PEEK takes them too", received, 1, 1024, 1024, flags=MSG_PEEK)
    run.row("poll", polled)
    run.row("without RDS_RDMA_NOTIFY_ME", lambda: finished(1, 0).near.receive())
    run.row("a success with only RDS_RECVERR", lambda: finished(1, 0, recverr=1).near.receive())


@scenario(WIRE)
def cancelled_operations(run):
    local, nobody = rds.Buffer(8), (run.nobody, 9)

    def cancelled(make, flags, recverr=0):
        near = run.socket(run.near)
        near.set_option(rds.RECVERR, recverr)
        near.send(b"x", nobody, make(flags=flags, token=5))
        near.cancel(nobody)
        message = run.pending(near)
        return getattr(message, "statuses", message)

    for name, make in (("a read", lambda **how: rds.rdma_args(UNKNOWN_COOKIE, local, **how)),
                       ("an atomic", lambda **how: rds.fetch_add(UNKNOWN_COOKIE, local, 1, **how))):
        run.row(f"{name} with RDS_RDMA_NOTIFY_ME", cancelled, make, NOTIFY_ME)
        run.row(f"{name} with RDS_RECVERR", cancelled, make, 0, recverr=1)
        run.row(f"{name} with neither", cancelled, make, 0)

    near = run.socket(run.near)
    run.row("RDMA_MAP before there is a connection", near.send, b"", nobody, rds.rdma_map(local))
    near.set_send_buffer(PAGE)
    try_send(near, bytes(PAGE), nobody)
    cmsg = rds.rdma_map(local)
    run.row("a send that fails, and whether it leaves its region", lambda: [
        outcome(near.send, b"x", (run.far, 9), cmsg, flags=MSG_DONTWAIT),
        cmsg.cookie != 0 and outcome(near.free_mr, cmsg.cookie) == "ok"])


@scenario(EVERY_ROUTE)
def refusals(run):
    local = rds.Buffer(b"\xff" * 8)

    def past_the_end():
        region = Region(run, 100)
        status = region.transfer(local, READWRITE, offset=93)
        return [status, region.memory[:] == pattern(len(region.memory))]

    def enforced():
        region = Region(run, flags=0, prepare=lambda far: far.set_option(rds.ENFORCE_WRITE, 1))
        return [region.transfer(rds.Buffer(8)), region.transfer(local, READWRITE)]

    run.row("a write a byte past the end, and whether memory is intact", past_the_end)
    run.row("a read and a write with IBTRS_RDS_ENFORCE_WRITE", enforced)
