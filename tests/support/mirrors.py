# SPDX-License-Identifier: GPL-2.0
"""A mirror whose members are all in one guest, each on a session and a path of its own."""

import json

import pytest

from lab import disks, ibnbd, wait_until

from . import blockio
from .blockio import MIB

NODE = "/dev/ibtrs/db"
HEAD = MIB  # what a leg has before the mirror's data
PAIR = "--leg left/left --leg right/right"
THREE = f"{PAIR} --leg third/third"
USUAL = f"{PAIR} --witness third/third"


class Service:
    def __init__(self, guest):
        self.guest = guest
        self.start()

    def start(self):
        self.job = self.guest.start("exec ibtrsctl mirror serve")

    def kill(self):
        """Only the service itself, as systemd does. Its monitors go with it."""
        self.guest.run("kill -KILL $(pgrep -o -f '^ibtrsctl mirror serve')")
        wait_until(lambda: self.guest.attempt("ibtrsctl mirror status | grep -q unattended")
                   .status == 0, "the monitor to end")


def status_of(guest, name="db"):
    """From the service's own file, since starting the tool is slow under emulation."""
    try:
        return json.loads(guest.read(f"/run/ibtrs/mirrors/{name}.journal"))["status"]
    except FileNotFoundError:
        return {"state": "stopped", "reason": None, "members": []}


class Mirror:
    """`left` and `right` have a link each. No fault reaches the paths of the others."""

    def __init__(self, lab, ctl):
        self.lab, self.guest, self.ctl = lab, lab.client, ctl
        self.server, self.client = ibnbd.Server(lab.server), ibnbd.Client(lab.client)
        self.links = dict(zip(("left", "right"), lab.links))
        self.backing = {}
        self.server.load()
        self.client.load()
        # As on any Debian host that has mdadm.
        self.guest.run("modprobe raid1; echo 1 >/sys/module/md_mod/parameters/start_ro")
        self.service = Service(self.guest)

    def add(self, name, device=None, size_mib=32, **options):
        """Export a disk and map it. Without `device`, it is a blank one that can be changed."""
        if not device:
            below = disks.ram_disk(self.guest, 64)
            self.backing[name] = disks.device_mapper(
                self.guest, f"0 {size_mib << 11} linear {below} 0")
            options.setdefault("blank", 1)
        self.guest.write(f"/tmp/{name}.record", "")
        self.export(name, device, **options)
        return self.map(name)

    def export(self, name, device=None, **options):
        return self.server.export(name, device or self.backing[name].device, wwid=f"id-{name}",
                                  record=f"/tmp/{name}.record", tcp=1, **options)

    def map(self, name, **options):
        return self.client.map(name, [self.links.get(name, "tcp:127.0.0.1")], session=name,
                               **options)

    def disk(self, name):
        return self.client.disk(name, name)

    def create(self, members=USUAL):
        for member in members.split()[1::2]:
            name = member.partition("/")[0]
            if not self.guest.exists(f"{ibnbd.CLIENT_ROOT}/devices/{name}"):
                self.add(name)
        assert self.ctl.text(f"mirror create db {members}") == NODE
        return self

    @property
    def status(self):
        return status_of(self.guest)

    @property
    def members(self):
        return {member["name"].partition("/")[0]: member["state"]
                for member in self.status["members"]}

    def wait_state(self, state, saying=""):
        def is_so():
            status = self.status
            return status["state"] == state and saying in (status["reason"] or "")

        try:
            wait_until(is_so, f"the mirror to be {state}")
        except Exception as error:
            error.add_note(f"{self.status}\n{self.service.job.stderr}")
            raise

    def written_mib(self, name):
        return disks.sectors_written(self.guest, self.backing[name].device) / 2048

    def assert_legs_equal(self, *names):
        first, *others = (self.backing[name].device for name in names or ("left", "right"))
        size = self.status["size_bytes"]
        for other in others:
            self.guest.run(f"blockdev --flushbufs {first} {other}; "
                           f"cmp --ignore-initial={HEAD} --bytes={size} {first} {other}")

    def write(self, offset, data):
        blockio.write(self.guest, NODE, offset, data)

    def assert_holds(self, offset, data):
        blockio.assert_holds(self.guest, NODE, offset, data)

    def crash_client(self):
        """All that the client knew is lost, and no server is told."""
        self.service.kill()
        for disk in self.client.disks():
            disk.write("leg", "detached db")  # which fails its I/O and drops its handle
            disk.write("leg", "none")
        disks.stop_arrays(self.guest)
        self.guest.run("rm /run/ibtrs/mirrors/*.{wish,journal} /dev/ibtrs/*")
        self.service.start()


@pytest.fixture
def rig(lab, ctl):
    """The service, and no mirror yet."""
    return Mirror(lab, ctl)


@pytest.fixture
def mirror(rig):
    """Two legs of 32 MiB and a witness."""
    return rig.create()
