# SPDX-License-Identifier: GPL-2.0
"""The sets of configurations that tests run on. Each further one costs a boot."""

import pytest

from lab.debs import DEBIANS

DEFAULT = "6.12-rxe"
# These are parallel for every test, which saves a second boot for those that must be.
OTHER = "6.1-siw-parallel"
NEWEST = "newest-rxe-parallel"
BOUNCE, BOUNCE_IWARP = "6.12-bounce-parallel", "6.1-siw-bounce-parallel"
MLX5, HNS, IRDMA = "mlx5-parallel", "hns-parallel", "siw-irdma-parallel"
ADAPTERS = [BOUNCE, BOUNCE_IWARP, MLX5, HNS, IRDMA, "debug-bounce-parallel"]
CROSSED = ["6.1-rxe", "6.12-siw", "newest-siw"]
LARGE_PAGES = "arm64-irdma"

unmarked = pytest.mark.runs_on(DEFAULT, full=[NEWEST])
everywhere = pytest.mark.runs_on(DEFAULT, OTHER, NEWEST, full=[*CROSSED, "debug"])
on_every_adapter = pytest.mark.runs_on(DEFAULT, OTHER, NEWEST, *ADAPTERS[:-1],
                                       full=[*CROSSED, "debug", LARGE_PAGES])
both_drivers = pytest.mark.runs_on(DEFAULT, OTHER, NEWEST, full=["debug"])
fault = pytest.mark.runs_on(DEFAULT, full=[OTHER, NEWEST, "debug"])
each_kernel_in_full = pytest.mark.runs_on(DEFAULT, full=[OTHER, NEWEST])
two_guests = pytest.mark.runs_on("pair", full=["6.1-siw-pair", "newest-pair"])


def each_debian(group):
    """Parameters for tests that share installed hosts, and so must share a worker."""
    return [pytest.param(debian, id=str(debian), marks=pytest.mark.xdist_group(f"{group}-{debian}"))
            for debian in DEBIANS]
