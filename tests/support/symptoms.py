# SPDX-License-Identifier: GPL-2.0
"""The rule for faults: each end names the cause wherever an operator may look."""

import re

import pytest

from lab import wait_until

from .events import Uevents
from .ibtrsctl import Ibtrsctl, checked


def complaints(guest):
    """What the doctor finds wrong, each with its next step."""
    report = checked(guest.attempt("ibtrsctl doctor --json").stdout)
    wrong = [finding for finding in report["findings"] if finding["severity"] != "ok"]
    assert all(finding["next_step"] for finding in wrong)
    return [finding["message"] for finding in wrong]


def log_lines(guest, pattern):
    return [line for line in guest.kernel_log().splitlines() if re.search(pattern, line)]


class Symptoms:
    """For a lab of one guest, which is both ends."""

    def __init__(self, guest):
        self.guest = guest
        self.uevents = Uevents(guest)

    def of_disks(self, cause, words, *, export=None, disk=None):
        both = (export, "export", "ibnbd_server"), (disk, "device", "ibnbd_client")
        ends = [end for end in both if end[0]]
        for folder, _, module in ends:
            wait_until(lambda: folder.read("cause") == cause, f"{folder.name} to be {cause}")
            assert words in folder.read("state")
            assert words in self.uevents.expect(SUBSYSTEM=module, IBNBD_CAUSE=cause)["IBNBD_REASON"]
            subject = "export " if folder is export else ""
            assert len(log_lines(self.guest, f"{module}: {subject}{folder.name}: .*{words}")) == 1
        status, found, metrics = self.reports()
        assert status.count(words) >= len(ends), status
        for folder, kind, _ in ends:
            assert [line for line in found if line.startswith(f"{kind} {folder.name}")
                    and words in line], found
            assert re.search(f'\nibnbd_{kind}_fault{{cause="{cause}".*"{folder.name}".* 1', metrics)

    def of_path(self, cause, words, session, link):
        """The server cannot see these faults, and has them from the client."""
        name = session.path(link).name
        served = f"/sys/kernel/ibtrs_server/{session.name}@*/path_fault"
        wait_until(lambda: words in self.guest.run(f"cat {served}"), "the server to be told")
        assert log_lines(self.guest, f"ibtrs_client: .*{name}.*{words}")
        wait_until(lambda: log_lines(self.guest, f"ibtrs_server: .*{name}.*{words}"),
                   "the server's log, which is a second behind")
        for module in ("ibtrs_client", "ibtrs_server"):
            self.uevents.expect(SUBSYSTEM=module, IBTRS_REASON=Containing(words))
        status, found, metrics = self.reports()
        assert status.count(words) >= 2, status
        assert len([line for line in found if name in line and words in line]) >= 2, found
        assert re.search(f'\nibtrs_path_fault{{cause="{cause}".*"{name}".* 1', metrics)
        assert re.search(f'\nibtrs_session_path_fault{{cause="{cause}".* 1', metrics)

    def reports(self):
        ctl = Ibtrsctl(self.guest)
        return ctl.text("status"), complaints(self.guest), ctl.text("metrics")


class Containing(str):
    def __eq__(self, text):
        return text is not None and str(self) in text


@pytest.fixture
def symptoms(userspace, lab):
    return Symptoms(lab.client)
