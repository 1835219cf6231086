"""Config lines that the doctor suggests. Each needs the user's decision, so none is ever applied for them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from aiconform import yaml_output
from aiconform.inventory import pools
from aiconform.inventory.nodes import INSTANCE_TYPE, Cause
from aiconform.inventory.pools import Inventory, NodeDevices
from aiconform.kube.objects import Json, name_of
from aiconform.providers.node_autoscalers import pool_labels

POOL_LABELS = pool_labels.POOL_LABELS


@dataclass(frozen=True)
class Advice:
    """Config lines to suggest, and the comment that explains them."""

    why: str
    lines: Json

    @property
    def text(self) -> list[str]:
        """The config lines, as YAML."""
        return yaml_output.dump(self.lines, sort_keys=False, width=200).splitlines()  # it escapes all but plain ASCII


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
    keys = (taint["key"] for taint in taints if taint["effect"] != "PreferNoSchedule")
    listed = [{"key": key, "operator": "Exists"} for key in dict.fromkeys(keys)]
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


def _pool_of(labels: Mapping[str, str], cpu_nodes: Sequence[Json]) -> tuple[str, str] | None:
    """Return a label and value that select an accelerator node's pool: at worst its machine type, if that is enough."""
    if key := pool_labels.pool_label(labels):
        return key, labels[key]
    machine_type = labels.get(INSTANCE_TYPE)
    if machine_type and all(_labels(node).get(INSTANCE_TYPE) != machine_type for node in cpu_nodes):
        return INSTANCE_TYPE, machine_type
    return None


def _labels(node: Json) -> Mapping[str, str]:
    return dict(node["metadata"].get("labels", {}))


def _request(devices: NodeDevices | None) -> Json:
    if devices and devices.mode is pools.AllocationMode.DRA:
        return {"deviceClass": devices.request}
    return {"resource": devices.request if devices else "nvidia.com/gpu"}


def node_pool(
    inventories: Sequence[Inventory], nodes: Sequence[Json] = (), of_autoscaler: tuple[str, str] | None = None
) -> Advice:
    """Suggest the accelerator node pool that is likeliest to be autoscaled.

    `of_autoscaler` is the label and value of an accelerator pool that the autoscaler itself lists.
    """
    # An autoscaler sees no extended resource on a node whose devices come from DRA.
    offered = [devices for found in inventories for devices in found.pools if not devices.backed_by_dra]
    with_accelerators = {devices.node for devices in offered}
    for found in inventories:
        with_accelerators |= found.uncounted | {entry.node for entry in found.unusable_nodes}
    cpu_nodes = [node for node in nodes if name_of(node) not in with_accelerators]

    candidates = [(_pool_of(devices.node_labels, cpu_nodes), _request(devices)) for devices in offered]
    usual = _request(offered[0] if offered else None)
    candidates.append((of_autoscaler, usual))
    candidates += [(_pool_of(_labels(node), cpu_nodes), usual) for node in nodes if name_of(node) in with_accelerators]
    named = [(pool, request) for pool, request in candidates if pool]

    why = "The node pool that a run may grow by one node, which costs money, and the node label that names the pool."
    if named:
        order = [*POOL_LABELS, pool_labels.ACCELERATOR_LABEL, INSTANCE_TYPE]
        (label, pool), request = min(named, key=lambda entry: order.index(entry[0][0]) if entry[0][0] in order else 0)
        return Advice(why, {"clusterAutoscaling": {"label": label, "pool": pool, **request}})
    in_use = {pool_labels.pool_label(_labels(node)) for node in nodes}
    if key := next((key for key in POOL_LABELS if key in in_use), None):
        why += " No accelerator node has that label now, so replace gpus with your pool's name."
    else:
        why += " No known label names a pool here, so put in one that the pool's template gives to each of its nodes."
    return Advice(why, {"clusterAutoscaling": {"label": key or "example.com/pool", "pool": "gpus", **usual}})
