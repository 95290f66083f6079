# SPDX-License-Identifier: GPL-2.0
"""The layer in adapter/, which makes a guest's soft driver resemble a real adapter."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import kbuild
from .config import Config
from .kernels import Kernel
from .machine import Machine
from .sysfs import Folder

SOURCE = Path(__file__).with_name("adapter")
MODULE = "lab_adapter"
DIVERTED = ("register_device", "device_get_by_netdev", "unregister_driver")


def interpose(kernel: Kernel, tree: Path) -> None:
    """Add the layer to a guest's modules, and have its copies of the drivers depend on it."""
    kbuild.build(kernel, SOURCE, tree / "extra")
    for driver in ("rdma_rxe", "siw"):
        # The new names have no checksums, so the driver must do without any.
        kernel.objcopy(*(f"--redefine-sym=ib_{name}=adapter_{name}" for name in DIVERTED),
                       "--remove-section=__version*",
                       tree / f"kernel/{driver}.ko")


def boot_parameters(config: Config) -> list[str]:
    if not config.adapter:
        return ["dma_debug=off"] if config.debug else []
    return [f"{MODULE}.profile={config.adapter}",
            *(["swiotlb=force"] if config.adapter == "bounce" else [])]


class Adapter(Folder):
    """What a test can do to a guest's adapters."""

    def __init__(self, guest: Machine) -> None:
        super().__init__(guest, f"/sys/module/{MODULE}/parameters")

    @property
    def disconnects(self) -> int:
        return int(self.read("disconnects"))

    @contextmanager
    def setting(self, name: str, value: str, afterwards: str = "0") -> Iterator[None]:
        self.write(name, value)
        try:
            yield
        finally:
            self.write(name, afterwards)
