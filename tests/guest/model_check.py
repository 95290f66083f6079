# SPDX-License-Identifier: GPL-2.0
"""Random direct I/O that checks every read against a model of the disk.

Usage: model_check.py DEVICE SEED DEPTH SIZE[,SIZE...] PAUSE_S

Each of DEPTH threads owns one region, small enough to be overwritten often: that is what exposes a
stale write. Every sector names its place and its write. Each finished request prints a dot. On
SIGTERM every region is read once more. An I/O error or a wrong byte ends it with status 1.
"""

# The bare modules: their wrappers take seconds to import under emulation.
import _random
import _signal
import _thread
import mmap
import os
import sys
import time

SECTOR = 512


class Region:
    def __init__(self, disk, seed, index, sizes):
        self.disk = disk
        self.seed = seed
        self.sizes = sizes
        self.length = 2 * max(sizes)
        self.start = index * self.length
        self.random = _random.Random(seed + index)
        self.model = bytearray(self.length)
        self.buffer = memoryview(mmap.mmap(-1, self.length))
        self.writes = 0

    def below(self, limit):
        return self.random.getrandbits(32) % limit

    def exercise(self, pause_s):
        self.write(0, self.length)
        while not stopping:
            size = self.sizes[self.below(len(self.sizes))]
            offset = SECTOR * self.below((self.length - size) // SECTOR + 1)
            (self.write if self.below(2) else self.check)(offset, size)
            os.write(1, b".")
            if pause_s:
                time.sleep(pause_s)
        self.check(0, self.length)

    def write(self, offset, size):
        self.writes += 1
        first = (self.start + offset) // SECTOR
        stamp = b"seed %010d, write %010d, sector %%021d\n" % (self.seed, self.writes)
        data = b"".join([stamp % sector * 8 for sector in range(first, first + size // SECTOR)])
        self.model[offset:offset + size] = self.buffer[:size] = data
        self.transfer(os.pwritev, offset, size)

    def check(self, offset, size):
        self.buffer[:size] = bytes(size)
        self.transfer(os.preadv, offset, size)
        found, expected = bytes(self.buffer[:size]), bytes(self.model[offset:offset + size])
        if found != expected:
            at = next(at for at in range(0, size, 64) if found[at:at + 64] != expected[at:at + 64])
            raise ValueError(f"wrong data at byte {self.start + offset + at}: "
                             f"{found[at:at + 64]}, not {expected[at:at + 64]}")

    def transfer(self, call, offset, size):
        if call(self.disk, [self.buffer[:size]], self.start + offset) != size:
            raise ValueError(f"short transfer at byte {self.start + offset}")


def run(region, pause_s, done):
    try:
        region.exercise(pause_s)
    except Exception as error:
        os.write(2, f"{error}\n".encode())
        os._exit(1)
    done.release()


def main(device, seed, depth, sizes, pause_s):
    global stopping
    stopping = False
    os.nice(15)  # or the command that cuts a link would wait for seconds behind the threads
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGTERM])
    disk = os.open(device, os.O_RDWR | os.O_DIRECT)
    threads = [_thread.allocate_lock() for _ in range(int(depth))]
    for index, done in enumerate(threads):
        done.acquire()
        region = Region(disk, int(seed), index, [int(size) for size in sizes.split(",")])
        _thread.start_new_thread(run, (region, float(pause_s), done))
    _signal.sigwait([_signal.SIGTERM])
    stopping = True
    for done in threads:
        done.acquire()


main(*sys.argv[1:])
