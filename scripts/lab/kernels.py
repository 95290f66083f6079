# SPDX-License-Identifier: GPL-2.0
"""The kernels that guests boot: several of Debian's, and one built with the sanitizers."""

import functools
import re
from dataclasses import dataclass, replace
from pathlib import Path

from . import cache, host, packages, toolchains
from .packages import BACKPORTS, BOOKWORM, HOST, TRIXIE, Package, Suite

NEWEST = "newest"
ARM64 = "arm64"
DEBUG = "debug"
# For each suite, the packages that lead to the latest image of each of its kernels.
IMAGES = {BOOKWORM: {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"},
          TRIXIE: {"6.12": "linux-image-amd64"},
          BACKPORTS: {NEWEST: "linux-image-amd64"},
          replace(BACKPORTS, architecture="arm64"): {ARM64: "linux-image-arm64-16k"}}
STOCK = ("6.1", "6.12", NEWEST)
NAMES = (*STOCK, ARM64, DEBUG)
DEBUG_SERIES = "6.12"
DEBUG_CONFIG = Path(__file__).with_name("debug-kernel.config")


@dataclass(frozen=True)
class Headers:
    """Enough of a kernel to build modules for it."""

    name: str
    suite: Suite
    release: str
    identity: str  # changes whenever what was built for this kernel must be built again
    build_dir: Path

    @property
    def series(self) -> str:
        return _series_of(self.release)

    @property
    def folder(self) -> Path:
        return cache.ROOT / self.name

    def make(self, *arguments: str) -> str:
        return host.make(self.build_dir, *arguments, within=toolchains.entry(self.suite))

    def objcopy(self, *arguments: str | Path) -> None:
        host.run(*toolchains.entry(self.suite),
                 f"{toolchains.TARGETS[self.suite.architecture]}-objcopy", *arguments)


@dataclass(frozen=True)
class Kernel(Headers):
    image: Path
    root: Path  # holds lib/modules/<release>


@functools.cache
def prepare(name: str, preferred: Suite = HOST) -> Kernel:
    """A kernel that several suites have is taken from the preferred one."""
    if name == DEBUG:
        return _prepare_debug()
    suites = [suite for suite, images in IMAGES.items() if name in images]
    if len(suites) == 1:
        return _prepare_stock(name, suites[0], IMAGES[suites[0]][name])
    return _prepare_stock(name if preferred == HOST else f"{name}-{preferred.codename}", preferred,
                          IMAGES[preferred][name])


def other_series() -> dict[str, str]:
    """The latest release of each series whose headers the backports have, and no guest boots."""
    releases = re.findall(r"linux-headers-(\d[^-\s]*-amd64)\b", " ".join(
        BACKPORTS.names("linux-headers-")))
    releases.sort(key=lambda release: list(map(int, re.findall(r"\d+", release))))
    booted = {_series_of(_image(suite, leader).name.removeprefix("linux-image-"))
              for suite, images in IMAGES.items() for name, leader in images.items()
              if name in STOCK}
    return {_series_of(release): release for release in releases
            if _series_of(release) not in booted}


def headers(suite: Suite, release: str, name: str | None = None) -> Headers:
    name = name or release
    root = cache.ROOT / name / "headers"
    build_dir = root / f"usr/src/linux-headers-{release}"
    package = suite.look_up(build_dir.name)

    def unpack() -> None:
        # The build's own programs run here, whatever the kernel's architecture.
        programs = [replace(suite, architecture="amd64").look_up(each.name)
                    for each in package.dependencies("linux-kbuild-")]
        packages.unpack([package, *package.dependencies("linux-(headers|base)-"), *programs],
                        cache.emptied(root))
        makefile = build_dir / "Makefile"
        makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))

    identity = cache.digest(release, package.version, root)
    cache.step(f"headers-{name}", identity, root, f"downloading the headers of {release}", unpack)
    return Headers(name, suite, release, identity, build_dir)


def source(suite: Suite, series: str) -> Path:
    package = _source_package(suite, series)
    tree = cache.ROOT / "source" / package.name

    def extract() -> None:
        with cache.scratch_folder() as scratch:
            packages.unpack([package], scratch)
            # Fresh times make the debug kernel's incremental build notice a new version.
            host.run("tar", "-x", "--touch", "--no-same-owner", "-I", "xz -T0",
                     "-f", scratch / f"usr/src/{package.name}.tar.xz",
                     "-C", cache.emptied(tree), "--strip-components=1")

    return cache.step(f"source-{series}", package.version, tree,
                      f"downloading and unpacking {package.name} {package.version}", extract)


def _source_package(suite: Suite, series: str) -> Package:
    return suite.look_up(f"linux-source-{series}")


def _series_of(release: str) -> str:
    return ".".join(release.split(".")[:2])


def _image(suite: Suite, leader: str) -> Package:
    package, = suite.look_up(leader).dependencies("linux-image-")
    return package


def _prepare_stock(name: str, suite: Suite, leader: str) -> Kernel:
    package = _image(suite, leader)
    release = package.name.removeprefix("linux-image-")
    root = cache.ROOT / name / "root"

    def unpack() -> None:
        packages.unpack([package, *package.dependencies("linux-(base|binary|modules)-")],
                        cache.emptied(root))
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
        host.run("depmod", "-b", root, release)

    cache.step(f"kernel-{name}", (release, package.version), root,
               f"downloading and unpacking Linux {release}", unpack)
    return Kernel(**vars(headers(suite, release, name)), image=min(root.rglob("vmlinuz*")),
                  root=root)


def _prepare_debug() -> Kernel:
    build_dir = cache.ROOT / DEBUG / "build"
    root = cache.ROOT / DEBUG / "root"
    image = build_dir / "arch/x86/boot/bzImage"

    def build() -> None:
        tree = source(HOST, DEBUG_SERIES)
        build_dir.mkdir(exist_ok=True)
        host.make(tree, f"O={build_dir}", f"KCONFIG_ALLCONFIG={DEBUG_CONFIG}", "allnoconfig")
        host.make(tree, f"O={build_dir}")
        host.make(tree, f"O={build_dir}", f"INSTALL_MOD_PATH={cache.emptied(root)}",
                  "modules_install")

    identity = cache.digest(_source_package(HOST, DEBUG_SERIES).version, DEBUG_CONFIG.read_text())
    cache.step(f"kernel-{DEBUG}", identity, image,
               "building the debug kernel (about 12 minutes on two cores, the first time)", build)
    release = (build_dir / "include/config/kernel.release").read_text().strip()
    return Kernel(DEBUG, HOST, release, identity, build_dir, image, root)
