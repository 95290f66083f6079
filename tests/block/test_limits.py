# SPDX-License-Identifier: GPL-2.0
"""What an export counts, and its limits. The benchmark shows how exactly those hold."""

import re

import pytest

from lab import disks, fio, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import fault, two_guests
from support.ibtrsctl import assert_promtool_accepts
from support.refusals import assert_all_refused
from support.special_disks import stallable, with_bad_range
from support.symptoms import log_lines
from support.traffic import verified_io


def flood(lab, disk, depth=128, size=4 * KIB):
    return fio.Fio(lab.client, disk.device, rw="randread", bs=size, iodepth=depth, time_based=True,
                   runtime=3600, norandommap=True)


def wait_waiting(export, count):
    wait_until(lambda: export.counters("stats")["waiting"] >= count, "requests to wait")


def by_client(export):
    return {words[0].partition("@")[0]: list(map(int, words[1:]))
            for words in map(str.split, export.read("session_stats").splitlines())}


@fault
def test_each_clients_io_is_counted_and_the_exports_outlasts_it(lab, server, clients):
    export = server.export("disk", with_bad_range(lab.server, 32 * MIB, MIB), shared=True)
    first, second = clients.map("a"), clients.map("b")
    before, total = by_client(export), export.counters("stats")
    blockio.repeat(lab.client, first.device, "read", 3, 4 * KIB)
    blockio.repeat(lab.client, second.device, "write", 2, 64 * KIB)
    with blockio.io_error():
        blockio.write(lab.client, second.device, 32 * MIB, bytes(512))
    assert {name: [new - old for old, new in zip(before[name], now)][:6]
            for name, now in by_client(export).items()} == {
        "a": [3, 12 * KIB, 0, 0, 0, 0], "b": [0, 0, 3, 128 * KIB, 0, 1]}

    second.unmap()
    wait_until(lambda: list(by_client(export)) == ["a"], "the close")
    after = export.counters("stats")
    assert after["read_bytes"] - total["read_bytes"] == 12 * KIB
    assert [after[key] for key in ("write_requests", "errors", "in_flight")] == [3, 1, 0]
    assert sum(count for key, count in after.items() if re.match("write_(below|slower)", key)) == 3


@pytest.mark.long
def test_top_ranks_exports_and_the_metrics_time_them(lab, ctl, attach):
    below = disks.ram_disk(lab.server)
    late = disks.device_mapper(lab.server, f"0 2048 delay {below} 0 300")
    slow, busy = attach(late.device, "a-slow"), attach(disks.ram_disk(lab.server), "busy")
    attach(disks.ram_disk(lab.server), "idle")
    ctl("stats lab --timing on")
    flood(lab, slow, depth=2)
    flood(lab, busy, depth=1)

    def ranking(order):
        return [each["export"] for each in ctl(f"top --count 1 --sort {order}")["exports"]]

    wait_until(lambda: ranking("iops") == ["busy", "a-slow", "idle"], "the busy export to lead")
    assert ranking("time")[0] == "a-slow"
    assert re.search(r"\nbusy .*\n  \S+ .*\na-slow .* ms ", ctl.text("top --count 1"))
    metrics = ctl.text("metrics") + "\n"
    assert_promtool_accepts(metrics)
    seconds, count = (float(re.search(
        rf'latency_seconds_{part}{{export="a-slow",operation="read"}} (.*)', metrics)[1])
        for part in ("sum", "count"))
    assert seconds / count > 0.29
    assert re.search(r'ibtrs_path_latency_seconds_sum{direction="read".* (?!0\n)', metrics)


@fault
@pytest.mark.tcp
def test_a_limited_export_never_looks_stalled_and_leaves_its_neighbour_room(lab, export, disk,
                                                                            attach, rng):
    neighbour = attach(disks.ram_disk(lab.server), "neighbour")
    for folder, file in ((export, "stall_timeout_s"), (disk, "stall_timeout_s"),
                         (disk, "io_timeout_s")):
        folder.write(file, 3)
    export.write("max_iops", 20)
    reads = flood(lab, disk, depth=512)
    wait_waiting(export, 200)
    goal = export.counters("stats")["read_requests"] + 100
    blockio.assert_works(neighbour, rng)
    wait_until(lambda: export.counters("stats")["read_requests"] >= goal or not reads.job.running,
               "five seconds' worth")
    wait_waiting(export, 200)
    export.write("max_iops", 0)
    reads.stop()
    assert not log_lines(lab.client, "stalled|unanswered")


@fault
@pytest.mark.long
def test_a_limited_disk_that_hangs_still_times_out(lab, server, attach):
    hanging = stallable(lab.server)
    disk = attach(hanging.device, max_iops=100)
    server.exports()[0].write("stall_timeout_s", 1)
    disk.write("io_timeout_s", 1)
    hanging.suspend()
    with blockio.io_error():
        blockio.read(lab.client, disk.device, 0, 512)


@pytest.mark.long
def test_clients_of_a_limited_export_take_turns(lab, server, backing, clients):
    export = server.export("disk", backing, shared=True)
    greedy, modest = clients.map("a"), clients.map("b")
    export.write("max_bandwidth", MIB)
    flood(lab, greedy, size=128 * KIB)
    wait_waiting(export, 30)
    before = by_client(export)["a"][0]
    blockio.read(lab.client, modest.device, 0, 512)
    assert by_client(export)["a"][0] - before < 20
    export.write("max_bandwidth", 0)


@fault
@pytest.mark.long
def test_waiting_requests_hold_up_no_restart_and_are_not_lost(lab, client, restart, seed):
    export = restart(max_iops=1000)
    io = verified_io(lab.client, client.map("disk", lab.links).device, seed, depth=32)
    export.write("max_iops", 1)
    wait_waiting(export, 20)
    restart()
    io.finish()


@two_guests
@pytest.mark.long
def test_a_crashed_hosts_waiting_writes_do_not_land_after_its_new_ones(lab, server, client,
                                                                       backing):
    export = server.export("disk", backing, shared=True)
    disk = client.map("disk", lab.links)
    export.write("max_iops", 1)
    fio.Fio(lab.client, disk.device, rw="randwrite", bs=512, iodepth=512, number_ios=512)
    wait_waiting(export, 400)
    lab.reboot(lab.client)
    client.load()
    client.map("disk", lab.links)
    assert export.counters("stats")["waiting"] == 0


@pytest.mark.long
def test_a_limit_past_its_range_is_refused(export):
    assert_all_refused(export, "max_iops", {"EINVAL": ["-1", "10000001", "fast", "1k"]})
    assert_all_refused(export, "max_bandwidth", {"EINVAL": ["1048575", str(2**40 + 1), "200M"]})
