# SPDX-License-Identifier: GPL-2.0
"""Records what goes over the wire. Each protocol version needs a file in tests/recorded/."""

import zlib

import pytest

from lab import disks, kernels, wait_until
from support import blockio, peer_mainline
from support.blockio import KIB, MIB
from support.mainline import on_each_kernel
from support.paths import disconnect_all, reconnect_all
from support.peer import Connection, Part
from support.peer_client import CANCEL, ON_STANDBY, PING, Request, Session, query, read, write
from support.peer_recordings import RECORDS, Sample, assert_recorded, bare
from support.peer_server import Server
from support.special_disks import stallable

ADDED = ("host_id", "boot", "caller_flags", "health_flags", "cause", "reason")
CACHED_AND_OURS = 4 | 16


def with_addition(part):
    added = {name: value for name, value in part.fields.items() if name in ADDED}
    first = Part(part.kind, **{name: value for name, value in part.fields.items()
                               if name not in (*ADDED, "mark")})
    return [first, Part("addition", **added)] if added else [first]


def samples_of(peer):
    """The meaning is that which the peer's own decoder found."""
    frame = None
    for event in peer.history:
        if event.kind in ("connecting", "accepted", "rejected"):
            kind = "connect" if event.kind == "connecting" else "accept"
            yield Sample(kind, event.bytes, [bare(kind, event)])
        elif event.kind == "frame":
            frame = Sample("frame", event.bytes, [bare("trailer", event)])
            yield frame
        elif event.kind in RECORDS:
            frame.parts.extend(with_addition(bare(event.kind, event)))
            if getattr(event, "payload", None):
                frame.parts.append(Part("payload", data=event.payload))
            if event.kind == "request" and event.header:
                yield Sample("block-header", event.header, with_addition(event.block))


def use_the_client(lab, peer):
    served = Server(lab, peer)
    behaviour = Part("accept", trace=True), Part("description", flags=CACHED_AND_OURS)
    served.behave(*behaviour)
    disk = served.map(lab.links)
    # A path that has failed beside another comes back on standby.
    Connection(peer, min(served.working_connections())).close()
    peer.take("report", flags=ON_STANDBY)
    for size in (512, 16 * KIB):
        blockio.write(lab.client, disk.device, size, bytes(range(256)) * (size // 256))
        blockio.read(lab.client, disk.device, size, size)
    lab.client.run(f"sync {disk.device}; blkdiscard -f -o 4096 -l 8192 {disk.device}; "
                   f"blkdiscard -f -z -o 8192 -l 4096 {disk.device}")

    served.hold_io(*behaviour)
    disk.write("no_path_timeout_s", 0)
    abandoned = blockio.start_write(lab.client, disk.device, 0, bytes(16 * KIB))
    served.next_request()
    disconnect_all(disk.session)
    abandoned.wait(check=False)
    served.behave(*behaviour)
    reconnect_all(disk.session)
    peer.take("request", operation=CANCEL)
    disk.wait_state("running")
    # The last device of a session is not closed: the GOODBYE does that.
    other = served.client.map("other", session="peer")
    disk.unmap()
    wait_until(lambda: any(event.block.kind == "block" for event in peer.seen("request")),
               "the CLOSE")
    other.unmap()
    peer.take("goodbye")


def use_the_server(lab, server, peer):
    disk = stallable(lab.server)
    export = server.export("disk", disk.device, wwid="recorded-disk",
                           allow=lab.links[0].client.ipv4)
    assert Session(peer).accepted(lab.links[1], trace=True).greet() == "not allowed"
    Session(peer).dial(lab.links[0], major=2).answer()
    Session(peer).accepted(lab.links[0], trace=True).greet(incarnation=1)
    path = Session(peer).join(lab.links[0], trace=True)
    path.probe(256)
    handle = path.open()
    for request in (write(handle, 0, bytes(range(256)) * 2), read(handle, 0, 512),
                    read(handle, 0, 16 * KIB), read(handle, 64 * MIB, 512), Request(CANCEL)):
        path.call(request)
    disk.suspend()
    for sequence in (1, 2):
        path.submit(write(handle, 0, bytes(512)), 4, sequence)
    path.send(flags=PING)
    path.barrier()
    disk.resume()
    path.reply(4, 2)
    lab.server.run(f"blockdev --setro {disk.device}")
    description = path.call(query("disk", host_id=1)).data
    refusal = path.call(query("nothing", host_id=1)).data
    export.remove(force=True)
    changed, revoked = (path.take("message").payload for _ in range(2))
    refused = bare("refusal", peer.decode("refusal", refusal))
    del refused.instance
    return [Sample("refusal", refusal, [refused]), *(
        Sample(kind, data, with_addition(bare(kind, peer.decode(kind, data))))
        for kind, data in (("description", description), ("notice", changed), ("notice", revoked)))]


@pytest.mark.long
def test_the_version_that_the_modules_speak_has_a_recording(lab, server, start_peer):
    as_server, as_client = start_peer(lab.server), start_peer(lab.client)
    use_the_client(lab, as_server)
    payloads = use_the_server(lab, server, as_client)
    samples = [*samples_of(as_server), *samples_of(as_client), *payloads]
    version, = {f"{part.major}.{part.minor}" for sample in samples
                for part in sample.parts if part.kind in ("connect", "accept")}
    assert_recorded(f"native-{version}", "Sent by the modules, and decoded by ibtrs-peer.", samples)


@pytest.mark.long
def test_the_record_that_an_export_keeps_has_a_recording(lab, server, backing, peer):
    file = lab.server.unique_name("/tmp/record")
    lab.server.run(f"touch {file}")
    export = server.export("disk", backing, record=file)
    evicted, holder = (Session(peer, name).join(lab.links[0]) for name in ("evicted", "holder"))
    evicted.open()
    export.write("evict", "peer")
    wait_until(lambda: holder.try_open("disk", 1, host_id=7) == "OK" and export.read("holder"),
               "the export to change hands")

    content = lab.server.read_bytes(file)
    slot = content[:4096]
    assert content == 2 * slot and slot[-4:] == zlib.crc32(slot[:-4]).to_bytes(4, "little")
    found = peer.decode("ownership", slot)
    assert (found.flags, found.host_id, found.host, found.sole_writer, found.generation) == (
        1, 7, b"peer", holder.session.writer, holder.describe("disk").generation)
    assert int.from_bytes(found.evicted, "little") == evicted.session.writer
    assert_recorded(f"export-record-{found.version}",
                    "Written by ibnbd_server, and decoded by ibtrs-peer.",
                    [Sample("ownership", slot, [bare("ownership", found)])])


@on_each_kernel
@pytest.mark.long
def test_what_mainline_sends_has_a_recording(lab, mainline_server, mainline_client):
    link, device = lab.links[0], disks.loop(lab.server).device
    capture = lab.server.start_program("tests/guest/packets.py", link.server.interface)
    wait_until(lambda: capture.stdout, "the capture to start")

    def samples():
        return list(peer_mainline.samples_in(map(bytes.fromhex, capture.stdout.split("\n")[1:-1])))

    def count(kind, **fields):
        return sum(part.kind == kind and fields.items() <= part.fields.items()
                   for sample in samples() for part in sample.parts)

    for sessions, always_invalidate in enumerate("YN", start=1):
        mainline_server.load(always_invalidate=always_invalidate,
                             sess_queue_depth=peer_mainline.CHUNKS)
        disk = mainline_client.map(device, [link.path], session=f"recorded{sessions}")
        with pytest.raises(FileNotFoundError):
            mainline_client.map("/dev/nothing", [link.path], session=f"recorded{sessions}")
        blockio.write(lab.client, disk.device, 512, bytes(range(256)) * 2, flags="direct,dsync")
        blockio.read(lab.client, disk.device, 512, 512)
        lab.client.run(f"sync {disk.device}; blkdiscard -f -o 4096 -l 8192 {disk.device}; "
                       f"blkdiscard -f -z -o 8192 -l 4096 {disk.device}")
        wait_until(lambda: count("immediate", signal=9), "the answer to a heartbeat", interval=0.3)
        disk.unmap()
        wait_until(lambda: count("close") == sessions, "the capture to catch up")
        mainline_server.unload()
    assert_recorded(f"rtrs-2.0-linux-{kernels.prepare(lab.config.kernel).series}",
                    "Captured between mainline's own client and server.", samples())
