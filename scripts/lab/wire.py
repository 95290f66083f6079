# SPDX-License-Identifier: GPL-2.0
"""A cable between two guests, which outlives either of them."""

import select
import socket
import threading

BUFFER_BYTES = 4 << 20


def make_wire() -> tuple[socket.socket, socket.socket]:
    """One datagram a frame. A full socket holds the sender back, so nothing is dropped."""
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
    return ends


class Drain:
    """Discards the frames for a guest that is down, which would stall the other's sending."""

    def __init__(self, ends: list[socket.socket]) -> None:
        self._stop, stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._discard, args=(ends, stopped), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.close()
        self._thread.join()

    @staticmethod
    def _discard(ends: list[socket.socket], stopped: socket.socket) -> None:
        with stopped:
            while stopped not in (ready := select.select([*ends, stopped], [], [])[0]):
                for end in ready:
                    try:
                        end.recv(1, socket.MSG_DONTWAIT)
                    except BlockingIOError:
                        pass  # the booting QEMU took it
