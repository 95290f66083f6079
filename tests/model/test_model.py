# SPDX-License-Identifier: GPL-2.0
"""Spin searches the models of the failover and takeover rules. See Documentation/model.md."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "Documentation" / "model.md"

# Each model's file, and the switches that select it.
MODELS = {
    "slot": ("slot.pml", []),
    "moves": ("slot.pml", ["-DMOVING"]),
    "exclusive": ("writer.pml", []),
    "shared": ("writer.pml", ["-DSHARED"]),
    "witness": ("mirror.pml", []),
    "pair": ("mirror.pml", ["-DVOTERS=3"]),
    "joining": ("mirror.pml", ["-DLEGS=7", "-DVOTERS=3", "-DCHANGES=1"]),
    "three": ("mirror.pml", ["-DLEGS=7"]),
    "leaving": ("mirror.pml", ["-DLEGS=7", "-DCHANGES=1", "-DCLAIMS=1"]),
}

# The states that each search must come to.
REACHED = {
    "slot": {
        "all_writes_landed", "attempt_joins_running", "cancel_answered", "cancel_waits_for_disk",
        "cancelled_write_dropped", "fetch_superseded", "resend", "stale_attempt_dropped",
        "stale_write_dropped", "status_repeated", "waiter_replaced", "write_outlives_link",
    },
    "exclusive": {
        "abandoned_write_fenced", "offer_outdated", "restart_forgets_change", "resume_refused",
        "revived", "takeover_after_lease", "takeover_after_reboot", "takeover_by_force",
        "takeover_by_same_host", "takeover_from_record", "waits_for_lease",
        "waits_for_other_write", "waits_for_own_write",
    },
    "shared": {
        "abandoned_write_fenced", "evicted", "offer_outdated", "restart_forgets_change",
        "resume_refused", "waits_for_other_write", "waits_for_own_write",
    },
}
REACHED["moves"] = REACHED["slot"] | {"late_reply_dropped", "reply_recalled"}
MIRRORED = {"claimed_again", "degraded_write", "fenced", "rejoined", "takeover",
            "waits_for_current"}
REACHED |= {"witness": MIRRORED, "three": MIRRORED,
            "pair": MIRRORED - {"waits_for_current"},  # its quorum has every current leg
            "joining": MIRRORED | {"members_changed"},
            "leaving": MIRRORED - {"fenced"} | {"members_changed"}}
LARGE = {"joining", "three", "leaving"}

# Defects of the code that the models reproduce. Whoever mends one takes it out of this list.
GAPS = {"exclusive": {"draining_holder_ousted"}}

# Each rule, the model in which it is removed, and the property that must then fail.
RULES = {
    "KEEP_SEQUENCE": ("slot", "runs_twice"),
    "RAISE_ATTEMPT": ("slot", "never_answered"),
    "DROP_OLD_SEQUENCE": ("slot", "runs_twice"),
    "DROP_OLD_ATTEMPT": ("slot", "never_answered"),
    "REPEAT_STATUS": ("slot", "runs_twice"),
    "OUTLIVE_LINK": ("slot", "runs_twice"),
    "SUPERSEDE": ("slot", "never_answered"),
    "RECALL": ("moves", "needless_reconnect"),
    "KEEP_EXPOSED": ("moves", "touches_returned_pages"),
    "DROP_LATE_REPLY": ("moves", "false_success"),
    "RESEND": ("slot", "false_success"),
    "CANCEL": ("slot", "waits_behind_abandoned"),
    "TAKE_TURN": ("slot", "lands_late"),
    "CANCEL_SEQUENCE": ("slot", "lands_late"),
    "DROP_HANDLE": ("exclusive", "lands_late"),
    "REVOKE_OLD_HANDLE": ("exclusive", "lands_late"),
    "REVOKE_RIVAL": ("exclusive", "two_writers"),
    "DRAIN": ("exclusive", "two_writers"),
    "HEARD_HOLDER": ("exclusive", "heard_holder_ousted"),
    "FORCE_ONCE": ("exclusive", "heard_holder_ousted"),
    "SESSION_LEASE": ("exclusive", "lease_cut_short"),
    "RECORD_LEASE": ("exclusive", "lease_cut_short"),
    "RESTART_LEASE": ("exclusive", "lease_cut_short"),
    "WAITING_LEASE": ("exclusive", "lease_cut_short"),
    "NEVER_TAKEN": ("exclusive", "lease_cut_short"),
    "DEPOSE": ("exclusive", "loser_returns"),
    "RESUME_CHECK": ("exclusive", "lands_late"),
    "OPEN_GENERATION": ("exclusive", "lands_late"),
    "RECORD": ("exclusive", "lands_late"),
    "RECORD_WAIT": ("exclusive", "lands_late"),
    "DOUBT": ("shared", "lands_late"),
    "BAN": ("shared", "evicted_writes"),
    "MAJORITY": ("witness", "lost_write"),
    "WHOLE_PAIR": ("pair", "lost_write"),
    "JOINT": ("joining", "lost_write"),
    "JOINER_LAST": ("joining", "lost_write"),
    "REFUSE_OLDER": ("witness", "lost_write"),
    "USE_AFTER_STORE": ("witness", "legs_differ"),
    "START_CURRENT": ("witness", "lost_write"),
    "FENCED": ("witness", "lost_write"),
    "ONE_SOURCE": ("witness", "legs_differ"),
    "KEEP_SURE": ("pair", "lost_write"),
    "DECIDE_FIRST": ("witness", "lost_write"),
    "HOLD_OTHERS": ("witness", "stale_read"),
    "WRITE_THROUGH": ("witness", "lost_write"),
}

# These rules matter in one setup only, and naming it spares a search of the others.
SETUPS = {"HEARD_HOLDER": "REBOOTED", "FORCE_ONCE": "FORCE", "NEVER_TAKEN": "NEVER_TAKEN"}


def run(folder, *command):
    done = subprocess.run(["timeout", "900", *command], cwd=folder, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, f"{command[0]} exited with {done.returncode}:\n{done.stdout}"
    return done.stdout


def search(folder, model, switches=(), optimize=False, depth=200_000, megabytes=500):
    """Returns what Spin's verifier prints. Optimizing pays only for a long search."""
    source, selection = MODELS[model]
    for path in HERE.glob("*.pml"):
        shutil.copy(path, folder)
    run(folder, "spin", "-DREPORT", *selection, *switches, "-a", source)
    # Every step touches global state, so partial order reduction would save nothing.
    run(folder, "gcc", "-w", "-O1" if optimize else "-O0", "-DSAFETY", "-DNOFAIR", "-DNOREDUCE",
        f"-DMEMLIM={megabytes}", "-o", "pan", "pan.c")
    return run(folder, "./pan", "-n", "-w21", f"-m{depth}")


def said(output, verb):
    return set(re.findall(rf"^{verb} (\w+)$", output, re.MULTILINE))


def is_exhaustive(output):
    """The verifier reports no errors and exits with 0 even if it has given up."""
    return "Full statespace search" in output and not re.search(
        "Search not completed|depth too small|MEMLIM|out of memory", output)


@pytest.mark.parametrize("model", [
    pytest.param(model, marks=[pytest.mark.long] * (model in LARGE)) for model in MODELS])
def test_the_model_holds(tmp_path, model):
    output = search(tmp_path, model, optimize=model != "slot",
                    megabytes=8000 if model in LARGE else 500)
    print(output)
    assert not said(output, "violated")
    assert "errors: 0\n" in output
    assert is_exhaustive(output)
    assert said(output, "reached") == REACHED[model] | GAPS.get(model, set())


@pytest.mark.parametrize("rule", RULES)
def test_removing_a_rule_breaks_a_property(tmp_path, rule):
    model, violation = RULES[rule]
    setup = [f"-DSETUP={SETUPS[rule]}"] if rule in SETUPS else []
    output = search(tmp_path, model, [f"-DNO_{rule}", f"-DONLY={violation}", *setup])
    assert said(output, "violated") == {violation}, output
    assert "assertion violated" in output


@pytest.mark.parametrize("limit", [{"depth": 10}, {"megabytes": 32}], ids=["depth", "memory"])
def test_a_search_that_is_cut_short_is_noticed(tmp_path, limit):
    output = search(tmp_path, "slot", **limit)
    assert "errors: 0\n" in output
    assert not is_exhaustive(output)


def test_every_switch_is_tested_and_documented():
    sources = "".join(path.read_text() for path in HERE.glob("*.pml"))
    assert set(re.findall(r"^#ifn?def NO_(\w+)", sources, re.MULTILINE)) == set(RULES)
    rows = re.findall(r"^\| `NO_(\w+)` \|.*\| `(\w+)` \|$", PAGE.read_text(), re.MULTILINE)
    assert dict(rows) == {rule: violation for rule, (_, violation) in RULES.items()}
