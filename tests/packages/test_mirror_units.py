# SPDX-License-Identifier: GPL-2.0
"""The guide's mirror, on installed hosts under systemd."""

import pytest

from lab import wait_until
from lab.cluster import NEWER, OLDER, Cluster, Host
from support.configs import each_debian
from support.guide import Files, assert_booted_well, failed_jobs, follow, wait_mounted
from support.mirrors import NODE, status_of

pytestmark = pytest.mark.long

MOUNT = "/srv/db"


@pytest.fixture(scope="module", params=each_debian("mirror"))
def cluster(request):
    with Cluster(request.param, Host("server", NEWER, [0], nvme_mib=[48]),
                 Host("server2", OLDER, [1], nvme_mib=[48]), Host("server3", OLDER, [2]),
                 Host("client", OLDER, [0, 1, 2])) as cluster:
        for name, units in (("server", "ibtrs-rxe@eth0"), ("server2", "ibtrs-rxe@eth0"),
                            ("client", "ibtrs-rxe@eth0 ibtrs-rxe@eth1")):
            cluster[name].run(f"systemctl enable --now {units}")
        follow(cluster, "Mirrors")
        yield cluster


def wait_state(client, state):
    wait_until(lambda: status_of(client)["state"] == state, f"the mirror to be {state}",
               timeout=client.timeout, interval=0.5)


def test_a_server_dies_and_returns_while_systemd_restarts_the_service(cluster, rng):
    client, victim = cluster["client"], cluster["server2"]
    files = Files(client, MOUNT, rng)
    client.run("ibtrsctl wait mirror db --timeout 200")
    victim.run("sync; ibtrsctl wait spare")
    cluster.kill(victim)
    client.run("systemctl kill --kill-whom=main --signal=KILL ibtrs-mirrors")
    files.add()
    files.assert_intact()
    wait_state(client, "degraded")
    cluster.boot(victim)
    wait_state(client, "running")
    client.run(f"sync; ibtrsctl mirror verify db; udevadm info {NODE} | grep 'S: ibtrs/db'")


def test_it_is_stopped_in_good_order_and_mounted_again_at_boot(cluster, rng):
    client = cluster["client"]
    files = Files(client, MOUNT, rng)
    files.add()
    client.console.forget()
    cluster.reboot(client)
    wait_mounted(client, MOUNT)
    files.assert_intact()
    assert_booted_well(client)
    assert not failed_jobs(client)
    assert "I/O error" not in client.console.text()
    assert "is copying" not in client.run("journalctl -b -u ibtrs-mirrors -o cat")
    wait_state(client, "running")
