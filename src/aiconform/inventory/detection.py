"""Finds a cluster's accelerators, as device plugins and DRA drivers advertise them."""

import contextlib
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from aiconform.config import Accelerator, Config, DraOffer
from aiconform.inventory import device_taints, dra_attributes, extended_resources, hami, offers
from aiconform.inventory.nodes import Cause, UnusableNode, Usage, list_nodes, one_of_each_type_first, why_unschedulable
from aiconform.inventory.offers import Form, Route
from aiconform.inventory.pools import AllocationMode, Inventory, NodeDevices
from aiconform.inventory.profiles import (
    declares_sharing,
    kinds_of,
    matches_any,
    offered_by,
    offers_of,
    profiles,
    with_resource,
)
from aiconform.kube import dra, dra_capacity, list_cache
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of, quantity

MANY_NODES = 100  # above this, pods come and go while they are counted, so a slightly older count is as good


def _plugin_pools(cluster: Cluster, config: Config, nodes: list[Json], counted: str) -> Inventory:
    """Return the accelerators that these nodes advertise as extended resources."""
    found = Inventory()
    known = profiles(config)
    usage = Usage(cluster, counted)
    # The pools with a free device, counted for each kind of fraction so that probe.maxNodes hides no kind.
    free_pools: Counter[str] = Counter()
    for node in nodes:
        name = name_of(node)
        status = node.get("status", {})
        labels = node["metadata"].get("labels", {})
        resources = [key for key, amount in status.get("capacity", {}).items() if "/" in key and quantity(amount)]
        for resource in resources:
            accelerator = with_resource(known, resource)
            if not accelerator:
                found.unknown_resources.add(resource)
                continue
            total = quantity(status.get("allocatable", {}).get(resource, "0"))
            fractions = (fraction for fraction in accelerator.fractions if matches_any(resource, fraction.resources))
            kinds = kinds_of(fractions, labels, shared=declares_sharing(node, accelerator, resource))
            target = found if matches_any(resource, accelerator.resources) else found.ensure_fractions()
            if unschedulable := why_unschedulable(node, accelerator.taints, config):
                target.unusable_nodes.append(unschedulable)
            elif not total:
                detail = f"has no healthy {resource}: its allocatable amount is 0"
                target.unusable_nodes.append(UnusableNode(name, Cause.NO_HEALTHY_DEVICE, detail))
            elif free_pools[str(kinds)] < config.probe.max_nodes:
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
                target.pools.append(pool)
                if pool.free:
                    free_pools[str(kinds)] += 1
            else:
                target.uncounted.add(name)
    return found


def _extended_resource_names(cluster: Cluster) -> dict[str, str]:
    """Return, by DeviceClass, the extended resource under which pods can also request its devices."""
    version = dra.served_version(cluster)
    if not version:
        return {}
    try:
        classes = list(dra.each(cluster, version, "deviceclasses"))
    except ApiError as error:
        if error.status != 403:  # the DRA scenarios report the missing permission
            raise
        return {}
    names = {}
    for device_class in classes:
        if resource := device_class.get("spec", {}).get("extendedResourceName"):
            names[name_of(device_class)] = resource
    return names


def _backed_by_dra(by_dra: Inventory, names: dict[str, str], nodes: list[Json]) -> list[NodeDevices]:
    """Return an extended-resource pool for each DRA pool whose DeviceClass has an extendedResourceName.

    The scheduler uses DRA for such a resource only on a node whose device plugin does not advertise it.
    """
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
    """Return the devices in `mine` that can all be allocated now.

    `held` has the keys of the allocated devices, which are looked up in `everything`. Partitions that consume the
    same counter set can exclude each other, so only the first of them counts as free.
    """
    used_sets = {(device.pool, name) for device in everything if device.key in held for name in device.counter_sets}
    free = []
    for device in mine:
        sets = {(device.pool, name) for name in device.counter_sets}
        is_available = device.has_capacity_left or (device.key not in held and sets.isdisjoint(used_sets))
        if is_available and not device.tainted:
            free.append(device)
            used_sets |= sets
    return free


def _by_node(devices: list[dra.Device]) -> dict[str | None, list[dra.Device]]:
    """Group devices by node name. Those that are not local to one node are under None."""
    grouped = defaultdict(list)
    for device in devices:
        grouped[device.node].append(device)
    return grouped


def _read_devices(
    cluster: Cluster, version: str, counted: str, only: Sequence[str]
) -> tuple[list[dra.Device], set[str]]:
    """Return the published devices, with their taints and remaining capacity, and the keys of those allocated."""
    devices = dra.published_on(cluster, version, only)
    allocations = dra.allocations(cluster, version, counted)
    taint_rules = device_taints.selectors(cluster) if devices else None
    for device in devices:
        device.tainted |= device_taints.is_tainted(device, taint_rules or [])
        if device.capacities is not None and device.key in allocations:
            device.has_capacity_left = dra_capacity.has_capacity_left(device.capacities, allocations[device.key])
    return devices, set(allocations)


def _dra_kinds(accelerator: Accelerator, devices: list[dra.Device], node_labels: dict[str, str]) -> list[str]:
    """Return which of partition, shared and virtual a node's devices are. The first device stands for them all."""
    first = devices[0]
    is_shared = accelerator.shared or any(device.shareable for device in devices)
    fractions = [
        fraction for fraction in accelerator.fractions if any(offered_by(offer, [first]) for offer in fraction.dra)
    ]
    return kinds_of(fractions, node_labels | first.attributes, shared=is_shared)


def _class_problem(
    accelerator: Accelerator, offer: DraOffer, devices: list[dra.Device], classes: dict[str, Json]
) -> str | None:
    """Return why a claim for the entry's DeviceClass could not get each of the entry's devices."""
    name = offer.device_class or offer.driver
    if name not in classes:
        return (
            f"the DRA driver {offer.driver} publishes devices, but the DeviceClass {name} does not exist; "
            f"set deviceClass in the config. The cluster has {', '.join(sorted(classes)[:8]) or 'none'}"
        )
    for device in [] if accelerator.has_built_in(offer) else devices:
        if condition := dra_attributes.excluding_condition(classes[name], device):
            return (
                f"the DeviceClass {name} requires {condition}, which leaves out the device {device.key}; "
                f"set deviceClass or match in the accelerator profile {accelerator.name} in the config"
            )
    return None


def _dra_pools(cluster: Cluster, config: Config, nodes: list[Json], counted: str, only: Sequence[str]) -> Inventory:
    """Return the accelerators that DRA drivers publish for these nodes."""
    found = Inventory()
    version = dra.served_version(cluster)
    if not version:
        return found
    devices, allocated_keys = _read_devices(cluster, version, counted, only)
    allocated = _by_node([device for device in devices if device.key in allocated_keys])
    classes = {name_of(entry): entry for entry in dra.each(cluster, version, "deviceclasses")}
    described: set[str] = set()  # the keys of the devices that a profile has matched; the first match wins
    has_whole_devices: set[tuple[str, str]] = set()  # node and driver
    for accelerator, offer in ((profile, offer) for profile in profiles(config) for offer in offers_of(profile)):
        matched = [device for device in offered_by(offer, devices) if device.key not in described]
        described.update(device.key for device in matched)
        matched_by_node = _by_node(matched)
        device_class = offer.device_class or offer.driver
        target = found if offer in accelerator.dra or not matched else found.ensure_fractions()
        if matched and (detail := _class_problem(accelerator, offer, matched, classes)):
            cause = Cause.WRONG_DEVICE_CLASS if device_class in classes else Cause.NO_DEVICE_CLASS
            target.unusable_nodes.append(UnusableNode("", cause, detail))
            continue
        if None in matched_by_node:
            detail = f"the DRA driver {offer.driver} has devices that are not node-local, which aiconform cannot test"
            target.unusable_nodes.append(UnusableNode("", Cause.NOT_NODE_LOCAL, detail))
        free_pools: Counter[str] = Counter()  # as in _plugin_pools
        for node in nodes:
            name = name_of(node)
            node_devices = matched_by_node.get(name)
            if not node_devices:
                continue
            if unschedulable := why_unschedulable(node, accelerator.taints, config):
                target.unusable_nodes.append(unschedulable)
                continue
            if any(device.is_partial for device in node_devices):
                detail = f"has only some of its slices from the DRA driver {offer.driver}: ResourceSlices are missing"
                target.unusable_nodes.append(UnusableNode(name, Cause.INCOMPLETE_SLICES, detail))
                continue
            labels = node["metadata"].get("labels", {})
            kinds = _dra_kinds(accelerator, node_devices, labels)
            if "partition" not in kinds and target is found:
                has_whole_devices.add((name, offer.driver))
            if free_pools[str(kinds)] >= config.probe.max_nodes:
                target.uncounted.add(name)
                continue
            free = free_devices(node_devices, allocated[name] + allocated[None], allocated_keys)
            free_when_idle = free_devices(node_devices, [], set())
            identities = [device.attributes.get(offer.identity_attribute or "") for device in free_when_idle]
            pool = NodeDevices(
                mode=AllocationMode.DRA,
                accelerator=accelerator,
                node=name,
                node_labels=labels,
                request=device_class,
                match=dra.all_of(offer.driver, offer.match),
                total=len(free_when_idle),
                identities=[str(identity) for identity in identities if identity],
                free=len(free),
                tainted=sum(device.tainted for device in node_devices),
                shared="shared" in kinds,
                kinds=kinds,
                offer=offer,
                has_counters=any(device.counter_sets for device in node_devices),
                dra_version=version,
                identity_attribute=offer.identity_attribute,
                devices=free,
                small_share=dra_capacity.small_request([device.capacities or {} for device in node_devices]),
                hardware=offers.from_slices(offer, kinds, [device for device in node_devices if not device.tainted]),
            )
            # On-demand partitions cannot be counted, so where a node also has whole devices, those are preferred.
            if Form.ON_DEMAND_PARTITION in pool.forms and (name, offer.driver) in has_whole_devices:
                found.ensure_fractions().pools.append(pool)
            else:
                target.pools.append(pool)
            if free:
                free_pools[str(kinds)] += 1
    found.unknown_drivers = {device.driver for device in devices if device.key not in described}
    return found


def _detect(cluster: Cluster, config: Config, mode: AllocationMode, only: Sequence[str], counted: str) -> Inventory:
    """Return the accelerators of the nodes that `only` names, or of all nodes if it is empty."""
    annotations = []
    for profile in profiles(config):
        if profile.hami:
            annotations += hami.annotation_keys(profile.hami.annotation)
    selectors = [f"metadata.name={name}" for name in only] or [""]
    nodes = [node for selector in selectors for node in list_nodes(cluster, annotations, fieldSelector=selector)]
    nodes = one_of_each_type_first(nodes)
    with list_cache.used_by(cluster) if len(nodes) > MANY_NODES else contextlib.nullcontext():
        if mode is AllocationMode.DRA:
            return _dra_pools(cluster, config, nodes, counted, only)
        found = _plugin_pools(cluster, config, nodes, counted)
        if names := _extended_resource_names(cluster):
            found.pools += _backed_by_dra(_dra_pools(cluster, config, nodes, counted, only), names, nodes)
    return found


def detect(
    cluster: Cluster, config: Config, mode: AllocationMode, node: str | None = None, counted: str = ""
) -> Inventory:
    """Return the accelerators that the cluster, or one node, advertises in an allocation mode.

    Only the pods and claims that match the label selector `counted` count as using devices.
    An API error is raised, because it must never be mistaken for "the cluster does not use this mode".
    """
    return _detect(cluster, config, mode, [node] if node else [], counted).with_few_full_pools(config.probe.max_nodes)


def with_every_full_pool(cluster: Cluster, config: Config, mode: AllocationMode) -> Inventory:
    """Do the same as `detect`, but keep all the pools with no free device that it met, so they can be counted."""
    return _detect(cluster, config, mode, [], "")


def on_nodes(
    cluster: Cluster, config: Config, mode: AllocationMode, nodes: Sequence[str], counted: str = ""
) -> Inventory:
    """Return every pool of these few nodes, whatever probe.maxNodes is."""
    if not nodes:
        return Inventory()
    probe = config.probe.model_copy(update={"max_nodes": sys.maxsize})
    return _detect(cluster, config.model_copy(update={"probe": probe}), mode, nodes, counted)


def recount(cluster: Cluster, config: Config, pool: NodeDevices, counted: str = "") -> NodeDevices:
    """Read the pool again. If it is gone or has become unusable, return a copy with no free devices."""
    for current in detect(cluster, config, pool.mode, pool.node, counted).with_fractions:
        if (current.request, current.match) == (pool.request, pool.match):
            return current
    return pool.model_copy(update={"free": 0, "devices": []})


def in_readable_modes(read: Callable[[AllocationMode], Inventory]) -> dict[AllocationMode, Inventory]:
    """Read each mode, and leave out one that RBAC forbids reading. The scenarios of that mode report it."""
    found = {}
    for mode in AllocationMode:
        try:
            found[mode] = read(mode)
        except ApiError as error:
            if error.status != 403:
                raise
    return found
