# SPDX-License-Identifier: GPL-2.0
"""Runs the commands of the operator's guide as they stand, on installed hosts."""

import re

from lab import host, wait_until

GUIDE = host.REPOSITORY / "Documentation/guide.md"
COMMAND = re.compile(r"^(client|server[23]?)# (.*)\n((?:(?!\w+# |```).*\n)*)", re.MULTILINE)


def sections():
    """Each heading's commands, as (host, command, the output that is shown)."""
    _, *parts = re.split(r"^#+ (.*)\n", GUIDE.read_text(), flags=re.MULTILINE)
    return {heading: COMMAND.findall(text) for heading, text in zip(parts[::2], parts[1::2])}


def namespace(guest, number):
    """After a reboot, a namespace may have another's name."""
    return "/dev/" + guest.run(f"grep -lx {number} /sys/block/nvme0n*/nsid").split("/")[3]


def follow(cluster, heading, after_each=lambda: None):
    """Returns what each command printed. SERVER_KEY and the like stand for those hosts' keys."""
    commands = sections()[heading]
    assert commands
    outputs = []
    for name, command, shown in commands:
        command = re.sub(r"\b(CLIENT|SERVER)_KEY\b",
                         lambda found: cluster[found[1].lower()].run("ibtrsctl key show"), command)
        command = re.sub(r"/dev/nvme0n(\d)\b",
                         lambda found: namespace(cluster[name], found[1]), command)
        outputs.append(cluster[name].run(command))
        assert shown.strip() in ("", outputs[-1]), command
        after_each()
    return outputs


def wait_mounted(guest, folder):
    """It only looks, so the boot must do the mounting."""
    wait_until(lambda: f" {folder} " in guest.read("/proc/mounts"), f"{folder} to be mounted",
               timeout=guest.timeout, interval=0.5)


def assert_booted_well(guest):
    state = guest.attempt("systemctl is-system-running --wait").stdout
    assert state == "running\n", guest.run("systemctl --failed; journalctl -b -p warning -n 30")


def failed_jobs(guest):
    """Debian 13 unmounts /run/lock while lvm2-monitor may still be using it."""
    return [line for line in guest.console.text().splitlines()
            if "FAILED" in line and "run-lock.mount" not in line]


class Files:
    """Files of known contents, which are written without a sync."""

    def __init__(self, guest, folder, rng):
        self.guest, self.folder, self.rng = guest, folder, rng
        self.contents = {}

    def add(self):
        self._write_into(self.folder)

    def start_adding(self):
        """For a disk that is out of reach, where even a new name may wait for a read."""
        stage = self.guest.run("mktemp -d -p /run")
        self._write_into(stage)
        return self.guest.start(f"mv {stage}/* {self.folder}; sync -f {self.folder}")

    def _write_into(self, folder):
        for _ in range(4):
            name = f"file{self.rng.getrandbits(64):x}"
            data = self.rng.randbytes(self.rng.randrange(1, 512 << 10))
            self.contents[f"{self.folder}/{name}"] = data
            self.guest.write(f"{folder}/{name}", data)

    def assert_intact(self):
        self.guest.run(f"sync -f {self.folder}; echo 1 >/proc/sys/vm/drop_caches")
        assert self.contents
        assert [path for path, data in self.contents.items()
                if self.guest.read_bytes(path) != data] == []
