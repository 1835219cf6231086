"""Times `doctor`, which detects all that a run does, on clusters of many nodes that exist only as API objects."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.bench.measure import bench, row

SIZES, DEVICES, PODS = (500, 5000), 8, 10
RESOURCE, DRIVER = "nvidia.com/gpu", "gpu.nvidia.com"
DRA = "/apis/resource.k8s.io/v1"


def add_node(cluster, number):
    """As large as a real one. Pods hold every device of its plugin, which is the slowest case for detection."""
    name, amounts = f"large-{number:04}", {"cpu": "96", "memory": "1Ti", "pods": "110", RESOURCE: str(DEVICES)}
    images = [{"names": [f"example.com/team/image-{n}@sha256:{n:064}"] * 2, "sizeBytes": 10**9} for n in range(40)]
    status = {"capacity": amounts, "allocatable": amounts, "images": images}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    labels = {f"example.com/feature-{n}": "true" for n in range(60)}
    cluster.create("/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
    cluster.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": None}})  # admission adds not-ready
    for half in range(2):  # one pool, in two slices
        devices = [
            {"name": f"gpu-{n}", "attributes": {"uuid": {"string": f"GPU-{number}-{n}"}, "type": {"string": "gpu"}}}
            for n in range(half, DEVICES, 2)
        ]
        pool = {"name": name, "generation": 1, "resourceSliceCount": 2}
        spec = {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}
        cluster.create(f"{DRA}/resourceslices", {"metadata": {"name": f"{name}-{half}"}, "spec": spec})
    for n in range(PODS):
        container = {"name": "c", "image": "x", "resources": {"limits": {RESOURCE: "1"} if n < DEVICES else {}}}
        spec = {"nodeName": name, "automountServiceAccountToken": False, "containers": [container]}
        cluster.create("/api/v1/namespaces/default/pods", {"metadata": {"name": f"{name}-{n}"}, "spec": spec})


def main():
    runs = []
    with bench("--bare") as lab:
        # They would find that the nodes have no kubelet, or spend both cores on following them.
        for pid, command in lab.lab.processes().items():
            if command.startswith(("kube-controller-manager", "kube-scheduler", "kube-proxy")):
                os.kill(pid, signal.SIGSTOP)
        lab.cluster.create(f"{DRA}/deviceclasses", {"metadata": {"name": DRIVER}, "spec": {}})
        for before, size in zip((0, *SIZES), SIZES, strict=False):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda number: add_node(lab.cluster, number), range(before, size)))
            runs.append(run := lab.measure("doctor", every=0.05))
            if f"0 of {size * DEVICES} free on {size} node(s)" not in run.result.output:
                sys.exit(f"doctor did not count the devices:\n{run.result.output}")
            row(f"doctor on {size} nodes, in {run.requests} requests", f"{run.seconds:.1f} s")
            row("Its peak memory", f"{run.megabytes:.0f} MB", "under 300", run.megabytes < 300)
    growth, most = runs[1].seconds / runs[0].seconds, SIZES[1] / SIZES[0]
    row("Its time grew", f"{growth:.1f} times", f"{most:g} or less", growth <= most)
