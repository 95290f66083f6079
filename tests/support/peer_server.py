# SPDX-License-Identifier: GPL-2.0
"""ibtrs-peer as a server, and the kernel's client in front of it."""

from lab import ibnbd

from .peer import Connection, Part

PORT = 4321
PORTS = f"port={PORT} tcp_port={ibnbd.tcp_port_for(PORT)}"  # for map_device
DISK_SIZE = 2 << 20


class Server:
    def __init__(self, lab, peer):
        self.lab = lab
        self.peer = peer
        self.client = ibnbd.Client(lab.client)
        self.client.load()
        peer.ask(Part("listen", address="0.0.0.0", port=PORT))

    def behave(self, *lies, **options):
        self.peer.ask(Part("behave", **options), *lies)

    def map(self, links):
        """Its paths get the longest timeout, so the client closes one only for a reason."""
        disk = self.client.map("disk", links, session="peer", port=PORT)
        disk.session.write("path_timeout_ms", 600000)
        disk.session.wait_connected()
        return disk

    def hold_io(self, *lies, **options):
        self.behave(*lies, hold_io=True, **options)
        self.peer.take_all("request")

    def next_request(self):
        """The next request that is held, and its connection."""
        request = self.peer.take("request")
        while not hasattr(request, "held"):
            request = self.peer.take("request")
        return request, Connection(self.peer, request.connection)

    def working_connections(self):
        """The numbers of those that the client has put to use, and has not closed."""
        def having(kind):
            return {event.connection for event in self.peer.history if event.kind == kind}

        return having("timers") - having("closed")

    def release(self, request, **lies):
        Connection(self.peer, request.connection).ask("release", Part("reply", **lies),
                                                      held=request.held)

    def load(self, offset, data):
        self.peer.ask(Part("disk", offset=offset, data=data))

    def content(self, offset, size):
        return self.peer.ask(Part("disk", offset=offset, size=size)).data


def reply_to(request, **fields):
    return Part("reply", slot=request.slot, sequence=request.sequence,
                attempt=request.attempt).but(**fields)


class Reading:
    """A direct read that is under way."""

    def __init__(self, disk, offset, size):
        self.guest = disk.guest
        self.file = self.guest.unique_name("/tmp/read")
        self.job = self.guest.start(f"exec dd if={disk.device} of={self.file} bs={size} count=1 "
                                    f"skip={offset} iflag=skip_bytes,direct status=none")

    def data(self):
        self.job.wait()
        return self.guest.read_bytes(self.file)
