# SPDX-License-Identifier: GPL-2.0
"""The volume commands, on a real thin pool."""

import pytest

from lab import lvm, wait_until
from lab.lvm import GROUP, POOL
from support import blockio
from support.blockio import KIB, MIB
from support.ibtrsctl import assert_promtool_accepts
from support.paths import disconnect_all, reconnect_all
from support.symptoms import complaints


def listed(ctl, name):
    return ctl(f"volume list {name}")["volumes"][0]


def test_a_volume_is_made_copied_grown_rolled_back_and_removed(lab, ctl, create, client, rng):
    monday, tuesday = rng.randbytes(64 * KIB), rng.randbytes(64 * KIB)
    assert create("vm-1")["used_bytes"] == 0
    disk = client.map("vm-1", lab.links[:1])
    blockio.write(lab.client, disk.device, 0, monday)
    assert ctl("volume snapshot vm-1 monday")["volumes"][0]["is_snapshot"]
    blockio.write(lab.client, disk.device, 0, tuesday)
    ctl("volume grow vm-1 --size 32M")
    wait_until(lambda: disk.size == 32 * MIB, "the client to follow")

    assert "is in use by lab@" in ctl.error("volume rollback vm-1 monday", "busy")
    blockio.assert_holds(lab.client, disk.device, 0, tuesday)
    snapshot, wwid = client.map("monday", access="ro"), disk.read("wwid")
    blockio.assert_holds(lab.client, snapshot.device, 0, monday)
    disk.unmap()
    wait_until(lambda: not listed(ctl, "vm-1")["sessions"], "the close")
    assert ctl("volume rollback vm-1 monday")["volumes"][0]["size_bytes"] == 16 * MIB
    disk = client.map("vm-1")
    blockio.assert_holds(lab.client, disk.device, 0, monday)
    assert disk.read("wwid") not in ("", wwid)
    ctl("volume remove vm-1 --force")
    assert lvm.logical_volumes(lab.server) == ["monday"]


@pytest.mark.long
def test_a_new_volume_has_none_of_anothers_data_and_a_discard_frees_space(lab, ctl, create, client,
                                                                          rng):
    create("old", "--size 1G --allow any")
    blockio.write(lab.server, f"/dev/{GROUP}/old", 0, rng.randbytes(MIB))
    ctl("volume remove old")
    create("new")
    disk = client.map("new", lab.links)
    for offset in range(0, MIB, 256 * KIB):
        blockio.write(lab.client, disk.device, offset, bytes(512))
    blockio.assert_holds(lab.client, disk.device, 0, bytes(2 * MIB))
    assert listed(ctl, "new")["used_bytes"] == 4 * 64 * KIB
    lab.client.run(f"blkdiscard {disk.device}")
    wait_until(lambda: ctl("volume list")["pools"][0]["data_used_bytes"] == 0, "the space")


@pytest.mark.long
def test_a_snapshot_under_load_has_every_acknowledged_write(lab, ctl, create, client):
    create("vm")
    disk = client.map("vm", lab.links)
    writer = lab.client.start_python("""
        import itertools, mmap, os, sys
        disk, block = os.open(sys.argv[1], os.O_WRONLY | os.O_DIRECT), mmap.mmap(-1, 512)
        for number in itertools.count(1):
            block[:8] = number.to_bytes(8, "little")
            os.pwrite(disk, block, number % 2048 * 512)
            print(end=".")""", disk.device)
    for name in ("first", "second", "third"):
        goal = len(writer.stdout) + 50
        wait_until(lambda: len(writer.stdout) >= goal, "writes")
        acknowledged = len(writer.stdout)
        ctl(f"volume snapshot vm {name}")
        data = blockio.read(lab.server, f"/dev/{GROUP}/{name}", 0, MIB)
        found = {int.from_bytes(data[at:at + 8], "little") for at in range(0, MIB, 512)} - {0}
        assert max(found) >= acknowledged
        assert found == set(range(max(1, max(found) - 2047), max(found) + 1))
    assert writer.running


@pytest.mark.long
def test_a_client_that_was_away_cannot_resume_after_a_rollback(lab, short_lease, server, ctl,
                                                               create, client, rng):
    create("vm")
    ctl("volume snapshot vm empty")
    disk = client.map("vm", lab.links)
    blockio.write(lab.client, disk.device, 0, rng.randbytes(4 * KIB), flags="direct,dsync")
    disconnect_all(disk.session)
    wait_until(lambda: not server.sessions(), "the lease to end")
    ctl("volume rollback vm empty")
    reconnect_all(disk.session)
    assert "its identity has changed" in disk.wait_state("failed")
    ctl.error("device revive lab/vm --force", "failed")


@pytest.mark.long
def test_volumes_return_with_their_rules_and_their_clients(lab, ctl, create, client, rng):
    create("vm", "--size 16M --allow 192.0.2.0/24,198.51.100.0/24 --tcp")
    ctl("export set vm --max-iops 5000 --allow-add 203.0.113.7")
    ctl("volume snapshot vm snap")
    ctl("volume clone snap copy --allow 192.0.2.9 --max-iops 0")
    disk, data = client.map("vm", lab.links), rng.randbytes(4 * KIB)
    blockio.write(lab.client, disk.device, 0, data)

    def rules():
        return {each["name"]: [each[key] for key in ("access", "allow", "max_iops", "tcp", "wwid")]
                for each in ctl("export list")["exports"]}

    before = rules()
    assert before["snap"][:4] == ["ro", *before["vm"][1:4]]
    assert before["copy"][0::2][:2] == ["rw", 0] and len(before["copy"][1]) == 1
    lab.server.run(f"rmmod ibnbd_server ibtrs_server; vgchange -an {GROUP}; vgchange -aay {GROUP}")
    assert not lab.server.exists(f"/dev/{GROUP}/vm")
    assert "export vm is missing: its volume is stopped" in complaints(lab.server)
    ctl("volume start")
    assert rules() == before
    blockio.assert_holds(lab.client, disk.device, 0, data)
    assert ctl("volume start")["steps"] == []
    assert ctl(f"export owner /dev/{GROUP}/snap")["export"] == "snap"


@pytest.mark.long
def test_what_is_not_its_own_is_never_touched(lab, ctl, create, backing):
    make = f"volume create %s --pool {POOL} --size 16M --allow any"
    lab.server.run(f"lvcreate --thin -V 16M -n theirs {POOL}")
    ctl(f"export add plain {backing} --allow any")
    assert "is not its own" in ctl.error(make % "theirs", "exists")
    lab.server.run(f"lvchange -an {GROUP}/theirs")
    assert "already exists" in ctl.error(make % "theirs", "exists")
    assert "is no volume" in ctl.error(make % "plain", "exists")
    assert "is no volume" in ctl.error("volume remove plain", "invalid")
    assert "nothing was removed" in lab.server.attempt("ibtrsctl volume remove theirs").stderr

    create("vm")
    lab.server.run(f"lvcreate --snapshot -L 4M -K -n backup {GROUP}/vm")
    assert "which LVM would remove with it" in ctl.error("volume remove vm", "busy")
    ctl.text("export remove vm")
    lab.server.run(f"lvremove -y {GROUP}/backup; lvrename {GROUP}/vm kept")
    assert f"renamed to {GROUP}/kept" in ctl.error("volume remove vm", "invalid")
    lab.server.run(f"lvremove -y {GROUP}/kept; lvcreate --thin -V 16M -n vm {POOL}")
    assert "has lost its logical volume" in ctl.error(make % "vm", "not_found")
    ctl("volume remove vm")
    assert lvm.logical_volumes(lab.server) == ["theirs", "vm"]


@pytest.mark.long
def test_a_refused_command_names_the_cause_and_changes_nothing(lab, ctl, create):
    def making(name="new", pool=POOL, size="16M", allow="any"):
        return f"volume create {name} --pool {pool} --size {size} --allow {allow}"

    create("vm", "--size 15M --allow any")
    ctl("volume snapshot vm snap")
    ctl("volume clone vm copy")
    before = ctl("volume list")["volumes"]
    for line, code, words in [
            (making(pool="none/thin"), "not_found", '"none" not found'),
            (making(pool=f"{GROUP}/none"), "not_found", "does not exist"),
            (making(pool=f"{GROUP}/vm"), "invalid", "is no thin pool"),
            (making("snapshot1"), "invalid", "reserved"),
            (making("a_tmeta"), "invalid", "reserved"),
            (making("vm"), "exists", "another pool, size or origin"),
            (making("vm", size="15M", allow="192.0.2.7"), "exists", "other settings"),
            ("volume clone vm new --allow-key none", "invalid", "--allow is required"),
            ("volume grow vm --size 8M", "invalid", "cannot shrink"),
            ("volume grow snap --size 1G", "invalid", "never changes"),
            ("volume snapshot none new", "not_found", "volume none does not exist"),
            ("volume rollback copy snap", "invalid", "is no snapshot of copy"),
            ("volume rollback vm copy", "invalid", "is no snapshot of vm"),
            ("export set snap --access rw", "failed", "is read-only")]:
        assert words in ctl.error(line, code), line
    ctl.unprivileged().error(making(), "needs_root")
    lab.server.run(f"lvchange --zero n {POOL}")
    assert "another's old data" in ctl.error(making(), "unsupported")
    with blockio.held_open(lab.server, f"/dev/{GROUP}/vm"):
        for line in ("volume remove vm", "volume rollback vm snap"):
            assert "in use" in ctl.error(line, "busy")
    assert ctl("volume list")["volumes"] == before
    assert lvm.logical_volumes(lab.server) == ["copy", "snap", "vm"]


@pytest.mark.long
def test_a_snapshot_does_not_pass_to_the_next_volume_of_its_origins_name(ctl, create):
    create("vm")
    ctl("volume snapshot vm snap")
    ctl("volume remove vm")
    create("vm")
    assert "is no snapshot of vm" in ctl.error("volume rollback vm snap", "invalid")
    assert "another pool, size or origin" in ctl.error("volume snapshot vm snap", "exists")


@pytest.mark.long
def test_a_pool_that_fills_shows_before_it_is_full(lab, ctl, create):
    create("vm", "--size 1G --allow any")
    assert not complaints(lab.server)
    blockio.repeat(lab.server, f"/dev/{GROUP}/vm", "write", 52, MIB)
    assert complaints(lab.server) == [f"pool {POOL} has used 81% of its data"]
    metrics = ctl.text("metrics") + "\n"
    assert_promtool_accepts(metrics)
    assert f'ibnbd_pool_used_bytes{{kind="data",pool="{POOL}"}} {52 * MIB}' in metrics
    assert ctl.unprivileged()("volume list")["pools"][0]["state"] == "unknown"


@pytest.mark.long
def test_commands_at_the_same_time_take_turns(lab, create):
    jobs = [lab.server.start(f"ibtrsctl volume create {name} --pool {POOL} --size 1G --allow any")
            for name in ("a", "b", "a", "b")]
    for job in jobs:
        job.wait()
    assert lvm.logical_volumes(lab.server) == ["a", "b"]
