"""The devices that the stand-in composer or the simulated fabric has attached to a node."""

from aiconform.kube.objects import Json
from aiconform.lab.sim import devices, kubelet
from aiconform.lab.sim.site import Site, attributes


class Fabric:
    """The DRA driver of the composable devices."""

    name = "fabric.aiconform.example"

    def __init__(self, site: Site) -> None:
        self.site = site

    def slices(self) -> list[Json]:
        names = [] if self.site.has("composable-attaches-nothing") else devices.composed(self.site.lab, self.site.node)
        listed = [
            {"name": name, "attributes": attributes(type=name.partition("-")[0], uuid=self.site.identity(name))}
            for name in names
        ]
        return [{"devices": listed}]

    def edits(self, names: list[str]) -> Json:
        is_dead = self.site.has("composable-memory-dead") and names[0].startswith("cxlmemory")
        return kubelet.device_edits(self.site.nodes(names, dead=is_dead))
