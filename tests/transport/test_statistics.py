# SPDX-License-Identifier: GPL-2.0
"""The files of a path's stats folder: what they count, and how they are reset."""

import pytest

from lab import fio, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.refusals import assert_all_refused
from support.special_disks import TwoSpeedDisk
from support.traffic import ECHO, open_echo

TRANSPORT = """
    frames_sent frames_received send_ring_full recv_ring_empty credit_stalls credit_updates
    acks_alone acks_piggybacked recv_refills small_mr_used small_mr_depleted large_mr_used
    large_mr_depleted mapping_failures connect_races stale_connections duplicates protocol_errors
    work_requests doorbells completions copied_bytes registration_failures suspicions extensions
    extension_failures""".split()
RESETTABLE = ("rdma", "sg_entries", "cpu_migration", "reconnects", "wc_completion", "user_ib_msgs",
              "transport", "rdma_lat", "rdma_lat_us")


@pytest.fixture
def disk(lab, attach, backing):
    """With one path, so that all is counted in one place."""
    return attach(backing, links=lab.links[:1])


@pytest.fixture
def path(disk):
    path, = disk.session.paths()
    path.write("stats/reset_all", 1)
    return path


def table(path, file):
    rows = (line.split(":") for line in path.read(f"stats/{file}").splitlines())
    return {label: [int(word) for word in numbers.split()] for label, numbers in rows}


def registrations(path):
    return sum(path.transport()[f"{pool}_mr_used"] for pool in ("small", "large"))


def test_both_ends_count_requests_and_bytes(lab, server, disk, path):
    far_end, = server.sessions()[0].paths()
    far_end.write("stats/reset_all", 1)
    blockio.repeat(lab.client, disk.device, "read", 3, 512)
    blockio.repeat(lab.client, disk.device, "write", 5, 64 * KIB)

    expected = [3, 3 * 512, 5, 5 * 64 * KIB, 0]
    assert path.numbers("stats/rdma") == [*expected, 0]
    wait_until(lambda: far_end.numbers("stats/rdma") == expected, f"the server to show {expected}")
    for end in (path, far_end):
        most, mean = end.numbers("stats/wc_completion")
        assert most >= max(mean, 1)
        assert list(end.transport())[:len(TRANSPORT)] == TRANSPORT
        assert min(end.transport()["frames_sent"], end.transport()["frames_received"]) >= 8
        assert end.read("stats/reset_all").startswith("Usage")
        end.write("stats/rdma", " 1\r\n")
        assert not any(end.rdma())


def test_a_reset_clears_its_own_file_and_reset_all_every_one(lab, disk, path):
    path.write("stats/rdma_lat", 1)
    path.reconnect()
    wait_until(lambda: path.reconnects().succeeded == 1 and path.connected, "the reconnect")
    blockio.repeat(lab.client, disk.device, "write", 4, 128 * KIB)

    def counted():
        return {"rdma": path.rdma().writes, "sg_entries": table(path, "sg_entries")["total"][0],
                "reconnects": path.reconnects().succeeded, "transport": registrations(path),
                "rdma_lat": sum(writes for _, writes in table(path, "rdma_lat").values())}

    left = set(counted())
    for file in ("sg_entries", "reconnects"):
        path.write(f"stats/{file}", 1)
        left.remove(file)
        assert {name for name, count in counted().items() if count} == left
    path.write("stats/reset_all", 1)
    assert not any(counted().values())

    for file in RESETTABLE:
        path.write(f"stats/{file}", "1\n")
        assert_all_refused(path, f"stats/{file}", {"EINVAL": ["2", "all"]})


def test_a_reset_leaves_the_requests_in_flight(lab, attach):
    slow = TwoSpeedDisk(lab.server, 2000)
    disk = attach(slow.device, links=lab.links[:1])
    path, = disk.session.paths()
    job = blockio.start_write(lab.client, disk.device, slow.SLOW, bytes(512))
    slow.wait_holding()
    path.write("stats/reset_all", 1)
    assert path.rdma().in_flight == 1
    job.wait()
    assert path.rdma().in_flight == 0


def test_latencies_fall_into_their_buckets_while_timing_is_on(lab, attach):
    slow = TwoSpeedDisk(lab.server, 150)
    disk = attach(slow.device, links=lab.links[:1])
    path, = disk.session.paths()
    blockio.repeat(lab.client, disk.device, "read", 1, 512)

    for file, unit, buckets, delay in (("rdma_lat", "ms", 17, 128),
                                       ("rdma_lat_us", "us", 27, 1 << 17)):
        limits = [1 << power for power in range(buckets)]
        labels = [*(f"< {limit} {unit}" for limit in limits), f">= {limits[-1]} {unit}"]
        if file == "rdma_lat":
            assert table(path, file) == {label: [0, 0] for label in [*labels, f"maximum {unit}"]}

        path.write(f"stats/{file}", 1)
        blockio.repeat(lab.client, disk.device, "read", 3, 512)
        blockio.repeat(lab.client, disk.device, "write", 2, 512)
        rows = table(path, file)
        assert rows.pop(f"maximum {unit}")[1] >= delay
        assert list(rows) == labels
        assert [sum(column) for column in zip(*rows.values())] == [3, 2]
        assert not any(rows[f"< {limit} {unit}"][1] for limit in limits if limit <= delay)

        path.write(f"stats/{file}", 0)
        before = table(path, file)
        blockio.repeat(lab.client, disk.device, "read", 1, 512)
        assert table(path, file) == before


def test_requests_are_counted_by_scatterlist_length(lab, disk, path):
    blockio.repeat(lab.client, disk.device, "write", 3, 4 * KIB)
    rows = table(path, "sg_entries")
    assert list(rows) == ["0", "1", "2", "3", "4", "< 8", "< 16", "< 32", ">= 32", "total"]
    assert {label: count for label, (count,) in rows.items() if count} == {"1": 3, "total": 3}


def assert_migrations_add_up(lab, disk, path, cpus):
    for cpu in (0, 1):
        lab.client.run(f"taskset -c {cpu} dd if={disk.device} iflag=direct of=/dev/null count=50")
    rows = table(path, "cpu_migration")
    assert list(rows) == ["from", "to"]
    assert len(rows["from"]) == len(rows["to"]) == cpus
    assert sum(rows["from"]) == sum(rows["to"]) <= 100


def test_cpu_migration_has_a_column_for_each_cpu(lab, disk, path):
    assert_migrations_add_up(lab, disk, path, 2)


@pytest.mark.runs_on(full=["6.1-wide"])
def test_cpu_migration_is_whole_with_512_cpus(lab, disk, path):
    assert_migrations_add_up(lab, disk, path, 512)


def test_messages_are_counted_in_both_directions(lab):
    path, = open_echo(lab, lab.links[:1]).paths()
    path.write("stats/user_ib_msgs", 1)
    lab.client.write(f"{ECHO}/messages", "10 100")
    assert path.numbers("stats/user_ib_msgs") == [10, 1000, 10, 1000]
    path.write("stats/user_ib_msgs", 1)
    assert path.numbers("stats/user_ib_msgs") == [0, 0, 0, 0]


def test_small_io_is_not_registered_and_large_io_is_not_copied(lab, disk, path):
    for operation in ("write", "read"):
        blockio.repeat(lab.client, disk.device, operation, 4, 4 * KIB)
    assert registrations(path) == 0

    path.write("stats/transport", 1)
    for operation in ("write", "read"):
        blockio.repeat(lab.client, disk.device, operation, 1, MIB)
    assert registrations(path) >= 2
    assert path.transport()["copied_bytes"] < 4 * KIB


def test_requests_submitted_together_share_frames(lab, disk, path):
    before = path.transport()["frames_sent"]
    report = fio.run(lab.client, disk.device, rw="randread", bs="4k", number_ios=1024, iodepth=16,
                     iodepth_batch_submit=16, iodepth_batch_complete_min=16)
    assert path.transport()["frames_sent"] - before < report.reads / 2
