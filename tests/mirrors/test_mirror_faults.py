# SPDX-License-Identifier: GPL-2.0
"""What a mirror does when a member, its service or its client fails."""

import pytest

from lab import disks, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import DEFAULT, NEWEST, OTHER, fault
from support.ibtrsctl import ALERTS, assert_promtool_accepts, metrics_lacking
from support.mirrors import HEAD, NODE, PAIR, THREE
from support.special_disks import WriteLog, set_medium_errors
from support.traffic import verified_io

on_each_md = pytest.mark.runs_on(DEFAULT, OTHER, NEWEST, full=["debug", "tcp-parallel"])


def start_write(mirror, offset=0):
    return blockio.start_write(mirror.guest, NODE, offset, b"w" * 4 * KIB)


def cut_off(mirror, name):
    """At once, and also for a member that has no link of its own."""
    path, = mirror.disk(name).session.paths()
    path.write("disconnect", 1)
    return lambda: path.write("reconnect", 1)


@on_each_md
def test_io_goes_on_without_a_lost_leg_which_then_gets_only_what_changed(mirror, ctl, seed, rng):
    events = ctl.stream("events --existing")
    events.expect(lambda event: event["mirror"] == "db", "the mirror")
    io = verified_io(mirror.guest, NODE, seed, depth=4, pause_s=0.02)
    mirror.links["right"].silence()
    mirror.wait_state("degraded", "right/right is stale: its server cannot be reached")
    io.finish()
    events.expect(lambda event: event["state"] == "degraded" and "right/right" in event["reason"],
                  "the event")
    assert "mirror db is degraded" in str(ctl("doctor", status=15)["findings"])
    assert "db is degraded: right/right" in mirror.service.job.stderr
    assert "only current leg" in ctl.error("wait spare --timeout 0", "timed_out")

    data, before = rng.randbytes(8 * KIB), mirror.written_mib("right")
    mirror.write(20 * MIB, data)
    mirror.links["right"].heal()
    mirror.wait_state("running")
    assert 2 <= mirror.written_mib("right") - before < 4
    mirror.assert_legs_equal()
    assert ctl.text("wait spare --timeout 5") == "Every mirror can do without this server."


@fault
@pytest.mark.parametrize("members", [PAIR, THREE], ids=["pair", "three"])
def test_other_shapes_survive_the_loss_of_each_leg_in_turn(rig, seed, members):
    mirror = rig.create(members)
    io = verified_io(mirror.guest, NODE, seed, depth=4, pause_s=0.02)
    for name, link in mirror.links.items():
        link.silence()
        mirror.wait_state("degraded", name)
        io.advance()
        link.heal()
        mirror.wait_state("running")
    io.finish()
    mirror.assert_legs_equal(*mirror.members)


@fault
def test_the_last_current_leg_is_waited_for_even_when_the_stale_one_returns(mirror):
    left, right = mirror.links.values()
    mirror.disk("left").write("no_path_timeout_s", 0)
    right.silence()
    mirror.wait_state("degraded")
    mirror.write(0, b"n" * 4 * KIB)
    left.silence()
    mirror.wait_state("waiting", "no other leg is")
    writer = start_write(mirror, MIB)
    right.heal()
    mirror.disk("right").wait_state("running")
    assert writer.running and mirror.members["right"] == "stale"

    left.heal()
    writer.wait()
    mirror.wait_state("running")
    mirror.assert_holds(0, b"n" * 4 * KIB)
    mirror.assert_legs_equal()


@fault
def test_without_a_majority_no_write_is_acknowledged_and_nothing_is_read(mirror):
    bring_back = cut_off(mirror, "third")
    mirror.wait_state("degraded", "third/third is away")
    mirror.links["left"].silence()
    mirror.wait_state("waiting", "too few members")
    before = mirror.guest.read(f"/sys/block/{mirror.disk('right').name}/stat").split()[0]
    readers = [mirror.guest.start(f"dd if={NODE} of=/dev/null bs=4k count=1 skip={at} iflag=direct")
               for at in (0, 2000, 4000, 6000)]
    writer = start_write(mirror)
    array = mirror.status["array"]
    wait_until(lambda: disks.in_flight(mirror.guest, array) == (4, 1),
               "all of the I/O to be waiting")
    assert mirror.guest.read(f"/sys/block/{mirror.disk('right').name}/stat").split()[0] == before

    bring_back()
    for job in (writer, *readers):
        job.wait()
    assert mirror.members["left"] == "stale"


@fault
def test_while_the_service_is_dead_only_io_that_needs_a_decision_waits(mirror, ctl):
    mirror.service.kill()
    mirror.write(0, b"a" * 4 * KIB)
    assert ctl("mirror status db")["mirrors"][0]["state"] == "unattended"
    mirror.links["left"].silence()
    writer = start_write(mirror)
    mirror.disk("left").wait_state("waiting")
    with pytest.raises(OSError, match="busy"):
        mirror.disk("left").unmap(force=True)
    assert writer.running

    mirror.service.start()
    writer.wait()
    mirror.links["left"].heal()
    mirror.wait_state("running")
    mirror.assert_legs_equal()


@fault
def test_a_leg_whose_disk_fails_is_dropped_and_gets_longer_and_longer_pauses(mirror, seed):
    backing = mirror.backing["right"]
    table = mirror.guest.run(f"dmsetup table {backing.name}")
    io = verified_io(mirror.guest, NODE, seed, depth=2, pause_s=0.05)
    backing.reload(f"0 {disks.sectors(mirror.guest, backing.device)} error")
    mirror.wait_state("degraded", "again and again")
    io.finish()
    backing.reload(table)
    mirror.wait_state("running")
    mirror.assert_legs_equal()


@on_each_md
@pytest.mark.long
def test_a_bad_sector_on_the_last_leg_fails_only_its_read_and_holds_up_a_copy(rig, rng):
    bad, data = 5 * MIB, rng.randbytes(8 * KIB)
    rig.add("left", disks.scsi_debug(rig.guest, 32, medium_error_start=(HEAD + bad) // 512,
                                     medium_error_count=1), blank=1)
    mirror = rig.create()
    bring_back = cut_off(mirror, "right")
    mirror.write(bad, data)
    wait_until(lambda: mirror.disk("left").read("leg") == "sole db", "md to have one leg")
    set_medium_errors(rig.guest, True)
    with blockio.io_error():
        blockio.read(rig.guest, NODE, bad, 4 * KIB)
    mirror.write(0, data)
    mirror.assert_holds(bad + 4 * KIB, data[4 * KIB:])

    bring_back()
    mirror.wait_state("waiting", "media errors")
    writer = start_write(mirror, MIB)
    set_medium_errors(rig.guest, False)
    writer.wait()
    mirror.wait_state("running")
    for offset in (0, bad):
        blockio.assert_holds(rig.guest, mirror.backing["right"].device, HEAD + offset, data)


@fault
def test_a_leg_whose_disk_hangs_is_dropped_after_the_io_timeout(rig):
    mirror = rig.create(PAIR)
    mirror.disk("left").write("io_timeout_s", 2)
    mirror.backing["left"].suspend()
    mirror.write(0, b"a" * 4 * KIB)
    mirror.write(0, b"b" * 4 * KIB)
    assert mirror.members == {"left": "stale", "right": "current"}
    mirror.backing["left"].resume()
    mirror.wait_state("running")
    blockio.assert_holds(mirror.guest, mirror.backing["left"].device, HEAD, b"b" * 4 * KIB)


@fault
def test_an_acknowledged_write_is_in_no_volatile_cache(rig):
    log = WriteLog(rig.guest)
    rig.add("left", log.device, blank=1)
    mirror = rig.create()
    mirror.write(2 * MIB, b"a" * 4 * KIB)
    assert any(entry.offset == HEAD + 2 * MIB and "fua" in entry.flags for entry in log.entries())


@on_each_md
def test_after_a_crash_the_mirror_starts_only_from_a_leg_that_is_proved_current(mirror, ctl):
    left, right = mirror.links.values()
    right.silence()
    mirror.wait_state("degraded")
    mirror.write(5 * MIB, b"n" * 4 * KIB)
    mirror.crash_client()
    left.silence()
    right.heal()
    mirror.disk("right").wait_state("running")
    mirror.disk("left").wait_state("waiting")
    assert "needs a current leg: left/left" in ctl.error("mirror start db --timeout 1", "timed_out")
    assert not mirror.guest.exists(NODE)
    mirror.add("fourth")
    assert "cannot change" in ctl.error("mirror add-leg db fourth/fourth --force", "busy")
    metrics = ctl.text("metrics") + "\n"
    assert_promtool_accepts(metrics)
    assert 'ibnbd_mirror_state{mirror="db",state="waiting"} 1' in metrics
    assert "ibnbd_mirror_state" not in metrics_lacking(ALERTS.read_text(), metrics)

    before = mirror.written_mib("right")
    left.heal()
    mirror.wait_state("running")
    assert 1 <= mirror.written_mib("right") - before < 3
    mirror.assert_holds(5 * MIB, b"n" * 4 * KIB)
    mirror.assert_legs_equal()


@fault
def test_a_write_that_a_crash_has_left_on_one_leg_ends_up_on_both_or_neither(mirror):
    mirror.write(0, b"o" * 4 * KIB)
    mirror.crash_client()
    blockio.write(mirror.guest, mirror.backing["right"].device, HEAD, b"t" * 4 * KIB)
    mirror.ctl("mirror start db")
    mirror.wait_state("running")
    mirror.assert_legs_equal()


@fault
def test_a_stale_leg_is_started_only_when_the_operator_names_it(mirror, ctl):
    left, right = mirror.links.values()
    mirror.write(0, b"o" * 4 * KIB)
    right.silence()
    mirror.wait_state("degraded")
    mirror.write(0, b"n" * 4 * KIB)
    mirror.crash_client()
    mirror.disk("left").unmap()
    right.heal()
    mirror.disk("right").wait_state("running")
    assert "is no leg" in ctl.error("mirror start db --trust third/third", "invalid")
    ctl("mirror start db --trust right/right")
    mirror.assert_holds(0, b"o" * 4 * KIB)
    assert mirror.members == {"right": "current"}

    mirror.map("left")
    assert "belongs to mirror" in ctl.error("mirror add-leg db left/left", "needs_force")
    ctl.text("mirror add-leg db left/left --force")
    mirror.wait_state("running")
    mirror.assert_legs_equal()


@fault
def test_a_server_that_has_lost_its_record_is_not_believed(mirror):
    mirror.guest.run("echo force >/sys/kernel/ibnbd_server/exports/right/remove; "
                     ": >/tmp/right.record")
    mirror.export("right")
    mirror.wait_state("degraded", "right/right is stale: it has lost its record")
    mirror.write(0, b"a" * 4 * KIB)


@fault
def test_the_mirror_outlasts_a_restart_of_all_of_its_servers(mirror, seed):
    io = verified_io(mirror.guest, NODE, seed, depth=2, pause_s=0.05)
    mirror.guest.run("rmmod ibnbd_server ibtrs_server")
    mirror.wait_state("waiting")
    mirror.server.load()
    for name in mirror.backing:
        mirror.export(name)
    io.finish()
    mirror.wait_state("running")
    mirror.assert_legs_equal()


@fault
def test_a_client_that_has_been_taken_over_is_fenced_until_it_is_stopped(mirror, ctl):
    """The other client is played by hand, through devices of its own."""
    text = mirror.guest.read("/sys/kernel/ibnbd_server/exports/left/mirror")
    number = 9 << 32
    stamp = f'"stamp":{number},"was":'
    for name in ("third", "left", "right"):
        other = mirror.client.map(name, ["tcp:127.0.0.1"], session=f"other-{name}", force=1)
        other.write("vote", f"store {number} " + text.replace('"stamp":', stamp))
        wait_until(lambda: other.read("vote") == "granted", "the vote")
        other.unmap()
        if name == "third":
            mirror.links["right"].silence()
            mirror.wait_state("fenced")
    mirror.links["right"].heal()
    writer = start_write(mirror)
    assert "is fenced" in ctl.error("mirror stop db", "needs_force")
    assert writer.running
    mirror.guest.attempt("ibtrsctl mirror stop db --force")
    assert writer.wait(check=False).status == 1
    ctl.text("mirror stop db")
    ctl("mirror start db")
    mirror.wait_state("running")


@fault
def test_legs_that_have_all_failed_are_revived(mirror):
    mirror.service.kill()
    for name in mirror.links:
        mirror.guest.run(f"echo force >/sys/kernel/ibnbd_server/exports/{name}/remove")
        wait_until(lambda: mirror.disk(name).read("cause") == "removed", "the leg to fail")
    mirror.service.start()
    writer = start_write(mirror)
    mirror.wait_state("waiting")
    for name in mirror.links:
        mirror.export(name)
    writer.wait()
    mirror.wait_state("running")


@fault
def test_a_leg_that_has_shrunk_does_not_rejoin_with_its_end_missing(mirror):
    backing = mirror.backing["right"]
    table = mirror.guest.run(f"dmsetup table {backing.name}")
    backing.reload(table.replace("65536", "32768"))
    mirror.wait_state("degraded", "right/right is stale")
    backing.reload(table)
    with pytest.raises(OSError, match="busy"):
        mirror.disk("right").write("revive", 1)
    mirror.write(30 * MIB, b"a" * 4 * KIB)
    assert mirror.members["right"] == "stale"


@fault
def test_a_write_to_new_space_reaches_a_leg_that_was_lost_while_the_mirror_grew(mirror, ctl):
    # Reading the new space of one is slow, so that the comparison does not get far.
    mirror.guest.run("modprobe dm-delay")
    for name, delay_ms in (("left", 0), ("right", 1000)):
        backing = mirror.backing[name]
        table = mirror.guest.run(f"dmsetup table {backing.name}")
        rest = f"{table.split()[3]} 65536"
        backing.reload(f"{table}\n65536 65536 delay {rest} {delay_ms} {rest} 0")
        wait_until(lambda: mirror.disk(name).size == 64 * MIB, "the leg to grow")
    mirror.write(0, b"o" * 4 * KIB)  # md marks the new space only if it has counters nearby
    ctl("mirror grow db")
    bring_back = cut_off(mirror, "right")
    mirror.wait_state("degraded")
    mirror.write(60 * MIB, b"n" * 4 * KIB)
    mirror.crash_client()
    bits = blockio.read(mirror.guest, mirror.backing["left"].device, 4 * KIB, 512)[256:]
    assert int.from_bytes(bits, "little") >> 60 & 1, "only a later comparison would mend it"
    bring_back()
    ctl("mirror start db")
    mirror.wait_state("running")
    blockio.assert_holds(mirror.guest, mirror.backing["right"].device, HEAD + 60 * MIB,
                         b"n" * 4 * KIB)


@fault
def test_a_service_that_died_while_it_attached_a_leg_leaves_the_mirror_writable(mirror):
    bring_back = cut_off(mirror, "right")
    md, leg = f"/sys/block/{mirror.status['array']}/md", mirror.disk("right")
    wait_until(lambda: not mirror.guest.exists(f"{md}/dev-{leg.name}") and
               mirror.guest.read(f"{md}/sync_action").strip() == "idle", "the leg to be out")
    mirror.service.kill()
    bring_back()
    leg.wait_state("running")
    mirror.guest.run(f"echo frozen >{md}/sync_action; cat /sys/block/{leg.name}/dev >{md}/new_dev; "
                     f"echo insync >{md}/dev-{leg.name}/state")
    mirror.service.start()
    wait_until(lambda: mirror.members["right"] == "current", "the leg to rejoin")
    mirror.write(0, b"a" * 4 * KIB)
    mirror.assert_legs_equal()
