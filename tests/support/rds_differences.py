# SPDX-License-Identifier: GPL-2.0
"""Where ibtrs_rds means to differ from in-tree RDS, by reason.

A line is a row of tests/recorded/rds/in-tree.txt, its routes, in-tree's result and ours. A * takes
in every row that has that in-tree result. AS_ON_THE_WIRE is our own result between two hosts.
"""

from .rds_table import ANY, AS_ON_THE_WIRE, LOOPBACK, WIRE

EVERY_ROUTE = LOOPBACK + WIRE
HELLO = "5 b'hello' from near"
SENT, REFUSED = "[1, [b'x']]", "[EOPNOTSUPP, []]"

DIFFERENCES = {
    "Any local address can be bound and reached, with or without an RDMA device.": [
        ("local addresses: without an RDMA device", ANY, "EADDRNOTAVAIL", HELLO),
        ("own address: *socket", ["wire6"], "ETIMEDOUT", HELLO),
        ("own address: a ping", ["wire6"], "ETIMEDOUT", "[0, 0]"),
    ],
    "Each network namespace has its own ports, and only local delivery.": [
        ("namespaces: a port that is taken outside", ANY, "EADDRINUSE", "ok"),
        ("namespaces: another local address", ANY, "EADDRNOTAVAIL", "ok"),
        ("namespaces: a send to the link", ANY, "1", "ENETUNREACH"),
    ],
    "RDS_TRANS_IB is the only transport to choose, and it serves loopback addresses too.": [
        ("transport: then bind", LOOPBACK, "ENOPROTOOPT", "ok"),
        ("tcp: RDS_TRANS_TCP", ANY, "ok", "ENOPROTOOPT"),
    ],
    "A pair of addresses has one session, whatever its sockets' types of service.": [
        ("type of service: the connections' values", ["wire4"], "[0, 4]", "[0]"),
    ],
    "A pair of addresses is of one family, on connected sockets too.": [
        ("connect: a send to the other family", EVERY_ROUTE, "1", "EOPNOTSUPP"),
    ],
    "Flags that ask for nothing are accepted, so that write and sendmmsg work.": [
        ("send: MSG_NOSIGNAL", EVERY_ROUTE, REFUSED, SENT),
        ("send: MSG_EOR", EVERY_ROUTE, REFUSED, SENT),
        ("send: MSG_BATCH", EVERY_ROUTE, REFUSED, SENT),
        ("other calls: write*", EVERY_ROUTE, REFUSED, "[3, [b'one']]"),
        ("other calls: sendmmsg of two", EVERY_ROUTE, REFUSED, "[2, [b'one', b'two']]"),
    ],
    "Loopback ports congest like any other, so that a sender cannot exhaust memory.": [
        ("congestion: above it", LOOPBACK, "1024", "ENOBUFS"),
        ("congestion: an empty datagram", LOOPBACK, "0", "ENOBUFS"),
        ("congestion: another sender", LOOPBACK, "1024", "ENOBUFS"),
        ("congestion: a sender on the far host", LOOPBACK, "1024", "ENOBUFS"),
        ("congestion: a signal", LOOPBACK, "1024", "EINTR"),
        ("congestion: SO_SNDTIMEO", LOOPBACK, "1024", "ETIMEDOUT"),
        ("congestion: at half", LOOPBACK, "1024", "ENOBUFS"),
        ("blocked sender: it waits", LOOPBACK, "False", "True"),
        ("congestion ends: poll of a refused sender", LOOPBACK, "none", "IN|WRBAND"),
        ("congestion ends: its update comes first, with the port's bit", LOOPBACK,
         "[4 b'data' from far, False]", "[0 cmsg 276/5 of 8, True]"),
        ("congestion ends: then its datagram", LOOPBACK, "EAGAIN", "4 b'data' from far"),
    ],
    "A datagram counts as at least 64 bytes, so that tiny ones cannot exhaust memory.": [
        ("send buffer: datagrams of one byte", WIRE, "[200, no refusal]", "[128, EAGAIN]"),
        ("congestion: after 40 datagrams of one byte, *", EVERY_ROUTE, "1", "ENOBUFS"),
    ],
    "SO_SNDTIMEO also ends a wait for a congested port.": [
        ("congestion: SO_SNDTIMEO", WIRE, "EINTR", "ETIMEDOUT"),
    ],
    "A port that clears wakes only the sockets that it refused.": [
        ("congestion ends: poll of a bystander", WIRE, "IN|OUT|RDNORM|WRNORM|WRBAND", "OUT|WRNORM"),
    ],
    "RDS_INFO describes sessions. Local delivery has none, and a session has many queue pairs.": [
        ("info: a connection's transport", WIRE, "[infiniband]", "[ibtrs]"),
        ("info: a connection's transport", LOOPBACK, "[loopback]", "[]"),
        ("info: their numbers rise", LOOPBACK, "[0, 1, 2]", "[0, 0, 0]"),
        ("info: its state", LOOPBACK, "[4]", "[]"),
        ("info: its numbers after *", LOOPBACK, "[[7, 7]]", "[]"),
        ("info: its RDMA row has GIDs and queue sizes", WIRE, "[[True, True]]", "[[False, False]]"),
        ("info arguments: a counter of rds_rdma's", ANY, "True", "False"),
    ],
    "The TCP tables are empty rather than missing, because rds-info asks for them.": [
        ("info arguments: the size of a row of INFO_TCP_SOCKETS", ANY, "ENOPROTOOPT", "41"),
        ("info arguments: the size of a row of INFO6_TCP_SOCKETS", ANY, "ENOPROTOOPT", "64"),
    ],
    "In-tree RDS reports 0.0.0.0 as both hosts of an unsent IPv4 datagram.": [
        ("info of waiting: an unsent datagram's *", ["wire4"], "[[100, 9, False]]",
         "[[100, 9, True]]"),
    ],
    "An option that is refused changes nothing.": [
        ("latency trace: an unknown point", EVERY_ROUTE, "[EFAULT, 1 b'x' from near, []]",
         "[EFAULT, 1 b'x' from near cmsg 276/11 of 32, [1]]"),
    ],
    "A bad pointer is EFAULT, for RDS_INFO too.": [
        ("info arguments: a bad pointer", ANY, "[EAGAIN, 28]", "[EFAULT, 28]"),
    ],
    "Notifications come oldest first, however many one receive takes.": [
        ("notifications: their order in one receive", WIRE, "[2, 1, 0]", "[0, 1, 2]"),
    ],
    "RDS_RECVERR reports every operation that did not succeed, also a cancelled one.": [
        ("cancelled operations: * with RDS_RECVERR", WIRE, "EAGAIN", "[[5, 2]]"),
    ],
    "Regions, RDMA and atomics work with local delivery.": [
        *((f"{name}: *", LOOPBACK, "EOPNOTSUPP", AS_ON_THE_WIRE)
          for name in ("region arguments", "regions", "transfers", "notifications",
                       "refusals", "unknown cookie", "atomics")),
    ],
    "A region belongs to no connection, so it can be made by an option, and at any time.": [
        ("region arguments: RDS_GET_MR* of a page", WIRE, "EOPNOTSUPP", "ok"),
        ("region arguments: RDS_GET_MR* of 257 pages", WIRE, "EOPNOTSUPP", "ok"),
        ("region arguments: RDS_GET_MR* with no cookie pointer", WIRE, "EOPNOTSUPP", "ok"),
        ("region arguments: RDS_GET_MR* with unknown flags", WIRE, "EOPNOTSUPP", "ok"),
        ("region arguments: RDS_GET_MR* with a bad cookie pointer", WIRE, "EOPNOTSUPP", "EFAULT"),
        ("region arguments: RDS_FREE_MR of cookie 0", LOOPBACK, "EINVAL", "ok"),
        ("region arguments: RDS_FREE_MR of cookie 0 while unbound", EVERY_ROUTE, "EINVAL", "ok"),
        ("regions: a read of RDS_GET_MR*'s", WIRE, "EOPNOTSUPP", "0"),
        ("cancelled operations: RDMA_MAP before there is a connection", WIRE, "EAGAIN", "0"),
    ],
    "The owner's kernel checks each operation's peer, bounds and rights, and stays connected.": [
        ("regions: a read of one that is for another host", WIRE, "EOPNOTSUPP", "1"),
        ("refusals: a write a byte past the end, *", WIRE, "[0, False]", "[1, True]"),
        ("refusals: * with IBTRS_RDS_ENFORCE_WRITE", EVERY_ROUTE, "ENOPROTOOPT", "[0, 1]"),
        ("option arguments: IBTRS_RDS_ENFORCE_WRITE", ANY, "ENOPROTOOPT", "ok"),
        ("unknown cookie: a connection was reset", WIRE, "True", "False"),
    ],
    "Pinned pages count against RLIMIT_MEMLOCK.": [
        ("region arguments: RDMA_MAP of 16 pages with RLIMIT_MEMLOCK at 4096", WIRE, "0", "ENOMEM"),
    ],
    "Atomics need nothing of the device. In-tree RDS posts masked ones, which rxe refuses.": [
        ("atomics: *", WIRE, "ETIMEDOUT",
         "[0 0xff0010 0xff0015, 0 0xff0015 0xff0015, 0 0xff0015 0x1ff00ff, 0 0x1ff00ff 0x1000100, "
         "0 0x1000100 0x10001cd, 1 0x0 0x10001cd]"),
    ],
}
