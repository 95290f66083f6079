# SPDX-License-Identifier: GPL-2.0
"""Socket options and ioctls, but for those of regions and of RDS_INFO."""

import _socket
import struct
import time
from _socket import MSG_PEEK, SOL_SOCKET

from .. import rds
from .table import BAD_POINTER, EVERY_ROUTE, ONCE, PATIENCE_S, outcome, scenario

SO_TIMESTAMP_OLD, SO_TIMESTAMPNS_OLD, SO_TIMESTAMP_NEW, SO_ZEROCOPY = 29, 35, 63, 60
FIONREAD, TIOCOUTQ, SIOCATMARK, SIOCGSTAMP, SIOCGIFINDEX = 0x541b, 0x5411, 0x8905, 0x8906, 0x8933
ONE = struct.pack("i", 1)

SETTABLE = {"RDS_RECVERR": rds.RECVERR, "RDS_CONG_MONITOR": rds.CONG_MONITOR,
            "SO_RDS_TRANSPORT": rds.SO_TRANSPORT, "SO_TIMESTAMP_OLD": SO_TIMESTAMP_OLD,
            "SO_TIMESTAMP_NEW": SO_TIMESTAMP_NEW, "RXPATH_LATENCY": rds.SO_RXPATH_LATENCY}


def get(socket, option, room=4, level=rds.SOL_RDS):
    """The value and its length."""
    value, length = rds.Buffer(16), rds.Buffer(struct.pack("i", room))
    socket.call("getsockopt", level, option, value, length)
    return [struct.unpack_from("i", each)[0] for each in (value, length)]


@scenario(ONCE)
def option_arguments(run):
    for name, option in SETTABLE.items():
        for size in (0, 3, 4, 8):
            run.row(f"set {name} with {size} bytes", run.socket().set_option, option, bytes(size))
        socket = run.socket()
        run.row(f"set {name} from a bad pointer", socket.call, "setsockopt", rds.SOL_RDS, option,
                BAD_POINTER, 4)
        run.row(f"set {name} with a negative length", socket.call, "setsockopt", rds.SOL_RDS,
                option, ONE, -1)
        for room in (3, 4, 8):
            run.row(f"get {name} into {room} bytes", get, socket, option, room)
        run.row(f"get {name} into a bad pointer", socket.call, "getsockopt", rds.SOL_RDS, option,
                BAD_POINTER, rds.Buffer(struct.pack("i", 4)))
        run.row(f"get {name} with a bad length pointer", socket.call, "getsockopt", rds.SOL_RDS,
                option, rds.Buffer(4), BAD_POINTER)
    for option in (0, 4, 9, 11, rds.INFO_COUNTERS):
        run.row(f"set option {option}", socket.set_option, option, 1)
    for option in (0, rds.CANCEL_SENT_TO, rds.GET_MR, rds.FREE_MR, 4, rds.GET_MR_FOR_DEST, 9):
        run.row(f"get option {option}", get, socket, option)
    for name in ("IP", "IPV6", "TCP"):
        level = getattr(_socket, f"IPPROTO_{name}")
        run.row(f"set at level {name}", socket.set_option, rds.RECVERR, 1, level)
        run.row(f"get at level {name}", get, socket, rds.RECVERR, level=level)
    for value in (7, 0, -1, 256):
        run.row(f"RDS_RECVERR after setting {value}",
                lambda: [outcome(socket.set_option, rds.RECVERR, value), get(socket, rds.RECVERR)])
    run.row("IBTRS_RDS_ENFORCE_WRITE", socket.set_option, rds.ENFORCE_WRITE, 1)


@scenario(ONCE)
def socket_level(run):
    socket = run.socket(run.near)
    for name in ("TYPE", "DOMAIN", "PROTOCOL", "ERROR", "ACCEPTCONN", "RCVLOWAT"):
        run.row(f"SO_{name}", socket.get_option, getattr(_socket, f"SO_{name}"), SOL_SOCKET)
    for name, setting in (("SO_SNDBUF", "wmem_default"), ("SO_RCVBUF", "rmem_default")):
        option = getattr(_socket, name)
        with open(f"/proc/sys/net/core/{setting}") as default:
            run.row(f"{name} starts at {setting}",
                    lambda: socket.get_option(option, SOL_SOCKET) == int(default.read()))
        socket.set_option(option, 16384, SOL_SOCKET)
        run.row(f"{name} after setting 16384", socket.get_option, option, SOL_SOCKET)
    for name in ("REUSEADDR", "KEEPALIVE", "BROADCAST", "PRIORITY"):
        run.row(f"set SO_{name}", socket.set_option, getattr(_socket, f"SO_{name}"), 1, SOL_SOCKET)
    run.row("set SO_ZEROCOPY", socket.set_option, SO_ZEROCOPY, 1, SOL_SOCKET)


@scenario(EVERY_ROUTE)
def transport(run):
    bound = run.socket(run.near)
    run.row("once bound", bound.get_option, rds.SO_TRANSPORT)
    run.row("set once bound", bound.set_option, rds.SO_TRANSPORT, rds.TRANS_IB)
    chosen = run.socket()
    run.row("RDS_TRANS_IB", chosen.set_option, rds.SO_TRANSPORT, rds.TRANS_IB)
    run.row("read back", chosen.get_option, rds.SO_TRANSPORT)
    run.row("set twice", chosen.set_option, rds.SO_TRANSPORT, rds.TRANS_IB)
    run.row("then bind to nobody", chosen.bind, (run.nobody, run.port()))
    run.row("then bind", chosen.bind, (run.near, run.port()))


@scenario(EVERY_ROUTE)
def tos(run):
    near, far = run.pair()
    run.row("at first", near.tos)
    run.row("set while unbound", run.socket().set_tos, 4)
    run.row("set 0", near.set_tos, 0)
    run.row("set 4", near.set_tos, 4)
    run.row("read back", near.tos)
    run.row("set twice", near.set_tos, 8)
    run.row("set from a bad pointer", near.call, "ioctl", rds.SIOCSETTOS, BAD_POINTER)
    run.row("get into a bad pointer", near.call, "ioctl", rds.SIOCGETTOS, BAD_POINTER)
    far.send(b"", far.address)
    run.row("set after a send", far.set_tos, 4)


@scenario(ONCE)
def ioctls(run):
    socket = run.socket(run.near)
    for name, request in {"FIONREAD": FIONREAD, "TIOCOUTQ": TIOCOUTQ, "SIOCATMARK": SIOCATMARK,
                          "SIOCGSTAMP": SIOCGSTAMP, "the next private": rds.SIOCGETTOS + 1}.items():
        run.row(name, socket.call, "ioctl", request, rds.Buffer(64))
    run.row("SIOCGIFINDEX", socket.call, "ioctl", SIOCGIFINDEX, rds.Buffer(b"lo".ljust(64, b"\0")))


@scenario(EVERY_ROUTE)
def timestamps(run):
    def stamped(option, level, value=1):
        near, far = run.pair()
        far.set_option(option, 1, level)
        far.set_option(option, value, level)
        before = time.time() - 1e-3
        near.send(b"x", far.address)
        message = far.receive()
        stamps = [struct.unpack("qq", each.data) for each in message.cmsgs]
        return [message, *(before <= seconds + micro / 1e6 <= time.time()
                           for seconds, micro in stamps)]

    for name, level in (("SOL_RDS", rds.SOL_RDS), ("SOL_SOCKET", SOL_SOCKET)):
        run.row(f"SO_TIMESTAMP_OLD at {name}", stamped, SO_TIMESTAMP_OLD, level)
        run.row(f"SO_TIMESTAMP_NEW at {name}", stamped, SO_TIMESTAMP_NEW, level)
    run.row("SO_TIMESTAMPNS", stamped, SO_TIMESTAMPNS_OLD, SOL_SOCKET)
    run.row("turned off again", stamped, SO_TIMESTAMP_OLD, rds.SOL_RDS, 0)
    near, far = run.pair()
    near.send(b"x", far.address)
    far.receive(flags=MSG_PEEK)
    far.set_option(SO_TIMESTAMP_OLD, 1)
    run.row("turned on after the datagram came", far.receive)
    near.send(b"x", far.address)
    run.row("no room for it", far.receive, flags=MSG_PEEK, control_size=0)
    run.row("too little room for it", far.receive, control_size=24)


@scenario(EVERY_ROUTE)
def latency_trace(run):
    near, far = run.pair()

    def traced(*fields):
        result = outcome(far.set_option, rds.SO_RXPATH_LATENCY, bytes(fields))
        near.send(b"x", far.address)
        message = far.receive()
        return [result, message, [point for point, _ in message.latencies or []]]

    def time_queued():
        far.set_option(rds.SO_RXPATH_LATENCY, bytes([1, 2, 0, 0]))
        near.send(b"x", far.address)
        (_, nanoseconds), = far.receive().latencies
        return 0 < nanoseconds < PATIENCE_S * 1e9

    run.row("three points", traced, 3, 2, 0, 1)
    run.row("four points", traced, 4, 0, 1, 2)
    run.row("one point", traced, 1, 1, 9, 9)
    run.row("an unknown point", traced, 2, 0, 3, 0)
    run.row("the time in the queue is plausible", time_queued)
    run.row("no points", traced, 0, 0, 0, 0)


@scenario(ONCE)
def other_transports(run):
    for name in ("NONE", "GAP", "COUNT"):
        run.row(f"RDS_TRANS_{name}", run.socket().set_option, rds.SO_TRANSPORT,
                getattr(rds, f"TRANS_{name}"))
