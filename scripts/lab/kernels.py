# SPDX-License-Identifier: GPL-2.0
"""The kernels that guests boot: two of Debian's, and one built with the sanitizers."""

import functools
from dataclasses import dataclass
from pathlib import Path

from . import cache, host, packages

STOCK_IMAGES = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}
DEBUG = "debug"
DEBUG_SERIES = "6.12"
DEBUG_CONFIG = Path(__file__).with_name("debug-kernel.config")
NAMES = (*STOCK_IMAGES, DEBUG)


@dataclass(frozen=True)
class Kernel:
    name: str
    series: str
    release: str
    identity: str  # changes whenever what was built for this kernel must be built again
    image: Path
    build_dir: Path
    root: Path  # holds lib/modules/<release>

    @property
    def folder(self) -> Path:
        return cache.ROOT / self.name


@functools.cache
def prepare(name: str) -> Kernel:
    return _prepare_debug() if name == DEBUG else _prepare_stock(name)


def _prepare_stock(series: str) -> Kernel:
    image, = packages.look_up(STOCK_IMAGES[series]).dependencies("linux-image-")
    release = image.name.removeprefix("linux-image-")
    root = cache.ROOT / series / "root"
    build_dir = root / f"usr/src/linux-headers-{release}"

    def unpack() -> None:
        headers = packages.look_up(build_dir.name)
        packages.unpack([image, headers, *headers.dependencies("linux-(headers|kbuild)-")],
                        cache.emptied(root))
        makefile = build_dir / "Makefile"
        makefile.write_text(makefile.read_text().replace(" /usr/src/", f" {root}/usr/src/"))
        host.run("depmod", "-b", root, release)

    identity = cache.digest(release, image.version, root)
    cache.step(f"kernel-{series}", identity, root,
               f"downloading and unpacking Linux {release}", unpack)
    return Kernel(series, series, release, identity, root / f"boot/vmlinuz-{release}", build_dir,
                  root)


def _prepare_debug() -> Kernel:
    build_dir = cache.ROOT / DEBUG / "build"
    root = cache.ROOT / DEBUG / "root"
    image = build_dir / "arch/x86/boot/bzImage"

    def build() -> None:
        source = packages.kernel_source(DEBUG_SERIES)
        build_dir.mkdir(exist_ok=True)
        host.make(source, f"O={build_dir}", f"KCONFIG_ALLCONFIG={DEBUG_CONFIG}", "allnoconfig")
        host.make(source, f"O={build_dir}")
        host.make(source, f"O={build_dir}", f"INSTALL_MOD_PATH={cache.emptied(root)}",
                  "modules_install")

    identity = cache.digest(packages.source_package(DEBUG_SERIES).version, DEBUG_CONFIG.read_text())
    cache.step(f"kernel-{DEBUG}", identity, image,
               "building the debug kernel (about 12 minutes on two cores, the first time)", build)
    release = (build_dir / "include/config/kernel.release").read_text().strip()
    return Kernel(DEBUG, DEBUG_SERIES, release, identity, image, build_dir, root)
