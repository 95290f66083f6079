# SPDX-License-Identifier: GPL-2.0
"""Persistent reservations on mapped disks."""

import random

import pytest

from lab import disks, ibnbd, wait_until
from support import blockio
from support.blockio import KIB
from support.configs import NEWEST, fault, two_guests
from support.hosts import HOST_ID, RECORD
from support.paths import disconnect_all, reconnect_all
from support.reservations import (EXCLUSIVE_ACCESS, IGNORE_KEY, WRITE_EXCLUSIVE,
                                  WRITE_EXCLUSIVE_REG_ONLY, lio_disks, results_of, start_calls)
from support.special_disks import TwoSpeedDisk, stallable

BOTH_REGISTER = ("0 register 0 1", "1 register 0 2")


def devices_of(clients, names="ab"):
    return [clients.map(name).device for name in names]


def table_of_calls(reads_keys):
    """Every type under every call of a holder, a registrant and a stranger, and then a ramble."""
    look = ["all rights", *(["2 state"] if reads_keys else [])]
    reset = [f"0 register 0 1 {IGNORE_KEY}", "0 clear 1"]
    calls = []
    for kind in range(1, 7):
        for index, key in enumerate((1, 2, 3)):
            # LIO uses freed memory after the others, so only the unit tests have those.
            victims = [(0, 1, 2, 7), (0, 1, 7), (1, 7)] if kind < 5 else [(0, 2, 7), (7,), (2, 7)]
            for call in (*(f"{name} {key} {other}" for name in ("reserve", "release")
                           for other in (kind, kind % 6 + 1)),
                         *(f"preempt {key} {victim} {kind % 6 + 1}" for victim in victims[index]),
                         f"abort {key} {1 if kind < 5 else 7} {kind}", f"register {key} 0",
                         f"register {key} 9", f"clear {key}"):
                calls += [*reset, *BOTH_REGISTER, f"0 reserve 1 {kind}", f"{index} {call}", *look]
    calls += reset
    ramble = random.Random(1)
    for _ in range(300):
        index, kind = ramble.randrange(3), ramble.randrange(1, 5)
        key, other = index + 1, ramble.choice([0, *{1, 2, 3} - {index + 1}])
        calls += [f"{index} " + ramble.choice([
            f"register 0 {key}", f"register 0 {key} {IGNORE_KEY}", f"register {key} 0",
            f"reserve {key} {kind}", f"reserve {key} {kind}", f"release {key} {kind}",
            f"preempt {key} {other} {kind}", f"abort {key} {other} {kind}"]), *look]
    return calls


@pytest.mark.long
@pytest.mark.runs_on("6.12-rxe", NEWEST)
def test_a_table_of_calls_has_the_results_that_lio_gives(lab, restart, clients):
    restart(shared=True)
    calls = table_of_calls(reads_keys=lab.config.kernel == "newest")
    ours = results_of(lab.client, devices_of(clients, "abc"), *calls)
    # tcm_loop deadlocks on an abort. With nothing in flight, it is the same as a preempt.
    theirs = results_of(lab.client, lio_disks(lab.client, 3),
                        *(call.replace("abort", "preempt") for call in calls))
    # SCSI asks for a conflict where LIO tells a stranger that it is not ready.
    theirs = ["conflict" if result == "io-error" else result for result in theirs]
    assert [(calls[max(0, at - 3):at + 1], ours[at], theirs[at]) for at in range(len(calls))
            if ours[at] != theirs[at]] == []
    assert {"ok", "conflict", "EINVAL", "rw r- r-", "rw rw --"} <= set(ours)


@fault
@pytest.mark.tcp
def test_a_preempt_returns_only_when_the_losers_writes_have_ended(lab, server, clients, rng):
    slow, data = TwoSpeedDisk(lab.server, 3000), rng.randbytes(4 * KIB)
    export = server.export("disk", slow.device, shared=True)
    both = devices_of(clients)
    results_of(lab.client, both, *BOTH_REGISTER, f"0 reserve 1 {WRITE_EXCLUSIVE}")
    blockio.start_write(lab.client, both[0], slow.SLOW, rng.randbytes(4 * KIB))
    slow.wait_holding()
    assert results_of(lab.client, both, f"1 preempt 2 1 {EXCLUSIVE_ACCESS}") == ["ok"]
    assert not slow.holding
    blockio.write(lab.client, both[1], slow.FAST, data)
    assert "Invalid exchange" in blockio.start_write(lab.client, both[0], slow.FAST,
                                                     bytes(512)).wait(check=False).stderr
    blockio.assert_holds(lab.server, slow.below, 0, data)
    assert export.read("reservation") == "exclusive-access"
    assert export.read("registrants").split()[:2] == ["0x0000000000000002", "1"]
    assert "conflicts 1\n" in export.read("stats")


@fault
@pytest.mark.long
def test_a_losers_writes_that_wait_for_a_limit_never_start(lab, server, backing, clients):
    export = server.export("disk", backing, shared=True)
    both = devices_of(clients)
    results_of(lab.client, both, *BOTH_REGISTER, f"0 reserve 1 {WRITE_EXCLUSIVE_REG_ONLY}")
    export.write("max_iops", 1)
    writes = lab.client.start(f"fio --name=w --filename={both[0]} --direct=1 --ioengine=libaio "
                              "--rw=randwrite --iodepth=128 --number_ios=128")
    wait_until(lambda: export.counters("stats")["waiting"] > 100, "the writes to wait")
    assert results_of(lab.client, both, f"1 abort 2 1 {WRITE_EXCLUSIVE_REG_ONLY}") == ["ok"]
    written = disks.sectors_written(lab.server, backing)
    assert results_of(lab.client, both, "0 register 0 1") == ["ok"]
    export.write("max_iops", 0)
    assert writes.wait(check=False).status
    assert disks.sectors_written(lab.server, backing) == written


@fault
@pytest.mark.long
def test_a_change_waits_for_a_path_and_runs_once(lab, server, clients):
    hanging = stallable(lab.server)
    server.export("disk", hanging.device, shared=True)
    loser = clients.map("a")
    winner = clients.map("b")
    winner.session.add_path(lab.links[1])
    winner.session.wait_connected()
    both = [loser.device, winner.device]
    results_of(lab.client, both, *BOTH_REGISTER, f"0 reserve 1 {WRITE_EXCLUSIVE}")
    hanging.suspend()
    blockio.start_write(lab.client, loser.device, 0, bytes(512))
    export, = server.exports()
    wait_until(lambda: export.counters("stats")["in_flight"], "the write")
    # A second run would find no such key.
    preempt = start_calls(lab.client, both, f"1 preempt 2 1 {WRITE_EXCLUSIVE}")
    wait_until(lambda: "0001 " not in export.read("registrants"), "the preempt")
    repeat = start_calls(lab.client, both, "0 reserve 1 1")
    disconnect_all(winner.session)
    assert repeat.running
    hanging.resume()
    reconnect_all(winner.session)
    assert (preempt.wait().stdout, repeat.wait().stdout) == ("ok\n", "conflict\n")


@fault
@pytest.mark.long
def test_a_server_unloads_under_a_waiting_preempt_which_is_not_repeated(lab, server, clients):
    hanging = stallable(lab.server)
    export = server.export("disk", hanging.device, shared=True)
    both = devices_of(clients)
    results_of(lab.client, both, *BOTH_REGISTER, f"0 reserve 1 {WRITE_EXCLUSIVE}")
    hanging.suspend()
    blockio.start_write(lab.client, both[0], 0, bytes(512))
    wait_until(lambda: export.counters("stats")["in_flight"], "the write")
    preempt = start_calls(lab.client, both, f"1 preempt 2 1 {WRITE_EXCLUSIVE}")
    wait_until(lambda: "0001 " not in export.read("registrants"), "the preempt")
    unload = lab.server.start("rmmod ibnbd_server")
    assert preempt.wait().stdout == "path-failed\n"
    hanging.resume()
    unload.wait()


@pytest.mark.long
def test_they_outlast_a_restart_and_a_new_map_but_not_the_export(lab, ctl, server, client, restart,
                                                                 clients):
    restart(shared=True)
    both = devices_of(clients)
    results_of(lab.client, both, *BOTH_REGISTER, f"1 reserve 2 {WRITE_EXCLUSIVE}")
    export = restart(shared=True)
    assert results_of(lab.client, both, "all rights") == ["r- rw"]
    client.disk("disk", "b").unmap()
    assert "of a host that is away, which holds it write-exclusive" in ctl.text("export list")
    both[1] = clients.map("b").device
    assert results_of(lab.client, both, "all rights") == ["r- rw"]
    export.remove(force=True)
    assert restart().read("reservation") == "none"
    assert lab.server.read_bytes(RECORD)[8] == 1


@pytest.mark.long
def test_a_reader_cannot_reserve_and_bad_calls_are_refused(lab, export, clients):
    writer = clients.map("a")
    reader = clients.map("b", access="ro")
    assert results_of(lab.client, [writer.device], "0 register 0 1 2", "0 register 0 1",
                      "0 reserve 1 0", "0 reserve 1 7", "0 reserve 1 1 1") == [
        "EOPNOTSUPP", "ok", "EINVAL", "EINVAL", "EOPNOTSUPP"]
    refused = lab.client.start_python("""
        import fcntl, os, struct, sys
        fcntl.ioctl(os.open(sys.argv[1], os.O_RDONLY), 0x401870c8, struct.pack("QQQ", 0, 2, 0))
        """, reader.device).wait(check=False)
    assert "Read-only file system" in refused.stderr


@two_guests
@pytest.mark.long
def test_they_outlast_the_servers_loss_of_power(lab, client):
    def serve():
        folder = disks.mount(lab.server, disks.virtio_disk(lab.server, "second"))
        lab.server.mounts.pop()
        lab.server.defer(f"umount {folder}")
        lab.server.run(f"[ -e {folder}/record ] || {{ : >{folder}/record; sync; }}")
        server = ibnbd.Server(lab.server)
        server.load()
        server.export("disk", disks.virtio_disk(lab.server, "first"), shared=True, wwid="first",
                      record=f"{folder}/record")

    lab.server.run(f"mkfs.ext4 -qF {disks.virtio_disk(lab.server, 'second')}")
    serve()
    both = []
    for name in "ab":
        lab.client.write(HOST_ID, name)
        both.append(client.map("disk", lab.links, session=name).device)
    results_of(lab.client, both, *BOTH_REGISTER, f"0 reserve 1 {WRITE_EXCLUSIVE}",
               f"1 preempt 2 1 {EXCLUSIVE_ACCESS}")
    lab.reboot(lab.server)
    serve()
    assert results_of(lab.client, both, "all rights", "0 reserve 1 1") == ["-- rw", "conflict"]
