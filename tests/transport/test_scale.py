# SPDX-License-Identifier: GPL-2.0
"""Many sessions, devices and CPUs, and a client that takes more than its share."""

import pytest

from lab import crowd, disks, fio, ibnbd, wait_until
from support import blockio, special_disks
from support.blockio import KIB, MIB
from support.paths import open_connections, transport_totals
from support.traffic import load_second_queue, verified_io

pytestmark = pytest.mark.long


@pytest.mark.runs_on("loopback-count")
def test_one_server_holds_256_sessions_and_1000_devices(lab):
    lab.server.modprobe("ibtrs_server", pool_limit_mb=16)
    crowd.serve(lab, 256, 1000)
    crowd.map_all(lab, 256, 1000)
    server, client = ibnbd.Server(lab.server), ibnbd.Client(lab.client)
    assert (len(server.sessions()), len(client.disks())) == (256, 1000)
    crowd.use_all(lab, 1000)
    crowd.unmap_all(lab, 1000)
    wait_until(lambda: not server.sessions(), "every session to close")


def test_a_stalled_client_that_holds_the_whole_pool_starves_no_other(lab, seed):
    lab.server.modprobe("ibtrs_server", pool_limit_mb=2)
    server, client = ibnbd.Server(lab.server), ibnbd.Client(lab.client)
    server.load()
    client.load()
    stallable = special_disks.stallable(lab.server)
    server.export("greedy", stallable.device)
    server.export("other", disks.ram_disk(lab.server))
    greedy = client.map("greedy", lab.links[:1], session="greedy")
    other = client.map("other", lab.links[1:], session="other")
    greedy.session.write("path_timeout_ms", 600000)

    stallable.suspend()
    reads = fio.Fio(lab.client, greedy.device, rw="read", bs=MIB, iodepth=8, size=8 * MIB)
    path, = greedy.session.paths()
    wait_until(lambda: path.rdma().in_flight >= 8, "the reads to reach the server")
    lab.links[0].silence()
    stallable.resume()

    verified_io(lab.client, other.device, seed, sizes=[4 * KIB, 256 * KIB]).finish()
    assert path.rdma().in_flight >= 8
    lab.links[0].heal()
    reads.wait()


@pytest.mark.runs_on("many")
def test_a_client_with_16_cpus_uses_a_connection_for_each(lab, disk, backing, rng):
    load = load_second_queue(disk)
    wait_until(lambda: open_connections(lab.links[0].client) == 16, "a connection for each CPU",
               timeout=lab.client.timeout)
    load.stop()
    assert len(lab.client.listdir(f"/sys/block/{disk.name}/mq")) == 16
    data = [rng.randbytes(16 * KIB) for _ in range(16)]
    for cpu, block in enumerate(data):
        blockio.write(lab.client, disk.device, cpu * len(block), block, cpu=cpu)
    blockio.assert_holds(lab.server, backing, 0, b"".join(data))

    load = fio.Fio(lab.client, disk.device, rw="randwrite", bsrange="512-32k", iodepth=2,
                   numjobs=16, size="256k", offset_increment="256k", cpus_allowed="0-15",
                   cpus_allowed_policy="split", **fio.VERIFY)
    disk.session.write("reconnect", 1)
    assert load.wait().reads > 0
    assert transport_totals(disk.session)["protocol_errors"] == 0
