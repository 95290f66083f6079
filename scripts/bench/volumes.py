# SPDX-License-Identifier: GPL-2.0
"""What the volume commands cost beside LVM's own as a pool fills with volumes, in counted time."""

import json

from lab import Lab, lvm
from lab.host import progress
from lab.lvm import GROUP, POOL

from .plan import Plan
from .results import Table

COUNTS = (10, 1000)
STEP_LIMIT_S = 3600
POOL_DEVICE = GROUP.replace("-", "--") + "-thin-tpool"
FOLDER = "/etc/ibtrs/volumes"
THIN_VOLUME = """{name} {{
    id = "{id}" status = ["READ", "WRITE", "VISIBLE"] flags = ["ACTIVATION_SKIP"] tags = ["{name}"]
    segment_count = 1
    segment1 {{
        start_extent = 0 extent_count = 4 type = "thin" thin_pool = "thin" transaction_id = 0
        device_id = {number}
    }}
}}
"""


def measure(plan: Plan) -> Table:
    table = Table("Counted milliseconds of CPU, with so many volumes", higher_is_better=False)
    with plan.lab("loopback", count=True) as lab:
        for count in COUNTS:
            lvm.make_pool(lab.server)
            _fill(lab, count)
            _measure(table, lab, f"{count:,}", plan.repeats)
            progress(f"measured {count:,} volumes")
            if count != COUNTS[-1]:
                lab.reset()
    return table


def _fill(lab: Lab, count: int) -> None:
    """With copies of one volume's entries, since each lvcreate takes longer than the last."""
    guest = lab.server
    guest.run(f"ibtrsctl volume create first --pool {POOL} --size 16M --allow any")
    metadata = guest.run(f"vgcfgbackup --file /tmp/group {GROUP} >/dev/null; cat /tmp/group")
    file = json.loads(guest.read(f"{FOLDER}/first.json"))
    group_id = file["export"]["disk_id"][:-32]
    volumes = ""
    for number in range(2, count + 1):
        name, own_id = f"vm{number}", f"{number:032}"
        volumes += THIN_VOLUME.format(name=name, id=own_id, number=number)
        file["id"] = file["tag"] = name
        file["export"] |= {"name": name, "device": f"/dev/{GROUP}/{name}",
                           "disk_id": group_id + own_id}
        guest.write(f"{FOLDER}/{name}.json", json.dumps(file, indent=2))
    guest.write("/tmp/group", metadata.replace("first {", volumes + "first {"))
    guest.run(f"""
        rmmod ibnbd_server
        seq 2 {count} | xargs -n 1 dmsetup message {POOL_DEVICE} 0 create_thin
        vgchange --activate n {GROUP}
        vgcfgrestore --force --yes --file /tmp/group {GROUP}""", timeout=STEP_LIMIT_S)


def _measure(table: Table, lab: Lab, column: str, repeats: int) -> None:
    def add(row: str, command: str) -> None:
        # Not the time that passes, which includes waits for the host's files.
        times = lab.server.start(f"TIMEFORMAT='%U %S'; time {command}").wait(timeout=STEP_LIMIT_S)
        table.add(row, column, 1000 * sum(map(float, times.stderr.split()[-2:])))

    add("volume start, for all", "ibtrsctl volume start")
    for repeat in range(repeats):
        add("volume list", "ibtrsctl volume list")
        add("lvs", f"lvs {GROUP}")
        add("volume create",
            f"ibtrsctl volume create ours{repeat} --pool {POOL} --size 16M --allow any")
        add("lvcreate", f"lvcreate --thin --virtualsize 16M --name theirs{repeat} {POOL}")
