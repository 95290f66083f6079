# SPDX-License-Identifier: GPL-2.0
"""Reads RTRS and RNBD out of RoCE packets, by the layouts of mainline's own structures."""

import struct

from .peer import Part
from .peer_recordings import Sample

CHUNKS, CHUNK_SIZE, OFFSET_BITS = 8, 128 << 10, 25
ROCE_PORT = 4791
SEND, SEND_WITH_IMMEDIATE, WRITE, WRITE_WITH_IMMEDIATE, DATAGRAM = 4, 5, 10, 11, 100
CM_REQUEST, CM_REPLY = 0x10, 0x13
OPERATIONS = {0: 1, 1: 2, 2: 3, 3: 4, 5: 5}  # RNBD's, and the block service's for them
IO_FLAGS = {0x100: 2, 0x200: 1, 0x400: 0x8000, 0x800: 8}  # likewise


def sample(target, data, kind, **fields):
    return Sample(target, data, [Part(kind, **{
        name: int(value) if isinstance(value, bool) else value for name, value in fields.items()})])


def unpacked(layout, names, data):
    return dict(zip(names.split(), struct.unpack_from("<" + layout, data)))


def rnbd(data):
    kind, = struct.unpack_from("<H", data)
    if kind == 0:
        yield sample("rnbd", data, "session-info", version=data[4])
    elif kind == 2:
        yield sample("rnbd", data, "open", write=data[4] != 0, path=data[6:].partition(b"\0")[0])
    elif kind == 3:
        fields = unpacked("4xIQ8xIIIHH", "device sectors discard_sectors discard_granularity "
                          "discard_alignment physical_block_size logical_block_size", data)
        fields["discard_sectors"] = min(fields["discard_sectors"], 1 << 22)
        yield sample("rnbd", data, "opened", **fields, write_cache=data[45] & 2 != 0)
    elif kind == 4:
        device, sector, word, size = struct.unpack_from("<4xIQII", data)
        operation = OPERATIONS[word & 0xff]
        yield sample("rnbd", data, "io", device=device, operation=operation, sectors=size // 512,
                     sector=0 if operation == 3 else sector,
                     flags=sum(ours for theirs, ours in IO_FLAGS.items() if word & theirs))
    elif kind == 5:
        yield sample("rnbd", data, "close", **unpacked("4xI", "device", data))


def connection_manager(datagram):
    attribute = int.from_bytes(datagram[16:18], "big")
    if attribute == CM_REQUEST:
        data = datagram[200:256]
        yield sample("rtrs-connect", data, "connect", **unpacked(
            "6xHHH16s16sB", "index connections generation path session first", data))
    elif attribute == CM_REPLY:
        data = datagram[60:116]
        yield sample("rtrs-answer", data, "answer", renews_keys=data[16] & 2 != 0,
                     **unpacked("4xHHII", "error chunks max_io_size max_header_size", data))


def immediate(data):
    signal, payload = divmod(int.from_bytes(data, "big"), 1 << 28)
    found = sample("rtrs-immediate", data, "immediate", signal=signal, payload=payload)
    if signal in (1, 2):
        found.parts.append(Part("reply", chunk=payload & 0x7ffff, errno=payload >> 19))
    return found


def offer(data):
    return Sample("rtrs-offer", data, [
        Part("chunk", address=address + offset, key=key)
        for address, key, size in struct.iter_unpack("<QII", data[8:])
        for offset in range(0, size, CHUNK_SIZE)][:CHUNKS])


def request(chunks, address, position, written):
    chunk, offset = divmod(position, 1 << OFFSET_BITS)
    at = offset - (address - chunks[chunk].address)
    kind, header_size = struct.unpack_from("<HH", written, at)
    fields = {"invalidate": 0, "address": 0, "key": 0, "size": 0}
    if kind == 3 and written[at + 6]:
        fields = unpacked("4xH2xQII", " ".join(fields), written[at:])
    yield sample("rtrs-request", struct.pack("<I", offset) + written[at:], "request",
                 write=kind == 2, header_size=header_size, **fields)
    yield from rnbd(written[at - header_size:at])


def samples_in(packets):
    """Each message must fit in one packet."""
    chunks = []
    for packet in packets:
        if int.from_bytes(packet[22:24], "big") != ROCE_PORT:
            continue
        opcode, padding = packet[28], packet[29] >> 4 & 3
        body = packet[40:-4 - padding]
        if opcode == DATAGRAM:
            yield from connection_manager(body[8:])
        elif opcode == SEND and body[0] == 0:
            yield sample("rtrs-greeting", body, "greeting", name=body[2:].partition(b"\0")[0])
        elif opcode == SEND:
            chunks = offer(body).parts
            yield offer(body)
        elif opcode == SEND_WITH_IMMEDIATE:
            yield immediate(body[:4])
            yield sample("rtrs-new-key", body[4:], "new-key", **unpacked("6xHI", "chunk key", body))
        elif opcode == WRITE and len(body) < 512:
            yield from rnbd(body[16:])
        elif opcode == WRITE_WITH_IMMEDIATE:
            found = immediate(body[16:20])
            yield found
            if found.parts[0].signal == 0:
                yield from request(chunks, int.from_bytes(body[:8], "big"), found.parts[0].payload,
                                   body[20:])
