# SPDX-License-Identifier: GPL-2.0
"""The CSI driver in one guest, and its controller on the host with agents that only pretend."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from lab import lvm, wait_until
from lab.csi import PROGRAM, CallFailed, Installation, Method, make_certificates

NOTE, MAKE, UPDATE, GROW = range(4)


def node_id(name):
    return f"{name}@{name.encode().hex():0>64}"


@contextmanager
def refused(code, words=""):
    with pytest.raises(CallFailed) as failure:
        yield
    assert failure.value.code == code and words in failure.value.text, failure.value


def call(channel, name, /, **fields):
    method = Method(name)
    try:
        return method.decode(channel.unary_unary(method.path)(method.encode(fields), timeout=60))
    except grpc.RpcError as error:
        raise CallFailed(error.code().name, error.details()) from None


class HostPlugin:
    def __init__(self, folder, role, *arguments):
        self.address = f"unix://{folder}/{role}.sock"
        self.command = [PROGRAM, role, "--endpoint", self.address, *arguments]
        self.log = folder / f"{role}.log"
        self.start()

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stderr=log)
        wait_until(lambda: "listening" in self.log.read_text(), "the driver", interval=0.01)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __call__(self, name, /, **fields):
        afresh = [("grpc.use_local_subchannel_pool", 1)]
        with grpc.insecure_channel(self.address, afresh) as channel:
            return call(channel, name, **fields)


class FakeAgent(grpc.GenericRpcHandler):
    """It keeps manifests as an agent does, and for each volume the keys that it admits."""

    def __init__(self, folder, name):
        self.name, self.address = name, f"unix:{folder}/{name}.sock"
        self.manifests, self.volumes, self.origins, self.mirror = {}, {}, {}, {}
        self.view = {"contact": {"key": node_id(name)[-64:],
                                 "paths": ["ip:192.0.2.1", "tcp:192.0.2.1"]},
                     "pool": "vg0/thin", "free_bytes": 1 << 40, "unpromised_bytes": 1 << 40}
        self.is_away = self.is_full = False
        self.after_change = lambda: None
        self.lock = threading.Lock()
        ca, key, certificate = ((folder / "server" / file).read_bytes()
                                for file in ("ca.crt", "tls.key", "tls.crt"))
        self.server = grpc.server(ThreadPoolExecutor(8), [self])
        self.server.add_secure_port(self.address,
                                    grpc.ssl_server_credentials([(key, certificate)], ca, True))
        self.server.start()

    def service(self, details):
        name = details.method.rpartition("/")[2]
        method = Method(name)

        def serve(data, context):
            if self.is_away:
                context.abort(grpc.StatusCode.UNAVAILABLE, "it is away")
            with self.lock:
                reply = getattr(self, name.lower())(method.request.FromString(data))
            if name != "Look":
                self.after_change()
            return method.reply(**reply or {}).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(serve)

    def look(self, request):
        return {**self.view, "holdings": [
            {"manifest": manifest, "has_volume": name in self.volumes, **self.mirror}
            for name, manifest in self.manifests.items() if request.all or name == request.name]}

    def put(self, request):
        name = request.manifest.name
        assert request.manifest.revision >= self.manifests.get(name, request.manifest).revision
        assert request.action < UPDATE or name in self.volumes
        if request.action == GROW:
            assert not self.is_full
            return
        self.manifests[name] = request.manifest
        if request.action != NOTE:
            self.volumes[name] = [each.node for each in request.manifest.publications]
        if request.origin:
            self.origins[name] = request.origin

    def remove(self, request):
        self.manifests.pop(request.name, None)
        self.volumes.pop(request.name, None)


@pytest.fixture
def sockets(tmp_path_factory):
    """A folder whose path is short enough for them."""
    return tmp_path_factory.mktemp("csi")


@pytest.fixture
def agents(sockets):
    make_certificates(sockets, "DNS:localhost")
    made = {name: FakeAgent(sockets, name) for name in "abc"}
    yield made
    for agent in made.values():
        agent.server.stop(0).wait()


@pytest.fixture
def controller(sockets, agents):
    plugin = HostPlugin(sockets, "controller", "--tls", sockets / "controller",
                        *(f"--server={agent.name}={agent.address}" for agent in agents.values()))
    yield plugin
    plugin.kill()
    print(plugin.log.read_text())


@pytest.fixture
def driver(lab, userspace):
    lvm.make_pool(lab.server, 256)
    lab.client.run("modprobe -a ibnbd_client ext4")
    installed = Installation(lab.server, lvm.POOL, [lab.links[0].path, "tcp:127.0.0.1"])
    yield installed
    for process in installed.processes:
        print(process.job.stderr[-3000:])
    lab.client.run("grep -o ' /tmp/csi[^ ]*' /proc/mounts | xargs -r umount || true; "
                   "rm -rf /tmp/csi*")
