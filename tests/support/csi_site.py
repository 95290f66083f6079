# SPDX-License-Identifier: GPL-2.0
"""Three storage servers with agents, and two nodes, each a guest of its own."""

from lab import lvm
from lab.csi import AGENT_PORT, Process, certificates
from lab.mesh import DISK, Mesh

from .mirrors import Service

DISK_MIB = 256


class Site(Mesh):
    def __init__(self, config):
        super().__init__(config, ("left", "right", "third"), ("one", "two"), DISK_MIB)
        self.tls = certificates(*map(self.address, self.servers))
        self.server_options = [f"--server={server.name}={self.address(server)}:{AGENT_PORT}"
                               for server in self.servers]
        self.agents = {}

    def set_up(self):
        for node in self.clients:
            node.run("modprobe -a ibnbd_client raid1 ext4")
            # A node that is cut off is meant to wait, for minutes.
            node.write("/proc/sys/kernel/hung_task_timeout_secs", 600)
            Service(node)
        for server in self.servers:
            server.run(f"mkdir /run/lab/{server.name}/etc")
            lvm.make_pool(server, DISK_MIB - 64, DISK)
            self.start_agent(server)
        for agent in self.agents.values():
            agent.wait_listening()

    def start_agent(self, server):
        server.run(f"ln -s /run/lab/{server.name}/etc /etc/ibtrs; modprobe ibnbd_server")
        self.agents[server] = Process(server, f"agent --tls {self.tls}/server --pool {lvm.POOL} "
                                              f"--listen {self.address(server)}:{AGENT_PORT} "
                                              f"--path tcp:{self.address(server)}")

    def bring_back(self, server):
        self.boot(server)
        lvm.configure(server)
        self.start_agent(server)
        server.run("ibtrsctl volume start")

    def isolate(self, node):
        for server in self.servers:
            self.silence(node, server)
            self.silence(server, node)

    def reconnect(self, node):
        for server in self.servers:
            self.heal(node, server)
            self.heal(server, node)
