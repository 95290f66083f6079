# SPDX-License-Identifier: GPL-2.0
"""One QEMU process. Every connection to it is an inherited socket, which nothing else can reach."""

import json
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from . import adapters, emulator, host, initramfs, userland
from .accelerator import kvm_works
from .config import Config
from .errors import LabError
from .kernels import Kernel

MEMORY_MIB = 2048
MTU = 9000
HUNG_TASK_S = 60
INSTALLED_HUNG_TASK_S = 300  # I/O may wait out a server's whole reboot


class Board(NamedTuple):
    machine: str
    emulated_cpu: str
    console: str


BOARDS = {
    # The older machine's interrupt routing is an ACPI loop, which takes the debug kernel minutes.
    # With ERMS or FSRM the kernel copies memory a byte at a time, as TCG sees it.
    "amd64": Board("q35", "max,-erms,-fsrm,-la57", "ttyS0"),
    "arm64": Board("virt", "neoverse-n1", "ttyAMA0")}


@dataclass
class Hardware:
    """What stays the same when a guest boots again."""

    config: Config
    kernel: Kernel
    shared: Path
    console: Path
    nics: dict[str, socket.socket] = field(default_factory=dict)  # by MAC address
    disks: dict[str, Path] = field(default_factory=dict)  # by serial number
    namespaces: list[Path] = field(default_factory=list)  # of one NVMe drive
    root: Path | None = None  # a disk to boot from, in place of the host's files
    initramfs: Path | None = None  # for that disk, in place of the lab's own


class Qemu:
    def __init__(self, hardware: Hardware) -> None:
        command = [*_processor(hardware), *_system(hardware), *_devices(hardware)]
        self.agent, agent = socket.socketpair()
        self.terminal, terminal = socket.socketpair()
        self._monitor, monitor = socket.socketpair()
        far_ends = {"agent": agent, "terminal": terminal, "monitor": monitor}
        for name, end in far_ends.items():
            command += ["-chardev", f"socket,id={name},fd={end.fileno()}"]
        command += ["-mon", "monitor,mode=control", "-device", "virtio-serial-pci,max_ports=2",
                    "-device", "virtconsole,chardev=terminal",
                    "-device", "virtserialport,chardev=agent,name=agent"]
        with agent, terminal, monitor, hardware.console.open("ab") as console:
            self._process = subprocess.Popen(
                command, env=host.environment(), start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=console, stderr=console,
                pass_fds=[end.fileno() for end in (*far_ends.values(), *hardware.nics.values())])
        self._monitor.settimeout(30)
        self._replies = self._monitor.makefile("rb")
        self._negotiated = False

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        self._monitor.close()
        self.terminal.close()

    def set_carrier(self, nic: int, up: bool) -> None:
        self._execute("set_link", name=f"nic{nic}", up=up)

    def cpu_threads(self) -> set[int]:
        return {cpu["thread-id"] for cpu in self._execute("query-cpus-fast")}

    def _execute(self, command: str, **arguments: object) -> Any:
        if not self._negotiated:
            self._negotiated = True
            self._execute("qmp_capabilities")
        self._monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        for reply in map(json.loads, self._replies):
            if "return" in reply:
                return reply["return"]
            if "error" in reply:
                raise LabError(f"QEMU refused {command}: {reply['error']['desc']}")
        raise LabError(f"QEMU exited during {command}")


def _has_threads(hardware: Hardware) -> bool:
    """A thread for each emulated CPU makes loading a module or starting a program dearer."""
    config = hardware.config
    return (config.parallel or config.fast) and not config.count and not kvm_works(hardware.kernel)


def _needs_repatch(hardware: Hardware) -> bool:
    return _has_threads(hardware) and hardware.kernel.suite.architecture == "amd64"


def _processor(hardware: Hardware) -> list[str]:
    config, architecture = hardware.config, hardware.kernel.suite.architecture
    cpus = ["-smp", "1" if config.count else "16" if config.many else "2"]
    if not config.count and kvm_works(hardware.kernel):
        return [*emulator.command(), "-accel", "kvm", *cpus, "-cpu", "host"]
    return [*emulator.command(architecture),
            "-accel", f"tcg,thread={'multi' if _has_threads(hardware) else 'single'}", *cpus,
            *(["-icount", "shift=0,sleep=off"] if config.count else []),
            "-cpu", BOARDS[architecture].emulated_cpu]


def _system(hardware: Hardware) -> list[str]:
    config, board = hardware.config, BOARDS[hardware.kernel.suite.architecture]
    # A counting guest's clock leaps whenever it waits for the host.
    hung_task_s = 0 if config.count else INSTALLED_HUNG_TASK_S if hardware.root else HUNG_TASK_S
    parameters = [f"console={board.console} loglevel=4 printk.devkmsg=on",
                  "panic=-1 panic_on_warn=1 oops=panic", *adapters.boot_parameters(config),
                  f"sysctl.kernel.hung_task_timeout_secs={hung_task_s} hung_task_panic=1",
                  "mitigations=off tsc=reliable no_timer_check nokaslr cryptomgr.notests",
                  "norandmaps"]  # or TCG would translate every program anew each time it starts
    if hardware.root:
        parameters.append("root=/dev/vda rw net.ifnames=0 systemd.log_color=0")
    elif not (config.measuring or config.debug):
        parameters.append("slub_debug=FZP")
    if _needs_repatch(hardware):
        parameters.append("maxcpus=1 noreplace-smp")  # until init has loaded that module
    if config.wide:
        parameters.append("possible_cpus=512")
    if config.noipv6:
        parameters.append("ipv6.disable=1")
    return ["-machine", board.machine, "-m", str(MEMORY_MIB), "-serial", "stdio",
            "-kernel", str(hardware.kernel.image), "-append", " ".join(parameters),
            *_root(hardware)]


def _root(hardware: Hardware) -> list[str]:
    if hardware.root:
        archive = hardware.initramfs or initramfs.prepare(hardware.kernel, "init-installed")
        return ["-initrd", str(archive),
                "-drive", f"if=none,id=root,format=raw,cache=unsafe,file={hardware.root}",
                "-device", "virtio-blk-pci,drive=root"]
    root, share = userland.root(hardware.kernel), "security_model=none,multidevs=remap"
    return ["-initrd", str(initramfs.prepare(hardware.kernel, repatch=_needs_repatch(hardware))),
            "-virtfs", f"local,path={root},mount_tag=root,readonly=on,{share}",
            "-virtfs", f"local,path=/,mount_tag=host,readonly=on,{share}",
            "-virtfs", f"local,path={hardware.shared},mount_tag=lab,{share}"]


def _devices(hardware: Hardware) -> list[str]:
    options = []
    for index, (mac, wire) in enumerate(hardware.nics.items()):
        options += ["-netdev", f"dgram,id=wire{index},local.type=fd,local.str={wire.fileno()}",
                    "-device", f"virtio-net-pci,id=nic{index},netdev=wire{index},mac={mac},"
                               f"host_mtu={MTU},rx_queue_size=1024,romfile="]
    for index, (serial, file) in enumerate(hardware.disks.items()):
        options += ["-drive", f"if=none,id=disk{index},format=raw,discard=unmap,file={file}",
                    "-device", f"virtio-blk-pci,drive=disk{index},serial={serial}"]
    if hardware.namespaces:
        options += ["-device", f"nvme,serial={hardware.console.stem}"]
    for index, file in enumerate(hardware.namespaces):
        options += ["-drive", f"if=none,id=ns{index},format=raw,discard=unmap,file={file}",
                    "-device", f"nvme-ns,drive=ns{index}"]
    return options
