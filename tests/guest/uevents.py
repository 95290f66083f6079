# SPDX-License-Identifier: GPL-2.0
"""Prints "listening", and then each of the kernel's uevents as a line of tab-separated fields."""

import _socket
import os

NETLINK_KOBJECT_UEVENT = 15
KERNEL_GROUP = 1
SO_RCVBUFFORCE = 33

listener = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_DGRAM, NETLINK_KOBJECT_UEVENT)
listener.setsockopt(_socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
listener.bind((0, KERNEL_GROUP))
os.write(1, b"listening\n")
while True:
    os.write(1, b"\t".join(listener.recv(8192).split(b"\0")[1:-1]) + b"\n")
