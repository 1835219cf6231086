"""Consumable capacity: DRA devices that several claims can share, each taking an amount."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from aiconform.kube.objects import Json, amount


@dataclass(frozen=True)
class Capacity:
    """One consumable quantity of a device."""

    total: Decimal
    smallest: int  # the least that it makes sense for a claim to ask for


def _smallest(entry: Json) -> int:
    """Return the smallest amount that a capacity's request policy allows, or 1% of it if there is no minimum."""
    policy = entry.get("requestPolicy") or {}
    allowed = policy.get("validValues") or [policy.get("validRange", {}).get("min", "0")]
    return math.ceil(min(map(amount, allowed)) or amount(entry["value"]) / 100)


def of_device(fields: Json) -> dict[str, Capacity]:
    """Read the capacities of a shareable device in a ResourceSlice."""
    entries = fields.get("capacity", {})
    return {name: Capacity(amount(entry["value"]), _smallest(entry)) for name, entry in entries.items()}


def has_capacity_left(capacities: Mapping[str, Capacity], results: Sequence[Json]) -> bool:
    """Return whether a small claim fits beside the allocation results that already name the device."""
    for name, capacity in capacities.items():
        used = sum(amount(result.get("consumedCapacity", {}).get(name, "0")) for result in results)
        if used + capacity.smallest > capacity.total:
            return False
    return all(result.get("shareID") for result in results)  # a result without one has the device to itself


def small_request(devices: Sequence[Mapping[str, Capacity]]) -> dict[str, str]:
    """Return amounts that each of the devices accepts. A claim that names none may be given all of a device."""
    names = [name for name in (devices[0] if devices else {}) if all(name in device for device in devices)]
    return {name: str(max(device[name].smallest for device in devices)) for name in names}
