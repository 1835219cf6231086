"""Finds the accelerators that are partitioned, shared or virtual."""

from collections.abc import Callable, Sequence

from aiconform.errors import CapabilityAbsent, Inconclusive, require
from aiconform.inventory.pools import AllocationMode, Inventory, NodeDevices
from aiconform.probes.device_access import DeviceAccess

ONE_CLAIM = (
    "Pods that name the same ResourceClaim do use one device together, with or without time-slicing or MPS, but that "
    "is not counted: every DRA driver allows it, and the scheduler has no part or share of the device to give to "
    "another claim. Have the driver publish partitions, or devices with allowMultipleAllocations"
)


def is_on_demand(pool: NodeDevices) -> bool:
    """Return whether the pool's devices are partitions that are created when a pod claims them."""
    return "partition" in pool.kinds and pool.has_counters


def is_fixed(pool: NodeDevices) -> bool:
    """Return whether the pool's devices are preconfigured partitions, each for one pod."""
    return "partition" in pool.kinds and not pool.has_counters and not pool.shared


def require_fraction(pool: NodeDevices, access: DeviceAccess) -> None:
    """Require that each device a container opened is the kind of fraction that the pool advertises.

    The profile's `seen` patterns identify a kind from inside a container. A kind without any is not checked.
    """
    for kind in pool.kinds:
        patterns = [fraction.seen for fraction in pool.accelerator.fractions if fraction.kind == kind and fraction.seen]
        if not patterns:
            continue
        is_that_kind = all(any(pattern.search(file.as_read) for pattern in patterns) for file in access.openable)
        if not is_that_kind and (pool.accelerator.has_own_identity or not pool.accelerator.is_built_in("fractions")):
            raise access.profile_mistake(
                f"that does not match seen ({patterns[0].pattern}) for a {kind} device under fractions. "
                f"If the pattern is right, {pool} gave the container another kind of device"
            )
        require(
            is_that_kind,
            f"{pool} is advertised as a {kind} device, but the container got another kind of device: {access}",
        )


def _matching_pools(
    inventories: Sequence[Inventory], is_wanted: Callable[[NodeDevices], bool], what: str, note: str = ""
) -> list[NodeDevices]:
    """Return the wanted pools, or raise the reason why there are none. `what` names them in the message."""
    found = [pool for inventory in inventories for pool in inventory.with_fractions if is_wanted(pool)]
    if found:
        return found
    unusable = [reason for inventory in inventories for reason in inventory.all_unusable]
    if unusable:
        raise Inconclusive(f"no {what} was found, but some accelerator nodes could not be examined: {unusable[0]}")
    advice = "If it has one, describe it under fractions in the accelerator's profile (accelerators in the config)"
    raise CapabilityAbsent(". ".join(filter(None, (f"the cluster advertises no {what}", advice, note))))


def strategies(inventories: Sequence[Inventory]) -> list[NodeDevices]:
    """Return the pools of partitioned or shared accelerators, or raise if there are none."""
    has_dra = any(pool.mode is AllocationMode.DRA for inventory in inventories for pool in inventory.pools)
    return _matching_pools(
        inventories,
        lambda pool: pool.shared or "partition" in pool.kinds,
        "partitioned or shared accelerator",
        ONE_CLAIM if has_dra else "",
    )


def virtual(inventories: Sequence[Inventory]) -> list[NodeDevices]:
    """Return the pools of virtual accelerators, or raise if there are none."""
    return _matching_pools(inventories, lambda pool: "virtual" in pool.kinds, "virtual accelerator")
