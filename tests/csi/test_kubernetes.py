# SPDX-License-Identifier: GPL-2.0
"""The shipped image and manifests under a real Kubernetes. The test stands in for the sidecars."""

from contextlib import ExitStack, suppress

import pytest
import yaml

from lab import cache, host, ibnbd, lvm
from lab.csi import CallFailed, Claim, Client, Plugin, capability
from lab.images import make_driver_image
from support.configs import TCP
from support.csi_site import Site
from support.kubernetes import Kubernetes
from support.mirrors import status_of

MANIFESTS = host.REPOSITORY / "packaging/kubernetes"
AS_SIDECAR = "--as=system:serviceaccount:ibtrs:ibtrs-csi-controller"
USE = capability("ext4", "SINGLE_NODE_MULTI_WRITER")
POD = "ibtrs-example-0"
# Each file is named by its checksum, and is announced once it is durable.
WRITER = """
    cd /data
    for file in *.data; do [ ! -e $file ] || echo found $file $(md5sum <$file); done
    while dd if=/dev/urandom of=new bs=64k count=1 conv=fsync 2>/dev/null; do
        set -- $(md5sum new); mv new $1.data; sync . && echo wrote $1.data; sleep 3
    done"""


@pytest.fixture
def cluster(config, userspace):
    with ExitStack() as resources:
        site = Site(config)
        site.kubectl = Kubernetes(site.clients, resources.enter_context(cache.scratch_folder()))
        resources.callback(site.kubectl.close)
        site.kubectl.start()
        with site:
            site.set_up()
            site.kubectl.join(make_driver_image())
            yield site
            print(site.kubectl("get", "events", "--all-namespaces"))


class Sidecars:
    """The provisioner and the attacher, with no more rights than the manifests give them."""

    def __init__(self, kubectl, controller):
        self.kubectl, self.controller, self.claims = kubectl, controller, {}

    def items(self, kind):
        return self.kubectl.get(kind, AS_SIDECAR)["items"]

    def patch(self, name, change, *more):
        """kubectl reads before it patches, which a sidecar need not be allowed to."""
        self.kubectl("auth", "can-i", "patch", "volumeattachments", AS_SIDECAR, *more)
        self.kubectl("patch", "volumeattachment", name, "--type=merge", "--patch-file=/dev/stdin",
                     *more, given=change)

    def provision(self, wish):
        name, spec = "pvc-" + wish["metadata"]["uid"], wish["spec"]
        chosen = self.kubectl.get("storageclass", spec["storageClassName"], AS_SIDECAR)
        size_mib = int(spec["resources"]["requests"]["storage"].removesuffix("Mi"))
        claim = Claim(self.controller, name, USE, size_mib, **chosen["parameters"])
        self.kubectl("create", "--filename=-", AS_SIDECAR, given={
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {"accessModes": spec["accessModes"],
                     "storageClassName": spec["storageClassName"],
                     "capacity": {"storage": claim.volume["capacity_bytes"]},
                     "claimRef": {key: wish["metadata"][key]
                                  for key in ("name", "namespace", "uid")},
                     "csi": {"driver": chosen["provisioner"], "volumeHandle": claim.id,
                             "fsType": "ext4"}}})
        self.claims[name] = claim

    def attach(self, attachment):
        name, spec = attachment["metadata"]["name"], attachment["spec"]
        claim = self.claims[spec["source"]["persistentVolumeName"]]
        driver, = self.kubectl.get("csinode", spec["nodeName"], AS_SIDECAR)["spec"]["drivers"]
        if "deletionTimestamp" in attachment["metadata"]:
            claim.unpublish(driver["nodeID"])
            self.patch(name, {"metadata": {"finalizers": None}})
        elif not attachment["status"]["attached"]:
            self.patch(name, {"metadata": {"finalizers": ["external-attacher/csi-ibtrs"]}})
            claim.publish(driver["nodeID"])
            self.patch(name, {"status": {"attached": True, "attachmentMetadata": claim.context}},
                       "--subresource=status")

    def wait(self, condition, what):
        def holds():
            with suppress(CallFailed):
                for wish in self.items("persistentvolumeclaims"):
                    if "pvc-" + wish["metadata"]["uid"] not in self.claims:
                        self.provision(wish)
                for attachment in self.items("volumeattachments"):
                    self.attach(attachment)
            return condition()

        self.kubectl.wait(holds, what)


def deploy(site):
    """Returns the controller, which runs on the second node."""
    kubectl, second = site.kubectl, site.clients[1]
    shipped = list(yaml.safe_load_all(kubectl("kustomize", MANIFESTS)))
    kubectl("create", "namespace", "ibtrs")
    kubectl("apply", "--dry-run=server", "--kustomize", MANIFESTS)
    kubectl("--namespace=ibtrs", "create", "secret", "generic", "ibtrs-csi-tls",
            f"--from-file={site.tls.removeprefix('/run/host')}/controller")
    for item in shipped:
        pod = item.get("spec", {}).get("template", {}).get("spec")
        if pod:
            pod.update(hostNetwork=True, containers=pod["containers"][:1])
        if item["kind"] == "Deployment":
            pod["nodeName"] = second.name
            pod["containers"][0]["args"][3:] = site.server_options
        if item["kind"] == "DaemonSet":
            pod["volumes"][-1]["hostPath"]["path"] = "/run/lab/lib/modules"
        kubectl("apply", "--filename=-", given=item)

    kubectl.wait(lambda: [pod["status"]["phase"] for pod in kubectl.get(
        "pods", "--namespace=ibtrs")["items"]] == ["Running"] * 3, "the driver's pods")
    for node in site.clients:
        node.start("exec python3 tests/guest/registrar.py csi.ibtrs "
                   "/var/lib/kubelet/plugins/csi.ibtrs/csi.sock")
    kubectl.wait(lambda: all(node["spec"]["drivers"] for node in kubectl.get("csinodes")["items"]),
                 "the kubelets to know the driver")
    second.run("ln -s /var/lib/kubelet/pods/*/volumes/*empty-dir/socket/csi.sock /run/csi.sock")
    return Plugin(Client(second), "/run/csi.sock")


def said(kubectl, word):
    lines = map(str.split, kubectl.attempt("logs", POD).stdout.splitlines())
    return [words[1:] for words in lines if words[:1] == [word]]


@pytest.mark.long
@pytest.mark.runs_on(TCP)
def test_a_pod_leaves_a_node_that_is_cut_off_and_finds_its_data_whole(cluster):
    kubectl, (one, two) = cluster.kubectl, cluster.clients
    sidecars = Sidecars(kubectl, deploy(cluster))
    assert kubectl.attempt("auth", "can-i", "get", "secrets", AS_SIDECAR).stdout == "no\n"
    storage_class, workload = yaml.safe_load_all((MANIFESTS / "example.yaml").read_text())
    pod = workload["spec"]["template"]["spec"]
    pod["hostNetwork"] = True
    pod["containers"][0]["command"][-1] = WRITER
    kubectl("cordon", two.name)
    for item in (storage_class, workload):
        kubectl("apply", "--filename=-", given=item)
    sidecars.wait(lambda: len(said(kubectl, "wrote")) >= 3, "the pod to write")

    kubectl("--namespace=ibtrs", "delete", "pods", "--selector=app=ibtrs-csi-node",
            f"--field-selector=spec.nodeName={one.name}")
    count = len(said(kubectl, "wrote"))
    sidecars.wait(lambda: len(said(kubectl, "wrote")) >= count + 3, "it to outlast the driver")

    kubectl("uncordon", two.name)
    written = {name for name, in said(kubectl, "wrote")}
    kubectl.link(one, "down")
    cluster.isolate(one)
    kubectl("taint", "node", one.name, "node.kubernetes.io/out-of-service=:NoExecute")
    sidecars.wait(lambda: kubectl.attempt("get", "pod", POD, "--output=jsonpath={.spec.nodeName}")
                  .stdout == two.name and said(kubectl, "wrote"), "the pod to move")
    found = said(kubectl, "found")
    assert written <= {name for name, checksum, _ in found if name == f"{checksum}.data"}

    kubectl.link(one, "up")
    cluster.reconnect(one)
    claim, = sidecars.claims.values()
    assert status_of(one, claim.name)["state"] in ("waiting", "fenced")
    one.attempt(f"pkill -KILL -f 'cd [/]data'; ibtrsctl mirror stop {claim.name} --force")
    sidecars.wait(lambda: not ibnbd.Client(one).disks(), "the first node to let go")
    kubectl("delete", "statefulset", "ibtrs-example")
    sidecars.wait(lambda: not sidecars.items("volumeattachments"), "the volume to be detached")
    claim.delete()
    assert not ibnbd.Client(two).disks()
    assert [lvm.logical_volumes(server) for server in cluster.servers] == [[]] * 3
