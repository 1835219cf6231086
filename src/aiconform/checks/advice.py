"""Config lines that the doctor suggests. Each needs the user's decision, so none is ever applied for them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import yaml

from aiconform.inventory import pools
from aiconform.inventory.nodes import Cause
from aiconform.inventory.pools import Inventory
from aiconform.kube.objects import Json, name_of

# The labels by which Karpenter, GKE, EKS, eksctl, AKS and kOps name a node's pool.
POOL_LABELS = (
    *("karpenter.sh/nodepool", "cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup"),
    *("alpha.eksctl.io/nodegroup-name", "kubernetes.azure.com/agentpool", "kops.k8s.io/instancegroup"),
)


@dataclass(frozen=True)
class Advice:
    """Config lines to suggest, and the comment that explains them."""

    why: str
    lines: Json

    @property
    def text(self) -> list[str]:
        """The config lines, as YAML."""
        return yaml.safe_dump(self.lines, sort_keys=False, width=200).splitlines()  # it escapes all but plain ASCII


MONITORING = Advice(
    "The Prometheus query API, if the suite does not find it or it is outside the cluster.",
    {"monitoring": {"url": "https://prometheus.example", "tokenEnv": "PROMETHEUS_TOKEN"}},
)
NO_AUTOSCALER = Advice(
    "Use this only if the platform has no node autoscaler.",
    {"notApplicable": {"cluster_autoscaling": "The platform has no node autoscaler."}},
)


def tolerations(nodes: Iterable[Json], inventories: Sequence[Inventory]) -> list[Advice]:
    """Suggest tolerations for the taints that keep the suite off accelerator nodes."""
    unusable = (entry for found in inventories for entry in found.unusable_nodes)
    blocked = {entry.node for entry in unusable if entry.cause is Cause.UNTOLERATED_TAINT}
    taints = (taint for node in nodes if name_of(node) in blocked for taint in node["spec"]["taints"])
    listed = [{"key": key, "operator": "Exists"} for key in dict.fromkeys(taint["key"] for taint in taints)]
    if not listed:
        return []
    return [
        Advice("Let the suite's pods tolerate the taints of the accelerator nodes.", {"probe": {"tolerations": listed}})
    ]


def accelerator(inventories: Sequence[Inventory]) -> list[Advice]:
    """Suggest a profile for the extended resources and DRA drivers that no profile describes."""
    resources = sorted({name for found in inventories for name in found.unknown_resources})
    drivers = sorted({name for found in inventories for name in found.unknown_drivers})
    if not resources and not drivers:
        return []
    offers = {
        "resources": resources,
        "dra": [{"driver": name, "identityAttribute": "uuid"} for name in drivers],
    }
    entry = {"name": "mine", **{key: value for key, value in offers.items() if value}, "devicePaths": ["/dev/accel*"]}
    why = "The suite does not know these. Keep those that are accelerators, and set devicePaths and identityAttribute."
    return [Advice(why, {"accelerators": [entry]})]


def node_pool(inventories: Sequence[Inventory]) -> Advice:
    """Suggest the node pool of the first accelerator node for cluster_autoscaling."""
    pool = next((pool for found in inventories for pool in found.pools), None)
    labels = pool.node_labels if pool else {}
    label = next((key for key in POOL_LABELS if key in labels), "example.com/pool")
    request = {"resource": pool.request if pool else "nvidia.com/gpu"}
    if pool and pool.mode is pools.AllocationMode.DRA:
        request = {"deviceClass": pool.request}
    why = "The node pool that a run may grow by one node, which costs money, and the node label that names the pool."
    return Advice(why, {"clusterAutoscaling": {"label": label, "pool": labels.get(label, "gpus"), **request}})
