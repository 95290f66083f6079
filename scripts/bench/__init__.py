# SPDX-License-Identifier: GPL-2.0
"""Measures IBTRS beside RNBD and NVMe-oF. Documentation/lab.md describes the method."""
