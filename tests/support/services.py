# SPDX-License-Identifier: GPL-2.0
"""Fixtures for the block service."""

import pytest

from lab import disks, ibnbd


@pytest.fixture
def server(lab):
    service = ibnbd.Server(lab.server)
    service.load()
    return service


@pytest.fixture
def client(lab):
    service = ibnbd.Client(lab.client)
    service.load()
    return service


@pytest.fixture
def export(lab, server):
    """A RAM disk of 64 MiB, exported to anyone as "disk"."""
    return server.export("disk", disks.ram_disk(lab.server))


@pytest.fixture
def disk(lab, client, export):
    """That export, mapped with a connected path on every link."""
    mapped = client.map(export.name, lab.links)
    mapped.session.wait_connected()
    return mapped
