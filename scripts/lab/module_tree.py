# SPDX-License-Identifier: GPL-2.0
"""The modules that a guest can modprobe. A short list keeps depmod and the guest quick."""

import shutil
from pathlib import Path

from . import adapters, cache, host, kbuild
from .kernels import Kernel

# What these depend on comes along. A name that a kernel does not have is passed over.
STOCK_MODULES = """
    virtio_net virtio_blk veth dummy sch_netem sch_prio sch_tbf cls_u32
    rdma_rxe siw rdma_cm rdma_ucm ib_uverbs crc32-pclmul crc32_generic crc32c_generic libcrc32c
    nvme-rdma nvmet-rdma nvme-tcp nvmet-tcp nbd tls rds rds_rdma rds_tcp
    configfs null_blk brd loop scsi_debug sd_mod dm-delay dm-flakey dm-log-writes dm-zero ext4 xfs
    dm-thin-pool crc32c-intel aesni-intel gcm ctr ghash-generic hmac libcurve25519 curve25519-x86_64
    libcurve25519-generic dm-snapshot target_core_iblock tcm_loop raid1 overlay
""".split()


def with_dependencies(kernel: Kernel, names: list[str]) -> list[Path]:
    """The files of these modules and of all that they need, in the order of loading."""
    lines = host.run("sh", "-c", 'modprobe "$@" || true', "-", "-q", "-C", "/dev/null",
                     "-d", kernel.root, "-S", kernel.release, "--show-depends", "-a", *names)
    return list(dict.fromkeys(Path(line.removeprefix("insmod ").strip())
                              for line in lines.splitlines() if line.startswith("insmod ")))


def assemble(kernel: Kernel, root: Path, *, product: bool, adapter: bool) -> None:
    """Fill root/lib/modules with copies, so that a later build cannot disturb a running guest."""
    tree = root / "lib/modules" / kernel.release
    shutil.copytree(_stock_tree(kernel), tree)
    if product:
        kbuild.build_product(kernel, tree / "extra")
    if adapter:
        adapters.interpose(kernel, tree)
    host.run("depmod", "-b", root, kernel.release)


def _stock_tree(kernel: Kernel) -> Path:
    tree = kernel.folder / "stock-modules"
    peers = kbuild.build_peers(kernel)

    def collect() -> None:
        cache.emptied(tree)
        kbuild.install(kernel, with_dependencies(kernel, STOCK_MODULES) + peers, tree / "kernel")
        for index in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
            shutil.copy(kernel.root / "lib/modules" / kernel.release / index, tree)

    return cache.step(f"stock-modules-{kernel.name}", (kernel.identity, STOCK_MODULES, peers), tree,
                      f"collecting the modules of {kernel.name}", collect)
