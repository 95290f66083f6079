# SPDX-License-Identifier: GPL-2.0
"""ibtrsctl's commands for exports, disks, sessions and paths, against the real modules."""

import pytest

from lab import disks, ibnbd, wait_until
from support import blockio
from support.blockio import MIB
from support.configs import everywhere, two_guests
from support.ibtrsctl import Ibtrsctl
from support.traffic import verified_io


def path_options(lab):
    return " ".join(f"--path {link.path}" for link in lab.links)


@everywhere
@pytest.mark.needs_rdma
def test_two_commands_lead_from_no_modules_to_a_working_disk(lab, ctl, backing, rng):
    assert ctl("status")["listen_port"] is None
    ctl(f"export add vol0 {backing} --allow 192.0.2.0/24,198.51.100.2 --port 4321")
    assert ctl.text(f"map store vol0 {path_options(lab)} --port 4321 --tos 32") == "/dev/ibnbd0"
    ctl("wait session store --all-paths")
    blockio.assert_works(ibnbd.Client(lab.client).disk("vol0", "store"), rng)

    status = ctl("status")
    session, = status["client_sessions"]
    served, = status["server_sessions"]
    assert (session["state"], session["port"], session["tos"]) == ("connected", 4321, 32)
    assert [path["spec"] for path in session["paths"]] == [link.path for link in lab.links]
    assert ([path["hca_name"] for path in served["paths"]]
            == [link.server.rdma_device for link in lab.links])
    assert status["exports"][0]["sessions"] == [{"session": served["name"], "access": "rw",
                                                 "peer_hostname": served["peer_hostname"]}]
    assert status["devices"][0]["size_bytes"] == status["exports"][0]["size_bytes"] == 64 * MIB
    assert "device /dev/ibnbd0" in ctl.text("status")

    ctl("unmap /dev/ibnbd0")
    ctl("export remove vol0")
    status = ctl("status")
    assert status["devices"] == status["exports"] == []


@two_guests
def test_each_host_shows_its_own_side(lab, ctl, disk):
    on_server = Ibtrsctl(lab.server)
    here, there = ctl("session list"), on_server("session show lab")
    assert here["server_sessions"] == there["client_sessions"] == []
    assert here["client_sessions"][0]["peer_hostname"] == "server"
    assert there["server_sessions"][0]["peer_hostname"] == "client"

    path = disk.session.path(lab.links[0])
    on_server(f"path disconnect lab {lab.links[0].path}")
    wait_until(lambda: path.reconnects().succeeded, "the client to come back")


def test_host_names_resolve(lab, ctl, backing):
    link = lab.links[0]
    lab.client.write("/tmp/hosts", f"{link.server.ipv4} storage\n{link.client.ipv4} node\n")
    lab.client.run("mount --bind /tmp/hosts /etc/hosts")
    lab.client.defer("umount /etc/hosts")
    export, = ctl(f"export add vol0 {backing} --allow node")["exports"]
    assert export["allow"] == [f"{link.client.ipv4}/32"]
    ctl("map store vol0 --path node,storage")
    assert ctl("path list store")["client_paths"][0]["spec"] == link.path


def test_a_refused_map_names_the_cause(lab, ctl, backing):
    link = lab.links[0]
    ctl(f"export add vol0 {backing} --allow 203.0.113.0/24 --access ro")
    to_map = f"map store vol0 --path {link.server.ipv4}"
    assert f"export vol0 does not allow {link.client.ipv4} " in ctl.error(to_map, "refused")
    ctl("export set vol0 --allow any")
    assert ctl.error(to_map, "refused") == "export vol0 is read-only"
    assert "no server listening" in ctl.error(f"{to_map} --port 1299", "unreachable")
    assert "vol1 does not exist" in ctl.error(f"map store vol1 --path {link.path}", "not_found")
    assert ctl(f"{to_map} --access ro")["devices"][0]["access"] == "ro"
    assert "already mapped" in ctl.error("map store vol0 --access ro", "exists")


def test_a_refused_export_names_the_cause(lab, ctl, disk, backing):
    for arguments, code, cause in ((f"disk {disks.ram_disk(lab.server)}", "exists", "exists"),
                                   (f"other {backing}", "busy", "claimed"),
                                   ("other /dev/missing", "not_found", "does not exist"),
                                   ("other /dev/null", "invalid", "not a block device")):
        assert cause in ctl.error(f"export add {arguments} --allow any", code)
    assert "another writer" in ctl.error(f"map second disk {path_options(lab)}", "busy")


def test_what_is_in_use_goes_only_with_force(lab, ctl, disk):
    with blockio.held_open(lab.client, disk.device):
        assert ctl.error("unmap lab/disk", "busy") == "device ibnbd0 is open"
        assert "in use by lab@" in ctl.error("export remove disk", "busy")
        ctl("export remove disk --force")
        disk.wait_state("failed")
        assert "export was removed" in ctl.error("wait device ibnbd0", "failed")
        ctl("unmap lab/disk --force")
    assert ctl("device list")["devices"] == ctl("export list")["exports"] == []


def test_rescan_grows_the_clients_disk(lab, ctl, attach):
    loop = disks.loop(lab.server, 8)
    disk = attach(loop.device)
    loop.resize(16)
    assert ctl("export rescan disk")["exports"][0]["size_bytes"] == 16 * MIB
    wait_until(lambda: disk.size == 16 * MIB, "the disk to grow")


def test_settings_reach_the_kernel(ctl, disk):
    slow = {"mp_policy": "round-robin", "max_reconnect_attempts": 7, "reconnect_delay_ms": 300,
            "heartbeat_ms": 20000, "path_timeout_ms": 50000, "tos": 8, "user_queue_depth": 3}
    # The timers must be written in one order on the way up, and in the other on the way down.
    for settings in (slow, {**slow, "heartbeat_ms": 200, "path_timeout_ms": 3000}):
        options = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in settings.items())
        shown, = ctl(f"session set lab {options}")["client_sessions"]
        for key, value in settings.items():
            assert (shown[key], disk.session.read(key).split()[0]) == (value, str(value))
    ctl("device set lab/disk --no-path-timeout-s -1")
    assert disk.read("no_path_timeout_s") == "-1"


def test_paths_change_under_io_and_the_last_needs_force(lab, ctl, disk, seed):
    first, second = (link.server.ipv4 for link in lab.links)
    io = verified_io(lab.client, disk.device, seed)
    ctl(f"path disconnect lab {first}")
    for verb in ("disconnect", "remove"):
        assert "last working path" in ctl.error(f"path {verb} lab {second}", "needs_force")
    assert "degraded" in ctl.error("wait session lab --all-paths --timeout 0.2", "timed_out")

    ctl(f"path remove lab {second} --force")
    disk.wait_state("waiting")
    waiting = lab.client.start("ibtrsctl wait device lab/disk")
    assert ctl.error("wait device ibnbd0 --timeout 0", "timed_out").startswith(
        "device ibnbd0 is still waiting")
    ctl(f"path reconnect lab {first}")
    assert waiting.wait().stdout == "/dev/ibnbd0\n"

    ctl(f"path add lab {second}")
    assert "already has" in ctl.error(f"path add lab {second}", "exists")
    ctl("wait session lab --all-paths")
    before = [path.reconnects().succeeded for path in disk.session.paths()]
    ctl("session reconnect lab")
    wait_until(lambda: all(path.reconnects().succeeded > count
                           for path, count in zip(disk.session.paths(), before, strict=True)),
               "both paths to reconnect")
    io.finish()


def test_reading_needs_no_root_and_changing_does(lab, ctl, disk):
    user = ctl.unprivileged()
    assert len(user("status")["devices"]) == 1
    assert len(user("stats")["paths"]) == 4
    assert user("doctor")["healthy"]
    for line in ("top --count 1 --interval 0.01", "metrics", "events --existing --timeout 0",
                 "save"):
        assert lab.links[0].server.ipv4 in user.text(line)
    for line in ("unmap ibnbd0", "stats --reset", f"map other disk {path_options(lab)}"):
        user.error(line, "needs_root")


def test_a_module_that_cannot_be_loaded_is_named(lab, ctl):
    to_map = f"map store vol0 {path_options(lab)}"
    assert "module ibnbd_client" in ctl.unprivileged().error(to_map, "needs_root")
    elsewhere = Ibtrsctl(lab.client, "MODPROBE_OPTIONS='-d /tmp' ibtrsctl")
    assert "ibnbd_client is not installed" in elsewhere.error(to_map, "no_module")


def test_listing_is_undisturbed_by_sessions_that_come_and_go(lab, ctl, server, disk):
    server.export("brief", disks.ram_disk(lab.server))
    churn = lab.client.start(f"""
        while true; do
            echo session=brief path={lab.links[0].path} export=brief >{ibnbd.CLIENT_ROOT}/map_device
            echo force >/sys/block/ibnbd1/ibnbd/unmap
            echo -n .
        done""")
    while len(churn.stdout) < 10:
        assert churn.running, churn.stderr
        assert "lab" in [session["name"] for session in ctl("status")["client_sessions"]]
        assert "lab" in [path["session"] for path in ctl("stats")["paths"]]
