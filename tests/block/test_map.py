# SPDX-License-Identifier: GPL-2.0
"""What map_device accepts, and how it fails."""

import signal

import pytest

from lab import wait_until
from support import blockio
from support.configs import both_drivers, each_kernel_in_full, fault
from support.refusals import assert_all_refused, assert_refused
from support.traffic import verified_io


def assert_map_fails(client, options, expected):
    assert_refused(client, "map_device", f"session=lab {options}", expected, "ibnbd_client")
    assert client.disks() == client.children("devices") == []
    wait_until(lambda: not client.sessions(), "the session to close")


def test_map_device_takes_any_order_blanks_and_crlf(lab, client, export):
    first, second = lab.links
    assert client.read("map_device").startswith("Usage")
    client.write("map_device", f"  export=disk tos=32 path={first.path}\tprotocol=native port=1234 "
                               f"poll_queues=0  access=ro path={second.path} session=lab \r\n")
    disk = client.disk("disk")
    assert (disk.read("access"), disk.session.read("tos")) == ("ro", "32")
    assert len(disk.session.paths()) == 2


def test_every_spelling_of_a_path_connects(lab, client, export):
    link = lab.links[0]
    source, destination = link.client.ipv4, link.server.ipv4
    for path in (destination, f"ip:{destination}", f"{source},{destination}",
                 f"ip:{source}@ip:{destination}"):
        disk = client.map("disk", [path])
        made, = disk.session.paths()
        assert made.name == made.read("dst_addr") == f"ip:{destination}"
        assert made.read("src_addr") == f"ip:{source}"
        disk.unmap()


def test_map_device_refuses_what_is_wrong(lab, client, disk):
    path = f"path={lab.links[0].path}"
    good = f"session=new {path} export=disk"
    assert_all_refused(client, "map_device", {
        "EINVAL": ["\n", "words", f"{path} export=disk", f"session=new {path}",
                   *(f"session={name} {path} export=disk" for name in ("", "-a", "a/b", "x" * 64)),
                   *(f"session=new {path} export={name}" for name in ("", "..", "/dev/sda")),
                   *(f"{good} {extra}" for extra in (
                       "export=again", "colour=red", "access=wo", "protocol=tcp", "port=http",
                       "path=", "path=ip:192.0.2", "path=host.example", "path=ip:192.0.2.2,"))],
        "ERANGE": [f"{good} port=0", f"{good} port=65536", f"{good} tos=256",
                   f"{good} poll_queues=65"],
        "EEXIST": ["session=lab export=disk", f"{good} {path}"],
        "ENOENT": ["session=new export=disk"]})


def test_only_exports_can_be_opened(lab, client, export, backing):
    for name in ("missing", backing.removeprefix("/dev/")):
        assert_map_fails(client, f"path={lab.links[0].path} export={name}", "ENOENT")


@both_drivers
def test_a_port_without_a_server_refuses(lab, client, export):
    assert_map_fails(client, f"path={lab.links[0].path} export=disk port=1299", "ECONNREFUSED")


def test_an_address_without_a_route_is_unreachable(lab, client, export):
    lab.client.run("ip route add unreachable 203.0.113.0/24")
    lab.client.defer("ip route del unreachable 203.0.113.0/24")
    assert_map_fails(client, "path=ip:203.0.113.1 export=disk", "EHOSTUNREACH")


@fault
def test_a_silent_server_times_out(lab, client, export):
    lab.links[0].silence()
    assert_map_fails(client, f"path={lab.links[0].path} export=disk", "ETIMEDOUT")


@pytest.mark.needs_rdma
def test_an_address_without_an_rdma_device_is_refused(lab, client, export):
    assert_map_fails(client, "path=gid:fe80:0000:0000:0000:0000:00ff:fe00:0001 export=disk",
                     "ENODEV")
    lab.links[0].client.delete_rdma_device()
    assert_map_fails(client, f"path={lab.links[0].path} export=disk", "ENODEV")


@both_drivers
def test_ctrl_c_ends_a_map_and_leaves_nothing(lab, client, export, rng):
    link = lab.links[0]
    link.silence()
    job = lab.client.start(f"""
        trap : INT
        echo 'session=lab path={link.path} export=disk' >{client.folder}/map_device""")
    wait_until(lambda: link.client.drops and client.sessions(), "the attempt")
    job.signal(signal.SIGINT)
    assert "Interrupted system call" in job.wait(check=False).stderr

    wait_until(lambda: not client.sessions(), "the session to close")
    assert client.disks() == []
    link.heal()
    blockio.assert_works(client.map("disk", [link]), rng)


@both_drivers
def test_one_working_path_is_enough_and_the_other_joins_later(lab, client, export, rng):
    dead, working = lab.links
    dead.silence()
    disk = client.map("disk", [dead, working])
    assert disk.session.state == "degraded"
    blockio.assert_works(disk, rng)
    dead.heal()
    wait_until(lambda: disk.session.state == "connected", "the other path")


@fault
@pytest.mark.needs_rdma
def test_the_server_listens_on_a_device_that_appears_later(lab, server, client, backing, rng):
    link = lab.links[0]
    lab.server.run("rmmod ibnbd_server")
    link.server.delete_rdma_device()
    server.load()
    server.export("disk", backing)
    link.server.add_rdma_device()
    blockio.assert_works(client.map("disk", [link]), rng)


@each_kernel_in_full
@pytest.mark.long
def test_a_cold_arp_cache_does_not_stop_a_map(lab, client, export, seed):
    for link in lab.links:
        link.forget_neighbours()
    disk = client.map("disk", lab.links)
    disk.session.wait_connected()
    verified_io(lab.client, disk.device, seed).finish()
