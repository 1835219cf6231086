"""Which of a cluster's pools offer less than a whole device."""

from collections.abc import Callable, Sequence

from aiconform.errors import CapabilityAbsent, Inconclusive, require
from aiconform.inventory.pools import Inventory, NodeDevices
from aiconform.probes.device_access import DeviceAccess


def is_on_demand(pool: NodeDevices) -> bool:
    return "partition" in pool.kinds and pool.has_counters


def is_fixed(pool: NodeDevices) -> bool:
    return "partition" in pool.kinds and not pool.has_counters and not pool.shared


def require_fraction(pool: NodeDevices, access: DeviceAccess) -> None:
    for kind in pool.kinds:
        signs = [fraction.seen for fraction in pool.accelerator.fractions if fraction.kind == kind and fraction.seen]
        is_one = not signs or all(any(sign.search(node.as_read) for sign in signs) for node in access.openable)
        require(is_one, f"{pool} is advertised as of the kind {kind}, but {access}")


def _offered(
    inventories: Sequence[Inventory], is_wanted: Callable[[NodeDevices], bool], what: str
) -> list[NodeDevices]:
    if found := [pool for inventory in inventories for pool in inventory.with_fractions if is_wanted(pool)]:
        return found
    if unusable := [reason for inventory in inventories for reason in inventory.all_unusable]:
        raise Inconclusive(f"no {what} was found, but some accelerators could not be looked at: {unusable[0]}")
    raise CapabilityAbsent(
        f"the cluster offers no {what}. If it does, describe it under fractions in the accelerator's profile"
    )


def strategies(inventories: Sequence[Inventory]) -> list[NodeDevices]:
    return _offered(
        inventories, lambda pool: pool.shared or "partition" in pool.kinds, "partitioned or shared accelerator"
    )


def virtual(inventories: Sequence[Inventory]) -> list[NodeDevices]:
    return _offered(inventories, lambda pool: "virtual" in pool.kinds, "virtual accelerator")
