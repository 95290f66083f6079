# SPDX-License-Identifier: GPL-2.0
"""How each policy shares requests between two paths. These count requests, and time nothing."""

import pytest

from lab import wait_until
from support.traffic import verified_io

SLOWER_MS = 200


def share_of(link, lab, disk, seed, depth):
    paths = [disk.session.path(each) for each in lab.links]
    io = verified_io(lab.client, disk.device, seed, depth, sizes=[4096])
    before = [path.rdma().requests for path in paths]
    io.advance(300)
    carried = [path.rdma().requests - start for path, start in zip(paths, before)]
    io.finish()
    return carried[link.index] / sum(carried)


def test_round_robin_uses_both_paths_alike(lab, disk, seed):
    disk.session.write("mp_policy", "round-robin")
    assert 0.4 < share_of(lab.links[0], lab, disk, seed, depth=4) < 0.6


def test_min_inflight_gives_less_to_the_path_where_requests_pile_up(lab, disk, seed):
    disk.session.write("mp_policy", "min-inflight")
    lab.links[0].delay(SLOWER_MS)
    assert share_of(lab.links[0], lab, disk, seed, depth=8) < 0.3


@pytest.mark.parametrize("depth", [1, pytest.param(8, marks=pytest.mark.long)])
def test_the_default_policy_steers_clear_of_whichever_path_is_slow(lab, disk, seed, depth):
    for slow, healthy in (lab.links, reversed(lab.links)):
        healthy.heal()
        slow.delay(SLOWER_MS)

        def rtt_ms(link):
            return int(disk.session.path(link).read("rtt_us")) / 1000

        wait_until(lambda: rtt_ms(healthy) < SLOWER_MS / 4 and rtt_ms(slow) > SLOWER_MS / 2,
                   "rtt_us to follow the delay")
        assert share_of(slow, lab, disk, seed, depth) < 0.1
