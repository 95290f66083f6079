# SPDX-License-Identifier: GPL-2.0
"""The RDS_INFO tables."""

import os
import struct

from .. import rds
from .table import BAD_POINTER, EVERY_ROUTE, ONCE, WIRE, eventually, outcome, scenario

NAMES = {value: name for name, value in vars(rds).items() if name.startswith("INFO")}
PLENTY = 1 << 16
SHARED_COUNTERS = """conn_reset recv_drop_no_sock recv_delivered recv_queued recv_ack_required
    recv_rdma_bytes recv_ping send_queue_full send_queued send_drop_acked send_ack_required
    send_rdma send_rdma_bytes send_pong cong_update_queued cong_update_received cong_send_error
    cong_send_blocked recv_bytes_added_to_sock recv_bytes_freed_fromsock""".split()


def fetch(socket, option, room, buffer=None):
    """The result, and the length that came back."""
    length = rds.Buffer(struct.pack("i", room))
    result = outcome(socket.call, "getsockopt", rds.SOL_RDS, option, buffer or rds.Buffer(PLENTY),
                     length)
    return [result, *struct.unpack("i", length)]


def table(run, socket, name):
    return socket.info(getattr(rds, run.pick("INFO_", "INFO6_") + name))


def queued(run, socket, name, port):
    """The messages of a local port, each as its length, its source and its destination."""
    return [[row.len, (row.laddr, row.lport), (row.faddr, row.fport)]
            for row in table(run, socket, name) if port in (row.lport, row.fport)]


@scenario(ONCE)
def info_arguments(run):
    socket = run.socket(run.near)
    for option in range(rds.INFO_COUNTERS - 1, rds.INFO6_IB_CONNECTIONS + 2):
        run.row(f"the size of a row of {NAMES.get(option, option)}",
                lambda: fetch(socket, option, PLENTY)[0])
    size = rds.TABLES[rds.INFO_SOCKETS].size
    for name, room in (("no", 0), ("a byte too little", size - 1), ("just enough", size),
                       ("negative", -1), ("2 GiB of", 2**31 - 1)):
        run.row(f"{name} room", fetch, socket, rds.INFO_SOCKETS, room)
    run.row("no room for an empty table", fetch, socket, rds.INFO_RECV_MESSAGES, 0)
    run.row("a bad pointer", fetch, socket, rds.INFO_SOCKETS, size, BAD_POINTER)
    run.row("a bad pointer and no room", fetch, socket, rds.INFO_SOCKETS, 0, BAD_POINTER)
    run.row("a bad length pointer", socket.call, "getsockopt", rds.SOL_RDS, rds.INFO_SOCKETS,
            rds.Buffer(PLENTY), BAD_POINTER)
    buffer = rds.Buffer(PLENTY)
    fetch(socket, rds.INFO_SOCKETS, size, buffer.address + rds.PAGE - 5)
    run.row("across a page", lambda: rds.TABLES[rds.INFO_SOCKETS].rows(
        buffer[rds.PAGE - 5:][:size]) == socket.info(rds.INFO_SOCKETS))
    run.socket()
    run.row("with an unbound socket, IPv4 and IPv6 rows",
            lambda: [len(socket.info(each)) for each in (rds.INFO_SOCKETS, rds.INFO6_SOCKETS)])
    run.row("counters that are missing", lambda: sorted({*SHARED_COUNTERS} - {*socket.counters()}))
    run.row("a counter of rds_rdma's", lambda: "ib_connect_raced" in socket.counters())


@scenario(EVERY_ROUTE)
def info(run):
    near, far = run.pair()
    near.set_send_buffer(10000)
    near.set_receive_buffer(20000)
    near.connect(far.address)
    inode = os.fstat(near.fileno()).st_ino
    run.row("a socket", lambda: [
        [row.sndbuf, row.rcvbuf, (row.bound_addr, row.bound_port),
         (row.connected_addr, row.connected_port)]
        for row in table(run, near, "SOCKETS") if row.inum == inode])
    run.row("its rows in the other family's table", lambda: sum(
        row.inum == inode for row in near.info(run.pick(rds.INFO6_SOCKETS, rds.INFO_SOCKETS))))

    def connections():
        return [row for row in table(run, near, "CONNECTIONS")
                if (row.laddr, row.faddr) == (run.near, run.far)]

    run.settle(near)
    before = connections()
    for size in (100, 0, 5000):
        near.send(bytes(size))
    run.settle(near)
    run.row("unread datagrams", queued, run, far, "RECV_MESSAGES", far.address[1])
    run.row("their numbers rise", lambda: [
        row.seq - rows[0].seq for rows in [table(run, far, "RECV_MESSAGES")] for row in rows])
    run.row("a connection's transport", lambda: [row.transport for row in before])
    run.row("its state", lambda: [row.flags & ~rds.CONNECTION_SENDING for row in before])
    run.row("its numbers after three datagrams and two pings", lambda: [
        [new.next_tx_seq - old.next_tx_seq, new.next_rx_seq - old.next_rx_seq]
        for old, new in zip(before, connections())])
    run.row("its RDMA row has GIDs and queue sizes", lambda: [
        [row.src_gid != "::", row.max_send_wr > 0] for row in table(run, near, "IB_CONNECTIONS")
        if (row.src_addr, row.dst_addr) == (run.near, run.far)])


@scenario(EVERY_ROUTE)
def counters(run):
    near, far = run.pair()
    run.settle(near)
    before = near.counters()
    near.send(bytes(100), (run.far, run.port()))
    near.send(bytes(100), far.address)
    near.send(b"", (run.far, 0))
    far.receive()
    near.receive()

    def growth(name):
        return eventually(lambda: near.counters()[name] - before[name])

    for name in ("recv_drop_no_sock", "recv_ping", "send_pong", "recv_delivered", "recv_queued",
                 "send_queued", "recv_bytes_added_to_sock", "recv_bytes_freed_fromsock"):
        run.row(f"{name} after a lost datagram, one of 100 bytes and a ping", growth, name)


@scenario(WIRE)
def info_of_waiting(run):
    near = run.socket(run.near, "near")
    near.send(bytes(100), (run.nobody, 9))
    run.row("an unsent datagram's length, port, and whether its hosts are right", lambda: [
        [size, destination[1], (source[0], destination[0]) == (run.near, run.nobody)]
        for size, source, destination in queued(run, near, "SEND_MESSAGES", near.address[1])])
    run.row("unacknowledged ones", queued, run, near, "RETRANS_MESSAGES", near.address[1])
    run.row("the connection is up", lambda: [
        bool(row.flags & rds.CONNECTION_CONNECTED) for row in table(run, near, "CONNECTIONS")
        if row.faddr == run.nobody])
