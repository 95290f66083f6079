# SPDX-License-Identifier: GPL-2.0
"""Commands and progress messages on the host."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .errors import BuildFailed

REPOSITORY = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def progress(message: str) -> None:
    print(f"[lab] {message}", file=sys.stderr, flush=True)


def environment() -> dict[str, str]:
    """Debian's own tools, and nothing inherited from an outer make."""
    inherited = {name: value for name, value in os.environ.items()
                 if not name.startswith(("MAKE", "MFLAGS"))}
    return inherited | {"PATH": SYSTEM_PATH, "LC_ALL": "C"}


def run(*command: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    """Return all that a command printed, or raise BuildFailed with it."""
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=environment(), input=stdin, errors="replace",
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise BuildFailed(f"{shlex.join(words)} failed:\n{done.stdout}")
    return done.stdout


def make(folder: Path, *arguments: str, within: Sequence[str | Path] = ()) -> str:
    jobs = len(os.sched_getaffinity(0))
    return run(*within, "make", "-s", f"-j{jobs}", "-C", folder, *arguments)
