# SPDX-License-Identifier: GPL-2.0
"""Links fail under verified I/O and ordered messages, and neither notices."""

import time

import pytest

from lab import wait_until
from support import special_disks
from support.blockio import KIB
from support.configs import both_drivers, each_kernel_in_full, everywhere, fault, two_guests
from support.paths import (allow_for_slowness, busiest_link, reconnects, transport_totals,
                           wait_live_paths)
from support.traffic import verified_io

pytestmark = [pytest.mark.parallel, pytest.mark.adapters, pytest.mark.tcp]


@everywhere
def test_io_fails_over_when_a_busy_link_goes_silent(lab, disk, traffic):
    for link in lab.links:
        path = disk.session.path(link)
        traffic.wait_carried_by(link)
        link.silence()
        traffic.wait_down(link)
        traffic.advance()
        assert path.rdma().failed_over > 0
        assert path.rdma().in_flight == 0
        assert ": " in path.read("detail")
        link.heal()
        traffic.wait_connected()
    traffic.finish()


@fault
@pytest.mark.parametrize("policy", ["min-latency", "min-inflight"])
def test_io_at_depth_1_fails_over(lab, disk, seed, policy):
    disk.session.write("mp_policy", policy)
    io = verified_io(lab.client, disk.device, seed, depth=1, sizes=[4 * KIB])
    link = busiest_link(disk.session, lab.links)
    link.silence()
    disk.session.path(link).wait_disconnected()
    io.advance()
    link.heal()
    disk.session.wait_connected()
    io.finish()


@fault
def test_both_ends_notice_that_an_idle_link_is_silent(lab, server, disk, seed):
    link = lab.links[0]
    path = disk.session.path(link)
    before = path.transport()["frames_received"]
    wait_until(lambda: path.transport()["frames_received"] >= before + 2, "heartbeats")
    link.silence()
    path.wait_disconnected()
    wait_live_paths(server, 1)
    verified_io(lab.client, disk.device, seed).finish()
    link.heal()
    path.wait_connected()


@fault
@pytest.mark.long
def test_io_fails_over_when_one_direction_goes_silent(lab, traffic):
    link = lab.links[0]
    for end in link.ends:
        traffic.wait_carried_by(link)
        end.silence()
        traffic.wait_down(link)
        traffic.advance()
        end.heal()
        traffic.wait_connected()
    traffic.finish()


@two_guests
@pytest.mark.long
def test_io_fails_over_when_a_cable_is_pulled(lab, traffic):
    link = lab.links[0]
    traffic.wait_carried_by(link)
    link.drop_carrier()
    traffic.wait_down(link)
    traffic.advance()
    link.heal()
    if lab.config.driver == "rxe":  # its management queue pair dies of a send with no carrier
        for end in link.ends:
            end.delete_rdma_device()
            end.add_rdma_device()
    traffic.finish()


@fault
@pytest.mark.long
def test_a_link_may_flap_even_while_its_path_connects(lab, traffic, rng):
    link = lab.links[0]
    traffic.wait_carried_by(link)
    for flap in range(6):
        if flap % 2:
            link.delay(40)  # stretches the handshake, so that the cut falls inside it
            for path in traffic.paths(link):
                path.reconnect()
        link.silence()
        time.sleep(rng.uniform(0, 1.5))
        link.heal()
        time.sleep(rng.uniform(0, 0.3))
    traffic.finish()


@fault
@pytest.mark.long
def test_io_survives_1_percent_packet_loss(lab, traffic):
    for link in lab.links:
        link.lose(1)

    def enough_was_lost():
        traffic.advance()
        return sum(end.drops for link in lab.links for end in link.ends) >= 20

    wait_until(enough_was_lost, "packets to be lost", timeout=lab.client.timeout)
    for link in lab.links:
        link.heal()
    traffic.finish()


@each_kernel_in_full
@pytest.mark.long
def test_small_io_survives_packets_that_come_late_or_twice(lab, disk, seed):
    """A frame's credit then returns before its completion, and its buffer must not be misjudged."""
    io = verified_io(lab.client, disk.device, seed, depth=24, sizes=[512, 4 * KIB, 8 * KIB])
    for link in lab.links:
        link.shape("delay 4ms 3ms duplicate 2%")
    for _ in range(6):  # in steps, because rxe is slow to recover from each late packet
        io.advance()
    for link in lab.links:
        link.heal()
    io.finish()
    assert transport_totals(disk.session)["protocol_errors"] == 0


@fault
@pytest.mark.long
def test_io_waits_out_30_seconds_of_silence_on_every_link(lab, disk, traffic):
    for link in lab.links:
        traffic.wait_carried_by(link)
    for link in lab.links:
        link.silence()
    time.sleep(30)
    assert (disk.session.state, disk.state) == ("disconnected", "waiting")
    traffic.assert_running()
    for link in lab.links:
        link.heal()
    traffic.finish()
    assert disk.state == "running"


@fault
def test_io_fails_past_the_no_path_timeout_and_works_again_later(lab, disk, seed):
    disk.write("no_path_timeout_s", 1)
    disk.session.write("path_timeout_ms", 500)  # the last path gets ten times as long
    io = verified_io(lab.client, disk.device, seed)
    for link in lab.links:
        link.silence()
    assert "Input/output error" in io.failure()
    assert disk.state == "unreachable"

    disk.session.write("path_timeout_ms", 1000)
    lab.links[1].heal()
    disk.wait_state("running")
    verified_io(lab.client, disk.device, seed + 1).finish()


@each_kernel_in_full
@pytest.mark.long
def test_a_disk_that_stalls_for_20_seconds_causes_no_reconnect(lab, attach, seed):
    stallable = special_disks.stallable(lab.server)
    disk = attach(stallable.device)
    allow_for_slowness(lab, disk.session)
    io = verified_io(lab.client, disk.device, seed)
    before = reconnects(disk.session)
    stallable.suspend()
    time.sleep(20)
    assert sum(path.rdma().in_flight for path in disk.session.paths()) > 0
    stallable.resume()
    io.finish()
    assert reconnects(disk.session) == before
    assert sum(path.rdma().failed_over for path in disk.session.paths()) <= 8


@each_kernel_in_full
@pytest.mark.long
def test_a_saturated_slow_link_causes_no_reconnect(lab, disk, seed):
    disk.session.write("mp_policy", "round-robin")
    before = reconnects(disk.session)
    for link in lab.links:
        link.limit_rate(10)
    io = verified_io(lab.client, disk.device, seed, depth=16, sizes=[64 * KIB])
    for link in lab.links:
        wait_until(lambda: any(end.netem_counter("qlen") for end in link.ends), "a backlog")
    io.finish()
    assert reconnects(disk.session) == before


@both_drivers
@pytest.mark.parametrize("side", ["client", "server"])
@pytest.mark.needs_rdma
def test_a_path_returns_by_itself_with_its_rdma_device(lab, traffic, side):
    link = lab.links[0]
    traffic.wait_carried_by(link)
    getattr(link, side).delete_rdma_device()
    traffic.wait_down(link)
    traffic.advance()
    getattr(link, side).add_rdma_device()
    traffic.finish()


@fault
@pytest.mark.long
@pytest.mark.needs_rdma
def test_deleting_an_rdma_device_does_not_wait_for_a_dead_peer(lab, traffic):
    link = lab.links[0]
    for session in traffic.sessions:
        session.write("path_timeout_ms", 600000)  # so that only the deletion can end the path
    traffic.wait_carried_by(link)
    link.silence()
    for end in link.ends:
        end.delete_rdma_device()
    traffic.advance()
    link.heal()
    for end in link.ends:
        end.add_rdma_device()
    traffic.finish()
