# SPDX-License-Identifier: GPL-2.0
"""ibtrs-csi in guests, and a gRPC client beside it. Messages are dicts, as in protobuf's JSON."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from google.protobuf import (  # type: ignore[import]
    descriptor_pb2, descriptor_pool, json_format, message_factory)

from . import cache, host
from .images import PROGRAM
from .machine import Job, Machine
from .waiting import wait_until

PAGE = host.REPOSITORY / "Documentation/kubernetes.md"
AGENT_PORT = 1254
PATIENCE_S = 240

Fields = dict[str, Any]


class CallFailed(Exception):
    def __init__(self, code: str, text: str) -> None:
        super().__init__(f"{code}: {text}")
        self.code, self.text = code, text


@functools.cache
def descriptors() -> Any:
    data = (PROGRAM.parent / "csi/descriptors").read_bytes()
    return descriptor_pb2.FileDescriptorSet.FromString(data).file


class Method:
    """By its name alone, which no two services share."""

    def __init__(self, name: str) -> None:
        factory, methods = self._all()
        self.path = f"/{methods[name].containing_service.full_name}/{name}"
        self.request = factory.GetPrototype(methods[name].input_type)
        self.reply = factory.GetPrototype(methods[name].output_type)

    @staticmethod
    @functools.cache
    def _all() -> tuple[Any, dict[str, Any]]:
        pool = descriptor_pool.DescriptorPool()
        for file in descriptors():
            pool.Add(file)
        return message_factory.MessageFactory(pool), {
            method.name: method for file in descriptors()
            for service in pool.FindFileByName(file.name).services_by_name.values()
            for method in service.methods}

    def encode(self, fields: Fields) -> bytes:
        return bytes(json_format.ParseDict(fields, self.request()).SerializeToString())

    def decode(self, data: bytes) -> Fields:
        return dict(json_format.MessageToDict(self.reply.FromString(data),
                                              preserving_proto_field_name=True))


def capability(kind: str = "ext4", mode: str = "SINGLE_NODE_WRITER",
               flags: Sequence[str] = ()) -> Fields:
    access = {"block": {}} if kind == "block" else {
        "mount": {"fs_type": kind, "mount_flags": list(flags)}}
    return {**access, "access_mode": {"mode": mode}}


def _certifying(names: str) -> str:
    """The manual's own commands, for the folders `controller` and `server`."""
    script, = re.findall(r"```sh\n(certify.*?\n)certify left", PAGE.read_text(), re.DOTALL)
    return f"{script}certify server serverAuth {names}"


def make_certificates(folder: Path, server_names: str) -> None:
    host.run("sh", "-ec", _certifying(server_names), cwd=folder)


@functools.cache
def certificates(*addresses: str) -> str:
    """As a guest sees them. All of the servers share one."""
    folder = cache.ROOT / "certificates" / "-".join(addresses)
    names = ",".join(f"IP:{address}" for address in addresses)
    cache.step(f"certificates-{folder.name}", _certifying(names), folder, "making certificates",
               lambda: make_certificates(cache.emptied(folder), names))
    return f"/run/host{folder}"


class Process:
    def __init__(self, guest: Machine, arguments: str) -> None:
        self.guest, self.arguments = guest, arguments
        self.start()

    def start(self) -> None:
        self.job: Job = self.guest.start(f"exec {PROGRAM} {self.arguments}")

    def wait_listening(self) -> None:
        wait_until(lambda: "listening" in self.job.stderr or not self.job.running,
                   f"ibtrs-csi {self.arguments}", timeout=PATIENCE_S)
        assert self.job.running, self.job.stderr

    def kill(self) -> None:
        self.job.signal(9)
        self.job.wait(check=False)

    def restart(self) -> None:
        self.kill()
        self.start()
        self.wait_listening()


class Client:
    """It runs in the guest, so `seconds` is in the guest's time."""

    def __init__(self, guest: Machine) -> None:
        self.guest, self.fifo = guest, guest.unique_name("/run/grpc")
        self.seconds = 0.0
        self._numbers, self._rest = itertools.count(), b""
        self._answers: dict[int, Future[list[str]]] = {}
        guest.start(f"exec python3 tests/guest/grpc_client.py {self.fifo}", self._take)

    def _take(self, output: bytes) -> None:
        *lines, self._rest = (self._rest + output).split(b"\n")
        for line in lines:
            number, *words = line.decode().split()
            self._answers.pop(int(number)).set_result(words)

    def start(self, socket: str, name: str, /, **fields: Any) -> Callable[[], Fields]:
        """Returns a wait for the reply, which raises CallFailed."""
        method, number = Method(name), next(self._numbers)
        answer = self._answers[number] = Future()
        if number == 0:
            wait_until(lambda: self.guest.exists(self.fifo), "the client", timeout=PATIENCE_S)
        self.guest.write(self.fifo,
                         f"{number} {socket} {method.path} x{method.encode(fields).hex()}\n")

        def wait() -> Fields:
            code, seconds, data = answer.result(PATIENCE_S)
            self.seconds += float(seconds)
            if code != "OK":
                raise CallFailed(code, bytes.fromhex(data[1:]).decode())
            return method.decode(bytes.fromhex(data[1:]))

        return wait


class Plugin:
    """A socket of the driver, whose calls are this object's."""

    def __init__(self, client: Client, socket: str) -> None:
        self.client, self.socket = client, socket

    def start(self, name: str, /, **fields: Any) -> Callable[[], Fields]:
        return self.client.start(self.socket, name, **fields)

    def __call__(self, name: str, /, **fields: Any) -> Fields:
        return self.client.start(self.socket, name, **fields)()


class Served(Plugin):
    def __init__(self, client: Client, role: str, arguments: str) -> None:
        super().__init__(client, f"/run/{role}.sock")
        self.process = Process(client.guest, f"{role} --endpoint unix://{self.socket} {arguments}")


class Claim:
    """A volume, with the calls that Kubernetes would make for it."""

    def __init__(self, controller: Plugin, name: str, use: Fields, size_mib: int = 16,
                 source: Fields | None = None, **parameters: object) -> None:
        self.controller, self.use = controller, use
        self.request: Fields = {
            "name": name, "volume_capabilities": [use],
            "capacity_range": {"required_bytes": size_mib << 20},
            "parameters": {key: str(value) for key, value in parameters.items()},
            **({"volume_content_source": source} if source else {})}
        self.volume = controller("CreateVolume", **self.request)["volume"]
        self.id: str = self.volume["volume_id"]
        self.name = self.id.partition(":")[0]
        self.staging, self.target = f"/tmp/{self.name}.staging", f"/tmp/{self.name}"

    def publish(self, node_id: str, **more: Any) -> None:
        self.context = self.controller("ControllerPublishVolume", **{
            "volume_id": self.id, "node_id": node_id, "volume_capability": self.use,
            **more})["publish_context"]

    def unpublish(self, node_id: str = "") -> None:
        self.controller("ControllerUnpublishVolume", volume_id=self.id, node_id=node_id)

    def staging_request(self, **more: Any) -> Fields:
        return {"volume_id": self.id, "publish_context": self.context,
                "staging_target_path": self.staging, "volume_capability": self.use, **more}

    def stage(self, node: Plugin, **more: Any) -> None:
        node.client.guest.run(f"mkdir -p {self.staging}")
        node("NodeStageVolume", **self.staging_request(**more))

    def mount(self, node: Plugin, **more: Any) -> None:
        node("NodePublishVolume", **{
            "volume_id": self.id, "staging_target_path": self.staging, "target_path": self.target,
            "volume_capability": self.use, **more})

    def unmount(self, node: Plugin, target: str = "") -> None:
        node("NodeUnpublishVolume", volume_id=self.id, target_path=target or self.target)

    def unstage(self, node: Plugin) -> None:
        node("NodeUnstageVolume", volume_id=self.id, staging_target_path=self.staging)

    def attach(self, node: Plugin) -> None:
        self.publish(node("NodeGetInfo")["node_id"])
        self.stage(node)
        self.mount(node)

    def detach(self, node: Plugin) -> None:
        self.unmount(node)
        self.unstage(node)
        self.unpublish(node("NodeGetInfo")["node_id"])

    def delete(self) -> None:
        self.controller("DeleteVolume", volume_id=self.id)


class Installation:
    """An agent, the controller and a node in one guest, which must have the pool."""

    def __init__(self, guest: Machine, pool: str, paths: Sequence[str]) -> None:
        tls = certificates("127.0.0.1")
        self.guest, self.client = guest, Client(guest)
        self.agent = Process(guest, f"agent --listen 127.0.0.1:{AGENT_PORT} --tls {tls}/server "
                                    f"--pool {pool} --path {' --path '.join(paths)}")
        self.node = Served(self.client, "node", "--node-id one")
        self.agent.wait_listening()
        self.controller = Served(self.client, "controller",
                                 f"--tls {tls}/controller --server store=127.0.0.1:{AGENT_PORT}")
        self.processes = [self.agent, self.controller.process, self.node.process]
        for process in self.processes:
            process.wait_listening()
