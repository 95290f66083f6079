# SPDX-License-Identifier: GPL-2.0
"""The kernel's folders depend on each other only as Documentation/architecture.md says."""

import re

import pytest

from lab import host, kbuild

KERNEL = host.REPOSITORY / "kernel"
EVERYONE_MAY_INCLUDE = ("wire/", "compat/")
CARRIERS = ("transport/carrier/rdma/carrier.h", "transport/carrier/tcp/carrier.h")
MAY_INCLUDE = {
    "wire/": (),
    "include/": (),
    "transport/common/": (),
    "transport/carrier/": ("transport/common/",),
    "transport/proto/": ("transport/common/",),
    "transport/client/": ("transport/common/", "transport/proto/", *CARRIERS),
    "transport/server/": ("transport/common/", "transport/proto/", *CARRIERS),
    "block/": (),
    "rds/": (),
    "samples/": (),
}


def sources_in(folder):
    files = [KERNEL / folder / file for file in kbuild.source_files(KERNEL / folder)]
    assert files
    return {str(file.relative_to(KERNEL)): file.read_text() for file in files}


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_includes_only_what_lies_below_it_and_only_a_carrier_knows_verbs(folder):
    allowed = (folder, *MAY_INCLUDE[folder], *EVERYONE_MAY_INCLUDE)
    for name, text in sources_in(folder).items():
        for header in re.findall(r'#include "(.*/.*)"', text):
            assert header.startswith(allowed), name
        if folder != "transport/carrier/":
            assert not re.findall(r"\b(?:struct (?:ib|rdma)_\w+|(?:ib|rdma)_\w+\()", text), name
