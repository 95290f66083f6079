# SPDX-License-Identifier: GPL-2.0
"""The sets of configurations that tests run on. Each further one costs a boot."""

import pytest

DEFAULT = "6.12-rxe"
OTHER = "6.1-siw"
CROSSED = ["6.1-rxe", "6.12-siw"]

everywhere = pytest.mark.runs_on(DEFAULT, OTHER, full=[*CROSSED, "debug"])
both_drivers = pytest.mark.runs_on(DEFAULT, OTHER, full=["debug"])
fault = pytest.mark.runs_on(DEFAULT, full=[OTHER, "debug"])
both_kernels_in_full = pytest.mark.runs_on(DEFAULT, full=[OTHER])
two_guests = pytest.mark.runs_on("pair", full=["6.1-siw-pair"])
