# SPDX-License-Identifier: GPL-2.0
"""Container images, as OCI archives. Run as a program, it makes that of ibtrs-csi."""

import re
from collections.abc import Sequence
from pathlib import Path

from . import cache, host, packages

PROGRAM = host.REPOSITORY / "build/csi/ibtrs-csi"
DRIVER_IMAGE = PROGRAM.with_name("image.tar")
# xfsprogs needs Python only for a scrubber.
UNUSED = ("usr/bin/python*", "usr/lib/python*", "usr/lib/*/gconv", "usr/share/info",
          "usr/share/locale", "usr/share/man", "changelog*", "libicu*")


def make_image(archive: Path, name: str, folders: Sequence[Path], entry: Sequence[str]) -> None:
    with cache.scratch_folder() as scratch:
        layout, layer = scratch / "layout", scratch / "layer.tar"
        image = f"--image={layout}:{name}"
        host.run("umoci", "init", f"--layout={layout}")
        host.run("umoci", "new", image)
        for folder in folders:
            host.run("tar", "--create", "--file", layer, "--owner=0", "--group=0", "--sort=name",
                     *(f"--exclude={pattern}" for pattern in UNUSED), "--directory", folder, ".")
            host.run("umoci", "raw", "add-layer", image, layer)
        host.run("umoci", "config", image, "--config.env=PATH=/usr/sbin:/usr/bin:/sbin:/bin",
                 *(f"--config.entrypoint={word}" for word in entry))
        host.run("umoci", "gc", f"--layout={layout}")
        host.run("tar", "--create", "--file", archive, "--directory", layout, ".")


def make_driver_image() -> Path:
    """Of the host's own release, whose libraries the program was built with."""
    libraries = re.findall(r"NEEDED +(\S+)", host.run("objdump", "--private-headers", PROGRAM))
    owners = host.run("dpkg-query", "--search", *(f"*-linux-gnu/{name}" for name in libraries))
    names = sorted(set(re.findall(r"^([^:\s]+):", owners, re.MULTILINE)))
    root = packages.HOST.root("csi-image", ["base-files", "e2fsprogs", "xfsprogs", *names])
    version = host.run(PROGRAM, "--version").split()[1]

    def make() -> None:
        with cache.scratch_folder() as own:
            host.run("install", "-D", "--strip", PROGRAM, own / "top/usr/bin/ibtrs-csi")
            make_image(DRIVER_IMAGE, f"localhost/ibtrs-csi:{version}", [root, own / "top"],
                       ["ibtrs-csi"])

    return cache.step("csi-image", (PROGRAM.read_bytes(), UNUSED, names), DRIVER_IMAGE,
                      "making the image of ibtrs-csi", make)


if __name__ == "__main__":
    print(make_driver_image())
