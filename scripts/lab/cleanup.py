# SPDX-License-Identifier: GPL-2.0
"""Returns guests to how they booted, and checks that nothing was left behind."""

import errno
from contextlib import suppress

from . import disks, ibnbd
from .errors import KernelComplaint, LabError
from .guest import Guest
from .links import Link
from .machine import Machine
from .network import DRIVER_MODULES

PRODUCT_PREFIXES = ("ibtrs_", "ibnbd_")
KMEMLEAK = "/sys/kernel/debug/kmemleak"
KMEMLEAK_MINIMUM_AGE_S = 5
FAULT_INJECTORS = ("failslab", "fail_page_alloc")


def reset_clients(guests: list[Guest], links: list[Link]) -> None:
    for guest in guests:
        _stop_injecting_faults(guest)
        _bring_cpus_online(guest)
        disks.resume_all_mapped(guest)
    for link in links:
        link.heal()
    for guest in guests:
        _release_mapped_disks(guest)


def reset(guests: list[Guest], links: list[Link]) -> None:
    reset_clients(guests, links)
    for guest in guests:
        for export in ibnbd.Server(guest).exports():
            export.remove(force=True)
        guest.run_deferred()
        unload_product(guest)
        guest.run("rm -rf /etc/ibtrs /var/lib/ibtrs /run/ibtrs /dev/ibtrs")
    for link in links:
        _restore_rdma_devices(link)


def unload_product(guest: Machine) -> None:
    # The newest module is listed first, so each comes before those that it needs.
    modules = [line.split()[0] for line in guest.read("/proc/modules").splitlines()
               if line.startswith(PRODUCT_PREFIXES)]
    if modules:
        # The last reference may be dropped by a work item, a moment after the last close.
        guest.run(f"""
            for module in {' '.join(modules)}; do
                for _ in {{1..100}}; do
                    read -r users </sys/module/$module/refcnt
                    ((users)) || break
                    sleep 0.1
                done
                rmmod $module
            done""")


def unload_driver(guest: Guest, links: list[Link]) -> None:
    """The drivers warn about any queue pair, registration or domain that was never freed."""
    if guest.hardware.config.tcp:
        return
    for end in (end for link in links for end in link.ends if end.guest is guest):
        end.delete_rdma_device()
    guest.run(f"rmmod {DRIVER_MODULES[guest.hardware.config.driver]}")


def check_leaks(guest: Guest) -> None:
    """Ask kmemleak, which reports only objects that are old enough and unchanged over two scans."""
    guest.run(f"echo scan >{KMEMLEAK} & sleep {KMEMLEAK_MINIMUM_AGE_S}; wait $!; "
              f"echo scan >{KMEMLEAK}")
    if report := guest.read(KMEMLEAK):
        guest.write(KMEMLEAK, "clear")
        raise KernelComplaint(f"{guest.name} leaked memory:\n{report}")


def _release_mapped_disks(guest: Guest) -> None:
    has_mirrors = guest.exists("/run/ibtrs/mirrors")
    if has_mirrors:
        guest.kill_jobs()  # their service among them, which would attach the legs again
    for disk in ibnbd.Client(guest).disks():
        # A job or a mount must not wait for a path that was left disconnected.
        try:
            disk.write("no_path_timeout_s", 0)
            if has_mirrors:
                disk.write("leg", "none")
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENODEV):  # a job has just unmapped it
                raise
    for job in guest.kill_jobs():
        job.wait(check=False)
    disks.unmount_all(guest)
    if has_mirrors:
        disks.stop_arrays(guest)
    for disk in ibnbd.Client(guest).disks():
        disk.unmap(force=True)


def _stop_injecting_faults(guest: Guest) -> None:
    if guest.hardware.config.debug:
        for injector in FAULT_INJECTORS:
            guest.write(f"/sys/kernel/debug/{injector}/probability", 0)


def _bring_cpus_online(guest: Guest) -> None:
    cpus = "/sys/devices/system/cpu"
    if guest.read(f"{cpus}/online") != guest.read(f"{cpus}/present"):
        guest.run(f"for cpu in {cpus}/cpu[1-9]*; do echo 1 >$cpu/online; done")


def _restore_rdma_devices(link: Link) -> None:
    for end in link.ends:
        end.renew_queue()
        # Losing the carrier can leave rxe's management queue pair in the error state for good.
        if link.lost_carrier and end.has_rdma_device():
            end.delete_rdma_device()
        if not (link.config.tcp or end.has_rdma_device()):
            end.add_rdma_device()
    link.lost_carrier = False


def show_blocked_tasks(guest: Guest) -> None:
    """Put the stacks of blocked tasks on the console, if the guest still answers."""
    with suppress(LabError):
        guest.write("/proc/sysrq-trigger", "w", timeout=10)
