# SPDX-License-Identifier: GPL-2.0
"""Runs fio in a guest and reads its report."""

import json
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .machine import Machine

DEFAULTS = {"ioengine": "libaio", "direct": 1}
VERIFY = {"verify": "crc32c", "verify_fatal": 1, "verify_state_save": 0}


@dataclass(frozen=True)
class Report:
    error: int  # an errno; EILSEQ for wrong data
    reads: int
    writes: int
    iops: float
    longest_s: float
    p99_s: float  # of the slower direction; 0 without lat_percentiles


class Fio:
    """A running job. The options are fio's own; True stands for one that takes no value."""

    def __init__(self, guest: Machine, device: str, **options: object) -> None:
        self.job = guest.start(_command({"name": "job", "filename": device, **DEFAULTS, **options}))

    def wait(self, *, timeout: float | None = None, check: bool = True) -> Report:
        """With `check`, an I/O error or wrong data raises CommandFailed."""
        return _parse(self.job.wait(timeout=timeout, check=check).stdout)[0]

    def stop(self, *, timeout: float | None = None, check: bool = True) -> Report:
        """End the job early, once its I/O in flight has completed."""
        self.job.signal(signal.SIGINT)
        report = self.wait(timeout=timeout, check=False)
        # The signal alone makes fio's status non-zero, so the report decides.
        return self.wait() if check and report.error else report


def run(guest: Machine, device: str, **options: object) -> Report:
    return Fio(guest, device, **options).wait()


def run_in_turn(guest: Machine, devices: Sequence[str], **options: object) -> list[Report]:
    """The same job on each device, one after the other, with no program's start between them."""
    jobs = ({"name": "job", "filename": device, "stonewall": True} for device in devices)
    return _parse(guest.run(_command(DEFAULTS | options, *jobs), timeout=3600))


def _command(*sections: Mapping[str, object]) -> str:
    return "exec fio --output-format=json --thread --group_reporting " + " ".join(
        f"--{name}" if value is True else f"--{name}={value}"
        for section in sections for name, value in section.items())


def _parse(output: str) -> list[Report]:
    jobs = json.JSONDecoder().raw_decode(output, output.index("{\n"))[0]["jobs"]
    return list(map(_report, jobs))


def _report(job: Mapping[str, Any]) -> Report:
    read, write = job["read"], job["write"]
    return Report(job["error"], read["total_ios"], write["total_ios"], read["iops"] + write["iops"],
                  max(read["lat_ns"]["max"], write["lat_ns"]["max"]) / 1e9,
                  max(side["lat_ns"].get("percentile", {}).get("99.000000", 0)
                      for side in (read, write)) / 1e9)
