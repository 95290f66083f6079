# SPDX-License-Identifier: GPL-2.0
"""Who may read and write an export."""

from lab import disks, wait_until
from support import blockio
from support.blockio import KIB
from support.configs import fault
from support.paths import disconnect_all, reconnect_all, wait_live_paths
from support.refusals import assert_refused
from support.traffic import verified_io


def assert_map_refused(client, link, expected, options="session=other"):
    assert_refused(client, "map_device", f"{options} path={link.path} export=disk", expected,
                   "ibnbd_client")


def test_one_session_writes_at_a_time_while_others_may_read(lab, client, export, disk, rng):
    assert_map_refused(client, lab.links[0], "EBUSY")
    reader = client.map("disk", lab.links, session="reader", access="ro")
    assert sorted(line[-2:] for line in export.read("sessions").splitlines()) == ["ro", "rw"]
    data = rng.randbytes(4 * KIB)
    blockio.write(lab.client, disk.device, 0, data)
    blockio.assert_holds(lab.client, reader.device, 0, data)

    disk.unmap()
    blockio.assert_works(client.map("disk", lab.links, session="other"), rng)


def test_a_shared_export_takes_several_writers(lab, client, attach, backing, rng):
    first = attach(backing, shared=True)
    second = client.map("disk", lab.links, session="other")
    for writer, reader in ((first, second), (second, first)):
        data = rng.randbytes(4 * KIB)
        blockio.write(lab.client, writer.device, 0, data)
        blockio.assert_holds(lab.client, reader.device, 0, data)


def test_a_read_only_export_cannot_be_changed(lab, server, client, backing, rng):
    data = rng.randbytes(64 * KIB)
    blockio.write(lab.server, backing, 0, data)
    server.export("disk", backing, access="ro")
    assert_map_refused(client, lab.links[0], "EROFS", "session=lab access=rw")

    disk = client.map("disk", lab.links, access="ro")
    assert lab.client.read(f"/sys/block/{disk.name}/ro") == "1"
    lab.client.run(f"blockdev --setrw {disk.device}")
    assert blockio.start_write(lab.client, disk.device, 0, bytes(512)).wait(check=False).status
    assert lab.client.attempt(f"blkdiscard --force {disk.device}").status
    blockio.assert_holds(lab.client, disk.device, 0, data)


def test_the_allow_list_admits_exactly_its_networks(lab, client, export):
    link = lab.links[0]
    assert link.client.ipv4 == "192.0.2.2"
    for allow in ("192.0.2.3/32", "192.0.2.0/31", "198.51.100.0/24,2001:db8::/32", "gid:fe80::/64"):
        export.write("allow", allow)
        assert_map_refused(client, link, "EACCES")
    for allow in ("192.0.2.2/32", "198.51.100.0/24,192.0.2.0/30", "0.0.0.0/0"):
        export.write("allow", allow)
        client.map("disk", [link]).unmap()


def test_a_path_added_from_outside_the_allow_list_carries_no_io(lab, attach, backing):
    inside, outside = lab.links
    disk = attach(backing, links=[inside], allow=f"{inside.client.ipv4}/32")
    disk.write("no_path_timeout_s", 0)
    disk.session.add_path(outside)
    wait_until(lambda: "not allowed" in disk.session.path(outside).read("detail"), "the refusal")
    disk.session.path(inside).disconnect()

    with blockio.io_error():
        blockio.write(lab.client, disk.device, 0, b"x" * 512)
    with blockio.io_error():
        blockio.read(lab.client, disk.device, 0, 512)
    assert disks.sectors_written(lab.server, backing) == 0


@fault
def test_a_client_that_is_cut_off_waits_until_it_is_allowed_again(lab, export, disk, backing,
                                                                  symptoms, seed):
    io = verified_io(lab.client, disk.device, seed)
    export.write("allow", ",".join(f"{link.client.ipv4}/32" for link in lab.links))
    io.advance()

    export.write("allow", "203.0.113.0/24")
    write = blockio.start_write(lab.client, disk.device, disk.size - 512, b"x" * 512)
    symptoms.of_disks("not_allowed", "not allowed to use export disk", export=export, disk=disk)
    blockio.assert_holds(lab.server, backing, disk.size - 512, bytes(512))
    export.write("allow", "any")
    write.wait()
    io.finish()


@fault
def test_a_writer_without_a_path_loses_the_export_for_good(lab, server, client, disk, rng):
    disconnect_all(disk.session)
    wait_live_paths(server, 0)
    stale = blockio.start_write(lab.client, disk.device, 0, rng.randbytes(4 * KIB))

    successor, data = client.map("disk", lab.links, session="other"), rng.randbytes(4 * KIB)
    blockio.write(lab.client, successor.device, 0, data)
    reconnect_all(disk.session)

    assert "Input/output error" in stale.wait(check=False).stderr
    assert "another writer" in disk.wait_state("failed: ")
    blockio.assert_holds(lab.client, successor.device, 0, data)
