# SPDX-License-Identifier: GPL-2.0
"""Background traffic that checks itself: block I/O against a model, and the echo sample."""

from lab import fio, ibtrs, wait_until

from .paths import wait_used

ECHO = "/sys/module/ibtrs_echo_client"
MIXED_SIZES = (512, 1536, 4096, 4096, 4096, 8192, 20480, 131072)


class Stream:
    """A job that prints a dot for each step, and ends with a last check on SIGTERM."""

    def __init__(self, guest, job, what, steps):
        self.guest = guest
        self.job = job
        self.what = what
        self.steps = steps

    @property
    def done(self):
        return len(self.job.stdout)

    def advance(self, steps=None):
        """Wait for more steps than can have been under way."""
        goal = self.done + (steps or self.steps)
        wait_until(lambda: self.done >= goal or not self.job.running, f"{self.what} to advance",
                   timeout=self.guest.timeout)
        self.assert_running()

    def assert_running(self):
        if not self.job.running:
            raise AssertionError(f"{self.what} ended: {self.job.wait(check=False).stderr}")

    def finish(self):
        self.advance()
        self.job.signal()
        result = self.job.wait(check=False)
        assert result.status == 0, f"{self.what} failed: {result.stderr}"

    def failure(self):
        """Wait for it to fail, and return what it said."""
        result = self.job.wait(check=False)
        assert result.status == 1
        return result.stderr


def verified_io(guest, device, seed, depth=8, sizes=MIXED_SIZES, pause_s=0):
    """Returns once I/O flows. It uses the first 2 * depth * max(sizes) bytes."""
    job = guest.start_program("tests/guest/model_check.py", device, seed, depth,
                              ",".join(map(str, sizes)), pause_s)
    stream = Stream(guest, job, f"verified I/O on {device}", steps=4 * depth + 8)
    stream.advance()
    return stream


def second_queues_cpu(disk):
    """Newer kernels do not deal out the queues in the order of the CPUs."""
    return int(disk.guest.read(f"/sys/block/{disk.name}/mq/1/cpu_list"))


def load_second_queue(disk):
    return fio.Fio(disk.guest, disk.device, rw="randread", bs="512", iodepth=32,
                   cpus_allowed=second_queues_cpu(disk), time_based=True, runtime="1h")


def open_echo(lab, links):
    lab.server.modprobe("ibtrs_echo_server", **({"tcp": 1} if lab.config.tcp else {}))
    lab.client.modprobe("ibtrs_echo_client", path=links[0].path)
    session = ibtrs.client_session(lab.client, "echo")
    for link in links[1:]:
        session.add_path(link)
    session.wait_connected()
    return session


def echoes(guest, file, count, size, pause_s=0):
    """Writes to the sample's `requests` or `messages` again and again."""
    # The signal must not reach the writer, which it would interrupt.
    job = guest.start(f"""
        stop={guest.unique_name('/tmp/stop')}
        trap '' TERM
        mkfifo $stop.never
        until [[ -e $stop ]]; do
            echo {count} {size} >{ECHO}/{file}
            printf .
            read -t {pause_s} <>$stop.never || true
        done &
        trap ': >$stop' TERM
        wait $! || wait $!""")
    stream = Stream(guest, job, f"echoed {file}", steps=2)
    stream.advance()
    return stream


class Traffic:
    """Verified I/O on a disk, and ordered messages on a second session over the same links."""

    def __init__(self, lab, disk, seed, light=False):
        """Light traffic leaves even the debug kernel time for commands."""
        self.sessions = [disk.session, open_echo(lab, lab.links)]
        for session in self.sessions:
            session.write("mp_policy", "round-robin")  # so that every link is busy
        io = {"depth": 3, "sizes": (512, 4096, 4096, 12288, 36864), "pause_s": 0.2} if light else {}
        self.streams = [verified_io(lab.client, disk.device, seed, **io),
                        echoes(lab.client, "messages", 16, 200, 0.5 if light else 0)]

    def paths(self, link):
        return [session.path(link) for session in self.sessions]

    def advance(self, steps=None):
        for stream in self.streams:
            stream.advance(steps and min(steps, stream.steps))

    def assert_running(self):
        for stream in self.streams:
            stream.assert_running()

    def wait_carried_by(self, link):
        wait_used(self.sessions[0].path(link), self.assert_running)

    def wait_down(self, link):
        for path in self.paths(link):
            path.wait_disconnected()

    def wait_connected(self):
        for session in self.sessions:
            session.wait_connected()

    def finish(self):
        """Every path must come back by itself, and carry I/O again unless it has flapped."""
        self.wait_connected()
        for path in self.sessions[0].paths():
            if not path.read("standby").startswith("flapping"):
                wait_used(path, self.assert_running)
        for stream in self.streams:
            stream.finish()
