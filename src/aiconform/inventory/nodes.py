"""Finds the nodes that test pods can run on, and what is in use there. It is written to scale to thousands of nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from aiconform.config import Config
from aiconform.kube import node_state, protobuf
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of, quantity

NOT_FINISHED = "status.phase!=Succeeded,status.phase!=Failed"
DRAINING_TAINTS = node_state.DRAINING_TAINTS
# The beginnings of the keys of taints that a node has only while it starts.
STARTUP_TAINTS = (
    *("node.kubernetes.io/not-ready", "node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered"),
    *("startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/"),
)
HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
MOST_SINGLE_LOOKS = 32  # after listing pods node by node this many times, list all pods once instead
_KEPT_FIELDS = {
    "metadata": ("name", "uid", "labels", "deletionTimestamp"),
    "spec": ("taints", "unschedulable"),
    "status": ("capacity", "allocatable", "nodeInfo"),
}


class Cause(StrEnum):
    """Why the suite's pods cannot use a node's accelerators."""

    NOT_READY = "not-ready"
    CORDONED = "cordoned"
    UNTOLERATED_TAINT = "untolerated-taint"
    NO_HEALTHY_DEVICE = "no-healthy-device"
    INCOMPLETE_SLICES = "incomplete-slices"
    NO_DEVICE_CLASS = "no-device-class"
    WRONG_DEVICE_CLASS = "wrong-device-class"
    NOT_NODE_LOCAL = "not-node-local"


@dataclass(frozen=True)
class UnusableNode:
    """A node whose accelerators cannot be tested. Code decides by `cause`; `detail` is only for people."""

    node: str  # empty where the cause is a DRA driver's, on all of its nodes
    cause: Cause
    detail: str

    @property
    def is_usable_by_tenants(self) -> bool:
        """Whether other users' pods can still run there: with a toleration, the published slices or another class."""
        return self.cause in (Cause.UNTOLERATED_TAINT, Cause.INCOMPLETE_SLICES, Cause.WRONG_DEVICE_CLASS)

    def __str__(self) -> str:
        return f"{self.node} {self.detail}".strip()


def list_nodes(cluster: Cluster, annotations: Sequence[str] = (), **selectors: str) -> Iterator[Json]:
    """List nodes without their images, managed fields and other annotations, which are most of a node."""
    for node in cluster.each("/api/v1/nodes", **selectors):
        slim: Json = {}
        for section, keys in _KEPT_FIELDS.items():
            fields = node.get(section, {})
            slim[section] = {key: fields[key] for key in keys if key in fields}
        all_annotations = node["metadata"].get("annotations", {})
        if kept := {key: all_annotations[key] for key in annotations if key in all_annotations}:
            slim["metadata"]["annotations"] = kept
        conditions = node.get("status", {}).get("conditions", [])
        slim["status"]["conditions"] = [
            {"type": condition["type"], "status": condition["status"]}
            for condition in conditions
            if condition["type"] in ("Ready", "Suspended")
        ]
        yield slim


def live_pods(cluster: Cluster, node: str) -> list[Json]:
    """Return the node's pods that have neither succeeded nor failed."""
    return cluster.list("/api/v1/pods", fieldSelector=f"spec.nodeName={node},{NOT_FINISHED}")


def _limits(container: Json) -> Json:
    return dict(container.get("resources", {}).get("limits", {}))


def requested(pod: Json, resource: str) -> int:
    """Return how much of a resource the scheduler counts for a pod.

    Containers and sidecars add up. Other init containers run one at a time, so only the largest matters.
    """

    def amount(container: Json) -> int:
        return quantity(_limits(container).get(resource, "0"))

    init_containers = pod["spec"].get("initContainers", [])
    sidecars = [container for container in init_containers if container.get("restartPolicy") == "Always"]
    running_together = sum(map(amount, [*pod["spec"]["containers"], *sidecars]))
    return max([running_together, *map(amount, init_containers)])


class Usage:
    """Counts the extended resources that are allocated to the pods that match a label selector.

    It lists pods one node at a time at first, and lists them all at once if it is asked about many nodes.
    """

    def __init__(self, cluster: Cluster, selector: str) -> None:
        self._cluster = cluster
        self._selector = selector
        self._by_node: dict[str, dict[tuple[str, str], int]] = {}
        self._cluster_wide: dict[tuple[str, str], int] | None = None

    def _count(self, field_selector: str) -> dict[tuple[str, str], int]:
        """Return the matching pods' requests, keyed by node and resource."""
        used: dict[tuple[str, str], int] = defaultdict(int)
        selectors = {"fieldSelector": field_selector, "labelSelector": self._selector}
        for pod in self._cluster.each_with(protobuf.POD_LIMITS, "/api/v1/pods", **selectors):
            containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
            extended_resources = {name for container in containers for name in _limits(container) if "/" in name}
            for name in extended_resources:
                used[pod["spec"].get("nodeName", ""), name] += requested(pod, name)
        return used

    def of(self, node: str, resource: str) -> int:
        """Return how much of the resource is allocated on the node."""
        if node not in self._by_node and len(self._by_node) < MOST_SINGLE_LOOKS:
            self._by_node[node] = self._count(f"spec.nodeName={node},{NOT_FINISHED}")
        if node in self._by_node:
            return self._by_node[node][node, resource]
        if self._cluster_wide is None:
            self._cluster_wide = self._count(NOT_FINISHED)
        return self._cluster_wide[node, resource]


def untolerated(node: Json, keys: list[str], config: Config) -> str | None:
    """Return the key of a taint that blocks scheduling, and is neither among `keys` nor tolerated by the config."""
    for taint in node["spec"].get("taints", []):
        tolerated = taint["key"] in keys or any(
            toleration.key in (None, taint["key"])
            and toleration.effect in (None, taint["effect"])
            and (toleration.operator == "Exists" or (toleration.value or "") == taint.get("value", ""))
            for toleration in config.probe.tolerations
        )
        if taint["effect"] != "PreferNoSchedule" and not tolerated:
            return str(taint["key"])
    return None


def why_unschedulable(node: Json, taints: list[str], config: Config) -> UnusableNode | None:
    """Return why a pod that tolerates these taint keys cannot be scheduled to the node, or None if it can."""
    name = name_of(node)
    if not node_state.is_ready(node):
        return UnusableNode(name, Cause.NOT_READY, "is not Ready")
    if leaving := node_state.why_leaving(node):
        return UnusableNode(name, Cause.CORDONED, leaving)
    if key := untolerated(node, taints, config):
        if key.startswith(STARTUP_TAINTS):
            return UnusableNode(name, Cause.NOT_READY, f"is still starting: it has the taint {key}")
        detail = f"has the taint {key}; add it to probe.tolerations in the config"
        return UnusableNode(name, Cause.UNTOLERATED_TAINT, detail)
    return None


def one_of_each_type_first(nodes: list[Json]) -> list[Json]:
    """Sort one node of each type before a second of any, so that probe.maxNodes does not miss a whole node group.

    A type is a combination of OS image, container runtime version and instance type.
    """
    seen: Counter[str] = Counter()

    def rank_in_type(node: Json) -> int:
        info = node.get("status", {}).get("nodeInfo", {})
        labels = node["metadata"].get("labels", {})
        node_type = str([info.get("osImage"), info.get("containerRuntimeVersion"), labels.get(INSTANCE_TYPE)])
        seen[node_type] += 1
        return seen[node_type]

    return sorted(nodes, key=rank_in_type)


def usable(cluster: Cluster, taints: list[str], config: Config) -> list[str]:
    """Return the names of the nodes to which a pod that tolerates these taint keys can be scheduled."""
    return [name_of(node) for node in list_nodes(cluster) if not why_unschedulable(node, taints, config)]
