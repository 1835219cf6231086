"""Which nodes a probe can use, and what runs on them. It stays quick and small on thousands of nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from aiconform.config import Config
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, is_true, name_of, quantity

NOT_FINISHED = "status.phase!=Succeeded,status.phase!=Failed"
DRAINING_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
MOST_SINGLE_LOOKS = 32
_KEPT = {
    "metadata": ("name", "uid", "labels"),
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
    NOT_NODE_LOCAL = "not-node-local"


@dataclass(frozen=True)
class UnusableNode:
    """A node whose accelerators cannot be tested. Code decides by `cause`; `detail` is only for people."""

    node: str  # empty where the cause is a DRA driver's, on all of its nodes
    cause: Cause
    detail: str

    @property
    def is_usable_by_tenants(self) -> bool:
        """Whether other pods can still run there: they can tolerate a taint, and need not wait for slices."""
        return self.cause in (Cause.UNTOLERATED_TAINT, Cause.INCOMPLETE_SLICES)

    def __str__(self) -> str:
        return f"{self.node} {self.detail}".strip()


def list_nodes(cluster: Cluster, annotations: Sequence[str] = (), **selectors: str) -> Iterator[Json]:
    """List nodes without their images, managed fields and other annotations, which are most of a node."""
    for node in cluster.each("/api/v1/nodes", **selectors):
        slim = {
            part: {key: node[part][key] for key in keys if key in node.get(part, {})} for part, keys in _KEPT.items()
        }
        own = node["metadata"].get("annotations", {})
        if kept := {key: own[key] for key in annotations if key in own}:
            slim["metadata"]["annotations"] = kept
        conditions = node.get("status", {}).get("conditions", [])
        slim["status"]["conditions"] = [
            {"type": "Ready", "status": c["status"]} for c in conditions if c["type"] == "Ready"
        ]
        yield slim


def live_pods(cluster: Cluster, node: str) -> list[Json]:
    return cluster.list("/api/v1/pods", fieldSelector=f"spec.nodeName={node},{NOT_FINISHED}")


def requested(pod: Json, resource: str) -> int:
    """What the scheduler counts for a pod: sidecars add up, and other init containers run one at a time."""

    def of(container: Json) -> int:
        return quantity(container.get("resources", {}).get("limits", {}).get(resource, "0"))

    inits = pod["spec"].get("initContainers", [])
    lasting = [*pod["spec"]["containers"], *(c for c in inits if c.get("restartPolicy") == "Always")]
    return max([sum(map(of, lasting)), *map(of, inits)])


class Usage:
    """How much of a resource a node's pods hold. Asked of many nodes, it turns to one pass over all pods."""

    def __init__(self, cluster: Cluster, selector: str) -> None:
        self._cluster, self._selector = cluster, selector
        self._single: dict[str, dict[tuple[str, str], int]] = {}
        self._everywhere: dict[tuple[str, str], int] | None = None

    def _count(self, fields: str) -> dict[tuple[str, str], int]:
        used: dict[tuple[str, str], int] = defaultdict(int)
        for pod in self._cluster.each("/api/v1/pods", fieldSelector=fields, labelSelector=self._selector):
            containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
            for name in {name for c in containers for name in c.get("resources", {}).get("limits", {}) if "/" in name}:
                used[pod["spec"].get("nodeName", ""), name] += requested(pod, name)
        return used

    def of(self, node: str, resource: str) -> int:
        if node not in self._single and len(self._single) < MOST_SINGLE_LOOKS:
            self._single[node] = self._count(f"spec.nodeName={node},{NOT_FINISHED}")
        if node in self._single:
            return self._single[node][node, resource]
        if self._everywhere is None:
            self._everywhere = self._count(NOT_FINISHED)
        return self._everywhere[node, resource]


def untolerated(node: Json, keys: list[str], config: Config) -> str | None:
    """The key of a taint that is neither among `keys` nor tolerated by the config."""
    for taint in node["spec"].get("taints", []):
        tolerated = taint["key"] in keys or any(
            t.key in (None, taint["key"])
            and t.effect in (None, taint["effect"])
            and (t.operator == "Exists" or (t.value or "") == taint.get("value", ""))
            for t in config.probe.tolerations
        )
        if taint["effect"] != "PreferNoSchedule" and not tolerated:
            return str(taint["key"])
    return None


def why_unschedulable(node: Json, taints: list[str], config: Config) -> UnusableNode | None:
    """Return why a pod that tolerates these taint keys cannot be scheduled to the node, or None if it can."""
    name = name_of(node)
    if not is_true(node.get("status", {}), "Ready"):
        return UnusableNode(name, Cause.NOT_READY, "is not Ready")
    if node["spec"].get("unschedulable") or any(t["key"] in DRAINING_TAINTS for t in node["spec"].get("taints", [])):
        return UnusableNode(name, Cause.CORDONED, "is cordoned")
    if key := untolerated(node, taints, config):
        detail = f"has the taint {key}; add it to probe.tolerations in the config"
        return UnusableNode(name, Cause.UNTOLERATED_TAINT, detail)
    return None


def one_of_each_type_first(nodes: list[Json]) -> list[Json]:
    """One node of each make before a second of any, so that a limit on nodes does not miss a whole node group."""
    seen: Counter[str] = Counter()

    def turn(node: Json) -> int:
        info, labels = node.get("status", {}).get("nodeInfo", {}), node["metadata"].get("labels", {})
        make = str([info.get("osImage"), info.get("containerRuntimeVersion"), labels.get(INSTANCE_TYPE)])
        seen[make] += 1
        return seen[make]

    return sorted(nodes, key=turn)


def usable(cluster: Cluster, taints: list[str], config: Config) -> list[str]:
    return [name_of(node) for node in list_nodes(cluster) if not why_unschedulable(node, taints, config)]
