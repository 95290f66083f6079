# SPDX-License-Identifier: GPL-2.0
"""The benchmark's way to real hosts, with a guest standing for both."""

import json
from xml.etree import ElementTree

import pytest

from lab import disks

pytestmark = pytest.mark.long


def bench(lab, options=""):
    link = lab.links[0]
    return lab.client.attempt(
        f"PYTHONPATH=scripts python3 -B -m bench --client 'sh -c' --server 'sh -c' "
        f"--route {link.client.ipv4},{link.server.ipv4} --json /tmp/bench.json --rows 4k-write-1 "
        f"--repeats 1 --runtime-ms 200 {options}", timeout=300)


def test_the_benchmark_runs_on_hosts_and_leaves_them_as_they_were(lab):
    own = disks.scsi_debug(lab.client, 1).removeprefix("/dev/")
    before = lab.client.listdir("/sys/block"), lab.client.read(f"/sys/block/{own}/queue/scheduler")
    result = bench(lab, "--contenders ibtrs nvme")
    assert result.status == 0, result.stderr

    row = json.loads(lab.client.read("/tmp/bench.json"))["tables"]["hosts"]["rows"]["4k-write-1"]
    assert row["contenders"].keys() == {"ibtrs", "nvme"} and row["ratio_to_best_peer"] > 0
    chart = ElementTree.fromstring(lab.client.read("/tmp/bench.svg"))
    assert f"{row['contenders']['ibtrs']['median']:,.0f}" in chart.itertext()
    assert before == (lab.client.listdir("/sys/block"),
                      lab.client.read(f"/sys/block/{own}/queue/scheduler"))


def test_the_benchmark_leaves_a_host_in_use_alone(lab, disk):
    result = bench(lab)
    assert result.status == 1 and "has ibtrs_core loaded" in result.stderr
    assert disk.state == "running"
