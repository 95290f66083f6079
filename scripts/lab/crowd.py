# SPDX-License-Identifier: GPL-2.0
"""Hundreds of sessions and devices on one server. Each step is one program, and times itself.

Device k is export `k // sessions` on session `k % sessions`, so the sessions share a few disks.
"""

from . import disks, ibnbd, ibtrs
from .testbed import Lab

BLOCK_KIB = 128
STEP_LIMIT_S = 900


def serve(lab: Lab, sessions: int, devices: int) -> None:
    server = ibnbd.Server(lab.server)
    server.load()
    ibnbd.Client(lab.client).load()
    for number in range(-(-devices // sessions)):
        disk = disks.ram_disk(lab.server, -(-sessions * BLOCK_KIB // 1024))
        server.export(f"disk{number}", disk, shared=True)


def map_all(lab: Lab, sessions: int, devices: int) -> float:
    return _timed(lab, f"""
        for k in range({devices}):
            path = "path={lab.links[0].path}" if k < {sessions} else ""
            write("{ibnbd.CLIENT_ROOT}/map_device",
                  f"session=crowd{{k % {sessions}}} {{path}} export=disk{{k // {sessions}}}")""")


def map_resting(lab: Lab, sessions: int) -> None:
    """A path on every link, and rare heartbeats, since an emulator could not carry so many."""
    paths = " ".join(f"path={link.path}" for link in lab.links)
    _timed(lab, f"""
        import glob
        for k in range({sessions}):
            write("{ibnbd.CLIENT_ROOT}/map_device", f"session=crowd{{k}} {paths} export=disk0")
            write(f"{ibtrs.CLIENT_ROOT}/crowd{{k}}/path_timeout_ms", "600000")
            write(f"{ibtrs.CLIENT_ROOT}/crowd{{k}}/heartbeat_ms", "60000")
        for state in glob.glob("{ibtrs.CLIENT_ROOT}/*/paths/*/state"):
            while open(state).read() != "connected\\n":
                time.sleep(0.1)""")


def use_all(lab: Lab, devices: int) -> float:
    """Each device writes its number into its session's block, and then all read theirs back."""
    return _timed(lab, f"""
        import mmap
        size = {BLOCK_KIB} * 1024
        buffer = mmap.mmap(-1, size)
        for move in (os.pwritev, os.preadv):
            for k in range({devices}):
                with open(f"/sys/block/ibnbd{{k}}/ibnbd/session") as file:
                    block = int(file.read().removeprefix("crowd"))
                content = k.to_bytes(4, "little") * (size // 4)
                buffer[:] = content if move is os.pwritev else bytes(size)
                device = os.open(f"/dev/ibnbd{{k}}", os.O_RDWR | os.O_DIRECT)
                assert move(device, [buffer], block * size) == size and buffer[:] == content, k
                os.close(device)""")


def unmap_all(lab: Lab, devices: int) -> float:
    return _timed(lab, f"""
        for k in range({devices}):
            write(f"/sys/block/ibnbd{{k}}/ibnbd/unmap", "1")""")


def _timed(lab: Lab, code: str) -> float:
    return float(lab.client.start_python(f"""
        import os, time

        def write(path, text):
            with open(path, "wb", buffering=0) as file:
                file.write(text.encode())

        started = time.monotonic()
        {code}
        print(time.monotonic() - started)""").wait(timeout=STEP_LIMIT_S).stdout)
