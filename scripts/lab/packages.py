# SPDX-License-Identifier: GPL-2.0
"""Packages of any Debian suite, which are unpacked into the cache and never installed."""

import functools
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import cache, host
from .errors import BuildFailed

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
HOST_CODENAME = platform.freedesktop_os_release().get("VERSION_CODENAME", "")


@dataclass(frozen=True)
class Suite:
    """It comes from the host's own mirrors, through an apt whose state is in the cache."""

    codename: str
    backports: bool = False  # preferred where they have a package
    architecture: str = "amd64"

    def __str__(self) -> str:
        return "-".join((self.release, self.architecture))

    @property
    def release(self) -> str:
        return f"{self.codename}-backports" if self.backports else self.codename

    def sources(self) -> list[str]:
        mirrors = _mirrors()
        served = [(mirrors[""], release) for release in sorted({self.codename, self.release})]
        if "-security" in mirrors:
            served.append((mirrors["-security"], f"{self.codename}-security"))
        return [f"deb [signed-by={KEYRING}] {mirror} {release} main" for mirror, release in served]

    def look_up(self, name: str) -> "Package":
        """Ask apt for a package's candidate. That is slow, so the answer lasts until an update."""
        record = self._state / "packages" / name
        cache.step(f"package-{self}-{name}", _host_lists(), record, f"looking up {name}",
                   lambda: record.write_text(self.apt("cache", "show", "--no-all-versions", name)))
        fields = dict(re.findall(r"^(\w+): (.*)$", record.read_text(), re.MULTILINE))
        depends = re.findall(r"(?:^|, )([^\s,]+)", fields.get("Depends", ""))
        return Package(self, name, fields["Version"], tuple(depends))

    def names(self, prefix: str) -> list[str]:
        return self.apt("cache", "pkgnames", prefix).split()

    def root(self, purpose: str, names: Sequence[str]) -> Path:
        """These packages and all that they need. None of their scripts is run."""
        root = cache.ROOT / "roots" / f"{purpose}-{self}"

        def unpack_all() -> None:
            with cache.scratch_folder() as downloads:
                self.apt("get", "-qy", "install", "--download-only", "--no-install-recommends",
                         f"-oDir::Cache::Archives={downloads}", *names)
                _extract(downloads, cache.emptied(root))

        return cache.step(f"root-{root.name}", names, root,
                          f"unpacking Debian {self.codename}'s {purpose}", unpack_all)

    def apt(self, program: str, *arguments: str, cwd: Path | None = None) -> str:
        """Its lists are updated whenever the host's have been."""
        def update() -> None:
            (self._state / "lists/partial").mkdir(parents=True, exist_ok=True)
            (self._state / "sources.list").write_text("\n".join(self.sources()) + "\n")
            host.run("apt-get", *self._options, "-qq", "update", "--error-on=any")

        cache.step(f"lists-{self}", _host_lists(), self._state / "lists",
                   f"fetching the list of {self}", update)
        with cache.locked(f"lists-{self}"):
            return host.run(f"apt-{program}", *self._options, *arguments, cwd=cwd)

    @property
    def _state(self) -> Path:
        return cache.ROOT / "apt" / str(self)

    @property
    def _options(self) -> list[str]:
        return [f"-o{option}" for option in (
            f"Dir::State={self._state}", f"Dir::Cache={self._state}",
            "Dir::State::Status=/dev/null",
            f"Dir::Etc::SourceList={self._state}/sources.list", "Dir::Etc::SourceParts=/dev/null",
            "Dir::Etc::Preferences=/dev/null", "Dir::Etc::PreferencesParts=/dev/null",
            f"APT::Architecture={self.architecture}", f"APT::Architectures={self.architecture}",
            f"APT::Default-Release={self.release if self.backports else ''}",
            "APT::Sandbox::User=root", "Acquire::Languages=none", "Debug::NoLocking=1")]


@dataclass(frozen=True)
class Package:
    suite: Suite
    name: str
    version: str
    depends: tuple[str, ...]

    def dependencies(self, pattern: str) -> list["Package"]:
        return [self.suite.look_up(name) for name in self.depends if re.match(pattern, name)]


BOOKWORM = Suite("bookworm")
TRIXIE = Suite("trixie")
BACKPORTS = Suite("trixie", backports=True)
HOST = Suite(HOST_CODENAME)


def unpack(packages: list[Package], folder: Path) -> None:
    with cache.scratch_folder() as downloads:
        try:
            for package in packages:
                package.suite.apt("get", "-qq", "download", f"{package.name}={package.version}",
                                  cwd=downloads)
        except BuildFailed as error:
            raise BuildFailed(f"{error}\nIf apt's lists are old, run `apt-get update`.") from None
        _extract(downloads, folder)


def _extract(downloads: Path, folder: Path) -> None:
    for archive in downloads.glob("*.deb"):
        host.run("dpkg-deb", "-x", archive, folder)


def _host_lists() -> list[tuple[str, float]]:
    return sorted((index.name, index.stat().st_mtime)
                  for index in Path("/var/lib/apt/lists").glob("*_Packages*"))


@functools.cache
def _mirrors() -> dict[str, str]:
    """Where the host gets its own suites, by what follows the codename."""
    lines = host.run("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)",
                     "Origin: Debian", "Created-By: Packages", "Component: main")
    mirrors = {codename.removeprefix(HOST_CODENAME): uri
               for codename, uri in map(str.split, lines.splitlines())}
    if "" not in mirrors:
        raise BuildFailed("apt knows no Debian mirror; the lab needs Debian 12 or 13")
    return mirrors
