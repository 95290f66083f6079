# SPDX-License-Identifier: GPL-2.0
"""Any allocation may fail during export, connect and map. kmemleak runs when the guest retires."""

from contextlib import suppress

import pytest

from lab import wait_until
from support import allocations, blockio
from support.allocations import PLENTY, SlabFailure, spread
from support.paths import wait_live_paths
from support.traffic import verified_io

pytestmark = pytest.mark.runs_on("debug")


def settle(server, client):
    """A map either worked wholly, and is undone here, or left nothing behind."""
    for disk in client.disks():
        disk.session.wait_connected()
        disk.unmap()
    wait_until(lambda: not (client.sessions() or client.children("devices")), "the session to end")
    wait_live_paths(server, 0)


def test_a_map_survives_the_failure_of_its_callers_allocations(lab, server, client, export, rng,
                                                               full):
    def map_failing(nth):
        _, reached = lab.client.write_short_of_memory(
            f"{client.folder}/map_device", f"session=lab path={lab.links[0].path} export=disk", nth)
        settle(server, client)
        return reached

    allocations.allow_failures(lab.client)
    total = map_failing(PLENTY)
    # The first few are the modules' own. Later ones are mostly the block layer's.
    for nth in [*range(1, 20 if full else 1), *spread(rng, total, 20 if full else 4)]:
        print(f"failing allocation {nth} of {total}")
        map_failing(nth)
    blockio.assert_works(client.map("disk", lab.links), rng)


@pytest.mark.long
def test_an_export_survives_the_failure_of_any_allocation(lab, server, backing):
    def export_failing(nth):
        error, reached = lab.server.write_short_of_memory(
            f"{server.folder}/add_export", f"name=disk device={backing} allow=192.0.2.0/24", nth)
        assert len(server.exports()) == (0 if error else 1)
        for export in server.exports():
            export.remove()
        return reached

    allocations.allow_failures(lab.server)
    for nth in range(1, export_failing(PLENTY) + 1):
        print(f"failing allocation {nth}")
        export_failing(nth)
    server.export("disk", backing)


def test_a_connect_survives_failed_allocations_on_either_side(lab, server, client, export, rng,
                                                              full):
    def connect():
        with suppress(OSError):
            client.map("disk", lab.links[:1])

    for module in ("ibtrs_client", "ibtrs_server", *(["ibtrs_core", "ibnbd_server"] * full)):
        failure = SlabFailure(lab.client, module)
        total = failure.bytes_allocated_by(connect)
        assert total > 0
        settle(server, client)
        for size in spread(rng, total, 10 if full else 2):
            print(f"failing {module}'s allocation after {size} of {total} bytes")
            with failure.after(size):
                connect()
            settle(server, client)
    blockio.assert_works(client.map("disk", lab.links), rng)


@pytest.mark.long
def test_io_goes_on_while_a_reconnect_is_short_of_memory(lab, disk, rng, seed):
    path = disk.session.paths()[0]

    def reconnect():
        path.disconnect()
        path.reconnect()
        path.wait_connected()

    failure = SlabFailure(lab.client, "ibtrs_client")
    total = failure.bytes_allocated_by(reconnect)
    io = verified_io(lab.client, disk.device, seed, depth=2)
    for size in spread(rng, total, 6):
        with failure.after(size):
            reconnect()
        io.advance()
    io.finish()
