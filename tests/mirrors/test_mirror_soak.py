# SPDX-License-Identifier: GPL-2.0
"""A mirror on three servers with two clients, each a guest whose power can be cut."""

import time
from collections import Counter

import pytest

from lab import ibnbd, wait_until
from lab.mesh import DISK, Mesh
from support.blockio import KIB, MIB
from support.configs import DEFAULT, OTHER
from support.ibtrsctl import Ibtrsctl
from support.mirrors import HEAD, NODE, Service, status_of

pytestmark = pytest.mark.long

DISK_MIB, BLOCKS, STRIDE = 33, 128, 256 * KIB
PATIENCE_S = 180
SHAPES = {"witness": "--leg left/db --leg right/db --witness third/db",
          "three-legs": "--leg left/db --leg right/db --leg third/db"}


class Ledger:
    """The model. No block may go back to an earlier version, and only one client may be served."""

    def __init__(self):
        self.versions = {}
        self.term = self.served_term = self.requests = 0
        self.violations = []

    def start(self, client):
        self.term += 1
        term, rest = self.term, b""

        def take(output):
            nonlocal rest
            *lines, rest = (rest + output).split(b"\n")
            for line in lines:
                self.check(term, *map(int, line.split()))

        self.job = client.start(f"exec python3 -S -u tests/guest/ledger.py {NODE} {term} "
                                f"{BLOCKS} {STRIDE} 2>/tmp/complaint", take)
        self.client = client

    def check(self, term, block, *version):
        if term < self.served_term:
            self.violations.append(f"term {term} was served after {self.served_term} had been")
        if version < self.versions.get(block, (0, 0)):
            self.violations.append(f"block {block} went from {self.versions[block]} to {version}")
        self.served_term = term
        self.versions[block] = version
        self.requests += 1

    def advance(self, requests=20):
        goal = self.requests + requests
        wait_until(lambda: self.requests >= goal or not self.job.running, "I/O to go on",
                   timeout=PATIENCE_S)
        assert self.job.running, self.client.read("/tmp/complaint")
        assert not self.violations


class Site:
    """The guests, with the mirror running on `owner` and I/O on that."""

    def __init__(self, mesh, members):
        self.mesh = mesh
        self.services = {}
        self.cuts = set()
        self.ledger = Ledger()
        self.set_up(*mesh.guests)
        self.owner = mesh.clients[0]
        self.map_all()
        self.owner.run(f"ibtrsctl mirror create db {members}")
        self.start_io()

    def set_up(self, *guests):
        for job in [guest.start("modprobe ibnbd_server; touch /var/lib/ibtrs/db"
                                if guest in self.mesh.servers else "modprobe -a ibnbd_client raid1")
                    for guest in guests]:
            job.wait()
        for guest in guests:
            if guest in self.mesh.servers:
                ibnbd.Server(guest).export("db", DISK, wwid=guest.name, record="/var/lib/ibtrs/db")
            else:
                # I/O may have to wait for several reboots.
                guest.write("/proc/sys/kernel/hung_task_timeout_secs", 2 * PATIENCE_S)
                self.services[guest] = Service(guest)

    def reachable(self):
        return [server for server in self.mesh.servers if server.powered
                and not {(server, self.owner), (self.owner, server)} & self.cuts]

    def map_all(self):
        client = ibnbd.Client(self.owner)
        for server in self.reachable():
            if not self.owner.exists(f"{ibnbd.CLIENT_ROOT}/devices/{server.name}"):
                wait_until(lambda: self.owner.attempt(
                    f"echo session={server.name} export=db force=1 "
                    f"path={self.mesh.path(self.owner, server)} >{client.folder}/map_device"
                ).status == 0, f"a map from {server.name}")

    def start_io(self):
        wait_until(lambda: self.status.get("node"), "the mirror to start", timeout=PATIENCE_S)
        self.ledger.start(self.owner)
        self.ledger.advance(BLOCKS + 20)

    @property
    def status(self):
        return status_of(self.owner)

    def wait_state(self, *states):
        def is_so():
            status = self.status
            # A new service knows no leg's past, which spares this test the pauses of minutes.
            if "again and again" in (status["reason"] or ""):
                self.restart_service()
            return status["state"] in states

        wait_until(is_so, f"the mirror to be {states[0]}", timeout=PATIENCE_S, interval=0.1)

    def restart_service(self):
        self.services[self.owner].kill()
        self.services[self.owner].start()

    def cut(self, *directions):
        for direction in directions:
            if direction[0].powered:
                self.cuts.add(direction)
                self.mesh.silence(*direction)

    def cut_power(self, guest):
        guest.check_kernel()
        self.mesh.kill(guest)
        self.cuts = {cut for cut in self.cuts if cut[0] is not guest}

    def mend(self):
        off = [guest for guest in self.mesh.guests if not guest.powered]
        self.mesh.boot(*off)
        self.set_up(*off)
        while self.cuts:
            self.mesh.heal(*self.cuts.pop())

    def take_over(self, client):
        """With whatever it can reach. The mirror waits for the rest if it must."""
        self.owner = client
        self.map_all()
        client.attempt(f"ibtrsctl mirror start db --timeout 0 {SHAPES['three-legs']}")

    def clear(self, client, job):
        """What an operator does on a client that has been fenced."""
        wait_until(lambda: status_of(client)["state"] == "fenced", "the old owner to notice")
        job.signal(9)
        wait_until(lambda: client.attempt("ibtrsctl mirror stop db --force").status == 0, "a stop")
        for disk in ibnbd.Client(client).disks():
            disk.unmap(force=True)

    def assert_legs_equal(self):
        self.wait_state("running")
        legs = [server for server, member in zip(self.mesh.servers, self.status["members"])
                if not member["is_witness"]]
        self.ledger.job.signal(9)
        self.ledger.job.wait(check=False)
        self.owner.run("ibtrsctl mirror stop db")
        for server in legs:
            self.cut_power(server)
        first, *others = (server.hardware.disks["disk"].read_bytes()[HEAD:] for server in legs)
        assert all(other == first for other in others), "the legs differ"
        for block, version in self.ledger.versions.items():
            found = first[block * STRIDE:][11:31]
            assert (tuple(map(int, found.split())) if found[0] else (0, 0)) >= version


class Faults:
    def __init__(self, site, rng):
        self.site, self.rng = site, rng
        self.counts = Counter()

    def note(self, kind, what=""):
        if self.site.owner.powered and self.site.status["state"] == "copying":
            self.counts["of these, during a copy"] += 1
        self.counts[kind] += 1
        self.counts["faults"] += 1
        print(f"{time.strftime('%T')} {kind} {what}", flush=True)

    def strike(self, server):
        if self.rng.random() < 0.25:
            self.note("server's power cut", server.name)
            self.site.cut_power(server)
        else:
            self.note("partition", server.name)
            out, back = (self.site.owner, server), (server, self.site.owner)
            self.site.cut(*self.rng.choice([[out, back], [out, back], [out], [back]]))

    def round(self):
        site, rng = self.site, self.rng
        was_whole = site.status["state"] == "running"
        victims = rng.sample(site.mesh.servers, rng.choice([1, 1, 1, 2, 2, 3]))
        for server in victims:
            self.strike(server)
            # From no time at all to more than a decision takes.
            time.sleep(rng.choice([0, 0.3, 1, 1.2, 2]))
            if rng.random() < 0.2:
                self.note("service's crash")
                site.restart_service()
        if was_whole and len(victims) == 1:
            site.wait_state("degraded")
            site.ledger.advance()
        if rng.random() < 0.2:
            self.lose_owner()
        site.mend()
        site.wait_state("running", *(["copying"] if rng.random() < 0.7 else []))

    def lose_owner(self):
        site, old, job = self.site, self.site.owner, self.site.ledger.job
        other, = set(site.mesh.clients) - {old}
        if self.rng.random() < 0.6:
            self.note("client's power cut", old.name)
            site.cut_power(old)
        else:
            # It may keep a server, from which it must not go on reading.
            self.note("client cut off", old.name)
            for server in self.rng.sample(site.mesh.servers, self.rng.choice([2, 3])):
                site.cut((old, server), (server, old))
        survives = old.powered
        if self.rng.random() < 0.5:
            hidden = self.rng.choice(site.mesh.servers)
            self.note("partition", f"{hidden.name} from {other.name}")
            site.cut((other, hidden))
        site.take_over(other)
        wait_until(lambda: site.status["reason"] != "it is starting", "a first try")
        has_started = bool(site.status.get("node"))
        if has_started:
            site.start_io()
        site.mend()
        site.map_all()
        if not has_started:
            site.start_io()
        if survives:
            site.ledger.advance()
            # Giving up may acknowledge writes, so the manual has their programs ended first.
            site.clear(old, job)


@pytest.fixture
def cluster(config, userspace):
    with Mesh(config, ("left", "right", "third"), ("one", "two"), DISK_MIB) as mesh:
        yield mesh


@pytest.fixture
def site(cluster, shape):
    site = Site(cluster, SHAPES[shape])
    yield site
    for client, service in site.services.items():
        print(f"the last service of {client.name}:\n{service.job.stderr[-4000:]}")


@pytest.mark.runs_on(DEFAULT, full=[OTHER])
@pytest.mark.parametrize("shape", SHAPES)
def test_no_order_of_crashes_and_partitions_loses_a_write_or_shows_a_stale_one(site, rng,
                                                                               pytestconfig):
    faults = Faults(site, rng)
    while faults.counts["faults"] < (pytestconfig.option.faults or 30):
        faults.round()
        assert not site.ledger.violations
    site.ledger.advance()
    site.assert_legs_equal()
    print(f"{dict(faults.counts)}, and {site.ledger.requests} checked requests")


@pytest.mark.runs_on(DEFAULT)
@pytest.mark.parametrize("shape", ["witness"])
def test_servers_reboot_in_turn_with_no_command_on_the_client(site):
    for server in site.mesh.servers:
        Ibtrsctl(server)("wait spare --timeout 100")
        site.cut_power(server)
        wait_until(lambda: site.status["state"] == "degraded", "the mirror to go on")
        # That may still be from the last reboot, and then nobody has heard of this one yet.
        for other in set(site.mesh.servers) - {server}:
            wait_until(lambda: "is needed by mirror db" in other.attempt(
                "ibtrsctl wait spare --timeout 0").stderr, f"{other.name} to hear of the loss")
        site.ledger.advance()
        for other in set(site.mesh.servers) - {server}:
            Ibtrsctl(other).error("wait spare --timeout 0", "timed_out")
        site.mend()
    site.assert_legs_equal()


@pytest.mark.runs_on(DEFAULT)
@pytest.mark.parametrize("shape", ["witness"])
def test_the_disks_of_this_lab_do_lose_unflushed_writes(site):
    witness = site.mesh.servers[-1]
    witness.run(f"dd if=/dev/urandom of={DISK} oflag=direct bs=4k count=1 seek={MIB // 4096}")
    site.cut_power(witness)
    assert not any(witness.hardware.disks["disk"].read_bytes()[MIB:][:4096])
