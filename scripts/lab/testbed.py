# SPDX-License-Identifier: GPL-2.0
"""The lab itself: a client, a server and the links between them."""

from collections.abc import Mapping
from contextlib import ExitStack

from . import cache, cleanup, host, kernels, module_tree, network
from .config import Config
from .fleet import Fleet
from .guest import Guest
from .links import IPV4_NETWORKS, Link
from .qemu import Hardware
from .waiting import wait_until
from .wire import make_wire


class Lab(Fleet):
    """Boots on entering a `with` block. Unless the topology is "pair", `client` is `server`.

    `disks` gives the server virtio disks that outlive a reboot, as MiB by serial number. Without
    `product`, this project's modules are neither built nor available.
    """

    def __init__(self, config: Config = Config(), *, disks: Mapping[str, int] | None = None,
                 product: bool = True) -> None:
        super().__init__()
        self.config = config
        self._kernel = kernels.prepare(config.kernel)
        with ExitStack() as resources:
            self._folder = resources.enter_context(cache.scratch_folder())
            self.shared = self._folder / "shared"  # /run/lab in the guests, and writable
            module_tree.assemble(self._kernel, self.shared, product=product,
                                 adapter=bool(config.adapter))
            (self.shared / "checkout").write_text(str(host.REPOSITORY))
            names = ("server", "client") if config.topology == "pair" else ("guest",)
            self.guests = [self._make_guest(name) for name in names]
            self.server, self.client = self.guests[0], self.guests[-1]
            count = 1 if config.topology == "loopback" else len(IPV4_NETWORKS)
            self.links = [Link(config, index, self.client, self.server) for index in range(count)]
            if config.topology == "pair":
                self._lay_wires(resources)
            self._attach_disks(disks or {})
            self._resources = resources.pop_all()

    def __enter__(self) -> "Lab":
        host.progress(f"booting {self.config}")
        try:
            self.boot(*self.guests)
        except BaseException:
            self.close()
            raise
        return self

    def boot(self, *guests: Guest) -> None:
        """Boot guests that are off. Their links come up healthy, and no service is loaded."""
        for guest in guests:
            guest.power_on()
        for guest in guests:
            guest.wait_booted()
        for job in [guest.start(network.setup_script(self.config, guest, self.links))
                    for guest in guests]:
            job.wait()
        for guest in guests:
            if self.config.debug:
                guest.write(cleanup.KMEMLEAK, "scan=off")
            self._stop_draining(guest)

    def kill(self, guest: Guest) -> None:
        super().kill(guest)
        for end in (end for link in self.links for end in link.ends if end.guest is guest):
            end.heal()

    def shut_down(self, guest: Guest) -> None:
        """Have the kernel power off in good order, which runs its reboot notifiers."""
        guest.start("echo o >/proc/sysrq-trigger")
        wait_until(lambda: not guest.qemu.running, f"{guest.name} to power off")
        self.kill(guest)

    def reboot(self, guest: Guest) -> None:
        self.kill(guest)
        self.boot(guest)

    def check_leaks(self) -> None:
        """Raise if kmemleak finds anything. Only the debug kernel can tell."""
        if self.config.debug:
            for guest in self.guests:
                cleanup.check_leaks(guest)

    def reset_clients(self) -> None:
        """The first half of a reset: undo faults, jobs and mappings."""
        cleanup.reset_clients([guest for guest in self.guests if guest.powered], self.links)

    def reset(self) -> None:
        """Undo faults, jobs, mappings, exports and disks, and unload this project's modules."""
        self.boot(*(guest for guest in self.guests if not guest.powered))
        cleanup.reset(self.guests, self.links)
        self.check_kernels()
        for guest in self.guests:
            guest.console.forget()

    def retire(self) -> None:
        """After a reset, unload the RDMA driver too, and look for leaks."""
        for guest in self.guests:
            cleanup.unload_driver(guest, self.links)
        self.check_leaks()
        self.check_kernels()

    def _make_guest(self, name: str) -> Guest:
        return Guest(name, Hardware(self.config, self._kernel, self.shared,
                                    self._folder / f"{name}.console"))

    def _lay_wires(self, resources: ExitStack) -> None:
        for link in self.links:
            for end, wire in zip(link.ends, make_wire()):
                end.guest.hardware.nics[end.mac] = resources.enter_context(wire)

    def _attach_disks(self, sizes: Mapping[str, int]) -> None:
        for serial, size_mib in sizes.items():
            file = self._folder / f"{serial}.disk"
            with file.open("wb") as disk:
                disk.truncate(size_mib << 20)
            self.server.hardware.disks[serial] = file
