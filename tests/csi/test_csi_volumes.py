# SPDX-License-Identifier: GPL-2.0
"""An agent, the controller and a node in one guest, with real volumes."""

import json

import pytest

from lab import disks, ibnbd, lvm, wait_until
from lab.csi import AGENT_PORT, CallFailed, Claim, Plugin, capability, certificates
from support import blockio
from support.blockio import KIB, MIB
from support.csi import node_id, refused
from support.traffic import verified_io

EXT4, RAW = capability(), capability("block")


def assert_nothing_left(driver):
    assert lvm.logical_volumes(driver.guest) == []
    assert not ibnbd.Client(driver.guest).disks()
    assert "/tmp/csi" not in driver.guest.read("/proc/mounts")
    assert driver.guest.run("find /etc/ibtrs /run/ibtrs /var/lib/ibtrs -name 'csi[-s.]*'") == ""


def stats_of(driver, claim):
    return driver.node("NodeGetVolumeStats", volume_id=claim.id, volume_path=claim.target)


def expand(driver, claim, size_mib):
    size = {"capacity_range": {"required_bytes": size_mib << 20}, "volume_id": claim.id}
    grown = driver.controller("ControllerExpandVolume", **size)
    assert grown == {"capacity_bytes": str(size_mib << 20), "node_expansion_required": True}
    assert driver.node("NodeExpandVolume", volume_path=claim.target, **size) == {
        "capacity_bytes": str(size_mib << 20)}


@pytest.mark.parametrize("kind, size_mib, protect", [
    ("ext4", 32, "encrypt"), pytest.param("xfs", 320, "none", marks=pytest.mark.long)])
def test_a_file_system_from_its_claim_to_its_end_with_each_call_made_twice(driver, ctl, kind,
                                                                           size_mib, protect):
    guest, controller, node = driver.guest, driver.controller, driver.node
    use = capability(kind, flags=["noatime", "nofail,nodev"])
    for plugin, role, last in ((controller, "Controller", 13), (node, "Node", 5)):
        assert plugin("Probe")["ready"] and plugin("GetPluginInfo")["name"] == "csi.ibtrs"
        assert len(plugin("GetPluginCapabilities")["capabilities"]) == 2
        assert len(plugin(f"{role}GetCapabilities")["capabilities"]) == last
    assert int(controller("GetCapacity")["available_capacity"]) == 256 * MIB
    for _ in range(2):
        claim = Claim(controller, "pvc-1", use, size_mib, protect=protect, maxIops=90000)
        claim.attach(node)
    assert f"{claim.target} {kind} rw,nodev,noatime" in guest.read("/proc/mounts")
    export, = ctl("export list")["exports"]
    assert (export["allow_keys"], export["min_protect"], export["max_iops"]) == (
        [ctl.text("key show")], protect, 90000)
    assert "confirmed" in controller("ValidateVolumeCapabilities", volume_id=claim.id,
                                     volume_capabilities=[use])
    guest.run(f"echo before >{claim.target}/file; sync -f {claim.target}")

    for _ in range(2):
        snapshot = controller("CreateSnapshot", name="snapshot-1",
                              source_volume_id=claim.id)["snapshot"]
        expand(driver, claim, 2 * size_mib)
    stats = stats_of(driver, claim)
    assert int(stats["usage"][0]["total"]) > size_mib * MIB and stats["usage"][1]["used"]
    assert stats["volume_condition"] == {"message": "it is running"}
    assert controller("ListSnapshots")["entries"] == [{"snapshot": snapshot}]
    assert controller("ListVolumes")["entries"][0]["status"] == controller(
        "ControllerGetVolume", volume_id=claim.id)["status"] == {
        "published_node_ids": [node("NodeGetInfo")["node_id"]],
        "volume_condition": {"message": "its servers are well"}}

    guest.run(f"echo after >{claim.target}/file; sync -f {claim.target}")
    for source, text in (({"snapshot": {"snapshot_id": snapshot["snapshot_id"]}}, "before"),
                         ({"volume": {"volume_id": claim.id}}, "after")):
        copy = Claim(controller, "copy", use, 3 * size_mib, source, protect=protect)
        assert ctl(f"export list {copy.name}")["exports"][0]["allow_keys"] == []
        copy.attach(node)
        assert guest.read(f"{copy.target}/file") == text
        assert int(stats_of(driver, copy)["usage"][0]["total"]) > 2 * size_mib * MIB
        copy.detach(node)
        copy.delete()

    ctl("save /tmp/saved.json")
    assert json.loads(guest.read("/tmp/saved.json"))["sessions"] == []
    assert ctl("apply /tmp/saved.json")["steps"] == []
    for _ in range(2):
        claim.detach(node)
        claim.delete()
        controller("DeleteSnapshot", snapshot_id=snapshot["snapshot_id"])
    assert not guest.exists(claim.target)
    assert_nothing_left(driver)


def test_raw_io_goes_on_through_restarts_and_ends_with_the_publication(driver, seed):
    guest, node = driver.guest, driver.node
    claim = Claim(driver.controller, "raw", RAW, 64)
    claim.attach(node)
    io = verified_io(guest, claim.target, seed, depth=2, pause_s=0.2)
    for process in driver.processes:
        process.restart()
    expand(driver, claim, 80)
    io.finish()
    assert stats_of(driver, claim)["usage"] == [{"unit": "BYTES", "total": str(80 * MIB)}]
    with refused("FAILED_PRECONDITION", "still published"):
        claim.unstage(node)
    with refused("FAILED_PRECONDITION", "allows one user"):
        claim.mount(node, target_path="/tmp/csi-second")
    with refused("ALREADY_EXISTS"):
        claim.mount(node, readonly=True)
    claim.unmount(node)
    claim.mount(node, readonly=True)
    assert guest.attempt(f"echo x >{claim.target}").status == 1
    claim.unmount(node)
    claim.mount(node)
    blockio.write(guest, claim.target, 0, b"a" * 4 * KIB)

    claim.unpublish()
    claim.publish(node_id("other"))
    writer = blockio.start_write(guest, claim.target, 0, b"b" * 4 * KIB)
    assert writer.wait(check=False).status == 1
    assert "key" in stats_of(driver, claim)["volume_condition"]["message"]
    claim.unmount(node)
    claim.unstage(node)
    with refused("FAILED_PRECONDITION", "key"):
        claim.stage(node)
    blockio.assert_holds(guest, f"/dev/{lvm.GROUP}/{claim.name}", 0, b"a" * 4 * KIB)
    claim.unpublish()
    claim.delete()
    assert_nothing_left(driver)


def test_a_disk_that_holds_any_signature_is_never_formatted(driver):
    guest, node = driver.guest, driver.node
    claim = Claim(driver.controller, "used", RAW, protect="none")
    disk = "/dev/" + guest.run("ibtrsctl export list --json | grep -o 'dm-[0-9]*'")
    for command, words in (("mkswap -q", "holds swap"), ("mkfs.ext2 -q -F", "holds ext2"),
                           ("echo ,, | sfdisk -q --wipe always", "holds a partition table")):
        claim.use = RAW
        claim.attach(node)
        guest.run(f"wipefs -aq {claim.target}; {command} {claim.target}; sync")
        claim.detach(node)
        before = disks.sectors_written(guest, disk)
        claim.use = EXT4
        with refused("FAILED_PRECONDITION", words):
            claim.attach(node)
        assert disks.sectors_written(guest, disk) == before
        claim.unpublish()
    claim.delete()
    assert_nothing_left(driver)


@pytest.mark.long
def test_an_xfs_whose_making_was_cut_short_is_finished(driver):
    guest, node = driver.guest, driver.node
    claim = Claim(driver.controller, "xfs", capability("xfs"), 320, protect="none")
    claim.attach(node)
    guest.run(f"touch {claim.target}/file")
    claim.detach(node)
    claim.use = capability("")
    claim.attach(node)
    assert guest.listdir(claim.target) == ["file"]
    claim.detach(node)

    raw = Claim(driver.controller, "xfs", RAW, 320, protect="none")
    raw.attach(node)
    guest.run(f"xfs_db -x -c 'sb 0' -c 'write inprogress 1' {raw.target}")
    raw.detach(node)
    clone = Claim(driver.controller, "clone", claim.use, 320, {"volume": {"volume_id": claim.id}},
                  protect="none")
    with refused("INTERNAL", "cannot be mounted"):
        clone.attach(node)
    claim.attach(node)
    assert guest.listdir(claim.target) == []


@pytest.mark.long
def test_readers_share_a_volume_that_its_server_keeps_read_only(driver, ctl):
    guest, node = driver.guest, driver.node
    claim = Claim(driver.controller, "data", EXT4)
    claim.attach(node)
    guest.write(f"{claim.target}/file", "kept")
    claim.detach(node)
    claim.use = capability(mode="MULTI_NODE_READER_ONLY")
    claim.publish(node_id("other"))
    claim.attach(node)
    claim.mount(node, target_path="/tmp/csi-second")
    assert guest.read("/tmp/csi-second/file") == "kept"
    assert "Read-only" in guest.attempt(f"touch {claim.target}/file").stderr
    assert ctl("export list")["exports"][0]["access"] == "ro"
    with refused("ALREADY_EXISTS"):
        claim.stage(node, volume_capability=RAW)
    with refused("FAILED_PRECONDITION", "something else"):
        claim.mount(node, target_path="/dev/shm")
    with refused("FAILED_PRECONDITION", "no publication"):
        claim.unmount(node, "/dev/shm")


@pytest.mark.long
def test_calls_side_by_side_and_killed_at_any_time_leak_nothing(driver, rng):
    guest, controller, node = driver.guest, driver.controller, driver.node
    me = node("NodeGetInfo")["node_id"]
    kills = 0

    def all_at_once(plugin, name, requests):
        nonlocal kills
        waits = [plugin.start(name, **request) for request in requests for _ in range(2)]
        guest.run(f"sleep {rng.uniform(0, 1.5)}")
        victim = node.process if plugin is node else rng.choice(driver.processes[:2])
        victim.restart()
        for wait in waits:
            try:
                wait()
            except CallFailed as failure:
                assert failure.code in ("ABORTED", "UNAVAILABLE"), failure
                kills += failure.code == "UNAVAILABLE"
        wait_until(lambda: "available_capacity" in controller("GetCapacity"), "the agent")
        return [plugin(name, **request) for request in requests]

    for _ in range(3):
        ids = [reply["volume"]["volume_id"] for reply in all_at_once(controller, "CreateVolume", [
            {"name": name, "volume_capabilities": [EXT4], "parameters": {"protect": "none"},
             "capacity_range": {"required_bytes": 16 * MIB}} for name in "abc"])]
        each = [{"volume_id": volume} for volume in ids]
        used = [{**one, "volume_capability": EXT4} for one in each]
        stages = [{"staging_target_path": f"/tmp/csi-{name}"} for name in "abc"]
        targets = [{"target_path": f"/tmp/csi-{name}.target"} for name in "abc"]
        guest.run("mkdir -p /tmp/csi-{a,b,c}")
        contexts = all_at_once(controller, "ControllerPublishVolume",
                               [{**one, "node_id": me} for one in used])
        for plugin, name, *parts in ((node, "NodeStageVolume", used, stages, contexts),
                                     (node, "NodePublishVolume", used, stages, targets),
                                     (node, "NodeUnpublishVolume", each, targets),
                                     (node, "NodeUnstageVolume", each, stages),
                                     (controller, "ControllerUnpublishVolume", each),
                                     (controller, "DeleteVolume", each)):
            all_at_once(plugin, name, [{key: value for part in some for key, value in part.items()}
                                       for some in zip(*parts)])
        assert_nothing_left(driver)
    assert kills > 5


def test_an_agent_serves_only_its_controller_and_only_from_its_pool(driver, ctl):
    guest, tls = driver.guest, certificates("127.0.0.1")
    guest.run(f"lvcreate --thin --size 8M --poolmetadataspare n {lvm.GROUP}/other")
    for name, pool in (("mine", "thin"), ("csi-by-hand", "thin"), ("csi-far", "other")):
        ctl(f"volume create {name} --pool {lvm.GROUP}/{pool} --size 4M --allow any")

    def agent(who):
        return Plugin(driver.client, f"127.0.0.1:{AGENT_PORT},{tls},{who}")

    for stranger in ("", "server"):
        with refused("UNAVAILABLE"):
            agent(stranger)("Look")
    trusted = agent("controller")
    assert trusted("Look")["pool"] == lvm.POOL
    for name in ("mine", "csi-by-hand", "../csi-x"):
        with refused("PERMISSION_DENIED"):
            trusted("Put", action="UPDATE", manifest={"version": 1, "name": name})
        with refused("PERMISSION_DENIED"):
            trusted("Put", action="MAKE", manifest={"version": 1, "name": "csi-copy"}, origin=name)
        with refused("PERMISSION_DENIED"):
            trusted("Remove", name=name)
    # Another agent of this host may have made that one, and this one then only notes it.
    far = {"version": 1, "name": "csi-far", "settings": {"protect": "none"}}
    trusted("Put", manifest=far)
    assert "has_volume" not in trusted("Look", name="csi-far")["holdings"][0]
    for action, code in (("UPDATE", "NOT_FOUND"), ("GROW", "NOT_FOUND"),
                         ("MAKE", "ALREADY_EXISTS")):
        with refused(code):
            trusted("Put", action=action, manifest=far, size_bytes=4 * MIB)
    trusted("Remove", name="csi-far")
    assert len(ctl("volume list")["volumes"]) == 3

    # Every later release must read this.
    guest.write(f"/etc/ibtrs/csi/{lvm.POOL}/csi-by-hand.json", """{
        "version": 1, "name": "csi-by-hand", "revision": "9", "created_ns": "8", "is_ready": true,
        "size_bytes": "4194304", "settings": {"copies": 1, "paths": "all", "protect": "encrypt"},
        "members": [{"server": "store", "contact": {"key": "", "paths": [], "port": "1234"}}],
        "publications": [{"node": "one", "key": "ab", "mode": "SINGLE_NODE_WRITER"}]}""")
    driver.agent.restart()
    wait_until(lambda: "available_capacity" in driver.controller("GetCapacity"), "the agent")
    assert driver.controller("ListVolumes")["entries"][0]["status"]["published_node_ids"] == [
        "one@ab"]
    with refused("ABORTED"):
        trusted("Put", manifest={"version": 1, "name": "csi-by-hand", "revision": 8})
