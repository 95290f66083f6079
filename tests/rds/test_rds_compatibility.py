# SPDX-License-Identifier: GPL-2.0
"""ibtrs_rds in the place of in-tree RDS: the same calls, outside programs, and the one family."""

import errno
import re

import pytest

from lab import rds, wait_until
from support import rds_table
from support.configs import CROSSED, DEFAULT, NEWEST, OTHER, each_kernel_in_full, fault
from support.rds_differences import DIFFERENCES

IN_TREE_STALL_S = 0.3
PATIENCE_S = 30
CPYTHON_TESTS = 8
QPERF_PORT = 19765

MAKE_A_SOCKET = """
    import _socket
    try:
        _socket.socket(_socket.AF_RDS, _socket.SOCK_SEQPACKET).close()
    except OSError as error:
        print(error.errno)
    else:
        print(0)
"""


def errno_of_socket(guest):
    return int(guest.start_python(MAKE_A_SOCKET).wait().stdout)


def loaded(guest):
    return {line.split()[0] for line in guest.read("/proc/modules").splitlines()
            if "rds" in line.split()[0]}


@pytest.fixture
def ours(lab):
    for guest in lab.guests:
        rds.Service(guest).load()


@pytest.fixture
def in_tree(lab):
    """Not loaded."""
    modules = rds.InTree(lab.client)
    yield modules
    modules.unload()


@pytest.mark.long
@pytest.mark.runs_on(DEFAULT)  # the kernel of the recording
def test_in_tree_rds_gives_the_recorded_results(lab):
    rds.InTree(lab.client).load()
    try:
        results = rds_table.run(lab, IN_TREE_STALL_S)
        lab.check_kernels()
    finally:
        # A bind that fails leaks a reference to rds_rdma, so it cannot be unloaded.
        lab.reboot(lab.client)
    rds_table.save_fresh(results)
    mismatches = rds_table.mismatches(results, rds_table.recorded())
    assert not mismatches, f"these results are kept in {rds_table.FRESH}\n{mismatches}"


@pytest.mark.runs_on(DEFAULT, full=[OTHER, NEWEST, *CROSSED, "debug"])
def test_ours_gives_them_too_but_for_the_listed_differences(lab, ours):
    expected = rds_table.with_differences(rds_table.recorded(), DIFFERENCES)
    mismatches = rds_table.mismatches(rds_table.run(lab, PATIENCE_S), expected)
    assert not mismatches, f"\n{mismatches}"
    assert loaded(lab.client) == {rds.MODULE}


def test_the_comparison_lets_no_difference_pass_unlisted_or_stale():
    in_tree = rds_table.parse("a\tloop4\tEINVAL\na\twire4\tok\nb\tloop4 wire4\t1")

    def expected(*lines):
        return rds_table.with_differences(in_tree, {"a reason": lines})

    listed = expected(("*", ["loop4"], "EINVAL", rds_table.AS_ON_THE_WIRE))
    assert listed == in_tree | {("a", "loop4"): "ok"}
    assert rds_table.mismatches(listed, expected()) == "a\tloop4\tok, expected EINVAL\n"
    assert rds_table.mismatches(in_tree, listed) == "a\tloop4\tEINVAL, expected ok\n"
    assert "nothing, expected 1" in rds_table.mismatches({}, listed)
    for stale in (("b", ["wire4"], "1", "1"), ("b", ["wire4"], "2", "3"),
                  ("b", ["loop4"], "1", rds_table.AS_ON_THE_WIRE), ("c", ["wire4"], "1", "2")):
        with pytest.raises(ValueError):
            expected(stale)


@fault
def test_cpythons_rds_tests_pass_and_none_is_skipped(lab, ours):
    report = lab.client.start("""
        cd /tmp
        python3 -B -m unittest -v test.test_socket.BasicRDSTest test.test_socket.RDSTest
        """).wait().stderr
    assert len(re.findall(r"\.\.\. ok$", report, re.MULTILINE)) == CPYTHON_TESTS, report
    assert report.endswith("\nOK\n") and loaded(lab.client) == {rds.MODULE}


@fault
def test_qperf_measures_over_the_wire(lab, ours):
    link = lab.links[0]
    # Its server names a port before it listens there, so the client must not run in between.
    qperf = f"taskset -c 0 qperf --listen_port {QPERF_PORT}"
    lab.server.start(f"exec chrt --fifo 1 {qperf}")
    wait_until(lambda: lab.server.run(f"ss -Hltn sport = {QPERF_PORT}"), "qperf to listen")
    for test, figure, moved in (("rds_lat", "latency", "rem_recv_bytes"),
                                ("rds_bw", "bw", "recv_bytes")):
        before = link.server.counter("rx_bytes")
        report = lab.client.run(
            f"{qperf} {link.server.ipv4} --time 1 --msg_size 4096 --unify_units -vvs {test}")
        figures = {name: float(value.replace(",", ""))
                   for name, value in re.findall(r"(\w+) += +([\d,.]+)", report)}
        assert figures[figure] > 0, report
        assert link.server.counter("rx_bytes") - before > figures[moved] > 0


@each_kernel_in_full
def test_the_first_module_keeps_the_family_and_ours_says_so(lab, in_tree):
    guest, service = lab.client, rds.Service(lab.client)
    guest.modprobe("rds")
    result = guest.attempt(f"modprobe --first-time {rds.MODULE}")
    assert result.status and loaded(guest) == {"rds"} and not service.exists()
    assert re.search(rf"{rds.MODULE}: .*\brds\b", guest.kernel_log())
    assert errno_of_socket(guest) == 0

    in_tree.unload()
    service.load()
    guest.attempt("modprobe rds")
    assert loaded(guest) == {rds.MODULE} and errno_of_socket(guest) == 0


@fault
def test_a_socket_does_not_load_ours(lab):
    guest = lab.client
    assert guest.run(f"modinfo -b /run/lab -F alias {rds.MODULE}") == ""
    assert errno_of_socket(guest) == errno.EAFNOSUPPORT and not loaded(guest)
