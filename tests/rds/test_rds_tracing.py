# SPDX-License-Identifier: GPL-2.0
"""RDS's tracepoints."""

from support.configs import each_kernel_in_full
from support.events import Trace
from support.regions import SUCCESS, offer


@each_kernel_in_full
def test_tracepoints_show_an_operation_and_its_datagram(lab, a, b, near, far):
    offer(b, a, size=100)
    trace = Trace(lab.client, "ibtrs_rds")
    assert a("""
        local = rds.Buffer(100)
        perform(s, there, rds.rdma_args(cookie, local, flags=rds.NOTIFY_ME))""") == SUCCESS

    sender, receiver = (f"[::ffff:{host.address}]:4000" for host in (near, far))
    assert f"local={sender} remote={receiver} size=" in trace.expect("ibtrs_rds_send")[0]
    assert f"local={receiver} remote={sender} size=" in trace.expect("ibtrs_rds_deliver")[0]
    assert "verb=read size=100 status=0" in trace.expect("ibtrs_rds_op_end")[0]
