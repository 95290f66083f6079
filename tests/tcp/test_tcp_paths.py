# SPDX-License-Identifier: GPL-2.0
"""Paths over TCP: beside RDMA, by themselves, and where they cannot work."""

import shutil

import pytest

from lab import cache, disks, ibnbd, ibtrs, kbuild, kernels, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import each_kernel_in_full, fault, over_tcp
from support.paths import allow_for_slowness, transport_totals
from support.peer_tcp import PORT
from support.refusals import assert_refused
from support.releases import MODULES
from support.sockets import Exchange, connect, hosts_of
from support.symptoms import log_lines
from support.traffic import verified_io


def tcp_path_of(session, link):
    return ibtrs.Path(session.guest, f"{session.folder}/paths/tcp:{link.server.ipv4}")


def wait_only(io, used, spared):
    def is_spared():
        before = used.rdma().requests, spared.rdma().requests
        io.advance()
        return used.rdma().requests > before[0] and spared.rdma().requests == before[1]

    wait_until(is_spared, f"I/O on {used.name} alone")


def held_up(lab, disk):
    """Returns a link and its path, which alone has the disk's I/O and is slow to fail."""
    link, other = lab.links
    disk.session.write("path_timeout_ms", 60000)
    disk.session.path(other).write("priority", 30)
    return link, disk.session.path(link)


def listens(guest):
    return f":{PORT} " in guest.run("ss -Hltn")


@fault
@pytest.mark.parallel
def test_tcp_carries_io_only_while_no_rdma_path_works(lab, server, client, backing, seed):
    rdma_link, tcp_link = lab.links
    server.export("disk", backing, tcp=True)
    disk = client.map("disk", [tcp_link.tcp_path, rdma_link])
    disk.session.write("mp_policy", "round-robin")
    allow_for_slowness(lab, disk.session)
    disk.session.wait_connected()
    rdma, tcp = disk.session.path(rdma_link), tcp_path_of(disk.session, tcp_link)
    io = verified_io(lab.client, disk.device, seed)
    wait_only(io, rdma, tcp)

    rdma_link.silence()
    rdma.wait_disconnected()
    wait_only(io, tcp, rdma)
    rdma_link.heal()
    wait_only(io, rdma, tcp)
    tcp.write("priority", 9)
    wait_only(io, tcp, rdma)
    io.finish()


@over_tcp
@pytest.mark.long
def test_a_path_in_reserve_does_not_make_a_better_one_look_lossy(lab, disk):
    def pings(count):
        goal = path.transport()["frames_received"] + count
        wait_until(lambda: path.transport()["frames_received"] >= goal, "heartbeats")

    path, reserve = map(disk.session.path, lab.links)
    reserve.write("priority", 30)
    for _ in range(3):
        lab.links[0].delay(400)
        pings(2)
        lab.links[0].delay(0)
        pings(4)
    assert not log_lines(lab.client, "is on standby")
    reserve.write("priority", 20)
    wait_until(lambda: path.read("standby").startswith("lossy"), "the comparison with an equal")


@pytest.mark.long
def test_rds_goes_on_over_tcp_when_rdma_is_gone(lab, seed):
    hosts = hosts_of(lab)
    hosts[0].service.load(carriers="both")
    session = connect(*hosts)
    assert sorted(path.name.split(":")[0] for path in session.paths()) == ["ip", "tcp"]
    exchange = Exchange(hosts, seed)
    lab.links[0].server.delete_rdma_device()
    session.path(lab.links[0]).wait_disconnected()
    exchange.advance_past_backlog(hosts)
    exchange.finish()


def test_only_an_export_that_asks_for_tcp_is_offered_there(lab, server, client, export, rng):
    def refusal(expected, name="disk"):
        return assert_refused(client, "map_device", f"session=lab export={name} "
                              f"path={lab.links[0].tcp_path}", expected, "ibnbd_client")

    assert not listens(lab.server)
    assert f"nothing listens on TCP port {PORT}" in refusal("ECONNREFUSED")
    offered = server.export("offered", disks.ram_disk(lab.server), tcp=True)
    assert f"from tcp:{lab.links[0].client.ipv4}" in refusal("EACCES")

    disk = client.map("offered", [lab.links[0].tcp_path])
    offered.write("tcp", 0)
    assert not listens(lab.server)
    write = blockio.start_write(lab.client, disk.device, 0, bytes(512))
    disk.wait_state("waiting")
    offered.write("tcp", 1)
    write.wait()
    blockio.assert_works(disk, rng)
    offered.remove(force=True)
    assert not listens(lab.server)


@over_tcp
def test_both_families_and_a_source_work_and_large_data_is_not_copied(lab, server, client, export,
                                                                      rng):
    first, second = lab.links
    disk = client.map("disk", [f"tcp:{first.server.ipv4}", second.path6], poll_queues=1)
    disk.session.write("mp_policy", "round-robin")
    disk.session.wait_connected()
    session, = server.sessions()
    assert sorted(path.name for path in session.paths()) == [
        first.path.replace(",", "@"), second.path6.replace(",", "@")]
    before = [transport_totals(each)["copied_bytes"] for each in (disk.session, session)]
    for size in (9 * KIB, 129 * KIB, MIB, MIB):
        data = rng.randbytes(size)
        blockio.write(lab.client, disk.device, 0, data)
        blockio.assert_holds(lab.client, disk.device, 0, data)
    after = [transport_totals(each)["copied_bytes"] for each in (disk.session, session)]
    assert max(new - old for old, new in zip(before, after)) < 8 * KIB


@over_tcp
def test_a_write_does_not_end_while_a_packet_has_its_pages(lab, disk, rng):
    link, path = held_up(lab, disk)
    link.client.shape("rate 100kbit")
    data = rng.randbytes(48 * KIB)
    write = blockio.start_write(lab.client, disk.device, 0, data)
    wait_until(lambda: link.client.netem_counter("backlog") > 8 * KIB, "the data to be held up")
    lab.client.start(f"echo 1 >{path.folder}/disconnect")
    write.wait()
    assert link.client.netem_counter("backlog") < 8 * KIB
    blockio.assert_holds(lab.client, disk.device, 0, data)


@over_tcp
@pytest.mark.long
def test_a_servers_stuck_packets_keep_their_pages_and_hold_up_no_read(lab, server, disk):
    link, path = held_up(lab, disk)
    served = server.sessions()[0].path(link)
    # Not a delay, under which one heartbeat would stall the stream before the read is sent.
    link.server.shape("rate 50kbit")
    read = lab.client.start(f"dd if={disk.device} of=/dev/null bs=1M count=1 iflag=direct")
    wait_until(lambda: link.server.netem_counter("backlog") > 8 * KIB, "the data to be held up")
    path.write("disconnect", 1)
    read.wait()
    assert link.server.netem_counter("backlog") > 8 * KIB and served.exists()
    wait_until(lambda: not served.exists(), "the server to give the path's pages back")
    assert link.server.netem_counter("backlog") < 8 * KIB
    assert log_lines(lab.server, "waits for its interface")


@over_tcp
@pytest.mark.long
def test_the_doctor_knows_why_a_tcp_path_fails(lab, ctl, client, backing):
    def complaint(words):
        return wait_until(lambda: [finding for finding in ctl("doctor", status=15)["findings"]
                                   if words in finding["message"]], words)[0]["next_step"]

    good, bad = lab.links
    assert "tcp:ADDRESS" in complaint("there is no RDMA device")
    ctl(f"export add disk {backing} --allow any --tcp")
    disk = client.map("disk", [good])
    ctl("doctor")

    bad.silence()
    disk.session.add_path(bad)
    assert "firewall" in complaint("waiting for the server's TCP port")
    lab.server.run(f"ip link set {bad.server.interface} mtu 1400")
    lab.server.defer(f"ip link set {bad.server.interface} mtu "
                     f"$(</sys/class/net/{good.server.interface}/mtu)")
    lab.server.run(f"ip route change {bad.client.ipv4} dev {bad.server.interface} "
                   f"src {bad.server.ipv4} advmss 8000 table 10")
    lab.server.defer(f"ip route change {bad.client.ipv4} dev {bad.server.interface} "
                     f"src {bad.server.ipv4} table 10")
    bad.heal()
    assert "one MTU" in complaint("check the MTU")
    refused = lab.client.attempt(f"ibtrsctl map other disk --path {good.path} --tcp-port 9").stderr
    assert "nothing listens on TCP port 9" in refused and "an export with --tcp" in refused


@each_kernel_in_full
@pytest.mark.long
def test_a_port_that_is_taken_is_named(lab, server, backing):
    holder = lab.server.start_python(f"""
        import _socket, time
        taken = _socket.socket()
        taken.bind(("", {PORT}))
        taken.listen(1)
        time.sleep(3600)""")
    wait_until(lambda: listens(lab.server), "the other program")
    words = f"name=disk device={backing} allow=any tcp=1"
    assert "another tcp_port" in assert_refused(server, "add_export", words, "EADDRINUSE")
    holder.signal()
    holder.wait(check=False)
    server.write("add_export", words)


@pytest.mark.long
@pytest.mark.runs_on("6.1-tcp")
def test_a_build_without_rdma_needs_none_of_its_modules(lab, backing, rng):
    source = shutil.copytree(kbuild.product_source(), cache.emptied(cache.ROOT / "without-rdma"),
                             dirs_exist_ok=True)
    rules = source / "Kbuild"
    rules.write_text("CONFIG_IBTRS_RDMA := n\n" + rules.read_text())
    built = kbuild.build(kernels.prepare(lab.config.kernel), source)
    for module in MODULES.split():
        lab.client.run(f"""
            modprobe -qa $(modinfo -F depends /run/host{built}/{module}.ko | tr , ' ') crc32c
            insmod /run/host{built}/{module}.ko""")
    ibnbd.Server(lab.server).export("disk", backing)
    client = ibnbd.Client(lab.client)
    blockio.assert_works(client.map("disk", lab.links), rng)
    over_rdma = f"session=other export=disk path={lab.links[0].server.ipv4}"
    assert "built without RDMA" in assert_refused(client, "map_device", over_rdma, "ENODEV")
    assert not lab.client.exists("/sys/module/ib_core")
