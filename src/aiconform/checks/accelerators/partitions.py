"""The partitions of one unused device, and pods that hold them. Which exclude each other comes from the slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from aiconform.errors import CapabilityAbsent, Inconclusive, require
from aiconform.inventory.profiles import offered_by
from aiconform.kube import dra, dra_counters
from aiconform.kube.client import Cluster
from aiconform.kube.dra_counters import CounterPool, Partition
from aiconform.probes.accelerator_pods import AcceleratorPod, AcceleratorPods


def published(cluster: Cluster, **selectors: str) -> list[CounterPool]:
    version = dra.served_version(cluster)
    if found := list(
        dra_counters.pools_in(dra.each(cluster, version, "resourceslices", **selectors) if version else [])
    ):
        return found
    raise CapabilityAbsent("no DRA driver publishes devices that draw on shared counters")


class PartitionableDevice:
    """The devices that draw on the same counters. A claim can name one only by attributes, which twins may share."""

    def __init__(self, table: CounterPool, members: list[Partition]) -> None:
        self.table, self.members = table, sorted(members, key=table.share, reverse=True)
        self.whole, *self.partitions = self.members

    def matching(self, part: Partition) -> list[Partition]:
        return [p for p in self.table.parts if part.device.attributes.items() <= p.device.attributes.items()]

    def can_be_named(self) -> bool:
        return all(set(self.matching(part)) <= set(self.members) for part in self.members)

    def fits(self, wanted: Partition, held: Sequence[Partition]) -> bool:
        return any(p not in held and not self.table.overdrawn([p, *held]) for p in self.matching(wanted))

    def beside(self, held: Sequence[Partition]) -> Partition | None:
        return next((part for part in self.partitions if self.fits(part, held)), None)

    def overlapping(self, held: Sequence[Partition]) -> Partition | None:
        """The smallest, which a count of devices or of memory alone would let in. It is none of those held."""
        others = (part for part in reversed(self.partitions) if not set(self.matching(part)) & set(held))
        return next((part for part in others if not self.fits(part, held)), None)

    def first(self) -> Partition:
        """A partition that leaves room for another, if there is one."""
        return next((part for part in self.partitions if self.beside([part])), self.partitions[-1])

    def one_too_many(self) -> list[Partition]:
        """A few that fit together, and one more."""
        chosen = [self.first()]
        while not (last := self.overlapping(chosen) if len(chosen) > 1 else None) and (more := self.beside(chosen)):
            chosen.append(
                next(p for p in self.matching(more) if p not in chosen and not self.table.overdrawn([p, *chosen]))
            )
        return [*chosen, last or self.whole]


@dataclass(frozen=True)
class PartitionPod:
    holders: AcceleratorPods
    holder: AcceleratorPod


class Partitions:
    family: PartitionableDevice

    def __init__(self, leased: Sequence[AcceleratorPods]) -> None:
        """`leased` are the pools of one driver on one node."""
        self.leased = leased
        self.workspace = leased[0].workspace

    def start(self) -> Self:
        """Choose an unused device whose partitions a claim can select."""
        pool = self.leased[0].pool
        held, is_unnamed = dra.allocated_devices(self.workspace.cluster, pool.dra_version), False
        for table in published(self.workspace.cluster, fieldSelector=f"spec.driver={pool.devices[0].driver}"):
            busy = {
                group for part in table.parts if part.device.key in held or part.device.tainted for group in part.sets
            }
            usable = [p for p in table.parts if p.device.node == pool.node and not p.sets & busy and self._source(p)]
            for group in sorted({group for part in usable for group in part.sets}, key=str):
                self.family = PartitionableDevice(table, [part for part in usable if group in part.sets])
                if self.family.partitions and self.family.can_be_named():
                    self.workspace.observe(
                        f"{group[1]} on {pool.node} is offered as {len(self.family.members)} devices"
                    )
                    return self
                is_unnamed |= bool(self.family.partitions)
        if is_unnamed:
            raise Inconclusive(
                "no attribute tells the partitions of one device from another's, so no claim can name them"
            )
        raise Inconclusive(f"{pool.node} has no unused device with partitions that its profile describes. Free one")

    def _source(self, part: Partition) -> AcceleratorPods | None:
        return next((h for h in self.leased if h.pool.offer and offered_by(h.pool.offer, [part.device])), None)

    def ask_for(self, part: Partition, name: str) -> PartitionPod:
        holders, device = self._source(part) or self.leased[0], part.device
        others = [other.device.attributes for other in self.family.table.parts]
        telling = {key: value for key, value in device.attributes.items() if any(o.get(key) != value for o in others)}
        self.workspace.observe(f"{name} asks for {device.name}")
        return PartitionPod(holders, holders.start(name, selector=dra.all_of(device.driver, telling)))

    def allocated(self, taker: PartitionPod) -> Partition:
        key = taker.holders.allocated(taker.holder)[0].key
        found = [part for part in self.family.members if part.device.key == key]
        require(found, f"a claim got {key}, which its selector does not match")
        return found[0]

    def wait_allocated(self, taker: PartitionPod) -> Partition:
        """For a partition that has room."""
        if reason := taker.holders.wait_unschedulable(taker.holder, hold=self.workspace.timeouts.grace):
            raise taker.holders.failure_unless_contended(
                f"a partition that overlaps none in use is not allocated: {reason}"
            )
        return self.allocated(taker)

    def opens(self, taker: PartitionPod) -> set[str]:
        """Requires that it opens its own partition and no more. One that is made on demand may have no identity yet."""
        if taker.holders.pool.identity_attribute in self.allocated(taker).device.attributes:
            return taker.holders.require_exact_access(taker.holder)
        opened = (access := taker.holders.device_access(taker.holder)).identities()
        require(len(opened) == 1, f"a pod was granted one partition, but {access}")
        return opened
