# SPDX-License-Identifier: GPL-2.0
"""make install and the Debian packages, with no guest."""

import json
import re
import shutil
from pathlib import Path

import pytest

from lab import debian_root, host
from support import guide
from support.configs import each_debian
from support.ibtrsctl import ALERTS, promtool

MODULES = ["ibnbd_client", "ibnbd_server", "ibtrs_client", "ibtrs_core", "ibtrs_rds",
           "ibtrs_server"]
on_each_debian = pytest.mark.parametrize("debian", each_debian("packages"))


def files_in(folder):
    return {str(file.relative_to(folder)) for file in folder.rglob("*") if not file.is_dir()}


def test_install_and_uninstall_honour_destdir_and_prefix(userspace, tmp_path):
    stage = tmp_path / "a stage"
    places = (f"DESTDIR={stage}", "PREFIX=/opt/x")
    version = host.make(host.REPOSITORY, "version").strip()
    host.make(host.REPOSITORY, "install", *places)
    prefix = stage / "opt/x"
    assert [file for file in files_in(stage) if not file.startswith("opt/x/")] == [
        "etc/initramfs-tools/hooks/ibtrs"]
    assert "@" not in (stage / "etc/initramfs-tools/hooks/ibtrs").read_text()
    assert {"lib/udev/rules.d/60-ibnbd.rules", "share/man/man8/ibtrsctl.8",
            "share/doc/ibtrs/guide.md", "include/ibtrs_rds.h"} <= files_in(prefix)
    assert host.run(prefix / "bin/ibtrsctl", "--version") == f"ibtrsctl {version}\n"
    assert "=/opt/x/bin/ibtrsctl " in (prefix / "lib/systemd/system/ibtrs.service").read_text()
    assert f'VERSION="{version}"' in (prefix / f"src/ibtrs-{version}/dkms.conf").read_text()
    assert [file for file in files_in(stage) if re.search("echo|raw_verbs", file)] == []

    (stage / "etc/ibtrs/config.json").touch()
    host.make(host.REPOSITORY, "uninstall", *places)
    assert files_in(stage) == {"etc/ibtrs/config.json"}
    assert list(prefix.rglob("*ibtrs*")) == []


def test_dkms_installs_every_module_that_is_built_but_the_samples():
    built = re.findall(r"^obj-m \+= (.*)", (host.REPOSITORY / "kernel/Kbuild").read_text(), re.M)
    shipped = [name for name in re.findall(r"(\w+)\.o", " ".join(built)) if "echo" not in name]
    conf = (host.REPOSITORY / "packaging/dkms.conf").read_text()
    assert sorted(re.findall(r'BUILT_MODULE_NAME.*"(\w+)"', conf)) == sorted(shipped) == MODULES
    assert conf.count("DEST_MODULE_LOCATION") == len(MODULES)


def test_each_alert_fires_on_its_fault_and_not_before(tmp_path):
    disk, path = 'session="s",export="e"', 'side="client",session="s",path="p"'
    # Each is healthy for ten minutes, and then not.
    faults = {
        "IbnbdDiskFailing": (f'ibnbd_device_state{{{disk},state="failed"}}', "0x10 1x20"),
        "IbnbdDiskWaiting": (f'ibnbd_device_state{{{disk},state="waiting"}}', "0x10 1x20"),
        "IbnbdDiskFault": (f'ibnbd_device_fault{{{disk},cause="stalled"}}', "0x10 1x20"),
        "IbnbdDiskGone": (f"ibnbd_device_size_bytes{{{disk}}}", "512x10 stale"),
        "IbnbdExportFault": ('ibnbd_export_fault{cause="missing"}', "0x10 1x20"),
        "IbnbdExportErrors": ('ibnbd_export_errors_total{kind="media"}', "0x10 1x20"),
        "IbnbdPoolFilling": ('ibnbd_pool_used_bytes{pool="vg/p",kind="data"}', "79x10 80x20"),
        "IbnbdMirrorWaiting": ('ibnbd_mirror_state{mirror="db",state="fenced"}', "0x10 1x20"),
        "IbnbdMirrorDegraded": ('ibnbd_mirror_state{mirror="db",state="degraded"}', "0x10 1x20"),
        "IbnbdMirrorCopying": ('ibnbd_mirror_remaining_seconds{mirror="db"}', "_x11 90x20"),
        "IbnbdMapRefused": ('ibnbd_server_refusals_total{cause="held"}', "0x10 1x20"),
        "IbtrsClientRefused": ('ibtrs_server_refusals_total{cause="not_allowed"}', "0x10 1x20"),
        "IbtrsPathDown": (f"ibtrs_path_up{{{path}}}", "1x10 0x20"),
        "IbtrsPathFlapping": (f'ibtrs_path_reconnects_total{{{path},result="succeeded"}}',
                              "0x10 1+1x20"),
        "IbtrsPathFault": (f'ibtrs_path_fault{{{path},cause="mtu"}}', "0x10 1x20"),
        "IbtrsClientPathFault": ('ibtrs_session_path_fault{session="s"}', "0x10 1x20"),
        "IbtrsDamagedFrames": (f'ibtrs_path_transport_total{{{path},name="damaged_frames"}}',
                               "0x10 1x20"),
        "IbtrsProtocolErrors": (f'ibtrs_path_transport_total{{{path},name="protocol_errors"}}',
                                "0x10 1x20"),
        "IbtrsRdsPeerConnecting": ('ibtrs_rds_peer_state{state="connecting"}', "0x10 1x20"),
        "IbtrsRdsPeerRefused": ('ibtrs_rds_statistics_total{name="sessions_refused"}', "0x10 1x20"),
        "IbtrsMetricsStale": ('node_textfile_mtime_seconds{file="/a/ibtrs.prom"}',
                              "0+60x10 600x20")}
    assert list(faults) == re.findall(r"alert: (\w+)", ALERTS.read_text())
    assert list(faults) == re.findall(r"^\| `(Ib\w+)` \|", guide.GUIDE.read_text(), re.MULTILINE)
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    steady = [{"series": 'ibnbd_pool_size_bytes{pool="vg/p",kind="data"}', "values": "100x30"},
              {"series": 'ibnbd_mirror_state{mirror="db",state="copying"}', "values": "1x30"}]
    tests = [{"interval": "1m", "input_series": [{"series": series, "values": values}, *steady],
              "promql_expr_test": [
                  {"expr": firing, "eval_time": "10m", "exp_samples": []},
                  {"expr": firing, "eval_time": "20m",
                   "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]}]}
             for alert, (series, values) in faults.items()]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    assert "SUCCESS" in host.run(promtool(), "test", "rules", tmp_path / "tests.yml")


def test_every_command_of_the_guide_and_the_readme_is_run_by_a_test():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    with_commands = {heading: found for heading, found in guide.sections().items() if found}
    assert set(with_commands) == set(re.findall(r'follow\(cluster, "(.*?)"', tests))
    readme = guide.COMMAND.findall((host.REPOSITORY / "README.md").read_text())
    assert readme and readme == with_commands["The first disk"][:len(readme)]


@pytest.mark.long
@on_each_debian
def test_a_clone_builds_lintian_clean_packages_without_the_lab(debian):
    assert sorted(file.name.partition("_")[0] for file in debian.packages.glob("*deb")) == [
        "ibtrs-csi", "ibtrs-dkms", "ibtrs-tools", "libibtrs-dev"]
    report = debian_root.run_in(debian.builder_root, """
        setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/tmp \\
            lintian --display-info --pedantic /mnt/*.changes || true
        command -v qemu-system-x86_64 pytest-3 clang-tidy || true
        """, debian.packages)
    # The units rely on systemd's order against remote mounts, which no init script can express.
    assert [line for line in report.splitlines() if "no-init.d-script" not in line] == []


@pytest.mark.long
@on_each_debian
def test_the_manuals_program_builds_with_the_development_package(debian, tmp_path):
    manual = (host.REPOSITORY / "Documentation/ibtrsctl.md").read_text()
    for language, file in (("cmake", "CMakeLists.txt"), ("cpp", "peers.cpp")):
        (tmp_path / file).write_text(re.findall(f"```{language}\n(.*?)```", manual, re.DOTALL)[0])
    shutil.copy(debian.package("libibtrs-dev"), tmp_path)
    output = debian_root.run_in(debian.builder_root, """
        dpkg -i /mnt/libibtrs-dev_*.deb
        cmake -S /mnt -B /tmp/peers -G Ninja && ninja -C /tmp/peers
        /tmp/peers/peers /tmp && echo it ran""", tmp_path)
    assert output.endswith("it ran\n")


@pytest.mark.long
@on_each_debian
def test_a_kernel_that_cannot_work_gets_one_line_and_installs(debian, tmp_path):
    damage = "sed -i s/blk_mq_map_queues/renamed/ source/include/linux/blk-mq.h"
    unfit, fit = (debian.kernel(name).release for name in debian.kernel_names)
    output = debian_root.run_in(debian.root_with_modules, f"""
        dkms remove ibtrs/$(basename /usr/src/ibtrs-* | cut -d- -f2) -k {unfit} >/dev/null
        cd /lib/modules/{unfit} && {damage}
        /etc/kernel/postinst.d/dkms {unfit}
        echo status: $(dkms status)""", tmp_path)
    line, = (line for line in output.splitlines()[:-1] if re.search("(?i)ibtrs|error", line))
    assert line.startswith(f"ibtrs: not built for Linux {unfit}, which it does not compile on.")
    assert re.findall(r", (\S+), x86_64: installed", output.splitlines()[-1]) == [fit]


@pytest.mark.long
@on_each_debian
def test_dkms_builds_for_both_kernels_and_a_purge_leaves_nothing(debian, tmp_path):
    def inventory(root, script):
        debian_root.run_in(root, script + """
            find / -xdev -path /mnt -prune -o -print >/mnt/files
            cat /lib/modules/*/modules.dep >/mnt/index""", tmp_path)
        return [set((tmp_path / name).read_text().splitlines()) for name in ("files", "index")]

    shutil.copy(debian.package("ibtrs-tools"), tmp_path)
    files, index = inventory(debian.root_with_modules, """
            ls /lib/modules/*/updates/dkms/* >/mnt/modules
            apt-get -qy install /mnt/ibtrs-tools_*.deb
            echo '{"version": 1}' >/etc/ibtrs/config.json
            systemctl enable ibtrs-rxe@eth0 ibtrs-metrics.timer
            apt-get -qy purge ibtrs-dkms ibtrs-tools""")
    built = re.findall(r"/lib/modules/(.*)/updates/dkms/(\w+)", (tmp_path / "modules").read_text())
    assert sorted(built) == sorted((debian.kernel(name).release, module)
                                   for name in debian.kernel_names for module in MODULES)

    files_before, index_before = inventory(debian.host_root, "")
    assert (index ^ index_before, files_before - files) == (set(), set())
    # What apt, dpkg and DKMS keep for themselves: logs, caches, and the host's signing key.
    theirs = re.compile(r"/var/(log|cache)/|/var/lib/(apt/|dpkg/.*-old$|dkms/mok\.)")
    assert sorted(file for file in files - files_before if not theirs.match(file)) == []
