# SPDX-License-Identifier: GPL-2.0
"""Makes the gRPC calls that are written to a FIFO, each in a thread. The host encodes them.

A request is a line of an id, a socket, a method and the message in hexadecimal. Its answer is a
line of the id, the status, the seconds that it took, and the reply or the error's text.
"""

import os
import sys
import threading
import time

import grpc


def connect(address, certificates=None, name=None):
    """With an empty name, it shows no certificate."""
    if not certificates:
        return grpc.insecure_channel(f"unix:{address}")
    files = ["ca.crt", *([f"{name}/tls.key", f"{name}/tls.crt"] if name else [])]
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(
        *(open(f"{certificates}/{file}", "rb").read() for file in files)))


def call(number, socket, method, message):
    start = time.monotonic()
    with connect(*socket.split(",")) as channel:
        try:
            status, reply = "OK", channel.unary_unary(method)(bytes.fromhex(message[1:]))
        except grpc.RpcError as error:
            status, reply = error.code().name, error.details().encode()
    os.write(1, f"{number} {status} {time.monotonic() - start} x{reply.hex()}\n".encode())


def main(fifo):
    os.mkfifo(fifo)
    for line in open(os.open(fifo, os.O_RDWR)):
        threading.Thread(target=call, args=line.split()).start()


if __name__ == "__main__":
    main(sys.argv[1])
