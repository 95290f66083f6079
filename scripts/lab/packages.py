# SPDX-License-Identifier: GPL-2.0
"""Debian's kernel packages, which are unpacked into the cache and never installed."""

import re
from dataclasses import dataclass
from pathlib import Path

from . import cache, host
from .errors import BuildFailed


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    depends: tuple[str, ...]

    def dependencies(self, pattern: str) -> list["Package"]:
        return [look_up(name) for name in self.depends if re.match(pattern, name)]


def look_up(name: str) -> Package:
    """Ask apt for a package's candidate. That is slow, so the answer lasts until an update."""
    record = cache.ROOT / "packages" / name
    lists = sorted((index.name, index.stat().st_mtime)
                   for index in Path("/var/lib/apt/lists").glob("*_Packages*"))
    cache.step(f"package-{name}", lists, record, f"looking up {name}",
               lambda: record.write_text(host.run("apt-cache", "show", "--no-all-versions", name)))
    fields = dict(re.findall(r"^(\w+): (.*)$", record.read_text(), re.MULTILINE))
    depends = re.findall(r"(?:^|, )([^\s,]+)", fields.get("Depends", ""))
    return Package(name, fields["Version"], tuple(depends))


def unpack(packages: list[Package], folder: Path) -> None:
    with cache.scratch_folder() as downloads:
        try:
            host.run("apt-get", "-qq", "download",
                     *(f"{package.name}={package.version}" for package in packages), cwd=downloads)
        except BuildFailed as error:
            raise BuildFailed(f"{error}\nIf apt's lists are old, run `apt-get update`.") from None
        for archive in downloads.glob("*.deb"):
            host.run("dpkg-deb", "-x", archive, folder)


def source_package(series: str) -> Package:
    return look_up(f"linux-source-{series}")


def kernel_source(series: str) -> Path:
    package = source_package(series)
    tree = cache.ROOT / "source" / package.name

    def extract() -> None:
        with cache.scratch_folder() as scratch:
            unpack([package], scratch)
            # Fresh times make the debug kernel's incremental build notice a new version.
            host.run("tar", "-x", "--touch", "--no-same-owner", "-I", "xz -T0",
                     "-f", scratch / f"usr/src/{package.name}.tar.xz",
                     "-C", cache.emptied(tree), "--strip-components=1")

    return cache.step(f"source-{series}", package.version, tree,
                      f"downloading and unpacking {package.name} {package.version}", extract)
