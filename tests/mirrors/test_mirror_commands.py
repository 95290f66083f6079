# SPDX-License-Identifier: GPL-2.0
"""Making, changing, saving and dissolving mirrors."""

import json

import pytest

from lab import CommandFailed, disks, fio, lvm, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import DEFAULT, NEWEST, OTHER, each_kernel_in_full
from support.ibtrsctl import checked
from support.mirrors import HEAD, NODE, THREE, USUAL
from support.refusals import assert_refused
from support.traffic import verified_io


@pytest.mark.runs_on(DEFAULT, NEWEST, full=[OTHER, "debug"])
def test_a_disk_in_use_moves_to_another_server_and_grows(mirror, ctl, seed, rng):
    data = rng.randbytes(64 * KIB)
    mirror.write(25 * MIB, data)
    io = verified_io(mirror.guest, NODE, seed, depth=2, pause_s=0.1)
    mirror.add("fourth", size_mib=48)
    assert "one of only two legs" in ctl.error("mirror remove-leg db left/left", "invalid")
    ctl.text("mirror add-leg db fourth/fourth")
    assert ctl.text("wait mirror db --timeout 100") == NODE
    ctl("mirror remove-leg db left/left")
    assert mirror.members == {"right": "current", "third": "present", "fourth": "current"}
    blockio.assert_works(mirror.disk("left"), rng)

    assert "has room for" in ctl.error("mirror grow db --size 40M", "limit")
    backing = mirror.backing["right"]
    backing.reload(mirror.guest.run(f"dmsetup table {backing.name}").replace("65536", "98304"))
    wait_until(lambda: mirror.disk("right").size == 48 * MIB, "the leg to grow")
    assert ctl("mirror grow db")["mirrors"][0]["size_bytes"] == 47 * MIB
    mirror.write(46 * MIB, data)
    io.finish()
    assert ctl("mirror verify db")["mismatched_bytes"] == 0

    mirror.disk("right").session.write("path_timeout_ms", 7000)
    wait_until(lambda: '"timeout_ms":7000' in mirror.guest.read(
        "/sys/kernel/ibnbd_server/exports/third/mirror"), "a successor to learn how long to wait")
    ctl("mirror stop db")
    assert ctl("mirror start db")["mirrors"][0]["state"] == "running"
    for offset in (25 * MIB, 46 * MIB):
        mirror.assert_holds(offset, data)
    mirror.assert_legs_equal("right", "fourth")


@each_kernel_in_full
def test_legs_that_may_differ_are_compared_and_only_the_difference_is_copied(rig, ctl):
    rig.add("left"), rig.add("right")
    rig.add("third", size_mib=1)
    blockio.write(rig.guest, rig.backing["third"].device, 0, b"w" * 4 * KIB)
    blockio.write(rig.guest, rig.backing["left"].device, 9 * MIB, b"x" * 4 * KIB)
    mirror = rig.create()
    assert ctl("mirror verify db")["mismatched_bytes"] == 0
    assert mirror.written_mib("right") < 0.5
    assert rig.guest.attempt(f"head -c 1 {mirror.disk('third').device}").status == 1
    assert "I/O error" not in rig.guest.kernel_log()
    blockio.assert_holds(rig.guest, rig.backing["third"].device, 0, b"w" * 4 * KIB)

    blockio.write(rig.guest, rig.backing["right"].device, 3 * MIB, b"y" * 4 * KIB)
    assert ctl("mirror verify db", status=15)["mismatched_bytes"] > 0
    assert ctl("mirror verify db --repair")["repaired"]
    mirror.assert_legs_equal()


@each_kernel_in_full
@pytest.mark.long
def test_a_mirror_of_fresh_thin_volumes_reads_copies_and_allocates_nothing(rig, ctl):
    lvm.make_pool(rig.guest)
    for name in ("left", "right"):
        ctl(f"volume create {name} --pool {lvm.POOL} --size 1G --allow any --tcp")
        rig.map(name)
    mirror = rig.create()
    assert mirror.status["activity"] is None
    for volume in ctl("volume list")["volumes"]:
        assert volume["used_bytes"] <= 64 * KIB, "more than the bitmap's block"
        stat = rig.guest.read(f"/sys/block/{mirror.disk(volume['name']).name}/stat")
        assert int(stat.split()[2]) * 512 < 4 * MIB


def test_a_mirror_is_saved_shut_down_applied_and_removed(mirror, ctl, rng):
    guest, file = mirror.guest, "/tmp/config.json"
    guest.run(f"mkfs.ext4 -q {NODE}")
    folder = disks.mount(guest, NODE)
    guest.write(f"{folder}/file", "kept")
    assert "is in use" in ctl.error("mirror stop db", "busy")
    ctl(f"save {file}")
    saved = checked(guest.read(file), "config")
    assert (saved["version"], saved["mirrors"]) == (2, [
        {"name": "db", "legs": ["left/left", "right/right"], "witness": "third/third"}])
    del saved["exports"]
    guest.write(file, json.dumps(saved))
    assert ctl(f"apply {file}")["steps"] == []

    actions = [step["action"] for step in ctl("shutdown finish")["steps"]]
    assert actions[-7:] == ["unmount", "stop_mirror", *["unmap"] * 3, "unload", "unload"]
    mirror.server.load()
    for name in mirror.backing:
        mirror.export(name)
    assert ctl(f"apply {file}")["steps"][-1]["action"] == "start_mirror"
    assert mirror.status["state"] == "running", "a stop in good order needs no copy"
    assert guest.read(disks.mount(guest, NODE) + "/file") == "kept"
    disks.unmount_all(guest)

    ctl("mirror stop db")
    with pytest.raises(CommandFailed, match="Invalid exchange"):
        blockio.write(guest, mirror.disk("left").device, HEAD, bytes(4 * KIB))
    assert ctl.text(f"mirror create db {USUAL}") == NODE
    assert guest.read(disks.mount(guest, NODE) + "/file") == "kept", "a repeat has made it anew"
    disks.unmount_all(guest)
    ctl("mirror remove db")
    assert [export["mirror"] for export in ctl("export list")["exports"]] == [None] * 3
    blockio.assert_works(mirror.disk("left"), rng)
    assert "mirrors" not in json.loads(ctl.text("save"))


@each_kernel_in_full
def test_a_stop_fails_no_read_of_a_leg_such_as_udev_makes(mirror, ctl):
    leg = mirror.disk("left")
    reader = fio.Fio(mirror.guest, leg.device, rw="randread", rate_iops=200, time_based=True,
                     runtime="1h")
    wait_until(lambda: int(leg.read("openers")) > 1, "the reader to start")
    ctl("mirror stop db")
    assert leg.read("leg") == "none"
    assert reader.stop().reads
    assert "I/O error" not in mirror.guest.kernel_log()


@each_kernel_in_full
@pytest.mark.long
def test_a_read_that_a_legs_removal_cuts_short_is_not_logged_as_a_fault(rig):
    mirror = rig.create(THREE)
    leg, backing = mirror.disk("left"), mirror.backing["left"]
    backing.suspend()
    reader = mirror.guest.start(f"dd if={leg.device} of=/dev/null count=1 iflag=direct")
    wait_until(lambda: disks.in_flight(mirror.guest, leg.device)[0] == 1, "the read to start")
    removal = mirror.guest.start("ibtrsctl mirror remove-leg db left/left")
    with blockio.io_error():
        reader.wait()
    backing.resume()
    removal.wait()
    assert "I/O error" not in mirror.guest.kernel_log()


def test_what_cannot_be_a_mirror_is_refused_and_left_as_it_was(rig, ctl):
    left = rig.add("left")
    rig.add("right")
    rig.add("wide", disks.ram_disk(rig.guest, blocksize=4096))
    rig.server.export("plain", disks.ram_disk(rig.guest), wwid="id-plain", tcp=1)
    rig.map("plain")
    blockio.write(rig.guest, left.device, 4 * KIB, b"x" * 512)
    for legs, code, words in (("left/left", "invalid", "Give two or three"),
                              ("left/left left/other", "invalid", "same server"),
                              ("left/left nowhere/db", "not_found", "is not mapped"),
                              ("right/right wide/wide", "invalid", "blocks of 4096"),
                              ("right/right plain/plain", "unsupported", "no record"),
                              ("right/right left/left", "needs_force", "holds data")):
        line = "mirror create db --leg " + " --leg ".join(legs.split())
        result = rig.guest.attempt(f"ibtrsctl --json {line}")
        assert checked(result.stdout)["error"]["code"] == code and words in result.stdout, legs
    blockio.assert_holds(rig.guest, left.device, 4 * KIB, b"x" * 512)
    assert ctl("mirror status")["mirrors"] == []


@each_kernel_in_full
def test_a_server_refuses_an_older_number_and_keeps_the_newer_across_a_restart(rig):
    disk = rig.add("left")

    def vote(words, on=disk):
        on.write("vote", words)
        wait_until(lambda: on.read("vote") != "pending", "the answer")
        return on.read("vote")

    assert vote("look") == "seen 0 0 1 "
    assert vote("store 5 a text") == "granted"
    assert vote("claim 4") == vote("store 4 older") == "refused 52"
    reader = rig.client.map("left", ["tcp:127.0.0.1"], session="reader", access="ro")
    assert vote("claim 6", on=reader) == "refused 16"
    for words in ("claim", "claim 0", "claim 7 text", "look 1", "store x", "store 7 " + "x" * 2048):
        assert_refused(disk, "vote", words, "EINVAL")
    for words in ("attached", "none db", "lost db", "sole ../db"):
        assert_refused(disk, "leg", words, "EINVAL")

    rig.guest.run("rmmod ibnbd_server ibtrs_server")
    rig.server.load()
    export = rig.export("left")
    disk.wait_state("running")
    assert vote("look") == "seen 5 1 0 a text"
    disk.unmap()
    rig.ctl("mirror forget left")
    assert export.read("mirror") == ""
