"""Checks that a node's device plugin and its DRA driver do not allocate the same device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from aiconform.errors import require
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.probes.accelerator_pod_factory import remove_together
from aiconform.probes.accelerator_pods import MAX_PODS_TO_FILL, AcceleratorPod, AcceleratorPods
from aiconform.probes.device_access import DeviceAccess

MOST_IN_A_CLAIM = 32  # the most devices that the API allows in one ResourceClaim


@dataclass(frozen=True)
class Grant:
    """A running pod, and the devices that it opened."""

    accelerator_pods: AcceleratorPods
    accelerator_pod: AcceleratorPod
    access: DeviceAccess


def _in_common(one: Grant, other: Grant) -> set[str]:
    """Return the devices that both pods opened.

    A whole GPU contains its MIG partitions, which have different UUIDs, so those two are compared by device file.
    """
    both = one.access.in_common(other.access)
    pools = (one.accelerator_pods.pool, other.accelerator_pods.pool)
    if pools[0].accelerator.identity_method == "nvml" and pools[0].is_partition != pools[1].is_partition:
        both |= {file.path for file in one.access.openable} & {file.path for file in other.access.openable}
    return both


def _devices_per_pod(pool: NodeDevices, free: int) -> list[int]:
    """Split the free devices among as few pods as possible.

    A device plugin that shares devices may reject a request for more than one, so there each pod requests one.
    """
    if pool.shared and pool.mode is AllocationMode.PLUGIN:
        return [1] * min(free, MAX_PODS_TO_FILL)
    return [min(free - first, MOST_IN_A_CLAIM) for first in range(0, free, MOST_IN_A_CLAIM)]


class BothModes:
    """Compares the devices that one node's device plugin and DRA driver allocate. All its pools must be leased."""

    def __init__(self, leased: Sequence[AcceleratorPods], numbers: Iterator[int]) -> None:
        self._leased = leased
        self._numbers = numbers  # for pod names
        self._was_withdrawn = False  # whether one mode advertised fewer devices once the other had allocated its own

    def _allocate_all(self, mode: AllocationMode, *, is_second: bool) -> list[Grant]:
        """Start pods that request every free device of one mode, and return what they opened."""
        started = []
        for pods in self._leased:
            if pods.pool.mode is not mode:
                continue
            free = min(pods.recount().free, pods.leased) if is_second else pods.leased
            if free < pods.leased:
                self._was_withdrawn = True
            for count in _devices_per_pod(pods.pool, free):
                started.append((pods, pods.start(f"by-{mode.name.lower()}-{next(self._numbers)}", count)))
        return [Grant(pods, pod, pods.require_working(pod)) for pods, pod in started]

    def _require_distinct(self, first: AllocationMode, second: AllocationMode) -> None:
        earlier = self._allocate_all(first, is_second=False)
        later = self._allocate_all(second, is_second=True)
        for one, other in product(earlier, later):
            one.accelerator_pods.probes.require_running(one.accelerator_pod.pod)
            both = _in_common(one, other)
            require(
                not both,  # even for a shared device, since neither mode counts the other's pods
                f"{one.access.display(both)} was allocated to {one.access.who} by {first}, "
                f"and at the same time to {other.access.who} by {second}",
                remedy=one.accelerator_pods.pool.accelerator.remedies.both_modes,
            )
        objects = [obj for grant in [*earlier, *later] for obj in grant.accelerator_pod.objects]
        remove_together(self._leased[0].workspace, objects)

    def require_distinct(self) -> None:
        """Allocate all devices of one mode, then all that the other still advertises, and fail if any is in both."""
        self._require_distinct(AllocationMode.PLUGIN, AllocationMode.DRA)
        if self._was_withdrawn:  # DRA gives way to the device plugin, so check that the reverse is also true
            self._require_distinct(AllocationMode.DRA, AllocationMode.PLUGIN)
