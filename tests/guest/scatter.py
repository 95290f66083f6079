# SPDX-License-Identifier: GPL-2.0
"""Writes a file to a disk from badly scattered buffers, and reads it back into others.

Usage: scatter.py DEVICE FILE SEED ALIGNMENT
"""

import _random
import mmap
import os
import sys

PAGE = 4096
LENGTHS = (512, 512, 512, 1024, 3584, 4096, 4608)
PIECES = (1, 2, 3, 7, 33, 300)
UNTOUCHED = b"\xa5"

device, file, seed, alignment = sys.argv[1:3] + [int(word) for word in sys.argv[3:]]
random = _random.Random(seed)
disk = os.open(device, os.O_RDWR | os.O_DIRECT)
memory = mmap.mmap(-1, max(PIECES) * 3 * PAGE)
view = memoryview(memory)
with open(file, "rb") as stream:
    data = stream.read()


def below(limit):
    return random.getrandbits(32) % limit


def requests():
    """Covers the data with (offset, [(place in memory, offset, length)...]), one a system call."""
    offset = turn = 0
    while offset < len(data):
        start, pieces = offset, []
        for index in range(PIECES[turn % len(PIECES)]):
            if length := min(LENGTHS[below(len(LENGTHS))], len(data) - offset):
                place = index * 3 * PAGE + alignment * below(PAGE // alignment)
                pieces.append((place, offset, length))
                offset += length
        turn += 1
        yield start, pieces


for start, pieces in requests():
    for place, offset, length in pieces:
        view[place:place + length] = data[offset:offset + length]
    os.pwritev(disk, [view[place:place + length] for place, _, length in pieces], start)

for start, pieces in requests():
    expected = bytearray(UNTOUCHED * (len(pieces) * 3 * PAGE))
    view[:len(expected)] = expected
    os.preadv(disk, [view[place:place + length] for place, _, length in pieces], start)
    for place, offset, length in pieces:
        expected[place:place + length] = data[offset:offset + length]
    if memory[:len(expected)] != expected:
        sys.exit(f"a read at byte {start} into {len(pieces)} pieces left wrong bytes in memory")
