# SPDX-License-Identifier: GPL-2.0
"""Two Debian hosts with the packages and no checkout, set up by the guide.

The tests share the hosts, and each but the last leaves them in working order.
"""

import re
import time

import pytest

from lab import host, ibnbd, wait_until
from lab.cluster import NEWER, OLDER, Cluster, Host
from support import blockio
from support.configs import each_debian
from support.guide import Files, assert_booted_well, follow, wait_mounted
from support.ibtrsctl import Ibtrsctl, assert_promtool_accepts, metrics_lacking

pytestmark = pytest.mark.long

MOUNT = "/srv/vol0"
SPARE = "/dev/disk/by-path/ibtrs-store+spare"
SAVE = "ibtrsctl save /etc/ibtrs/config.json"
METRICS = "/var/lib/prometheus/node-exporter/ibtrs.prom"


@pytest.fixture(scope="module", params=each_debian("installed"))
def cluster(request):
    with Cluster(request.param, Host("server", OLDER, [0, 1], nvme_mib=[320, 16, 16, 128]),
                 Host("client", NEWER, [0, 1])) as cluster:
        follow(cluster, "Soft-RoCE")
        follow(cluster, "The first disk")
        cluster["server"].run(f"ibtrsctl export add spare /dev/nvme0n2 --allow any; {SAVE}")
        cluster["client"].run(f"ibtrsctl map store spare; {SAVE}; udevadm settle")
        yield cluster


@pytest.fixture
def client(cluster):
    cluster.boot_missing()
    return cluster["client"]


@pytest.fixture
def server(cluster):
    return cluster["server"]


@pytest.fixture
def files(client, rng):
    wait_mounted(client, MOUNT)
    return Files(client, MOUNT, rng)


def last_boots_journal(guest):
    return guest.run("journalctl -b -1 -o cat")


def assert_in_order(text, *patterns):
    assert re.search(".*".join(patterns), text, re.DOTALL), text[-8000:]


def test_one_version_and_a_signature_on_each_kernel(cluster, server):
    version = host.make(host.REPOSITORY, "version").strip()
    assert follow(cluster, "Installing") == [f"ibtrsctl {version}", version]
    assert server.read("/sys/module/ibnbd_server/version") == version
    assert server.run("dpkg-query -W -f '${Version} ' 'ibtrs-*'").split() == [version] * 2
    follow(cluster, "Secure Boot")
    assert not server.exists(str(host.REPOSITORY))


def test_an_export_is_saved_under_a_name_that_only_its_disk_has(server):
    exports = Ibtrsctl(server)("export list")["exports"]
    assert {export["name"]: server.realpath(export["device"]) for export in exports} == {
        "vol0": "/dev/nvme0n1", "spare": "/dev/nvme0n2"}
    for export in exports:
        assert export["device"].startswith("/dev/disk/by-id/")
        assert export["device"] in server.read("/etc/ibtrs/config.json")
    assert len({export["wwid"] for export in exports} - {None}) == 2


def test_disks_and_partitions_get_their_links_whatever_the_wwid(client, server):
    def links(device):
        client.run("udevadm settle")
        found = client.run(f"find /dev -lname '*/{device.removeprefix('/dev/')}'").split("\n")
        return {link.removeprefix("/dev/disk/") for link in found
                if not link.startswith(("/dev/block/", "/dev/disk/by-diskseq/"))}

    uuid, table = "11111111-2222-3333-4444-555555555555", "66666666-7777-8888-9999-000000000000"
    server.run("""ibtrsctl export add a@b:c /dev/nvme0n3 --allow any --wwid '../x/$kernel%k"*'""")
    of_disk = {"by-path/ibtrs-store+a@b:c", "by-id/ibnbd-.._x__kernel_k__"}
    of_partition = {*(f"{link}-part1" for link in of_disk), f"by-uuid/{uuid}", r"by-label/my\x20fs",
                    f"by-partuuid/{table}", "by-partlabel/one"}
    disk = client.run("ibtrsctl map store a@b:c")
    client.run(f"""
        udevadm settle
        printf 'label: gpt\\nuuid={table}, name=one\\n' | sfdisk -q --lock {disk}
        udevadm settle
        mkfs.ext4 -q -U {uuid} -L 'my fs' {disk}p1""")
    wait_until(lambda: f"by-uuid/{uuid}" in links(f"{disk}p1"), "udev to notice mkfs")
    assert (links(disk), links(f"{disk}p1")) == (of_disk, of_partition)

    client.run("ibtrsctl unmap store/a@b:c")
    assert links(disk) == links(f"{disk}p1") == {""}
    disk = client.run("ibtrsctl map store a@b:c")
    assert (links(disk), links(f"{disk}p1")) == (of_disk, of_partition)
    client.run("ibtrsctl unmap store/a@b:c")
    server.run("ibtrsctl export remove a@b:c")


def test_the_servers_udev_does_not_see_what_a_client_has_put_on_its_disk(client, server):
    def properties(device):
        server.run(f"udevadm trigger --settle {device}")
        lines = server.run(f"udevadm info --query=property {device}").splitlines()
        found = dict(line.split("=", 1) for line in lines)
        return [found.get(key) or None for key in ("ID_FS_TYPE", "SYSTEMD_READY", "nompath")]

    luks_header = b"LUKS\xba\xbe\x00\x01".ljust(4096, b"\0")
    for guest, device in ((client, SPARE), (server, "/dev/nvme0n3")):
        blockio.write(guest, device, 0, luks_header)
    assert properties("/dev/nvme0n3") == ["crypto_LUKS", None, None]
    assert properties("/dev/nvme0n2") == [None, "0", "1"]
    blockio.write(client, SPARE, 0, bytes(4096))


def test_a_client_reboots_with_its_files_and_settings(cluster, client, files):
    follow(cluster, "Multipath and timeouts")
    follow(cluster, "Access control")
    # systemd takes a mount that is not in fstab for a local one, and would leave it for last.
    client.run(f"mkfs.ext4 -q {SPARE}; mount {SPARE} /mnt")
    by_hand = Files(client, "/mnt", files.rng)
    client.run(f"ibtrsctl rds allow 192.0.2.0/24,198.51.100.0/24; {SAVE}")
    before = client.run("ibtrsctl save")
    files.add()
    by_hand.add()
    cluster.reboot(client)

    wait_mounted(client, MOUNT)
    assert_booted_well(client)
    files.assert_intact()
    assert client.run("ibtrsctl save") == before
    assert_in_order(last_boots_journal(client), "Unmounted srv-vol0", "done +device ibnbd.: unmap",
                    "Stopped ibtrs-shutdown", "Stopping ibtrs-rxe", "Stopping networking")
    assert_in_order(client.run("journalctl -b -o cat"), "Reached target network-online",
                    "Started ibtrs.service", "Reached target remote-fs-pre", "Ending clean mount")
    assert "needs_recovery" not in client.run(f"dumpe2fs -h {SPARE}")
    client.run(f"mount {SPARE} /mnt")
    by_hand.assert_intact()
    client.run("umount /mnt")


def test_a_server_reboots_under_a_mount_and_an_unflushed_write(cluster, client, server, files, rng):
    files.add()
    # While the disk is open, udev and the last close leave the write unflushed.
    with blockio.held_open(client, SPARE):
        data = rng.randbytes(4096)
        blockio.write(client, SPARE, 1 << 20, data)
        cluster.shut_down(server)
        adding = files.start_adding()
        cluster.boot(server)
        adding.wait()
        client.run("ibtrsctl wait device store/spare --timeout 200")
        blockio.assert_holds(client, SPARE, 1 << 20, data)
    files.assert_intact()
    assert_booted_well(server)
    assert "I/O error" not in client.kernel_log()
    assert not server.exists("/sys/module/ibtrs_rds")  # its configuration has no rds section


def test_an_encrypted_disk_returns_after_both_hosts_have_rebooted(cluster, client, server, rng):
    follow(cluster, "Keys and encryption")
    for guest in (client, server):
        guest.run(SAVE)
    for guest in (server, client):
        cluster.reboot(guest)
    client.run("systemctl start ibtrs; ibtrsctl wait device vault/secret --timeout 200")
    disk = ibnbd.Client(client).disk("secret", "vault")
    assert disk.session.read("protect") == "encrypt" and len(disk.session.paths()) == 2
    blockio.assert_works(disk, rng)
    client.run(f"udevadm settle; ibtrsctl unmap vault/secret; {SAVE}")
    server.run(f"ibtrsctl export remove secret --force; {SAVE}")


def test_volumes_return_after_a_loss_of_power_and_udev_leaves_them_alone(cluster, client, server):
    follow(cluster, "Volumes")
    disk = ibnbd.Client(client).disk("vm1", "store")
    client.run(f"mkfs.ext4 -q -L inner {disk.device} 16M; sync {disk.device}")
    server.run("ibtrsctl volume snapshot vm1 formatted; ibtrsctl volume clone formatted vm2")
    server.run("udevadm settle")
    assert not server.exists("/dev/disk/by-label/inner")
    # After a sync, XFS may still have writes that it has not flushed, and that disk would fail.
    wait_mounted(client, MOUNT)
    client.run(f"systemctl stop {MOUNT}; sync /dev/disk/by-label/vol0")
    server.run("ibtrsctl volume remove vm2")
    cluster.kill(server)
    cluster.boot(server)
    client.run(f"ibtrsctl wait device store/vm1 --timeout 300; systemctl start {MOUNT}")
    assert_booted_well(server)
    assert (client.run(f"e2label {disk.device}"), disk.size) == ("inner", 40 << 30)
    assert Ibtrsctl(server)("export list vm1")["exports"][0]["max_iops"] == 5000
    assert not server.exists("/dev/disk/by-label/inner")

    client.run("udevadm settle; ibtrsctl unmap store/vm1")
    server.run("ibtrsctl volume rollback vm1 formatted; systemctl restart ibtrs; udevadm settle")
    assert not server.exists("/dev/disk/by-label/inner")
    for name in ("vm1", "vm1-monday", "formatted"):
        server.run(f"ibtrsctl volume remove {name}")
    # A later test pulls the controller, which a pool does not survive.
    server.run("vgremove --yes vg0")


def test_a_dead_server_hangs_no_shutdown_and_no_boot(cluster, client, server, files):
    files.add()
    client.run(f"sync -f {MOUNT}; ibtrsctl device set store/vol0 --no-path-timeout-s=-1")
    server.run("sync")
    cluster.kill(server)
    client.write(f"{MOUNT}/doomed", bytes(1 << 20))
    started = time.monotonic()
    cluster.shut_down(client)
    print(f"the shutdown took {time.monotonic() - started:.0f} s")

    cluster.boot(client)
    client.run("systemctl start multi-user.target")
    journal = last_boots_journal(client)
    assert_in_order(journal, "out of reach for 20 s", "Unmounted srv-vol0", "unload")
    assert not re.search("ing timed out|Killing process", journal)
    assert "Still trying: session store" in client.run("systemctl status ibtrs")

    cluster.boot(server)
    wait_mounted(client, MOUNT)
    files.assert_intact()
    assert_booted_well(client)


def test_the_timer_writes_every_metric_that_the_alerts_use(cluster, client):
    client.run(f"mkdir -p $(dirname {METRICS})")
    follow(cluster, "Monitoring")
    wait_until(lambda: client.exists(METRICS), "the metrics")
    metrics = client.read(METRICS) + "\n"
    assert_promtool_accepts(metrics)
    rules = client.read("/usr/share/ibtrs/alerts.yml")
    metrics += Ibtrsctl(cluster["server"]).text("metrics")
    # These hosts have no RDS peer, no volume and no mirror.
    assert metrics_lacking(rules, metrics) <= {
        "ibtrs_rds_peer_state", "ibtrs_rds_statistics_total", "ibnbd_pool_size_bytes",
        "ibnbd_pool_used_bytes", "ibnbd_mirror_state", "ibnbd_mirror_remaining_seconds"}


def test_an_export_follows_a_disk_that_is_pulled_and_put_back(client, server, files):
    files.add()
    client.run("sync")
    server.run("echo 1 >/sys/class/nvme/nvme0/device/remove")
    vol0 = ibnbd.Client(client).disk("vol0", "store")
    assert "is gone" in vol0.wait_state("waiting: ")
    server.write("/sys/bus/pci/rescan", 1)
    vol0.wait_state("running")
    files.assert_intact()


def test_a_server_is_reloaded_under_load(cluster, client, files):
    load = client.start(f"""
        until [[ -e /run/enough ]]; do
            dd if=/dev/urandom of={MOUNT}/load bs=64K count=4 oflag=direct status=none; echo
        done""")
    files.add()
    follow(cluster, "Upgrading or reloading a server")
    rounds = len(load.stdout) + 3
    wait_until(lambda: len(load.stdout) >= rounds or not load.running, "the load to go on")
    client.write("/run/enough", "")
    load.wait()
    files.assert_intact()


def test_a_retired_disk_is_saved_nowhere(cluster):
    follow(cluster, "Retiring a disk")
    for guest in cluster.guests:
        saved = guest.read("/etc/ibtrs/config.json")
        assert '"vol0"' in saved and '"spare"' not in saved


def test_an_upgrade_and_a_restart_disturb_nothing(cluster, client, files):
    files.add()
    sessions = cluster["server"].listdir("/sys/kernel/ibtrs_server")
    for guest in cluster.guests:
        guest.run("dpkg -i /root/ibtrs-tools.deb; systemctl restart ibtrs")
    assert cluster["server"].listdir("/sys/kernel/ibtrs_server") == sessions
    assert f" {MOUNT} " in client.read("/proc/mounts")
    files.assert_intact()


def test_purging_the_tools_leaves_a_running_host_clean(cluster, client, server):
    for guest in (client, server):
        guest.run("dpkg --purge ibtrs-tools")
        assert guest.run("""
            udevadm settle
            systemctl list-units --all --plain --no-legend 'ibtrs*'
            grep -E 'ibtrs|ibnbd' /proc/modules /proc/mounts || true
            rdma link
            find /etc /dev /run/systemd /var/lib/{systemd,prometheus*,ibtrs} /lib/systemd \\
                /lib/udev /usr/bin -name '*ibtrs*' -o -name '*ibnbd*' 2>/dev/null || true
            """) == ""
