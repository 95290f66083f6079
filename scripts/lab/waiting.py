# SPDX-License-Identifier: GPL-2.0
"""Waiting for a condition, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from .errors import DeadlineMissed

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str = "", *, timeout: float = 60,
               interval: float = 0.05) -> T:
    """Return the condition's first true value, or raise DeadlineMissed naming `what`."""
    deadline = time.monotonic() + timeout
    while True:
        expired = time.monotonic() >= deadline
        if value := condition():
            return value
        if expired:
            raise DeadlineMissed(f"waited {timeout:g} s for {what or 'a condition'}")
        time.sleep(interval)
