# SPDX-License-Identifier: GPL-2.0
"""The example of remote memory in Documentation/rds.md."""

from lab import host, wait_until
from support.configs import both_drivers
from support.ibtrsctl import BUILD
from support.regions import wait_no_page_pinned

PROGRAM = BUILD / "examples/ibtrs-rds-counter"
MANUAL = host.REPOSITORY / "Documentation/rds.md"


@both_drivers
def test_the_example_writes_adds_and_reads_as_the_manual_shows(near, far):
    user = near.guest.start(f"exec {PROGRAM} use {near.address} {far.address}")
    wait_until(lambda: user.stdout or not user.running, "its socket to be bound",
               timeout=near.guest.timeout)
    offered = far.guest.start(f"exec {PROGRAM} offer {far.address} {near.address}").wait().stdout
    used = user.wait().stdout

    assert used == "waiting for a cookie\nadded 2 to 40\nread back 42\n"
    assert offered == 'the region holds "hello" and 42\n'
    assert used in MANUAL.read_text() and offered in MANUAL.read_text()
    assert (near.peer.role, far.peer.role) == ("server", "client")
    for end in (near, far):
        wait_no_page_pinned(end.guest)
