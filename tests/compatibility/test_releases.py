# SPDX-License-Identifier: GPL-2.0
"""An earlier release's modules, programs and saved configuration work with today's."""

import json

import jsonschema
import pytest

from lab import disks, ibnbd, keys, rds, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.paths import busiest_link
from support.peer import Peer
from support.peer_client import Session, read, write
from support.peer_server import Server
from support.refusals import errno_of
from support.releases import MODULES, RELEASES, load_release, program_of, source_of
from support.sockets import Exchange, hosts_of
from support.traffic import verified_io

pytestmark = pytest.mark.parametrize("release", RELEASES)
on_two_hosts = pytest.mark.runs_on("pair")


def test_a_released_tool_runs_todays_modules_and_what_it_saved_comes_back(lab, release, ctl,
                                                                          backing, rng):
    program = program_of(release, "ibtrsctl", "ibtrsctl")
    schema = json.loads((source_of(release) / "userspace/generated/output.schema.json").read_text())

    def released(line):
        document = json.loads(lab.client.run(f"{program} --json {line}"))
        assert document["warnings"] == []
        return document

    released(f"export add vol0 {backing} --allow 192.0.2.0/24,198.51.100.2 --wwid lasting")
    released("map store vol0 " + " ".join(f"--path {link.path}" for link in lab.links))
    released("session set store --mp-policy round-robin")
    released("wait session store --all-paths")
    blockio.assert_works(ibnbd.Client(lab.client).disk("vol0", "store"), rng)
    before = released("status")
    assert [device["state"] for device in before["devices"]] == ["running"]
    released("stats")
    # Programs that read the release's JSON can read today's.
    jsonschema.validate(ctl("status"), schema)

    released("save /tmp/released.json")
    assert ctl("apply /tmp/released.json --dry-run")["steps"] == []
    released("unmap store/vol0")
    released("export remove vol0")
    ctl("apply /tmp/released.json")
    released("save /tmp/again.json")
    assert lab.client.read("/tmp/again.json") == lab.client.read("/tmp/released.json")
    lab.client.run("rm /tmp/released.json /tmp/again.json")


def test_a_released_peer_is_a_client_and_a_server_of_todays_modules(lab, release, export, rng):
    peer = Peer(lab.client, program_of(release, "peer", "ibtrs-peer"))
    path = Session(peer).join(lab.links[0])
    handle = path.open()
    for size in (4 * KIB, 64 * KIB):
        data = rng.randbytes(size)
        assert path.call(write(handle, 0, data)).outcome == "OK"
        assert path.call(read(handle, 0, size)).data == data
    blockio.assert_works(Server(lab, peer).map(lab.links), rng)
    peer.assert_no_violation()


@on_two_hosts
@pytest.mark.parametrize("older", ["client", "server"])
def test_disks_and_datagrams_work_between_releases(lab, release, older, seed):
    load_release(lab, getattr(lab, older), release)
    server, client = ibnbd.Server(lab.server), ibnbd.Client(lab.client)
    loop = disks.loop(lab.server)
    for service in (server, client, *map(rds.Service, lab.guests)):
        service.load()
    export = server.export("disk", loop.device)
    disk = client.map("disk", lab.links)
    disk.session.wait_connected()
    io = verified_io(lab.client, disk.device, seed)
    Exchange(hosts_of(lab), seed).finish()

    loop.resize(96)
    export.rescan()
    wait_until(lambda: disk.size == 96 * MIB, "the new size")
    link = busiest_link(disk.session, lab.links)
    link.silence()
    disk.session.path(link).wait_disconnected()
    io.finish()


@on_two_hosts
@pytest.mark.long
def test_a_server_is_upgraded_under_an_earlier_clients_load(lab, release, seed, rng):
    for guest in lab.guests:
        load_release(lab, guest, release)
    server, backing = ibnbd.Server(lab.server), disks.loop(lab.server).device
    server.export("disk", backing)
    disk = ibnbd.Client(lab.client).map("disk", lab.links)
    io = verified_io(lab.client, disk.device, seed)
    lab.server.run(f"rmmod {' '.join(reversed(MODULES.split()))}")
    server.load()
    export = server.export("disk", backing)
    io.advance()

    export.write("allow", "203.0.113.0/24")
    disk.wait_state("waiting")
    export.write("allow", "any")
    io.finish()
    blockio.assert_works(disk, rng)


@on_two_hosts
@pytest.mark.long
def test_an_earlier_client_gets_every_export_but_a_keyed_one(lab, release, server, export, rng):
    load_release(lab, lab.client, release)
    client, words = ibnbd.Client(lab.client), f"session=lab path={lab.links[0].path} export=disk"
    export.write("allow_keys", keys.key_of(lab.server))
    assert errno_of(client, "map_device", words) == "EACCES"
    assert "needs a key" in server.guest.read("/sys/kernel/ibtrs_core/server/state")
    server.export("open", disks.ram_disk(lab.server))
    blockio.assert_works(client.map("open", lab.links), rng)
    assert errno_of(client, "map_device", words) == "EACCES"
    assert "export disk needs a key" in lab.server.kernel_log()


@on_two_hosts
@pytest.mark.long
def test_an_earlier_server_is_named_as_the_reason_for_no_keys(lab, release, ctl, backing):
    load_release(lab, lab.server, release)
    ibnbd.Server(lab.server).export("disk", backing)
    address, key = lab.links[0].server.ipv4, ctl.text("key show")
    for option in (f"--server-key {key}", "--protect checksum"):
        assert "has no keys" in ctl.error(f"map lab disk --path {address} {option}", "unsupported")
    assert "no discovery" in ctl.error(f"discover {address}", "unsupported")
