# SPDX-License-Identifier: GPL-2.0
"""The folder of downloads and builds, which several lab processes may share."""

import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .host import progress

ROOT = Path(os.environ.get("IBTRS_CACHE")
            or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ibtrs")).resolve()


def digest(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


@contextmanager
def locked(name: str) -> Iterator[None]:
    (ROOT / "steps").mkdir(parents=True, exist_ok=True)
    with open(ROOT / "steps" / f"{name}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(f"waiting for another process to finish {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def step(name: str, inputs: object, result: Path, doing: str,
         action: Callable[[], object]) -> Path:
    """Make `result` by calling `action`, unless it was already made from the same inputs."""
    stamp = ROOT / "steps" / f"{name}.done"
    with locked(name):
        if not (result.exists() and stamp.exists() and stamp.read_text() == digest(inputs)):
            progress(doing)
            stamp.unlink(missing_ok=True)
            result.parent.mkdir(parents=True, exist_ok=True)
            started = time.monotonic()
            action()
            stamp.write_text(digest(inputs))
            if (seconds := time.monotonic() - started) >= 10:
                progress(f"that took {seconds:.0f} s")
    return result


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for one run. It is locked while in use, so a killed run's can be swept up."""
    runs = ROOT / "runs"
    with locked("runs"):
        runs.mkdir(exist_ok=True)
        for old in runs.iterdir():
            _remove_if_abandoned(old)
        folder = Path(tempfile.mkdtemp(dir=runs))
        holder = os.open(folder, os.O_RDONLY)
        fcntl.flock(holder, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(holder)


def _remove_if_abandoned(folder: Path) -> None:
    try:
        holder = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return
    try:
        fcntl.flock(holder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        pass
    else:
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        os.close(holder)
