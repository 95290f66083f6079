# SPDX-License-Identifier: GPL-2.0
"""The server's slot table, with requests replayed and reordered across paths on purpose."""

import pytest

from lab import disks, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import each_kernel_in_full, fault
from support.peer_client import CANCEL, Request, Session, read, write
from support.special_disks import stallable

pytestmark = [each_kernel_in_full, pytest.mark.tcp]
SIZE = 4 * KIB


class Table:
    """A session with a path on each link, and a disk that can be stopped."""

    def __init__(self, lab, server, peer, rng):
        self.lab = lab
        self.rng = rng
        self.disk = stallable(lab.server)
        server.export("disk", self.disk.device)
        self.session = Session(peer)
        self.one, self.other = map(self.session.join, lab.links)
        self.handle = self.one.open()
        self._written = 0

    def write(self, offset=0, size=SIZE):
        """Each has other data, so that the disk shows which attempt ran."""
        return write(self.handle, offset, self.rng.randbytes(size))

    def read(self):
        return read(self.handle, 0, SIZE)

    def assert_unanswered(self):
        self.one.barrier()
        self.other.barrier()
        assert not self.session.peer.seen("reply")

    def assert_ran(self, *writes):
        """Exactly these have reached the disk since the last call, and the last is on top."""
        self.assert_unanswered()
        assert self.one.call(self.read()).data == writes[-1].data[:SIZE]
        self._written += sum(len(write.data) for write in writes)
        assert 512 * disks.sectors_written(self.lab.server, self.disk.device) == self._written


@pytest.fixture
def table(lab, server, peer, rng):
    return Table(lab, server, peer, rng)


def a_higher_sequence_waits_for_the_previous_request(table, slot):
    early, late = table.write(), table.write()
    table.disk.suspend()
    table.one.submit(early, slot, 1)
    table.one.barrier()
    table.other.submit(Request(CANCEL), slot, 2)
    table.assert_unanswered()
    table.other.submit(late, slot, 3, registered=True)
    table.assert_unanswered()
    table.disk.resume()
    assert table.other.reply(slot, 3).outcome == "OK"
    table.assert_ran(early, late)


def a_higher_attempt_of_a_running_request_gets_its_answer(table, slot):
    original = table.write()
    table.disk.suspend()
    for path, request, attempt in ((table.one, original, 1), (table.other, table.write(), 3),
                                   (table.one, table.write(), 2)):
        path.submit(request, slot, 1, attempt)
        path.barrier()
    table.assert_unanswered()
    table.disk.resume()
    assert table.other.reply(slot, 1, 3).outcome == "OK"
    table.assert_ran(original)


def a_higher_attempt_of_an_ended_write_repeats_its_status(table, slot):
    original = table.write()
    assert table.one.exchange(original, slot, 1).outcome == "OK"
    assert table.other.exchange(table.write(), slot, 1, 2).outcome == "OK"
    assert table.one.exchange(table.write(), slot, 1, 3, registered=True).outcome == "OK"
    assert table.one.exchange(table.write(offset=64 * MIB), slot, 2).outcome == "EIO"
    assert table.other.exchange(table.write(), slot, 2, 2).outcome == "EIO"
    table.assert_ran(original)


def a_higher_attempt_of_an_ended_read_runs_again(table, slot):
    writes = table.write(), table.write()
    for attempt, (path, request) in enumerate(zip((table.one, table.other), writes), start=1):
        assert path.call(request).outcome == "OK"
        assert path.exchange(table.read(), slot, 1, attempt).data == request.data
    table.assert_ran(*writes)


def anything_older_is_dropped(table, slot):
    first, later = table.write(), table.write()
    assert table.other.exchange(first, slot, 1 << 40, 2).outcome == "OK"
    assert table.other.exchange(later, slot, (1 << 40) + 1, 2).outcome == "OK"
    for path in (table.one, table.other):
        for sequence, attempt in ((1 << 40, 1), (1 << 40, 9), ((1 << 40) + 1, 1),
                                  ((1 << 40) + 1, 2), (0xffffffff, 0xffffffff)):
            path.submit(table.write(), slot, sequence, attempt)
    table.assert_ran(first, later)


def a_request_that_its_cancel_overtakes_never_starts(table, slot):
    later = table.write()
    assert table.other.exchange(Request(CANCEL), slot, 2).outcome == "OK"
    assert table.other.call(later).outcome == "OK"
    table.one.submit(table.write(), slot, 1)
    table.assert_ran(later)


@fault
def test_the_slot_table_runs_a_write_once_and_answers_the_highest_attempt(table):
    rules = [a_higher_sequence_waits_for_the_previous_request,
             a_higher_attempt_of_a_running_request_gets_its_answer,
             a_higher_attempt_of_an_ended_write_repeats_its_status,
             a_higher_attempt_of_an_ended_read_runs_again,
             anything_older_is_dropped,
             a_request_that_its_cancel_overtakes_never_starts]
    for slot, rule in enumerate(rules, start=4):
        rule(table, slot)


@fault
def test_a_reply_that_waits_for_a_credit_is_recalled_and_its_path_stays(lab, table):
    on_server = table.session.on_server(lab.server).path(table.one.link)
    request, slots = table.write(), range(4, 10)
    assert table.other.call(request).outcome == "OK"
    table.one.ask("set", deaf=True)
    for slot in slots:  # more than the peer's credits, since two replies may share a frame
        before = sum(on_server.rdma())
        table.one.send(*table.one.records(table.read(), slot, 1), force=True)
        wait_until(lambda: sum(on_server.rdma()) > before, "the server to take the request")
    table.other.barrier()
    assert on_server.rdma().in_flight > 0

    for slot in slots:
        assert table.other.exchange(table.read(), slot, 1, 2).data == request.data
    assert on_server.connected and on_server.rdma().in_flight == 0


@pytest.mark.long
@fault
def test_a_write_whose_data_is_stuck_starts_over_and_its_path_is_closed(lab, table):
    stuck_link = table.one.link
    stuck, again = (table.one.records(table.write(size=64 * KIB), 4, 1), table.write(size=64 * KIB))
    on_server = table.session.on_server(lab.server).path(stuck_link)
    table.one.barrier()
    stuck_link.server.silence()
    table.one.send(*stuck, force=True)
    wait_until(lambda: on_server.rdma().in_flight, "the server to ask for the data")

    assert table.other.exchange(again, 4, 1, 2).outcome == "OK"
    table.session.wait_paths(lab.server, 1)
    stuck_link.heal()
    table.one.close()
    table.one = table.session.join(stuck_link)
    table.assert_ran(again)


@pytest.mark.long
def test_what_waits_behind_a_running_request_keeps_its_turn(lab, server, table, backing):
    server.export("quick", backing)
    quick, held = table.one.open("quick"), table.write()
    inline, registered = (write(quick, offset, table.rng.randbytes(SIZE)) for offset in (0, SIZE))
    table.disk.suspend()
    for slot in (4, 5, 6, 7):
        table.one.submit(held, slot, 1)
    table.one.barrier()
    table.other.submit(inline, 4, 2)
    table.other.submit(registered, 5, 2, registered=True)
    table.other.submit(Request(CANCEL), 6, 2)
    table.assert_unanswered()
    blockio.assert_holds(lab.server, backing, 0, bytes(2 * SIZE))

    table.disk.resume()
    assert [table.other.reply(slot, 2).outcome for slot in (4, 5, 6)] == ["resend", "OK", "OK"]
    assert table.one.reply(7, 1).outcome == "OK"
    blockio.assert_holds(lab.server, backing, 0, bytes(SIZE) + registered.data)
    assert table.other.exchange(inline, 4, 2, 2, registered=True).outcome == "OK"
    blockio.assert_holds(lab.server, backing, 0, inline.data)
    table.assert_ran(*[held] * 4)


@pytest.mark.long
def test_the_table_outlives_every_path_and_refuses_a_changed_request(lab, table):
    ended, running = table.write(), table.write()
    assert table.one.exchange(ended, 4, 1).outcome == "OK"
    table.disk.suspend()
    table.one.submit(running, 5, 1)
    table.one.barrier()
    for attempt, changed in enumerate((table.read(), table.write(size=512)), start=2):
        table.other.submit(changed, 5, 1, attempt)
        table.other.wait_closed()
        table.other = table.session.join(lab.links[1])
    table.one.close()
    table.other.close()
    table.session.wait_paths(lab.server, 0)

    table.one, table.other = map(table.session.join, lab.links)
    assert table.other.exchange(table.write(), 4, 1, 2).outcome == "OK"
    table.other.submit(table.write(), 5, 1, 4)
    table.assert_unanswered()
    table.disk.resume()
    assert table.other.reply(5, 1, 4).outcome == "OK"
    table.assert_ran(ended, running)


@pytest.mark.long
def test_shuffled_attempts_end_as_a_model_of_the_table_says(table, rng):
    arrivals = [(slot, sequence, attempt) for slot in (4, 5, 6) for sequence in range(1, 9)
                for attempt in (1, 2, 3) for _ in range(rng.randrange(3))]
    arrivals.sort(key=lambda arrival: arrival[1] + rng.uniform(0, 2.5))
    highest, ran = {}, []
    for slot, sequence, attempt in arrivals:
        path, request = rng.choice((table.one, table.other)), table.write()
        known = highest.get(slot, (0, 0))
        path.submit(request, slot, sequence, attempt, registered=rng.random() < 0.3)
        if (sequence, attempt) <= known:
            path.barrier()
            continue
        assert path.reply(slot, sequence, attempt).outcome == "OK"
        highest[slot] = sequence, attempt
        if sequence > known[0]:
            ran.append(request)
    table.assert_ran(*ran)
