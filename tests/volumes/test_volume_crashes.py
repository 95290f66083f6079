# SPDX-License-Identifier: GPL-2.0
"""Each volume command is killed before and after each of LVM's, and must then be finished."""

import itertools

import pytest

from lab import lvm
from lab.lvm import GROUP, POOL
from support import blockio
from support.blockio import MIB

pytestmark = [pytest.mark.long, pytest.mark.runs_on("6.12-rxe")]

KILLER = """#!/bin/bash
point() { echo -n . >>/tmp/points; [[ $(stat -c %s /tmp/points) != $1 ]] || kill -9 $PPID $$; }
point $KILL_AT
/sbin/lvm "$@" || exit
point $KILL_AT
"""
OLD, NEW = b"old".ljust(512), b"new".ljust(512)
# The command, what undoes it, and then each volume's size and first sector.
USUAL = {"vm": (16, NEW), "snap": (16, OLD)}
COMMANDS = {
    "create": (f"create new --pool {POOL} --size 8M --allow any", "remove new",
               {**USUAL, "new": (8, bytes(512))}),
    "snapshot": ("snapshot vm new", "remove new", {**USUAL, "new": (16, NEW)}),
    "clone": ("clone snap new", "remove new", {**USUAL, "new": (16, OLD)}),
    "grow": ("grow vm --size 32M", "rollback vm snap", {**USUAL, "vm": (32, NEW)}),
    "rollback": ("rollback vm snap", "list", {**USUAL, "vm": (16, OLD)}),
    "remove": ("remove vm", "clone snap vm", {"snap": (16, OLD)}),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_finishes_it(lab, ctl, create, name):
    command, undo, expected = COMMANDS[name]
    guest = lab.server
    guest.run("mkdir -p /tmp/killer")
    guest.write("/tmp/killer/lvm", KILLER)
    create("vm")
    blockio.write(guest, f"/dev/{GROUP}/vm", 0, OLD)
    ctl("volume snapshot vm snap")

    for point in itertools.count(1):
        blockio.write(guest, f"/dev/{GROUP}/vm", 0, NEW)
        killed = guest.attempt(f"""
            chmod +x /tmp/killer/lvm; : >/tmp/points
            KILL_AT={point} PATH=/tmp/killer:$PATH ibtrsctl volume {command}""").status
        # At every other point the power fails too, and a boot comes before the repeat.
        if point % 4 >= 2:
            guest.run(f"rmmod ibnbd_server; vgchange -an {GROUP}; ibtrsctl volume start")
        ctl.text(f"volume {command}")

        exports = {each["name"]: each for each in ctl("export list")["exports"]}
        assert {name: (each["size_bytes"] // MIB, blockio.read(guest, each["device"], 0, 512))
                for name, each in exports.items()} == expected, point
        assert lvm.logical_volumes(guest) == sorted(expected)
        assert sorted(guest.listdir("/etc/ibtrs/volumes")) == [f"{name}.json"
                                                               for name in sorted(expected)]
        if not killed:
            break
        ctl(f"volume {undo}")
    assert point > 2
