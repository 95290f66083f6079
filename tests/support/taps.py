# SPDX-License-Identifier: GPL-2.0
"""A program that joins wires to interfaces tap0, tap1 and so on, in its own network namespace."""

import fcntl
import os
import select
import struct
import sys
from contextlib import suppress

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454ca, 0x0002, 0x1000


def main(wires):
    others = {}
    for number, wire in enumerate(wires):
        tap = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"tap%d" % number, IFF_TAP | IFF_NO_PI))
        others |= {tap: wire, wire: tap}
    print("ready", flush=True)
    while True:
        for source in select.select(list(others), [], [])[0]:
            frame = os.read(source, 65536)
            with suppress(OSError):  # its link is down
                os.write(others[source], frame)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])))
