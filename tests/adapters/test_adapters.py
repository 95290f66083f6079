# SPDX-License-Identifier: GPL-2.0
"""What real adapters do differently from rxe and siw."""

import pytest

from lab import disks, wait_until
from lab.adapters import Adapter
from support import blockio
from support.blockio import KIB
from support.configs import HNS, IRDMA, MLX5
from support.mainline import load_server
from support.paths import reconnects, transport_totals
from support.refusals import assert_refused
from support.traffic import verified_io

ERDMA = "erdma"


def holding(guest, verb):
    return Adapter(guest).setting("held", verb, afterwards="none")


@pytest.mark.parallel
@pytest.mark.runs_on(MLX5, IRDMA, full=[HNS])
def test_failover_does_not_wait_for_registrations_to_be_freed(lab, disk, seed):
    link = lab.links[0]
    path = disk.session.path(link)
    disk.session.write("mp_policy", "round-robin")
    io = verified_io(lab.client, disk.device, seed, sizes=[128 * KIB])
    with holding(lab.client, "dereg_mr"):
        link.silence()
        wait_until(lambda: path.rdma().failed_over, "requests to move", timeout=20)
        io.advance()
    link.heal()
    path.wait_connected()
    io.finish()


@pytest.mark.runs_on(IRDMA, full=[MLX5])
def test_all_queue_pairs_of_a_link_are_disconnected_before_the_first_is_destroyed(lab, client,
                                                                                  export):
    disk = client.map("disk", lab.links, poll_queues=2)
    disk.session.wait_connected()
    adapter, ends, connections = Adapter(lab.client), 2, 3
    before = adapter.disconnects
    with holding(lab.client, "destroy_qp"):
        lab.links[0].silence()
        wait_until(lambda: adapter.disconnects - before == ends * connections,
                   "every queue pair to be disconnected", timeout=20)


@pytest.mark.runs_on(MLX5)
@pytest.mark.parametrize("protocol", ["native", "rtrs"])
def test_a_request_that_cannot_be_registered_fails_alone(lab, rtrs_server, client, backing, rng,
                                                         protocol):
    rtrs_server.export("disk", backing, rtrs=True)
    disk = client.map("disk", lab.links, protocol=protocol)
    disk.session.wait_connected()
    before = reconnects(disk.session)
    with Adapter(lab.client).setting("gaps", "1"), blockio.io_error():
        blockio.write(lab.client, disk.device, 0, bytes(64 * KIB))
    assert "cannot register its memory" in lab.client.kernel_log()
    totals = transport_totals(disk.session)
    assert (totals["registration_failures"], totals["mapping_failures"]) == (1, 0)
    blockio.assert_works(disk, rng)
    assert reconnects(disk.session) == before


@pytest.mark.long
@pytest.mark.runs_on(MLX5)
def test_the_adapter_does_not_give_up_before_the_paths_timeout(lab, disk):
    path = disk.session.path(lab.links[0])
    disk.session.write("path_timeout_ms", 8000)
    path.reconnect()
    path.wait_connected()
    lab.links[0].silence()
    wait_until(lambda: "failed: " in lab.client.kernel_log(), "the path to fail", interval=0.5)
    assert "failed: the peer was silent for 8000 ms" in lab.client.kernel_log()


@pytest.mark.runs_on(HNS)
def test_an_rtrs_server_on_hns_says_what_it_needs(lab, client, backing):
    load_server(lab).export("disk", backing, rtrs=True)
    line = assert_refused(client, "map_device",
                          f"session=lab path={lab.links[0].path} export=disk protocol=rtrs",
                          "EPROTONOSUPPORT", speaker="ibnbd_client")
    assert "always_invalidate=N" in line
    assert "load ibtrs_server with always_invalidate=N" in lab.server.kernel_log()


@pytest.mark.runs_on(HNS)
def test_rtrs_works_on_hns_without_invalidation(lab, connect, backing, seed):
    verified_io(lab.client, connect("ibtrs-to-ibtrs", "N", backing).device, seed).finish()


@pytest.mark.runs_on(ERDMA)
def test_a_device_without_ipv6_works_when_it_arrives_after_the_listener(lab, request, client, rng):
    for end in (end for link in lab.links for end in link.ends):
        end.delete_rdma_device()
    request.getfixturevalue("export")
    for end in lab.links[0].ends:
        end.add_rdma_device()
    blockio.assert_works(client.map("disk", lab.links[:1]), rng)


@pytest.mark.runs_on(ERDMA)
def test_a_device_without_ipv6_does_not_take_it_from_the_others(lab, request, rng):
    lacking, other = lab.links
    with Adapter(lab.server).setting("bypass", "1"):
        other.server.delete_rdma_device()
        other.server.add_rdma_device()
    lab.server.defer(f"rdma link delete {other.server.rdma_device}")
    request.getfixturevalue("server").export("disk", disks.ram_disk(lab.server))
    blockio.assert_works(request.getfixturevalue("client").map("disk", [other.path6]), rng)
    assert f"cannot listen on {lacking.server.ipv6} port 1234" in lab.server.kernel_log()
