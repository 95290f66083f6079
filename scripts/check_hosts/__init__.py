# SPDX-License-Identifier: GPL-2.0
"""Checks IBTRS on real adapters. Documentation/adapters.md is the manual."""
