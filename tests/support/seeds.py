# SPDX-License-Identifier: GPL-2.0
"""Randomness that $IBTRS_SEED repeats."""

import os
import random
import zlib

import pytest

# Through the environment, so that parallel workers share it.
os.environ["IBTRS_SEED"] = os.environ.get("IBTRS_SEED") or str(random.randrange(1 << 31))
SEED = int(os.environ["IBTRS_SEED"])


def pytest_report_header():
    return f"IBTRS_SEED={SEED}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        name = f"{item.parent.nodeid}::{item.name}"
        report.sections.append(
            ("to repeat", f"IBTRS_SEED={SEED} make test-full ARGS='\"{name}\"'"))


@pytest.fixture
def seed(request):
    """A number that depends on the run's seed and the test's name, but not on which others run."""
    return zlib.crc32(f"{SEED} {request.node.name}".encode())


@pytest.fixture
def rng(seed):
    return random.Random(seed)
