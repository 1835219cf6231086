"""A node's fixed partitions, time-shared device and virtual devices, each under a resource of its own."""

from aiconform.lab.sim.kubelet import Nodes
from aiconform.lab.sim.site import Site

RESOURCES = {
    "partition": "aiconform.example/sim-half",
    "shared": "aiconform.example/sim-timed",
    "virtual": "aiconform.example/sim-virtual",
}
SLOTS = 2


class Fractions:
    """The device plugin of one kind of fractional accelerator: partition, shared or virtual."""

    def __init__(self, site: Site, kind: str) -> None:
        self.site = site
        self.kind = kind
        self.resource = RESOURCES[kind]
        self.slots = [f"{kind}-{number}" for number in range(SLOTS)]

    def offered(self) -> list[str]:
        """Return the device IDs to advertise. An overcommit fault adds one that does not exist."""
        if self.site.is_crowded(f"{self.kind}-overcommitted", self.resource):
            return [*self.slots, "phantom"]
        return list(self.slots)

    def nodes(self, names: list[str]) -> Nodes:
        """Return the device files for a container that was allocated these device IDs."""
        names = [name if name in self.slots else self.slots[0] for name in names]
        if self.kind == "shared" and not self.site.has("shared-in-name-only"):
            names = self.slots[:1]
        if self.site.has(f"{self.kind}-sees-its-neighbour"):
            names = self.slots
        return self.site.nodes(names)
