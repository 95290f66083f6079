# SPDX-License-Identifier: GPL-2.0
"""I/O leaves a silent path long before its timeout, and a path that is only slow is left alone."""

import os
import signal
import time

import pytest

from lab import wait_until
from support.blockio import KIB
from support.configs import each_kernel_in_full, fault, two_guests
from support.paths import (LONG_TIMEOUT_MS, live_paths, put_off_repeats, reconnects,
                           transport_totals, wait_used)
from support.traffic import verified_io

pytestmark = [pytest.mark.parallel, pytest.mark.tcp]

SMALL = [512, 4 * KIB, 8 * KIB]


@pytest.fixture
def session(disk):
    disk.session.write("mp_policy", "round-robin")
    return disk.session


@fault
@pytest.mark.parametrize("end", [pytest.param("client", marks=pytest.mark.long), "server"])
def test_small_io_moves_while_its_path_stays_up(lab, server, disk, session, seed, end):
    """Whatever the silent end has sent, requests or replies, arrives late once it heals."""
    session.write("path_timeout_ms", LONG_TIMEOUT_MS)
    link = lab.links[0]
    path, io = session.path(link), verified_io(lab.client, disk.device, seed, sizes=SMALL[:2])
    wait_used(path)
    getattr(link, end).silence()
    io.advance(200)
    assert path.connected and live_paths(server) == 2
    assert path.rdma().failed_over > 0 and path.transport()["suspicions"] > 0

    link.heal()
    wait_used(path)
    io.finish()
    assert transport_totals(session)["protocol_errors"] == 0


@fault
def test_large_io_ends_its_silent_path_early(lab, disk, session, seed):
    put_off_repeats(session)
    link = lab.links[0]
    path, io = session.path(link), verified_io(lab.client, disk.device, seed, sizes=[32 * KIB])
    wait_used(path)
    link.silence()
    # No sooner, or a slow guest's false alarms would double the time that the path is given.
    session.write("path_timeout_ms", 4000)
    path.wait_disconnected()
    assert "while another path was heard" in path.read("detail")
    link.heal()
    io.finish()


@pytest.mark.long
@pytest.mark.needs_rdma
def test_a_silent_path_stays_up_while_its_frames_are_acknowledged(lab, attach, backing, seed):
    link = lab.links[0]
    shape_frames = link.server.spare_acknowledgments()
    disk = attach(backing)
    disk.session.write("mp_policy", "round-robin")
    put_off_repeats(disk.session)
    disk.session.write("path_timeout_ms", 4000)
    path, before = disk.session.path(link), reconnects(disk.session)
    io = verified_io(lab.client, disk.device, seed, sizes=[32 * KIB])
    wait_used(path)
    shape_frames("delay 2s")
    wait_until(lambda: path.transport()["suspicions"], "an alarm")
    io.advance()
    shape_frames("delay 0s")
    io.finish()
    assert reconnects(disk.session) == before


def test_heartbeats_over_a_long_round_trip_leave_room_for_io(lab, client, export, seed):
    link = lab.links[0]
    disk = client.map(export.name, [link])
    put_off_repeats(disk.session)
    disk.session.write("heartbeat_ms", 50)
    io = verified_io(lab.client, disk.device, seed, depth=1, sizes=[512])
    link.shape("delay 250ms")
    io.advance()
    link.heal()
    io.finish()


@two_guests
@pytest.mark.long
@pytest.mark.parametrize("host", ["client", "server"])
def test_a_host_that_pauses_causes_no_reconnect_and_no_storm(lab, disk, session, seed, host):
    depth, pauses = 8, 6
    usual_timeout_ms = session.read("path_timeout_ms")
    put_off_repeats(session)
    session.write("path_timeout_ms", usual_timeout_ms)
    before, io = reconnects(session), verified_io(lab.client, disk.device, seed, depth)
    pid = getattr(lab, host).qemu.pid
    for _ in range(pauses):
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.5)
        os.kill(pid, signal.SIGCONT)
        io.advance()
    io.finish()
    assert reconnects(session) == before
    assert sum(path.rdma().failed_over for path in session.paths()) < depth * pauses / 2


@each_kernel_in_full
@pytest.mark.long
@pytest.mark.parametrize("sizes", [SMALL, [64 * KIB]], ids=["small", "large"])
def test_one_saturated_link_causes_no_reconnect_and_no_storm(lab, disk, session, seed, sizes):
    depth, link = 16, lab.links[0]
    if lab.config.driver == "siw" and sizes != SMALL:
        # iWARP shows no acknowledgments, so a quarter of this must cover the 0.84 s of backlog.
        session.write("path_timeout_ms", 4000)
    before = reconnects(session)
    link.limit_rate(10)
    io = verified_io(lab.client, disk.device, seed, depth, sizes)
    wait_until(lambda: any(end.netem_counter("qlen") for end in link.ends), "a backlog")
    io.advance(500)
    io.finish()
    assert reconnects(session) == before
    assert session.path(link).rdma().failed_over < io.done / 10
