# SPDX-License-Identifier: GPL-2.0
"""The PDUs of the TCP carrier."""

import struct

PORT = 1244
MAGIC = 0x5449
CONNECT, ACCEPT, REJECT, FRAME, WRITE, READ, READ_DATA = range(1, 8)


def pdu(kind, body=b"", size=None, key=0, offset=0, magic=MAGIC):
    return struct.pack("<HHIII", magic, kind, len(body) if size is None else size, key,
                       offset) + body
