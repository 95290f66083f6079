# SPDX-License-Identifier: GPL-2.0
"""Prints "listening", and then each IPv4 packet on an interface, in hexadecimal."""

import _socket
import os
import sys

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
IPV4 = b"\x08\x00"

listener = _socket.socket(_socket.AF_PACKET, _socket.SOCK_RAW, 0)
listener.setsockopt(_socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
listener.bind((sys.argv[1], ETH_P_ALL))
os.write(1, b"listening\n")
while True:
    packet = listener.recv(16384)
    if packet[12:14] == IPV4:
        os.write(1, packet[14:].hex().encode() + b"\n")
