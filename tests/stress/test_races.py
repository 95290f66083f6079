# SPDX-License-Identifier: GPL-2.0
"""Administration that races with I/O, and with other administration."""

import pytest

from lab import wait_until
from support import blockio
from support.configs import fault

pytestmark = [pytest.mark.parallel, pytest.mark.tcp]

READ_EVERY_FILE = """
    while :; do
        grep -rs '' /sys/kernel/ib{trs,nbd}_* /sys/block/ibnbd*/ibnbd >/dev/null || true
        printf .
    done"""
CPU1 = "/sys/devices/system/cpu/cpu1/online"


@fault
def test_paths_come_and_go_while_every_file_is_read(lab, traffic, rng, full):
    readers = [lab.client.start(READ_EVERY_FILE) for _ in range(2)]
    for _ in range(12 if full else 6):
        link = rng.choice(lab.links)
        for session in traffic.sessions:
            session.path(link).disconnect()
            session.path(link).reconnect()
            if rng.random() < 0.5:  # otherwise it is removed while it connects
                session.path(link).wait_connected()
            session.path(link).remove()
            session.add_path(link)
            if rng.random() < 0.3:
                session.write("reconnect", 1)
        traffic.assert_running()
    wait_until(lambda: all(reader.stdout for reader in readers), "the readers")
    for reader in readers:
        assert reader.running
        reader.signal()
    traffic.finish()


@fault
@pytest.mark.long
def test_several_processes_may_act_on_one_path_at_once(lab, disk, traffic):
    link = lab.links[0]
    path = disk.session.path(link)
    writes = [f"1 >{path.folder}/{file}" for file in ("disconnect", "reconnect", "remove_path")]
    writes += [f"{link.path} >{disk.session.folder}/add_path",
               f"1 >{disk.session.folder}/reconnect", f"1 >{path.folder}/stats/reset_all"]
    for job in [lab.client.start(f"for _ in {{1..20}}; do echo {write} || true; done")
                for write in writes]:
        job.wait()
    if path.exists():
        path.remove()
    disk.session.add_path(link)
    traffic.finish()


@fault
@pytest.mark.long
def test_an_unmap_may_race_with_the_exports_removal(lab, server, client, backing, rng):
    for _ in range(6):
        export = server.export("disk", backing)
        disk = client.map("disk", lab.links)
        before = sum(path.rdma().writes for path in disk.session.paths())
        writer = lab.client.start(f"""
            while dd if=/dev/zero of={disk.device} oflag=direct conv=nocreat bs=16k count=4000
            do :; done""")
        wait_until(lambda: sum(path.rdma().writes for path in disk.session.paths()) > before + 8)
        files = rng.sample([f"{disk.folder}/unmap", f"{export.folder}/remove"], 2)
        lab.client.run(f"echo force >{files[0]} & echo force >{files[1]}; wait $!")
        writer.wait()
        assert client.disks() == server.exports() == []
        wait_until(lambda: not (client.sessions() or server.sessions()), "the session to close")


@fault
def test_of_several_maps_of_one_export_exactly_one_wins(lab, client, export, rng):
    jobs = [lab.client.start(f"echo session={session} path={lab.links[0].path} export=disk "
                             f">{client.folder}/map_device") for session in ("a", "a", "b", "b")]
    assert sorted(job.wait(check=False).status for job in jobs) == [0, 1, 1, 1]
    disk, = client.disks()
    blockio.assert_works(disk, rng)


@fault
@pytest.mark.long
def test_cpus_come_and_go_under_io(lab, traffic):
    for online in (0, 1, 0):
        lab.client.write(CPU1, online)
        traffic.advance()
    for session in traffic.sessions:
        session.write("reconnect", 1)
    traffic.advance()
    lab.client.write(CPU1, 1)
    traffic.finish()


@fault
def test_a_cpu_that_was_offline_at_the_map_can_do_io(lab, client, export, backing, rng):
    lab.client.write(CPU1, 0)
    disk = client.map("disk", lab.links)
    lab.client.write(CPU1, 1)
    data = rng.randbytes(4096)
    blockio.write(lab.client, disk.device, 0, data, cpu=1)
    blockio.assert_holds(lab.server, backing, 0, data)
