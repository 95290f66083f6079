# SPDX-License-Identifier: GPL-2.0
"""Runs ibtrsctl in a guest, and holds all the JSON that it prints to the published schema."""

import json
import re
import subprocess
from functools import cache as once

import jsonschema
import pytest

from lab import cache, host, packages, wait_until

BUILD = host.REPOSITORY / "build/userspace"
GENERATED = host.REPOSITORY / "userspace/generated"
ALERTS = host.REPOSITORY / "packaging/prometheus/alerts.yml"


@once
def validator(name):
    schema = json.loads((GENERATED / f"{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    # Users must allow for added keys, but this release may print none that it does not publish.
    for record in schema.get("$defs", {}).values():
        record["additionalProperties"] = False
    return jsonschema.Draft202012Validator(schema)


def checked(text, schema="output"):
    document = json.loads(text)
    validator(schema).validate(document)
    return document


def promtool():
    """It is unpacked, because installing its package would start a server."""
    package = packages.BOOKWORM.look_up("prometheus")
    folder = cache.ROOT / "prometheus"
    cache.step("prometheus", package.version, folder, "downloading promtool",
               lambda: packages.unpack([package], cache.emptied(folder)))
    return folder / "usr/bin/promtool"


def assert_promtool_accepts(metrics):
    done = subprocess.run([promtool(), "check", "metrics"], input=metrics, text=True,
                          capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def metrics_lacking(rules, metrics):
    """The names that alerting rules use, and that `metrics` do not have with their first label."""
    used = re.findall(r'\b(ib(?:trs|nbd)_\w+)(?:\{(\w+="\w+"))?', rules)
    assert used
    return {pair[0] for pair in used if not re.search(r"\n%s\{.*%s" % pair, metrics)}


class Stream:
    """A command that prints a JSON document a line."""

    def __init__(self, job):
        self.job = job
        self._documents = []
        self._next = 0

    def expect(self, matches, what):
        """Wait for a matching document that comes after the last one expected."""
        def find():
            assert self.job.running, self.job.stdout + self.job.stderr
            lines = self.job.stdout.split("\n")[len(self._documents):-1]
            self._documents += map(checked, lines)
            while self._next < len(self._documents):
                self._next += 1
                if matches(self._documents[self._next - 1]):
                    return self._documents[self._next - 1]

        return wait_until(find, what)


class Ibtrsctl:
    def __init__(self, guest, program="ibtrsctl"):
        self.guest = guest
        self.program = program

    def __call__(self, line, status=0):
        result = self.guest.attempt(f"{self.program} --json {line}")
        assert (result.status, result.stderr) == (status, ""), f"{line}: {result.stdout}"
        document = checked(result.stdout)
        assert document["warnings"] == []
        return document

    def text(self, line):
        return self.guest.run(f"{self.program} {line}")

    def error(self, line, code):
        """The line must fail with this code. Returns the message."""
        result = self.guest.attempt(f"{self.program} {line} --json")
        assert result.status, f"{line} worked"
        error = checked(result.stdout)["error"]
        assert (error["code"], error["exit_status"]) == (code, result.status), error["message"]
        return error["message"]

    def stream(self, line):
        return Stream(self.guest.start(f"exec {self.program} {line} --json"))

    def unprivileged(self):
        """A copy, since the checkout may be closed to other users."""
        self.guest.run("install -m 755 \"$(command -v ibtrsctl)\" /tmp/ibtrsctl")
        return Ibtrsctl(self.guest, "setpriv --reuid 65534 --regid 65534 --clear-groups "
                                    "/tmp/ibtrsctl")


@pytest.fixture(scope="session")
def userspace():
    """The folder of an up-to-date build, whose ibtrsctl is on the guests' PATH."""
    host.make(host.REPOSITORY, "userspace")
    return BUILD


@pytest.fixture
def ctl(userspace, lab):
    """On the client, which is also the server unless the test asks for two guests."""
    return Ibtrsctl(lab.client)
