# SPDX-License-Identifier: GPL-2.0
"""Shards, resumed runs and workers leave no test out."""

import os
import subprocess
import sys
from itertools import groupby
from types import SimpleNamespace

import pytest

from lab import Config, host
from support.workers import LONGEST_GROUP_S, deal, ends_of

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


class Item:
    def __init__(self, config):
        self.config, self.group = config, None
        self.callspec = SimpleNamespace(params={"config": Config.parse(config)})

    def add_marker(self, marker):
        self.group, = marker.args


def test_workers_get_short_groups_of_one_guest_and_share_the_commonest_last():
    items = [Item(config) for config in ["6.12"] * 50 + ["6.1"] * 5 + ["newest", "debug"] * 200]
    dealt = deal(items)
    assert sorted(map(id, dealt)) == sorted(map(id, items))
    assert [config for config, _ in groupby(item.config for item in dealt)] == [
        "debug", "newest", "6.1", "6.12"]
    for group, members in groupby(dealt, lambda item: item.group):
        members = list(members)
        assert len({item.config for item in members}) == 1
        assert (group is None) == (members[0].config == "6.12")
        assert ends_of(members)[-1] < 1.5 * LONGEST_GROUP_S
