# SPDX-License-Identifier: GPL-2.0
"""Another client, which must not notice what ibtrs-peer does."""

from contextlib import contextmanager

from lab import disks, ibnbd

from .paths import reconnects
from .traffic import verified_io


@contextmanager
def bystander(lab, seed):
    """Verified I/O flows throughout, and no path of it is ever closed."""
    server, client = ibnbd.Server(lab.server), ibnbd.Client(lab.client)
    server.load()
    client.load()
    server.export("bystander", disks.ram_disk(lab.server))
    disk = client.map("bystander", lab.links[:1], session="bystander")
    disk.session.write("path_timeout_ms", 600000)
    before = reconnects(disk.session)
    stream = verified_io(lab.client, disk.device, seed, depth=1, sizes=(512, 4096, 12288))
    yield stream
    stream.finish()
    assert reconnects(disk.session) == before
