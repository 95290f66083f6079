# SPDX-License-Identifier: GPL-2.0
"""Module parameters are checked at load, and take effect."""

import pytest

from lab import disks, ibnbd, wait_until
from support import blockio
from support.blockio import KIB
from support.configs import both_drivers
from support.paths import open_connections, transport_totals
from support.refusals import errno_of
from support.traffic import verified_io

PARAMETERS = {
    "ibtrs_core": ["recv_ring", "send_ring", "inline_size", "unsignalled_count",
                   "unsignalled_bytes", "retry_count"],
    "ibtrs_client": ["queue_depth", "connections_per_path", "idle_s", "small_mr_pool",
                     "large_mr_pool"],
    "ibtrs_server": ["queue_depth", "max_sessions", "pool_limit_mb", "lease_s", "rtrs_queue_depth",
                     "always_invalidate"],
    "ibnbd_server": ["port"]}
TOO_LARGE = (1 << 32) - 1
SCARCE = {"ibtrs_core": {"recv_ring": 8, "send_ring": 16, "unsignalled_count": 1},
          "ibtrs_client": {"small_mr_pool": 2, "large_mr_pool": 1},
          "ibtrs_server": {"pool_limit_mb": 1}}


@pytest.fixture
def map_with(lab, backing):
    """Loads modules with these parameters, and maps a disk over the first link."""
    def map_with(parameters, device=backing, **options):
        for module in PARAMETERS:
            lab.client.modprobe(module, **parameters.get(module, {}))
        lab.client.modprobe("ibnbd_client")
        ibnbd.Server(lab.server).export("disk", device)
        return ibnbd.Client(lab.client).map("disk", lab.links[:1], **options)

    return map_with


def test_a_value_out_of_range_stops_the_load_and_none_changes_later(lab):
    for module, names in PARAMETERS.items():
        for name in names:
            assert lab.client.attempt(f"modprobe {module} {name}={TOO_LARGE}").status, name
        lab.client.modprobe(module)
        modes = lab.client.run(f"cd /sys/module/{module}/parameters; stat -c %a {' '.join(names)}")
        assert set(modes.split()) == {"444"}


@pytest.mark.parametrize("client_depth, server_depth", [(16, 32), (32, 16)])
def test_the_smaller_queue_depth_wins(map_with, client_depth, server_depth):
    disk = map_with({"ibtrs_client": {"queue_depth": client_depth},
                     "ibtrs_server": {"queue_depth": server_depth}})
    assert disk.session.read("queue_depth") == "16"


@pytest.mark.parametrize("parameters, connections", [({}, 2), ({"connections_per_path": 1}, 1)],
                         ids=["default", "capped"])
def test_a_path_has_a_connection_for_each_cpu_up_to_a_cap(lab, map_with, parameters, connections):
    disk = map_with({"ibtrs_client": {"idle_s": 0, **parameters}})
    assert open_connections(lab.links[0].client) == connections
    for cpu in (0, 1):
        blockio.write(lab.client, disk.device, 0, bytes(512), cpu=cpu)


def test_the_server_listens_on_the_port_it_is_given(map_with, rng):
    disk = map_with({"ibnbd_server": {"port": 4321}}, port=4321)
    assert disk.session.read("port") == "4321"
    blockio.assert_works(disk, rng)


def test_the_session_limit_turns_a_further_client_away(lab, map_with):
    disk = map_with({"ibtrs_server": {"max_sessions": 1}})
    client = ibnbd.Client(lab.client)
    further = f"session=other path={lab.links[0].path} export=disk"
    assert errno_of(client, "map_device", further) == "EUSERS"
    disk.unmap()
    wait_until(lambda: not ibnbd.Server(lab.server).sessions(), "the first session to close")
    client.write("map_device", further)


def test_inline_size_decides_what_is_registered(lab, map_with):
    disk = map_with({"ibtrs_core": {"inline_size": 8 * KIB}})

    def registered(size):
        disk.session.paths()[0].write("stats/transport", 1)
        blockio.repeat(lab.client, disk.device, "write", 1, size)
        totals = transport_totals(disk.session)
        return totals["small_mr_used"] + totals["large_mr_used"]

    assert (registered(8 * KIB), registered(8 * KIB + 512)) == (0, 1)


@both_drivers
def test_io_waits_for_scarce_rings_and_pools_without_failing(lab, map_with, seed):
    below = disks.ram_disk(lab.server)
    delayed = disks.device_mapper(lab.server,
                                  f"0 {disks.sectors(lab.server, below)} delay {below} 0 5")
    disk = map_with(SCARCE, delayed.device)
    verified_io(lab.client, disk.device, seed, depth=24,
                sizes=[512, 4 * KIB, 4 * KIB, 32 * KIB, 32 * KIB, 256 * KIB]).finish()
    totals = transport_totals(disk.session)
    assert totals["small_mr_depleted"] + totals["large_mr_depleted"] > 0
    assert totals["protocol_errors"] == 0
