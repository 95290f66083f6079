# SPDX-License-Identifier: GPL-2.0
"""Random faults, overlapping, under I/O that is checked against a model, and ordered messages."""

import time
from contextlib import ExitStack, contextmanager

import pytest

from lab import disks
from lab.links import Shaper
from support import special_disks
from support.paths import transport_totals
from support.traffic import Traffic, second_queues_cpu

pytestmark = [pytest.mark.parallel, pytest.mark.tcp]


class Faults:
    """Each is in force inside its `with` block. The seed alone decides which come, and when."""

    def __init__(self, lab, traffic, stallable, bystander, rng):
        self.lab = lab
        self.traffic = traffic
        self.stallable = stallable
        self.burst_command = (f"exec taskset -c {second_queues_cpu(bystander)} dd of=/dev/null "
                              f"if={bystander.device} bs=256k count=2 iflag=direct status=none")
        self.rng = rng
        self.shaper = Shaper(lab.client)
        self.of_a_link = 3 * [self.silence, self.one_way_silence, self.loss, self.reordering,
                              self.disconnection, self.removal]
        if not lab.config.tcp:
            # It takes as long as the others together, so it comes less often.
            self.of_a_link.append(self.no_rdma_device)
        self.others = [self.stalled_disk, self.offline_cpu, self.other_policy, self.reconnection,
                       self.burst, self.burst]

    def draw(self):
        """A fault on one link or on both, and perhaps one elsewhere."""
        links = self.rng.sample(self.lab.links, self.rng.choice([1, 1, 2]))
        drawn = [(self.rng.choice(self.of_a_link), link) for link in links]
        if self.rng.random() < 0.5:
            drawn.insert(0, (self.rng.choice(self.others),))
        return drawn

    @contextmanager
    def shaped(self, ends, netem):
        self.shaper.shape(ends, netem)
        yield
        self.shaper.shape(ends)

    def silence(self, link):
        return self.shaped(link.ends, "loss 100%")

    def one_way_silence(self, link):
        return self.shaped([self.rng.choice(link.ends)], "loss 100%")

    def loss(self, link):
        return self.shaped(link.ends, f"loss {self.rng.choice([1, 5, 30])}%")

    @contextmanager
    def reordering(self, link):
        # rxe itself warns if an old acknowledgement arrives amid the response to an RDMA READ.
        in_order = self.lab.config.driver == "rxe"
        netem = "delay 20ms" if in_order else "delay 20ms 15ms duplicate 2%"
        with self.shaped(link.ends, netem):
            yield
            if in_order:
                # With no delay, new packets would overtake the queue. With a rate, they join it.
                self.shaper.shape(link.ends, "rate 100gbit")
                time.sleep(0.1)

    @contextmanager
    def disconnection(self, link):
        for path in self.traffic.paths(link):
            path.disconnect()
        yield
        for path in self.traffic.paths(link):
            path.reconnect()

    @contextmanager
    def removal(self, link):
        for path in self.traffic.paths(link):
            path.remove()
        yield
        for session in self.traffic.sessions:
            session.add_path(link)

    @contextmanager
    def no_rdma_device(self, link):
        end = self.rng.choice(link.ends)
        end.delete_rdma_device()
        yield
        end.add_rdma_device()

    @contextmanager
    def stalled_disk(self):
        self.stallable.suspend()
        yield
        self.stallable.resume()

    @contextmanager
    def offline_cpu(self):
        self.lab.client.write("/sys/devices/system/cpu/cpu1/online", 0)
        yield
        self.lab.client.write("/sys/devices/system/cpu/cpu1/online", 1)

    @contextmanager
    def other_policy(self):
        self.set_policy(self.rng.choice(["min-inflight", "min-latency"]))
        yield
        self.set_policy("round-robin")

    @contextmanager
    def reconnection(self):
        for session in self.traffic.sessions:
            session.write("reconnect", 1)
        yield

    @contextmanager
    def burst(self):
        """Enough requests on the second queue for the paths to start on an extension."""
        job = self.lab.client.start(self.burst_command)
        yield
        job.wait()

    def set_policy(self, policy):
        for session in self.traffic.sessions:
            session.write("mp_policy", policy)


@pytest.mark.runs_on("debug", full=["6.12-rxe", "6.1-siw", "newest"])
def test_no_sequence_of_faults_loses_or_corrupts_anything(lab, attach, rng, seed, full,
                                                          pytestconfig):
    stallable = special_disks.stallable(lab.server)
    traffic = Traffic(lab, attach(stallable.device), seed, light=lab.config.debug)
    bystander = attach(disks.ram_disk(lab.server), "bystander")
    lab.client.run(f"echo 4 >/sys/block/$(basename {bystander.device})/queue/max_sectors_kb")
    faults, count, extended = Faults(lab, traffic, stallable, bystander, rng), 0, False
    while count < (pytestconfig.option.faults or (30 if full else 4)):
        with ExitStack() as in_force:
            for fault, *target in faults.draw():
                count += 1
                print(f"fault {count}: {fault.__name__}", *target)
                in_force.enter_context(fault(*target))
            time.sleep(rng.uniform(0, rng.choice([0.3, 2.5])))
        # Most strike while the paths are still recovering from the last.
        if rng.random() < 0.15:
            traffic.advance(steps=12)
        traffic.assert_running()
        lab.check_kernels()
        # Not only at the end, since a path that is removed takes its counts along.
        extended = extended or transport_totals(bystander.session)["extensions"] > 0
    traffic.finish()
    assert extended or count < 200
    print("requests and rounds of messages:", *(stream.done for stream in traffic.streams))
