"""Finds a cluster's accelerators. A pool is one node's devices of one kind, in one allocation mode."""

from collections import Counter, defaultdict
from enum import StrEnum

from pydantic import BaseModel

from aiconform.config import Accelerator, Config, DraOffer
from aiconform.inventory import device_taints, extended_resources, hami, offers
from aiconform.inventory.nodes import Cause, UnusableNode, Usage, list_nodes, one_of_each_type_first, why_unschedulable
from aiconform.inventory.offers import Form, Offer, Route
from aiconform.inventory.profiles import (
    declares_sharing,
    kinds_of,
    matches_any,
    offered_by,
    offers_of,
    profiles,
    with_resource,
)
from aiconform.kube import dra, dra_capacity
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of, quantity


class AllocationMode(StrEnum):
    PLUGIN = "device plugin"
    DRA = "DRA"


class NodeDevices(BaseModel):
    mode: AllocationMode
    accelerator: Accelerator
    node: str  # empty for a node that is yet to be added
    node_labels: dict[str, str] = {}
    request: str  # the extended resource, or the device class
    unit: int = 1  # how many of the resource one holder asks for; `total` and `free` count in these
    match: str | None = None  # DRA only: picks the pool's devices from their class
    total: int = 0
    free: int = 0
    shared: bool = False
    kinds: list[str] = []  # which of partition, shared and virtual its devices are
    offer: DraOffer | None = None
    has_counters: bool = False
    dra_version: str = ""
    identity_attribute: str | None = None
    devices: list[dra.Device] = []  # DRA only: the free ones
    identities: list[str] = []  # DRA only: of those that `total` counts
    small_share: dict[str, str] = {}  # DRA only: the consumable capacity that a claim asks for
    hardware: Offer | None = None  # the devices behind it; None for a node that is yet to be added
    overlaps: list[str] = []  # the other pools that may hand out the same hardware

    @property
    def forms(self) -> list[Form]:
        return self.hardware.forms if self.hardware else []

    @property
    def is_partition(self) -> bool:
        return "partition" in self.kinds

    @property
    def backed_by_dra(self) -> bool:
        """Whether pods ask for an extended resource, which the scheduler serves from a DeviceClass."""
        return bool(self.hardware and self.hardware.route is Route.DRA_EXTENDED_RESOURCE)

    def __str__(self) -> str:
        return f"{self.request} on {self.node} ({Route.DRA_EXTENDED_RESOURCE if self.backed_by_dra else self.mode})"


class Inventory(BaseModel):
    pools: list[NodeDevices] = []
    unusable_nodes: list[UnusableNode] = []
    uncounted: set[str] = set()  # nodes beyond probe.maxNodes
    unknown_resources: set[str] = set()  # extended resources that no profile describes
    unknown_drivers: set[str] = set()  # DRA drivers that no profile describes
    fractions: "Inventory | None" = None  # what profiles list only as fractions

    @property
    def unusable(self) -> list[str]:
        """A message for each of `unusable_nodes`."""
        return list(map(str, self.unusable_nodes))

    @property
    def unknown(self) -> list[str]:
        """A title for each resource and driver that no profile describes."""
        resources = [f"resource {name}" for name in sorted(self.unknown_resources)]
        return resources + [f"DRA driver {name}" for name in sorted(self.unknown_drivers)]

    def ensure_fractions(self) -> "Inventory":
        self.fractions = self.fractions or Inventory()
        return self.fractions

    @property
    def with_fractions(self) -> list[NodeDevices]:
        return self.pools + (self.fractions.pools if self.fractions else [])

    @property
    def all_unusable(self) -> list[str]:
        return self.unusable + (self.fractions.unusable if self.fractions else [])


def _plugin_pools(cluster: Cluster, config: Config, nodes: list[Json], counted: str) -> Inventory:
    found, known, usage = Inventory(), profiles(config), Usage(cluster, counted)
    with_room: Counter[str] = Counter()  # by kind, so that the limit on nodes hides none
    for node in nodes:
        name, status, labels = name_of(node), node.get("status", {}), node["metadata"].get("labels", {})
        resources = [r for r, amount in status.get("capacity", {}).items() if "/" in r and quantity(amount)]
        for resource in resources:
            if not (accelerator := with_resource(known, resource)):
                found.unknown_resources.add(resource)
                continue
            total = quantity(status.get("allocatable", {}).get(resource, "0"))
            fractions = (f for f in accelerator.fractions if matches_any(resource, f.resources))
            kinds = kinds_of(fractions, labels, shared=declares_sharing(node, accelerator, resource))
            into = found if matches_any(resource, accelerator.resources) else found.ensure_fractions()
            if unschedulable := why_unschedulable(node, accelerator.taints, config):
                into.unusable_nodes.append(unschedulable)
            elif not total:
                into.unusable_nodes.append(UnusableNode(name, Cause.NO_HEALTHY_DEVICE, f"has no healthy {resource}"))
            elif with_room[str(kinds)] < config.probe.max_nodes:
                unit = total if accelerator.whole_nodes else 1
                is_alone = not any(
                    matches_any(other, accelerator.resources) for other in resources if other != resource
                )
                pool = NodeDevices(
                    mode=AllocationMode.PLUGIN,
                    accelerator=accelerator,
                    node=name,
                    node_labels=labels,
                    request=resource,
                    unit=unit,
                    total=total // unit,
                    free=max(total - usage.of(name, resource), 0) // unit,
                    shared="shared" in kinds,
                    kinds=kinds,
                    hardware=extended_resources.describe(node, accelerator, resource, kinds, alone=is_alone),
                )
                into.pools.append(pool)
                with_room[str(kinds)] += bool(pool.free)
            else:
                into.uncounted.add(name)
    return found


def _extended_resource_names(cluster: Cluster) -> dict[str, str]:
    """Return, by DeviceClass, the extended resource under which pods can also ask for its devices."""
    if not (version := dra.served_version(cluster)):
        return {}
    try:
        classes = list(dra.each(cluster, version, "deviceclasses"))
    except ApiError as error:
        if error.status != 403:  # the DRA scenarios report the missing permission
            raise
        return {}
    return {name_of(entry): name for entry in classes if (name := entry.get("spec", {}).get("extendedResourceName"))}


def _backed_by_dra(by_dra: Inventory, names: dict[str, str], nodes: list[Json]) -> list[NodeDevices]:
    """The scheduler turns to DRA only on a node whose device plugin does not offer the resource."""
    allocatable = {name_of(node): node.get("status", {}).get("allocatable", {}) for node in nodes}
    found = []
    for pool in by_dra.pools:
        resource = names.get(pool.request)
        if resource and pool.hardware and not quantity(allocatable[pool.node].get(resource, "0")):
            offer = pool.hardware.model_copy(update={"route": Route.DRA_EXTENDED_RESOURCE, "request": resource})
            changes = {
                "mode": AllocationMode.PLUGIN,
                "request": resource,
                "hardware": offer,
                "offer": None,
                "devices": [],
            }
            found.append(pool.model_copy(update=changes))
    return found


def free_devices(mine: list[dra.Device], everything: list[dra.Device], held: set[str]) -> list[dra.Device]:
    """Partitions that draw on one set of counters can exclude each other, so only one of them is counted on."""
    drawn = {(d.pool, name) for d in everything if d.key in held for name in d.counter_sets}
    free = []
    for device in mine:
        sets = {(device.pool, name) for name in device.counter_sets}
        is_available = device.has_capacity_left or (device.key not in held and not sets & drawn)
        if is_available and not device.tainted:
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
    shares = dra.allocations(cluster, version, counted)
    held = set(shares)
    taint_rules = device_taints.selectors(cluster) if devices else None
    for device in devices:
        device.tainted |= device_taints.is_tainted(device, taint_rules or [])
        if device.capacities is not None and device.key in shares:
            device.has_capacity_left = dra_capacity.has_capacity_left(device.capacities, shares[device.key])
    taken = _by_node([device for device in devices if device.key in held])
    classes = set(map(name_of, dra.each(cluster, version, "deviceclasses")))
    described: set[str] = set()
    offered_whole: set[tuple[str, str]] = set()  # node and driver
    for accelerator, offer in ((a, offer) for a in profiles(config) for offer in offers_of(a)):
        offered = _by_node([device for device in offered_by(offer, devices) if device.key not in described])
        described |= {device.key for of_node in offered.values() for device in of_node}
        device_class = offer.device_class or offer.driver
        into = found if offer in accelerator.dra or not offered else found.ensure_fractions()
        if offered and device_class not in classes:
            detail = f"{offer.driver} has no DeviceClass {device_class}; set deviceClass in the config"
            into.unusable_nodes.append(UnusableNode("", Cause.NO_DEVICE_CLASS, detail))
            continue
        if None in offered:
            detail = f"{offer.driver} has devices that belong to no one node, which the suite cannot test"
            into.unusable_nodes.append(UnusableNode("", Cause.NOT_NODE_LOCAL, detail))
        with_room: Counter[str] = Counter()
        for node in nodes:
            if not (mine := offered.get(name := name_of(node))):
                continue
            if unschedulable := why_unschedulable(node, accelerator.taints, config):
                into.unusable_nodes.append(unschedulable)
                continue
            if any(device.is_partial for device in mine):
                detail = f"has only some of its slices from {offer.driver}"
                into.unusable_nodes.append(UnusableNode(name, Cause.INCOMPLETE_SLICES, detail))
                continue
            labels, is_shared = node["metadata"].get("labels", {}), accelerator.shared or any(d.shareable for d in mine)
            fractions = (f for f in accelerator.fractions if any(offered_by(other, mine[:1]) for other in f.dra))
            kinds = kinds_of(fractions, labels | mine[0].attributes, shared=is_shared)
            if "partition" not in kinds and into is found:
                offered_whole.add((name, offer.driver))
            if with_room[str(kinds)] >= config.probe.max_nodes:
                into.uncounted.add(name)
                continue
            free, every_one = free_devices(mine, taken[name] + taken[None], held), free_devices(mine, [], set())
            pool = NodeDevices(
                mode=AllocationMode.DRA,
                accelerator=accelerator,
                node=name,
                node_labels=labels,
                request=device_class,
                match=dra.all_of(offer.driver, offer.match),
                total=len(every_one),
                identities=[str(i) for d in every_one if (i := d.attributes.get(offer.identity_attribute or ""))],
                free=len(free),
                shared="shared" in kinds,
                kinds=kinds,
                offer=offer,
                has_counters=any(device.counter_sets for device in mine),
                dra_version=version,
                identity_attribute=offer.identity_attribute,
                devices=free,
                small_share=dra_capacity.small_request([device.capacities or {} for device in mine]),
                hardware=offers.from_slices(offer, kinds, [device for device in mine if not device.tainted]),
            )
            # Partitions that are made on demand cannot be counted, so the whole devices stand for them.
            is_second_choice = Form.ON_DEMAND_PARTITION in pool.forms and (name, offer.driver) in offered_whole
            (found.ensure_fractions() if is_second_choice else into).pools.append(pool)
            with_room[str(kinds)] += bool(free)
    found.unknown_drivers = {device.driver for device in devices if device.key not in described}
    return found


def detect(
    cluster: Cluster, config: Config, mode: AllocationMode, node: str | None = None, counted: str = ""
) -> Inventory:
    """An API error is raised: it must never be read as "this mode is not there".

    Only the pods and claims that the label selector `counted` matches are taken to hold devices.
    """
    annotations = [key for each in profiles(config) if each.hami for key in hami.annotation_keys(each.hami.annotation)]
    nodes = one_of_each_type_first(
        list(list_nodes(cluster, annotations, fieldSelector=f"metadata.name={node}" if node else ""))
    )
    if mode is AllocationMode.DRA:
        return _dra_pools(cluster, config, nodes, counted, node)
    found = _plugin_pools(cluster, config, nodes, counted)
    if names := _extended_resource_names(cluster):
        found.pools += _backed_by_dra(_dra_pools(cluster, config, nodes, counted, node), names, nodes)
    return found


def recount(cluster: Cluster, config: Config, pool: NodeDevices, counted: str = "") -> NodeDevices:
    """The same pool as it is now."""
    now = detect(cluster, config, pool.mode, pool.node, counted).with_fractions
    return next(
        (p for p in now if (p.request, p.match) == (pool.request, pool.match)),
        pool.model_copy(update={"free": 0, "devices": []}),
    )
