# SPDX-License-Identifier: GPL-2.0
"""Splits a long run into shards, and lets one that was stopped go on where it ended."""

from argparse import ArgumentTypeError
from pathlib import Path

import pytest

from .workers import ends_of


def parse_shard(text):
    index, _, count = text.partition("/")
    if not (index.isdigit() and count.isdigit() and 1 <= int(index) <= int(count)):
        raise ArgumentTypeError(f"{text} is no shard; give one like 2/8")
    return int(index), int(count)


def pytest_addoption(parser):
    parser.addoption("--shard", type=parse_shard, metavar="I/N",
                     help="run only this part of the chosen tests")
    parser.addoption("--resume", type=Path, metavar="FILE",
                     help="list the tests that pass in this file, and leave out those that it has")


def name_of(nodeid):
    """Without the group that parallel workers append."""
    name, _, group = nodeid.rpartition("@")
    return name if name and "]" not in group else nodeid


def shard_of(items, index, count):
    """A stretch of the tests in their order, so that few configurations are booted twice."""
    ends = ends_of(items)
    return [item for item, end in zip(items, ends) if (end - 1) * count // ends[-1] == index - 1]


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    yield
    chosen = shard_of(items, *config.option.shard) if config.option.shard else items
    if config.option.resume and config.option.resume.exists():
        passed = set(config.option.resume.read_text().splitlines())
        chosen = [item for item in chosen if name_of(item.nodeid) not in passed]
    if others := set(items) - set(chosen):
        config.hook.pytest_deselected(items=list(others))
        items[:] = chosen


class Journal:
    def __init__(self, file):
        self.file = file
        self.verdicts = {}

    def pytest_runtest_logreport(self, report):
        """A test has passed only after its teardown, which looks for leaks."""
        verdicts = self.verdicts.setdefault(report.nodeid, [])
        verdicts.append(report.passed)
        if report.when == "teardown" and all(verdicts):
            with self.file.open("a") as journal:
                print(name_of(report.nodeid), file=journal)


def pytest_configure(config):
    if config.option.resume and not hasattr(config, "workerinput"):
        config.option.resume.parent.mkdir(parents=True, exist_ok=True)
        config.pluginmanager.register(Journal(config.option.resume))
