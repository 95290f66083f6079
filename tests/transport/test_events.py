# SPDX-License-Identifier: GPL-2.0
"""Each change of state sends a uevent, and the data path has tracepoints."""

from functools import partial

from support import blockio
from support.configs import each_kernel_in_full
from support.events import Trace, Uevents
from support.paths import reconnect_all
from support.special_disks import TwoSpeedDisk


@each_kernel_in_full
def test_sessions_paths_devices_and_exports_announce_their_changes(lab, server, client, backing):
    uevents = Uevents(lab.client)
    of_export = partial(uevents.expect, SUBSYSTEM="ibnbd_server", IBNBD_EXPORT="disk")
    of_device = partial(uevents.expect, SUBSYSTEM="ibnbd_client", IBNBD_DEVICE="ibnbd0",
                        IBNBD_SESSION="lab", IBNBD_EXPORT="disk")
    of_session = partial(uevents.expect, SUBSYSTEM="ibtrs_client", IBTRS_SESSION="lab",
                         IBTRS_PATH=None)
    of_path = partial(of_session, IBTRS_PATH=f"ip:{lab.links[0].server.ipv4}")
    of_server = partial(uevents.expect, SUBSYSTEM="ibtrs_server", IBTRS_PATH=None)
    of_servers_path = partial(of_server, IBTRS_PATH=lab.links[0].path.replace(",", "@"))
    everything = (of_export, of_device, of_session, of_path, of_server, of_servers_path)

    export = server.export("disk", backing)
    disk = client.map("disk", lab.links)
    disk.session.wait_connected()
    for expect in everything:
        expect(ACTION="add")

    uevents.forget()
    disk.session.path(lab.links[0]).disconnect()
    of_path(ACTION="change", IBTRS_STATE="disconnected")
    of_session(ACTION="change", IBTRS_STATE="degraded")
    disk.session.path(lab.links[1]).disconnect()
    of_session(ACTION="change", IBTRS_STATE="disconnected")
    of_server(ACTION="change", IBTRS_STATE="disconnected")
    of_device(ACTION="change", IBNBD_STATE="waiting")

    uevents.forget()
    reconnect_all(disk.session)
    for expect in (of_path, of_session, of_server):
        expect(ACTION="change", IBTRS_STATE="connected")
    of_device(ACTION="change", IBNBD_STATE="running")

    uevents.forget()
    disk.unmap()
    export.remove()
    for expect in everything:
        expect(ACTION="remove")


@each_kernel_in_full
def test_tracepoints_follow_a_request_through_a_failover(lab, attach):
    slow = TwoSpeedDisk(lab.server, 1500)
    disk = attach(slow.device)
    trace = Trace(lab.client, "ibtrs_client", "ibtrs_server", "ibnbd_client", "ibnbd_server")
    job = blockio.start_write(lab.client, disk.device, slow.SLOW, bytes(512))
    slow.wait_holding()
    busy, = (path for path in disk.session.paths() if path.rdma().in_flight)
    busy.disconnect()
    job.wait()

    for event in ("clt_submit", "clt_path_state", "clt_failover", "clt_complete",
                  "srv_request", "srv_path_state", "srv_respond"):
        trace.expect(f"ibtrs_{event}")
    for event in ("issue", "done"):
        place = f"sector={slow.SLOW // 512}"
        assert f"device={disk.name} handle=1 {place} size=512 err=0" in trace.expect(
            f"ibnbd_clt_{event}")[-1]
        assert f"handle=1 op=write {place} err=0" in trace.expect(f"ibnbd_srv_{event}")[-1]
