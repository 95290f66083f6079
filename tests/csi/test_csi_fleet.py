# SPDX-License-Identifier: GPL-2.0
"""Volumes that move between two nodes, while servers and nodes fail."""

import pytest

from lab import ibtrs, lvm, wait_until
from lab.csi import CallFailed, Claim, Client, Served, capability
from support import blockio
from support.blockio import KIB, MIB
from support.configs import TCP
from support.csi_site import Site
from support.mirrors import status_of

pytestmark = [pytest.mark.long, pytest.mark.runs_on(TCP)]

EXT4 = capability()
PATIENCE_S = 180


@pytest.fixture
def cluster(config, userspace):
    with Site(config) as site:
        site.set_up()
        site.nodes = [Served(Client(guest), "node", f"--node-id {guest.name}")
                      for guest in site.clients]
        site.controller = Served(site.nodes[1].client, "controller",
                                 f"--tls {site.tls}/controller {' '.join(site.server_options)}")
        processes = [plugin.process for plugin in (*site.nodes, site.controller)]
        for process in processes:
            process.wait_listening()
        yield site
        for process in (*processes, *site.agents.values()):
            print(process.guest.name, process.job.stderr[-2500:])


def persist(work):
    """As Kubernetes does."""
    def succeeds():
        try:
            work()
        except CallFailed as failure:
            print(failure)
            return False
        return True

    wait_until(succeeds, "the call to succeed", timeout=PATIENCE_S, interval=1)


def wait_whole(guest, claim):
    wait_until(lambda: status_of(guest, claim.name)["state"] == "running", "every leg",
               timeout=PATIENCE_S, interval=0.5)


def test_a_mirror_leaves_a_node_that_is_cut_off_while_a_server_is_dead(cluster):
    (one, two), (first, second) = cluster.clients, cluster.nodes
    claim = Claim(cluster.controller, "db", EXT4, copies=2)
    assert claim.id == "csi-db:left,right,third"
    claim.attach(first)
    left = cluster.servers[0]
    cluster.kill(left)
    one.run(f"echo acknowledged >{claim.target}/file; sync -f {claim.target}")
    snapshot = cluster.controller("CreateSnapshot", name="s", source_volume_id=claim.id)["snapshot"]
    assert snapshot["snapshot_id"] == "csis-s:right"

    cluster.isolate(one)
    late = one.start(f"echo late >{claim.target}/file; sync -f {claim.target}")
    claim.unpublish(first("NodeGetInfo")["node_id"])
    claim.attach(second)
    assert two.read(f"{claim.target}/file") == "acknowledged"
    condition = second("NodeGetVolumeStats", volume_id=claim.id, volume_path=claim.target)
    assert "degraded" in condition["volume_condition"]["message"]

    cluster.reconnect(one)
    cluster.bring_back(left)
    wait_whole(two, claim)
    assert late.running
    late.signal(9)
    one.attempt(f"ibtrsctl mirror stop {claim.name} --force")
    persist(lambda: (claim.unmount(first), claim.unstage(first)))
    assert one.run("ibtrsctl device list --json | grep -c ibnbd[0-9] || true") == "0"

    size = {"volume_id": claim.id, "capacity_range": {"required_bytes": 40 * MIB}}
    grown = cluster.controller("ControllerExpandVolume", **size)["capacity_bytes"]
    assert second("NodeExpandVolume", volume_path=claim.target, **size) == {"capacity_bytes": grown}
    restored = Claim(cluster.controller, "restored", EXT4, copies=3,
                     source={"snapshot": {"snapshot_id": snapshot["snapshot_id"]}})
    restored.attach(first)
    wait_whole(one, restored)
    for guest, each in ((one, restored), (two, claim)):
        assert guest.run(f"ibtrsctl mirror verify {each.name} >&2; echo 3 >/proc/sys/vm/drop_caches"
                         f"; cat {each.target}/file") == "acknowledged"
        assert "mirrors" not in guest.run("ibtrsctl save")
    claim.detach(second)
    claim.delete()

    # A mirror that no program is waiting for needs no operator.
    restored.unpublish()
    persist(lambda: (restored.unmount(first), restored.unstage(first)))
    restored.delete()
    cluster.controller("DeleteSnapshot", snapshot_id=snapshot["snapshot_id"])
    assert [lvm.logical_volumes(server) for server in cluster.servers] == [[]] * 3


def test_a_single_copy_is_shared_for_a_migration_or_taken_from_a_node_that_is_cut_off(cluster):
    (one, two), (first, second) = cluster.clients, cluster.nodes
    shared = Claim(cluster.controller, "vm", capability("block", "MULTI_NODE_MULTI_WRITER"))
    for guest, node, data in ((one, first, b"a"), (two, second, b"b")):
        shared.attach(node)
        blockio.write(guest, shared.target, 0, data * 4 * KIB)
    blockio.assert_holds(one, shared.target, 0, b"b" * 4 * KIB)
    shared.detach(first)
    blockio.write(two, shared.target, 0, b"c" * 4 * KIB)

    claim = Claim(cluster.controller, "db", EXT4)
    assert claim.id == "csi-db:right", "the first server has less room now"
    claim.attach(first)
    one.run(f"echo acknowledged >{claim.target}/file; sync -f {claim.target}")
    cluster.isolate(one)
    one.run(f"echo late >{claim.target}/file")
    claim.unpublish()
    claim.attach(second)
    claim.detach(second)

    # It comes back to a node that has lost its session, and still has its old mount.
    right = cluster.servers[1]
    wait_until(lambda: not ibtrs.server_sessions(right), "the lease to end", timeout=PATIENCE_S,
               interval=1)
    cluster.reconnect(one)
    wait_until(lambda: "is lost to this node" in first.process.job.stderr, "it to give up",
               timeout=PATIENCE_S, interval=1)
    claim.unmount(first)
    claim.publish(first("NodeGetInfo")["node_id"])
    persist(lambda: claim.stage(first))
    claim.mount(first)
    assert one.read(f"{claim.target}/file") == "acknowledged"
