# SPDX-License-Identifier: GPL-2.0
"""Changing an export's sharing and access under running I/O."""

import pytest

from lab import CommandFailed, disks, host, ibnbd, wait_until
from support import blockio
from support.blockio import KIB, MIB
from support.configs import fault
from support.ibtrsctl import Ibtrsctl
from support.refusals import assert_refused
from support.special_disks import TwoSpeedDisk
from support.symptoms import complaints
from support.traffic import verified_io


@fault
def test_an_export_changes_hands_while_both_hosts_write(lab, restart, clients, seed, rng):
    export = restart()
    source = clients.map("a")
    io = verified_io(lab.client, source.device, seed, sizes=(4 * KIB,))
    export.write("shared", 1)
    destination, data = clients.map("b"), rng.randbytes(4 * KIB)
    blockio.write(lab.client, destination.device, 8 * MIB, data)
    assert "unmap or evict all writers but one" in assert_refused(export, "shared", 0, "EBUSY")
    io.finish()

    io = verified_io(lab.client, destination.device, seed, sizes=(4 * KIB,))
    source.unmap()
    export.write("shared", 0)
    assert "another writer has the export: session b@" in clients.refusal("a")
    restart()
    io.finish()
    blockio.assert_holds(lab.client, destination.device, 8 * MIB, data)


@fault
@pytest.mark.long
def test_both_hosts_resume_after_a_restart_in_the_middle(lab, restart, clients, rng):
    export = restart()
    source = clients.map("a")
    export.write("shared", 1)
    destination = clients.map("b")
    restart(shared=True)
    for disk in (source, destination):
        blockio.assert_works(disk, rng)


@fault
@pytest.mark.long
def test_a_holder_that_missed_the_sharing_fails(lab, short_lease, server, export, clients):
    source = clients.map("a")
    clients.send_away(source)
    wait_until(lambda: not server.sessions(), "the lease to end")
    export.write("shared", 1)
    clients.map("b")
    source.session.paths()[0].reconnect()
    assert "another writer" in source.wait_state("failed")


@fault
@pytest.mark.long
def test_a_writer_that_is_away_is_not_made_the_holder(server, backing, clients):
    export = server.export("disk", backing, shared=True)
    clients.send_away(clients.map("a"))
    assert "is silent" in assert_refused(export, "shared", 0, "EBUSY")


@fault
@pytest.mark.long
def test_a_writer_outwaits_a_restart_as_read_only(restart, clients, rng):
    restart()
    disk = clients.map("a")
    export = restart(access="ro")
    assert "read-only" in disk.wait_state("waiting: ")
    export.write("access", "rw")
    blockio.assert_works(disk, rng)


@fault
@pytest.mark.long
def test_read_only_waits_for_the_writes_and_can_be_undone(lab, ctl, server, attach, rng):
    slow = TwoSpeedDisk(lab.server, 5000)
    disk = attach(slow.device)
    export, = server.exports()
    write = blockio.start_write(lab.client, disk.device, slow.SLOW, bytes(512))
    slow.wait_holding()
    export.write("access", "ro")
    assert not slow.holding
    write.wait()
    assert "has made the export read-only" in disk.wait_state("running: ")
    with pytest.raises(CommandFailed, match="not permitted|Read-only"):
        blockio.write(lab.client, disk.device, slow.FAST, bytes(512))
    assert any("has made the export read-only" in line for line in complaints(lab.client))
    blockio.read(lab.client, disk.device, slow.FAST, 512)

    other = server.export("other", slow.device)
    assert "otherwise claimed" in ctl.error("export set disk --access rw", "busy")
    other.remove()
    ctl("export set disk --access rw")
    wait_until(lambda: disk.state == "running", "the disk to be writable")
    blockio.write(lab.client, disk.device, slow.FAST, rng.randbytes(512))
    assert "is now read-only" in ctl.text("export set disk --access ro")


@fault
@pytest.mark.long
def test_an_export_that_began_read_only_takes_a_writer_under_its_readers(lab, server, backing,
                                                                         clients, rng):
    export = server.export("disk", backing, access="ro")
    reader = clients.map("a", access="ro")
    reads = lab.client.start(f"while dd if={reader.device} iflag=direct of=/dev/null; do :; done")
    for access in ("rw", "ro", "rw"):
        export.write("access", access)
    blockio.assert_works(clients.map("b"), rng)
    assert_refused(server, "add_export", f"name=other device={backing} allow=any", "EBUSY")
    assert reads.running


class Vm:
    def __init__(self, guest, device, options=""):
        self.guest = guest
        self.monitor = guest.unique_name("/tmp/monitor")
        self.job = guest.start(f"""
            mkfifo {self.monitor}.in; : >{self.monitor}.out
            exec qemu-system-x86_64 -accel tcg,tb-size=16 -m 8 -nodefaults -display none \\
                -drive file={device},format=raw,cache=none,werror=report,rerror=report \\
                -debugcon stdio -monitor pipe:{self.monitor} {options}""")

    def tell(self, command):
        self.guest.write(f"{self.monitor}.in", f"{command}\n")

    def advance(self):
        goal = len(self.job.stdout) + 20
        wait_until(lambda: len(self.job.stdout) >= goal or "E" in self.job.stdout
                   or not self.job.running, "the virtual machine to write", timeout=600)
        assert set(self.job.stdout) == {"."} and self.job.running, self.job.stderr

    def quit(self):
        self.tell("quit")
        return self.job.wait().stdout


@pytest.mark.long
@pytest.mark.runs_on("pair-fast")
def test_qemu_migrates_a_virtual_machine_as_the_guide_says(lab, ctl, tmp_path):
    """The server is the destination too, and its own client."""
    host.run("as", "-o", tmp_path / "vm.o", host.REPOSITORY / "tests/guest/writer_vm.s")
    host.run("objcopy", "-O", "binary", "-j", ".text", tmp_path / "vm.o", tmp_path / "vm")
    backing, there = disks.ram_disk(lab.server), Ibtrsctl(lab.server)
    blockio.write(lab.server, backing, 0, (tmp_path / "vm").read_bytes())
    address = lab.links[0].server.ipv4
    there(f"export add vm1 {backing} --allow any --tcp")
    source = Vm(lab.client, ctl.text(f"map store vm1 --path {address}"))
    source.advance()

    there("export set vm1 --shared")
    destination = Vm(lab.server, there.text(f"map store vm1 --path tcp:{address}"),
                     f"-incoming tcp:{address}:4444")
    wait_until(lambda: ":4444" in lab.server.run("ss -Hltn"), "QEMU to listen", timeout=300)
    source.advance()
    source.tell(f"migrate -d tcp:{address}:4444")
    destination.advance()
    rounds = source.quit()
    ctl("unmap store/vm1")
    exported, = there("export set vm1 --no-shared")["exports"]
    assert exported["holder"] == lab.server.run("uname -n") != lab.client.run("uname -n")
    destination.advance()

    rounds += destination.quit()
    assert set(rounds) == {"."}
    count = int.from_bytes(blockio.read(lab.server, backing, 512, 512)[:4], "little")
    assert count - len(rounds) in (0, 1)
    assert ibnbd.Server(lab.server).exports()[0].counters("stats")["errors"] == 0
