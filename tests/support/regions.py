# SPDX-License-Identifier: GPL-2.0
"""For tests of RDS's remote memory."""

import pytest

from lab import rds, wait_until

from .sockets import connect

SUCCESS, REFUSED, CANCELLED, DROPPED = range(4)


@pytest.fixture(params=["from_client", "from_server"])
def roles(request, near, far):
    """The session's client and server. Only a client makes requests, so the two ways differ."""
    return (near, far) if request.param == "from_client" else (far, near)


@pytest.fixture
def session(roles):
    return connect(*roles)


def offer(owner, *users, size, start=0):
    """The owner makes `memory` and a region in it, and all of them know its `cookie`."""
    cookie = owner("""
        memory = rds.Buffer(start + size)
        cookie = s.get_mr(memory.piece(start))
        cookie""", size=size, start=start)
    for user in users:
        user("pass", cookie=cookie)


def wait_no_page_pinned(guest):
    def balanced():
        counters = rds.Service(guest).counters("counters")
        return counters["pages_pinned"] == counters["pages_unpinned"]

    def kernel_agrees():
        counts = dict(map(str.split, guest.run("echo >/proc/sys/vm/stat_refresh;"
                                               " grep foll_pin /proc/vmstat").splitlines()))
        return counts["nr_foll_pin_acquired"] == counts["nr_foll_pin_released"]

    wait_until(lambda: balanced() and kernel_agrees(), "every page to be unpinned")


def wait_unpinned(*programs):
    for program in programs:
        program("until(lambda: not pinned_kib())")
        wait_no_page_pinned(program.guest)
