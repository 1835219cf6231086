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
    def __init__(self, site: Site, kind: str) -> None:
        self.site, self.kind, self.resource = site, kind, RESOURCES[kind]
        self.slots = [f"{kind}-{number}" for number in range(SLOTS)]

    def offered(self) -> list[str]:
        return self.slots + ["phantom"] * self.site.is_crowded(f"{self.kind}-overcommitted", self.resource)

    def nodes(self, names: list[str]) -> Nodes:
        names = [name if name in self.slots else self.slots[0] for name in names]
        if self.kind == "shared" and not self.site.has("shared-in-name-only"):
            names = self.slots[:1]
        if self.site.has(f"{self.kind}-sees-its-neighbour"):
            names = self.slots
        return self.site.nodes(names)
