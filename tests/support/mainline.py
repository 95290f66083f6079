# SPDX-License-Identifier: GPL-2.0
"""Fixtures for the rtrs protocol: mainline's modules, and either kind of end behind one face."""

import pytest

from lab import ibnbd, rnbd

from .configs import NEWEST

on_each_kernel = pytest.mark.runs_on("6.12", full=["6.1", NEWEST])
# The debug kernel has no mainline modules, so IBTRS is at both ends there.
also_on_debug = pytest.mark.runs_on("6.12", full=["6.1", NEWEST, "debug"])
FEW_CHUNKS = 32  # of the usual 512, which take seconds to set up under emulation


@pytest.fixture
def mainline_server(lab):
    """Not loaded, because a test may have parameters for it."""
    server = rnbd.Server(lab.server)
    yield server
    lab.reset_clients()
    if lab.server.exists("/sys/module/rnbd_server"):
        server.unload()


@pytest.fixture
def mainline_client(lab):
    client = rnbd.Client(lab.client)
    client.load()
    yield client
    lab.reset_clients()
    for disk in client.disks():
        disk.unmap(force=True)
    client.unload()


def load_server(lab, **parameters):
    lab.server.modprobe("ibtrs_server", **{"rtrs_queue_depth": FEW_CHUNKS, **parameters})
    server = ibnbd.Server(lab.server)
    server.load()
    return server


@pytest.fixture
def rtrs_server(lab):
    return load_server(lab)


@pytest.fixture
def connect(request, lab):
    """Maps a device of the server's over every link, as in connect("rnbd-to-ibtrs", "Y", device).

    Returns the client's disk. The first call loads the modules.
    """
    exports = []

    def connect(pairing, always_invalidate, device, chunks=FEW_CHUNKS):
        client_kind, _, server_kind = pairing.partition("-to-")
        if server_kind == "rnbd" and not exports:
            request.getfixturevalue("mainline_server").load(
                always_invalidate=always_invalidate, sess_queue_depth=chunks)
        elif not exports:
            load_server(lab, always_invalidate=always_invalidate, rtrs_queue_depth=chunks)
        exports.append(device)
        if server_kind == "ibtrs":
            ibnbd.Server(lab.server).export(f"disk{len(exports)}", device, rtrs=True)

        if client_kind == "rnbd":
            return request.getfixturevalue("mainline_client").map(
                device, [link.path for link in lab.links])
        disk = request.getfixturevalue("client").map(device, lab.links, protocol="rtrs")
        disk.session.wait_connected()
        return disk

    return connect
