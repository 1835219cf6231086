"""Checks that a node's device plugin and its DRA driver do not hand out the same device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from aiconform.errors import require
from aiconform.inventory.pools import AllocationMode
from aiconform.probes.accelerator_pods import MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods
from aiconform.probes.device_access import DeviceAccess

MOST_IN_A_CLAIM = 32  # the API's limit


@dataclass(frozen=True)
class Grant:
    """A running pod, and the devices that it opened."""

    holders: AcceleratorPods
    holder: AcceleratorPod
    access: DeviceAccess


def _in_common(one: Grant, other: Grant) -> set[str]:
    """Return the devices that both pods opened. A whole GPU takes in its MIG partitions, which have other UUIDs."""
    both = one.access.identities() & other.access.identities()
    pools = (one.holders.pool, other.holders.pool)
    if pools[0].accelerator.identity == "nvml" and pools[0].is_partition != pools[1].is_partition:
        both |= {node.path for node in one.access.openable} & {node.path for node in other.access.openable}
    return both


def _amounts(holders: AcceleratorPods, free: int) -> list[int]:
    """Split the free devices among as few pods as possible. A plugin that shares may refuse more than one."""
    if holders.pool.shared and holders.pool.mode is AllocationMode.PLUGIN:
        return [1] * min(free, MAX_PODS_TO_FILL)
    return [min(free - first, MOST_IN_A_CLAIM) for first in range(0, free, MOST_IN_A_CLAIM)]


class BothModes:
    """The pools of one node, in both modes, all leased."""

    def __init__(self, leased: Sequence[AcceleratorPods], numbers: Iterator[int]) -> None:
        self._leased = leased
        self._numbers = numbers  # for the names of pods
        self._was_withdrawn = False

    def _take_all(self, mode: AllocationMode, *, is_second: bool) -> list[Grant]:
        started = []
        for holders in (holders for holders in self._leased if holders.pool.mode is mode):
            free = min(holders.recount().free, holders.leased) if is_second else holders.leased
            self._was_withdrawn |= free < holders.leased
            for count in _amounts(holders, free):
                started.append((holders, holders.start(f"by-{mode.name.lower()}-{next(self._numbers)}", count)))
        return [Grant(holders, holder, holders.require_working(holder)) for holders, holder in started]

    def _require_distinct(self, first: AllocationMode, second: AllocationMode) -> None:
        earlier = self._take_all(first, is_second=False)
        later = self._take_all(second, is_second=True)
        for one, other in product(earlier, later):
            one.holders.probes.require_running(one.holder.pod)
            both = _in_common(one, other)
            require(
                not both,  # even if both share it: neither counts the other's pods
                f"{one.access.display(both)} went to {one.access.who} by {first}, "
                f"and at the same time to {other.access.who} by {second}",
                remedy=one.holders.pool.accelerator.remedies.both_modes,
            )
        for grant in [*earlier, *later]:
            grant.holders.delete_pod_and_claim(grant.holder)

    def require_distinct(self) -> None:
        """Hold all that one mode offers, then all that the other still does, and compare what the pods opened."""
        self._require_distinct(AllocationMode.PLUGIN, AllocationMode.DRA)
        if self._was_withdrawn:  # one mode gives way to the other, which must do the same
            self._require_distinct(AllocationMode.DRA, AllocationMode.PLUGIN)
