# SPDX-License-Identifier: GPL-2.0
"""ibtrsctl's rds commands and the rds section of its configuration, against the real modules."""

import json
import signal

import pytest

from lab import rds, wait_until
from support.configs import each_kernel_in_full, two_guests
from support.ibtrsctl import ALERTS, Ibtrsctl, assert_promtool_accepts, checked, metrics_lacking

FILE = "/tmp/ibtrs.json"
NO_ANSWER = 1
UNHEALTHY = 15
ONE_PING = "--count 1 --timeout 60"


@pytest.fixture
def service(lab):
    return rds.Service(lab.client)


@pytest.fixture
def in_tree(lab):
    modules = rds.InTree(lab.client)
    yield modules
    modules.unload()


def apply(ctl, config):
    ctl.guest.write(FILE, json.dumps(config))
    return [step["action"] for step in ctl(f"apply {FILE}")["steps"]]


def session_of(ctl, peer):
    """Once this host has become the client, and all of its paths are up."""
    def named():
        found, = ctl(f"rds peers {peer}")["peers"]
        return found["role"] == "client" and found["state"] == "connected" and found["session"]

    return ctl(f"wait session {wait_until(named, 'the session')} --all-paths")["client_sessions"][0]


@pytest.mark.long
def test_no_command_loads_the_kernels_own_module_and_each_names_it(lab, ctl, in_tree):
    peer, other = (link.server.ipv4 for link in lab.links)
    for line in ("rds sockets", f"rds ping {peer}", "rds peers"):
        assert ctl.error(line, "no_module") == "module ibtrs_rds is not loaded"
    assert "rds" not in lab.client.read("/proc/modules")

    lab.client.modprobe("rds")
    for line in ("rds sockets", f"rds ping {peer}", "rds allow any",
                 f"rds add-path {peer} {other}"):
        assert "rds holds AF_RDS" in ctl.error(line, "no_module")
    assert ctl("status")["in_tree_rds"]
    assert "rds holds AF_RDS" in ctl.text("doctor")


@each_kernel_in_full
def test_two_commands_lead_from_no_modules_to_pings_over_two_paths(lab, ctl, service):
    first, second = lab.links
    peer = first.server.ipv4
    ctl("rds allow 192.0.2.0/24,198.51.100.0/24")
    added, = ctl(f"rds add-path {peer} {second.path}")["peers"]
    assert (added["local_addr"], added["paths"]) == (f"ip:{first.client.ipv4}", [second.path])

    pings = ctl.unprivileged()(f"rds ping {peer} --count 3 --interval 0 --timeout 60")
    assert pings["answered"] == service.counters("counters")["send_pong"] == 3
    assert 0 < pings["min_us"] == min(pings["rtts_us"])
    session = session_of(ctl, peer)
    assert [path["spec"] for path in session["paths"]] == [first.path, second.path]
    assert ctl("doctor")["healthy"]
    metrics = ctl.text("metrics") + "\n"
    assert_promtool_accepts(metrics)
    assert 'ibtrs_rds_statistics_total{name="send_pong"} 3\n' in metrics
    assert "ibtrs_rds_peer_state" not in metrics_lacking(ALERTS.read_text(), metrics)

    assert "belongs to RDS" in ctl.error(f"path remove {session['name']} {second.path}", "invalid")
    ctl(f"path disconnect {session['name']} {peer}")
    removal = f"rds remove-path {peer} {second.server.ipv4}"
    assert "last working path" in ctl.error(removal, "needs_force")
    ctl(f"{removal} --force")
    assert service.peer(first.client.ipv4, peer).further_paths == []


def test_sockets_show_their_queues_and_processes(lab, ctl, service):
    link = lab.links[0]
    service.load()
    link.silence()
    program = lab.client.start_python("""
        import os, signal, sys
        from tests.guest import rds
        unbound, reader, sender = rds.Socket(), rds.Socket("::1", 4000), rds.Socket(sys.argv[1], 5)
        reader.send(bytes(300), reader.address)
        sender.connect((sys.argv[2], 6))
        sender.send(bytes(1000))
        sender.send(bytes(24))
        print(os.getpid())
        signal.pause()
        """, link.client.ipv4, link.server.ipv4)
    pid = int(wait_until(lambda: program.stdout.endswith("\n") and program.stdout, "the sockets"))

    sockets = ctl("rds sockets")["sockets"]
    keys = ("local_addr", "local_port", "peer_addr", "peer_port", "send_messages", "send_bytes",
            "receive_messages", "receive_bytes")
    assert [tuple(socket[key] for key in keys) for socket in sockets] == [
        (None, None, None, None, 0, 0, 0, 0),
        ("ip:::1", 4000, None, None, 0, 0, 1, 300),
        (f"ip:{link.client.ipv4}", 5, f"ip:{link.server.ipv4}", 6, 2, 1024, 0, 0)]
    assert [socket["processes"] for socket in sockets] == [[{"pid": pid, "command": "python3"}]] * 3
    assert ctl.unprivileged()("rds sockets")["sockets"] == [
        socket | {"processes": []} for socket in sockets]

    assert ctl(f"rds ping {link.server.ipv4} --count 1 --timeout 0.1", NO_ANSWER)["answered"] == 0
    assert any(finding["check"] == "rds" and finding["severity"] == "problem"
               for finding in ctl("doctor", UNHEALTHY)["findings"])
    assert ctl("shutdown finish")["steps"] == []


def test_a_saved_section_brings_rds_back_from_no_modules(lab, ctl, service):
    first, second = lab.links
    # As long as a list gets, which a module's parameter must take too.
    allow = ["192.0.2.0/24", "198.51.100.0/24",
             *(f"2001:db8:ffff:ffff:ffff:ffff:ffff:{0xff00 + n:x}/128" for n in range(62))]
    ctl(f"rds allow {','.join(allow)} --port 4321")
    ctl(f"rds add-path {first.server.ipv4} {second.path}")
    ctl(f"rds ping {first.server.ipv4} {ONE_PING}")
    config = checked(ctl.text("save"), "config")
    assert (config["sessions"], config["rds"]["port"], config["rds"]["allow"]) == ([], 4321, allow)
    assert apply(ctl, config) == apply(ctl, {"version": 1, "sessions": []}) == []

    wait_until(lambda: lab.client.read("/sys/module/ibtrs_rds/refcnt") == "0", "the last socket")
    assert [step["object"] for step in ctl("shutdown finish")["steps"]] == ["module ibtrs_rds"]
    assert "ibtrs" not in lab.client.read("/proc/modules")
    assert apply(ctl, config) == ["start_rds", "add_rds_path"]
    assert checked(ctl.text("save"), "config") == config

    config["rds"] |= {"allow": ["203.0.113.0/24"], "peers": []}
    assert apply(ctl, config) == ["set_rds", "remove_rds_path"]
    assert "allow-list" in ctl.error(f"rds ping {first.server.ipv4}", "refused")


def test_a_refusal_names_its_cause(lab, ctl, service):
    first, second = lab.links
    service.load(max_peers=1)
    adding = f"rds add-path {first.server.ipv4} {second.path}"
    assert "RDS accepts any host" in lab.client.attempt(f"ibtrsctl {adding}").stderr
    assert "already has" in ctl.error(adding, "exists")
    assert "max_peers" in ctl.error(f"rds add-path {second.server.ipv4} {first.path}", "limit")
    assert "this host may have" in ctl.error(f"rds ping {second.server.ipv4}", "limit")
    assert "not an address of this host" in ctl.error(
        f"rds ping {first.server.ipv4} --local 203.0.113.9", "invalid")
    assert "interface gone0" in ctl.error("rds ping fe80::1%gone0 --local fe80::2%gone0",
                                          "not_found")
    ctl.unprivileged().error("rds allow 192.0.2.1", "needs_root")


@pytest.mark.long
def test_pings_reach_ipv6_and_this_host_until_an_interrupt(lab, ctl, service):
    link = lab.links[0]
    service.load()
    assert ctl(f"rds ping {link.server.ipv6} {ONE_PING}")["local_addr"] == f"ip:{link.client.ipv6}"
    for address in ("127.0.0.1", "::1"):
        assert ctl(f"rds ping {address} {ONE_PING}")["answered"] == 1
    pinging = lab.client.start(f"exec ibtrsctl rds ping {link.server.ipv6} --interval 1000")
    wait_until(lambda: "ping 1" in pinging.stdout, "an answer")
    pinging.signal(signal.SIGINT)
    assert "1 sent, 1 answered, 0% lost" in pinging.wait().stdout


@pytest.mark.long
def test_a_link_local_pair_goes_by_its_interfaces_name(lab, ctl, service):
    first, second = lab.links
    interface = first.client.interface
    index = lab.client.read(f"/sys/class/net/{interface}/ifindex")
    config = {"version": 1, "rds": {"peers": [{
        "local_addr": f"fe80::2%{interface}", "peer_addr": f"fe80::1%{interface}",
        "paths": [second.path6]}]}}
    assert apply(ctl, config) == ["start_rds", "add_rds_path"]
    assert [peer.name for peer in service.peers()] == [f"ip:fe80::2%{index}@ip:fe80::1%{index}"]
    assert apply(ctl, config) == []
    ctl(f"rds remove-path fe80::1%{interface} {second.path6}")


@pytest.mark.long
@two_guests
def test_each_host_shows_its_own_end_of_a_peer(lab, ctl):
    first, second = lab.links
    on_server = Ibtrsctl(lab.server)
    ctl("rds allow 192.0.2.0/24,198.51.100.0/24")
    ctl(f"rds add-path {first.server.ipv4} {second.path}")
    ctl(f"rds ping {first.server.ipv4} --count 1 --timeout 0.5", NO_ANSWER)
    on_server("rds allow 192.0.2.0/24,198.51.100.0/24")
    on_server(f"rds ping {first.client.ipv4} {ONE_PING}")
    assert len(session_of(ctl, first.server.ipv4)["paths"]) == 2

    there, = on_server("rds peers")["peers"]
    assert (there["role"], there["peer_addr"]) == ("server", f"ip:{first.client.ipv4}")
    assert len(on_server(f"path list {there['session']}")["server_paths"]) == 2
    assert checked(on_server.text("save"), "config")["rds"]["peers"] == []
