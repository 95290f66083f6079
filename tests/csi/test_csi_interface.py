# SPDX-License-Identifier: GPL-2.0
"""What ibtrs-csi says and refuses before it touches a disk. No guest is needed."""

import subprocess

import pytest

from lab import host
from lab.csi import PROGRAM, capability, descriptors
from support.csi import HostPlugin, refused

FACTS = host.REPOSITORY / "tests/recorded/csi/1.13.txt"


def facts_of(file):
    """A line for each call, field and value, with all that the wire depends on."""
    def of_message(prefix, message):
        name = f"{prefix}{message.name}"
        for field in message.field:
            yield f"{name}.{field.name} {field.number} {field.label} {field.type} {field.type_name}"
        for enum in message.enum_type:
            yield from (f"{name}.{enum.name}.{value.name} {value.number}" for value in enum.value)
        for inner in message.nested_type:
            yield from of_message(f"{name}.", inner)

    calls = (f"{file.package}.{service.name}/{method.name} {method.input_type} {method.output_type}"
             for service in file.service for method in service.method)
    fields = (fact for message in file.message_type for fact in of_message("", message))
    return sorted(fact.replace(".csi.v1.", "").strip() for fact in (*calls, *fields))


def test_its_messages_are_the_specifications_on_the_wire():
    file, = (file for file in descriptors() if file.name == "csi.proto")
    assert facts_of(file) == [line for line in FACTS.read_text().splitlines() if line[0] != "#"]


@pytest.fixture
def node(sockets):
    plugin = HostPlugin(sockets, "node", "--node-id", "one")
    yield plugin
    plugin.kill()


def test_it_says_what_it_is_and_starts_again_on_its_old_socket(node):
    node.kill()
    node.start()
    assert node("GetPluginInfo")["name"] == "csi.ibtrs"
    assert node("Probe") == {"ready": True}
    assert {"volume_expansion": {"type": "ONLINE"}} in node("GetPluginCapabilities")["capabilities"]
    assert {"rpc": {"type": "VOLUME_CONDITION"}} in node("NodeGetCapabilities")["capabilities"]
    with refused("UNIMPLEMENTED"):
        node("ControllerGetCapabilities")
    node.process.terminate()
    assert node.process.wait() == 0


def test_a_node_refuses_what_is_missing_or_could_be_misread(node, tmp_path):
    stage = {"volume_id": "csi-x:a", "staging_target_path": str(tmp_path),
             "volume_capability": capability(), "publish_context": {"attachment": "{}"}}
    for change, code, words in (
            ({"volume_id": ""}, "INVALID_ARGUMENT", "volume_id is missing"),
            ({"volume_capability": None}, "INVALID_ARGUMENT", "access_type"),
            ({"staging_target_path": "here"}, "INVALID_ARGUMENT", "absolute"),
            ({"staging_target_path": "/tmp/a\0b"}, "INVALID_ARGUMENT", "absolute"),
            ({"volume_capability": capability(flags=["noatime,bind"])}, "INVALID_ARGUMENT", "bind"),
            ({"volume_id": "csi-../x:a"}, "NOT_FOUND", "does not exist"),
            ({"publish_context": {}}, "INVALID_ARGUMENT", "publish_context"),
            ({"publish_context": {"attachment": "{"}}, "INVALID_ARGUMENT", "be understood"),
            ({"publish_context": {"attachment": '{"version":1}'}}, "INVALID_ARGUMENT", "another"),
            ({"publish_context": {"attachment": '{"version":2}'}}, "FAILED_PRECONDITION",
             "version 2")):
        with refused(code, words):
            node("NodeStageVolume", **{**stage, **change})
    for name in ("NodeGetVolumeStats", "NodeExpandVolume"):
        with refused("NOT_FOUND"):
            node(name, volume_id="csi-x:a", volume_path=str(tmp_path))

    (tmp_path / "file").write_text("kept")
    for path in (tmp_path, tmp_path / "file", tmp_path / "absent"):
        node("NodeUnpublishVolume", volume_id="csi-x:a", target_path=str(path))
        node("NodeUnstageVolume", volume_id="csi-x:a", staging_target_path=str(path))
    assert (tmp_path / "file").read_text() == "kept"


@pytest.mark.parametrize("line, status, words", [
    ("node --endpoint tcp://192.0.2.1:1 --node-id one", 2, "unix://PATH"),
    ("node --endpoint unix://s", 2, "--node-id"),
    ("node --endpoint unix://file --node-id one", 1, "cannot be listened on"),
    ("controller --endpoint unix://s --server Left=unix:a", 2, "NAME=HOST:PORT"),
    ("controller --endpoint unix://s --server a=unix:a --server a=unix:b", 2, "its own name"),
    ("controller --endpoint unix://s --server a=unix:a --tls absent", 3, "absent/ca.crt"),
    ("agent --pool vg/thin --path 192.0.2.1 --tls .", 2, "PEM")])
def test_a_wrong_command_line_ends_it_with_the_cause(tmp_path, line, status, words):
    for name in ("file", "ca.crt"):
        (tmp_path / name).touch()
    done = subprocess.run([PROGRAM, *line.split()], cwd=tmp_path, capture_output=True, text=True,
                          timeout=20)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    assert (tmp_path / "file").is_file()
