"""A stand-in node autoscaler. It starts and stops real lab nodes, so it runs beside the control plane."""

import time
from collections import defaultdict

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, condition, is_true, name_of
from aiconform.lab.layout import GROUP_LABEL, SPARE_NUMBERS, Lab, Node
from aiconform.lab.serving import forever
from aiconform.lab.sim.devices import RESOURCE


class Autoscaler:
    """Adds a node for an Unschedulable pod that selects a node group, and removes added nodes once all are idle."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.cluster = Cluster.connect(lab.inner_kubeconfig, retry_seconds=5)
        self.first_look, self.idle_limit = (25, 60) if lab.has("stock-timing") else (0, 1)
        self.first_seen: dict[str, float] = defaultdict(time.monotonic)
        self.last_needed: dict[str, float] = defaultdict(time.monotonic)
        self.served: set[str] = set()

    def add(self, group: str) -> None:
        """Ask the lab to start a node in this group, if a node number is free."""
        taken = {node.number for node in self.lab.wanted_nodes()}
        if number := next((n for n in SPARE_NUMBERS if n not in taken), None):
            (self.lab.state / "next-node").write_text(group)
            (self.lab.state / "next-node").rename(self.lab.spare_nodes / str(number))

    def grow_for(self, pod: Json, group: str, faults: set[str]) -> None:
        """Add a node for a pending pod, at most once for each pod."""
        uid = pod["metadata"]["uid"]
        if uid in self.served or time.monotonic() - self.first_seen[uid] < self.first_look:
            return
        self.served.add(uid)
        if "autoscaler-out-of-stock" in faults:
            about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
            event = {"metadata": {"name": uid}, "involvedObject": about, "type": "Warning", "reason": "NoNode"}
            events = f"/api/v1/namespaces/{about['namespace']}/events"
            self.cluster.create(events, event | {"message": "this machine type is out of stock"})
        elif "autoscaler-never-grows" not in faults:
            self.add(group)
            if "autoscaler-grows-every-group" in faults:
                self.add("other")

    def pods_on(self, node: Node) -> list[Json]:
        return self.cluster.list("/api/v1/pods", fieldSelector=f"spec.nodeName={node.name}")

    def is_up(self, node: Node) -> bool:
        status = (self.cluster.find(f"/api/v1/nodes/{node.name}") or {}).get("status", {})
        return is_true(status, "Ready") and RESOURCE in status["capacity"]

    def remove(self, node: Node) -> None:
        """Stop the node, and delete its Node, its ResourceSlice and its pods."""
        (self.lab.spare_nodes / str(node.number)).unlink()
        while (self.lab.state / node.name).exists():  # a kubelet that still runs would register again
            time.sleep(0.05)
        for path in ("/apis/resource.k8s.io/v1/resourceslices", "/api/v1/nodes"):
            self.cluster.delete(f"{path}/{node.name}")
        time.sleep(0.5)  # for the DaemonSet controller to see that, or it would replace its pod
        for pod in self.pods_on(node):
            self.cluster.delete(f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name_of(pod)}", at_once=True)

    def turn(self) -> None:
        """Reconcile once."""
        faults = self.lab.active_faults()
        waiting = False
        # From the API server's cache: otherwise it reads every pod from etcd, twice a second.
        for pod in self.cluster.list("/api/v1/pods", fieldSelector="spec.nodeName=", resourceVersion="0"):
            group = pod["spec"].get("nodeSelector", {}).get(GROUP_LABEL)
            if group and (condition(pod["status"], "PodScheduled") or {}).get("reason") == "Unschedulable":
                self.grow_for(pod, group, faults)
                waiting = True
        spare = [node for node in self.lab.wanted_nodes() if node.number in SPARE_NUMBERS]
        in_use = any(pod["metadata"]["namespace"] != "lab-system" for node in spare for pod in self.pods_on(node))
        hold = waiting or in_use or not all(map(self.is_up, spare)) or "autoscaler-never-shrinks" in faults
        for node in spare:
            if hold:
                self.last_needed[node.name] = time.monotonic()
            elif time.monotonic() - self.last_needed[node.name] > self.idle_limit:
                self.remove(node)


if __name__ == "__main__":
    forever(Autoscaler(Lab.from_env()).turn, 0.5)
