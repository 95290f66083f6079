# SPDX-License-Identifier: GPL-2.0
"""Sessions whose paths cannot all carry as much. siw registers a page less than TCP and rxe."""

from dataclasses import replace

import pytest

from lab import wait_until
from lab.adapters import Adapter
from support import blockio
from support.blockio import MIB
from support.configs import DEFAULT, MLX5, OTHER


@pytest.fixture
def weaker(lab):
    """The second link, with siw in place of rxe."""
    link = lab.links[1]
    ends = [replace(end, driver="siw") for end in link.ends]
    lab.client.run("modprobe siw")
    for rxe, siw in zip(link.ends, ends):
        rxe.delete_rdma_device()
        siw.add_rdma_device()
    yield link
    for siw in ends:
        siw.delete_rdma_device()
    lab.client.run("rmmod siw")


@pytest.fixture
def much_weaker(lab):
    """The second link, whose client registers only half of the largest request."""
    link = lab.links[1]
    link.client.delete_rdma_device()
    with Adapter(lab.client).setting("mr_pages", "128"):
        link.client.add_rdma_device()
    yield link
    link.client.delete_rdma_device()


def assert_joins_late(client, first, late, rng):
    """Maps while the link is silent, and then leaves the largest request to it alone."""
    late.silence()
    disk = client.map("disk", [first, late])
    late.heal()
    path = disk.session.path(late)
    path.wait_connected()
    path.write("priority", 0)
    data = rng.randbytes(MIB)
    blockio.write(disk.guest, disk.device, 0, data)
    blockio.assert_holds(disk.guest, disk.device, 0, data)
    assert path.rdma().write_bytes == MIB


@pytest.mark.runs_on(OTHER, full=["6.12-siw"])
def test_rdma_joins_a_session_that_began_over_tcp(lab, server, client, backing, rng):
    server.export("disk", backing, tcp=True)
    assert_joins_late(client, lab.links[0].tcp_path, lab.links[1], rng)


@pytest.mark.long
@pytest.mark.runs_on(DEFAULT)
def test_a_weaker_adapter_need_not_be_the_first_to_connect(lab, weaker, client, export, rng):
    assert_joins_late(client, lab.links[0], weaker, rng)


@pytest.mark.long
@pytest.mark.runs_on(DEFAULT)
def test_a_weaker_adapter_that_is_added_later_says_what_to_do(userspace, lab, weaker, client,
                                                              export):
    session = client.map("disk", lab.links[:1]).session
    session.add_path(weaker)
    wait_until(lambda: "registers 256 pages" in session.path(weaker).read("detail"), "the refusal")
    assert "map them again with this path" in lab.client.run("ibtrsctl doctor || true")


@pytest.mark.long
@pytest.mark.runs_on(MLX5)
def test_requests_shrink_to_fit_a_much_weaker_adapter(lab, much_weaker, client, export, rng):
    assert_joins_late(client, lab.links[0], much_weaker, rng)


@pytest.mark.runs_on(MLX5)
def test_a_refused_path_does_not_set_the_terms_of_a_restarted_server(lab, much_weaker, short_lease,
                                                                     restart, client, rng):
    restart()
    good = lab.links[0]
    disk = client.map("disk", [good])
    disk.session.add_path(much_weaker)
    path = disk.session.path(good)
    good.silence()
    restart()
    # By then the lease is over, and any path may start the session anew.
    wait_until(lambda: path.reconnects().failed >= 6, "the good path to try for a while")
    good.heal()
    path.wait_connected(timeout=30)
    blockio.assert_works(disk, rng)
    assert "registers 128 pages" in disk.session.path(much_weaker).read("detail")


@pytest.mark.runs_on(MLX5)
def test_a_weaker_adapter_joins_if_it_can_carry_the_sessions_requests(lab, much_weaker, rtrs_server,
                                                                      client, backing, rng):
    """Those of mainline's protocol are small."""
    rtrs_server.export("disk", backing, rtrs=True)
    disk = client.map("disk", [lab.links[0], much_weaker], protocol="rtrs")
    disk.session.wait_connected()
    disk.session.path(lab.links[0]).disconnect()
    blockio.assert_works(disk, rng)
