# SPDX-License-Identifier: GPL-2.0
"""The kernel's own checkers, run on this project's modules."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import adapters, host, initramfs, kbuild, kernels, packages
from .errors import BuildFailed

TOOLS_SERIES = "6.12"
SPARSE_SERIES = ("6.1", "6.12")  # the newest kernel's headers need a later sparse than Debian has


def lint() -> None:
    checks: list[Callable[[], None]] = [_checkpatch, _kernel_doc]
    checks += [partial(_compile_with_sparse, series) for series in SPARSE_SERIES]
    findings = []
    for check in checks:
        try:
            check()
        except BuildFailed as error:
            findings.append(str(error))
    if findings:
        raise BuildFailed("\n".join(findings))


def _sources() -> list[Path]:
    return [kbuild.product_source(), kbuild.RAW_VERBS_SOURCE, adapters.SOURCE,
            initramfs.REPATCH_SOURCE]


def _c_files() -> list[Path]:
    files = sorted(source / file for source in _sources() for file in kbuild.source_files(source)
                   if file.suffix in (".c", ".h"))
    if not files:
        raise BuildFailed(f"{kbuild.product_source()} has no C files")
    return files


def _checkpatch() -> None:
    tree = kernels.source(packages.HOST, TOOLS_SERIES)
    host.progress("checkpatch --strict")
    # From the top of the checkout, where it finds a .checkpatch.conf.
    host.run("xargs", "-0", "-n4", "-P2", tree / "scripts/checkpatch.pl", "--no-tree", "--strict",
             "--quiet", "--terse", "--show-types", "--file",
             stdin="\0".join(map(str, _c_files())), cwd=host.REPOSITORY)


def _kernel_doc() -> None:
    tree = kernels.source(packages.HOST, TOOLS_SERIES)
    host.progress("kernel-doc")
    if output := host.run(tree / "scripts/kernel-doc", "-Werror", "-none", *_c_files()):
        raise BuildFailed(output)


def _compile_with_sparse(series: str) -> None:
    for source in _sources():
        kbuild.build(kernels.prepare(series), source, sparse=True)
