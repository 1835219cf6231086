"""The records of a cluster's accelerators. A pool is one node's devices of one kind, in one allocation mode."""

from collections import Counter
from enum import StrEnum

from pydantic import BaseModel

from aiconform.config import Accelerator, DraOffer
from aiconform.inventory.nodes import UnusableNode
from aiconform.inventory.offers import Form, Offer, Route
from aiconform.kube import dra


class AllocationMode(StrEnum):
    """How a pod requests accelerators: as an extended resource, or through a ResourceClaim."""

    PLUGIN = "device plugin"
    DRA = "DRA"


class NodeDevices(BaseModel):
    """A pool: the devices that one node advertises under one extended resource or DeviceClass."""

    mode: AllocationMode
    accelerator: Accelerator
    node: str  # empty for a node that is yet to be added
    node_labels: dict[str, str] = {}
    request: str  # the extended resource, or the device class
    unit: int = 1  # how much of the resource one pod requests; `total` and `free` count in this unit
    match: str | None = None  # DRA only: the CEL expression that selects the pool's devices in their class
    total: int = 0
    free: int = 0
    tainted: int = 0  # DRA only: the devices that `total` leaves out because they are tainted
    shared: bool = False
    kinds: list[str] = []  # which of partition, shared and virtual its devices are
    offer: DraOffer | None = None  # DRA only: the profile's entry that describes its devices
    has_counters: bool = False  # its devices consume shared counters
    dra_version: str = ""
    identity_attribute: str | None = None
    devices: list[dra.Device] = []  # DRA only: the free ones
    identities: list[str] = []  # DRA only: the identities of the devices that `total` counts
    small_share: dict[str, str] = {}  # DRA only: the consumable capacity that a claim requests
    hardware: Offer | None = None  # the devices behind it; None for a node that is yet to be added
    overlaps: list[str] = []  # the other pools that may allocate the same hardware

    @property
    def forms(self) -> list[Form]:
        return self.hardware.forms if self.hardware else []

    @property
    def is_partition(self) -> bool:
        return "partition" in self.kinds

    @property
    def backed_by_dra(self) -> bool:
        """Whether pods request an extended resource, which the scheduler serves from a DeviceClass."""
        return bool(self.hardware and self.hardware.route is Route.DRA_EXTENDED_RESOURCE)

    def __str__(self) -> str:
        return f"{self.request} on {self.node} ({Route.DRA_EXTENDED_RESOURCE if self.backed_by_dra else self.mode})"


class Inventory(BaseModel):
    """A cluster's accelerators in one allocation mode, and the nodes and devices that were left out."""

    pools: list[NodeDevices] = []
    unusable_nodes: list[UnusableNode] = []
    uncounted: set[str] = set()  # nodes beyond probe.maxNodes
    full: set[str] = set()  # those of `uncounted` that were left out because they have no free device
    unknown_resources: set[str] = set()  # extended resources that no profile describes
    unknown_drivers: set[str] = set()  # DRA drivers that no profile describes
    fractions: "Inventory | None" = None  # the pools that profiles list only under `fractions`

    @property
    def unusable(self) -> list[str]:
        """A message for each of `unusable_nodes`."""
        return list(map(str, self.unusable_nodes))

    @property
    def unknown(self) -> list[str]:
        """A title for each resource and driver that no profile describes."""
        resources = [f"resource {name}" for name in sorted(self.unknown_resources)]
        return resources + [f"DRA driver {name}" for name in sorted(self.unknown_drivers)]

    def ensure_fractions(self) -> "Inventory":
        """Return `fractions`, creating it if there is none yet."""
        self.fractions = self.fractions or Inventory()
        return self.fractions

    def with_few_full_pools(self, most: int) -> "Inventory":
        """Return a copy that has at most `most` pools of each sort among those with no free device.

        A busy cluster has thousands, and a scenario can do nothing on one that it cannot do on the others.
        """
        seen: Counter[tuple[object, ...]] = Counter()
        kept = []
        full = set(self.full)
        for pool in self.pools:
            devices = pool.hardware.devices if pool.hardware else None
            stated = pool.node_labels.get(pool.accelerator.count_label or "")
            sort = (pool.request, pool.match, pool.total, devices, stated, *pool.kinds, *pool.forms)
            if pool.free:
                kept.append(pool)
            elif seen[sort] < most:
                seen[sort] += 1
                kept.append(pool)
            else:
                full.add(pool.node)
        fractions = self.fractions.with_few_full_pools(most) if self.fractions else None
        changes = {"pools": kept, "full": full, "uncounted": self.uncounted | full, "fractions": fractions}
        return self.model_copy(update=changes)

    @property
    def with_fractions(self) -> list[NodeDevices]:
        """`pools`, followed by the pools in `fractions`."""
        return self.pools + (self.fractions.pools if self.fractions else [])

    @property
    def all_unusable(self) -> list[str]:
        """`unusable`, followed by the messages in `fractions`."""
        return self.unusable + (self.fractions.unusable if self.fractions else [])
