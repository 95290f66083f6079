# SPDX-License-Identifier: GPL-2.0
"""The modules compile on every kernel whose headers Debian serves."""

import re
from pathlib import Path

import pytest

from lab import adapters, kbuild, kernels, packages


def test_no_code_is_chosen_by_the_kernels_version():
    source = kbuild.product_source()
    assert [file for file in kbuild.source_files(source)
            if "LINUX_VERSION" in (source / file).read_text()] == []


def test_only_the_api_is_exported_outside_the_private_namespace():
    folder = kbuild.build_product(kernels.prepare("6.12"))
    api = set(re.findall(r"\w+", "".join(map(Path.read_text, folder.glob("include/ibtrs/*.h")))))
    exports = [line.split("\t") for line in (folder / "Module.symvers").read_text().splitlines()]
    assert {(name in api, namespace) for _, name, _, _, namespace in exports} == {
        (True, ""), (False, "IBTRS_PRIVATE")}
    assert sorted(module.stem for module in folder.glob("*.ko")
                  if b"import_ns=IBTRS_PRIVATE" in module.read_bytes()) == [
        "ibtrs_client", "ibtrs_server"]


@pytest.mark.long
@pytest.mark.parametrize("name", [kernels.NEWEST, kernels.ARM64])
def test_the_kernels_that_sparse_cannot_read_give_no_warning(name):
    for source in (kbuild.product_source(), kbuild.RAW_VERBS_SOURCE, adapters.SOURCE):
        folder = kbuild.build(kernels.prepare(name), source)
        assert list(folder.glob("*.ko"))


@pytest.mark.long
def test_the_series_that_no_guest_boots_give_no_warning():
    for release in kernels.other_series().values():
        folder = kbuild.build_product(kernels.headers(packages.BACKPORTS, release))
        assert f"vermagic={release} ".encode() in (folder / "ibtrs_core.ko").read_bytes()
