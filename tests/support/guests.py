# SPDX-License-Identifier: GPL-2.0
"""The `lab` fixture: boots each configuration once, and hands every test a clean one."""

import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from lab import Config, DeadlineMissed, Lab, LabError, cleanup

from .configs import ADAPTERS, TCP, unmarked

PERSISTENT_DISKS = {"first": 64, "second": 64}
AFTER_FAILURE_LIMIT_S = 20

NEXT_CONFIG = pytest.StashKey[Config | None]()
FAILED = pytest.StashKey[bool]()


class Keeper:
    """Holds the one lab that is up."""

    def __init__(self, product):
        self.product = product
        self.lab = None

    def provide(self, config):
        if self.lab and self.lab.config != config:
            self.discard()
        if not self.lab:
            self.lab = Lab(config, disks=PERSISTENT_DISKS, product=self.product).__enter__()
            self.lab.reset()
        return self.lab

    def discard(self):
        if self.lab:
            self.lab.close()
            self.lab = None


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add long tests and more configurations")
    parser.addoption("--on", action="append", type=Config.parse, metavar="CONFIG",
                     help="run on this configuration, like 6.1-siw-pair, whatever a test asks for")
    parser.addoption("--faults", type=int, metavar="N", help="how many the soak injects")
    parser.addoption("--consoles", type=Path, help="where failed tests leave their consoles")
    parser.addoption("--no-product", action="store_true", help="do not build the modules")


def configs_of(node, full):
    marker = node.get_closest_marker("runs_on") or unmarked
    names = [*marker.args, *(marker.kwargs.get("full", []) if full else [])]
    configs = list(map(Config.parse, names))
    if full and node.get_closest_marker("adapters"):
        configs += [replace(Config.parse(name), topology=configs[0].topology) for name in ADAPTERS]
    if full and node.get_closest_marker("tcp"):
        configs.append(replace(Config.parse(TCP), topology=configs[0].topology))
    return adapted(node, configs)


def adapted(node, configs):
    if node.get_closest_marker("parallel"):
        configs = [replace(config, parallel=True) for config in configs]
    return list(dict.fromkeys(configs))


def config_of(item):
    return item.callspec.params.get("config") if hasattr(item, "callspec") else None


def guests_of(item):
    fixtures = getattr(item, "funcargs", None) or {}
    return fixtures.get("lab") or fixtures.get("cluster")


def pytest_generate_tests(metafunc):
    if "config" in metafunc.fixturenames:
        node, chosen = metafunc.definition, metafunc.config.option.on
        configs = adapted(node, chosen) if chosen else configs_of(node, full=True)
        metafunc.parametrize("config", configs, ids=str)


def lacks_rdma(item):
    return item.get_closest_marker("needs_rdma") and config_of(item).tcp


def is_for_full(item):
    return (item.get_closest_marker("long")
            or config_of(item) not in (None, *configs_of(item, full=False)))


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item):
    """Runs once the test's body has passed, so that a complaint is the test's own failure."""
    if lab := guests_of(item):
        lab.check_kernels()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item, nextitem):
    item.stash[NEXT_CONFIG] = config_of(nextitem)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    lab = guests_of(item)
    if report.failed and lab and call.when != "teardown":
        item.stash[FAILED] = True
        for guest in lab.guests:
            report.sections.append((f"end of {guest.name}'s console", guest.console.tail()))
        report.sections.append(("consoles", keep_consoles(item, lab, call.excinfo.value)))


def keep_consoles(item, lab, error):
    if isinstance(error, DeadlineMissed):
        for guest in lab.guests:
            cleanup.show_blocked_tasks(guest)
    lab.keep_consoles(console_folder(item))
    return f"kept in {console_folder(item)}"


def console_folder(item):
    root = item.config.option.consoles or item.config.rootpath / "build/consoles"
    return root / re.sub(r"[^\w.-]+", "_", f"{item.path.stem}.{item.name}").strip("_")


@pytest.fixture(scope="session")
def keeper(pytestconfig):
    keeper = Keeper(product=not pytestconfig.option.no_product)
    yield keeper
    keeper.discard()


@pytest.fixture
def lab(request, keeper, config):
    item = request.node
    shutil.rmtree(console_folder(item), ignore_errors=True)
    try:
        lab = keeper.provide(config)
    except BaseException:
        keeper.discard()
        raise
    yield lab
    if NEXT_CONFIG not in item.stash:  # the run was interrupted
        return
    last = item.stash[NEXT_CONFIG] != config
    try:
        if item.stash.get(FAILED, False):
            last = last or not recovers(lab)
        else:
            lab.reset()
            if last:
                lab.retire()
    except Exception as error:
        last = True
        pytest.fail(f"while cleaning up {config}: {error}\n"
                    f"consoles {keep_consoles(item, lab, error)}", pytrace=False)
    finally:
        if last:
            keeper.discard()


def recovers(lab):
    """After a failure, a reset gets a short chance, and its own failure is no news."""
    limits = {guest: guest.timeout for guest in lab.guests}
    with suppress(LabError, OSError):
        for guest in limits:
            guest.timeout = AFTER_FAILURE_LIMIT_S
        lab.reset()
        for guest, limit in limits.items():
            guest.timeout = limit
        return True
    return False
