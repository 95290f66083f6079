# SPDX-License-Identifier: GPL-2.0
"""Which keys an export admits, and what the others are told."""

import pytest
from dissononce.dh.x25519.private import PrivateKey
from dissononce.dh.x25519.x25519 import X25519DH

from lab import disks, keys, wait_until
from support import blockio
from support.blockio import KIB
from support.configs import fault
from support.paths import disconnect_all, reconnect_all, wait_live_paths
from support.peer_client import Session
from support.refusals import assert_all_refused, assert_refused
from support.symptoms import log_lines
from support.traffic import verified_io

encrypted = pytest.mark.parametrize("protection", ["encrypt"])

STRANGER = X25519DH().generate_keypair().public.data.hex()
LOW_ORDER = "01" + "00" * 31


def refusal(lab, client, expected, options, speaker="ibnbd_client"):
    words = f"session=other path={lab.links[0].path} export=disk {options}"
    return assert_refused(client, "map_device", words, expected, speaker)


def test_each_way_to_lack_a_key_has_its_own_words(lab, server, client, export):
    assert "this host has no key" in refusal(lab, client, "ENOKEY", f"server_key={STRANGER}")
    key = keys.key_of(lab.server)
    assert "another key" in refusal(lab, client, "EBADE", f"server_key={STRANGER}")
    assert log_lines(lab.server, "ibtrs_server: .*given another key than this host's")
    assert "no host can have" in refusal(lab, client, "EBADE", f"server_key={LOW_ORDER}")
    assert "needs keys" in refusal(lab, client, "EINVAL", "protect=encrypt")
    assert "rtrs has no keys" in refusal(lab, client, "EINVAL", f"server_key={key} protocol=rtrs")
    assert "64" in refusal(lab, client, "EINVAL", f"server_key={key[1:]}", "server_key")

    export.write("allow_keys", STRANGER)
    assert "needs a key" in refusal(lab, client, "EKEYREJECTED", "")
    assert f"does not allow key {key}" in refusal(lab, client, "EKEYREJECTED", f"server_key={key}")
    export.write("allow_keys", f"{STRANGER},{key}")
    export.write("min_protect", "checksum")
    assert "needs protect=checksum, and the session has none" in refusal(
        lab, client, "EKEYREJECTED", f"server_key={key} protect=none")
    export.write("allow", "203.0.113.0/24")
    assert "not allowed" in refusal(lab, client, "EACCES", f"server_key={key}")
    assert server.sessions() == []

    export.write("allow", "any")
    disk = client.map("disk", lab.links[:1], server_key=key, protect="checksum")
    assert server.sessions()[0].read("client_key") == disk.session.read("server_key") == key
    server.export("stricter", disks.ram_disk(lab.server), min_protect="encrypt")
    assert "needs protect=encrypt" in assert_refused(
        client, "map_device", "session=lab export=stricter", "EACCES", "ibnbd_client")
    assert "has protect=checksum" in assert_refused(
        client, "map_device", f"session=lab export=stricter server_key={key}", "EINVAL")


def test_malformed_keys_are_refused_and_a_private_key_never_shows(lab, export, rng):
    core, private = keys.Core(lab.server), rng.randbytes(32)
    public, = core.load_keys(private)
    assert public == X25519DH().generate_keypair(PrivateKey(private)).public.data.hex()
    assert_all_refused(core, "private_keys", {
        "EINVAL": [private[1:], private * 3, private.hex() + "\n", bytes(32)]})
    too_many = ",".join(rng.randbytes(32).hex() for _ in range(49))
    assert_all_refused(export, "allow_keys", {
        "EINVAL": ["\n", public[1:], public + "0", "g" + public[1:], f"{public},",
                   private.hex()[2:]],
        "ENOSPC": [too_many]})
    assert_all_refused(export, "min_protect", {"EINVAL": ["\n", "2", "encrypted"]})
    with pytest.raises(OSError):
        core.read("private_keys")
    assert private.hex()[2:18] not in lab.server.kernel_log()


@fault
@encrypted
def test_a_revoked_key_is_cut_off_at_once_and_waits_until_it_is_allowed(lab, export, disk, backing,
                                                                        symptoms, seed):
    io, key = verified_io(lab.client, disk.device, seed), keys.key_of(lab.client)
    export.write("allow_keys", f"{key},{STRANGER}")
    io.advance()

    export.write("allow_keys", STRANGER)
    write = blockio.start_write(lab.client, disk.device, disk.size - 512, b"x" * 512)
    symptoms.of_disks("key", "does not allow key", export=export, disk=disk)
    blockio.assert_holds(lab.server, backing, disk.size - 512, bytes(512))
    export.write("allow_keys", key)
    write.wait()
    io.finish()


@pytest.mark.long
def test_a_raised_minimum_cuts_off_a_session_below_it(lab, export, disk, symptoms):
    export.write("min_protect", "checksum")
    write = blockio.start_write(lab.client, disk.device, 0, bytes(512))
    symptoms.of_disks("unprotected", "needs protect=checksum", export=export, disk=disk)
    export.write("min_protect", "none")
    write.wait()


@pytest.mark.long
def test_a_stranger_learns_no_name_and_holds_nothing_for_long(lab, server, backing, peer):
    server.export("secret", backing, allow_keys=keys.key_of(lab.server))
    path = Session(peer).accepted(lab.links[0])
    assert path.greet() == "not allowed"
    assert b"needs a key" in path.welcome.reason and b"secret" not in path.welcome.reason

    keyed = {"features": 4, "flags": 2 | 8}
    early = Session(peer).accepted(lab.links[0], **keyed)
    early.send(early.session.hello())
    early.wait_closed()
    assert log_lines(lab.server, "no next step of the handshake")
    Session(peer).accepted(lab.links[0], **keyed).wait_closed()
    assert Session(peer).dial(lab.links[0], features=4, flags=8).answer() == "malformed"
    assert server.sessions() == []


@pytest.mark.long
def test_a_keyed_hosts_identity_is_its_latest_key(lab, server, client, export, rng):
    core, host_id = keys.Core(lab.client), "/sys/module/ibnbd_client/parameters/host_id"
    first, second = rng.randbytes(32), rng.randbytes(32)
    key, _ = core.load_keys(first, second)
    holder = client.map("disk", lab.links[:1], server_key=key)
    disconnect_all(holder.session)
    wait_live_paths(server, 0)

    core.load_keys(second, first)
    words = f"session=twin export=disk path={lab.links[0].path} server_key={key}"
    twin = lab.client.start(f"echo {words} >{client.folder}/map_device")
    wait_until(lambda: log_lines(lab.client, "must wait: host .* its lease ends in"), "the wait")
    twin.signal(9)
    twin.wait(check=False)

    reconnect_all(holder.session)
    blockio.assert_works(holder, rng)
    disconnect_all(holder.session)
    wait_live_paths(server, 0)
    lab.client.write(host_id, "renamed")
    disk = client.map("disk", lab.links[:1], session="again", server_key=key)
    blockio.write(lab.client, disk.device, 0, bytes(4 * KIB))
    assert len(log_lines(lab.client, "must wait: host .* its lease ends in")) == 1


@pytest.mark.long
def test_a_client_of_mainlines_protocol_gets_no_keyed_export(lab, rtrs_server, client, backing):
    export = rtrs_server.export("disk", backing, rtrs=True)
    export.write("allow_keys", STRANGER)
    refusal(lab, client, "EACCES", "protocol=rtrs")
    assert log_lines(lab.server, "needs a key")
    export.write("allow_keys", "none")
    client.map("disk", lab.links[:1], protocol="rtrs")
