# SPDX-License-Identifier: GPL-2.0
"""An interactive shell in each guest, on the user's terminal."""

import os
import select
import shutil
import sys
import termios
import tty

from .errors import LabError
from .testbed import Lab

SWITCH_KEY = b"\x1d"


def interact(lab: Lab) -> None:
    if not sys.stdin.isatty():
        raise LabError("the shell needs a terminal; `scripts/lab-run` runs a script without one")
    for link in lab.links:
        print(f"link {link.index}: path={link.path} or path={link.path6}")
    print("Try `modprobe ibnbd_server`. Leaving the shell ends the lab.")
    if lab.client is not lab.server:
        print("Ctrl-] switches between client and server.")
    saved = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin)
    try:
        _relay(lab)
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved)
    lab.check_kernels()


def _relay(lab: Lab) -> None:
    columns, rows = shutil.get_terminal_size()
    shells = [guest.start(f"""
        exec <>/dev/hvc0 >&0 2>&0
        stty sane rows {rows} columns {columns}
        TERM=xterm PS1='{guest.name}:\\w# ' setsid --wait --ctty bash --norc -i""")
              for guest in lab.guests]
    terminals = [guest.qemu.terminal for guest in reversed(lab.guests)]
    while all(shell.running for shell in shells):
        ready = select.select([sys.stdin, terminals[0]], [], [], 0.2)[0]
        if terminals[0] in ready:
            os.write(sys.stdout.fileno(), terminals[0].recv(65536))
        if sys.stdin in ready:
            if not (keys := os.read(sys.stdin.fileno(), 4096)):
                return
            if keys == SWITCH_KEY:
                terminals.reverse()
                keys = b"\n"
            terminals[0].sendall(keys)
