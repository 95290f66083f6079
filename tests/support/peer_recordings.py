# SPDX-License-Identifier: GPL-2.0
"""Recorded bytes and their meaning: a line `<target> <hex>`, then a line for each part of them."""

from typing import NamedTuple

from lab import host

from .peer import Part

FOLDER = host.REPOSITORY / "tests/recorded"
FRESH_FOLDER = host.REPOSITORY / "build/recorded"
SHAPING = ("operation", "flags", "verdict", "status", "signal", "errno", "write", "invalidate",
           "renews_keys", "first", "type")
RECORDS = ("hello", "welcome", "timers", "goodbye", "request", "reply", "message", "report")
NOT_DECODED = {"connection", "bytes", "invalidated", "held", "payload", "zero", "magic", "features",
               "reserved", "records_size", "header_size", "block", "mark", "signature", "version"}


class Sample(NamedTuple):
    target: str
    data: bytes
    parts: list

    @property
    def meaning(self):
        return [(part.kind, part.fields) for part in self.parts]


def bare(kind, event):
    fields = event.fields
    if kind in (*RECORDS, "connect") and kind not in ("request", "reply", "report"):
        del fields["flags"]
    return Part(kind, **{name: fields[name] for name in fields if name not in NOT_DECODED})


def parse(text):
    samples = []
    for line in text.splitlines():
        if line.startswith("\t"):
            samples[-1].parts.append(Part.parse(line))
        elif line and not line.startswith("#"):
            target, digits = line.split()
            samples.append(Sample(target, bytes.fromhex(digits), []))
    return samples


def recordings():
    return {file.stem: parse(file.read_text()) for file in sorted(FOLDER.glob("*.txt"))}


def save_fresh(name, remark, samples):
    lines = ["# SPDX-License-Identifier: GPL-2.0", f"# {remark}"]
    for sample in samples:
        lines += [f"{sample.target} {sample.data.hex()}", *(f"\t{part}" for part in sample.parts)]
    FRESH_FOLDER.mkdir(parents=True, exist_ok=True)
    (FRESH_FOLDER / f"{name}.txt").write_text("\n".join(lines) + "\n")


def shape(sample):
    return sample.target, *(
        (part.kind, *map(part.fields.get, SHAPING)) for part in sample.parts), (
        sample.target == "rtrs-offer" and len(sample.data))


def assert_recorded(name, remark, samples):
    """One sample of each shape is enough."""
    distinct = {}
    for sample in samples:
        distinct.setdefault(shape(sample), sample)
    save_fresh(name, f"{remark} Never change a line.", distinct.values())

    def kinds(recording):
        return {(sample.target, part.kind, part.fields.get("operation")) for sample in recording
                for part in sample.parts}

    kept = recordings().get(name, [])
    assert kinds(kept) == kinds(distinct.values()), f"see {FRESH_FOLDER}"
