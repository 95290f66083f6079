# SPDX-License-Identifier: GPL-2.0
"""The initramfs, which only mounts the host's files and starts the agent."""

import shutil
from pathlib import Path

from . import cache, host, kbuild, module_tree
from .kernels import Kernel

INIT = Path(__file__).with_name("init")
BOOT_MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p"]


def prepare(kernel: Kernel) -> Path:
    inputs = (kernel.identity, INIT.read_text(), BOOT_MODULES)
    # Named for its content: checkouts that differ may be booting from one cache.
    archive = kernel.folder / f"initramfs-{cache.digest(inputs)}"

    def pack() -> None:
        modules = module_tree.with_dependencies(kernel, BOOT_MODULES)
        with cache.scratch_folder() as root:
            kbuild.install(modules, root / "modules")
            (root / "modules/order").write_text(
                "".join(module.name.removesuffix(".xz") + "\n" for module in modules))
            shutil.copy("/bin/busybox", root)
            shutil.copy(INIT, root)
            (root / "init").chmod(0o755)
            names = "".join(f"{file.relative_to(root)}\n" for file in sorted(root.rglob("*")))
            host.run("cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", archive,
                     cwd=root, stdin=names)

    return cache.step(f"{kernel.name}-{archive.name}", inputs, archive,
                      f"packing the initramfs for {kernel.name}", pack)
