# SPDX-License-Identifier: GPL-2.0
"""The rule for refused writes: a fitting errno, one line in the log, and nothing changed."""

import errno
import re
from contextlib import contextmanager

ANY_MODULE = r"\bib(trs|nbd)"
SNAPSHOT = """
    shopt -s nullglob
    roots=(/sys/kernel/ib{trs,nbd}_* /sys/block/ibnbd*/ibnbd)
    find "${roots[@]}"
    grep -rs '' "${roots[@]}" --exclude-dir=stats --exclude={rtt_us,connections} || true"""


def errno_of(folder, file, value):
    """The name of the write's errno, or None if it is accepted."""
    try:
        folder.write(file, value)
    except OSError as error:
        return "EOPNOTSUPP" if error.errno == errno.EOPNOTSUPP else errno.errorcode[error.errno]
    return None


def assert_refused(folder, file, value, expected, speaker=ANY_MODULE):
    """Returns the line. Where the layers below may log too, `speaker` names whose must."""
    before = len(folder.guest.kernel_log())
    outcome = errno_of(folder, file, value)
    assert outcome == expected, f"writing {value!r:.200} to {file}"
    lines = [line for line in folder.guest.kernel_log()[before:].splitlines()
             if re.search(speaker, line)]
    assert len(lines) == 1, f"writing {value!r:.200} to {file}"
    return lines[0]


def assert_all_refused(folder, file, cases):
    """The cases are lists of values, by the name of their errno."""
    with nothing_changes(folder.guest):
        for expected, values in cases.items():
            for value in values:
                assert_refused(folder, file, value, expected)


@contextmanager
def nothing_changes(guest):
    before = sorted(guest.run(SNAPSHOT).splitlines())
    yield
    assert sorted(guest.run(SNAPSHOT).splitlines()) == before
