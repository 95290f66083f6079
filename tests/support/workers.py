# SPDX-License-Identifier: GPL-2.0
"""Chooses the tests, and deals them out so that parallel workers boot little and end together."""

from collections import defaultdict
from itertools import accumulate

import pytest

from lab import Config

from .guests import config_of, is_for_full, lacks_rdma

# Seconds without KVM, roughly. Only their ratios matter.
TEST_S, BOOT_S, LONG_HOST_TEST_S = 6, 40, 80
DEBUG_FACTOR, PAIR_FACTOR, PARALLEL_FACTOR = 6, 3, 2
LONGEST_GROUP_S = 900


def seconds_of(item, previous):
    config = config_of(item)
    if not config:
        return LONG_HOST_TEST_S if item.get_closest_marker("long") else 1
    seconds = TEST_S + (BOOT_S if previous is None or config_of(previous) != config else 0)
    for factor, applies in ((DEBUG_FACTOR, config.debug), (PAIR_FACTOR, config.topology == "pair"),
                            (PARALLEL_FACTOR, config.parallel)):
        seconds *= factor if applies else 1
    return seconds


def ends_of(items):
    """When each would end, if they ran in turn."""
    return list(accumulate(map(seconds_of, items, [None, *items])))


def deal(items):
    """Returns them in order: no guest first, the longest next, and the commonest guest last.

    A worker takes a whole group, and so boots for it once. The commonest guest's tests have no
    group, and so fill whichever worker is free at the end.
    """
    by_config = defaultdict(list)
    for item in items:
        by_config[config_of(item)].append(item)
    without_guest, commonest = by_config.pop(None, []), by_config.pop(Config(), [])
    others = sorted(by_config.values(), key=lambda alike: -ends_of(alike)[-1])
    for alike in others:
        for item, end in zip(alike, ends_of(alike)):
            item.add_marker(pytest.mark.xdist_group(f"{config_of(item)}-{end // LONGEST_GROUP_S}"))
    return [item for alike in (without_guest, *others, commonest) for item in alike]


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    """Before xdist looks for the groups."""
    takes_all = config.option.full or config.option.on
    unwanted = {item for item in items
                if lacks_rdma(item) or (not takes_all and is_for_full(item))}
    config.hook.pytest_deselected(items=list(unwanted))
    items[:] = deal([item for item in items if item not in unwanted])
    yield
