# SPDX-License-Identifier: GPL-2.0
"""Calls that leave in-tree RDS in a state that would spoil other rows, so they come last."""

from .. import rds
from .addresses import exchange
from .datagrams import all_that_came
from .memory import UNKNOWN_COOKIE, Region
from .table import EVERY_ROUTE, ONCE, scenario


@scenario(EVERY_ROUTE)
def unknown_cookie(run):
    near, far = run.pair()
    local = rds.Buffer(8)
    run.settle(near)
    resets = near.counters()["conn_reset"]

    def read():
        near.send(b"message", far.address,
                  rds.rdma_args(UNKNOWN_COOKIE, local, flags=rds.NOTIFY_ME | rds.FENCE, token=1))
        return [near.receive().statuses, all_that_came(near, far)]

    run.row("a read's status, and what came", read)
    run.row("a connection was reset", lambda: near.counters()["conn_reset"] > resets)


@scenario(("wire4",))
def type_of_service(run):
    near, far = run.pair()
    near.set_tos(4)
    near.send(b"x", far.address)
    run.row("the connections' values", lambda: sorted(
        row.tos for row in near.info(rds.INFO_CONNECTIONS)
        if (row.laddr, row.faddr) == (run.near, run.far)))


@scenario(EVERY_ROUTE)
def own_address(run):
    near, other = run.socket(run.near, "near"), run.socket(run.near)
    if run.route == "wire6":
        for socket in (near, other):
            socket.set_timeouts(receive=run.stall_s)
    run.row("its own socket", exchange, near, near)
    run.row("another socket", exchange, near, other)
    run.row("a ping", lambda: [near.send(b"", (run.near, 0)), near.receive().length])


@scenario(EVERY_ROUTE)
def atomics(run):
    old = rds.Buffer(8)

    def results():
        region = Region(run)
        region.memory.set_word(0x00ff_0010, 8)
        region.near.set_timeouts(receive=run.stall_s)

        def apply(make, *operands, offset=8):
            old.set_word(0)
            region.send(make(region.cookie, old, *operands, offset=offset, flags=rds.NOTIFY_ME))
            (_, status), = region.near.receive().statuses
            return f"{status} {old.word():#x} {region.memory.word(8):#x}"

        return [apply(rds.fetch_add, 5), apply(rds.compare_swap, 0, 1),
                apply(rds.compare_swap, 0x00ff_0015, 0x01ff_00ff),
                apply(rds.masked_fetch_add, 0x0001_0001, 0x0080_8000),
                apply(rds.masked_compare_swap, 0x0100, 0xabcd, 0xff00, 0x00ff),
                apply(rds.fetch_add, 1, offset=4)]

    run.row("status, old and new of an add, two swaps, both masked, and one unaligned", results)


@scenario(ONCE)
def tcp(run):
    """In-tree RDS loads rds_tcp for this, which changes what it can bind."""
    run.row("RDS_TRANS_TCP", run.socket().set_option, rds.SO_TRANSPORT, rds.TRANS_TCP)
