# SPDX-License-Identifier: GPL-2.0
"""Documentation/lab.md explains how to write a test."""

import pytest

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.csi",
                  "support.guests", "support.hosts", "support.ibtrsctl", "support.mainline",
                  "support.mirrors", "support.peer", "support.regions", "support.seeds",
                  "support.services", "support.shards", "support.sockets", "support.symptoms",
                  "support.workers"]
