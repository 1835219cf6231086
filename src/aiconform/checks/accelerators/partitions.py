"""Finds an unused partitionable DRA device, and starts pods that claim its partitions.

The shared counters in the ResourceSlices determine which partitions can be allocated together.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from aiconform.errors import CapabilityAbsent, Inconclusive, require
from aiconform.inventory.profiles import offered_by
from aiconform.kube import dra, dra_counters
from aiconform.kube.client import Cluster
from aiconform.kube.dra_counters import CounterPool, Partition
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods
from aiconform.probes.device_access import DeviceAccess


def published(cluster: Cluster, **selectors: str) -> list[CounterPool]:
    """Return the DRA pools that use shared counters, or raise CapabilityAbsent if there are none."""
    version = dra.served_version(cluster)
    slices = dra.each(cluster, version, "resourceslices", **selectors) if version else []
    counter_pools = list(dra_counters.pools_in(slices))
    if not counter_pools:
        raise CapabilityAbsent("no DRA driver publishes partitionable devices: no ResourceSlice uses shared counters")
    return counter_pools


class PartitionableDevice:
    """One physical device: the DRA devices that consume one counter set. The largest is taken to be the whole.

    A claim can select a partition only by its attributes, and several partitions may have the same ones.
    In the methods below, `held` are the partitions that are already allocated.
    """

    def __init__(self, table: CounterPool, members: list[Partition]) -> None:
        self.table = table
        self.members = sorted(members, key=table.share, reverse=True)
        self.whole, *self.partitions = self.members

    def matching(self, part: Partition) -> list[Partition]:
        """Return every partition in the pool that a claim for this one's attributes could be allocated."""
        attributes = part.device.attributes.items()
        return [other for other in self.table.parts if attributes <= other.device.attributes.items()]

    def can_be_named(self) -> bool:
        """Return whether a claim for any of its partitions is sure to be allocated from this physical device."""
        return all(set(self.matching(part)) <= set(self.members) for part in self.members)

    def _is_allocatable(self, part: Partition, held: Sequence[Partition]) -> bool:
        return part not in held and not self.table.overdrawn([part, *held])

    def fits(self, wanted: Partition, held: Sequence[Partition]) -> bool:
        """Return whether a claim for `wanted` can be allocated without exceeding a counter."""
        return any(self._is_allocatable(part, held) for part in self.matching(wanted))

    def beside(self, held: Sequence[Partition]) -> Partition | None:
        """Return the largest partition that still fits, if any."""
        return next((part for part in self.partitions if self.fits(part, held)), None)

    def overlapping(self, held: Sequence[Partition]) -> Partition | None:
        """Return the smallest partition that does not fit, and whose claim matches none of `held`.

        An allocator that counts only devices or memory is most likely to let the smallest one in.
        """
        for part in reversed(self.partitions):
            if set(self.matching(part)).isdisjoint(held) and not self.fits(part, held):
                return part
        return None

    def first(self) -> Partition:
        """Return the largest partition that leaves capacity for another, or else the smallest."""
        return next((part for part in self.partitions if self.beside([part])), self.partitions[-1])

    def one_too_many(self) -> list[Partition]:
        """Return a few partitions that fit together, followed by one that does not fit with them."""
        chosen = [self.first()]
        while True:
            if len(chosen) > 1 and (overlapping := self.overlapping(chosen)):
                return [*chosen, overlapping]
            fitting = self.beside(chosen)
            if not fitting:
                return [*chosen, self.whole]
            chosen.append(next(part for part in self.matching(fitting) if self._is_allocatable(part, chosen)))


@dataclass(frozen=True)
class PartitionPod:
    """A pod that claims one partition, and the AcceleratorPods that started it."""

    accelerator_pods: AcceleratorPods
    accelerator_pod: AcceleratorPod

    def wait_unschedulable(self, hold: float = 0) -> str | None:
        return self.accelerator_pods.wait_unschedulable(self.accelerator_pod, hold=hold)

    def failure_to_schedule(self, what: str) -> Exception:
        return self.accelerator_pods.failure_to_schedule(self.accelerator_pod, what)

    def require_working(self) -> DeviceAccess:
        return self.accelerator_pods.require_working(self.accelerator_pod)

    def device_access(self) -> DeviceAccess:
        return self.accelerator_pods.device_access(self.accelerator_pod)


class Partitions:
    """Starts and checks pods that claim partitions of one unused device."""

    family: PartitionableDevice  # the device, chosen by `start`

    def __init__(self, leased: Sequence[AcceleratorPods]) -> None:
        """Use the `leased` pools, which are those of one driver on one node."""
        self.leased = leased
        self.workspace = leased[0].workspace

    def start(self) -> Self:
        """Choose an unused device whose partitions a claim can select."""
        pool = self.leased[0].pool
        allocated = dra.allocated_devices(self.workspace.cluster, pool.dra_version)
        found_unselectable = False
        for counter_pool in published(self.workspace.cluster, fieldSelector=f"spec.driver={pool.devices[0].driver}"):
            unused = self._unused_partitions(counter_pool, allocated)
            for counter_set in sorted({counter_set for part in unused for counter_set in part.sets}, key=str):
                self.family = PartitionableDevice(counter_pool, [part for part in unused if counter_set in part.sets])
                if not self.family.partitions:
                    continue
                if self.family.can_be_named():
                    self.workspace.observe(
                        f"testing the device with the counter set {counter_set[1]} on {pool.node}, "
                        f"which is published as {len(self.family.members)} DRA devices"
                    )
                    return self
                found_unselectable = True
        if found_unselectable:
            raise Inconclusive(
                f"on node {pool.node}, partitions of different physical devices have the same DRA attributes, "
                "so a ResourceClaim cannot select those of one device, as this test must"
            )
        raise Inconclusive(
            f"node {pool.node} has no unused partitionable device that an accelerator profile describes. "
            "Free all the partitions of one device"
        )

    def _unused_partitions(self, counter_pool: CounterPool, allocated: Collection[str]) -> list[Partition]:
        """Return the leased partitions that share no counter set with an allocated or tainted device."""
        node = self.leased[0].pool.node
        busy_sets = set()
        for part in counter_pool.parts:
            if part.device.key in allocated or part.device.tainted:
                busy_sets |= part.sets
        return [
            part
            for part in counter_pool.parts
            if part.device.node == node and part.sets.isdisjoint(busy_sets) and self._pods_for(part)
        ]

    def _pods_for(self, part: Partition) -> AcceleratorPods | None:
        """Return the leased pool that the partition belongs to, if any."""
        for pods in self.leased:
            if pods.pool.offer and offered_by(pods.pool.offer, [part.device]):
                return pods
        return None

    def ask_for(self, part: Partition, name: str) -> PartitionPod:
        """Start a pod whose claim selects the partition, by the attributes that differ within the pool."""
        pods = self._pods_for(part) or self.leased[0]
        device = part.device
        others = [other.device.attributes for other in self.family.table.parts]
        distinguishing = {
            key: value for key, value in device.attributes.items() if any(other.get(key) != value for other in others)
        }
        self.workspace.observe(f"the {name} pod claims the DRA device {device.name}")
        return PartitionPod(pods, pods.start(name, selector=dra.all_of(device.driver, distinguishing)))

    def allocated(self, partition_pod: PartitionPod) -> Partition:
        """Return the partition that the pod's claim was allocated. Require that it is on the chosen device."""
        key = partition_pod.accelerator_pods.allocated(partition_pod.accelerator_pod)[0].key
        found = [part for part in self.family.members if part.device.key == key]
        require(found, f"a ResourceClaim was allocated the device {key}, which its selector does not match")
        return found[0]

    def wait_allocated(self, partition_pod: PartitionPod) -> Partition:
        """Wait until a pod whose partition fits is scheduled, and return the partition that it was allocated."""
        if reason := partition_pod.wait_unschedulable(hold=self.workspace.timeouts.grace):
            raise partition_pod.failure_to_schedule(
                f"a pod that claims a free partition, which overlaps none in use, stays Unschedulable: {reason}"
            )
        return self.allocated(partition_pod)

    def opens(self, partition_pod: PartitionPod) -> set[str]:
        """Require that the pod can open its own partition and nothing else. Return the identities that it read."""
        if partition_pod.accelerator_pods.pool.identity_attribute in self.allocated(partition_pod).device.attributes:
            return partition_pod.accelerator_pods.require_exact_access(partition_pod.accelerator_pod)
        # A partition that is created on demand may have no identity in its ResourceSlice, so only count.
        access = partition_pod.device_access()
        opened = access.identities()
        require(len(opened) == 1, f"a pod was allocated one partition and should open only that, but {access}")
        return opened
