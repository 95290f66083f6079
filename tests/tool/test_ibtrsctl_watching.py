# SPDX-License-Identifier: GPL-2.0
"""ibtrsctl's stats, top, events, metrics and doctor, against the real modules."""

from lab import wait_until
from support import blockio
from support.configs import both_drivers
from support.ibtrsctl import assert_promtool_accepts

UNHEALTHY = 15


def total(paths, key, side="client"):
    return sum(path[key] for path in paths if path["side"] == side)


def problems(report):
    return {finding["check"]: finding for finding in report["findings"]
            if finding["severity"] == "problem"}


def test_stats_count_and_time_what_was_done(lab, ctl, disk):
    ctl("stats --reset --timing on")
    blockio.repeat(lab.client, disk.device, "write", 20, 4096)
    assert "write latency: p50 " in ctl.text("stats lab")

    paths = ctl("stats --reset --timing off")["paths"]
    assert total(paths, "writes") == total(paths, "writes", "server") == 20
    assert total(paths, "write_bytes") == 20 * 4096
    timed = [path["write_latency"] for path in paths if path["side"] == "client" and path["writes"]]
    assert sum(bucket["requests"] for latency in timed for bucket in latency["buckets"]) == 20
    assert all(0 < latency["p50_us"] <= latency["p99_us"] <= latency["max_us"] for latency in timed)

    blockio.repeat(lab.client, disk.device, "write", 1, 4096)
    paths = ctl("stats lab")["paths"]
    assert total(paths, "writes") == 1
    assert [path["write_latency"]["requests"] for path in paths] == [0, 0]


def test_top_follows_io_and_state(lab, ctl, disk):
    ctl("stats lab --timing on")
    lab.client.start(f"while true; do dd if={disk.device} iflag=direct bs=4k of=/dev/null; done")
    top = ctl.stream("top lab --interval 0.3")
    top.expect(lambda sample: any(path["reads_per_s"] and path["read_bytes_per_s"]
                                  and path["p99_us"] for path in sample["paths"]), "timed reads")
    disk.session.path(lab.links[0]).disconnect()
    top.expect(lambda sample: [(path["state"], path["reads_per_s"] > 0) for path in sample["paths"]]
               == [("disconnected", False), ("connected", True)], "one path to do all the work")


def test_events_tell_the_life_of_a_disk(lab, ctl, server, client, export):
    events = ctl.stream("events --existing")

    def expect(**fields):
        events.expect(lambda event: fields.items() <= event.items(), f"an event with {fields}")

    expect(action="exists", object="export", export="disk")
    disk = client.map("disk", lab.links[:1])
    expect(object="path", side="server")
    expect(action="add", object="device", device="ibnbd0", session="lab", export="disk")
    path, = disk.session.paths()
    path.disconnect()
    expect(action="change", object="path", side="client", path=path.name, state="disconnected")
    disk.wait_state("waiting")
    path.reconnect()
    expect(action="change", object="device", state="running")
    disk.unmap()
    expect(action="remove", object="session", side="client", session="lab")
    wait_until(lambda: not export.read("sessions"), "the export to be closed")
    export.remove()
    expect(action="remove", object="export", export="disk")


def test_promtool_accepts_the_metrics_whatever_a_peer_is_called(lab, ctl, client, export):
    lab.client.defer(f"echo {lab.client.name} >/proc/sys/kernel/hostname")
    lab.client.write("/proc/sys/kernel/hostname", b'a"}\\ \x1b[2J\xff{b=')
    disk = client.map("disk", lab.links)
    disk.session.wait_connected()
    ctl("stats --reset --timing on")
    blockio.repeat(lab.client, disk.device, "write", 5, 4096)

    ctl.text("metrics --output /tmp/ibtrs.prom")
    text = lab.client.read_bytes("/tmp/ibtrs.prom").decode("ascii")
    assert_promtool_accepts(text)
    assert "ibtrs_path_latency_seconds_bucket{" in text and 'peer_hostname="a' in text
    metrics = {metric["name"]: metric["samples"] for metric in ctl("metrics")["metrics"]}
    assert sum(sample["value"] for sample in metrics["ibtrs_path_bytes_total"]
               if sample["labels"]["direction"] == "write") == 2 * 5 * 4096
    assert "\x1b" not in ctl.text("status")


@both_drivers
def test_the_doctor_finds_why_a_path_would_not_connect(lab, ctl):
    link = lab.links[0]
    healthy = ctl(f"doctor --path {link.path} --path {link.path6}")
    assert {finding["severity"] for finding in healthy["findings"]} == {"ok"}
    assert (f"{link.path6} leaves by {link.client.interface} with MTU 9000"
            in [finding["message"] for finding in healthy["findings"]])

    report = ctl("doctor --path 203.0.113.1", UNHEALTHY)
    assert problems(report)["route"]["message"] == "ip:203.0.113.1 has no route"
    link.client.delete_rdma_device()
    report = ctl(f"doctor --path {link.path}", UNHEALTHY)
    assert problems(report)["route"]["next_step"].endswith(f"ibtrs-rxe@{link.client.interface}")


def test_the_doctor_repeats_a_paths_last_failure(lab, ctl, disk):
    path = disk.session.path(lab.links[0])
    lab.links[0].silence()
    path.wait_disconnected()
    finding, = problems(ctl("doctor", UNHEALTHY)).values()
    assert f"path {path.name} of session lab is reconnecting; its last" in finding["message"]
    assert finding["next_step"].startswith("Check the link")
