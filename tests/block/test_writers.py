# SPDX-License-Identifier: GPL-2.0
"""When an exclusive export changes hands, and what its record keeps across a restart."""

import pytest

from lab import wait_until
from support import blockio
from support.blockio import KIB
from support.configs import fault
from support.hosts import RECORD
from support.paths import disconnect_all, reconnect_all
from support.refusals import assert_refused, errno_of
from support.special_disks import TwoSpeedDisk, stallable
from support.symptoms import log_lines

SLOT_SIZE = 4096


@fault
def test_a_holder_that_is_away_keeps_its_export_while_another_host_waits(lab, client, export,
                                                                         clients, rng):
    holder = clients.map("a")
    assert f"session {export.read('sessions').split()[0]} of host " in clients.refusal("b")
    clients.send_away(holder)
    rival = lab.client.start(f"echo {clients.words('b')} >{client.folder}/map_device")
    wait_until(lambda: log_lines(lab.client, "must wait: host .* its lease ends in"), "the wait")

    reconnect_all(holder.session)
    assert "busy" in rival.wait(check=False).stderr
    blockio.assert_works(holder, rng)


@fault
@pytest.mark.long
def test_another_host_gets_the_export_when_the_lease_has_ended(lab, short_lease, server, export,
                                                               clients, symptoms, rng):
    holder = clients.map("a")
    session, = server.sessions()
    clients.send_away(holder)
    blockio.assert_works(clients.map("b"), rng)
    assert log_lines(lab.server, f"{session.name}.*lease|lease.*{session.name}|its lease ends in")
    reconnect_all(holder.session)
    symptoms.of_disks("another_writer", "another writer", export=export, disk=holder)


@pytest.mark.long
def test_a_holder_that_waits_for_its_own_io_keeps_its_lease(lab, server, client, clients, rng):
    hanging = stallable(lab.server)
    server.export("disk", hanging.device)
    holder = clients.map("a")
    holder.write("io_timeout_s", 1)
    hanging.suspend()
    with blockio.io_error():
        blockio.write(lab.client, holder.device, 0, bytes(512))
    wait_until(lambda: not server.exports()[0].read("sessions"), "the holder to ask anew")
    rival = lab.client.start(f"echo {clients.words('b')} >{client.folder}/map_device")
    wait_until(lambda: log_lines(lab.client, "must wait: .* lease"), "the rival to wait")
    hanging.resume()
    assert "busy" in rival.wait(check=False).stderr
    blockio.assert_works(holder, rng)


@pytest.mark.long
def test_an_export_that_is_never_taken_over_yields_only_to_force(short_lease, server, export,
                                                                 clients, rng):
    export.write("takeover", "never")
    clients.send_away(clients.map("a"))
    assert "never taken over" in clients.refusal("b")
    wait_until(lambda: not server.sessions(), "the lease to run out")
    assert export.read("holder") in clients.refusal("b")
    blockio.assert_works(clients.map("b", force=True), rng)


@fault
@pytest.mark.long
def test_force_takes_an_export_from_a_live_holder_after_its_writes(lab, server, clients, rng):
    slow, data = TwoSpeedDisk(lab.server, 2000), rng.randbytes(4 * KIB)
    export = server.export("disk", slow.device)
    holder = clients.map("a")
    blockio.start_write(lab.client, holder.device, slow.SLOW, rng.randbytes(4 * KIB))
    slow.wait_holding()
    blockio.write(lab.client, clients.map("b", force=True).device, slow.FAST, data)
    slow.wait_idle()
    blockio.assert_holds(lab.server, slow.below, 0, data)
    assert "another writer" in holder.wait_state("failed: ")
    wait_until(lambda: export.read("state").endswith(" by force"), "the server to say so")


@fault
def test_a_client_that_lost_its_export_cannot_resume_after_a_restart(lab, restart, clients, rng):
    restart()
    loser = clients.map("a")
    clients.send_away(loser)
    stale = blockio.start_write(lab.client, loser.device, 0, rng.randbytes(4 * KIB))
    successor = clients.map("b", force=True)
    blockio.assert_works(successor, rng)
    disconnect_all(successor.session)
    before = blockio.read(lab.server, restart().read("device"), 0, 4 * KIB)

    reconnect_all(loser.session)
    assert "Input/output error" in stale.wait(check=False).stderr
    assert "another writer" in loser.wait_state("failed: ")
    reconnect_all(successor.session)
    blockio.assert_holds(lab.client, successor.device, 0, before)


@pytest.mark.long
def test_a_restart_does_not_free_an_export_for_another_host(restart, clients, rng):
    restart(takeover="never")
    holder = clients.map("a")
    clients.send_away(holder)
    assert restart(takeover="never").read("holder") in clients.refusal("b")
    reconnect_all(holder.session)
    blockio.assert_works(holder, rng)


@pytest.mark.long
def test_a_holder_that_was_away_cannot_resume_after_its_export_was_removed(short_lease, server,
                                                                           restart, clients):
    export = restart()
    holder = clients.map("a")
    clients.send_away(holder)
    wait_until(lambda: not server.sessions(), "the lease to run out")
    export.remove()
    restart()
    reconnect_all(holder.session)
    assert "another writer" in holder.wait_state("failed: ")


@pytest.mark.long
def test_a_record_outlives_one_torn_slot_and_says_when_both_are(restart, clients, symptoms):
    def tear(*slots):
        return ";".join(f"printf torn | dd of={RECORD} seek={slot * SLOT_SIZE + 40} bs=1 "
                        "conv=notrunc status=none" for slot in slots)

    restart()
    clients.send_away(clients.map("a"))
    export = restart(tear(0))
    assert export.read("record_state") == "intact" and export.read("holder")
    export = restart(tear(1))
    assert (export.read("record_state"), export.read("holder")) == ("damaged", "")
    symptoms.of_disks("record", "was damaged", export=export)


@pytest.mark.long
def test_no_writer_is_admitted_whom_the_record_cannot_hold(lab, server, client, clients, backing,
                                                           symptoms, rng):
    lab.server.run("mkdir /tmp/full; mount -t tmpfs -o size=16k full /tmp/full; "
                   ": >/tmp/full/record; fallocate -l 16k /tmp/full/filler")
    lab.server.defer("umount --lazy /tmp/full; rmdir /tmp/full")
    export = server.export("disk", backing, record="/tmp/full/record")
    assert "record" in assert_refused(client, "map_device", clients.words("a"), "EIO",
                                      "ibnbd_client")
    symptoms.of_disks("record", "cannot be written", export=export)
    lab.server.run("rm /tmp/full/filler")
    holder = clients.map("a")

    # The eviction of a reader is a change that fails, and costs the holder nothing.
    clients.map("reader", access="ro")
    lab.server.run("truncate -s 0 /tmp/full/record; fallocate -l 16k /tmp/full/filler")
    reader, = (line.split()[0] for line in export.read("sessions").splitlines() if " ro" in line)
    assert errno_of(export, "evict", reader) == "ENOSPC"
    assert_refused(client, "map_device", clients.words("b") + " force=1", "EIO", "ibnbd_client")
    blockio.assert_works(holder, rng)


@fault
@pytest.mark.long
def test_evicting_a_client_returns_when_its_writes_have_ended(lab, server, clients, ctl, symptoms,
                                                              rng):
    slow = TwoSpeedDisk(lab.server, 4000)
    export = server.export("disk", slow.device)
    holder = clients.map("a")
    session = export.read("sessions").split()[0]
    assert f"disk is held by {export.read('holder')} ({session}, rw)" in ctl.text("export list")
    blockio.start_write(lab.client, holder.device, slow.SLOW, bytes(4 * KIB))
    slow.wait_holding()

    ctl(f"export evict disk {lab.links[0].client.ipv4}")
    assert not slow.holding
    symptoms.of_disks("evicted", "has evicted", export=export, disk=holder)
    blockio.assert_works(clients.map("b"), rng)
