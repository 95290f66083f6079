# SPDX-License-Identifier: GPL-2.0
"""A host's keys, as ibtrs_core holds them."""

import os

from .machine import Machine
from .sysfs import Folder

KEY_SIZE = 32


class Core(Folder):
    def __init__(self, guest: Machine) -> None:
        super().__init__(guest, "/sys/kernel/ibtrs_core")

    @property
    def public_keys(self) -> list[str]:
        return self.read("public_keys").replace(",", " ").split()

    def load_keys(self, *private: bytes) -> list[str]:
        """Returns their public halves."""
        if not self.exists():
            self.guest.modprobe("ibtrs_core")
        self.write("private_keys", b"".join(private))
        return self.public_keys


def key_of(guest: Machine) -> str:
    """Its public key, which is made if it has none."""
    core = Core(guest)
    if not (core.exists() and core.public_keys):
        # The lab has no udev, which would load the processor's ciphers.
        guest.attempt("modprobe -qa aesni-intel crc32c-intel")
        core.load_keys(os.urandom(KEY_SIZE))
    return core.public_keys[0]


def map_options(client: Machine, server: Machine, level: str) -> dict[str, object]:
    """For a session at that level. Only `encrypt` gets keys."""
    if level == "none":
        return {}
    key_of(client)
    return {"server_key": key_of(server)} if level == "encrypt" else {"protect": level}
