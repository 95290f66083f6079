# SPDX-License-Identifier: GPL-2.0
"""A host with the modules of an earlier release works with one that has today's."""

import pytest

from lab import cache, disks, host, ibnbd, kbuild, kernels, rds, wait_until
from support import blockio
from support.blockio import MIB
from support.paths import busiest_link
from support.sockets import Exchange, hosts_of
from support.traffic import verified_io

RELEASES = {"0.1.0": "0e648302bf07c430379f1fedecaab3e2beeb28c2"}
MODULES = "ibtrs_core ibtrs_client ibtrs_server ibnbd_client ibnbd_server ibtrs_rds"

pytestmark = [pytest.mark.long, pytest.mark.runs_on("pair"),
              pytest.mark.parametrize("release", RELEASES)]


def load_release(lab, guest, release):
    """It needs the repository's history."""
    source = cache.ROOT / f"release-{release}"
    cache.step(source.name, RELEASES[release], source, f"unpacking {release}", lambda: host.run(
        "bash", "-o", "pipefail", "-c", 'git archive "$0" kernel | tar -x -C "$1"',
        RELEASES[release], cache.emptied(source), cwd=host.REPOSITORY))
    built = kbuild.build(kernels.prepare(lab.config.kernel), source / "kernel")
    for module in MODULES.split():
        guest.run(f"modprobe rdma_cm; insmod /run/host{built}/{module}.ko")
    assert guest.read("/sys/module/ibtrs_core/version") == release


@pytest.mark.parametrize("older", ["client", "server"])
def test_disks_and_datagrams_work_between_releases(lab, release, older, seed):
    load_release(lab, getattr(lab, older), release)
    server, client = ibnbd.Server(lab.server), ibnbd.Client(lab.client)
    loop = disks.loop(lab.server)
    for service in (server, client, *map(rds.Service, lab.guests)):
        service.load()
    export = server.export("disk", loop.device)
    disk = client.map("disk", lab.links)
    disk.session.wait_connected()
    io = verified_io(lab.client, disk.device, seed)
    Exchange(hosts_of(lab), seed).finish()

    loop.resize(96)
    export.rescan()
    wait_until(lambda: disk.size == 96 * MIB, "the new size")
    link = busiest_link(disk.session, lab.links)
    link.silence()
    disk.session.path(link).wait_disconnected()
    io.finish()


def test_a_server_is_upgraded_under_an_earlier_clients_load(lab, release, seed, rng):
    for guest in lab.guests:
        load_release(lab, guest, release)
    server, backing = ibnbd.Server(lab.server), disks.loop(lab.server).device
    server.export("disk", backing)
    disk = ibnbd.Client(lab.client).map("disk", lab.links)
    io = verified_io(lab.client, disk.device, seed)
    lab.server.run(f"rmmod {' '.join(reversed(MODULES.split()))}")
    server.load()
    export = server.export("disk", backing)
    io.advance()

    export.write("allow", "203.0.113.0/24")
    disk.wait_state("waiting")
    export.write("allow", "any")
    io.finish()
    blockio.assert_works(disk, rng)
