# SPDX-License-Identifier: GPL-2.0
"""ibtrsctl save and apply, against the real modules."""

import json

import pytest

from lab import cleanup, disks, ibnbd
from support import blockio
from support.ibtrsctl import checked
from support.mainline import load_server
from support.traffic import verified_io

FILE = "/tmp/ibtrs.json"
NOT_FOUND = 3


def saved(ctl):
    return checked(ctl.text("save"), "config")


def apply(ctl, config, options="", status=0):
    ctl.guest.write(FILE, json.dumps(config))
    steps = ctl(f"apply {FILE} {options}", status)["steps"]
    return [f"{step['outcome']} {step['action']}" for step in steps]


def test_a_saved_file_brings_everything_back_from_no_modules(lab, ctl, server, client, disk, rng):
    server.export("second", disks.ram_disk(lab.server), access="ro", wwid="naa.1234",
                  allow="192.0.2.77/24,2001:db8::/32,198.51.100.2")
    client.map("second", access="ro").write("no_path_timeout_s", -1)
    disk.session.write("mp_policy", "rr")
    disk.session.write("user_queue_depth", 5)
    assert ctl(f"save {FILE}")["exports"] == 2
    config = checked(lab.client.read(FILE), "config")

    assert apply(ctl, {"version": 1, "sessions": [], "exports": []}) == [
        "done unmap", "done unmap", "done remove_export", "done remove_export"]
    cleanup.unload_product(lab.client)
    planned = apply(ctl, config, "--dry-run")
    assert not server.exists() and not client.exists()
    assert apply(ctl, config) == [step.replace("planned", "done") for step in planned]
    assert saved(ctl) == config
    assert apply(ctl, config) == []
    blockio.assert_works(client.disk("disk"), rng)


def test_a_sessions_only_path_is_replaced_under_io(lab, ctl, client, export, seed):
    old, new = lab.links
    disk = client.map("disk", [old])
    config = saved(ctl)
    config["sessions"][0] |= {"paths": [new.path], "tos": 16}
    config["exports"][0]["allow"] = ["192.0.2.0/24", "198.51.100.0/24"]
    io = verified_io(lab.client, disk.device, seed)
    assert apply(ctl, config) == ["done set_export", "done set_session", "done add_path",
                                  "done remove_path"]
    io.finish()
    assert saved(ctl) == config


def test_a_sessions_only_disk_is_mapped_anew_past_a_missing_export(ctl, disk):
    config = saved(ctl)
    config["exports"][0]["access"] = "ro"
    config["sessions"][0]["devices"] = [{"export": "missing"}, {"export": "disk", "access": "ro"}]
    assert apply(ctl, config, status=NOT_FOUND) == [
        "done unmap", "done set_export", "failed map", "done map"]
    assert disk.read("access") == "ro"


def test_a_wrong_file_changes_nothing_and_a_missing_disk_stops_no_other(lab, ctl, server, backing):
    exports = [{"name": "bad", "device": "/dev/null", "allow": "any", "access": "wo"},
               {"name": "good", "device": backing, "allow": "any"}]
    lab.client.write(FILE, json.dumps({"version": 1, "exports": exports}))
    assert ctl.error(f"apply {FILE}", "bad_config") == f'{FILE}: exports[0].access cannot be "wo"'
    assert server.exports() == []

    del exports[0]["access"]
    steps = apply(ctl, {"version": 1, "exports": exports}, status=NOT_FOUND)
    assert steps[-2:] == ["failed add_export", "done add_export"]
    assert [export.name for export in server.exports()] == ["good"]


@pytest.mark.long
def test_an_rtrs_session_is_shown_saved_and_brought_back(lab, ctl, rng):
    load_server(lab)
    first, second = disks.ram_disk(lab.server), disks.ram_disk(lab.server)
    for name, device in (("first", first), ("second", second)):
        ctl(f"export add {name} {device} --allow any --rtrs")
        ctl(f"map old {device} --path {lab.links[0].path} --protocol rtrs")
    assert ctl.text("session list").count(" rtrs ") == 2  # both ends
    config = saved(ctl)
    assert [device["export"] for device in config["sessions"][0]["devices"]] == [first, second]

    ctl(f"unmap old/{first}")
    assert apply(ctl, config) == ["done map"]
    assert saved(ctl) == config
    blockio.assert_works(ibnbd.Client(lab.client).disk(first, "old"), rng)
