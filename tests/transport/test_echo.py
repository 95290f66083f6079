# SPDX-License-Identifier: GPL-2.0
"""The transport's API, through its worked example."""

import signal

import pytest

from lab import wait_until
from lab.sysfs import Folder
from support.configs import everywhere, fault
from support.paths import busiest_link, disconnect_all, reconnect_all
from support.refusals import errno_of
from support.traffic import ECHO, echoes, open_echo


@everywhere
def test_requests_and_messages_of_every_size_come_back_intact(lab):
    session = open_echo(lab, lab.links)
    for size in (1, 511, 512, 4096, 4097, 65536, int(session.read("max_io_size"))):
        lab.client.write(f"{ECHO}/requests", f"2 {size}")
    for count, size in ((500, 8), (20, 9), (50, 4096)):
        lab.client.write(f"{ECHO}/messages", f"{count} {size}")


def test_what_is_too_large_is_refused(lab):
    most = int(open_echo(lab, lab.links[:1]).read("max_io_size"))
    sample = Folder(lab.client, ECHO)
    assert errno_of(sample, "requests", f"1 {most + 1}") == "EMSGSIZE"
    assert errno_of(sample, "messages", "1 4097") == "EMSGSIZE"
    assert errno_of(sample, "messages", "many") == "EINVAL"
    sample.write("messages", "1 4096")


@fault
@pytest.mark.long
def test_messages_arrive_once_and_in_order_when_their_link_goes_silent(lab):
    session = open_echo(lab, lab.links)
    streams = [echoes(lab.client, "messages", 100, 64), echoes(lab.client, "requests", 4, 20000)]
    for _ in range(2):
        link = busiest_link(session, lab.links, lambda path: path.numbers("stats/user_ib_msgs")[2])
        link.server.silence()  # what was delivered goes unacknowledged, and is sent again
        session.path(link).wait_disconnected()
        for stream in streams:
            stream.advance()
        link.heal()
        session.wait_connected()
    for stream in streams:
        stream.finish()


@fault
def test_messages_wait_out_the_loss_of_every_path(lab):
    session = open_echo(lab, lab.links)
    messages = echoes(lab.client, "messages", 100, 1000)
    for _ in range(3):
        disconnect_all(session)
        reconnect_all(session)
        messages.advance()
    messages.finish()


def test_a_caller_that_waits_for_a_path_can_be_interrupted(lab):
    disconnect_all(open_echo(lab, lab.links))
    for file in ("requests", "messages"):
        job = lab.client.start(f"echo $$; echo 1 512 >{ECHO}/{file}")
        pid = int(wait_until(lambda: job.stdout))
        wait_until(lambda: "ibtrs" in lab.client.read(f"/proc/{pid}/stack"), "the write to block")
        job.signal(signal.SIGTERM)
        assert job.wait(check=False).status == -signal.SIGTERM
