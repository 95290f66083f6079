# SPDX-License-Identifier: GPL-2.0
"""The project's Debian packages: built in one clean root, and installed in another."""

import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from . import cache, debian_root, host, kbuild, kernels
from .packages import BACKPORTS, BOOKWORM, TRIXIE, Suite

SOURCES = ("Documentation", "debian", "kernel", "packaging", "userspace")
HOST_PACKAGES = """
    systemd-sysv udev dbus ifupdown iproute2 dkms openssl libsodium23 curl
    e2fsprogs xfsprogs fdisk lvm2 thin-provisioning-tools mdadm python3-minimal
""".split()


@dataclass(frozen=True)
class Debian:
    """A release that users have, with the two kernels that its hosts boot."""

    suite: Suite
    kernel_names: tuple[str, str]
    kernel_suite: Suite

    def __str__(self) -> str:
        return self.suite.codename

    @property
    def folder(self) -> Path:
        return cache.ROOT / "debian" / str(self)

    def kernel(self, name: str) -> kernels.Kernel:
        return kernels.prepare(name, self.suite)

    @cached_property
    def builder_root(self) -> Path:
        """What debian/control asks for, and the few tools of `packages`."""
        control = (host.REPOSITORY / "debian/control").read_text()
        field = control.partition("Build-Depends:\n")[2].partition("\nStandards-Version")[0]
        names = re.findall(r"^ ([^\s,]+)", field, re.MULTILINE)
        return debian_root.bootstrap(self.suite, "build",
                                     ["build-essential", "git", "ccache", "lintian", *names])

    @cached_property
    def host_root(self) -> Path:
        """A storage host before IBTRS, with both kernels and their headers."""
        wanted = [self.kernel_suite.look_up(f"linux-{part}-{self.kernel(name).release}")
                  for name in self.kernel_names for part in ("image", "headers")]
        wanted.append(self.kernel_suite.look_up("linux-base"))
        for library in ("libfmt", "libgrpc++"):
            wanted += self.suite.look_up(f"{library}-dev").dependencies(re.escape(library))
        return debian_root.bootstrap(self.kernel_suite, "boot", [
            *HOST_PACKAGES, *(f"{package.name}={package.version}" for package in wanted)])

    @cached_property
    def packages(self) -> Path:
        """The folder of what `make deb` makes of a git clone of the working tree."""
        root, result = self.builder_root, self.folder / "packages"
        files = sorted([Path("Makefile"), *(
            folder / file for folder in map(Path, SOURCES)
            for file in kbuild.source_files(host.REPOSITORY / folder))])
        contents = [(str(file), (host.REPOSITORY / file).read_bytes()) for file in files]

        def make() -> None:
            exchange = self.folder / "building"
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
            for file in exchange.glob("*ibtrs*"):
                shutil.move(file, result)

        return cache.step(f"{self}-packages", (debian_root.identity(root), contents), result,
                          f"building the packages for {self}", make)

    def package(self, name: str) -> Path:
        file, = self.packages.glob(f"{name}_*.deb")
        return file

    @cached_property
    def root_with_modules(self) -> Path:
        """The host's root with ibtrs-dkms installed, which is far too slow under emulation."""
        root, deb, result = self.host_root, self.package("ibtrs-dkms"), self.folder / "modules.tar"
        return cache.step(
            f"{self}-modules", (debian_root.identity(root), deb.read_bytes()), result,
            "installing ibtrs-dkms, which builds the modules for each kernel",
            lambda: debian_root.run_in(root, f"apt-get -qy install /mnt/{deb.name}", self.packages,
                                       result))


DEBIANS = (Debian(BOOKWORM, ("6.1", "6.12"), BOOKWORM),
           Debian(TRIXIE, ("6.12", kernels.NEWEST), BACKPORTS))
