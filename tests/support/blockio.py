# SPDX-License-Identifier: GPL-2.0
"""Single direct reads and writes of a guest's block device."""

from contextlib import contextmanager

import pytest

from lab import CommandFailed, wait_until

KIB = 1 << 10
MIB = 1 << 20


def start_write(guest, device, offset, data, flags="direct", cpu=None):
    file = guest.unique_name("/tmp/data")
    guest.write(file, data)
    pinned = "" if cpu is None else f"taskset -c {cpu}"
    return guest.start(f"exec {pinned} dd if={file} of={device} bs={len(data)} seek={offset} "
                       f"oflag=seek_bytes,{flags} conv=notrunc,nocreat status=none")


def write(guest, device, offset, data, **options):
    start_write(guest, device, offset, data, **options).wait()


def read(guest, device, offset, size):
    guest.run(f"dd if={device} of=/tmp/read bs={size} count=1 skip={offset} "
              "iflag=skip_bytes,direct status=none")
    return guest.read_bytes("/tmp/read")


def repeat(guest, device, operation, count, size):
    """That many reads or writes of zeroes, one after the other."""
    ends = {"read": f"if={device} iflag=direct of=/dev/null",
            "write": f"if=/dev/zero of={device} oflag=direct conv=notrunc,nocreat"}
    guest.run(f"dd {ends[operation]} bs={size} count={count} status=none")


def flush(guest, device):
    guest.run(f"sync {device}")


def assert_holds(guest, device, offset, expected):
    """Names the first wrong byte, where pytest would take minutes to compare megabytes."""
    found = read(guest, device, offset, len(expected))
    if found != expected:
        at = next((at for at, pair in enumerate(zip(found, expected)) if pair[0] != pair[1]),
                  len(found))
        raise AssertionError(f"{device} holds {found[at:at + 16]} at byte {offset + at}, "
                             f"not {expected[at:at + 16]}")


def assert_works(disk, rng):
    data = rng.randbytes(64 * KIB)
    write(disk.guest, disk.device, 0, data)
    assert_holds(disk.guest, disk.device, 0, data)


def io_error():
    return pytest.raises(CommandFailed, match="Input/output error")


@contextmanager
def held_open(guest, device):
    job = guest.start(f"exec 3<{device}; echo open; exec sleep infinity")
    wait_until(lambda: job.stdout, f"{device} to be opened")
    yield
    job.signal()
    job.wait(check=False)
