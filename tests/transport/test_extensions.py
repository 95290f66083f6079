# SPDX-License-Identifier: GPL-2.0
"""A path has a connection for each CPU only while that is of use."""

import pytest

from lab import ibnbd, wait_until
from support import blockio
from support.configs import fault
from support.paths import allow_for_slowness, open_connections, reconnects, wait_live_paths
from support.symptoms import complaints, log_lines
from support.traffic import load_second_queue, verified_io

pytestmark = [pytest.mark.parallel, pytest.mark.adapters, pytest.mark.tcp]


@pytest.fixture(autouse=True)
def short_idle_time(lab):
    lab.client.modprobe("ibtrs_client", idle_s=2)


def wait_connections(path, count):
    wait_until(lambda: int(path.read("connections")) == count,
               f"{path.name} to have {count} connections", timeout=path.guest.timeout)


@fault
def test_connections_come_with_load_and_go_after_it(lab, disk, seed):
    link = lab.links[0]
    disk.session.write("mp_policy", "round-robin")
    allow_for_slowness(lab, disk.session)
    path, before = disk.session.path(link), reconnects(disk.session)
    io = verified_io(lab.client, disk.device, seed, depth=2, pause_s=0.2)
    for _ in range(2):
        wait_connections(path, 1)
        wait_until(lambda: list(map(open_connections, link.ends)) == [1, 1], "one connection")
        load = load_second_queue(disk)
        wait_connections(path, 2)
        io.advance()
        load.stop()
    io.finish()
    assert reconnects(disk.session) == before
    assert path.transport()["extension_failures"] == 0


@fault
@pytest.mark.long
def test_an_extended_path_fails_over_and_returns(lab, server, disk, seed):
    link = lab.links[0]
    disk.session.write("mp_policy", "round-robin")
    path, load = disk.session.path(link), load_second_queue(disk)
    io = verified_io(lab.client, disk.device, seed)
    wait_connections(path, 2)
    link.silence()
    path.wait_disconnected()
    wait_live_paths(server, 1)
    io.advance()
    link.heal()
    wait_connections(path, 2)
    load.stop()
    io.finish()


@pytest.mark.long
def test_a_path_goes_on_with_one_connection_if_the_server_has_no_room(lab, client, backing, rng):
    lab.server.modprobe("ibtrs_server", address_limit_mb=3)
    server = ibnbd.Server(lab.server)
    server.load()
    server.export("disk", backing)
    disk = client.map("disk", lab.links[:1])
    path, = disk.session.paths()
    load = load_second_queue(disk)
    wait_until(lambda: path.transport()["extension_failures"], "the server to refuse")
    assert "address_limit_mb" in log_lines(lab.client, "goes on with one")[-1]
    assert [line for line in complaints(lab.client) if "connection for each CPU" in line]
    load.stop()
    assert (path.read("connections"), path.reconnects()) == ("1", (0, 0))
    blockio.assert_works(disk, rng)
