# SPDX-License-Identifier: GPL-2.0
"""RDS's reads, writes and atomics. Program `a` starts them, on the regions of `b`."""

import pytest

from support.configs import both_drivers, fault, on_every_adapter
from support.paths import transport_totals
from support.regions import CANCELLED, REFUSED, SUCCESS, offer, wait_unpinned
from support.sockets import NOBODY, connect

pytestmark = [pytest.mark.adapters, pytest.mark.tcp]

SIZES = (1, 7, 511, 4096, 4097, 8192, 8193, 65536, 131073, (1 << 20) - 1, 1 << 20)


@on_every_adapter
def test_reads_and_writes_of_every_size_move_exactly_their_bytes(lab, a, b, session):
    offer(b, a, size=(1 << 20) + 1000, start=3001)
    for size in SIZES:
        offset = size % 997
        assert a("""
            local = rds.Buffer(b'-' * 13 + pattern(size, 1) + b'-')
            perform(s, there, rds.rdma_args(cookie, [local.piece(13, size)], offset=offset,
                                            flags=rds.READWRITE | rds.NOTIFY_ME))
            """, size=size, offset=offset) == SUCCESS
        assert b("""
            s.receive()
            at = 3001 + offset
            intact = memory[:] == bytes(at) + pattern(size, 1) + bytes(len(memory) - at - size)
            memory[at:at + size] = pattern(size, 2)
            intact""", size=size, offset=offset), size
        assert a("""
            status = perform(s, there, rds.rdma_args(cookie, [local.piece(13, size)],
                                                     offset=offset, flags=rds.NOTIFY_ME))
            status, local[:] == b'-' * 13 + pattern(size, 2) + b'-'""") == (SUCCESS, True), size
        b("s.receive(); memory[:] = bytes(len(memory))")

    totals = transport_totals(session)
    assert lab.config.tcp or (totals["small_mr_used"] > 0 and totals["large_mr_used"] > 0)
    largest_copied = max(SIZES) if lab.config.adapter == "hns" else 8192
    assert totals["copied_bytes"] <= 2 * sum(size for size in SIZES if size <= largest_copied)
    b("s.free_mr(cookie)")
    wait_unpinned(a, b)


@pytest.mark.long
@both_drivers
def test_a_megabyte_moves_in_1024_pieces(lab, a, b, session):
    # DMA debugging warns of a program's pieces that share a cache line: see adapters.md.
    gap = 67 if lab.config.debug and lab.config.adapter else 3
    offer(b, a, size=1 << 20, start=77)
    assert a("""
        lengths = [1 + n * 37 % 1500 for n in range(1022)] + [70001]
        lengths.append((1 << 20) - sum(lengths))
        original, pieces, at = pattern(2 << 20), [], 5
        local, expected = rds.Buffer(original), bytearray(len(original))
        for length in lengths:
            pieces.insert(0, (at, length))
            expected[at:at + length] = original[at:at + length]
            at += length + gap

        def move(flags):
            return perform(s, there, rds.rdma_args(cookie, [local.piece(*each) for each in pieces],
                                                   flags=flags | rds.NOTIFY_ME))

        written = move(rds.READWRITE)
        local[:] = bytes(len(local))
        written, move(0), local[:] == expected""", gap=gap) == (SUCCESS, SUCCESS, True)
    assert b("import zlib; zlib.crc32(memory[77:77 + (1 << 20)])") == a(
        "import zlib; zlib.crc32(b''.join(original[at:at + length] for at, length in pieces))")


@pytest.mark.long
@fault
@pytest.mark.parametrize("fence", ["0", "rds.FENCE"], ids=["plain", "fenced"])
def test_a_datagram_follows_its_operation(lab, a, b, session, fence):
    """On a slow link, so that a datagram which did not wait would be far ahead."""
    offer(b, a, size=1 << 19)
    lab.links[0].limit_rate(40)
    b.start("""
        written = s.receive().data, memory[:] == pattern(len(memory), 1)
        s.send(b'', there)
        s.receive()
        memory[:] = bytes(len(memory))
        written, s.receive().data""")
    assert a(f"""
        local = rds.Buffer(pattern(1 << 19, 1))
        s.send(b'written', there, rds.rdma_args(cookie, local, flags=rds.READWRITE | {fence}))
        s.receive()
        local[:] = bytes(len(local))
        s.send(b'read', there, rds.rdma_args(cookie, local, flags=rds.NOTIFY_ME | {fence}))
        s.send(b'later', there)
        notices(s, 1), local[:] == pattern(1 << 19, 1)""") == ([(0, SUCCESS)], True)
    assert b.result() == ((b"written", True), b"later")


@pytest.mark.long
@fault
def test_operations_keep_the_order_that_a_program_can_see(lab, a, b, session):
    """A small request would pass a large one."""
    offer(b, a, size=1 << 19)
    lab.links[0].limit_rate(40)
    assert a("""
        half = 1 << 18
        large, small = rds.Buffer(b'L' * half), rds.Buffer(b'small')
        seen, copy, old = rds.Buffer(5), rds.Buffer(half), rds.Buffer(8)
        write, quiet = rds.READWRITE, rds.NOTIFY_ME | rds.SILENT
        for token, cmsg in enumerate([
                rds.rdma_args(cookie, large, flags=write | quiet, token=0),
                rds.rdma_args(cookie, small, offset=half - 5, flags=write | quiet, token=1),
                rds.rdma_args(cookie, seen, offset=half - 5, flags=quiet, token=2),
                rds.rdma_args(cookie, copy, flags=rds.FENCE | quiet, token=3),
                rds.rdma_args(cookie, [copy.piece(half - 8)], offset=half, flags=write | quiet,
                              token=4),
                rds.rdma_args(cookie, [large.piece(8)], offset=half + 8, flags=write | quiet,
                              token=5),
                rds.fetch_add(cookie, old, 0, offset=2 * half - 8, flags=quiet, token=6)]):
            s.send(b'', there, cmsg)
        notices(s, 7), seen[:], old[:]""") == (
            [(token, SUCCESS) for token in range(7)], b"small", b"L" * 8)
    assert b("memory[(1 << 18) - 6:(1 << 18) + 9], pending(s)") == (b"LsmallLLLsmallL", [])


@pytest.mark.long
@fault
def test_a_flag_does_not_overtake_the_data_that_was_written_before_it(lab, a, b, session):
    offer(b, a, size=(1 << 18) + 64)
    lab.links[0].limit_rate(10)
    b.start("until(lambda: memory[-1]); memory[:-64].count(b'D')")
    assert a("""
        data, flag = rds.Buffer(b'D' * (1 << 18)), rds.Buffer(b'F' * 64)
        flags = rds.READWRITE | rds.NOTIFY_ME | rds.SILENT
        s.send(b'', there, rds.rdma_args(cookie, data, flags=flags))
        s.send(b'', there, rds.rdma_args(cookie, flag, offset=len(data), flags=flags))
        notices(s, 2)""") == [(0, SUCCESS)] * 2
    assert b.result() == 1 << 18


@fault
def test_atomics_return_the_old_value_and_keep_to_their_masks(a, b, session):
    offer(b, a, size=8192, start=4088)
    assert a("""
        old, results = rds.Buffer(8), []
        for make, operands in [
                (rds.fetch_add, [2**64 - 1]),
                (rds.fetch_add, [0x01_000000ff + 1]),
                (rds.masked_fetch_add, [0x01_00000001, 0x80]),
                (rds.compare_swap, [5, 6]),
                (rds.compare_swap, [0x02_00000000, 0x1234]),
                (rds.masked_compare_swap, [0xff35, 0xabcd, 0x00ff, 0xff00]),
                (rds.masked_compare_swap, [0xff34, 0xabcd, 0x00ff, 0xff00]),
                (rds.fetch_add, [0])]:
            cmsg = make(cookie, old, *operands, offset=8, flags=rds.NOTIFY_ME)
            assert perform(s, there, cmsg) == rds.SUCCESS
            results.append(old.word())
        results""") == [0, 2**64 - 1, 0x01_000000ff, 0x02_00000000, 0x02_00000000, 0x1234, 0x1234,
                        0xab34]
    assert b("memory.word(4088), memory.word(4096), memory.word(4104)") == (0, 0xab34, 0)


@pytest.mark.long
@pytest.mark.parametrize("owner", ["b", "a"], ids=["remote", "local"])
def test_an_atomic_follows_the_write_of_its_datagram_and_fails_with_it(request, a, owner):
    owner = request.getfixturevalue(owner)
    offer(owner, a, size=8)
    a("""
        old, local = rds.Buffer(8), rds.Buffer(8)
        local.set_word(500)
        sender = opened(me)

        def both(data, written):
            sender.send(data, to, rds.fetch_add(cookie, old, 3, flags=rds.NOTIFY_ME, token=1),
                        rds.rdma_args(written, local, flags=rds.READWRITE | rds.NOTIFY_ME, token=2))
            return notices(sender, 2), old.word()
        """, to=owner("s.address"))
    assert a("both(b'first', cookie)") == ([(2, SUCCESS), (1, SUCCESS)], 500)
    assert a("both(b'failed', cookie ^ 1)") == ([(2, REFUSED), (1, CANCELLED)], 500)
    a("sender.send(b'last', to)")
    assert owner("s.receive().data, s.receive().data, memory.word(), pending(s)") == (
        b"first", b"last", 503, [])


@fault
def test_a_cookie_travels_with_a_datagram_as_a_sockets_first_act(a, b):
    cookie = b("""
        memory = rds.Buffer(pattern(20000))
        mapping = rds.rdma_map(memory.piece(100), rds.USE_ONCE)
        s.send(b'mapped', there, mapping)
        kept = s.get_mr(memory)
        s.send(b'kept', there, rds.rdma_dest(kept))
        mapping.cookie""")
    assert cookie >> 32 == 100
    assert a("""
        mapped, kept = s.receive().cookie, s.receive().cookie
        first, second = rds.Buffer(19900), rds.Buffer(20000)
        s.send(b'', there, rds.rdma_args(mapped, first, flags=rds.SILENT))
        s.send(b'said', there, rds.rdma_args(kept, second, flags=rds.SILENT | rds.NOTIFY_ME))
        notices(s, 1)
        mapped, first[:] == pattern(20000)[100:], second[:] == pattern(20000)
        """) == (cookie, True, True)
    assert b("s.receive().data, error_of(s.free_mr, mapping.cookie), s.free_mr(kept)") == (
        b"said", "EINVAL", None)
    wait_unpinned(a, b)


@fault
def test_each_refusal_is_a_remote_error_that_leaves_the_session_up(lab, a, b, near, session):
    cookies = b("""
        memory = rds.Buffer(3 * 4096)
        region = memory.piece(1000, 10000)
        elsewhere, closed, strict = opened('127.0.0.1'), opened(me), opened(me)
        strict.set_option(rds.ENFORCE_WRITE, 1)
        cookies = dict(
            good=s.get_mr(region), freed=s.get_mr(region), once=s.get_mr(region, rds.USE_ONCE),
            closed=closed.get_mr(region), elsewhere=elsewhere.get_mr(region),
            for_us=s.get_mr_for_dest(there, region),
            for_another=s.get_mr_for_dest(('192.0.2.77', 1), region),
            read_only=strict.get_mr(region), writable=strict.get_mr(region, rds.READWRITE))
        s.free_mr(cookies['freed'])
        closed.close()
        cookies""")
    a("""
        local = rds.Buffer(b'x' * 10001)

        def move(cookie, size, offset, flags):
            return perform(s, there, rds.rdma_args(cookie, [local.piece(0, size)], offset=offset,
                                                   flags=flags | rds.NOTIFY_ME), b'went')

        def attempts(cookie, size=9000, offset=0):
            add = rds.fetch_add(cookie, local, 0, offset=offset, flags=rds.NOTIFY_ME)
            return [move(cookie, size, offset, rds.READWRITE), perform(s, there, add, b'went'),
                    move(cookie, size, offset, 0)]
        """, **cookies)
    for arguments in ("freed", "closed", "elsewhere", "for_another", "good ^ 1", "0",
                      "good, 8, 10000", "good, 8, 2**64 - 8", "good, 9000, 2**32",
                      "good & 0xffffffff"):
        assert a(f"attempts({arguments})") == [REFUSED] * 3, arguments
    assert a("attempts(good, 10000, 1), move(good, 10001, 0, rds.READWRITE)") == (
        [REFUSED] * 3, REFUSED)
    assert b("memory[:] == bytes(len(memory)), pending(s)") == (True, [])

    assert a("attempts(read_only), attempts(once)") == (
        [REFUSED, REFUSED, SUCCESS], [SUCCESS, REFUSED, REFUSED])
    assert a("attempts(good, 10000) + attempts(for_us) + attempts(writable)") == [SUCCESS] * 9
    assert near.counter("conn_reset") == 0
    assert [path.reconnects() for path in session.paths()] == [(0, 0)]


@pytest.mark.long
def test_recverr_reports_only_errors(a, b):
    offer(b, a, size=100)
    assert a("""
        local = rds.Buffer(100)
        s.send(b'', there, rds.rdma_args(cookie ^ 1, local, token=1))
        s.set_option(rds.RECVERR, 1)
        s.send(b'', there, rds.rdma_args(cookie, local, token=2))
        s.send(b'', there, rds.rdma_args(cookie ^ 1, local, token=3))
        s.receive().statuses""") == [(3, REFUSED)]


@pytest.mark.long
def test_notifications_that_are_never_read_are_bounded(a):
    assert a("""
        memory, old = rds.Buffer(8), rds.Buffer(8)
        cookie = s.get_mr(memory)
        add = rds.fetch_add(cookie, old, 1, flags=rds.NOTIFY_ME | rds.SILENT)
        error_of(s.send_many, 66000, s.address, add), memory.word()""") == ("ENOSPC", 65536)
    assert a("""
        s.send(b'', s.address, rds.fetch_add(cookie, old, 1, flags=rds.SILENT))
        read = len(s.receive().statuses)
        error_of(s.send_many, 100, s.address, add), memory.word() - read, pinned_pages(s)
        """) == ("ENOSPC", 65537, 1)


@pytest.mark.long
def test_a_user_who_keeps_guessing_cookies_is_slowed_down_and_root_is_not(near):
    """A refusal costs at least 10 ms, after a credit of 10 s. Nothing else here sleeps."""
    def guesser(uid):
        program = near.program(uid=uid)
        program("""
            from resource import RUSAGE_SELF, getrusage
            become(uid)
            s, old = opened(me), rds.Buffer(8)

            def is_slowed_down(guesses):
                before = getrusage(RUSAGE_SELF).ru_nvcsw
                s.send_many(guesses, s.address, rds.fetch_add(1, old, 1))
                return getrusage(RUSAGE_SELF).ru_nvcsw - before >= 10
            """)
        return program

    assert not guesser(0)("is_slowed_down(2000)")
    allowed = guesser(NOBODY)("""
        guesses = 0
        while guesses < 5000 and not is_slowed_down(50):
            guesses += 50
        guesses""")
    assert 800 <= allowed < 5000
    assert near.counter("rdma_refused") == 2000 + allowed + 50
    assert not guesser(NOBODY - 1)("is_slowed_down(200)")


@fault
def test_local_operations_need_no_session(a, near):
    assert a("""
        memory, local, old = rds.Buffer(70000), rds.Buffer(pattern(70000)), rds.Buffer(8)
        cookie, once = s.get_mr(memory.piece(8)), s.get_mr(memory, rds.USE_ONCE)
        quiet = rds.NOTIFY_ME | rds.SILENT
        statuses = [perform(s, s.address, cmsg) for cmsg in (
            rds.rdma_args(cookie, [local.piece(0, 11), local.piece(11, 60000)],
                          flags=rds.READWRITE | quiet),
            rds.fetch_add(cookie, old, 0, flags=quiet),
            rds.rdma_args(once, local, flags=quiet), rds.rdma_args(once, local, flags=quiet))]
        statuses, old[:] == pattern(8), local[:] == bytes(8) + pattern(60011) + bytes(9981)
        """) == ([SUCCESS, SUCCESS, SUCCESS, REFUSED], True, True)
    assert near.service.peers() == []


def test_pinned_memory_counts_against_the_memlock_limit(a, b, near, far):
    connect(near, far)
    offer(b, a, size=1 << 20)
    near.peer.session.paths()[0].disconnect()
    assert a("""
        import resource
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (1 << 20, 1 << 20))
        become(uid)
        half = rds.Buffer(1 << 19)
        region = s.get_mr(half)
        s.send(b'', there, rds.rdma_args(cookie, half))
        (pinned_kib(), error_of(s.get_mr, half.piece(0, 1)),
         error_of(s.send, b'', there, rds.rdma_args(cookie, [half.piece(0, 1)])))
        """, uid=NOBODY) == (512, "ENOMEM", "ENOMEM")
    assert a("s.free_mr(region); pinned_kib()") == 0
    assert a("s.get_mr(half); s.close(); pinned_kib()") == 0


@pytest.mark.long
def test_the_memlock_limit_is_shared_by_a_users_processes(a):
    """Otherwise each child could leave that much more pinned in a socket that it inherits."""
    assert a("""
        import resource
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (1 << 20, 1 << 20))
        become(uid)
        half = rds.Buffer(1 << 19)

        def child_can_pin():
            if not (child := os.fork()):
                os._exit({None: 0, 'ENOMEM': 1}.get(error_of(s.get_mr, half), 2))
            return {0: True, 1: False}[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]

        [child_can_pin() for _ in range(3)], error_of(s.get_mr, half.piece(0, 1))
        """, uid=NOBODY) == ([True, True, False], "ENOMEM")
    assert a("s.close(); s = opened(me); error_of(s.get_mr, rds.Buffer(1 << 20))") is None
