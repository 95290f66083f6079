# SPDX-License-Identifier: GPL-2.0
"""RDS between peers that know each other's keys."""

from contextlib import suppress

import pytest
from dissononce.dh.x25519.private import PrivateKey
from dissononce.dh.x25519.x25519 import X25519DH

from lab import ibtrs, keys, wait_until
from support.configs import fault
from support.paths import transport_totals
from support.regions import SUCCESS, offer
from support.sockets import Exchange, connect
from support.symptoms import log_lines

STRANGER = X25519DH().generate_keypair().public.data.hex()


@pytest.fixture(autouse=True)
def keyed(lab, near):
    near.service.parameters.write("keys", f"192.0.2.0/24={keys.key_of(near.guest)}")


@fault
@pytest.mark.long
def test_remote_memory_is_encrypted_and_never_exposed(a, b, session):
    assert session.read("protect") == "encrypt"
    offer(b, a, size=1 << 20)
    for size in (7, 8193, 131073, 1 << 20):
        assert a("""
            local = rds.Buffer(pattern(size, 1))
            def move(flags):
                return perform(s, there, rds.rdma_args(cookie, [local.piece(0, size)],
                                                       flags=flags | rds.NOTIFY_ME))
            written = move(rds.READWRITE)
            local[:] = bytes(size)
            written, move(0), local[:] == pattern(size, 1)""",
                 size=size) == (SUCCESS, SUCCESS, True)
        assert b("memory[:size] == pattern(size, 1)", size=size)
    totals = transport_totals(session)
    assert totals["small_mr_used"] == totals["large_mr_used"] == 0


@fault
def test_datagrams_stop_with_a_revoked_key_and_go_on_when_it_is_back(lab, hosts, near, seed):
    assert connect(*hosts).read("protect") == "encrypt"
    exchange, listed = Exchange(hosts, seed), near.service.parameters.read("keys")
    near.service.parameters.write("keys", f"192.0.2.0/24={STRANGER}")
    wait_until(lambda: not any(host.peer.connected for host in hosts), "the session to end")
    wait_until(lambda: log_lines(lab.client, "another key"), "the cause")
    near.service.parameters.write("keys", listed)
    exchange.advance_past_backlog(hosts)
    exchange.finish()


@pytest.mark.long
def test_a_listed_address_without_its_key_is_refused(lab, near, far):
    near.service.parameters.write("keys", f"{near.address}={keys.key_of(near.guest)}")
    near.program()("opened(me).send(b'x', (other, 4000))")
    wait_until(lambda: log_lines(lab.server, "RDS has a key for its address"), "the refusal")
    assert not far.peer.connected


@pytest.mark.long
def test_a_session_follows_its_peers_new_key(lab, hosts, near, seed, rng):
    old, session = keys.key_of(near.guest), connect(*hosts)
    exchange, private = Exchange(hosts, seed), rng.randbytes(32)
    new = X25519DH().generate_keypair(PrivateKey(private)).public.data.hex()
    near.service.parameters.write("keys", f"192.0.2.0/24={new},192.0.2.0/24={old}")
    keys.Core(near.guest).load_keys(private)
    with suppress(OSError):  # the session may be gone before the write has returned
        session.write("reconnect", 1)
    exchange.advance_past_backlog(hosts)
    exchange.finish()
    assert [each.read("server_key") for each in ibtrs.client_sessions(near.guest)] == [new]
