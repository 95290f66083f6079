# SPDX-License-Identifier: GPL-2.0
"""Makes the calls in a file on some disks, and prints a line for each.

A call is a disk's index, an ioctl's name and its numbers. `all rights` tries I/O on every disk.
"""

import errno
import fcntl
import mmap
import os
import struct
import sys
from array import array

# Each ioctl's number and the layout of its argument.
CHANGES = {"register": (200, "QQI4x"), "reserve": (201, "QII"), "release": (202, "QII"),
           "preempt": (203, "QQII"), "abort": (204, "QQII"), "clear": (205, "QI4x")}
READ_KEYS, READ_RESERVATION = 0xc01070ce, 0x801070cf
STATUSES = {0: "ok", 2: "io-error", 0x18: "conflict", 0x10000: "path-failed"}
BLOCK = mmap.mmap(-1, 4096)


def outcome(call):
    try:
        return call()
    except OSError as error:
        return {errno.EBADE: "conflict", errno.EOPNOTSUPP: "EOPNOTSUPP"}.get(
            error.errno, errno.errorcode[error.errno])


def change(disk, name, numbers):
    number, layout = CHANGES[name]
    fields = len(struct.unpack(layout, bytes(struct.calcsize(layout))))
    argument = bytearray(struct.pack(layout, *(numbers + [0] * fields)[:fields]))
    status = fcntl.ioctl(disk, 1 << 30 | len(argument) << 16 | ord("p") << 8 | number, argument)
    return STATUSES.get(status, hex(status))


def state(disk):
    keys = array("Q", bytes(8 * 8))
    request = bytearray(struct.pack("IIQ", 0, len(keys), keys.buffer_info()[0]))
    held = bytearray(16)
    assert fcntl.ioctl(disk, READ_KEYS, request) == fcntl.ioctl(disk, READ_RESERVATION, held) == 0
    key, _, kind = struct.unpack("QII", held)
    return f"keys={sorted(keys[:struct.unpack('IIQ', request)[1]])} holder={key} type={kind}"


def rights(disk):
    tries = {"r": lambda: os.preadv(disk, [BLOCK], 0), "w": lambda: os.pwrite(disk, BLOCK, 0)}
    return "".join({len(BLOCK): letter, "conflict": "-"}.get(result, result)
                   for letter, call in tries.items() for result in [outcome(call)])


def main():
    calls, *devices = sys.argv[1:]
    disks = [os.open(device, os.O_RDWR | os.O_DIRECT) for device in devices]
    for line in open(calls):
        index, name, *numbers = line.split()
        if index == "all":
            result = " ".join(map(rights, disks))
        elif name == "state":
            result = outcome(lambda: state(disks[int(index)]))
        else:
            result = outcome(lambda: change(disks[int(index)], name, list(map(int, numbers))))
        print(result)


main()
