# SPDX-License-Identifier: GPL-2.0
"""md, LVM and XFS on the disks of two installed servers, set up by the guide.

The tests share the hosts, and each but the last leaves them as it found them.
"""

import base64
import gzip
import re
from contextlib import contextmanager

import pytest

from lab import GuestDied, host, ibnbd, wait_until
from lab.cluster import NEWER, OLDER, Cluster, Host
from support.configs import each_debian
from support.guide import Files, assert_booted_well, failed_jobs, follow, namespace, wait_mounted
from support.ibtrsctl import Ibtrsctl

pytestmark = pytest.mark.long

MIRROR, DATA = "/srv/mirror", "/srv/data"
POOL_MIB = 400


def make_array(cluster):
    """As the guide of release 0.1 had it."""
    for server, session, network in (("server", "left", "192.0.2"),
                                     ("server2", "right", "198.51.100")):
        cluster[server].run(f"ibtrsctl export add leg {namespace(cluster[server], 1)} "
                            f"--allow {network}.2; ibtrsctl save /etc/ibtrs/config.json")
        cluster["client"].run(f"ibtrsctl map {session} leg --path {network}.1; "
                              f"ibtrsctl device set {session}/leg --no-path-timeout-s 5")
    cluster["client"].run(f"""
        ibtrsctl save /etc/ibtrs/config.json; udevadm settle
        mdadm --create /dev/md/mirror -l 1 -n 2 -e 1.2 --bitmap internal \\
            /dev/disk/by-path/ibtrs-*+leg
        mkfs.ext4 -q -L mirror /dev/md/mirror
        echo 'LABEL=mirror {MIRROR} ext4 _netdev,nofail,x-systemd.device-timeout=0 0 2' >>/etc/fstab
        systemctl daemon-reload; systemctl start {MIRROR}""")


@pytest.fixture(scope="module", params=each_debian("stacking"))
def cluster(request):
    with Cluster(request.param, Host("server", NEWER, [0], nvme_mib=[48]),
                 Host("server2", OLDER, [1], nvme_mib=[48, 2 * POOL_MIB]),
                 Host("client", OLDER, [0, 1])) as cluster:
        for guest in cluster.guests:
            units = [f"ibtrs-rxe@eth{index}" for index in range(len(guest.hardware.nics))]
            guest.run(f"systemctl enable --now {' '.join(units)}")
        cluster["server2"].run(f"sfdisk -q --lock /dev/nvme0n2 <<<,{POOL_MIB}M; udevadm settle")
        make_array(cluster)
        follow(cluster, "LVM and XFS")
        wait_mirror(cluster["client"], "UU")
        yield cluster


@pytest.fixture
def client(cluster):
    cluster.boot_missing()
    return cluster["client"]


def wait_mirror(client, legs):
    def is_so():
        status = client.read("/proc/mdstat")
        return f"[{legs}]" in status and not re.search("resync|recovery", status)

    wait_until(is_so, f"the mirror to be [{legs}]", timeout=client.timeout, interval=0.5)


def assert_legs_agree(cluster):
    """By the servers' own disks, past md's header."""
    client = cluster["client"]
    array = client.realpath("/dev/md/mirror").removeprefix("/dev/")
    start = 512 * int(client.read(f"/sys/block/{array}/md/rd0/offset"))
    client.run(f"fsfreeze --freeze {MIRROR}")
    left, right = (cluster[name].hardware.namespaces[0].read_bytes()[start:]
                   for name in ("server", "server2"))
    client.run(f"fsfreeze --unfreeze {MIRROR}")
    assert any(left) and (left == right) is True


@contextmanager
def load(client):
    """Writes and reads back until the block ends. Yields a wait for some more of that."""
    job = client.start(f"""
        rm -f /run/enough
        for ((round = 0; ; round++)); do
            head -c 256K /dev/urandom >/run/chunk
            dd if=/run/chunk of={MIRROR}/load$((round % 32)) bs=64K oflag=direct status=none
            dd if={MIRROR}/load$((round % 32)) bs=64K iflag=direct status=none | cmp - /run/chunk
            echo
            [[ ! -e /run/enough ]] || break
        done""")

    def goes_on():
        rounds = len(job.stdout) + 3
        wait_until(lambda: len(job.stdout) >= rounds or not job.running, "the load to go on",
                   timeout=client.timeout)
        assert job.running, job.stderr

    goes_on()
    yield goes_on
    client.write("/run/enough", "")
    job.wait()


def test_a_mirror_takes_back_a_server_that_was_cut_off(cluster, client, rng):
    files = Files(client, MIRROR, rng)
    with load(client) as goes_on:
        client.run("ibtrsctl path disconnect right 198.51.100.1 --force")
        wait_mirror(client, "U_")
        files.add()
        goes_on()
        client.run("ibtrsctl path reconnect right 198.51.100.1; ibtrsctl wait device right/leg")
        follow(cluster, "Re-adding a disk that is `running`")
    wait_mirror(client, "UU")
    files.assert_intact()
    assert_legs_agree(cluster)


def test_a_mirror_outlives_a_server_killed_under_load_and_takes_it_back(cluster, client, rng):
    victim = cluster["server2"]
    files, on_volume = Files(client, MIRROR, rng), Files(client, DATA, rng)
    files.add()
    on_volume.add()
    client.run(f"systemctl stop {DATA}")
    victim.run("sync")
    with load(client) as goes_on:
        cluster.kill(victim)
        wait_mirror(client, "U_")
        files.add()
        goes_on()

    cluster.boot(victim)
    assert_booted_well(victim)
    # Its own md and LVM have left the client's disks alone, even for a moment.
    assert not re.search(r"\bmd\d+\b|remote.*now active", victim.run("journalctl -b -o cat"))
    assert [export["name"] for export in Ibtrsctl(victim)("export list")["exports"]] == [
        "leg", "pool"]
    client.run("ibtrsctl wait session right --timeout 100")
    with load(client):
        follow(cluster, "Re-adding a disk that has `failed`")
    wait_mirror(client, "UU")
    files.assert_intact()
    assert_legs_agree(cluster)
    client.run(f"systemctl start {DATA}")
    on_volume.assert_intact()


def test_xfs_on_lvm_grows_with_the_servers_disk(cluster, client, rng):
    files = Files(client, DATA, rng)
    files.add()
    cluster["server2"].run("""
        pool=/dev/$(grep -lx 2 /sys/block/nvme*/nsid | cut -d/ -f4)
        sfdisk -q -N 1 --no-reread --no-tell-kernel $pool <<<,+
        partx --update $pool""")
    pool = ibnbd.Client(client).disk("pool", "bulk")
    follow(cluster, "Growing",
           lambda: wait_until(lambda: pool.size > POOL_MIB << 20, "the new size to arrive"))
    assert int(client.run(f"df -m --output=size {DATA}").split()[1]) > 1.5 * POOL_MIB
    files.assert_intact()


def test_the_stacks_come_back_whole_after_the_clients_reboot(cluster, client, rng):
    everything = [Files(client, folder, rng) for folder in (MIRROR, DATA)]
    for files in everything:
        files.add()
    client.kernel_log()
    client.console.forget()
    cluster.reboot(client)
    for files in everything:
        wait_mounted(client, files.folder)
        files.assert_intact()
    assert_booted_well(client)
    assert "[UU]" in client.read("/proc/mdstat")
    assert not re.search("I/O error|Disk failure|not clean|resync|[Rr]ecovery", client.kernel_log())
    assert_legs_agree(cluster)


def test_debians_initramfs_learns_of_a_save_and_starts_no_clients_array(cluster, client, tmp_path):
    server = cluster["server"]
    file = "/boot/initrd.img-" + server.run("uname -r").strip()
    server.run(f"""
        printf '%s\\n' MODULES=list COMPRESS=gzip COMPRESSLEVEL=1 >/etc/initramfs-tools/conf.d/lab
        printf '%s\\n' virtio_{{pci,blk,net,console}} ext4 nvme >>/etc/initramfs-tools/modules
        # The disks appear after the root has, unless that is made to wait.
        printf '%s\\n' '#!/bin/sh' '[ "$1" = prereqs ] || {{ sleep 5; udevadm settle; }}' |
            install /dev/stdin /etc/initramfs-tools/scripts/local-top/lab
        touch {file}
        sed -i 's|"/dev/.*"|"/dev/its-old-name"|' /etc/ibtrs/config.json""")
    wait_until(lambda: "its-old-name" in server.read("/var/lib/ibtrs/initramfs-disks"),
               "the initramfs to be built", timeout=3 * server.timeout, interval=2)
    archive = base64.b64decode(server.run(f"base64 {file}"))
    server.hardware.initramfs = tmp_path / "initramfs"

    def boot_with(content):
        server.hardware.initramfs.write_bytes(content)
        cluster.reboot(server)
        assert_booted_well(server)
        assert Ibtrsctl(server)("export list leg")["exports"][0]["state"] == "running"
        return server.run("journalctl -b -o cat")

    assert not re.search(r"\bmd\d+\b", boot_with(archive))

    # A later archive overrides an earlier one. With no list, the initramfs does start the array.
    (tmp_path / "etc/ibtrs").mkdir(parents=True)
    (tmp_path / "etc/ibtrs/config.json").write_text("{}")
    host.run("cpio", "--quiet", "-o", "-H", "newc", "-O", "empty", cwd=tmp_path,
             stdin="etc/ibtrs/config.json\n")
    emptied = archive + gzip.compress((tmp_path / "empty").read_bytes())
    assert re.search(r"\bmd\d+ stopped", boot_with(emptied))
    server.hardware.initramfs = None
    client.run("ibtrsctl wait device left/leg --timeout 100")


def test_a_dead_client_hangs_no_servers_shutdown(cluster, client):
    server = cluster["server"]
    with pytest.raises(GuestDied), load(client):
        cluster.kill(client)
    assert Ibtrsctl(server)("export list leg")["exports"][0]["sessions"]
    cluster.shut_down(server)
    assert re.search(r"OK .* Stopped .*ibtrs-shutdown", server.console.text())
    assert not failed_jobs(server)
    assert not re.search("TIME|ing timed out", server.console.text())
