# SPDX-License-Identifier: GPL-2.0
"""A mirror beside md over NVMe-oF: its IOPS, its stall, and what a copy leaves to its users."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from lab import Lab, disks, ibnbd, packages, wait_until
from lab.host import progress

from .contenders import DISK_MIB, PRODUCT, Nvme
from .failover import HOUR_MS, LOADS, PATIENCE_S
from .plan import Plan
from .results import Table
from .rig import Route, routes_over
from .throughput import COUNTED_MS
from .workloads import ROWS

PEER = "nvme"
UNMIRRORED = "ibtrs-unmirrored"
HEAD_SECTORS = 2048
# The bitmap is then as a mirror has it that has been busy for a while.
STEADY = {"size": "32m", "ramp_time": "50ms"}


def _backing(lab: Lab) -> str:
    """It keeps only its first MiB, where both kinds of array have what they must read back."""
    head, rest = disks.ram_disk(lab.server, 1), disks.null_blk(lab.server, DISK_MIB)
    table = f"0 {HEAD_SECTORS} linear {head} 0\n{HEAD_SECTORS} {DISK_MIB << 11} linear {rest} 0"
    return disks.device_mapper(lab.server, table).device


def _map(lab: Lab, name: str, path: str) -> ibnbd.Disk:
    lab.server.run(f"modprobe -a ibnbd_server ibnbd_client; : >/tmp/{name}")
    ibnbd.Server(lab.server).export(name, _backing(lab), wwid=name, record=f"/tmp/{name}", blank=1,
                                    tcp=1)
    return ibnbd.Client(lab.client).map(name, [path], session=name)


@contextmanager
def _unmirrored(lab: Lab, routes: list[Route]) -> Iterator[str]:
    yield _map(lab, "left", routes[0].path).device
    lab.reset()


@contextmanager
def _mirror(lab: Lab, routes: list[Route]) -> Iterator[str]:
    for name, path in (("left", routes[0].path), ("right", routes[-1].path),
                       ("third", "tcp:127.0.0.1")):
        _map(lab, name, path)
    # Time leaps while a file is read from the host, and the command would stop waiting.
    lab.client.run("modprobe raid1; p=$(command -v ibtrsctl); "
                   "cat $p $(ldd $p | grep -o '/[^ ]*') >/dev/null")
    lab.client.start("exec ibtrsctl mirror serve")
    yield lab.client.run("ibtrsctl mirror create db --leg left/left --leg right/right "
                         "--witness third/third")
    lab.reset()


class _NvmeLeg(Nvme):
    # Or a lost leg would hold its I/O for ten minutes.
    connect_options = ",fast_io_fail_tmo=0"

    def __init__(self, lab: Lab, number: int) -> None:
        super().__init__(lab)
        self.NQN += str(number)
        self.SUBSYSTEM += str(number)
        self.PORT += number
        self.first_port = number + 1


@contextmanager
def _md_over_nvme(lab: Lab, routes: list[Route]) -> Iterator[str]:
    legs, devices = [_NvmeLeg(lab, number) for number in range(2)], []
    for leg, route in zip(legs, (routes[0], routes[-1])):
        backing = _backing(lab)
        leg.serve(backing, [route])
        devices.append(leg.attach(backing, [route]))
    root = packages.BOOKWORM.root("mdadm", ["mdadm"])
    lab.client.run(f"modprobe raid1; MDADM_NO_UDEV=1 /run/host{root}/sbin/mdadm --create /dev/md0 "
                   "--run --level 1 --raid-devices 2 --bitmap internal --data-offset 1M "
                   f"--assume-clean --failfast {' '.join(devices)}")
    yield "/dev/md0"
    disks.stop_arrays(lab.client)
    for leg in legs:
        leg.detach()
    lab.reset()


ARRAYS = {PRODUCT: _mirror, PEER: _md_over_nvme}


def throughput(plan: Plan) -> Table:
    table = Table("Counted IOPS of a mirror with two legs")
    with plan.lab("loopback", count=True) as lab:
        for name, make in (*ARRAYS.items(), (UNMIRRORED, _unmirrored)):
            with make(lab, routes_over(lab.links)) as device:
                for row, workload in plan.workloads.items():
                    for _ in range(plan.repeats):
                        table.add(row, name,
                                  workload.run(lab.client, device, COUNTED_MS, **STEADY).iops)
                    progress(f"{name} {row}: {table.samples[row][name]}")
    return table


def _wait_degraded(lab: Lab, degraded: bool) -> str:
    array, = (f"/sys/block/{name}" for name in lab.client.listdir("/sys/block")
              if name.startswith("md"))
    wait_until(lambda: lab.client.read(f"{array}/md/degraded") == str(int(degraded)),
               "md to change", timeout=PATIENCE_S, interval=0.2)
    return array


def _wait_for_io(lab: Lab, array: str) -> None:
    def requests() -> int:
        counts = lab.client.read(f"{array}/stat").split()
        return int(counts[0]) + int(counts[4])

    goal = requests() + 200
    wait_until(lambda: requests() > goal, "I/O to flow", timeout=PATIENCE_S, interval=0.2)


def stall(plan: Plan) -> Table:
    table = Table("Counted milliseconds of stall when a leg's server goes silent",
                  higher_is_better=False)
    with plan.lab("single", count=True) as lab:
        for name, make in ARRAYS.items():
            for row in ("4k-write-1", "128k-write-1"):
                for _ in range(plan.repeats):
                    with make(lab, routes_over(lab.links)) as device:
                        load = LOADS[row].start(lab.client, device, HOUR_MS, size="32m")
                        _wait_for_io(lab, _wait_degraded(lab, False))
                        lab.links[0].silence()
                        _wait_for_io(lab, _wait_degraded(lab, True))
                        table.add(row, name, 1000 * load.stop().longest_s)
                        lab.links[0].heal()
                progress(f"{name} {row}: {table.samples[row][name]}")
    return table


def _rates(lab: Lab, array: str) -> tuple[float, float]:
    """Over two seconds: the users' requests a second, and the MiB a second that md copies."""
    output = lab.client.run(f"""
        show() {{ read -r r _ _ _ w _ <{array}/stat; read -r now _ </proc/uptime
                  echo $now $((r + w)); }}
        sleep 1; show; sleep 2; show; cat {array}/md/sync_speed""", timeout=PATIENCE_S).split()
    start, before, end, after = map(float, output[:4])
    return (after - before) / (end - start), 0 if output[4] == "none" else int(output[4]) / 1024


def _is_copying(lab: Lab) -> bool:
    status = json.loads(lab.client.read("/run/ibtrs/mirrors/db.journal"))["status"]
    return bool(status["activity"] == "copying")


def copying(plan: Plan) -> Table:
    table = Table("What a mirror's users keep while a leg is copied to, in counted time")
    with plan.lab("single", count=True) as lab:
        for row in ("4k-read-32", "4k-write-32", "128k-read-8", "128k-write-8"):
            with _mirror(lab, routes_over(lab.links)) as device:
                load = ROWS[row].start(lab.client, device, HOUR_MS, size="32m")
                array = _wait_degraded(lab, False)
                _wait_for_io(lab, array)
                whole, _ = _rates(lab, array)
                lab.links[1].silence()
                _wait_degraded(lab, True)
                lab.client.run(f"echo 0-{DISK_MIB - 1} >{array}/md/bitmap_set_bits")
                lab.links[1].heal()
                wait_until(lambda: _is_copying(lab), "the copy", timeout=PATIENCE_S, interval=0.2)
                left, copied = _rates(lab, array)
                load.stop()
                table.add(row, "% of their rate", 100 * left / whole)
                table.add(row, "MiB/s copied", copied)
            progress(f"{row}: {table.samples[row]}")
    return table
