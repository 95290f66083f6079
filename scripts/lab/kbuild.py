# SPDX-License-Identifier: GPL-2.0
"""Out-of-tree builds, in the cache: this project's modules, and the peers that Debian omits."""

import filecmp
import os
import shutil
from pathlib import Path

from . import cache, host, kernels
from .errors import BuildFailed
from .kernels import DEBUG, Headers, Kernel

NO_BTF = "CONFIG_DEBUG_INFO_BTF_MODULES="
PEER_FOLDERS = ("drivers/infiniband/sw/siw", "drivers/infiniband/ulp/rtrs", "drivers/block/rnbd")
PEER_KBUILD = "obj-m := siw/ rtrs/ rnbd/\nsubdir-ccflags-y := -I$(M)/rtrs\n"
PEER_OPTIONS = ("RDMA_SIW", "INFINIBAND_RTRS", "INFINIBAND_RTRS_CLIENT", "INFINIBAND_RTRS_SERVER",
                "BLK_DEV_RNBD_CLIENT", "BLK_DEV_RNBD_SERVER")
RAW_VERBS_SOURCE = host.REPOSITORY / "scripts/bench/raw_verbs"
BUILD_PRODUCTS = (".*", "*.o", "*.ko", "*.mod", "*.mod.c", "Module.symvers", "modules.order",
                  "*.probe", "probed.h")


def product_source() -> Path:
    return Path(os.environ.get("IBTRS_KERNEL_SRC") or host.REPOSITORY / "kernel").resolve()


def source_files(folder: Path) -> set[Path]:
    """The files below a folder, relative to it, without those that a build leaves there."""
    return {file.relative_to(folder) for file in folder.rglob("*")
            if file.is_file() and not any(map(file.match, BUILD_PRODUCTS))}


def build_product(kernel: Headers, install_to: Path | None = None) -> Path:
    return build(kernel, product_source(), install_to)


def build(kernel: Headers, source: Path, install_to: Path | None = None, *,
          sparse: bool = False) -> Path:
    """Build a copy of the sources, incrementally, and return its folder. A warning is an error.

    The linter and the guests share one build, and so do all checkouts.
    """
    if not (source / "Kbuild").exists():
        raise BuildFailed(f"{source} has no Kbuild file")
    place = str(source).removeprefix(str(host.REPOSITORY))
    name = f"modules-{cache.digest(place)}"
    # C=2 checks every file every time, where C=1 would pass over those already compiled.
    options = ("W=1", "C=2") if sparse else ("W=1",)
    copy = kernel.folder / name
    cache.step(f"{kernel.name}-{name}-folder", kernel.identity, copy,
               f"starting a fresh build for {kernel.name}", lambda: cache.emptied(copy))
    with cache.locked(f"{kernel.name}-{name}"):
        host.progress(" ".join((f"building {source.name}/ for", kernel.name, *options)))
        _mirror(source, copy)
        _make_without_warnings(kernel, copy, source, options)
        if install_to:
            install(kernel, _built_modules(copy), install_to)
    return copy


def build_peers(kernel: Kernel) -> list[Path]:
    """siw, RTRS and RNBD, unchanged from the kernel's source. The debug kernel has its own siw."""
    if kernel.name == DEBUG:
        return []
    folder = kernel.folder / "peers"

    def compile_all() -> None:
        source = kernels.source(kernel.suite, kernel.series)
        cache.emptied(folder)
        for peer in PEER_FOLDERS:
            shutil.copytree(source / peer, folder / Path(peer).name)
        (folder / "Kbuild").write_text(PEER_KBUILD)
        kernel.make(f"M={folder}", NO_BTF, *(f"CONFIG_{option}=m" for option in PEER_OPTIONS),
                    "modules")

    cache.step(f"peers-{kernel.name}", (kernel.identity, PEER_KBUILD, PEER_OPTIONS), folder,
               f"building siw, RTRS and RNBD for {kernel.name}", compile_all)
    return _built_modules(folder)


def install(kernel: Headers, modules: list[Path], folder: Path) -> None:
    """Copy modules without what is slow to load under emulation: xz, DWARF, BTF and signatures."""
    folder.mkdir(parents=True, exist_ok=True)
    for module in modules:
        copy = Path(shutil.copy(module, folder))
        if copy.suffix == ".xz":
            host.run("xz", "-df", copy)
            copy = copy.with_suffix("")
        kernel.objcopy("--strip-debug", "--remove-section=.BTF", copy)


def _built_modules(folder: Path) -> list[Path]:
    return [folder / Path(line).with_suffix(".ko")
            for line in (folder / "modules.order").read_text().splitlines()]


def _mirror(source: Path, copy: Path) -> None:
    """Copy by content, so that make rebuilds exactly what changed, even if it went back in time."""
    wanted = source_files(source)
    for stale in source_files(copy) - wanted:
        (copy / stale).unlink()
    for file in wanted:
        if not ((copy / file).exists() and filecmp.cmp(source / file, copy / file, shallow=False)):
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / file, copy / file)


def _make_without_warnings(kernel: Headers, copy: Path, source: Path,
                           options: tuple[str, ...]) -> None:
    try:
        output = kernel.make("-k", f"M={copy}", NO_BTF, "KCFLAGS=-Werror", *options, "modules")
    except BuildFailed as error:
        output = str(error)
    if not output:
        return
    # objtool and modpost warn and still leave their results, which would pass in silence next time.
    (copy / "Module.symvers").unlink(missing_ok=True)
    for file in copy.rglob("*.o"):
        if f"{file.relative_to(copy).with_suffix('')}." in output:
            file.unlink()
    raise BuildFailed(f"the build for {kernel.name} is not clean:\n"
                      + output.replace(f"{copy}/", f"{source}/"))
