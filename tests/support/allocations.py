# SPDX-License-Identifier: GPL-2.0
"""Makes the debug kernel's allocations fail."""

from contextlib import contextmanager

from lab.sysfs import Folder

PLENTY = 1 << 30
DEFAULT_FILTER = {"require-start": 0, "require-end": (1 << 64) - 1}


def injectors(guest):
    return [Folder(guest, f"/sys/kernel/debug/{name}") for name in ("failslab", "fail_page_alloc")]


def allow_failures(guest):
    """By default, allocations that may sleep are spared, and each failure prints a stack."""
    slab, pages = injectors(guest)
    pages.write("min-order", 0)
    for injector in (slab, pages):
        for file, value in {"ignore-gfp-wait": "N", "verbose": 0, **DEFAULT_FILTER}.items():
            injector.write(file, value)


def text_range(guest, module):
    """A module's size includes its data, which lies elsewhere: stop at the next module."""
    rows = [line.split() for line in guest.read("/proc/modules").splitlines()]
    starts = {row[0]: int(row[5], 16) for row in rows}
    size, = (int(row[1]) for row in rows if row[0] == module)
    start = starts[module]
    return start, min([start + size, *(other for other in starts.values() if other > start)])


def confine(injector, module):
    start, end = text_range(injector.guest, module)
    injector.write("require-start", hex(start))
    injector.write("require-end", hex(end))


class PageShortage:
    """From now on a module gets no page for which it cannot wait."""

    def __init__(self, guest, module):
        allow_failures(guest)
        self._pages = injectors(guest)[1]
        confine(self._pages, module)
        for file, value in {"ignore-gfp-wait": "Y", "ignore-gfp-highmem": "N", "space": 0,
                            "times": PLENTY, "probability": 100}.items():
            self._pages.write(file, value)

    @property
    def failures(self):
        return PLENTY - int(self._pages.read("times"), 0)

    def end(self):
        self._pages.write("probability", 0)


class SlabFailure:
    """Fails one allocation made on a module's behalf, in whichever thread."""

    def __init__(self, guest, module):
        allow_failures(guest)
        self._slab = injectors(guest)[0]
        confine(self._slab, module)

    @contextmanager
    def after(self, size):
        """The one that fails is the first after `size` bytes."""
        for file, value in {"space": size, "times": 1, "probability": 100}.items():
            self._slab.write(file, value)
        yield
        self._slab.write("probability", 0)

    @property
    def happened(self):
        return int(self._slab.read("times"), 0) == 0

    def bytes_allocated_by(self, action):
        with self.after(PLENTY):
            action()
        return PLENTY - int(self._slab.read("space"))


def spread(rng, total, count):
    """A number from each of `count` equal parts of 1 to `total`, or all if there are fewer."""
    if total <= count:
        return list(range(1, total + 1))
    return [rng.randint(total * part // count + 1, total * (part + 1) // count)
            for part in range(count)]
