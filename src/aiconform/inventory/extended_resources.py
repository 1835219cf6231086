"""Works out how many devices are behind a device plugin's resource, whose amount counts only slots."""

import math
from collections.abc import Mapping, Sequence

from aiconform.config import Accelerator
from aiconform.inventory import hami
from aiconform.inventory.offers import DeviceCount, Form, Offer, Route, base_forms
from aiconform.kube.objects import Json, quantity

RENAMED = ".shared"  # NVIDIA's plugin can add this to a resource that it shares; the labels keep the plain name
STRATEGIES = {"time-slicing": Form.TIME_SLICED, "time-sharing": Form.TIME_SLICED, "mps": Form.MPS}


def number_in(labels: Mapping[str, str], key: str | None) -> int | None:
    """Return a label's value, if it is a number above zero."""
    value = labels.get(key or "", "")
    return int(value) or None if value.isdecimal() else None


def _amount(node: Json, field: str, resource: str) -> int:
    return quantity(node.get("status", {}).get(field, {}).get(resource, "0"))


def _hami_devices(node: Json, accelerator: Accelerator, resource: str) -> list[hami.RegisteredDevice]:
    """Return what HAMi registered, unless it does not add up to the resource: the annotation outlives HAMi."""
    if not accelerator.hami:
        return []
    for key in hami.annotation_keys(accelerator.hami.annotation):
        devices = hami.registered(node["metadata"].get("annotations", {}).get(key, ""))
        if sum(device.count for device in devices) == _amount(node, "capacity", resource):
            return devices
    return []


def sharing_form(node: Json, accelerator: Accelerator, resource: str) -> Form | None:
    """Return the way of sharing that the node or the profile declares for the resource."""
    if any(device.count > 1 for device in _hami_devices(node, accelerator, resource)):
        return Form.HAMI
    labels = node["metadata"].get("labels", {})
    plain = resource.removesuffix(RENAMED)
    declared = [
        labels.get(key, "") for key, text in accelerator.shared_when.items() if text.fullmatch(labels.get(key, ""))
    ]
    own_replicas = f"{plain}.replicas"
    if _amount(node, "capacity", resource + RENAMED):
        declared = []  # the labels are about the renamed resource
    elif (number_in(labels, own_replicas) or 0) > 1:
        declared.insert(0, labels.get(f"{plain}.sharing-strategy", ""))
    elif labels.get(own_replicas) == "1" and own_replicas not in accelerator.shared_when:
        declared = []  # MIG partitions beside time-sliced GPUs
    if declared or accelerator.shared or resource != plain:
        return next((STRATEGIES[value] for value in declared if value in STRATEGIES), Form.SHARED)
    return None


def _stated_count(node: Json, accelerator: Accelerator, resource: str, *, is_partition: bool) -> int | None:
    labels = node["metadata"].get("labels", {})
    own = number_in(labels, f"{resource.removesuffix(RENAMED)}.count")
    return own if own or is_partition else number_in(labels, accelerator.count_label)


def _behind_shared(node: Json, accelerator: Accelerator, resource: str, stated: int | None, alone: bool) -> DeviceCount:
    labels = node["metadata"].get("labels", {})
    slots = _amount(node, "allocatable", resource)
    keys = [f"{resource.removesuffix(RENAMED)}.replicas", *accelerator.replicas_labels]
    replicas = next((number for key in keys if (number := number_in(labels, key) or 0) > 1), None)
    estimates = [math.ceil(slots / replicas)] if replicas else []
    # The count label takes in unhealthy devices, and those behind the node's other resources.
    if stated and alone and slots == _amount(node, "capacity", resource):
        estimates.append(min(stated, slots))
    if not estimates:
        return DeviceCount(at_least=1, expected=1, at_most=min(stated or slots, slots))
    return DeviceCount(at_least=min(estimates), expected=max(estimates), at_most=max(estimates))


def _behind_unshared(node: Json, accelerator: Accelerator, resource: str, stated: int | None) -> DeviceCount:
    slots = _amount(node, "allocatable", resource)
    says_one_replica = number_in(node["metadata"].get("labels", {}), f"{resource}.replicas") == 1
    if accelerator.whole_nodes or (stated >= slots if stated else says_one_replica):
        return DeviceCount.exactly(slots)
    if not stated:  # a plugin can share devices without saying so
        return DeviceCount(at_least=1, expected=slots, at_most=slots)
    # More slots than devices: either they are shared, or the node has two models and the label counts one of them.
    return DeviceCount(at_least=stated, expected=slots if says_one_replica else stated, at_most=slots)


def describe(node: Json, accelerator: Accelerator, resource: str, kinds: Sequence[str], *, alone: bool) -> Offer:
    """Describe a resource that has healthy slots. `alone` says that the node has no other of this accelerator."""
    sharing = sharing_form(node, accelerator, resource) or (Form.SHARED if "shared" in kinds else None)
    stated = _stated_count(node, accelerator, resource, is_partition="partition" in kinds)
    healthy = [device.id for device in _hami_devices(node, accelerator, resource) if device.health]
    if healthy:
        devices = DeviceCount.exactly(len(healthy))
    elif sharing:
        devices = _behind_shared(node, accelerator, resource, stated, alone)
    else:
        devices = _behind_unshared(node, accelerator, resource, stated)
    return Offer(
        route=Route.PLUGIN,
        request=resource,
        forms=[*base_forms(kinds), *filter(None, [sharing])],
        slots=_amount(node, "allocatable", resource),
        devices=devices,
        identities=healthy,
    )
