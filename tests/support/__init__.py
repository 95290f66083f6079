# SPDX-License-Identifier: GPL-2.0
"""What the tests share, beyond the lab itself."""
