# SPDX-License-Identifier: GPL-2.0
"""Random direct I/O on a disk that others have used before, with a line for each request.

Usage: ledger.py DEVICE TERM BLOCKS STRIDE

A block holds its place and its version, which is TERM and a count. Each read and each acknowledged
write prints "<block> <term> <count>", so that the host can follow the disk from client to client.
It first reads every block. An I/O error or a wrong read ends it with status 1.
"""

# The bare modules: their wrappers take seconds to import under emulation.
import _random
import _thread
import mmap
import os
import sys
import time

SIZE = 4096
THREADS = 4
PAUSE_S = 0.04


def content(block, term, count):
    return b"%010d %010d %09d\n" % (block, term, count) * (SIZE // 32) if term else bytes(SIZE)


def exercise(disk, term, blocks, stride):
    buffer, random, known = mmap.mmap(-1, SIZE), _random.Random(term + blocks[0]), {}

    def read(block):
        os.preadv(disk, [buffer], block * stride)
        found = tuple(map(int, buffer[11:31].split())) if buffer[0] else (0, 0)
        if buffer[:] != content(block, *known.setdefault(block, found)):
            raise ValueError(f"block {block} holds {buffer[:32]}, and not {known[block]}")

    def write(block):
        known[block] = term, known[block][1] + 1
        buffer[:] = content(block, *known[block])
        os.pwritev(disk, [buffer], block * stride)

    def do(request, block):
        request(block)
        os.write(1, b"%d %d %d\n" % (block, *known[block]))

    for block in blocks:
        do(read, block)
    while True:
        do(read, blocks[random.getrandbits(32) % len(blocks)])
        # Writes wander, so that md both sets and clears its bits.
        do(write, blocks[(int(time.monotonic()) + random.getrandbits(3)) % len(blocks)])
        time.sleep(PAUSE_S)


def run(*arguments):
    try:
        exercise(*arguments)
    except Exception as error:
        os.write(2, f"{error}\n".encode())
        os._exit(1)


def main(device, term, count, stride):
    os.nice(10)
    disk = os.open(device, os.O_RDWR | os.O_DIRECT)
    for first in range(THREADS):
        _thread.start_new_thread(
            run, (disk, int(term), range(first, int(count), THREADS), int(stride)))
    time.sleep(1e6)


main(*sys.argv[1:])
