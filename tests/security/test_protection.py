# SPDX-License-Identifier: GPL-2.0
"""Sessions with checksums or encryption: their data, their secrecy and their faults."""

import pytest

from lab import disks, fio, keys, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import each_kernel_in_full, everywhere, fault
from support.paths import busiest_link, reconnects, transport_totals
from support.traffic import verified_io

pytestmark = pytest.mark.tcp

encrypted = pytest.mark.parametrize("protection", ["encrypt"])
protected = pytest.mark.parametrize(
    "protection", ["encrypt", pytest.param("checksum", marks=pytest.mark.long)])

SIZES = (512, 4 * KIB, 8 * KIB, 8 * KIB + 512, 31 * KIB + 512, 32 * KIB, 129 * KIB, MIB)


@everywhere
@pytest.mark.adapters
@protected
def test_data_of_every_size_arrives_and_no_memory_is_exposed(lab, server, disk, backing, rng,
                                                             protection):
    for session in (disk.session, *server.sessions()):
        assert session.read("protect") == protection
    for size in SIZES:
        data = rng.randbytes(size)
        blockio.write(lab.client, disk.device, 512, data)
        blockio.assert_holds(lab.server, backing, 512, data)
        blockio.assert_holds(lab.client, disk.device, 512, data)
    totals = transport_totals(disk.session)
    assert totals["small_mr_used"] == totals["large_mr_used"] == totals["damaged_frames"] == 0


def captured(lab, link, action):
    capture = lab.server.start_program("tests/guest/packets.py", link.server.interface)
    wait_until(lambda: capture.stdout, "the capture")
    before = link.server.counter("rx_packets") + link.server.counter("tx_packets")
    action()
    goal = link.server.counter("rx_packets") + link.server.counter("tx_packets") - before
    wait_until(lambda: capture.stdout.count("\n") > goal - 8, "the packets")
    capture.signal()
    return b"".join(map(bytes.fromhex, capture.wait(check=False).stdout.split("\n")[1:-1]))


@pytest.mark.long
@pytest.mark.parametrize("protection", ["encrypt", "none"])
def test_a_capture_shows_names_and_data_only_without_encryption(lab, server, client, backing,
                                                                protection):
    secrets = {"session": b"secret-session", "export": b"secret-export", "small": b"small datum.",
               "large": b"large datum."}
    server.export("secret-export", backing)

    def use():
        disk = client.map("secret-export", lab.links[:1], session="secret-session")
        for kind, size in (("small", 4 * KIB), ("large", 48 * KIB)):
            data = (secrets[kind] * size)[:size]
            blockio.write(lab.client, disk.device, 0, data)
            blockio.assert_holds(lab.client, disk.device, 0, data)

    wire = captured(lab, lab.links[0], use)
    assert len(wire) > 2 * 52 * KIB
    shown = {kind for kind, secret in secrets.items() if secret in wire}
    assert shown == (set() if protection == "encrypt" else set(secrets))


@fault
@pytest.mark.parallel
@encrypted
def test_io_goes_on_through_renewals_a_failover_and_the_servers_restart(lab, frequent_renewals,
                                                                        server, attach, seed):
    backing = disks.loop(lab.server).device
    disk = attach(backing, allow_keys=keys.key_of(lab.client))
    io = verified_io(lab.client, disk.device, seed)
    wait_until(lambda: transport_totals(disk.session)["key_renewals"] >= 6, "new keys")
    assert transport_totals(disk.session)["damaged_frames"] == 0

    link = busiest_link(disk.session, lab.links)
    link.silence()
    disk.session.path(link).wait_disconnected()
    io.advance()
    link.heal()
    disk.session.wait_connected()

    lab.server.run("rmmod ibnbd_server ibtrs_server")
    server.load()
    server.export("disk", backing, allow_keys=keys.key_of(lab.client))
    io.finish()


@each_kernel_in_full
@pytest.mark.long
@pytest.mark.parallel
@protected
def test_pages_that_change_in_flight_raise_no_alarm(lab, server, disk):
    disk.session.write("path_timeout_ms", 60000)
    before = reconnects(disk.session)
    lab.client.start_python("""
        import mmap, os, sys
        pages = mmap.mmap(-1, 1 << 16)
        if not (child := os.fork()):
            for count in range(1 << 60):
                pages[::512] = bytes([count & 255]) * 128
        device = os.open(sys.argv[1], os.O_WRONLY | os.O_DIRECT)
        for size in (4096, 1 << 16) * 100:
            os.pwrite(device, memoryview(pages)[:size], 0)
        os.kill(child, 9)""", disk.device).wait()
    assert reconnects(disk.session) == before
    assert transport_totals(server.sessions()[0])["damaged_frames"] == 0


@each_kernel_in_full
@pytest.mark.long
@encrypted
def test_polled_queues_are_encrypted_too(lab, frequent_renewals, client, export):
    disk = client.map("disk", lab.links[:1], poll_queues=1)
    fio.Fio(lab.client, disk.device, ioengine="io_uring", hipri=True, rw="randwrite",
            bsrange="512-64k", iodepth=8, size="4m", **fio.VERIFY).wait()
    assert transport_totals(disk.session)["key_renewals"] >= 4
