# SPDX-License-Identifier: GPL-2.0
"""Guests that boot a Debian of their own under systemd, and have only the packages of IBTRS."""

import functools
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from . import cache, debian_root, host
from .config import Config
from .debs import Debian
from .fleet import Fleet
from .guest import Guest
from .links import HOST_NUMBERS, IPV4_NETWORKS
from .qemu import MTU, Hardware
from .waiting import wait_until
from .wire import make_wire

COMMAND_LIMIT_S = 300
OLDER, NEWER = range(2)
NETWORKS = (*IPV4_NETWORKS, "203.0.113")
AGENT = Path(__file__).with_name("agent.py")
# The agent answers while the boot still waits. The rest spares the emulation what no test needs.
PREPARE_ROOT = """
    install -D /mnt/agent.py /opt/lab/agent.py
    cd /etc/systemd/system
    cat >lab-agent.service <<END
    [Service]
    ExecStart=/usr/bin/python3 -I -S /opt/lab/agent.py
    [Install]
    WantedBy=multi-user.target
    END
    systemctl enable lab-agent

    mkdir systemd-udev-trigger.service.d
    cat >systemd-udev-trigger.service.d/lab.conf <<END
    [Service]
    ExecStart=
    ExecStart=udevadm trigger --action=add --subsystem-match=block --subsystem-match=net
    END
    echo nvme >/etc/modules-load.d/lab.conf
    systemctl mask apt-daily{,-upgrade}.timer {dpkg-db-backup,e2scrub_all,fstrim}.timer \\
        {e2scrub_reap,modprobe@,systemd-binfmt,systemd-update-utmp{,-runlevel}}.service \\
        {dev-hugepages,dev-mqueue,sys-kernel-debug,sys-kernel-tracing}.mount getty.target
    rm -r /usr/src/linux-headers-* /usr/lib/gcc
    """


@dataclass(frozen=True)
class Host:
    name: str
    kernel: int  # OLDER or NEWER, of the cluster's Debian
    networks: Sequence[int]  # those of eth0, eth1 and so on; each joins the client to one server
    nvme_mib: Sequence[int] = ()  # the sizes of /dev/nvme0n1, nvme0n2 and so on, at first

    def address(self, network: int) -> str:
        role = "client" if self.name == "client" else "server"
        return f"{NETWORKS[network]}.{HOST_NUMBERS[role]}"


@functools.cache
def root_disk(debian: Debian) -> Path:
    root, disk = debian.root_with_modules, debian.folder / "root.ext4"

    def make() -> None:
        with cache.scratch_folder() as exchange:
            shutil.copy(AGENT, exchange)
            debian_root.run_in(root, PREPARE_ROOT, exchange, disk)

    return cache.step(f"{debian}-disk", (debian_root.identity(root), PREPARE_ROOT,
                                         AGENT.read_text()),
                      disk, "making the guests' root disk", make)


class Cluster(Fleet):
    """Entering a `with` block boots the hosts, sets up their networks and installs ibtrs-tools."""

    def __init__(self, debian: Debian, *hosts: Host) -> None:
        super().__init__()
        self.debian = debian
        self._hosts = hosts
        with ExitStack() as resources:
            self._folder = resources.enter_context(cache.scratch_folder())
            self._by_name = {spec.name: self._make_guest(spec) for spec in hosts}
            self.guests = list(self._by_name.values())
            wires = [[resources.enter_context(end) for end in make_wire()] for _ in NETWORKS]
            for number, spec in enumerate(hosts):
                for network in spec.networks:
                    mac = f"02:00:00:00:{network:02x}:{number:02x}"
                    self[spec.name].hardware.nics[mac] = wires[network].pop()
            self._resources = resources.pop_all()

    def __getitem__(self, name: str) -> Guest:
        return self._by_name[name]

    def __enter__(self) -> "Cluster":
        host.progress("booting " + ", ".join(self._by_name) + " under systemd")
        try:
            self.boot(*self.guests)
            for job in [self[spec.name].start(self._set_up(spec)) for spec in self._hosts]:
                job.wait()
        except BaseException:
            self.close()
            raise
        return self

    def boot_missing(self) -> None:
        """After a test that failed half-way."""
        self.boot(*(guest for guest in self.guests if not guest.powered))

    def shut_down(self, guest: Guest) -> None:
        """By a reboot, at whose end QEMU exits."""
        guest.start("systemctl reboot")
        wait_until(lambda: not guest.qemu.running, f"{guest.name} to shut down",
                   timeout=COMMAND_LIMIT_S)
        self.kill(guest)

    def reboot(self, guest: Guest) -> None:
        self.shut_down(guest)
        self.boot(guest)

    def _make_guest(self, spec: Host) -> Guest:
        name = self.debian.kernel_names[spec.kernel]
        hardware = Hardware(Config(name, topology="pair"), self.debian.kernel(name),
                            self._folder, self._folder / f"{spec.name}.console",
                            root=self._folder / f"{spec.name}.root")
        host.run("cp", "--reflink=auto", "--sparse=always", root_disk(self.debian),
                 str(hardware.root))
        for number, size_mib in enumerate(spec.nvme_mib):
            hardware.namespaces.append(self._folder / f"{spec.name}.nvme{number}")
            with hardware.namespaces[-1].open("wb") as disk:
                disk.truncate(size_mib << 20)
        guest = Guest(spec.name, hardware)
        guest.timeout = COMMAND_LIMIT_S
        return guest

    def _set_up(self, spec: Host) -> str:
        """ifupdown takes links down at shutdown, so a wrong order shows."""
        guest = self[spec.name]
        guest.write("/etc/hostname", spec.name + "\n")
        guest.write("/etc/network/interfaces", "".join(
            f"auto eth{index}\niface eth{index} inet static\n"
            f"  address {spec.address(network)}/24\n  mtu {MTU}\n"
            for index, network in enumerate(spec.networks)))
        guest.write("/root/ibtrs-tools.deb", self.debian.package("ibtrs-tools").read_bytes())
        return f"""
            systemctl start multi-user.target
            # Linux scans namespaces in parallel, so a later boot may number them differently.
            for ((n = 1; n <= {len(spec.nvme_mib)}; n++)); do
                until [[ -e /sys/block/nvme0n$n/nsid ]]; do sleep 0.1; done
                [[ $(</sys/block/nvme0n$n/nsid) != "$n" ]] || continue
                udevadm settle; rmmod nvme; modprobe nvme; n=0
            done
            udevadm settle; ifup -a; dpkg -i /root/ibtrs-tools.deb; sync"""
