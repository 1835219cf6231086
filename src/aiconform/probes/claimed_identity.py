"""Tells a container that got the wrong DRA device from a profile that compares two different kinds of ID."""

import re
from collections.abc import Sequence

from aiconform.inventory import dra_attributes
from aiconform.inventory.pools import NodeDevices
from aiconform.kube import dra
from aiconform.probes.device_files import listed

INDEX = re.compile(r"\d{1,3}")  # a container may number its devices from 0, whichever it has


def is_from_config(pool: NodeDevices) -> bool:
    """Return whether the config, and not a built-in profile, says which IDs to compare."""
    return pool.accelerator.has_own_identity or not (pool.offer and pool.accelerator.has_built_in(pool.offer))


def _values(devices: Sequence[dra.Device], attribute: str | None) -> set[str]:
    return {str(device.attributes[attribute]).lower() for device in devices if attribute in device.attributes}


def mistake(
    pool: NodeDevices, allocated: Sequence[dra.Device], published: Sequence[dra.Device], opened: set[str]
) -> str | None:
    """Return what to change in the profile, or None if the IDs that a container read show which devices it has."""
    attribute = pool.identity_attribute
    parents = _values(published, pool.offer.parent_attribute if pool.offer else None)
    known = opened & (_values(published, attribute) | parents)
    if not all(map(INDEX.fullmatch, known)):
        return None
    own = _values(allocated, attribute)
    indexes = set(filter(INDEX.fullmatch, opened)) if all(map(INDEX.fullmatch, own)) else known
    if len(indexes) > len(own) or (indexes and len(opened) < len(own)):
        return None  # however the container numbers its devices, it has too many or too few
    key = pool.accelerator.identity_key
    start = f"identityAttribute is {attribute}, and the allocation has {attribute}="
    start += listed(device.attributes[str(attribute)] for device in allocated)
    if known:
        return f"{start}. A container may number its devices differently. Use an ID such as a UUID, there and in {key}"
    for name in allocated[0].attributes:
        if opened & _values(published, name):
            return f"{start}, but what the container read is a value of {name}. Set identityAttribute to {name}"
    attributes = dra_attributes.shown(allocated[0])
    return (
        f"{start}. No published device has the ID that the container read by {key}. Set identity (pci, nvml or read) "
        f"or identityCommand to read the same ID as identityAttribute names. The device's attributes are {attributes}"
    )
