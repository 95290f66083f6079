# SPDX-License-Identifier: GPL-2.0

import pytest

from lab import lvm


@pytest.fixture
def create(lab, ctl):
    """Makes a volume in a pool of 64 MiB, and returns what the command says of it."""
    lvm.make_pool(lab.server)

    def create(name, options="--size 16M --allow any"):
        return ctl(f"volume create {name} --pool {lvm.POOL} {options}")["volumes"][0]

    return create
