# SPDX-License-Identifier: GPL-2.0
"""What `make demo` runs, on the newest kernel and under each adapter's profile."""

import pytest

from lab import host
from lab.config import ADAPTERS


@pytest.mark.long
@pytest.mark.parametrize("option", ["kernel=newest", *(f"adapter={name}" for name in ADAPTERS)])
def test_the_demo_cuts_a_link_and_verifies_its_files(option):
    output = host.run("/usr/bin/python3", host.REPOSITORY / "scripts/demo", f"--{option}")
    assert "The copy finished over TCP" in output
    assert "The path came back by itself" in output and "Every file arrived intact" in output
