# SPDX-License-Identifier: GPL-2.0
"""Lost paths and restarts over the rtrs protocol."""

import pytest

from lab import disks, ibnbd, wait_until
from support import blockio, special_disks
from support.blockio import KIB
from support.mainline import FEW_CHUNKS, also_on_debug, load_server, on_each_kernel
from support.paths import disconnect_all, reconnect_all, reconnects
from support.refusals import errno_of
from support.special_disks import TwoSpeedDisk
from support.traffic import verified_io

pytestmark = pytest.mark.parallel

either_mode = pytest.mark.parametrize("invalidate", ["Y", "N"])
two_guests = pytest.mark.runs_on("pair", "6.1-pair", "newest-pair")
# A mainline end notices a silent link after half a minute.
MAINLINE_LIMIT_S = 120


def wait_carrying(path):
    goal = path.rdma().requests + 8
    wait_until(lambda: path.rdma().requests >= goal, f"I/O on {path.name}")


def reconnect_mainline(path):
    """Spares its pause of half a minute. It refuses while it is still taking the path apart."""
    wait_until(lambda: errno_of(path, "reconnect", 1) is None, "RTRS to reconnect", interval=0.5,
               timeout=MAINLINE_LIMIT_S)


def cut_one_path_of_ours(lab, disk, seed):
    disk.session.write("mp_policy", "round-robin")
    path = disk.session.path(lab.links[0])
    io = verified_io(lab.client, disk.device, seed)
    wait_carrying(path)
    lab.links[0].silence()
    path.wait_disconnected(timeout=15)
    io.advance()
    assert path.rdma().failed_over > 0
    lab.links[0].heal()
    path.wait_connected(MAINLINE_LIMIT_S)
    wait_carrying(path)
    io.finish()


@pytest.mark.long
@on_each_kernel
@either_mode
def test_a_cut_on_the_way_to_a_mainline_server_is_noticed_quickly(lab, connect, backing, invalidate,
                                                                  seed):
    cut_one_path_of_ours(lab, connect("ibtrs-to-rnbd", invalidate, backing), seed)


@pytest.mark.long
@pytest.mark.runs_on("debug")
def test_a_path_fails_over_and_returns_with_ibtrs_at_both_ends(lab, connect, backing, seed):
    cut_one_path_of_ours(lab, connect("ibtrs-to-ibtrs", "Y", backing), seed)


@pytest.mark.long
@on_each_kernel
@either_mode
def test_a_mainline_client_survives_a_cut(lab, connect, mainline_client, backing, invalidate, seed):
    disk = connect("rnbd-to-ibtrs", invalidate, backing)
    lab.client.write("/sys/class/rtrs-client/mainline/mpath_policy", "round-robin")
    session, = ibnbd.Server(lab.server).sessions()
    path = mainline_client.path(lab.links[0].path)
    io = verified_io(lab.client, disk.device, seed)
    wait_carrying(session.path(lab.links[0]))
    lab.links[0].silence()
    wait_until(lambda: path.read("state") != "connected", timeout=MAINLINE_LIMIT_S)
    io.advance()
    lab.links[0].heal()
    reconnect_mainline(path)
    wait_carrying(session.path(lab.links[0]))
    io.finish()


@also_on_debug
def test_a_write_that_fails_over_cannot_land_after_a_later_one(lab, connect):
    """On a mainline server the two runs race. Here the first answers for both."""
    slow = TwoSpeedDisk(lab.server, 3000)
    disk = connect("ibtrs-to-ibtrs", "Y", slow.device)
    first = blockio.start_write(lab.client, disk.device, slow.SLOW, b"A" * 4 * KIB)
    slow.wait_holding()
    path, = (path for path in disk.session.paths() if path.rdma().in_flight)
    path.disconnect()
    first.wait()
    assert slow.bytes_written == 4 * KIB and not slow.holding
    blockio.write(lab.client, disk.device, slow.FAST, b"B" * 4 * KIB)
    slow.wait_idle()
    blockio.assert_holds(lab.server, slow.below, 0, b"B" * 4 * KIB)


@pytest.mark.long
@also_on_debug
def test_a_chunk_that_was_given_up_is_not_used_for_another_disk(lab, connect, backing):
    stalled = special_disks.stallable(lab.server)
    lab.client.modprobe("ibtrs_client", queue_depth=1)  # so that both writes get one chunk
    doomed, other = (connect("ibtrs-to-ibtrs", "Y", device) for device in (stalled.device, backing))
    wait_until(lambda: lab.client.attempt(f"head -c1 {doomed.device}").status == 0)
    stalled.suspend()
    write = blockio.start_write(lab.client, doomed.device, 0, b"A" * 4 * KIB)
    wait_until(lambda: any(path.rdma().in_flight for path in other.session.paths()))
    doomed.unmap(force=True)
    assert write.wait(check=False).status
    blockio.write(lab.client, other.device, 0, b"B" * 4 * KIB)
    stalled.resume()
    wait_until(lambda: disks.sectors_written(lab.server, stalled.device))
    blockio.assert_holds(lab.server, stalled.device, 0, b"A" * 4 * KIB)


@pytest.mark.long
@on_each_kernel
def test_a_mainline_client_gets_no_chunk_back_while_a_disk_has_it(lab, rtrs_server,
                                                                  mainline_client):
    slow = TwoSpeedDisk(lab.server, 15000)
    rtrs_server.export("disk", slow.device, rtrs=True)
    disk = mainline_client.map("disk", [link.path for link in lab.links])
    session, = rtrs_server.sessions()
    write = blockio.start_write(lab.client, disk.device, slow.SLOW, b"A" * 4 * KIB)
    slow.wait_holding()
    idle, busy = sorted(lab.links, key=lambda link: session.path(link).rdma().in_flight)
    unheard, carrier = (mainline_client.path(link.path) for link in (idle, busy))
    idle.silence()  # the server does not hear of its end, and so keeps the session
    leaving = lab.client.start(f"echo 1 >{unheard.folder}/disconnect")
    wait_until(lambda: unheard.read("state") != "connected", interval=0.01)
    carrier.write("disconnect", 1)
    assert write.wait(check=False).status and slow.holding
    reconnect_mainline(carrier)
    assert not slow.holding
    idle.heal()
    leaving.wait()


@pytest.mark.long
@on_each_kernel
def test_each_device_finds_its_own_disk_after_an_outage(lab, connect, seed):
    """A mainline server starts its ids afresh, so the survivor's old one names nothing or worse."""
    backings = [disks.ram_disk(lab.server) for _ in range(3)]
    gone, *kept = [connect("ibtrs-to-rnbd", "Y", backing) for backing in backings]
    gone.unmap()
    streams = [verified_io(lab.client, disk.device, seed + number)
               for number, disk in enumerate(kept)]
    disconnect_all(kept[0].session)
    for disk in kept:
        disk.wait_state("waiting")
    wait_until(lambda: not lab.server.listdir("/sys/class/rtrs-server"), "the server to forget")
    reconnect_all(kept[0].session)
    for stream in streams:
        stream.finish()


@pytest.mark.long
@on_each_kernel
def test_a_new_path_is_not_used_until_an_old_one_confirms_the_session(lab, connect, backing, rng):
    disk = connect("ibtrs-to-rnbd", "Y", backing)
    disk.session.write("path_timeout_ms", 5000)
    old, new = (disk.session.path(link) for link in lab.links)
    new.disconnect()
    lab.links[0].silence()
    new.reconnect()
    wait_until(lambda: new.connected or "confirm" in new.read("detail"))
    assert old.connected and not new.connected
    lab.links[0].heal()
    new.wait_connected()
    blockio.assert_works(disk, rng)


@pytest.mark.long
@on_each_kernel
def test_a_stalled_disk_of_a_mainline_server_causes_no_reconnect(lab, connect, rng):
    stalled = special_disks.stallable(lab.server)
    disk = connect("ibtrs-to-rnbd", "Y", stalled.device)
    before = reconnects(disk.session)
    stalled.suspend()
    write = blockio.start_write(lab.client, disk.device, 0, rng.randbytes(4 * KIB))
    path = wait_until(lambda: next((path for path in disk.session.paths()
                                    if path.rdma().in_flight), None))
    goal = path.transport()["frames_sent"] + 20  # heartbeats, and so four timeouts
    wait_until(lambda: path.transport()["frames_sent"] >= goal or not path.connected)
    stalled.resume()
    write.wait()
    assert reconnects(disk.session) == before


@pytest.mark.long
@two_guests
@either_mode
def test_ibtrs_and_a_mainline_server_survive_each_others_reboots(lab, mainline_server, client,
                                                                 invalidate, seed, rng):
    def serve():
        device = disks.virtio_disk(lab.server, "first")
        mainline_server.load(always_invalidate=invalidate, sess_queue_depth=FEW_CHUNKS)
        return device

    device = serve()
    disk = client.map(device, lab.links, protocol="rtrs")
    io = verified_io(lab.client, disk.device, seed)
    lab.reboot(lab.server)
    assert serve() == device
    io.finish()

    lab.reboot(lab.client)
    client.load()
    wait_until(lambda: not lab.server.listdir("/sys/class/rtrs-server"), "the server to forget",
               timeout=MAINLINE_LIMIT_S)
    blockio.assert_works(client.map(device, lab.links, protocol="rtrs"), rng)


@pytest.mark.long
@two_guests
@either_mode
def test_a_mainline_client_and_ibtrs_survive_each_others_restarts(lab, mainline_client, backing,
                                                                  invalidate, rng):
    def serve():
        load_server(lab, always_invalidate=invalidate).export("disk", backing, rtrs=True)

    paths = [link.path for link in lab.links]
    serve()
    disk = mainline_client.map("disk", paths)
    data = rng.randbytes(64 * KIB)
    blockio.write(lab.client, disk.device, 0, data)
    lab.server.run("rmmod ibnbd_server ibtrs_server")
    wait_until(lambda: disk.read("state") == "closed", "RNBD to notice")
    serve()
    reconnect_mainline(mainline_client.path(paths[0]))
    wait_until(lambda: disk.read("state") == "open", "RNBD to open its disk again")
    blockio.assert_holds(lab.client, disk.device, 0, data)

    lab.reboot(lab.client)
    mainline_client.load()
    blockio.assert_holds(lab.client, mainline_client.map("disk", paths).device, 0, data)


@pytest.mark.long
@on_each_kernel
def test_a_server_moves_to_ibtrs_under_its_mainline_client(lab, mainline_server, mainline_client,
                                                           backing, rng):
    """With the defaults of both, because such a client insists on its number of chunks."""
    mainline_server.load()
    disk = mainline_client.map(backing, [lab.links[0].path])
    data = rng.randbytes(64 * KIB)
    blockio.write(lab.client, disk.device, 0, data)
    path = mainline_client.path(lab.links[0].path)
    path.write("disconnect", 1)
    mainline_server.unload()

    server = ibnbd.Server(lab.server)
    server.load()
    server.export("disk", backing, rtrs=True)
    reconnect_mainline(path)
    wait_until(lambda: disk.read("state") == "open", "RNBD to open its disk again")
    blockio.assert_holds(lab.client, disk.device, 0, data)
