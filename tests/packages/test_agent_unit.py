# SPDX-License-Identifier: GPL-2.0
"""The agent for Kubernetes, set up by the manual on an installed server under systemd."""

import re
import struct

import pytest

from lab import csi, wait_until
from lab.cluster import OLDER, Cluster, Host
from support.configs import each_debian
from support.guide import assert_booted_well

pytestmark = pytest.mark.long

SOCKET = "/run/controller.sock"


@pytest.fixture(params=each_debian("agent"))
def cluster(request):
    certifying, starting = re.findall(r"```sh\n(.*?)```", csi.PAGE.read_text(), re.DOTALL)[:2]
    with Cluster(request.param, Host("server", OLDER, [0], nvme_mib=[256])) as cluster:
        server = cluster["server"]
        server.write("/root/csi.deb", request.param.package("ibtrs-csi").read_bytes())
        server.run(f"""
            cd /root; dpkg -i csi.deb; systemctl enable --now ibtrs-rxe@eth0
            {certifying}
            cp -r left /etc/ibtrs/tls
            {starting}""")
        yield cluster


def wait_listening(server, unit):
    wait_until(lambda: "listening" in server.run(f"journalctl -b -u {unit} -o cat"),
               f"{unit} to listen", timeout=server.timeout, interval=0.5)


def start_controller(server):
    wait_listening(server, "ibtrs-csi-agent")
    server.run(f"systemd-run -u controller ibtrs-csi controller --endpoint unix://{SOCKET} "
               f"--tls /root/controller --server left=192.0.2.1:{csi.AGENT_PORT}")
    wait_listening(server, "controller")


def call(server, name, /, **fields):
    """By curl, since an installed host has none of the lab's Python."""
    method = csi.Method(name)
    message = method.encode(fields)
    server.write("/run/request", struct.pack(">?I", False, len(message)) + message)
    headers = server.run(f"""
        curl -sS --http2-prior-knowledge --unix-socket {SOCKET} -H 'te: trailers' -D - \\
            -H 'content-type: application/grpc' --data-binary @/run/request -o /run/reply \\
            http://localhost{method.path}""")
    assert "grpc-status: 0" in headers, headers
    return method.decode(server.read_bytes("/run/reply")[5:])


def test_it_makes_a_volume_and_still_has_it_after_a_reboot(cluster):
    server = cluster["server"]
    start_controller(server)
    volume = call(server, "CreateVolume", name="db", volume_capabilities=[csi.capability()],
                  capacity_range={"required_bytes": 16 << 20})["volume"]
    cluster.reboot(server)
    assert_booted_well(server)
    start_controller(server)
    entry, = call(server, "ListVolumes")["entries"]
    assert entry["volume"]["volume_id"] == volume["volume_id"]
    assert not entry["status"]["volume_condition"].get("abnormal"), entry
    call(server, "DeleteVolume", volume_id=volume["volume_id"])
    assert server.run("lvs --noheadings -o name vg0").split() == ["thin"]
