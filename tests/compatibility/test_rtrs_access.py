# SPDX-License-Identifier: GPL-2.0
"""Who may speak rtrs, and what the others are told."""

import pytest

from lab import disks, wait_until
from support import blockio
from support.configs import OTHER
from support.mainline import FEW_CHUNKS, also_on_debug, on_each_kernel
from support.refusals import assert_all_refused, assert_refused

MAP = "ibnbd_client"


def rtrs_map(lab, export, session="lab", more=""):
    return f"session={session} path={lab.links[0].path} export={export} protocol=rtrs {more}"


@also_on_debug
def test_only_an_allowed_client_of_an_rtrs_export_gets_a_session(lab, rtrs_server, client, backing):
    def refused(export, expected, **options):
        return assert_refused(client, "map_device", rtrs_map(lab, export, **options), expected, MAP)

    rtrs_server.export("native", disks.ram_disk(lab.server))
    assert "protocol=native" in refused("native", "EPROTONOSUPPORT")
    export = rtrs_server.export("disk", backing, allow="203.0.113.0/24", rtrs=True, access="ro")
    assert "not allowed" in refused("disk", "EACCES")
    assert rtrs_server.sessions() == []
    assert "source address is not allowed" in lab.server.kernel_log()

    export.write("allow", "any")
    refused("native", "EACCES")
    refused("/dev/null", "ENOENT")
    refused("disk", "EROFS")
    disk = client.map(backing, lab.links[:1], protocol="rtrs", access="ro")
    assert disk.read("export") == backing
    assert disk.session.read("queue_depth") == str(FEW_CHUNKS - 4)
    assert "another name" in refused("disk", "EEXIST", more="access=ro")
    assert "protocol=rtrs" in assert_refused(
        client, "map_device", "session=lab export=native protocol=native", "EINVAL", MAP)

    export.write("allow", "203.0.113.0/24")
    with blockio.io_error():
        blockio.read(lab.client, disk.device, 0, 512)
    assert "not allowed" in disk.wait_state("failed: ")


def test_names_that_the_protocol_cannot_carry_are_refused(lab, client):
    assert_all_refused(client, "map_device", {"EINVAL": [
        f"session=lab path={lab.links[0].path} export=/dev/sda", rtrs_map(lab, "disk", "a.b"),
        rtrs_map(lab, "/dev/a'b"), rtrs_map(lab, "/" + "x" * 119)]})


@pytest.mark.runs_on(OTHER)
def test_rtrs_on_iwarp_is_refused_in_words(lab, client):
    assert "iWARP" in assert_refused(client, "map_device", rtrs_map(lab, "disk"),
                                     "EPROTONOSUPPORT", MAP)


@on_each_kernel
def test_a_mainline_servers_refusals_are_put_into_words(lab, mainline_server, client, backing):
    assert "no RTRS server" in assert_refused(client, "map_device", rtrs_map(lab, backing),
                                              "ECONNREFUSED", MAP)
    mainline_server.load(sess_queue_depth=FEW_CHUNKS)
    assert "use protocol=rtrs" in assert_refused(
        client, "map_device", f"session=lab path={lab.links[0].path} export=disk",
        "EPROTONOSUPPORT", MAP)
    client.map(backing, lab.links[:1], protocol="rtrs")
    for export in ("/dev/nothing", "/dev/null"):
        assert_refused(client, "map_device", rtrs_map(lab, export), "ENOENT", MAP)
    assert_refused(client, "map_device", rtrs_map(lab, backing, "other"), "EBUSY", MAP)


@pytest.mark.long
@on_each_kernel
def test_a_mainline_client_opens_only_what_is_exported_to_it(lab, rtrs_server, client,
                                                             mainline_client, backing):
    paths = [lab.links[0].path]
    hidden = disks.ram_disk(lab.server)
    export = rtrs_server.export("disk", backing, allow="203.0.113.0/24", rtrs=True)
    with pytest.raises(OSError):
        mainline_client.map("disk", paths)
    assert "source address is not allowed" in lab.server.kernel_log()
    assert rtrs_server.sessions() == []

    export.write("allow", "any")
    native = client.map("disk", lab.links)
    for device_path, error in ((hidden, "No such file"), ("disk", "busy"),
                               ("/" + "x" * 200, "too long")):
        with pytest.raises(OSError, match=error):
            mainline_client.map(device_path, paths)
        wait_until(lambda: not lab.client.listdir("/sys/class/rtrs-client"), "RTRS to close")
    native.unmap()
    disk = mainline_client.map("disk", paths)
    assert export.read("sessions").startswith("mainline@")
    export.rescan()
    export.remove(force=True)
    with blockio.io_error():
        blockio.read(lab.client, disk.device, 0, 512)
