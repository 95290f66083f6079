# SPDX-License-Identifier: GPL-2.0
"""What a reader of the report must know of a host."""

from lab import Machine

QUESTIONS = {
    "system": ". /etc/os-release; echo $PRETTY_NAME; uname -rm",
    "command line": "cat /proc/cmdline",
    "processors": "nproc; grep -m1 'model name' /proc/cpuinfo || true",
    "page size": "getconf PAGESIZE",
    "IBTRS": "modprobe --show-depends ibtrs_core | tail -n1 | cut -d' ' -f2 | "
             "xargs modinfo -F version",
    "RDMA ports": "rdma link",
    "adapters": """
        cd /sys/class/infiniband
        grep -s . */{hca_type,board_id,fw_ver,device/vendor,device/device,ports/*/rate} || true
        for driver in */device/driver; do [[ ! -e $driver ]] || readlink -f $driver; done""",
    "interfaces": "ip -oneline link | cut -d' ' -f2,4,5",
}


def describe(machine: Machine) -> str:
    lines = []
    for topic, script in QUESTIONS.items():
        result = machine.attempt(script)
        lines += [f"{topic}:", *(f"  {line}" for line in (result.stdout + result.stderr).split("\n")
                                 if line)]
    return "\n".join(lines)
