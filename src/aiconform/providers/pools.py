"""Finds a cluster's accelerators. A pool is one node's devices of one kind, in one allocation mode."""

from collections import Counter, defaultdict
from enum import StrEnum
from fnmatch import fnmatchcase

from pydantic import BaseModel

from aiconform.config import Accelerator, Config, DraOffer, built_in_accelerators
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, is_true, name_of, quantity
from aiconform.providers import dra
from aiconform.providers.nodes import Usage, every

LEAVING = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
TOLERATE = "add it to probe.tolerations in the config"
PARTLY = "has only some of its slices from"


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


def _plugin_pools(cluster: Cluster, config: Config, nodes: list[Json], counted: str) -> Inventory:
    found, known, usage, with_room = Inventory(), profiles(config), Usage(cluster, counted), 0
    for node in nodes:
        name, status = name_of(node), node.get("status", {})
        for resource in (r for r, amount in status.get("capacity", {}).items() if "/" in r and quantity(amount)):
            accelerator = next((a for a in known if any(fnmatchcase(resource, p) for p in a.resources)), None)
            total = quantity(status.get("allocatable", {}).get(resource, "0"))
            if not accelerator:
                found.unknown.append(f"resource {resource}")
            elif obstacle := _obstacle(node, accelerator, config) or (None if total else f"has no healthy {resource}"):
                found.unusable.append(f"{name} {obstacle}")
            elif with_room < config.probe.max_nodes:
                used = usage.of(name, resource)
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
                with_room += bool(pool.free)
            else:
                found.uncounted.add(name)
    found.unknown = sorted(set(found.unknown))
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


def _by_node(devices: list[dra.Device]) -> dict[str | None, list[dra.Device]]:
    grouped = defaultdict(list)
    for device in devices:
        grouped[device.node].append(device)
    return grouped


def _dra_pools(cluster: Cluster, config: Config, nodes: list[Json], counted: str, only: str | None) -> Inventory:
    found = Inventory()
    if not (version := dra.served_version(cluster)):
        return found
    devices = dra.published(cluster, version, only)
    api = f"/apis/{dra.GROUP}/{version}"
    claims = cluster.each(f"{api}/resourceclaims", labelSelector=counted)
    held = {key for claim in claims for key in dra.allocated_to(claim)}
    taken = _by_node([device for device in devices if device.key in held])
    classes = {name_of(entry) for entry in cluster.list(f"{api}/deviceclasses")}
    described: set[str] = set()
    for accelerator, offer in ((a, offer) for a in profiles(config) for offer in a.dra):
        offered = _by_node([device for device in offered_by(offer, devices) if device.key not in described])
        described |= {device.key for of_node in offered.values() for device in of_node}
        device_class = offer.device_class or offer.driver
        if offered and device_class not in classes:
            found.unusable.append(f"{offer.driver} has no DeviceClass {device_class}; set deviceClass in the config")
            continue
        if None in offered:
            found.unusable.append(f"{offer.driver} has devices that belong to no one node, which the suite cannot test")
        with_room = 0
        for node in nodes:
            if not (mine := offered.get(name := name_of(node))):
                continue
            partly = any(device.is_partial for device in mine) and f"{PARTLY} {offer.driver}"
            if obstacle := _obstacle(node, accelerator, config) or partly:
                found.unusable.append(f"{name} {obstacle}")
                continue
            if with_room >= config.probe.max_nodes:
                found.uncounted.add(name)
                continue
            free, every_one = free_devices(mine, taken[name] + taken[None], held), free_devices(mine, [], set())
            pool = Pool(
                mode=Mode.DRA,
                accelerator=accelerator,
                node=name,
                node_labels=node["metadata"].get("labels", {}),
                request=device_class,
                match=" && ".join(dra.selector(offer.driver, *pair) for pair in offer.match.items()) or None,
                total=len(every_one),
                identities=[str(i) for d in every_one if (i := d.attributes.get(offer.identity_attribute or ""))],
                free=len(free),
                shared=accelerator.shared or any(device.shareable for device in mine),
                dra_version=version,
                identity_attribute=offer.identity_attribute,
                devices=free,
            )
            found.pools.append(pool)
            with_room += bool(free)
    found.unknown = sorted({f"DRA driver {device.driver}" for device in devices if device.key not in described})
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


def detect(cluster: Cluster, config: Config, mode: Mode, node: str | None = None, counted: str = "") -> Inventory:
    """An API error is raised: it must never be read as "this mode is not there".

    Only the pods and claims that the label selector `counted` matches are taken to hold devices.
    """
    nodes = varied_first(list(every(cluster, fieldSelector=f"metadata.name={node}" if node else "")))
    if mode is Mode.DRA:
        return _dra_pools(cluster, config, nodes, counted, node)
    return _plugin_pools(cluster, config, nodes, counted)


def recount(cluster: Cluster, config: Config, pool: Pool, counted: str = "") -> Pool:
    """The same pool as it is now."""
    now = detect(cluster, config, pool.mode, pool.node, counted).pools
    return next(
        (p for p in now if (p.request, p.match) == (pool.request, pool.match)),
        pool.model_copy(update={"free": 0, "devices": []}),
    )
