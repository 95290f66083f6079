# SPDX-License-Identifier: GPL-2.0
"""A write takes effect at most once, and never after a later one."""

import pytest

from lab import disks, wait_until
from support import blockio
from support.blockio import KIB
from support.configs import both_drivers, fault
from support.paths import disconnect_all, reconnect_all, transport_totals
from support.special_disks import TwoSpeedDisk, stallable

pytestmark = [pytest.mark.parallel, pytest.mark.adapters, pytest.mark.tcp]

INLINE_AND_REGISTERED = pytest.mark.parametrize(
    "size", [4 * KIB, pytest.param(64 * KIB, marks=pytest.mark.long)])


@pytest.fixture
def slow(lab):
    """Holds a write for longer than it takes to give up its path."""
    return TwoSpeedDisk(lab.server, 10000 if lab.config.debug else 4000)


def link_with_the_request(lab, disk):
    link, = (link for link in lab.links if disk.session.path(link).rdma().in_flight)
    return link


@both_drivers
@INLINE_AND_REGISTERED
def test_a_write_held_in_the_disk_while_its_path_dies_runs_once(lab, attach, slow, rng, size):
    disk = attach(slow.device)
    held = blockio.start_write(lab.client, disk.device, slow.SLOW, rng.randbytes(size))
    slow.wait_holding()
    link = link_with_the_request(lab, disk)
    link.silence()
    held.wait()
    assert disk.session.path(link).rdma().failed_over == 1

    later = rng.randbytes(size)
    blockio.write(lab.client, disk.device, slow.FAST, later)
    slow.wait_idle()
    assert slow.bytes_written == 2 * size
    blockio.assert_holds(lab.server, slow.below, 0, later)


@fault
def test_a_write_whose_reply_was_lost_is_not_run_again(lab, server, attach, rng):
    held = stallable(lab.server)
    disk = attach(held.device)
    disk.session.write("path_timeout_ms", 600000)
    held.suspend()
    write = blockio.start_write(lab.client, disk.device, 0, rng.randbytes(4 * KIB))
    wait_until(lambda: any(path.rdma().in_flight for path in server.sessions()[0].paths()),
               "the write to reach the server")
    link = link_with_the_request(lab, disk)
    link.server.silence()
    held.resume()
    wait_until(lambda: disks.sectors_written(lab.server, held.device), "the write to run")
    assert write.running

    disk.session.path(link).disconnect()
    write.wait()
    assert 512 * disks.sectors_written(lab.server, held.device) == 4 * KIB
    other, = (other for other in lab.links if other is not link)
    assert server.sessions()[0].path(other).transport()["duplicates"] == 1


@fault
def test_a_write_held_in_the_network_does_not_land_after_a_later_one(lab, disk, backing, rng):
    held_up, other = lab.links
    disk.session.write("path_timeout_ms", 600000)  # or the server would close the path first
    disk.session.path(other).disconnect()
    held_up.client.shape("delay 6s")
    early = blockio.start_write(lab.client, disk.device, 0, rng.randbytes(4 * KIB))
    wait_until(lambda: disk.session.path(held_up).rdma().in_flight, "the write to leave")

    disk.session.path(other).reconnect()
    disk.session.path(other).wait_connected()
    disk.session.path(held_up).disconnect()
    early.wait()
    later = rng.randbytes(4 * KIB)
    blockio.write(lab.client, disk.device, 0, later)

    held_up.client.shape("delay 0s")
    wait_until(lambda: not held_up.client.netem_counter("qlen"), "the old packets to arrive")
    blockio.assert_holds(lab.client, disk.device, 0, later)
    blockio.assert_holds(lab.server, backing, 0, later)
    assert transport_totals(disk.session)["protocol_errors"] == 0


@fault
@INLINE_AND_REGISTERED
def test_an_abandoned_write_does_not_land_after_a_later_one(lab, attach, slow, rng, size):
    disk = attach(slow.device)
    disk.write("no_path_timeout_s", 0)
    abandoned = blockio.start_write(lab.client, disk.device, slow.SLOW, rng.randbytes(size))
    slow.wait_holding()
    disconnect_all(disk.session)
    assert "Input/output error" in abandoned.wait(check=False).stderr
    assert slow.holding

    disk.write("no_path_timeout_s", 600)
    reconnect_all(disk.session)
    disk.wait_state("running")
    later = rng.randbytes(size)
    blockio.write(lab.client, disk.device, slow.FAST, later)
    slow.wait_idle()
    blockio.assert_holds(lab.server, slow.below, 0, later)


@fault
def test_a_new_writer_waits_for_the_writes_of_the_one_it_replaces(lab, server, client, attach,
                                                                  slow, rng):
    old = attach(slow.device)
    blockio.start_write(lab.client, old.device, slow.SLOW, rng.randbytes(4 * KIB))
    slow.wait_holding()
    disconnect_all(old.session)
    wait_until(lambda: server.sessions()[0].read("state") == "disconnected", "the server to notice")
    assert slow.holding

    new, later = client.map("disk", lab.links, session="other"), rng.randbytes(4 * KIB)
    blockio.write(lab.client, new.device, slow.FAST, later)
    slow.wait_idle()
    blockio.assert_holds(lab.server, slow.below, 0, later)
