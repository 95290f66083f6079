# SPDX-License-Identifier: GPL-2.0
"""The sets of configurations that tests run on. Each further one costs a boot."""

import pytest

from lab.debs import DEBIANS

DEFAULT = "6.12-rxe"
OTHER = "6.1-siw"
NEWEST = "newest-rxe"
BOUNCE, BOUNCE_IWARP, HNS = "6.12-bounce", "6.1-siw-bounce", "hns"
# Parallel for every test, which saves a second boot for their failover tests.
MLX5, IRDMA = "mlx5-parallel", "siw-irdma-parallel"
TCP = "tcp-parallel"
ADAPTERS = [BOUNCE, BOUNCE_IWARP, MLX5, HNS, IRDMA, "debug-bounce"]
CROSSED = ["6.1-rxe", "6.12-siw", "newest-siw"]
MORE_TCP = ["6.1-tcp-parallel", "newest-tcp-parallel", "debug-tcp-parallel"]
LARGE_PAGES = "arm64-irdma"

unmarked = pytest.mark.runs_on(DEFAULT, full=[NEWEST])
everywhere = pytest.mark.runs_on(DEFAULT, OTHER, NEWEST, TCP, full=[*CROSSED, *MORE_TCP, "debug"])
on_every_adapter = pytest.mark.runs_on(DEFAULT, OTHER, NEWEST, TCP, *ADAPTERS[:-1],
                                       full=[*CROSSED, *MORE_TCP, "debug", LARGE_PAGES])
both_drivers = pytest.mark.runs_on(DEFAULT, OTHER, full=[NEWEST, "debug"])
fault = pytest.mark.runs_on(DEFAULT, full=[OTHER, NEWEST, "debug"])
each_kernel_in_full = pytest.mark.runs_on(DEFAULT, full=[OTHER, NEWEST])
over_tcp = pytest.mark.runs_on(TCP, full=MORE_TCP)
two_guests = pytest.mark.runs_on("pair", full=["6.1-siw-pair", "newest-pair"])


def each_debian(group):
    """Parameters for tests that share installed hosts, and so must share a worker."""
    return [pytest.param(debian, id=str(debian), marks=pytest.mark.xdist_group(f"{group}-{debian}"))
            for debian in DEBIANS]
