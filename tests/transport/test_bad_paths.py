# SPDX-License-Identifier: GPL-2.0
"""A path that half works costs one stall, and is then left alone while a better one works."""

import pytest

from lab import fio, wait_until
from lab.qemu import MTU
from support import blockio
from support.configs import fault
from support.refusals import assert_refused
from support.symptoms import complaints, log_lines
from support.traffic import verified_io

pytestmark = pytest.mark.long

# siw runs over TCP, which finds a smaller segment by itself.
over_roce = pytest.mark.runs_on("6.12-rxe", full=["6.1-rxe", "newest-rxe", "debug"])


def narrow(link, mtu=1500):
    """Only at the receiver, so that the sender learns nothing."""
    command = f"ip link set {link.server.interface} mtu"
    link.server.guest.run(f"{command} {mtu}")
    link.server.guest.defer(f"{command} {MTU}")
    return lambda: link.server.guest.run(f"{command} {MTU}")


def assert_unused(path, io):
    before = path.rdma().requests
    io.advance(200)
    assert path.rdma().requests == before


@over_roce
def test_a_path_that_drops_large_frames_gets_no_io_until_they_pass(lab, disk, symptoms, seed):
    link, session = lab.links[1], disk.session
    session.write("mp_policy", "round-robin")
    path, io = session.path(link), verified_io(lab.client, disk.device, seed)
    widen = narrow(link)
    symptoms.of_path("mtu", "check the MTU", session, link)
    assert [line for line in complaints(lab.client) if link.server.ipv4 in line and "150" in line]

    failed = path.reconnects().failed
    wait_until(lambda: path.reconnects().failed > failed, "another attempt")
    assert_unused(path, io)
    assert path.reconnects().succeeded == 0
    widen()
    path.wait_connected()
    io.finish()


@over_roce
def test_a_map_over_a_narrow_path_alone_says_why(lab, client, export):
    narrow(lab.links[0])
    assert "check the MTU" in assert_refused(
        client, "map_device", f"session=lab export=disk path={lab.links[0].path}", "EMSGSIZE",
        "ibnbd_client")


@over_roce
def test_data_that_stands_still_fails_its_path_although_heartbeats_pass(lab, disk):
    """The server's READ requests are small and pass. Only their answers are lost."""
    disk.session.write("mp_policy", "round-robin")
    narrow(lab.links[1])
    fio.run(lab.client, disk.device, rw="write", bs="128k", size="512k")
    assert not disk.session.path(lab.links[1]).connected
    stood_ms = [int(line.split(" for ")[1].split()[0])
                for line in log_lines(lab.client, "data made no progress for")]
    assert stood_ms and max(stood_ms) < 2 * int(disk.session.read("path_timeout_ms"))


@fault
def test_a_path_that_flaps_is_used_only_when_it_is_the_last(lab, disk, symptoms, seed):
    good, bad = lab.links
    session = disk.session
    session.write("mp_policy", "round-robin")
    path, io = session.path(bad), verified_io(lab.client, disk.device, seed)
    stalled = []
    for _ in range(3):
        bad.silence()
        path.wait_disconnected()
        bad.heal()
        path.wait_connected()
        stalled.append(path.rdma().failed_over)
    assert stalled[0] and stalled[2] == stalled[1]
    symptoms.of_path("flapping", "keeps failing", session, bad)
    assert_unused(path, io)

    good.silence()
    session.path(good).wait_disconnected()
    io.finish()
    assert disk.state == "running"


@over_roce
def test_the_default_policy_shuns_a_path_that_loses_packets(lab, disk, seed, rng):
    good, bad = lab.links
    good.delay(4)  # by its delay alone, the other would be the better
    path, io = disk.session.path(bad), verified_io(lab.client, disk.device, seed)
    bad.lose(3)
    wait_until(lambda: path.read("standby").startswith(("lossy", "flapping")), "the standby")
    assert_unused(path, io)
    io.finish()
    blockio.assert_works(disk, rng)
