# SPDX-License-Identifier: GPL-2.0
"""The results of tests/guest/rds_calls, by (row, route): running it, recording and comparing."""

from fnmatch import fnmatchcase

from lab import host

RECORDING = host.REPOSITORY / "tests/recorded/rds/in-tree.txt"
FRESH = host.REPOSITORY / "build/recorded/rds"
HEADING = """\
# SPDX-License-Identifier: GPL-2.0
# What tests/guest/rds_calls gets from Linux 6.12's rds and rds_rdma on rxe: row, routes, result.
"""
LIMIT_S = 1800

ANY = ("any",)
LOOPBACK = ("loop4", "loop6")
WIRE = ("wire4", "wire6")
AS_ON_THE_WIRE = object()


def run(lab, stall_s):
    link = lab.links[0]
    ends = " ".join(f"{end.interface},{end.ipv4},{end.ipv6}" for end in (link.client, link.server))
    return parse(lab.client.run(f"python3 -S -u -m tests.guest.rds_calls {ends} {stall_s}",
                                timeout=LIMIT_S))


def parse(text):
    results = {}
    for line in text.splitlines():
        if not line.startswith("#"):
            row, routes, result = line.split("\t")
            for route in routes.split():
                assert (row, route) not in results, f"two rows are named {row!r}"
                results[row, route] = result
    return results


def recorded():
    return parse(RECORDING.read_text())


def as_text(results):
    """A line for all the routes on which a row has the same result."""
    rows = {}
    for (row, route), result in results.items():
        rows.setdefault(row, {}).setdefault(result, []).append(route)
    return "".join(f"{row}\t{' '.join(routes)}\t{result}\n"
                   for row, variants in rows.items() for result, routes in variants.items())


def save_fresh(results):
    FRESH.mkdir(parents=True, exist_ok=True)
    (FRESH / RECORDING.name).write_text(HEADING + as_text(results))


def with_differences(in_tree, differences):
    """What ibtrs_rds must give. Raises ValueError for a listed difference that is none."""
    listed = {}
    for pattern, routes, theirs, ours in (line for lines in differences.values() for line in lines):
        for route in routes:
            keys = [key for key, result in in_tree.items()
                    if (key[1], result) == (route, theirs) and fnmatchcase(key[0], pattern)]
            if not keys or listed.keys() & keys:
                raise ValueError(f"{pattern!r} on {route} is listed twice, or is not {theirs}")
            listed |= dict.fromkeys(keys, ours)
    expected = in_tree | listed
    for row, route in listed:
        if listed[row, route] is AS_ON_THE_WIRE:
            expected[row, route] = expected[row, route.replace("loop", "wire")]
        if expected[row, route] == in_tree[row, route]:
            raise ValueError(f"{row!r} on {route} is listed, but does not differ")
    return expected


def mismatches(results, expected):
    return as_text({key: f"{results.get(key, 'nothing')}, expected {expected.get(key, 'nothing')}"
                    for key in expected | results if results.get(key) != expected.get(key)})
