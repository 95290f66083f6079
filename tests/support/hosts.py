# SPDX-License-Identifier: GPL-2.0
"""Fixtures for several hosts that want one export, and for a server that restarts under them."""

import pytest

from .paths import disconnect_all, wait_live_paths
from .refusals import assert_refused

HOST_ID = "/sys/module/ibnbd_client/parameters/host_id"
RECORD = "/var/lib/disk.record"


class Hosts:
    """Several clients in one guest, each with an identity and a session of its name."""

    def __init__(self, lab, server, client):
        self.lab, self.server, self.client = lab, server, client

    def words(self, name):
        self.client.guest.write(HOST_ID, name)
        return f"session={name} export=disk path={self.lab.links[0].path}"

    def map(self, name, session=None, **options):
        self.client.guest.write(HOST_ID, name)
        return self.client.map("disk", self.lab.links[:1], session=session or name, **options)

    def refusal(self, name):
        return assert_refused(self.client, "map_device", self.words(name), "EBUSY", "ibnbd_client")

    def send_away(self, disk):
        disconnect_all(disk.session)
        wait_live_paths(self.server, 0)


@pytest.fixture
def clients(lab, server, client):
    return Hosts(lab, server, client)


@pytest.fixture
def short_lease(lab):
    lab.server.modprobe("ibtrs_server", lease_s=5)


@pytest.fixture
def restart(lab, server, backing):
    """Makes the export with its record, after unloading the server if it has one."""
    lab.server.write(RECORD, "")
    lab.server.defer(f"rm -f {RECORD}")

    def restart(meanwhile=":", **options):
        if server.exports():
            lab.server.run(f"rmmod ibnbd_server ibtrs_server; {meanwhile}")
            server.load()
        return server.export("disk", backing, record=RECORD, **options)

    return restart
