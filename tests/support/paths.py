# SPDX-License-Identifier: GPL-2.0
"""Questions about a session's paths, and ways to steer I/O onto one."""

import errno
from collections import Counter

from lab import wait_until

# Everything early happens at a fixed share of this, so no test depends on the guest's speed.
LONG_TIMEOUT_MS = 40_000


def busiest_link(session, links, count=lambda path: path.rdma().requests):
    """The link that is carrying the most right now. Cutting an idle one would prove nothing."""
    paths = {link: session.path(link) for link in links}
    before = {link: count(path) for link, path in paths.items()}

    def busiest():
        carried = {link: count(path) - before[link] for link, path in paths.items()}
        return max(carried, key=carried.get) if max(carried.values()) >= 8 else None

    return wait_until(busiest, "a link to carry traffic")


def open_connections(end):
    if end.guest.uses_tcp:
        return len(end.guest.run(f"ss -Htn state established src {end.ipv4}").splitlines())
    return end.guest.run(f"rdma resource show qp link {end.rdma_device}").count(" RC ")


def wait_used(path, check=lambda: None):
    """`check` may raise, for I/O that has stopped."""
    goal = path.rdma().requests + 8
    wait_until(lambda: check() or path.rdma().requests >= goal, f"I/O on {path.name}")


def allow_for_slowness(lab, session):
    """Under load and emulation, the debug kernel can take seconds to answer a heartbeat."""
    if lab.config.debug:
        session.write("path_timeout_ms", 10000)


def disconnect_all(session):
    for path in session.paths():
        path.disconnect()


def reconnect_all(session):
    for path in session.paths():
        path.reconnect()


def put_off_repeats(session):
    """rxe breaks a connection when it repeats a registration, so it is made to wait for 4 s."""
    session.write("path_timeout_ms", LONG_TIMEOUT_MS)
    reconnect_all(session)
    session.wait_connected()


def reconnects(session):
    return {path.name: (path.connected, path.reconnects()) for path in session.paths()}


def transport_totals(session):
    totals = Counter()
    for path in session.paths():
        totals.update(path.transport())
    return totals


def live_paths(server):
    """How many paths the server holds to be connected. Any of them may vanish meanwhile."""
    count = 0
    for session in server.sessions():
        for path in session.paths():
            try:
                count += path.connected
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENODEV):
                    raise
    return count


def wait_live_paths(server, count):
    wait_until(lambda: live_paths(server) == count, f"the server to have {count} live paths")
