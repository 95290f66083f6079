# SPDX-License-Identifier: GPL-2.0
"""AF_RDS for programs that run in guests. It works with in-tree RDS and with ibtrs_rds.

A program beside this file says `import rds`, and inline code `from tests.guest import rds`. An
address is (host, port), (host, port, scope) if link-local, or the bytes of a sockaddr. A failed
call raises OSError. CPython's sockets take only IPv4 for this family, so the calls go to libc.
"""

import _socket
import ctypes
import mmap
import os
import select
import struct
from _socket import AF_INET, AF_INET6, SOCK_SEQPACKET, SOL_SOCKET
from collections import namedtuple
from errno import ENOSPC

AF_RDS = 21
SOL_RDS = 276
PAGE = mmap.PAGESIZE
MAX_MESSAGE = 1 << 20
MAX_PIECES = 1024

CANCEL_SENT_TO = 1
GET_MR = 2
FREE_MR = 3
RECVERR = 5
CONG_MONITOR = 6
GET_MR_FOR_DEST = 7
SO_TRANSPORT = 8
SO_RXPATH_LATENCY = 10
ENFORCE_WRITE = 0x4901  # only ibtrs_rds has it

TRANS_NONE, TRANS_IB, TRANS_GAP, TRANS_TCP, TRANS_COUNT = range(-1, 4)
SIOCSETTOS, SIOCGETTOS = 0x89e0, 0x89e1

CMSG_RDMA_ARGS = 1
CMSG_RDMA_DEST = 2
CMSG_RDMA_MAP = 3
CMSG_RDMA_STATUS = 4
CMSG_CONG_UPDATE = 5
CMSG_ATOMIC_FADD = 6
CMSG_ATOMIC_CSWP = 7
CMSG_MASKED_ATOMIC_FADD = 8
CMSG_MASKED_ATOMIC_CSWP = 9
CMSG_RXPATH_LATENCY = 11
CMSG_ZCOPY_COOKIE = 12
CMSG_ZCOPY_COMPLETION = 13

READWRITE, FENCE, INVALIDATE, USE_ONCE, DONTWAIT, NOTIFY_ME, SILENT = (1 << n for n in range(7))
SUCCESS, REMOTE_ERROR, CANCELED, DROPPED, OTHER_ERROR = range(5)

(INFO_COUNTERS, INFO_CONNECTIONS, INFO_FLOWS, INFO_SEND_MESSAGES, INFO_RETRANS_MESSAGES,
 INFO_RECV_MESSAGES, INFO_SOCKETS, INFO_TCP_SOCKETS, INFO_IB_CONNECTIONS, INFO_CONNECTION_STATS,
 INFO_IWARP_CONNECTIONS, INFO6_CONNECTIONS, INFO6_SEND_MESSAGES, INFO6_RETRANS_MESSAGES,
 INFO6_RECV_MESSAGES, INFO6_SOCKETS, INFO6_TCP_SOCKETS, INFO6_IB_CONNECTIONS) = range(10000, 10018)
CONNECTION_SENDING, CONNECTION_CONNECTING, CONNECTION_CONNECTED = 1, 2, 4

SO_SNDBUFFORCE, SO_RCVBUFFORCE = 32, 33
SOCKADDR_STORAGE = 128
CMSG_HEADER = struct.Struct("Qii")
MSGHDR = struct.Struct("PIPNPNi4x")

_libc = ctypes.CDLL(None, use_errno=True)


def call(function, *arguments):
    """Call libc. Each argument is a number, None, bytes or a Buffer."""
    result = getattr(_libc, function)(*(
        each if each is None or isinstance(each, bytes) else ctypes.c_long(_address(each))
        for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), function)
    return result


def _address(memory):
    return memory.address if isinstance(memory, Buffer) else memory


class Buffer(mmap.mmap):
    """Page-aligned private memory with an `address`, made from a size or from its contents."""

    def __new__(cls, contents):
        size = contents if isinstance(contents, int) else len(contents)
        self = super().__new__(cls, -1, size, flags=mmap.MAP_PRIVATE)
        if not isinstance(contents, int):
            self[:] = contents
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self))
        return self

    def piece(self, offset=0, length=None):
        return self.address + offset, len(self) - offset if length is None else length

    def word(self, offset=0):
        return struct.unpack_from("Q", self, offset)[0]

    def set_word(self, value, offset=0):
        struct.pack_into("Q", self, offset, value)


def _piece(memory):
    return memory.piece() if isinstance(memory, Buffer) else memory


def _copy(data):
    return ctypes.create_string_buffer(bytes(data), len(data))


def pack_address(address):
    if isinstance(address, bytes):
        return address
    host, port, scope = (*address, 0)[:3]
    if ":" in host:
        return struct.pack("H2s4x16sI", AF_INET6, port.to_bytes(2, "big"),
                           _socket.inet_pton(AF_INET6, host), scope)
    return struct.pack("H2s4s8x", AF_INET, port.to_bytes(2, "big"), _socket.inet_aton(host))


def unpack_address(data):
    """What is neither IPv4 nor IPv6 stays bytes, and nothing at all is None."""
    family, port = int.from_bytes(data[:2], "little"), int.from_bytes(data[2:4], "big")
    if (family, len(data)) == (AF_INET, 16):
        return _host(data[4:8]), port
    if (family, len(data)) == (AF_INET6, 28):
        scope, = struct.unpack_from("I", data, 24)
        return (_host(data[8:24]), port, scope)[:3 if scope else 2]
    return data or None


def _host(data):
    return _socket.inet_ntop(AF_INET if len(data) == 4 else AF_INET6, data)


def port_mask(port):
    """A port's bit in a congestion update."""
    return 1 << port % 64


# `keep` is the memory that `data` points to, which must last until the message is sent.
Cmsg = namedtuple("Cmsg", "type data level keep", defaults=(SOL_RDS, None))


def rdma_args(cookie, pieces, *, offset=0, length=None, flags=0, token=0):
    """A read, or with READWRITE a write, at `offset` in the peer's region.

    `pieces` is a Buffer, or a list of Buffers and (address, length). `length` is their sum unless
    given. The caller keeps their memory until the operation has ended.
    """
    pieces = [_piece(each) for each in ([pieces] if isinstance(pieces, Buffer) else pieces)]
    vector = _copy(b"".join(struct.pack("QQ", *each) for each in pieces))
    length = sum(size for _, size in pieces) if length is None else length
    return Cmsg(CMSG_RDMA_ARGS, struct.pack("7Q", cookie, offset, length, ctypes.addressof(vector),
                                            len(pieces), flags, token), keep=vector)


def mr_args(memory, cookie_address=0, flags=0):
    """A struct rds_get_mr_args. `memory` is a Buffer or (address, length)."""
    return struct.pack("4Q", *_piece(memory), _address(cookie_address), flags)


class RdmaMap(Cmsg):
    @property
    def cookie(self):
        """Known once the message has been sent."""
        return self.keep.value


def rdma_map(memory, flags=0):
    cookie = ctypes.c_uint64()
    return RdmaMap(CMSG_RDMA_MAP, mr_args(memory, ctypes.addressof(cookie), flags), keep=cookie)


def rdma_dest(cookie):
    return Cmsg(CMSG_RDMA_DEST, struct.pack("Q", cookie))


def _atomic(kind, cookie, result, operands, offset=0, flags=0, token=0):
    return Cmsg(kind, struct.pack("9Q", cookie, _address(result), offset,
                                  *(*operands, 0, 0, 0)[:4], flags, token))


def fetch_add(cookie, result, add, **options):
    """The old value goes to `result`, a Buffer or an address. Options: offset, flags, token."""
    return _atomic(CMSG_ATOMIC_FADD, cookie, result, [add], **options)


def compare_swap(cookie, result, compare, swap, **options):
    return _atomic(CMSG_ATOMIC_CSWP, cookie, result, [compare, swap], **options)


def masked_fetch_add(cookie, result, add, nocarry_mask, **options):
    return _atomic(CMSG_MASKED_ATOMIC_FADD, cookie, result, [add, nocarry_mask], **options)


def masked_compare_swap(cookie, result, compare, swap, compare_mask, swap_mask, **options):
    return _atomic(CMSG_MASKED_ATOMIC_CSWP, cookie, result,
                   [compare, swap, compare_mask, swap_mask], **options)


def pack_cmsgs(cmsgs):
    return b"".join(CMSG_HEADER.pack(CMSG_HEADER.size + len(each.data), each.level, each.type)
                    + each.data + bytes(-len(each.data) % 8) for each in cmsgs)


def unpack_cmsgs(control):
    cmsgs = []
    while len(control) >= CMSG_HEADER.size:
        length, level, kind = CMSG_HEADER.unpack_from(control)
        cmsgs.append(Cmsg(kind, control[CMSG_HEADER.size:length], level))
        control = control[length + -length % 8:]
    return cmsgs


class Message(namedtuple("Message", "length data source flags cmsgs")):
    """`length` is what recvmsg returned. A notification has no data and no source."""

    def _payloads(self, kind):
        return [each.data for each in self.cmsgs if (each.level, each.type) == (SOL_RDS, kind)]

    def _word(self, kind):
        return next((struct.unpack("Q", data)[0] for data in self._payloads(kind)), None)

    @property
    def statuses(self):
        """The (token, status) of each operation that has ended."""
        return [struct.unpack_from("Qi", data) for data in self._payloads(CMSG_RDMA_STATUS)]

    @property
    def cookie(self):
        return self._word(CMSG_RDMA_DEST)

    @property
    def cleared_ports(self):
        """The mask of a congestion update."""
        return self._word(CMSG_CONG_UPDATE)

    @property
    def latencies(self):
        """Nanoseconds by trace point, as a list of pairs."""
        for data in self._payloads(CMSG_RXPATH_LATENCY):
            count, *fields = struct.unpack("4B3Q", data)
            return list(zip(fields[:count], fields[3:]))
        return None


class Table:
    """The layout of an RDS_INFO row. Its codes are struct's, with A an address and P a port."""

    def __init__(self, name, fields, address_size=4):
        names, self._codes = zip(*(field.split(":") for field in fields.split()))
        self._row = namedtuple(name, [name for name in names if name])
        sizes = {"A": f"{address_size}s", "P": "2s"}
        self._struct = struct.Struct("=" + "".join(sizes.get(code, code) for code in self._codes))
        self.size = self._struct.size

    def rows(self, data):
        codes = [code for code in self._codes if not code.endswith("x")]
        return [self._row(*map(self._decode, codes, values))
                for values in self._struct.iter_unpack(data)]

    @staticmethod
    def _decode(code, value):
        if code in ("A", "16s"):
            return _host(value)
        if code == "P":
            return int.from_bytes(value, "big")
        return value.partition(b"\0")[0].decode() if isinstance(value, bytes) else value


# A transport's name ends in a NUL, so its last byte is passed over. That leaves 16s for GIDs.
_CONNECTION = "next_tx_seq:Q next_rx_seq:Q laddr:A faddr:A transport:15s :x flags:B"
_MESSAGE = "seq:Q len:I laddr:A faddr:A lport:P fport:P flags:B tos:B"
_SOCKET = "sndbuf:I bound_addr:A connected_addr:A bound_port:P connected_port:P rcvbuf:I inum:Q"
_TCP_SOCKET = ("local_addr:A local_port:P peer_addr:A peer_port:P hdr_rem:Q data_rem:Q "
               "last_sent_nxt:I last_expected_una:I last_seen_una:I")
_IB_CONNECTION = ("src_addr:A dst_addr:A src_gid:16s dst_gid:16s max_send_wr:I max_recv_wr:I "
                  "max_send_sge:I rdma_mr_max:I rdma_mr_size:I tos:B sl:B :2x cache_allocs:I")
TABLES = {
    INFO_COUNTERS: Table("Counter", "name:32s value:Q"),
    INFO_CONNECTIONS: Table("Connection", _CONNECTION + " tos:B"),
    INFO6_CONNECTIONS: Table("Connection", _CONNECTION, 16),
    **dict.fromkeys((INFO_SEND_MESSAGES, INFO_RETRANS_MESSAGES, INFO_RECV_MESSAGES),
                    Table("QueuedMessage", _MESSAGE)),
    **dict.fromkeys((INFO6_SEND_MESSAGES, INFO6_RETRANS_MESSAGES, INFO6_RECV_MESSAGES),
                    Table("QueuedMessage", _MESSAGE, 16)),
    INFO_SOCKETS: Table("SocketRow", _SOCKET),
    INFO6_SOCKETS: Table("SocketRow", _SOCKET, 16),
    INFO_TCP_SOCKETS: Table("TcpSocket", _TCP_SOCKET + " tos:B"),
    INFO6_TCP_SOCKETS: Table("TcpSocket", _TCP_SOCKET, 16),
    INFO_IB_CONNECTIONS: Table("IbConnection", _IB_CONNECTION),
    INFO6_IB_CONNECTIONS: Table("IbConnection", _IB_CONNECTION, 16),
}


class Socket:
    """Bound if given a host. Port 0 picks one, and `address` then says which."""

    def __init__(self, host=None, port=0, scope=0):
        self._socket = _socket.socket(AF_RDS, SOCK_SEQPACKET)
        self._room = ctypes.create_string_buffer(0)
        if host:
            self.bind((host, port, scope))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self._socket.close()

    def fileno(self):
        return self._socket.fileno()

    def call(self, function, *arguments):
        return call(function, self.fileno(), *arguments)

    def bind(self, address):
        packed = pack_address(address)
        self.call("bind", packed, len(packed))

    def connect(self, address):
        packed = pack_address(address)
        self.call("connect", packed, len(packed))

    @property
    def address(self):
        return unpack_address(self._fetch("getsockname", size=SOCKADDR_STORAGE)[1])

    @property
    def peer(self):
        return unpack_address(self._fetch("getpeername", size=SOCKADDR_STORAGE)[1])

    def set_option(self, option, value, level=SOL_RDS):
        """`value` is an int or bytes."""
        data = struct.pack("i", value) if isinstance(value, int) else value
        self.call("setsockopt", level, option, data, len(data))

    def get_option(self, option, level=SOL_RDS):
        return self._socket.getsockopt(level, option)

    def set_send_buffer(self, limit):
        """RDS then allows `limit` bytes, whatever net.core.wmem_max is. It needs root."""
        self.set_option(SO_SNDBUFFORCE, limit, SOL_SOCKET)

    def set_receive_buffer(self, limit):
        self.set_option(SO_RCVBUFFORCE, limit, SOL_SOCKET)

    def set_timeouts(self, *, send=None, receive=None):
        """In seconds. 0 is for ever."""
        for option, seconds in ((_socket.SO_SNDTIMEO, send), (_socket.SO_RCVTIMEO, receive)):
            if seconds is not None:
                self.set_option(option, struct.pack("ll", *divmod(round(seconds * 1e6), 10**6)),
                                SOL_SOCKET)

    def set_tos(self, tos):
        self.call("ioctl", SIOCSETTOS, bytes([tos]))

    def tos(self):
        value = Buffer(1)
        self.call("ioctl", SIOCGETTOS, value)
        return value[0]

    def poll(self, events=select.POLLIN, timeout=0):
        """Which of the events there are, after waiting up to `timeout` seconds for any."""
        poller = select.poll()
        poller.register(self, events)
        return sum(mask for _, mask in poller.poll(timeout * 1000))

    def send(self, data=b"", to=None, *cmsgs, flags=0):
        name = _copy(b"" if to is None else pack_address(to))
        payload, control = _copy(data), _copy(pack_cmsgs(cmsgs))
        return self._transfer("sendmsg", name, payload, len(data), control, flags)[0]

    def send_many(self, count, to, *cmsgs):
        """Send so many empty datagrams, with little time between them."""
        name, control = _copy(pack_address(to)), _copy(pack_cmsgs(cmsgs))
        header = MSGHDR.pack(ctypes.addressof(name), len(name), 0, 0, ctypes.addressof(control),
                             len(control), 0)
        headers = _copy((header + bytes(8)) * min(count, MAX_PIECES))
        while count:
            count -= self.call("sendmmsg", ctypes.addressof(headers), min(count, MAX_PIECES), 0)

    def receive(self, size=MAX_MESSAGE, flags=0, control_size=1024):
        """The next Message. Threads must not share a Socket for this."""
        if len(self._room) < size:
            self._room = (ctypes.c_char * size).from_buffer(Buffer(size))
        name, control = _copy(bytes(SOCKADDR_STORAGE)), _copy(bytes(control_size))
        length, name_size, control_size, flags = self._transfer("recvmsg", name, self._room, size,
                                                                control, flags)
        return Message(length, self._room[:min(length, size)], unpack_address(name[:name_size]),
                       flags, unpack_cmsgs(control[:control_size]))

    def cancel(self, address):
        self.set_option(CANCEL_SENT_TO, pack_address(address))

    def get_mr(self, memory, flags=0):
        """Returns the cookie. `memory` is a Buffer or (address, length)."""
        cookie = Buffer(8)
        self.set_option(GET_MR, mr_args(memory, cookie, flags))
        return cookie.word()

    def get_mr_for_dest(self, address, memory, flags=0):
        cookie = Buffer(8)
        self.set_option(GET_MR_FOR_DEST, pack_address(address).ljust(SOCKADDR_STORAGE, b"\0")
                        + mr_args(memory, cookie, flags))
        return cookie.word()

    def free_mr(self, cookie, flags=0):
        self.set_option(FREE_MR, struct.pack("QQ", cookie, flags))

    def info(self, option):
        """The rows of an RDS_INFO table, as named tuples with the fields of <linux/rds.h>."""
        size = 4 * PAGE
        while True:
            try:
                row_size, data = self._fetch("getsockopt", SOL_RDS, option, size=size)
            except OSError as error:
                if error.errno != ENOSPC:
                    raise
                size *= 4
            else:
                if row_size != TABLES[option].size:
                    raise ValueError(f"table {option} has rows of {row_size} bytes")
                return TABLES[option].rows(data)

    def counters(self):
        return dict(self.info(INFO_COUNTERS))

    def _fetch(self, function, *arguments, size):
        data, length = Buffer(size), ctypes.c_int(size)
        result = self.call(function, *arguments, data, ctypes.addressof(length))
        return result, data[:length.value]

    def _transfer(self, function, name, payload, size, control, flags):
        vector = _copy(struct.pack("PN", ctypes.addressof(payload), size))
        header = _copy(MSGHDR.pack(
            ctypes.addressof(name) if len(name) else 0, len(name), ctypes.addressof(vector), 1,
            ctypes.addressof(control) if len(control) else 0, len(control), 0))
        length = self.call(function, ctypes.addressof(header), flags)
        _, name_size, _, _, _, control_size, flags = MSGHDR.unpack(header)
        return length, name_size, control_size, flags
