"""What a scenario can ask to lease on one node, and which nodes could give it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from aiconform.errors import Inconclusive, Skip
from aiconform.inventory.pools import AllocationMode, Inventory, NodeDevices

ReadInventory = Callable[[AllocationMode], Inventory]


@dataclass(frozen=True)
class Candidates:
    """The pools that could meet a need, and how many devices to lease from one of them."""

    pools: list[NodeDevices]
    count: int | None  # None for all that are free in the pool


class Need(Protocol):
    """What a scenario needs of one node's accelerators."""

    def candidates(self, inventory: ReadInventory) -> Candidates:
        """Return where the need could be met, or raise the reason why it cannot be."""


def no_accelerator_message(inventory: ReadInventory, *modes: AllocationMode) -> str:
    """Return the message for a cluster that offers no known accelerator in these modes."""
    message = f"the cluster offers no known accelerator by {' or '.join(modes)}"
    if unknown := sorted({name for mode in modes for name in inventory(mode).unknown}):
        return f"{message}. If one of these is one, describe it under accelerators in the config: {', '.join(unknown)}"
    return message


def usable_pools(inventory: ReadInventory) -> list[NodeDevices]:
    """Return the pools of both modes, or raise Inconclusive if there is none."""
    if found := [pool for mode in AllocationMode for pool in inventory(mode).pools]:
        return found
    if unusable := [reason for mode in AllocationMode for reason in inventory(mode).unusable]:
        raise Inconclusive(f"no accelerator can be used: {'; '.join(unusable[:3])}")
    raise Inconclusive(no_accelerator_message(inventory, *AllocationMode))


def _require_untainted(found: Sequence[NodeDevices]) -> None:
    if not any(pool.total for pool in found):
        raise Inconclusive(
            f"every device of {found[0].request} has a taint",
            remedy="Repair a device that its driver has tainted, or delete the DeviceTaintRule that selects it.",
        )


@dataclass(frozen=True)
class InMode:
    """`count` devices that are offered in one allocation mode, or with None all that are free on a node."""

    mode: AllocationMode
    count: int | None
    prefer: Callable[[NodeDevices], bool] = bool

    def candidates(self, inventory: ReadInventory) -> Candidates:
        found = inventory(self.mode)
        least = self.count or 1
        if not found.pools and not found.unusable:
            raise Inconclusive(no_accelerator_message(inventory, self.mode))
        if not found.pools:
            raise Inconclusive(f"no {self.mode} accelerator can be used: {'; '.join(found.unusable[:3])}")
        _require_untainted(found.pools)
        # Two slots of a shared device need not be two devices.
        large = [pool for pool in found.pools if least == 1 or (pool.total >= least and not pool.shared)]
        if not large:
            raise Skip(f"no node has {least} unshared {self.mode} accelerators")
        free = [pool for pool in large if pool.free >= least]
        if not free:
            raise Inconclusive(f"no node has {least} free of {large[0].request}: other workloads hold them. Free some")
        free = list(filter(self.prefer, free)) or free
        if self.count is None:  # a node with several devices shows more than a node with one
            free = [pool for pool in free if pool.free > 1 and not pool.shared] or free
        return Candidates(free, self.count)


@dataclass(frozen=True)
class UpTo:
    """Up to `most` devices in either mode. A device plugin comes first, since add-ons need no setup for that."""

    most: int
    whole_node: bool = False  # also lease the rest of the node's free devices
    prefer: Callable[[NodeDevices], bool] = bool

    def candidates(self, inventory: ReadInventory) -> Candidates:
        usable = usable_pools(inventory)
        _require_untainted(usable)
        free = [pool for pool in usable if pool.free]
        if not free:
            raise Inconclusive("no accelerator is free: other workloads hold them. Free one")
        free = list(filter(self.prefer, free)) or free
        free = [pool for pool in free if pool.mode is free[0].mode]
        count = min(self.most, max(pool.free for pool in free))
        return Candidates([pool for pool in free if pool.free >= count], None if self.whole_node else count)


@dataclass(frozen=True)
class AllOfOne:
    """All the free devices of one of these pools. One with at least two free comes first."""

    pools: Sequence[NodeDevices]

    def candidates(self, inventory: ReadInventory) -> Candidates:
        free = [pool for pool in self.pools if pool.free]
        if not free:
            raise Inconclusive(f"none of {self.pools[0].request} is free: other workloads hold them. Free some")
        return Candidates([pool for pool in free if pool.free >= 2] or free, None)
