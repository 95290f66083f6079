# SPDX-License-Identifier: GPL-2.0
"""How long the CSI driver takes from a claim to its mount, in counted time."""

from contextlib import suppress

from lab import lvm, wait_until
from lab.csi import PATIENCE_S, CallFailed, Claim, Installation, capability

from .plan import Plan
from .results import Table

COUNT, GROUP = 100, 10
SIZE_MIB = 1024


def _warm_up(driver: Installation) -> None:
    """Time leaps while a file is read from the host, so a first call may miss its deadline."""
    def has_worked() -> bool:
        with suppress(CallFailed):
            claim = Claim(driver.controller, "first", capability(), SIZE_MIB)
            claim.attach(driver.node)
            claim.detach(driver.node)
            claim.delete()
            return True
        return False

    wait_until(has_worked, "a first volume", timeout=PATIENCE_S)


def measure(plan: Plan) -> Table:
    table = Table("Counted milliseconds for a volume of 1 GiB with ext4", higher_is_better=False)
    with plan.lab("loopback", count=True) as lab:
        lvm.make_pool(lab.server, 512)
        lab.server.run("modprobe -a ibnbd_client ext4")
        driver = Installation(lab.server, lvm.POOL, [lab.links[0].path])
        _warm_up(driver)

        for number in range(COUNT):
            driver.client.seconds = 0
            Claim(driver.controller, f"pvc-{number}", capability(), SIZE_MIB).attach(driver.node)
            first = number - number % GROUP
            table.add(f"{first + 1} to {first + GROUP}", "create to mounted",
                      1000 * driver.client.seconds)
    return table
