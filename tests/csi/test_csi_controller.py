# SPDX-License-Identifier: GPL-2.0
"""The controller's rules, on the host. Its agents are stand-ins that can fail at any step."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from lab import wait_until
from lab.csi import CallFailed, Claim, capability
from support.blockio import MIB
from support.csi import node_id, refused

EXT4, RAW = capability(), capability("block")
ONE, TWO = node_id("one"), node_id("two")


def places(agents, name):
    return "".join(server for server, agent in agents.items() if name in agent.volumes)


def assert_nothing_left(agents):
    assert not any(agent.manifests or agent.volumes for agent in agents.values())


def snapshot_of(controller, claim, name="monday"):
    return controller("CreateSnapshot", name=name, source_volume_id=claim.id)["snapshot"]


def test_copies_go_to_the_roomiest_hosts_that_the_class_allows(controller, agents):
    a, b, c = agents.values()
    a.view["free_bytes"], b.view["unpromised_bytes"] = 1 << 30, 2 << 30
    assert Claim(controller, "x", EXT4).id == "csi-x:c"
    mirrored = Claim(controller, "y", EXT4, copies=2)
    assert mirrored.id == "csi-y:c,b,a" and a.manifests["csi-y"].members[2].is_witness
    assert int(mirrored.volume["capacity_bytes"]) == 19 * MIB
    assert Claim(controller, "z", EXT4, copies=" 2", servers="a, b").id == "csi-z:b,a"
    assert controller("GetCapacity", parameters={"copies": "2", "servers": "a,b"}) == {
        "available_capacity": str(1 << 30)}

    c.view["trouble"], b.view["pool"] = "pool vg0/thin is nearly full", "vg1/slow"
    assert Claim(controller, "u", EXT4, pool="vg0/thin").id == "csi-u:a"
    with refused("RESOURCE_EXHAUSTED", "on c, pool vg0/thin is nearly full"):
        Claim(controller, "v", EXT4, copies=3)
    b.view["contact"] = a.view["contact"]
    with refused("RESOURCE_EXHAUSTED", "1 can take it"):
        Claim(controller, "v", EXT4, copies=2)


def test_a_class_chooses_paths_protection_and_limits(controller):
    claim = Claim(controller, "x", EXT4, paths="TCP", protect="checksum", maxIops=500,
                  maxBandwidth="20Mi", **{"csi.storage.k8s.io/pvc/name": "data"})
    claim.publish(ONE)
    manifest = json.loads(claim.context["attachment"])["manifest"]
    assert manifest["members"][0]["contact"]["paths"] == ["tcp:192.0.2.1"]
    assert manifest["settings"] == {"copies": 1, "paths": "tcp", "protect": "checksum",
                                    "max_iops": "500", "max_bandwidth": str(20 * MIB)}


def test_what_is_wrong_with_a_request_is_named_and_nothing_is_made(controller, agents):
    good = {"name": "x", "volume_capabilities": [EXT4]}
    many = capability("block", "MULTI_NODE_MULTI_WRITER")
    for change, code, words in (
            ({"name": ""}, "INVALID_ARGUMENT", "name is missing"),
            ({"volume_capabilities": [{"block": {}}]}, "INVALID_ARGUMENT", "access_mode"),
            ({"volume_capabilities": [capability("btrfs")]}, "INVALID_ARGUMENT", "ext4 or xfs"),
            ({"volume_capabilities": [capability("xfs", "MULTI_NODE_MULTI_WRITER")]},
             "INVALID_ARGUMENT", "raw block"),
            ({"volume_capabilities": [many], "parameters": {"copies": "2"}},
             "INVALID_ARGUMENT", "one node at a time"),
            ({"parameters": {"copies": "4"}}, "INVALID_ARGUMENT", "from 1 to 3"),
            ({"parameters": {"copys": "2"}}, "INVALID_ARGUMENT", 'no parameter "copys"'),
            ({"parameters": {"protect": "none allow=any"}}, "INVALID_ARGUMENT", "one of"),
            ({"parameters": {"servers": "d"}}, "INVALID_ARGUMENT", "no --server d"),
            ({"capacity_range": {"required_bytes": -1}}, "INVALID_ARGUMENT", "negative"),
            ({"capacity_range": {"required_bytes": 2**63 - 1}}, "OUT_OF_RANGE", "at most"),
            ({"capacity_range": {"limit_bytes": MIB}}, "OUT_OF_RANGE", "past the limit"),
            ({"volume_content_source": {"snapshot": {"snapshot_id": "csis-y:a"}}}, "NOT_FOUND", ""),
            ({"volume_content_source": {"volume": {"volume_id": "../y"}}}, "NOT_FOUND", "")):
        with refused(code, words):
            controller("CreateVolume", **{**good, **change})
    assert_nothing_left(agents)

    for unknown in ("nonsense", "csi-x:a", "csis-x:a"):
        controller("DeleteVolume", volume_id=unknown)
        controller("DeleteSnapshot", snapshot_id=unknown)
        controller("ControllerUnpublishVolume", volume_id=unknown, node_id=ONE)
        for name, fields in (
                ("ControllerPublishVolume", {"node_id": ONE, "volume_capability": EXT4}),
                ("ValidateVolumeCapabilities", {"volume_capabilities": [EXT4]}),
                ("ControllerExpandVolume", {"capacity_range": {"required_bytes": 1}}),
                ("ControllerGetVolume", {})):
            with refused("NOT_FOUND"):
                controller(name, volume_id=unknown, **fields)


def test_any_name_stays_text_and_a_repeat_gives_the_same_volume(controller):
    names = ["pvc-1", "PVC-1", "../etc", "a b\n$(reboot)", "é" * 64, "x" * 48, "x" * 49]
    claims = [Claim(controller, name, EXT4, copies=3) for name in names]
    assert len({claim.name for claim in claims}) == len(names)
    for claim in claims:
        assert set(claim.name) <= set("abcdefghijklmnopqrstuvwxyz0123456789-.")
        assert controller("CreateVolume", **claim.request)["volume"] == claim.volume
    assert "\n$(" not in controller.log.read_text()
    for other in ({"size_mib": 64, "copies": 3}, {"copies": 2}):
        with refused("ALREADY_EXISTS"):
            Claim(controller, "pvc-1", EXT4, **other)


def test_a_volume_is_published_only_as_its_mode_allows(controller, agents):
    claim = Claim(controller, "x", RAW, servers="a")
    admitted = agents["a"].volumes
    for _ in range(2):
        claim.publish(ONE)
    with refused("FAILED_PRECONDITION", ONE):
        claim.publish(TWO)
    with refused("ALREADY_EXISTS"):
        claim.publish(ONE, readonly=True)
    with refused("NOT_FOUND"):
        claim.publish("keyless")
    with refused("FAILED_PRECONDITION", "published to one"):
        claim.delete()
    claim.unpublish(TWO)
    assert admitted == {"csi-x": ["one"]}

    claim.unpublish("one@" + "f" * 64)
    claim.use = capability("block", "MULTI_NODE_MULTI_WRITER")
    for number in range(48):
        claim.publish(node_id(f"n{number}"))
    with refused("RESOURCE_EXHAUSTED"):
        claim.publish(ONE)
    with refused("FAILED_PRECONDITION", "same key"):
        claim.publish(node_id("n1").replace("n1@", "twin@"))
    claim.unpublish()
    assert admitted == {"csi-x": []}


def test_most_servers_fence_a_node_and_the_rest_are_told_later(controller, agents):
    a, b, c = agents.values()
    claim = Claim(controller, "x", EXT4, copies=2)
    claim.publish(ONE)
    a.is_away = b.is_away = True
    with refused("UNAVAILABLE", "a does not answer"):
        claim.unpublish(ONE)
    b.is_away = False
    claim.unpublish(ONE)
    claim.publish(TWO)
    assert [agent.volumes["csi-x"] for agent in (a, b, c)] == [["one"], ["two"], ["two"]]
    status = controller("ControllerGetVolume", volume_id=claim.id)["status"]
    assert status["published_node_ids"] == [TWO] and status["volume_condition"]["abnormal"]
    with refused("UNAVAILABLE"):
        controller("ControllerExpandVolume", volume_id=claim.id,
                   capacity_range={"required_bytes": 1 << 30})
    a.is_away = False
    wait_until(lambda: a.volumes["csi-x"] == ["two"], "the controller to tell it")

    # One that has lost the volume has no say.
    b.volumes.clear()
    c.is_away = True
    with refused("UNAVAILABLE"):
        claim.unpublish(TWO)


def test_a_server_that_hangs_or_cannot_grow_keeps_no_volume_from_moving(controller, agents):
    claim = Claim(controller, "x", EXT4, copies=2)
    agents["a"].is_full = True
    with refused("INTERNAL", "on a"):
        controller("ControllerExpandVolume", volume_id=claim.id,
                   capacity_range={"required_bytes": 1 << 30})
    assert controller("ControllerGetVolume", volume_id=claim.id)["volume"] == claim.volume
    may_end = threading.Event()
    agents["a"].after_change = may_end.wait
    try:
        claim.publish(ONE)
    finally:
        may_end.set()
    assert "a has missed a change" in controller.log.read_text()


def cut_short(controller, agents, step, work):
    """Kills the controller at the agents' change of that number. Returns whether there was one."""
    changes = itertools.count()
    for agent in agents.values():
        agent.after_change = lambda: next(changes) == step and controller.kill()
    with suppress(CallFailed):
        work()
    for agent in agents.values():
        agent.after_change = lambda: None
    if next(changes) <= step:
        return False
    controller.kill()
    controller.start()
    return True


@pytest.mark.parametrize("copies", [1, 2])
def test_a_crash_at_any_step_leaks_nothing_even_if_a_server_is_then_away(controller, agents, rng,
                                                                         copies):
    for step in itertools.count():
        name = f"x{step}"
        was_cut = cut_short(controller, agents, step,
                            lambda: Claim(controller, name, EXT4, copies=copies))
        away = rng.choice(list(agents.values()))
        away.is_away = True
        for agent in agents.values():
            # So a repeat that knew of no earlier try would choose another.
            agent.view["free_bytes"] = 1 if agent.volumes else rng.randrange(2, 1 << 40)
        ids = set()
        with suppress(CallFailed):
            ids.add(Claim(controller, name, EXT4, copies=copies).id)
        away.is_away = False
        claim = Claim(controller, name, EXT4, copies=copies)
        assert ids <= {claim.id}
        assert sorted(claim.id.partition(":")[2].split(",")) == list(places(agents, claim.name))

        cut_short(controller, agents, step, claim.delete)
        claim.delete()
        assert_nothing_left(agents)
        if not was_cut:
            break
    assert step >= 7


def test_what_was_begun_long_ago_and_never_finished_is_removed(controller, agents):
    kept = Claim(controller, "kept", EXT4, copies=2)
    assert cut_short(controller, agents, 3, lambda: Claim(controller, "x", EXT4))
    assert places(agents, "csi-x")
    assert [entry["volume"] for entry in controller("ListVolumes")["entries"]] == [kept.volume]
    for agent in agents.values():
        for manifest in agent.manifests.values():
            manifest.revision = 1
    wait_until(lambda: all(list(agent.manifests) == [kept.name] for agent in agents.values()),
               "the controller to tidy up")


def test_a_second_call_for_a_volume_is_told_to_wait(controller, agents):
    has_begun, may_end = threading.Event(), threading.Event()
    agents["a"].after_change = lambda: has_begun.set() or may_end.wait()
    with ThreadPoolExecutor() as threads:
        first = threads.submit(Claim, controller, "x", EXT4)
        assert has_begun.wait(60)
        try:
            with refused("ABORTED"):
                Claim(controller, "x", EXT4)
        finally:
            may_end.set()
    assert places(agents, first.result().name) == "a"


def test_a_mirror_is_copied_only_from_a_leg_that_stays_current(controller, agents):
    a, b, c = agents.values()
    claim = Claim(controller, "x", EXT4, copies=2)
    a.mirror = {"mirror_stamp": 5, "current_servers": ["a", "b"]}
    b.mirror = c.mirror = {"mirror_stamp": 6, "current_servers": ["b"]}
    b.is_away = True
    with refused("UNAVAILABLE", "a current copy"):
        snapshot_of(controller, claim)
    with refused("UNAVAILABLE", "current copy is on b"):
        claim.unpublish()
    b.is_away = False
    b.after_change = lambda: "csis-monday" in b.volumes and a.mirror.update(
        mirror_stamp=7, current_servers=["a"])
    with refused("ABORTED", "changed"):
        snapshot_of(controller, claim)
    assert not places(agents, "csis-monday")

    snapshot = snapshot_of(controller, claim)
    assert snapshot["snapshot_id"] == "csis-monday:a" and snapshot_of(controller, claim) == snapshot
    assert int(snapshot["size_bytes"]) == 16 * MIB, "what the claim had asked for"
    source = {"snapshot": {"snapshot_id": snapshot["snapshot_id"]}}
    with refused("INVALID_ARGUMENT", "both have one copy"):
        Claim(controller, "y", EXT4, source=source)
    with refused("INVALID_ARGUMENT", "leaves out"):
        Claim(controller, "y", EXT4, source=source, copies=2, servers="b,c")
    a.view["free_bytes"] = 1
    restored = Claim(controller, "y", EXT4, 4, source, copies=2)
    assert restored.volume == {"volume_id": "csi-y:a,b,c", "content_source": source,
                               "capacity_bytes": claim.volume["capacity_bytes"]}
    assert (a.origins["csi-y"], b.origins.get("csi-y")) == ("csis-monday", None)
    with refused("ALREADY_EXISTS"):
        snapshot_of(controller, restored)


def test_lists_come_in_pages(controller):
    claims = [Claim(controller, f"x{number}", EXT4) for number in range(5)]
    snapshots = [snapshot_of(controller, claims[number % 2], f"s{number}") for number in range(3)]
    listed, token = [], ""
    while token is not None:
        page = controller("ListVolumes", max_entries=2, starting_token=token)
        listed.append([entry["volume"] for entry in page["entries"]])
        token = page.get("next_token")
    assert listed == [[claim.volume for claim in claims[at:at + 2]] for at in (0, 2, 4)]
    with refused("ABORTED"):
        controller("ListVolumes", starting_token="7")
    for only, expected in (({}, snapshots), ({"source_volume_id": claims[0].id}, snapshots[::2]),
                           ({"snapshot_id": snapshots[1]["snapshot_id"]}, snapshots[1:2]),
                           ({"snapshot_id": "none"}, [])):
        entries = controller("ListSnapshots", **only).get("entries", [])
        assert [entry["snapshot"] for entry in entries] == expected
