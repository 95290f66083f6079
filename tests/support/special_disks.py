# SPDX-License-Identifier: GPL-2.0
"""Disks for the server that delay, fail or record what reaches them."""

import struct
from typing import NamedTuple

from lab import disks, wait_until

from . import blockio
from .blockio import KIB, MIB


def stallable(guest):
    """A RAM disk that `suspend` stops."""
    below = disks.ram_disk(guest)
    return disks.device_mapper(guest, f"0 {disks.sectors(guest, below)} linear {below} 0")


class TwoSpeedDisk:
    """Shows the same blocks twice. Writes at SLOW are delayed, so one at FAST can overtake them."""

    SLOW = 0
    FAST = 8 * MIB

    def __init__(self, guest, delay_ms):
        self.guest = guest
        self.below = disks.ram_disk(guest, self.FAST // MIB)
        half = self.FAST // 512
        # In two layers, because a disk's own count misses what its dm-delay is holding.
        delay = disks.device_mapper(
            guest, f"0 {half} delay {self.below} 0 0 {self.below} 0 {delay_ms}").device
        self.device = disks.device_mapper(
            guest, f"0 {half} linear {delay} 0\n{half} {half} linear {self.below} 0").device

    @property
    def holding(self):
        return self.held > 0

    @property
    def held(self):
        return sum(disks.in_flight(self.guest, self.device))

    @property
    def bytes_written(self):
        return 512 * disks.sectors_written(self.guest, self.below)

    def wait_holding(self):
        wait_until(lambda: self.holding, "a write to reach the server's disk", interval=0.01)

    def wait_idle(self):
        wait_until(lambda: not self.holding, "the server's disk to finish")


class Logged(NamedTuple):
    flags: frozenset
    offset: int
    size: int


class WriteLog:
    """A disk with a volatile cache, behind dm-log-writes."""

    FLAGS = {1: "flush", 2: "fua", 4: "discard", 8: "mark"}
    MAGIC = 0x6a736677736872

    def __init__(self, guest):
        self.guest = guest
        below = disks.ram_disk(guest, 16, cache_size=4)
        self._log = disks.ram_disk(guest, 16)
        self._mapped = disks.device_mapper(
            guest, f"0 {disks.sectors(guest, below)} log-writes {below} {self._log}")
        self.device = self._mapped.device

    def entries(self):
        """What is durable so far, in order. A plain write appears only once it is flushed."""
        mark = self.guest.unique_name("mark").encode()
        self.guest.run(f"dmsetup message {self._mapped.name} 0 mark {mark.decode()}")
        return wait_until(lambda: self._parse_up_to(mark), "the write log")[:-1]

    def _parse_up_to(self, mark):
        log = blockio.read(self.guest, self._log, 0, 512 * KIB)
        magic, _, count, sector = struct.unpack_from("<QQQI", log)
        entries, at = [], sector
        for _ in range(count if magic == self.MAGIC else 0):
            first, sectors, bits, length = struct.unpack_from("<QQQQ", log, at)
            flags = frozenset(name for bit, name in self.FLAGS.items() if bits & bit)
            entry = Logged(flags, first * sector, sectors * sector)
            if "mark" not in flags:
                entries.append(entry)
            elif log[at + 32:at + 32 + length] == mark:
                return [*entries, entry]
            at += sector + (0 if "discard" in flags else entry.size)
        return None


def with_bad_range(guest, offset, size):
    below = disks.ram_disk(guest)
    first, end = offset // 512, (offset + size) // 512
    return disks.device_mapper(
        guest, f"0 {first} linear {below} 0\n{first} {end - first} error\n"
               f"{end} {disks.sectors(guest, below) - end} linear {below} {end}").device


def failing_writes(guest):
    """Reads work. Writes and flushes fail."""
    below = disks.loop(guest).device
    return disks.device_mapper(
        guest, f"0 {disks.sectors(guest, below)} flakey {below} 0 0 3600 1 error_writes").device


def set_medium_errors(guest, on):
    """Whether reads of the SCSI disk's `medium_error_start` fail as those of a bad sector."""
    guest.write(f"{disks.SCSI_DEBUG}/opts", 2 if on else 0)


def thin_scsi_disk(guest, **parameters):
    """Discards and zeroes single sectors, and reads zeroes where it has discarded."""
    return disks.scsi_debug(guest, 16, lbpu=1, lbpws=1, lbprz=1, **parameters)


def partition(guest, device, *ranges):
    """Write a table of (offset, size) in bytes, and return the partitions' devices."""
    table = "\n".join(f"{offset // 512},{size // 512}" for offset, size in ranges)
    guest.run(f"sfdisk --quiet --no-reread --no-tell-kernel {device} <<<'{table}'; "
              f"blockdev --rereadpt {device}")
    prefix = device + ("p" if device[-1].isdigit() else "")
    return [f"{prefix}{number + 1}" for number in range(len(ranges))]
