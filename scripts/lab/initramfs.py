# SPDX-License-Identifier: GPL-2.0
"""The initramfs, which only mounts the host's files or the guest's own disk, and hands over."""

import shutil
from pathlib import Path

from . import cache, host, kbuild, module_tree, userland
from .kernels import Kernel

REPATCH_SOURCE = Path(__file__).with_name("repatch")
BOOT_MODULES = {"init": ["virtio_pci", "virtio_console", "9pnet_virtio", "9p"],
                "init-installed": ["virtio_pci", "virtio_console", "virtio_blk", "virtio_net",
                                   "ext4"]}


def prepare(kernel: Kernel, script: str = "init", *, repatch: bool = False) -> Path:
    init = Path(__file__).with_name(script)
    inputs = (kernel.identity, init.read_text(), BOOT_MODULES[script],
              repatch and (REPATCH_SOURCE / "lab_repatch.c").read_text())
    # Named for its content: checkouts that differ may be booting from one cache.
    archive = kernel.folder / f"initramfs-{cache.digest(inputs)}"

    def pack() -> None:
        modules = module_tree.with_dependencies(kernel, BOOT_MODULES[script])
        if repatch:
            modules.append(kbuild.build(kernel, REPATCH_SOURCE) / "lab_repatch.ko")
        with cache.scratch_folder() as root:
            kbuild.install(kernel, modules, root / "modules")
            (root / "modules/order").write_text(
                "".join(module.name.removesuffix(".xz") + "\n" for module in modules))
            shutil.copy(userland.root(kernel) / "bin/busybox", root)
            shutil.copy(init, root / "init")
            (root / "init").chmod(0o755)
            names = "".join(f"{file.relative_to(root)}\n" for file in sorted(root.rglob("*")))
            host.run("cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", archive,
                     cwd=root, stdin=names)

    return cache.step(f"{kernel.name}-{archive.name}", inputs, archive,
                      f"packing the initramfs for {kernel.name}", pack)
