# SPDX-License-Identifier: GPL-2.0
"""Polled queues, driven by io_uring's IOPOLL."""

import signal

import pytest

from lab import fio, wait_until
from support import special_disks
from support.configs import each_kernel_in_full, fault
from support.events import Trace
from support.paths import busiest_link, open_connections, reconnects
from support.refusals import assert_refused

POLLED = {"ioengine": "io_uring", "hipri": True, "rw": "randwrite", "bsrange": "512-32k",
          "iodepth": 8, "size": "1m", **fio.VERIFY}
FOR_EVER = {"time_based": True, "runtime": "1h", "verify_backlog": 16}


@pytest.fixture
def map_polled(lab, server, client):
    def map_polled(backing, poll_queues=2):
        server.export("disk", backing)
        disk = client.map("disk", lab.links, poll_queues=poll_queues)
        disk.session.wait_connected()
        return disk

    return map_polled


def in_flight(disk):
    return sum(path.rdma().in_flight for path in disk.session.paths())


def advance(disk):
    def carried():
        return sum(path.rdma().requests for path in disk.session.paths())

    goal = carried() + 64
    wait_until(lambda: carried() >= goal, "polled I/O to advance", timeout=disk.guest.timeout)


@each_kernel_in_full
def test_polled_io_completes_in_the_task_that_polls(lab, map_polled, backing):
    disk = map_polled(backing)
    assert disk.queue.read("io_poll") == "1"
    assert open_connections(lab.links[0].client) == 1 + 2

    trace = Trace(lab.client, "ibtrs_client/ibtrs_clt_complete")
    report = fio.run(lab.client, disk.device, **POLLED)
    # The third flag is a dot unless an interrupt is being served, as by the heartbeat's poll.
    in_task = [line for line in trace.lines("ibtrs_clt_complete") if line.split("] ")[1][2] == "."]
    assert len(in_task) > (report.reads + report.writes) / 2 > 0


@fault
@pytest.mark.long
def test_polled_io_fails_over(lab, map_polled, backing):
    disk = map_polled(backing)
    disk.session.write("mp_policy", "round-robin")
    load = fio.Fio(lab.client, disk.device, **POLLED, **FOR_EVER)
    link = busiest_link(disk.session, lab.links)
    link.silence()
    disk.session.path(link).wait_disconnected()
    advance(disk)
    assert disk.session.path(link).rdma().failed_over > 0
    link.heal()
    disk.session.wait_connected()
    advance(disk)
    assert load.stop().reads > 0


@fault
@pytest.mark.long
def test_a_task_that_stops_polling_costs_no_path(lab, map_polled):
    stallable = special_disks.stallable(lab.server)
    disk = map_polled(stallable.device)
    load = fio.Fio(lab.client, disk.device, **POLLED, **FOR_EVER)
    advance(disk)
    before = reconnects(disk.session)
    stallable.suspend()
    wait_until(lambda: in_flight(disk), "I/O to wait in the disk")
    load.job.signal(signal.SIGSTOP)

    path = disk.session.paths()[0]
    two_timeouts_on = path.transport()["frames_received"] + 40
    wait_until(lambda: path.transport()["frames_received"] >= two_timeouts_on, "heartbeats")
    stallable.resume()
    wait_until(lambda: not in_flight(disk), "the heartbeat to complete the I/O")
    assert reconnects(disk.session) == before
    load.job.signal(signal.SIGCONT)
    advance(disk)
    load.stop()


@fault
@pytest.mark.long
def test_a_forced_unmap_ends_polled_io(lab, map_polled):
    stallable = special_disks.stallable(lab.server)
    disk = map_polled(stallable.device)
    load = fio.Fio(lab.client, disk.device, **POLLED, **FOR_EVER)
    advance(disk)
    stallable.suspend()
    wait_until(lambda: in_flight(disk), "I/O to wait in the disk")
    disk.unmap(force=True)
    assert load.wait(check=False).error


@pytest.mark.long
def test_a_server_that_grants_one_connection_leaves_the_disk_unpolled(lab, backing, request):
    lab.server.modprobe("ibtrs_server", connections_per_path=1)
    disk = request.getfixturevalue("map_polled")(backing)
    assert (disk.session.read("poll_queues"), disk.queue.read("io_poll")) == ("2", "0")
    fio.run(lab.client, disk.device, **{**POLLED, "hipri": 0})


def test_a_session_keeps_the_poll_queues_that_it_was_opened_with(server, client, map_polled,
                                                                 backing):
    map_polled(backing)
    server.export("second", backing, access="ro")
    assert_refused(client, "map_device", "session=lab export=second access=ro poll_queues=1",
                   "EINVAL", "ibnbd_client")
    assert client.map("second", access="ro").queue.read("io_poll") == "1"
