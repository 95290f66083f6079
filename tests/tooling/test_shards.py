# SPDX-License-Identifier: GPL-2.0
"""Shards and resumed runs leave no test out."""

import os
import subprocess
import sys

import pytest

from lab import host

TESTS = """
import pathlib, pytest

@pytest.fixture
def leak(number):
    yield
    assert not (number == 5 and pathlib.Path("broken").exists())

@pytest.mark.xdist_group("group")
@pytest.mark.parametrize("number", range(10))
def test_one(number, leak):
    with open("ran", "a") as ran:
        print(number, file=ran)
    assert not (number == 3 and pathlib.Path("broken").exists())
"""


@pytest.fixture
def run(tmp_path):
    """Returns pytest's exit status, and the tests that it ran."""
    (tmp_path / "test_inner.py").write_text(TESTS)
    paths = f"{host.REPOSITORY}/scripts:{host.REPOSITORY}/tests"

    def run(*options):
        (tmp_path / "ran").write_text("")
        done = subprocess.run([sys.executable, "-m", "pytest", "-psupport.shards", *options],
                              cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, timeout=100)
        return done.returncode, sorted(map(int, (tmp_path / "ran").read_text().split()))

    return run


def test_the_shards_run_every_test_once(run):
    assert [run(f"--shard={index}/3") for index in (1, 2, 3)] == [
        (0, [0, 1, 2, 3]), (0, [4, 5, 6]), (0, [7, 8, 9])]
    assert run("--shard=4/3") == (pytest.ExitCode.USAGE_ERROR, [])


def test_a_resumed_run_repeats_only_what_has_not_passed(run, tmp_path):
    (tmp_path / "broken").touch()
    assert run("--resume=journal", "-n2", "--dist=loadgroup") == (1, list(range(10)))
    (tmp_path / "broken").unlink()
    assert run("--resume=journal") == (0, [3, 5])
