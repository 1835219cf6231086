"""The stand-in node autoscaler of a lab whose only accelerators are in its autoscaled pool.

Like Cluster Autoscaler, it packs pending pods onto nodes before it adds one, and may remove any node of the pool.
"""

import itertools
import time
from collections import Counter

from aiconform.kube.node_selectors import selects
from aiconform.kube.objects import Json, condition, name_of, quantity, requests_accelerator
from aiconform.lab.layout import GROUP_LABEL, NODES, POOL, SPARE_NUMBERS, Lab, Node
from aiconform.lab.serving import forever
from aiconform.lab.sim.devices import COUNT_LABEL, DRIVER, PER_MODE, RESOURCE
from aiconform.lab.standins.autoscaler import Autoscaler

TAINT = "ToBeDeletedByClusterAutoscaler"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
CLAIMS = "/apis/resource.k8s.io/v1/resourceclaims"
CAPACITY = Counter({RESOURCE: PER_MODE, DRIVER: PER_MODE})
NEW_NODE_LABELS = {"kubernetes.io/os": "linux", GROUP_LABEL: POOL, COUNT_LABEL: str(CAPACITY.total())}


def demand(pod: Json, claims: list[Json]) -> Counter[str]:
    """Count the devices that a pod asks for, by extended resource or DeviceClass."""
    wanted: Counter[str] = Counter()
    for container in pod["spec"]["containers"]:
        limits = container.get("resources", {}).get("limits", {})
        wanted.update({name: quantity(count) for name, count in limits.items() if "/" in name})
    references = pod["spec"].get("resourceClaims", []) + pod["status"].get("resourceClaimStatuses", [])
    names = {(pod["metadata"]["namespace"], entry.get("resourceClaimName")) for entry in references}
    for claim in claims:
        if (claim["metadata"]["namespace"], name_of(claim)) in names:
            for request in claim["spec"]["devices"]["requests"]:
                asked = request.get("exactly") or request["firstAvailable"][0]
                wanted[asked["deviceClassName"]] += asked.get("count", PER_MODE)  # no count means all
    return wanted


def _may_run_on(pod: Json, node: Json) -> bool:
    """Return whether the pod selects the node and tolerates its taints, apart from those of a starting node."""
    tolerated = {toleration.get("key") for toleration in pod["spec"].get("tolerations", [])}
    taints = {taint["key"] for taint in node["spec"].get("taints", []) if taint["effect"] != "PreferNoSchedule"}
    is_tolerated = None in tolerated or taints - {"node.kubernetes.io/not-ready"} <= tolerated
    return is_tolerated and selects(pod["spec"], name_of(node), node["metadata"]["labels"])


def _template(name: str, group: str = POOL) -> Json:
    return {"metadata": {"name": name, "labels": NEW_NODE_LABELS | {GROUP_LABEL: group}}, "spec": {}}


def _needs_the_pool(pod: Json, outside: Json) -> bool:
    return requests_accelerator(pod) or not _may_run_on(pod, outside)


def _is_finished(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def keeps_its_node(pod: Json, outside: Json) -> bool:
    """Return whether a pod prevents its node's removal. `outside` is the Node to which it could be moved."""
    owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", []) if owner.get("controller")}
    notes = pod["metadata"].get("annotations", {})
    if "DaemonSet" in owners or _is_finished(pod):
        return False
    if notes.get(SAFE_TO_EVICT) == "false" or notes.get(DO_NOT_DISRUPT) == "true":
        return True
    return not (owners or notes.get(SAFE_TO_EVICT) == "true") or _needs_the_pool(pod, outside)


class PoolAutoscaler(Autoscaler):
    """Adds a node for an Unschedulable pod that a new node would fit, and removes each node that stays idle."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.idle_limit, self.same_scan = (300, 10) if lab.has("stock-timing") else (5, 3)
        self.numbers = itertools.cycle(SPARE_NUMBERS)
        self.started = [node.number for node in lab.pool_nodes]  # the oldest first

    def add(self, group: str) -> None:
        """Ask the lab to start a node. Numbers are used in turn, since a cloud does not reuse a node's name."""
        taken = {node.number for node in self.lab.wanted_nodes()}
        if not taken.issuperset(SPARE_NUMBERS):
            number = next(n for n in self.numbers if n not in taken)
            self.lab.want_node(Node(number, group))
            self.started = [n for n in self.started if n != number] + [number]

    def _needed_nodes(self, nodes: dict[str, Json], outside: Json, faults: set[str]) -> set[str]:
        """Return the nodes that pods keep or are about to get. Grow the pool for a pod that fits on none."""
        # From the API server's cache: otherwise it reads every pod from etcd, twice a second.
        pods = [pod for pod in self.cluster.list("/api/v1/pods", resourceVersion="0") if not _is_finished(pod)]
        claims = self.cluster.list(CLAIMS, resourceVersion="0")
        free = {name: CAPACITY.copy() for name in nodes}
        needed = set()
        for pod in pods:
            if (name := pod["spec"].get("nodeName")) in nodes:
                free[name] -= demand(pod, claims)
                if keeps_its_node(pod, outside):
                    needed.add(name)
        homeless = []
        for pod in pods:
            reason = (condition(pod["status"], "PodScheduled") or {}).get("reason")
            if reason != "Unschedulable" or not _needs_the_pool(pod, outside) or not keeps_its_node(pod, outside):
                continue
            wanted = demand(pod, claims)
            if name := next((n for n in nodes if wanted <= free[n] and _may_run_on(pod, nodes[n])), None):
                free[name] -= wanted
                needed.add(name)
            elif wanted <= CAPACITY and _may_run_on(pod, _template("")):  # no name, so no pinned pod selects it
                homeless.append(pod)
        if homeless:  # one node a turn: the next turn packs the other pods onto it
            self.grow_for(homeless[0], POOL, faults)
            if "autoscaler-out-of-stock" not in faults:
                self.served.clear()  # another pod may take the node
        return needed

    def _set_taint(self, node: Node, wanted: bool) -> None:
        path = f"/api/v1/nodes/{node.name}"
        found = self.cluster.get(path)
        taints = [taint for taint in found["spec"].get("taints", []) if taint["key"] != TAINT]
        if wanted:
            taints.append({"key": TAINT, "value": str(int(time.time())), "effect": "NoSchedule"})
        self.cluster.patch(path, {"spec": {"taints": taints}})

    def _retire(self, node: Node, outside: Json) -> None:
        """Taint the node and remove it, unless a pod arrived before the scheduler saw the taint."""
        self._set_taint(node, True)
        time.sleep(1)
        if any(keeps_its_node(pod, outside) for pod in self.pods_on(node)):
            self._set_taint(node, False)
        else:
            self.remove(node)
        del self.last_needed[node.name]

    def turn(self) -> None:
        """Reconcile once."""
        faults = self.lab.active_faults()
        found = {name_of(node): node for node in self.cluster.list("/api/v1/nodes", resourceVersion="0")}
        if not (outside := found.get(NODES[0].name)):
            return
        own = sorted(self.lab.pool_nodes, key=lambda node: self.started.index(node.number))
        nodes = {node.name: found.get(node.name) or _template(node.name, node.group) for node in own}
        needed = self._needed_nodes(nodes, outside, faults)
        is_smallest = sum(node.group == POOL for node in own) <= self.lab.smallest_pool
        idle = []
        for node in own:
            is_kept = node.name in needed or (is_smallest and node.group == POOL)
            if is_kept or "autoscaler-never-shrinks" in faults or not self.is_up(node):
                self.last_needed[node.name] = time.monotonic()
            else:
                idle.append((node, time.monotonic() - self.last_needed[node.name]))
        # Of nodes that became idle at about the same time, the oldest goes first.
        longest = max((seconds for _, seconds in idle), default=0)
        for node, seconds in idle:
            if seconds >= longest - self.same_scan:
                if seconds > self.idle_limit:
                    self._retire(node, outside)
                break


if __name__ == "__main__":
    forever(PoolAutoscaler(Lab.from_env()).turn, 0.5)
