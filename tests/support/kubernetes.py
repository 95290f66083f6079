# SPDX-License-Identifier: GPL-2.0
"""A Kubernetes cluster. Its nodes are guests, and its control plane has a namespace of the host."""

import json
import shutil
import subprocess
from pathlib import Path

from lab import cache, host, packages, wait_until
from lab.images import make_image
from lab.wire import make_wire

VERSION = "1.34.3"
NETWORK = "198.51.100"
SERVER = f"https://{NETWORK}.1:6443"
PAUSE, BUSYBOX = "localhost/pause:lab", "docker.io/library/busybox:stable"
PATIENCE_S = 600
CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
disable_apparmor = true
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"}, "resolvConf": "", "makeIPTablesUtilChains": False,
    "volumePluginDir": "/var/lib/kubelet/flex", "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "1Mi"}, "runtimeRequestTimeout": "10m"}


def fetch_programs():
    folder, micromamba = cache.ROOT / "kubernetes", shutil.which("micromamba")

    def fetch():
        assert micromamba, "this test needs micromamba, to fetch Kubernetes from conda-forge"
        shutil.rmtree(folder, ignore_errors=True)
        host.run(micromamba, "create", "--yes", "--prefix", folder, "--override-channels",
                 "--channel", "conda-forge", *(f"kubernetes-{part}={VERSION}"
                                               for part in ("server", "node", "client")))

    return cache.step("kubernetes", VERSION, folder, "fetching Kubernetes", fetch) / "bin"


class Kubernetes:
    """Make it before its nodes boot."""

    def __init__(self, nodes, folder):
        self.nodes, self.folder, self.programs = nodes, folder, fetch_programs()
        self.debian = packages.HOST.root("containers", ["containerd", "etcd-server", "runc"])
        self.processes, self.wires, self.jobs = [], [], []
        for number, node in enumerate(nodes):
            inner, outer = make_wire()
            node.hardware.nics[f"02:00:00:00:01:{number:02x}"] = inner
            self.wires += [outer, inner]

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for end in self.wires:
            end.close()

    def start(self):
        self._start_network()
        self._start_control_plane()
        (self.folder / "busybox/bin").mkdir(parents=True)
        shutil.copy("/bin/busybox", self.folder / "busybox/bin")
        for name in ("cat", "date", "dd", "ls", "md5sum", "mv", "sh", "sleep", "sync"):
            (self.folder / "busybox/bin" / name).symlink_to("busybox")
        for file, name, entry in (("pause", PAUSE, ["sleep", "inf"]), ("busybox", BUSYBOX, [])):
            make_image(self.folder / f"{file}.tar", name, [self.folder / "busybox"], entry)

    def _start_network(self):
        ends = [end.fileno() for end in self.wires[::2]]
        taps = subprocess.Popen(["unshare", "--map-root-user", "--net", "/usr/bin/python3", "-I",
                                 Path(__file__).with_name("taps.py"), *map(str, ends)],
                                pass_fds=ends, stdout=subprocess.PIPE)
        self.processes.append(taps)
        with taps.stdout:
            assert taps.stdout.readline() == b"ready\n"
        self.inside = ["nsenter", f"--target={taps.pid}", "--user", "--net",
                       "--preserve-credentials"]
        host.run(*self.inside, "ip", "-batch", "-", stdin="link set lo up\n" + "".join(
            f"link set tap{number} up\n"
            f"address add {NETWORK}.1 peer {NETWORK}.{number + 2} dev tap{number}\n"
            for number in range(len(self.nodes))))

    def _spawn(self, program, *arguments):
        with (self.folder / f"{program.name}.log").open("w") as log:
            self.processes.append(subprocess.Popen([*self.inside, program, *arguments],
                                                   cwd=self.folder, stdout=log, stderr=log))

    def _start_control_plane(self):
        (self.folder / "tokens").write_text("lab,lab,lab,system:masters\n")
        (self.folder / "config").write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab",
                          "cluster": {"server": SERVER, "insecure-skip-tls-verify": True}}],
            "users": [{"name": "lab", "user": {"token": "lab"}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}]}))
        host.run("openssl", "genrsa", "-out", self.folder / "accounts.key")
        self._spawn(self.debian / "usr/bin/etcd", "--data-dir=etcd")
        self._spawn(self.programs / "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
                    "--cert-dir=certificates", f"--advertise-address={NETWORK}.1",
                    "--token-auth-file=tokens", "--authorization-mode=RBAC", "--allow-privileged",
                    "--service-account-key-file=accounts.key", f"--service-account-issuer={SERVER}",
                    "--service-account-signing-key-file=accounts.key",
                    "--service-cluster-ip-range=10.0.0.0/24",
                    "--kubelet-preferred-address-types=InternalIP")
        self.wait(lambda: self.attempt("get", "--raw=/readyz").returncode == 0, "the API server")
        common = ["--kubeconfig=config", "--leader-elect=false", "--secure-port=0"]
        self._spawn(self.programs / "kube-controller-manager", *common,
                    "--root-ca-file=certificates/apiserver.crt", "--flex-volume-plugin-dir=flex")
        self._spawn(self.programs / "kube-scheduler", *common)

    def join(self, driver_image):
        tools = f"export PATH=$PATH:/run/host{self.debian}/usr/bin:/run/host{self.debian}/usr/sbin"
        imports = []
        for number, node in enumerate(self.nodes):
            link = f"eth{len(node.hardware.nics) - 1}"
            node.run(f"""
                ip link set {link} up
                ip address add {NETWORK}.{number + 2} peer {NETWORK}.1 dev {link}
                modprobe overlay; mount -t cgroup2 groups /sys/fs/cgroup
                mount -t tmpfs log /var/log; mount --make-rshared /
                rm -rf /etc/cni /etc/machine-id; mkdir -p /etc/cni/net.d
                printf %032x {number + 1} >/etc/machine-id""")
            node.write("/etc/cni/net.d/lab.conf",
                       json.dumps({"cniVersion": "0.4.0", "name": "lab", "type": "loopback"}))
            node.write("/run/containerd.toml", CONTAINERD)
            node.write("/run/kubelet.json", json.dumps(KUBELET))
            self.jobs.append(node.start(f"{tools}; exec containerd --config /run/containerd.toml"))
            imports.append(node.start(f"""{tools}
                until [[ -e /run/containerd/containerd.sock ]]; do sleep 1; done
                for image in /run/host{{{self.folder}/{{pause,busybox}}.tar,{driver_image}}}; do
                    ctr --namespace k8s.io --connect-timeout 5m images import $image
                done"""))
        for number, (node, job) in enumerate(zip(self.nodes, imports)):
            job.wait(timeout=PATIENCE_S)
            self.jobs.append(node.start(
                f"exec /run/host{self.programs}/kubelet --config /run/kubelet.json "
                f"--kubeconfig /run/host{self.folder}/config --hostname-override {node.name} "
                f"--node-ip {NETWORK}.{number + 2}"))
        self.wait(lambda: len(self.get("nodes")["items"]) == len(self.nodes), "the nodes")

    def link(self, node, state):
        host.run(*self.inside, "ip", "link", "set", f"tap{self.nodes.index(node)}", state)

    def attempt(self, *arguments, given=None):
        return subprocess.run([*self.inside, self.programs / "kubectl", "--kubeconfig=config",
                               "--cache-dir=cache", *arguments], cwd=self.folder, text=True,
                              capture_output=True, input=json.dumps(given), timeout=PATIENCE_S)

    def __call__(self, *arguments, given=None):
        done = self.attempt(*arguments, given=given)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, *what):
        return json.loads(self("get", *what, "--output=json"))

    def wait(self, condition, what):
        def holds():
            assert all(process.poll() is None for process in self.processes)
            for job in self.jobs:
                assert job.running, job.stderr[-3000:]
            return condition()

        host.progress(f"waiting for {what}")
        wait_until(holds, what, timeout=PATIENCE_S, interval=2)
