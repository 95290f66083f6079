# SPDX-License-Identifier: GPL-2.0
"""The modules compile on every kernel whose headers Debian serves."""

import pytest

from lab import adapters, kbuild, kernels, packages


def test_no_code_is_chosen_by_the_kernels_version():
    source = kbuild.product_source()
    assert [file for file in kbuild.source_files(source)
            if "LINUX_VERSION" in (source / file).read_text()] == []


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
