# SPDX-License-Identifier: GPL-2.0
"""Tells kubelet of a CSI driver, as the sidecar node-driver-registrar would."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc


def main(name, endpoint):
    info = b"".join(bytes([number << 3 | 2, len(text)]) + text.encode()
                    for number, text in enumerate(["CSIPlugin", name, endpoint, "1.0.0"], start=1))
    handler = grpc.method_handlers_generic_handler("pluginregistration.Registration", {
        "GetInfo": grpc.unary_unary_rpc_method_handler(lambda *_: info),
        "NotifyRegistrationStatus": grpc.unary_unary_rpc_method_handler(lambda *_: b"")})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    server.add_insecure_port(f"unix:/var/lib/kubelet/plugins_registry/{name}-reg.sock")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
