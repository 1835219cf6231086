"""A node's simulated network devices: each becomes a real interface in its pod, on a second network."""

from aiconform.kube.objects import Json
from aiconform.lab.layout import MANIFESTS
from aiconform.lab.sim.site import Site, attributes

COUNT = 2


class Nics:
    """The DRA driver of the simulated network devices."""

    name = "net.aiconform.example"

    def __init__(self, site: Site) -> None:
        self.site = site

    def _mac(self, number: int) -> str:
        return f"02:00:00:02:{self.site.node.number:02x}:{number:02x}"

    def slices(self) -> list[Json]:
        shift = COUNT if self.site.has("nic-wrong-attributes") else 0
        listed = [
            {"name": f"nic-{n}", "attributes": attributes(mac=self._mac(n + shift), speed="400G")} for n in range(COUNT)
        ]
        return [{"devices": listed}]

    def edits(self, names: list[str]) -> Json:
        """Return the CDI hooks that add an interface to the pod for each named device."""
        hooks = []
        for number in (int(name.removeprefix("nic-")) for name in names):
            address = f"192.168.77.{10 * self.site.node.number + number}/24"
            link = "down" if self.site.has("nic-cable-cut") else "up"
            arguments = ["sh", str(MANIFESTS / "nic.sh"), f"fast{number}", self._mac(number), address, link]
            path = f"PATH={self.site.lab.env['PATH']}"
            hooks.append({"hookName": "createRuntime", "path": "/bin/sh", "args": arguments, "env": [path]})
        return {"env": ["SIM_NIC=1"], "hooks": [] if self.site.has("nic-not-attached") else hooks}
