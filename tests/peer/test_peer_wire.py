# SPDX-License-Identifier: GPL-2.0
"""The decoders of kernel/wire/ in user space, under ASan and UBSan. No guest is needed."""

import re
import subprocess

import pytest

from lab import host
from support import peer_recordings

PROGRAMS = host.REPOSITORY / "build/fuzz/fuzz"
RECORDINGS = peer_recordings.recordings()
SAMPLES = [sample for recording in RECORDINGS.values() for sample in recording]

# Runs and not seconds, so that a seed repeats a failure.
RUNS = 30_000
RUNS_OF = {"frame": 150_000}
TIMES_IN_FULL = 8
LONGEST = 300
LONGEST_OF = {"frame": 32768 + 16, "description": 512, "ownership": 4096, "listing": 1200,
              "pr-status": 600, "ballot": 2100}


def run(program, *arguments):
    assert (PROGRAMS / program).exists(), "`make fuzzer` builds it"
    return subprocess.run([PROGRAMS / program, *arguments], capture_output=True, text=True,
                          errors="replace")


@pytest.mark.parametrize("name", RECORDINGS)
def test_recorded_bytes_keep_their_meaning_and_encode_the_same(name):
    recorded = RECORDINGS[name]
    done = run("ibtrs-decode", *(word for sample in recorded
                                 for word in (sample.target, sample.data.hex())))
    assert done.returncode == 0, done.stderr
    decoded = peer_recordings.parse(done.stdout)
    assert [sample.meaning for sample in decoded] == [sample.meaning for sample in recorded]


def test_every_decoder_has_recorded_bytes():
    targets = run("ibtrs-fuzz").stderr.partition("the targets are:")[2].split()
    assert targets and set(targets) == {sample.target for sample in SAMPLES}


@pytest.mark.parametrize("target", sorted({sample.target for sample in SAMPLES}))
def test_a_decoder_accepts_exactly_what_is_valid_and_loses_nothing(target, seed, full, tmp_path):
    for number, sample in enumerate(SAMPLES):
        if sample.target == target:
            (tmp_path / str(number)).write_bytes(sample.data)
            # Mutation alone is slow to find a text that does not end.
            (tmp_path / f"{number}-filled").write_bytes(
                sample.data.rstrip(b"\0").ljust(len(sample.data), b"~"))
    runs = RUNS_OF.get(target, RUNS) * (TIMES_IN_FULL if full else 1)
    done = run("ibtrs-fuzz", f"--target={target}", f"-seed={seed or 1}", f"-runs={runs}",
               f"-max_len={LONGEST_OF.get(target, LONGEST)}", "-use_value_profile=1", "-reload=0",
               f"-artifact_prefix={PROGRAMS}/{target}-", tmp_path)
    assert done.returncode == 0, done.stderr[-4000:]
    assert re.search(rf"^Done {runs} runs", done.stderr, re.MULTILINE)
