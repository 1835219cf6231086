"""Times `doctor`, which detects all that a run does, on a cluster of many nodes that exist only as API objects."""

import functools
import os
import signal
import sys
import time

from tests.bench import baseline, etcd_copies
from tests.bench.measure import bench
from tests.bench.table import NotMeasured, compare, row
from tests.support import COMMAND, eventually

NODES, DEVICES, PODS = 5000, 8, 10
RESOURCE, DRIVER = "nvidia.com/gpu", "gpu.nvidia.com"
DRA = "/apis/resource.k8s.io/v1"
SETTLE_SECONDS = 20  # after the fill, the API server and etcd stay busy for a while


def add_node(cluster, number):
    """As large as a real one. Pods hold every device of its plugin, which is the slowest case for detection."""
    name, amounts = etcd_copies.name(number), {"cpu": "96", "memory": "1Ti", "pods": "110", RESOURCE: str(DEVICES)}
    images = [{"names": [f"example.com/team/image-{n}@sha256:{n:064}"] * 2, "sizeBytes": 10**9} for n in range(40)]
    status = {"capacity": amounts, "allocatable": amounts, "images": images}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    labels = {f"example.com/feature-{n}": "true" for n in range(60)}
    cluster.create("/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
    cluster.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": None}})  # admission adds not-ready
    for half in range(2):  # one pool, in two slices
        devices = [
            {"name": f"gpu-{n}", "attributes": {"uuid": {"string": f"GPU-{name}-{n}"}, "type": {"string": "gpu"}}}
            for n in range(half, DEVICES, 2)
        ]
        pool = {"name": name, "generation": 1, "resourceSliceCount": 2}
        spec = {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}
        cluster.create(f"{DRA}/resourceslices", {"metadata": {"name": f"{name}-{half}"}, "spec": spec})
    for n in range(PODS):
        container = {"name": "c", "image": "x", "resources": {"limits": {RESOURCE: "1"} if n < DEVICES else {}}}
        spec = {"nodeName": name, "automountServiceAccountToken": False, "containers": [container]}
        cluster.create("/api/v1/namespaces/default/pods", {"metadata": {"name": f"{name}-{n}"}, "spec": spec})


def fill(lab, size):
    """Add the nodes, and wait until the API server's cache has the last of each kind of object."""
    # They would find that the nodes have no kubelet, or spend both cores on following them.
    for pid, command in lab.lab.processes().items():
        if command.startswith(("kube-controller-manager", "kube-scheduler", "kube-proxy")):
            os.kill(pid, signal.SIGSTOP)
    lab.cluster.create(f"{DRA}/deviceclasses", {"metadata": {"name": DRIVER}, "spec": {}})
    add_node(lab.cluster, 0)
    lab.lab("exec", "--", sys.executable, etcd_copies.__file__, size)
    last = etcd_copies.name(size - 1)
    for path, name in {
        "/api/v1/nodes": last,
        f"{DRA}/resourceslices": f"{last}-1",
        "/api/v1/pods": f"{last}-{PODS - 1}",
    }.items():
        cached = functools.partial(lab.cluster.list, path, fieldSelector=f"metadata.name={name}", resourceVersion="0")
        eventually(cached, 300, every=1)


def main(size=NODES):
    with bench("--bare") as lab:
        fill(lab, size)
        time.sleep(SETTLE_SECONDS)
        ours, old = (lab.measure("doctor", command=one, config={}, every=0.1) for one in (COMMAND, baseline.command()))
    for run in (ours, old):
        if f"0 of {size * DEVICES} free on {size} node(s)" not in " ".join(run.result.output.split()):
            raise NotMeasured(f"doctor did not count the devices in its {run.seconds:.1f} s:\n{run.result.output}")
    compare(f"doctor on {size:,} nodes, against {baseline.NAME}", ours.seconds, old.seconds, " s", at_most=0.25)
    memory = [f"{run.megabytes:.0f} MB" for run in (ours, old)]
    row("  Peak memory", *memory, target="under 300 MB", holds=ours.megabytes < 300)
    compare("  Requests", ours.requests, old.requests)
