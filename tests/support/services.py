# SPDX-License-Identifier: GPL-2.0
"""Fixtures for the block service."""

import pytest

from lab import disks, ibnbd, keys

from .traffic import Traffic


@pytest.fixture
def server(lab):
    service = ibnbd.Server(lab.server)
    service.load()
    return service


@pytest.fixture
def protection(lab):
    """The level of the sessions that `client` maps. A test may have it as a parameter."""
    return lab.config.protection or "none"


@pytest.fixture
def client(lab, protection):
    service = ibnbd.Client(lab.client, **keys.map_options(lab.client, lab.server, protection))
    service.load()
    return service


@pytest.fixture
def backing(lab):
    """A RAM disk of 64 MiB on the server."""
    return disks.ram_disk(lab.server)


@pytest.fixture
def export(server, backing):
    """That disk, exported to anyone as "disk"."""
    return server.export("disk", backing)


@pytest.fixture
def attach(lab, server, client):
    """Exports one of the server's devices and maps it, with a connected path on every link."""
    def attach(backing, name="disk", links=lab.links, **export_options):
        server.export(name, backing, **export_options)
        mapped = client.map(name, [] if client.disks() else links)
        mapped.session.wait_connected()
        return mapped

    return attach


@pytest.fixture
def disk(lab, client, export):
    """That export, mapped as the session "lab" with a connected path on every link."""
    mapped = client.map(export.name, lab.links)
    mapped.session.wait_connected()
    return mapped


@pytest.fixture
def traffic(lab, disk, seed):
    return Traffic(lab, disk, seed)


@pytest.fixture
def full(pytestconfig):
    """Whether this is `make test-full`, in which loops run longer."""
    return pytestconfig.option.full


@pytest.fixture
def frequent_renewals(lab):
    lab.client.modprobe("ibtrs_core", rekey_mb=1)
