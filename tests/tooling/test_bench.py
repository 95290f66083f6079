# SPDX-License-Identifier: GPL-2.0
"""The benchmark and the check on real hosts, with a guest standing for both; the RDS loads."""

import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from bench import datagrams
from bench.contenders import RDS_CONTENDERS
from bench.workloads import RDS_ROWS, ROUND_TRIP
from lab import disks
from support.configs import MLX5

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


@pytest.mark.parametrize("contender", RDS_CONTENDERS)
def test_each_kind_of_rds_load_crosses_the_wire_and_leaves_no_module(lab, contender):
    rows = [ROUND_TRIP, "1k-send-128", "64k-rdma-read-8", "64k-rdma-write-8-by-server"]
    loads, runtime_ms = [RDS_ROWS[row] for row in rows], 200

    def wire_bytes():
        return sum(end.counter("rx_bytes") for end in lab.links[0].ends)

    for by_server in (False, True):
        with datagrams.responding(lab, contender, by_server) as responder:
            for load in (load for load in loads if load.by_server == by_server):
                before = wire_bytes()
                rate = datagrams.drive(lab, responder, load, runtime_ms)
                assert wire_bytes() - before > rate * load.size * runtime_ms / 1000 > 0
    assert "rds" not in lab.client.read("/proc/modules")


def check_hosts(lab, options=""):
    routes = " ".join(f"--route {link.client.ipv4},{link.server.ipv4}" for link in lab.links)
    result = lab.client.attempt(
        f"PYTHONPATH=scripts python3 -B -m check_hosts --client 'sh -c' --server 'sh -c' {routes} "
        f"--report /tmp/report.md --quick {options}", timeout=600)
    assert not lab.client.exists("/sys/module/ibtrs_core"), result.stderr
    return result.status, lab.client.read("/tmp/report.md")


@pytest.mark.runs_on(MLX5)
def test_the_check_of_real_hosts_reports_data_failover_and_speed(lab):
    link = lab.links[0]
    cut, restore = (shlex.quote("; ".join(end.netem_command(netem) for end in link.ends))
                    for netem in ("loss 100%", ""))
    status, report = check_hosts(lab, f"--cut {cut} --restore {restore}")
    assert status == 0, report
    assert re.findall(r"^## (\w+): (\w+)", report, re.MULTILINE) == [
        (check, "passed") for check in ("Data", "Failover", "Speed", "Log")]
    assert link.client.rdma_device in report and "The link was cut" in report


def test_the_check_of_real_hosts_reports_a_cut_that_cuts_nothing(lab):
    status, report = check_hosts(lab, "--cut true --restore true")
    assert status == 1 and "## Failover: FAILED" in report and "## Speed: passed" in report
