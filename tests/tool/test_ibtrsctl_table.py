# SPDX-License-Identifier: GPL-2.0
"""The attribute table, from which Documentation/ABI/ is made, against the live tree."""

import errno
import json
import re
import stat

import jsonschema
import pytest

from lab import host, rds
from support.configs import both_drivers

LIVE = ("/sys/kernel/ibtrs_*/ /sys/kernel/ibnbd_*/ /sys/block/ibnbd*/ibnbd/ "
        "/sys/module/{ibtrs,ibnbd}_*/parameters/")


@pytest.fixture
def table(userspace):
    return json.loads(host.run(userspace / "generate/ibtrs-generate", "table"))


@pytest.fixture
def live(lab, disk, table):
    """Every file of the modules, as (name, mode, the name in the table if any)."""
    first, second = lab.links
    service = rds.Service(lab.client)
    service.load()
    service.add_path(first.client.ipv4, first.server.ipv4, second)
    patterns = {re.sub("<[a-z]+>", "[^/]+", name): name for name in table}
    listing = lab.client.run(f"shopt -s nullglob; find {LIVE} ! -type d -printf '%m %p\\n'")

    def name_of(file):
        return next((patterns[pattern] for pattern in patterns if re.fullmatch(pattern, file)), "")

    return [(file, int(mode, 8), name_of(file))
            for mode, file in (line.split(" ", 1) for line in listing.splitlines())]


@both_drivers
def test_the_table_and_the_tree_have_the_same_files_and_access(table, live):
    assert [file for file, _, name in live if not name] == [], "missing from the table"
    assert sorted(table.keys() - {name for _, _, name in live}) == [], "missing from the tree"
    for file, mode, name in live:
        if not name.endswith("<export>"):  # a link, which has no mode of its own
            assert mode == table[name]["mode"], file


def test_each_file_reads_as_the_table_says(lab, table, live):
    for file, _, name in live:
        row = table[name]
        if row["action"] and row["mode"] & stat.S_IRUSR:
            assert lab.client.read(file).startswith("Usage"), file
        elif schema := row["value"]:
            word = re.split("[ :]", lab.client.read(file))[0]
            value = {"integer": int, "boolean": {"0": False, "1": True}.get,
                     "string": str}[schema["type"]](word)
            jsonschema.validate(value, schema)
            assert value == schema.get("default", value), file
        elif name.endswith("/transport"):
            counters = lab.client.read(file).split()[::2]
            assert re.findall(r"\w+", row["description"].partition("each of ")[2]) == [
                *counters[:-1], "and", counters[-1]]


def test_each_setting_takes_exactly_the_tables_values(lab, disk, table, live):
    guest = lab.client
    # With no connection, no timer that is tried can fail a path.
    for path in disk.session.paths():
        path.disconnect()
    disk.session.write("path_timeout_ms", 600000)
    settings = {file: table[name]["value"] for file, _, name in live
                if table[name]["mode"] & stat.S_IWUSR and table[name]["value"]}
    assert len(settings) >= 8
    for file, schema in sorted(settings.items()):
        if "enum" in schema:
            good, bad = schema["enum"], ["other"]
        elif schema["type"] == "boolean":
            good, bad = [1, 0], [2, "other"]
        else:
            least, most = schema["minimum"], schema.get("maximum")
            most = int(disk.session.read("queue_depth")) if most is None else most
            good, bad = [most, least], [most + 1, least - 1]
        for value in bad:
            with pytest.raises(OSError) as refusal:
                guest.write(file, value)
            assert refusal.value.errno in (errno.EINVAL, errno.ERANGE), file
        for value in good:
            guest.write(file, value)
            assert guest.read(file).split()[0] == str(value), file


def test_the_modules_state_the_tables_ranges_for_their_parameters(lab, table):
    modules = ("core", "client", "server", "rds")
    described = lab.client.run("; echo; ".join(f"modinfo -b /run/lab -F parm ibtrs_{module}"
                                               for module in modules)).split("\n\n")
    stated = {f"/sys/module/ibtrs_{module}/parameters/{name}": (int(least), int(most))
              for module, lines in zip(modules, described, strict=True)
              for name, least, most in re.findall(r"^(\w+):.*\((\d+) to (\d+)", lines, re.M)}
    assert stated == {name: (row["value"]["minimum"], row["value"]["maximum"])
                      for name, row in table.items()
                      if name.startswith("/sys/module/ibtrs_")
                      and "minimum" in (row["value"] or {})}
