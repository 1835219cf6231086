"""Describes the accelerators that a scenario needs on one node, and finds the nodes that have them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from aiconform.errors import Inconclusive, Skip
from aiconform.inventory import from_zero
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
    """Return the message for a cluster that advertises no known accelerator in these modes."""
    message = f"the cluster advertises no known accelerator through {' or '.join(modes)}"
    if unknown := sorted({name for mode in modes for name in inventory(mode).unknown}):
        advice = "If one of the following is an accelerator, describe it under accelerators in the config"
        return f"{message}. {advice}: {', '.join(unknown)}"
    return f"{message}. {from_zero.ADVICE}" if len(modes) == len(AllocationMode) else message


def usable_pools(inventory: ReadInventory) -> list[NodeDevices]:
    """Return the pools of both modes, or raise Inconclusive if there is none."""
    if found := [pool for mode in AllocationMode for pool in inventory(mode).pools]:
        return found
    if unusable := [reason for mode in AllocationMode for reason in inventory(mode).unusable]:
        raise Inconclusive(f"no accelerator is available for testing: {'; '.join(unusable[:3])}")
    raise Inconclusive(no_accelerator_message(inventory, *AllocationMode))


def _require_untainted(found: Sequence[NodeDevices]) -> None:
    """Raise Inconclusive if the pools are empty, which happens only when all their devices are tainted."""
    if not any(pool.total for pool in found):
        raise Inconclusive(
            f"every DRA device of {found[0].request} has a taint, so none can be allocated",
            remedy="Repair a device that its driver has tainted, or delete the DeviceTaintRule that selects it.",
        )


@dataclass(frozen=True)
class InMode:
    """A need for `count` devices in one allocation mode, or with None for all the free devices of a node."""

    mode: AllocationMode
    count: int | None
    prefer: Callable[[NodeDevices], bool] = bool  # if any free pool meets this, only those are candidates

    def candidates(self, inventory: ReadInventory) -> Candidates:
        found = inventory(self.mode)
        needed = self.count or 1
        if not found.pools and not found.unusable:
            raise Inconclusive(no_accelerator_message(inventory, self.mode))
        if not found.pools:
            raise Inconclusive(f"no {self.mode} accelerator is available for testing: {'; '.join(found.unusable[:3])}")
        _require_untainted(found.pools)
        # Two slots of a shared device need not be two devices.
        large_enough = [pool for pool in found.pools if needed == 1 or (pool.total >= needed and not pool.shared)]
        if not large_enough:
            raise Skip(
                f"this scenario needs {needed} unshared {self.mode} accelerators on one node, and no node has them"
            )
        free = [pool for pool in large_enough if pool.free >= needed]
        if not free:
            raise Inconclusive(
                f"this scenario needs {needed} free {large_enough[0].request} on one node, "
                "but other workloads are using them. Free that many on one node"
            )
        free = list(filter(self.prefer, free)) or free
        if self.count is None:  # more can be tested on a node with several devices than on a node with one
            free = [pool for pool in free if pool.free > 1 and not pool.shared] or free
        return Candidates(free, self.count)


@dataclass(frozen=True)
class UpTo:
    """A need for up to `most` devices in either mode. It prefers a device plugin, for which add-ons need no setup."""

    most: int
    whole_node: bool = False  # also lease the rest of the node's free devices
    prefer: Callable[[NodeDevices], bool] = bool  # if any free pool meets this, only those are candidates

    def candidates(self, inventory: ReadInventory) -> Candidates:
        usable = usable_pools(inventory)
        _require_untainted(usable)
        free = [pool for pool in usable if pool.free]
        if not free:
            raise Inconclusive("no accelerator is free, because other workloads are using them all. Free at least one")
        free = list(filter(self.prefer, free)) or free
        free = [pool for pool in free if pool.mode is free[0].mode]
        count = min(self.most, max(pool.free for pool in free))
        return Candidates([pool for pool in free if pool.free >= count], None if self.whole_node else count)


@dataclass(frozen=True)
class AllOfOne:
    """A need for all the free devices of one of these pools. It prefers a pool with at least two free."""

    pools: Sequence[NodeDevices]

    def candidates(self, inventory: ReadInventory) -> Candidates:
        free = [pool for pool in self.pools if pool.free]
        if not free:
            raise Inconclusive(
                f"no {self.pools[0].request} is free, because other workloads are using them all. Free some"
            )
        return Candidates([pool for pool in free if pool.free >= 2] or free, None)
