# SPDX-License-Identifier: GPL-2.0
"""The project's Debian packages: built in one clean root, and installed in another."""

import functools
import re
import shutil
from pathlib import Path

from . import cache, debian_root, host, kbuild, kernels, packages

FOLDER = cache.ROOT / "debian"
SOURCES = ("Documentation", "debian", "kernel", "packaging", "userspace")
HOST_PACKAGES = """
    systemd-sysv udev dbus ifupdown iproute2 dkms openssl libfmt9
    e2fsprogs xfsprogs fdisk lvm2 mdadm python3-minimal
""".split()


def builder_root() -> Path:
    """What debian/control asks for, and the few tools of `build`."""
    control = (host.REPOSITORY / "debian/control").read_text()
    field = control.partition("Build-Depends:\n")[2].partition("\nStandards-Version")[0]
    names = re.findall(r"^ ([^\s,]+)", field, re.MULTILINE)
    return debian_root.bootstrap("build", ["build-essential", "git", "ccache", "lintian", *names])


def host_root() -> Path:
    """A storage host before IBTRS, with each of the lab's stock kernels and its headers."""
    wanted = [packages.look_up(f"linux-{part}-{kernels.prepare(name).release}")
              for name in kernels.STOCK_IMAGES for part in ("image", "headers")]
    return debian_root.bootstrap(
        "boot", [*HOST_PACKAGES, *(f"{package.name}={package.version}" for package in wanted)])


@functools.cache
def build() -> Path:
    """The folder of what `make deb` makes of a git clone of the working tree."""
    root, result = builder_root(), FOLDER / "packages"
    files = sorted([Path("Makefile"), *(
        folder / file for folder in map(Path, SOURCES)
        for file in kbuild.source_files(host.REPOSITORY / folder))])
    contents = [(str(file), (host.REPOSITORY / file).read_bytes()) for file in files]

    def make() -> None:
        exchange = FOLDER / "building"
        origin = cache.emptied(exchange / "origin")
        for file in files:
            (origin / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(host.REPOSITORY / file, origin / file)
        debian_root.run_in(root, """
            cd /mnt/origin
            git init -q && git add . && git -c user.name=lab -c user.email= commit -qm snapshot
            git clone -q file:///mnt/origin /tmp/ibtrs
            cd /tmp/ibtrs
            export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_DIR=/mnt/ccache CCACHE_MAXSIZE=100M
            make deb
            cp build/deb/* /mnt
            """, exchange)
        cache.emptied(result)
        for file in exchange.glob("ibtrs*"):
            shutil.move(file, result)

    return cache.step("debian-packages", (debian_root.identity(root), contents), result,
                      "building the Debian packages", make)


def package(name: str) -> Path:
    file, = build().glob(f"{name}_*.deb")
    return file


@functools.cache
def root_with_modules() -> Path:
    """The host's root with ibtrs-dkms installed, which is far too slow to do under emulation."""
    root, deb, result = host_root(), package("ibtrs-dkms"), FOLDER / "modules.tar"
    return cache.step(
        "debian-modules", (debian_root.identity(root), deb.read_bytes()), result,
        "installing ibtrs-dkms, which builds the modules for each kernel",
        lambda: debian_root.run_in(root, f"apt-get -qy install /mnt/{deb.name}", build(), result))
