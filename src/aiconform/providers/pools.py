"""Finds a cluster's accelerators. A pool is one node's devices of one kind, in one allocation mode."""

from collections import Counter
from enum import StrEnum
from fnmatch import fnmatchcase

from pydantic import BaseModel

from aiconform.config import Accelerator, Config, DraOffer, built_in_accelerators
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, is_true, name_of, quantity
from aiconform.providers import dra

LEAVING = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
TOLERATE = "add it to probe.tolerations in the config"


class Mode(StrEnum):
    PLUGIN = "device plugin"
    DRA = "DRA"


class Pool(BaseModel):
    mode: Mode
    accelerator: Accelerator
    node: str  # empty for a node that is yet to be added
    node_labels: dict[str, str] = {}
    request: str  # the extended resource, or the device class
    unit: int = 1  # how many of the resource one holder asks for; `total` and `free` count in these
    match: str | None = None  # DRA only: picks the pool's devices from their class
    total: int = 0
    free: int = 0
    shared: bool = False
    dra_version: str = ""
    identity_attribute: str | None = None
    devices: list[dra.Device] = []  # DRA only: the free ones
    identities: list[str] = []  # DRA only: of those that `total` counts

    def __str__(self) -> str:
        return f"{self.request} on {self.node} ({self.mode})"


class Inventory(BaseModel):
    pools: list[Pool] = []
    unusable: list[str] = []  # accelerators of this mode that a probe cannot get at, and why
    uncounted: set[str] = set()  # nodes beyond probe.maxNodes
    unknown: list[str] = []  # what is offered in this mode that no profile describes


def profiles(config: Config) -> list[Accelerator]:
    own = {accelerator.name for accelerator in config.accelerators}
    others = (data for name, data in built_in_accelerators().items() if name not in own)
    return [*config.accelerators, *map(Accelerator.model_validate, others)]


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


def _obstacle(node: Json, accelerator: Accelerator, config: Config) -> str | None:
    if not is_true(node.get("status", {}), "Ready"):
        return "is not Ready"
    if node["spec"].get("unschedulable") or any(t["key"] in LEAVING for t in node["spec"].get("taints", [])):
        return "is cordoned"
    key = untolerated(node, accelerator.taints, config)
    return key and f"has the taint {key}; {TOLERATE}"


def _declares_sharing(node: Json, accelerator: Accelerator) -> bool:
    labels = node["metadata"].get("labels", {})
    return any(pattern.fullmatch(labels.get(key, "")) for key, pattern in accelerator.shared_when.items())


def requested(pod: Json, resource: str) -> int:
    """What the scheduler counts for a pod: sidecars add up, and other init containers run one at a time."""

    def of(container: Json) -> int:
        return quantity(container.get("resources", {}).get("limits", {}).get(resource, "0"))

    inits = pod["spec"].get("initContainers", [])
    lasting = [*pod["spec"]["containers"], *(c for c in inits if c.get("restartPolicy") == "Always")]
    return max([sum(map(of, lasting)), *map(of, inits)])


def live_pods(cluster: Cluster, node: str) -> list[Json]:
    live = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
    return cluster.list("/api/v1/pods", fieldSelector=live)


def _plugin_pools(cluster: Cluster, config: Config, nodes: list[Json]) -> Inventory:
    found, known = Inventory(), profiles(config)
    for node in nodes:
        name, status = name_of(node), node.get("status", {})
        for resource in (r for r, amount in status.get("capacity", {}).items() if "/" in r and quantity(amount)):
            accelerator = next((a for a in known if any(fnmatchcase(resource, p) for p in a.resources)), None)
            total = quantity(status.get("allocatable", {}).get(resource, "0"))
            if not accelerator:
                found.unknown.append(f"resource {resource}")
            elif obstacle := _obstacle(node, accelerator, config) or (None if total else f"has no healthy {resource}"):
                found.unusable.append(f"{name} {obstacle}")
            elif sum(bool(pool.free) for pool in found.pools) < config.probe.max_nodes:
                used = sum(requested(pod, resource) for pod in live_pods(cluster, name))
                unit = total if accelerator.whole_nodes else 1
                pool = Pool(
                    mode=Mode.PLUGIN,
                    accelerator=accelerator,
                    node=name,
                    node_labels=node["metadata"].get("labels", {}),
                    request=resource,
                    unit=unit,
                    total=total // unit,
                    free=max(total - used, 0) // unit,
                    shared=accelerator.shared or resource.endswith(".shared") or _declares_sharing(node, accelerator),
                )
                found.pools.append(pool)
            else:
                found.uncounted.add(name)
    return found


def offered_by(offer: DraOffer, devices: list[dra.Device]) -> list[dra.Device]:
    return [d for d in devices if d.driver == offer.driver and offer.match.items() <= d.attributes.items()]


def free_devices(mine: list[dra.Device], everything: list[dra.Device], held: set[str]) -> list[dra.Device]:
    """Partitions that draw on one set of counters can exclude each other, so only one of them is counted on."""
    drawn = {(d.pool, name) for d in everything if d.key in held for name in d.counter_sets}
    free = []
    for device in mine:
        sets = {(device.pool, name) for name in device.counter_sets}
        if device.key not in held and not device.tainted and not sets & drawn:
            free.append(device)
            drawn |= sets
    return free


def _dra_pools(cluster: Cluster, config: Config, nodes: list[Json]) -> Inventory:
    found = Inventory()
    if not (version := dra.served_version(cluster)):
        return found
    devices = dra.published(cluster, version)
    api = f"/apis/{dra.GROUP}/{version}"
    held = {key for claim in cluster.list(f"{api}/resourceclaims") for key in dra.allocated_to(claim)}
    classes = {name_of(entry) for entry in cluster.list(f"{api}/deviceclasses")}
    described: set[str] = set()
    for accelerator, offer in ((a, offer) for a in profiles(config) for offer in a.dra):
        offered = [device for device in offered_by(offer, devices) if device.key not in described]
        described |= {device.key for device in offered}
        device_class = offer.device_class or offer.driver
        if offered and device_class not in classes:
            found.unusable.append(f"{offer.driver} has no DeviceClass {device_class}; set deviceClass in the config")
            continue
        if any(not device.node for device in offered):
            found.unusable.append(f"{offer.driver} has devices that belong to no one node, which the suite cannot test")
        for node in nodes:
            if not (mine := [device for device in offered if device.node == name_of(node)]):
                continue
            if obstacle := _obstacle(node, accelerator, config):
                found.unusable.append(f"{name_of(node)} {obstacle}")
                continue
            free, counted = free_devices(mine, devices, held), free_devices(mine, devices, set())
            pool = Pool(
                mode=Mode.DRA,
                accelerator=accelerator,
                node=name_of(node),
                node_labels=node["metadata"].get("labels", {}),
                request=device_class,
                match=" && ".join(dra.selector(offer.driver, *pair) for pair in offer.match.items()) or None,
                total=len(counted),
                identities=[str(i) for d in counted if (i := d.attributes.get(offer.identity_attribute or ""))],
                free=len(free),
                shared=accelerator.shared or any(device.shareable for device in mine),
                dra_version=version,
                identity_attribute=offer.identity_attribute,
                devices=free,
            )
            found.pools.append(pool)
    found.unknown = [f"DRA driver {device.driver}" for device in devices if device.key not in described]
    return found


def varied_first(nodes: list[Json]) -> list[Json]:
    """One node of each make before a second of any, so that a limit on nodes does not miss a whole node group."""
    seen: Counter[str] = Counter()

    def turn(node: Json) -> int:
        info, labels = node.get("status", {}).get("nodeInfo", {}), node["metadata"].get("labels", {})
        make = str([info.get("osImage"), info.get("containerRuntimeVersion"), labels.get(INSTANCE_TYPE)])
        seen[make] += 1
        return seen[make]

    return sorted(nodes, key=turn)


def detect(cluster: Cluster, config: Config, mode: Mode, node: str | None = None) -> Inventory:
    """An API error is raised: it must never be read as "this mode is not there"."""
    nodes = [cluster.get(f"/api/v1/nodes/{node}")] if node else cluster.list("/api/v1/nodes")
    return (_dra_pools if mode is Mode.DRA else _plugin_pools)(cluster, config, varied_first(nodes))


def recount(cluster: Cluster, config: Config, pool: Pool) -> Pool:
    """The same pool as it is now."""
    now = detect(cluster, config, pool.mode, pool.node).pools
    return next(
        (p for p in now if (p.request, p.match) == (pool.request, pool.match)),
        pool.model_copy(update={"free": 0, "devices": []}),
    )
