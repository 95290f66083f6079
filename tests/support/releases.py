# SPDX-License-Identifier: GPL-2.0
"""Earlier releases, built in the cache from the repository's history."""

from lab import cache, host, kbuild, kernels

RELEASES = {"0.1.0": "0e648302bf07c430379f1fedecaab3e2beeb28c2"}
MODULES = "ibtrs_core ibtrs_client ibtrs_server ibnbd_client ibnbd_server ibtrs_rds"


def source_of(release):
    source, folders = cache.ROOT / f"release-{release}", ("kernel", "userspace")
    return cache.step(source.name, (RELEASES[release], folders), source, f"unpacking {release}",
                      lambda: host.run("bash", "-o", "pipefail", "-c",
                                       'git archive "${@:2}" | tar -x -C "$1"', "bash",
                                       cache.emptied(source), RELEASES[release], *folders,
                                       cwd=host.REPOSITORY))


def program_of(release, folder, name):
    """Its path in a guest."""
    source, build = source_of(release), cache.ROOT / f"release-{release}-programs"

    def make():
        host.run("cmake", "-S", source / "userspace", "-B", build, "-G", "Ninja", "-DIBTRS_PEER=ON")
        host.run("cmake", "--build", build, "--target", name)

    program = cache.step(f"{build.name}-{name}", RELEASES[release], build / folder / name,
                         f"building {name} {release}", make)
    return f"/run/host{program}"


def load_release(lab, guest, release):
    built = kbuild.build(kernels.prepare(lab.config.kernel), source_of(release) / "kernel")
    guest.run("modprobe rdma_cm" + "".join(f"; insmod /run/host{built}/{module}.ko"
                                           for module in MODULES.split()))
    assert guest.read("/sys/module/ibtrs_core/version") == release
