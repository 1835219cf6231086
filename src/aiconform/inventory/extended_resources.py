"""Works out how many devices are behind a device plugin's extended resource.

The resource's quantity counts slots, each of which one pod can request. A shared device has several.
"""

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
    if not value.isdecimal():
        return None
    return int(value) or None


def _amount(node: Json, field: str, resource: str) -> int:
    return quantity(node.get("status", {}).get(field, {}).get(resource, "0"))


def _hami_devices(node: Json, accelerator: Accelerator, resource: str) -> list[hami.RegisteredDevice]:
    """Return the devices in HAMi's node annotation, if their slots add up to the resource's capacity.

    If they do not, the annotation is stale: it stays on the node after HAMi is uninstalled.
    """
    if not accelerator.hami:
        return []
    for key in hami.annotation_keys(accelerator.hami.annotation):
        annotation = node["metadata"].get("annotations", {}).get(key)
        devices = hami.registered(annotation) if annotation else []
        if devices and sum(device.count for device in devices) == _amount(node, "capacity", resource):
            return devices
    return []


def sharing_form(node: Json, accelerator: Accelerator, resource: str) -> Form | None:
    """Return the way of sharing that the node or the profile declares for the resource."""
    if any(device.count > 1 for device in _hami_devices(node, accelerator, resource)):
        return Form.HAMI
    labels = node["metadata"].get("labels", {})
    plain = resource.removesuffix(RENAMED)
    declared = []  # the values of the labels that declare sharing
    for key, pattern in accelerator.shared_when.items():
        label_value = labels.get(key, "")
        if pattern.fullmatch(label_value):
            declared.append(label_value)
    replicas_label = f"{plain}.replicas"
    if _amount(node, "capacity", resource + RENAMED):
        declared = []  # the labels are about the renamed resource
    elif (number_in(labels, replicas_label) or 0) > 1:
        declared.insert(0, labels.get(f"{plain}.sharing-strategy", ""))
    elif labels.get(replicas_label) == "1" and replicas_label not in accelerator.shared_when:
        declared = []  # this resource is not shared, as with MIG partitions on a node with time-sliced GPUs
    if declared or accelerator.shared or resource != plain:
        return next((STRATEGIES[value] for value in declared if value in STRATEGIES), Form.SHARED)
    return None


def _labelled_count(node: Json, accelerator: Accelerator, resource: str, *, is_partition: bool) -> int | None:
    """Return the device count in the resource's own label, or else, for whole devices, in the profile's label."""
    labels = node["metadata"].get("labels", {})
    count = number_in(labels, f"{resource.removesuffix(RENAMED)}.count")
    if count or is_partition:
        return count
    return number_in(labels, accelerator.count_label)


def _count_shared(
    node: Json, accelerator: Accelerator, resource: str, labelled: int | None, alone: bool
) -> DeviceCount:
    """Estimate the number of devices behind a shared resource, from its replicas label and its count label."""
    labels = node["metadata"].get("labels", {})
    slots = _amount(node, "allocatable", resource)
    estimates = []
    for key in [f"{resource.removesuffix(RENAMED)}.replicas", *accelerator.replicas_labels]:
        replicas = number_in(labels, key) or 0
        if replicas > 1:
            estimates.append(math.ceil(slots / replicas))
            break
    # The count label includes unhealthy devices, and those behind the node's other resources.
    if labelled and alone and slots == _amount(node, "capacity", resource):
        estimates.append(min(labelled, slots))
    if not estimates:
        return DeviceCount(at_least=1, expected=1, at_most=min(labelled or slots, slots))
    return DeviceCount(at_least=min(estimates), expected=max(estimates), at_most=max(estimates))


def _count_unshared(node: Json, accelerator: Accelerator, resource: str, labelled: int | None) -> DeviceCount:
    """Estimate the number of devices behind a resource that is not declared as shared."""
    slots = _amount(node, "allocatable", resource)
    has_one_replica = number_in(node["metadata"].get("labels", {}), f"{resource}.replicas") == 1
    is_one_slot_per_device = labelled >= slots if labelled else has_one_replica
    if accelerator.whole_nodes or is_one_slot_per_device:
        return DeviceCount.exactly(slots)
    if not labelled:  # a device plugin can share devices without declaring it
        return DeviceCount(at_least=1, expected=slots, at_most=slots)
    # More slots than devices: either they are shared, or the node has two models and the label counts one of them.
    return DeviceCount(at_least=labelled, expected=slots if has_one_replica else labelled, at_most=slots)


def describe(node: Json, accelerator: Accelerator, resource: str, kinds: Sequence[str], *, alone: bool) -> Offer:
    """Describe a resource with allocatable slots. `alone` means that it is this accelerator's only one on the node."""
    sharing = sharing_form(node, accelerator, resource)
    if not sharing and "shared" in kinds:
        sharing = Form.SHARED
    labelled = _labelled_count(node, accelerator, resource, is_partition="partition" in kinds)
    healthy = [device.id for device in _hami_devices(node, accelerator, resource) if device.health]
    if healthy:
        devices = DeviceCount.exactly(len(healthy))
    elif sharing:
        devices = _count_shared(node, accelerator, resource, labelled, alone)
    else:
        devices = _count_unshared(node, accelerator, resource, labelled)
    forms = base_forms(kinds)
    if sharing:
        forms.append(sharing)
    return Offer(
        route=Route.PLUGIN,
        request=resource,
        forms=forms,
        slots=_amount(node, "allocatable", resource),
        devices=devices,
        identities=healthy,
    )
