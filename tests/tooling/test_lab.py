# SPDX-License-Identifier: GPL-2.0
"""The lab's own promises, on which every other test's verdict rests."""

import errno
import os
import select
import signal
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import pytest

from lab import CommandFailed, DeadlineMissed, disks, host, wait_until

BOTH_TOPOLOGIES = pytest.mark.runs_on("single", full=["pair", "debug"])
ENVIRONMENT = os.environ | {"PYTHONPATH": f"{host.REPOSITORY}/scripts:{host.REPOSITORY}/tests"}
DATAGRAMS = 20


def send_datagrams(source, address):
    """Bash is quicker to start than Python. Each datagram has its own socket, so none fails."""
    source.guest.run(f"for _ in {{1..{DATAGRAMS}}}; do echo >/dev/udp/{address}/9; done")


def arrivals(source, destination):
    before = destination.counter("rx_packets")
    send_datagrams(source, destination.ipv4)
    return lambda: destination.counter("rx_packets") - before


def assert_carries(source, destination):
    arrived = arrivals(source, destination)
    wait_until(lambda: arrived() >= DATAGRAMS, f"packets at {destination.interface}")


def test_a_failing_command_raises_with_its_output(lab):
    with pytest.raises(CommandFailed, match="(?s)status 3.*\nsorry"):
        lab.client.run("echo sorry >&2; (exit 3) | cat; echo unreachable")


def test_a_command_that_overruns_is_killed(lab):
    job = lab.client.start("sleep 1000")
    with pytest.raises(DeadlineMissed):
        job.wait(timeout=0.1)
    assert job.wait(check=False).status == -signal.SIGKILL


def test_a_job_can_be_interrupted(lab):
    job = lab.client.start_python("import signal; print('ready'); signal.pause()")
    wait_until(lambda: "ready" in job.stdout)
    job.signal(signal.SIGINT)
    assert "KeyboardInterrupt" in job.wait(check=False).stderr


def test_a_refused_write_gives_the_errno(lab):
    with pytest.raises(OSError) as refusal:
        lab.client.write("/sys/class/net/lo/mtu", "large")
    assert refusal.value.errno == errno.EINVAL


def test_large_files_cross_the_channel_intact(lab, rng):
    data = rng.randbytes(1 << 20)
    lab.client.write("/tmp/large", data)
    lab.client.defer("rm /tmp/large")
    assert lab.client.read_bytes("/tmp/large") == data


@pytest.mark.runs_on(full=["single", "pair"])
def test_a_reset_removes_disks_mounts_jobs_and_faults(lab):
    guest = lab.server
    before = disks.ram_disk(guest, 8)
    mapped = disks.device_mapper(guest, f"0 {disks.sectors(guest, before)} delay {before} 0 1")
    guest.run(f"mkfs.ext4 -q {mapped.device}")
    job = guest.start(f"cd {disks.mount(guest, mapped.device)}; sleep 1000")
    mapped.suspend()
    scsi = disks.scsi_debug(guest, 8)
    loop = disks.loop(guest, 8)
    lab.links[0].silence()
    lab.links[1].client.delete_rdma_device()

    lab.reset()

    assert not job.running
    assert not any(map(guest.exists, (before, mapped.device, scsi, loop.file)))
    assert lab.links[1].client.has_rdma_device()
    assert_carries(lab.links[0].client, lab.links[0].server)


@BOTH_TOPOLOGIES
@pytest.mark.parametrize("fault", ["silence", "drop_carrier"])
def test_a_cut_link_carries_nothing_until_it_is_healed(lab, fault):
    cut, other = lab.links
    directions = [(cut.client, cut.server), (cut.server, cut.client)]
    getattr(cut, fault)()
    if fault == "drop_carrier":
        wait_until(lambda: lab.client.read(f"/sys/class/net/{cut.client.interface}/carrier") == "0")
    leaked = [arrivals(*direction) for direction in directions]
    # Packets sent later have arrived, so those before them are not merely late.
    assert_carries(other.client, other.server)
    assert_carries(other.server, other.client)
    assert [arrived() for arrived in leaked] == [0, 0]

    cut.heal()
    for direction in directions:
        assert_carries(*direction)


@BOTH_TOPOLOGIES
def test_one_direction_can_be_silenced_alone(lab):
    link = lab.links[0]
    link.client.silence()
    leaked = arrivals(link.client, link.server)
    assert_carries(link.server, link.client)
    assert leaked() == 0


@BOTH_TOPOLOGIES
def test_ipv6_crosses_the_link_too(lab):
    link = lab.links[1]
    before = link.server.counter("rx_packets")
    send_datagrams(link.client, link.server.ipv6)
    wait_until(lambda: link.server.counter("rx_packets") >= before + DATAGRAMS)


@pytest.mark.runs_on(full=["pair"])
def test_a_rebooted_guest_has_its_links_and_disks_back(lab, seed):
    link = lab.links[0]
    boot = lab.server.read("/proc/sys/kernel/random/boot_id")
    lab.server.run(f"echo {seed} | dd of={disks.virtio_disk(lab.server, 'second')} conv=fsync")

    lab.kill(lab.server)
    before = link.client.counter("tx_bytes")
    lab.client.run(f"head -c 16M /dev/zero | dd bs=8k >/dev/udp/{link.server.ipv4}/9")
    wait_until(lambda: link.client.counter("tx_bytes") >= before + (16 << 20),
               "the survivor's packets to leave")
    lab.boot(lab.server)

    assert lab.server.read("/proc/sys/kernel/random/boot_id") != boot
    assert lab.server.run(f"head -n 1 {disks.virtio_disk(lab.server, 'second')}") == str(seed)
    assert_carries(link.client, link.server)
    assert_carries(link.server, link.client)


@pytest.mark.runs_on("6.12", full=["6.1-siw", "debug"])
def test_guests_stop_at_warnings_and_hung_tasks(lab):
    assert lab.client.read("/proc/sys/kernel/panic_on_warn") == "1"
    assert lab.client.read("/proc/sys/kernel/hung_task_panic") == "1"
    assert int(lab.client.read("/proc/sys/kernel/hung_task_timeout_secs")) > 0


@pytest.mark.parallel
def test_parallel_cpus_have_a_thread_each_and_see_every_patch_to_the_kernels_code(lab):
    assert len(lab.client.qemu.cpu_threads()) == 2
    assert lab.client.read("/sys/devices/system/cpu/online") == "0-1"
    # The switch patches the scheduler, which the other CPU is running.
    busy = lab.client.start_python("""
        import os
        os.sched_setaffinity(0, [1])
        while True:
            os.sched_yield()""")
    lab.client.run("""
        taskset -pc 0 $$
        for n in {1..600}; do echo $((n % 2)) >/proc/sys/kernel/sched_schedstats; done""")
    assert busy.running


def test_no_guest_outlives_a_killed_lab():
    # Stopped, the guest cannot notice that its channel has closed and leave by itself.
    program = textwrap.dedent("""
        import os, signal, lab
        testbed = lab.Lab(product=False)
        guest = testbed.client
        guest.power_on()
        lab.wait_until(lambda: "qemu" in os.readlink(f"/proc/{guest.qemu.pid}/exe"))
        os.kill(guest.qemu.pid, signal.SIGSTOP)
        print(guest.qemu.pid, flush=True)
        signal.pause()""")
    with subprocess.Popen([sys.executable, "-c", program], env=ENVIRONMENT,
                          stdout=subprocess.PIPE) as owner:
        try:
            qemu = os.pidfd_open(int(owner.stdout.readline()))
            assert not select.select([qemu], [], [], 0)[0]
        finally:
            owner.kill()
    exited = select.select([qemu], [], [], 10)[0]
    if not exited:
        signal.pidfd_send_signal(qemu, signal.SIGKILL)
    os.close(qemu)
    assert exited


@pytest.mark.long
def test_a_crash_or_a_warning_fails_its_test_and_keeps_the_console(tmp_path):
    (tmp_path / "test_inner.py").write_text(textwrap.dedent("""
        def test_crash(lab):
            lab.client.run("echo c >/proc/sysrq-trigger", timeout=10000)

        def test_after_the_crash(lab):
            assert lab.client.run("echo alive") == "alive"

        def test_warning(lab):
            lab.client.write("/dev/kmsg", "WARNING: CPU: 0 PID: 1 at made/up.c:1\\n")
        """))
    subprocess.run([sys.executable, "-m", "pytest", "-psupport.guests",
                    "--no-product", "--on=6.12", "--junitxml=report.xml"],
                   cwd=tmp_path, env=ENVIRONMENT, timeout=600)

    crash, after, warning = ElementTree.parse(tmp_path / "report.xml").iter("testcase")
    assert "GuestDied" in crash.find("failure").get("message")
    assert after.find("failure") is None and after.find("error") is None
    assert "made/up.c" in warning.find("failure").get("message")
    crashed, warned = sorted(tmp_path.glob("build/consoles/*/guest.console"))
    assert "sysrq triggered crash" in crashed.read_text()
    assert "made/up.c" in warned.read_text()
