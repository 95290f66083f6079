# SPDX-License-Identifier: GPL-2.0
"""Keys, protection and discovery, as an operator uses them."""

import pytest

from lab import disks, ibnbd, keys
from support import blockio
from support.blockio import MIB
from support.configs import two_guests
from support.ibtrsctl import Ibtrsctl, assert_promtool_accepts
from support.symptoms import complaints
from support.traffic import verified_io

KEY_FILE = "/etc/ibtrs/host.key"


def test_a_keyed_disk_is_found_mapped_shown_and_saved(lab, ctl, backing, rng):
    key, address = ctl.text("key show"), lab.links[0].server.ipv4
    assert ctl("key show")["key"] == key
    assert lab.client.run(f"stat -c %a:%U {KEY_FILE}") == "600:root"
    ctl(f"export add vol0 {backing} --allow any --allow-key {key} --min-protect encrypt")
    ctl(f"export add open {disks.ram_disk(lab.server)} --allow any --access ro")

    assert [each["name"] for each in ctl(f"discover {address}")["exports"]] == ["open"]
    assert "needs a key" in ctl.error(f"map store vol0 --path {address}", "refused")
    ctl.text(f"map store vol0 --path {address} --server-key {key} --all-paths")
    disk = ibnbd.Client(lab.client).disk("vol0", "store")
    assert {path.name for path in disk.session.paths() if path.connected} >= {
        f"ip:{link.server.ipv4}" for link in lab.links}
    blockio.assert_works(disk, rng)
    found = ctl(f"discover {address} --server-key {key}")
    assert found["exports"][0] == {"name": "vol0", "size_bytes": 64 * MIB, "access": "rw",
                                   "shared": False, "tcp": False, "holder": "guest"}
    assert {f"ip:{link.server.ipv4}" for link in lab.links} <= set(found["addresses"])

    ctl("save /tmp/keyed.json")
    shown = [ctl.text(line) for line in ("status", "metrics", "status --json", "export list")]
    assert shown[0].count(f"encrypted, key {key[:8]}") == 2
    assert 'level="encrypt"' in shown[1] and "\nibnbd_export_keys{" in shown[1]
    assert_promtool_accepts(shown[1] + "\n")
    private = lab.client.read(KEY_FILE).split()[-1]
    assert private not in "".join([*shown, lab.client.read("/tmp/keyed.json")])

    ctl("unmap store/vol0")
    lab.client.run("rmmod ibnbd_client ibtrs_client ibnbd_server ibtrs_server ibtrs_core")
    ctl("apply /tmp/keyed.json")
    assert ctl("apply /tmp/keyed.json --dry-run")["steps"] == []
    assert ibnbd.Client(lab.client).disk("vol0", "store").session.read("protect") == "encrypt"
    lab.client.run(f"rm /tmp/keyed.json; chmod 644 {KEY_FILE}")
    assert any("open to other users" in line for line in complaints(lab.client))


@two_guests
@pytest.mark.long
def test_both_hosts_rotate_their_keys_under_running_io(lab, userspace, backing, seed):
    server, client = Ibtrsctl(lab.server), Ibtrsctl(lab.client)
    old, server_key = client.text("key show"), server.text("key show")
    server(f"export add vol0 {backing} --allow-key {old}")
    client.text(f"map store vol0 --path {lab.links[0].server.ipv4} --all-paths "
                f"--server-key {server_key}")
    disk = ibnbd.Client(lab.client).disk("vol0", "store")
    assert len(disk.session.paths()) == 2
    io = verified_io(lab.client, disk.device, seed)

    new = client.text("key next")
    assert "cannot use the next key" in client.error("key rotate", "refused")
    assert keys.Core(lab.client).public_keys[0] == old
    server(f"export set vol0 --allow-key-add {new}")
    assert client("key rotate")["key"] == new
    assert server(f"export set vol0 --allow-key-remove {old}")["cut_off"] == []
    io.advance()

    client(f"session set store --server-key {server.text('key next')}")
    server.text("key rotate")
    client("session reconnect store")
    client("wait session store --all-paths")
    io.finish()
    cut, = server(f"export set vol0 --allow-key-remove {new}")["cut_off"]
    assert cut["session"].startswith("store@")
    disk.wait_state("waiting")


@pytest.mark.long
def test_a_long_listing_comes_whole_and_names_only_what_may_be_opened(lab, ctl, server, backing):
    names = [f"{number:03}".ljust(63, "x") for number in range(130)]
    for number, name in enumerate(names):
        server.export(name, backing, access="ro", allow="any" if number % 9 else "203.0.113.0/24")
    found = ctl(f"discover {lab.links[0].server.ipv4}")
    assert [each["name"] for each in found["exports"]] == [
        name for number, name in enumerate(names) if number % 9]
    assert ibnbd.Client(lab.client).sessions() == []
