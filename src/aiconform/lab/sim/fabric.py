"""The devices that the stand-in composer has attached to a node."""

from aiconform.kube.objects import Json
from aiconform.lab.sim import kubelet
from aiconform.lab.sim.site import Site, attributes


class Fabric:
    """The DRA driver of the composable devices."""

    name = "fabric.aiconform.example"

    def __init__(self, site: Site) -> None:
        self.site = site

    def slices(self) -> list[Json]:
        names = sorted(path.stem for path in self.site.lab.fabric.glob(f"*.{self.site.node.name}"))
        listed = [
            {"name": name, "attributes": attributes(type=name.partition("-")[0], uuid=self.site.identity(name))}
            for name in names
        ]
        return [{"devices": listed}]

    def edits(self, names: list[str]) -> Json:
        is_dead = self.site.has("composable-memory-dead") and names[0].startswith("cxlmemory")
        return kubelet.device_edits(self.site.nodes(names, dead=is_dead))
