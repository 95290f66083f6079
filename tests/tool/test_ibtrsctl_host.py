# SPDX-License-Identifier: GPL-2.0
"""What needs no guest: installing, the generated files, the shells and the terminal."""

import os
import re
import select
import shutil
import signal
import subprocess
import termios
from contextlib import contextmanager

import pytest

from lab import host, wait_until
from support.ibtrsctl import GENERATED, assert_promtool_accepts, checked

SESSION = "store@0123abcd"
PATH = "ip:192.0.2.2@ip:192.0.2.1"
MANUAL = host.REPOSITORY / "Documentation/ibtrsctl.md"


@pytest.fixture
def root(tmp_path):
    """A server's sysfs with one session."""
    session = tmp_path / "sys/kernel/ibtrs_server" / SESSION
    of_path = {"state": "connected", "src_addr": "ip:192.0.2.2", "dst_addr": "ip:192.0.2.1",
               "hca_name": "rxe0", "hca_port": "1", "stats/rdma": "1 2 3 4 5",
               "stats/wc_completion": "1 1", "stats/user_ib_msgs": "0 0 0 0",
               "stats/transport": "frames_sent 1"}
    files = {"name": "store", "state": "connected", "protocol": "native", "queue_depth": "8",
             "peer_hostname": "client",
             **{f"paths/{PATH}/{name}": text for name, text in of_path.items()}}
    for name, text in files.items():
        (session / name).parent.mkdir(parents=True, exist_ok=True)
        (session / name).write_text(text + "\n")
    return tmp_path / "sys"


@pytest.fixture
def command(userspace, root):
    return [userspace / "ibtrsctl/ibtrsctl", "--sysfs-root", root]


class Terminal:
    def __init__(self, near, far, process):
        self.near, self.far, self.process = near, far, process
        self._shown = b""

    def type(self, keys):
        os.write(self.near, keys.encode())

    def expect(self, text):
        """Returns what was shown up to the text, which is then forgotten."""
        def shown():
            while select.select([self.near], [], [], 0)[0]:
                self._shown += os.read(self.near, 65536)
            return text.encode() in self._shown

        wait_until(shown, repr(text), timeout=30, interval=0.01)
        before, _, self._shown = self._shown.partition(text.encode())
        return before.decode()

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self.far)[3] & termios.ECHO)


@contextmanager
def on_terminal(words, columns=160, **variables):
    near, far = os.openpty()
    termios.tcsetwinsize(far, (24, columns))
    environment = {"PATH": host.SYSTEM_PATH, "TERM": "xterm", "LC_ALL": "C.UTF-8", **variables}
    with subprocess.Popen(["setsid", "--ctty", *words], stdin=far, stdout=far, stderr=far,
                          env=environment) as process:
        try:
            yield Terminal(near, far, process)
        finally:
            process.kill()
            os.close(near)
            os.close(far)


def test_colour_is_for_terminals_only(command):
    def on_a_terminal(**variables):
        with on_terminal([*command, "status"], **variables) as terminal:
            return terminal.expect("rxe0/1")

    assert "\x1b[32mconnected" in on_a_terminal()
    assert "└─" in on_a_terminal(NO_COLOR="1")
    for plain in (on_a_terminal(NO_COLOR="1"), on_a_terminal(TERM="dumb"),
                  host.run(*command, "status")):
        assert "connected" in plain and "\x1b" not in plain


@pytest.mark.parametrize("stop", ["q", "\x03", signal.SIGTERM], ids=["q", "ctrl-c", "sigterm"])
def test_top_gives_the_terminal_back(command, stop):
    with on_terminal([*command, "top", "--interval", "0.01"]) as terminal:
        assert "\x1b[?1049h" in terminal.expect("▁" * 12)
        assert not terminal.echoes
        if isinstance(stop, str):
            terminal.type(stop)
        else:
            terminal.process.send_signal(stop)
        terminal.expect("\x1b[?25h\x1b[?1049l")
        assert terminal.process.wait(30) == 0
        assert terminal.echoes


def test_top_fits_a_narrow_terminal(command):
    with on_terminal([*command, "top", "--interval", "0.01"], columns=80) as terminal:
        terminal.expect("PATH")
        titles = re.sub(r"\x1b\[\d*m", "", terminal.expect("\x1b[K")).split()
    assert titles == ["STATE", "IOPS", "READ/s", "WRITE/s", "RTT"]


def test_any_bytes_from_a_peer_leave_metrics_and_json_valid(command, root, rng):
    name = bytes(rng.sample(range(256), 256))
    (root / "kernel/ibtrs_server" / SESSION / "peer_hostname").write_bytes(name)
    assert_promtool_accepts(host.run(*command, "metrics"))
    for line in ("metrics", "status"):
        assert checked(host.run(*command, line, "--json"))["warnings"] == []


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_shell_completes_commands_options_values_and_names(shell, root, tmp_path):
    shutil.copy(GENERATED / "ibtrsctl.zsh", tmp_path / "_ibtrsctl")
    start, setup = {
        "bash": (["bash", "--norc", "-i"], f". {GENERATED}/ibtrsctl.bash"),
        "zsh": (["zsh", "-f", "-i"], f"fpath=({tmp_path} $fpath); autoload compinit; compinit -uD"),
    }[shell]
    elsewhere = f"--sysfs-root {root}"
    with on_terminal(start, HOME=str(tmp_path)) as terminal:
        terminal.type(f"{setup}; ibtrsctl() {{ echo \"got $* <\"\"end>\"; }}; ibtrsctl\n")
        terminal.expect("<end>")
        for typed, completed in {
                "sess\tse\tx --mp\t ro\t": "session set x --mp-policy round-robin",
                "--json export rem\tx --fo\t": "--json export remove x --force",
                f"{elsewhere} path disc\tst\tip:192.0.2.2@i\t":
                f"{elsewhere} path disconnect {SESSION} {PATH}",
                f"stats {elsewhere} {SESSION} ip:1\t": f"stats {elsewhere} {SESSION} {PATH}",
                f"apply {tmp_path}/_ib\t": f"apply {tmp_path}/_ibtrsctl"}.items():
            terminal.type(f"ibtrsctl {typed}\n")
            got = terminal.expect(" <end>").rpartition("got ")[2]
            assert got.replace("=", " ").split() == completed.split()


def test_a_stale_generated_file_is_noticed_and_repaired(userspace, tmp_path):
    def generate(action):
        done = subprocess.run([userspace / "generate/ibtrs-generate", action, tmp_path], text=True,
                              capture_output=True)
        return done.returncode, sorted(re.findall(r"([^/]+) is stale", done.stderr))

    (tmp_path / "userspace").mkdir()
    assert generate("write") == generate("check") == (0, [])
    with open(tmp_path / "userspace/generated/ibtrsctl.8", "a") as page:
        page.write("\n")
    (tmp_path / "Documentation/ABI/testing/sysfs-ibtrs-core").rename(
        tmp_path / "Documentation/ABI/testing/sysfs-old")
    assert generate("check") == (1, ["ibtrsctl.8", "sysfs-ibtrs-core", "sysfs-old"])
    assert generate("write") == generate("check") == (0, [])


def block_in_manual(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]


def test_the_manuals_program_builds_against_the_installed_library(userspace, root, tmp_path):
    prefix = tmp_path / "prefix"
    host.run("cmake", "--install", userspace, "--prefix", prefix)
    assert host.run(prefix / "bin/ibtrsctl", "--version").startswith("ibtrsctl ")
    (tmp_path / "CMakeLists.txt").write_text(block_in_manual("cmake"))
    (tmp_path / "peers.cpp").write_text(block_in_manual("cpp"))
    host.run("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja",
             f"-DCMAKE_PREFIX_PATH={prefix}")
    host.run("cmake", "--build", tmp_path / "build")
    assert host.run(tmp_path / "build/peers", root) == f"{SESSION} connected 1\n"


def test_the_manuals_configuration_is_valid(command, tmp_path):
    checked(block_in_manual("json"), "config")
    (tmp_path / "config.json").write_text(block_in_manual("json"))
    report = checked(host.run(*command, "apply", tmp_path / "config.json", "--dry-run", "--json"))
    assert {"add_export", "map", "start_rds", "add_rds_path"} <= {
        step["action"] for step in report["steps"]}


def test_the_manual_has_every_command_and_exit_status():
    page = (GENERATED / "ibtrsctl.8").read_text().replace("\\-", "-")
    commands = re.findall(r"^\.SS (.*)$", page, re.MULTILINE)
    statuses = re.findall(r"^(\d+) \((\w+)\)$", page, re.MULTILINE)
    assert commands and statuses
    manual = MANUAL.read_text()
    assert [name for name in commands if f"| `{name}" not in manual] == []
    assert re.findall(r"^\| (\d+) \| `(\w+)` \|", manual, re.MULTILINE) == statuses
