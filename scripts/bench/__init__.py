# SPDX-License-Identifier: GPL-2.0
"""Measures IBTRS beside RNBD and NVMe-oF. Documentation/performance.md has the method."""
