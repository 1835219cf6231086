"""The whole simulated accelerators of a node, by DRA and by device plugin."""

import threading

from aiconform.kube.objects import Json
from aiconform.lab.layout import SPARE_NUMBERS
from aiconform.lab.sim import devices, kubelet
from aiconform.lab.sim.devices import DRIVER, RESOURCE, Device
from aiconform.lab.sim.site import Site, attributes

PHANTOM = "phantom"
VERSIONS = {"driver": "4.12.3", "runtime": "2.1.0"}


class Accelerator:
    """The DRA driver and device plugin of a node's whole accelerators."""

    name = DRIVER

    def __init__(self, site: Site) -> None:
        self.site = site
        self.lab = site.lab
        self.node = site.node
        self.overcommitted: set[str] = set()  # the requests for which it now advertises a device twice

    def offered(self, request: str) -> dict[str, Device]:
        """Return the devices to advertise, by name. `request` is the DRA driver's name or the plugin's resource."""
        own = (devices.for_dra if request == DRIVER else devices.for_plugin)(self.lab, self.node)
        phantom = {PHANTOM: own[0]} if own and request in self.overcommitted else {}
        return {device.name: device for device in own} | phantom

    def _install(self) -> None:
        """Write the driver and runtime version files that containers read."""
        for part, version in VERSIONS.items():
            is_stale = self.site.has(f"{part}-version-stale") and self.node.number == 1
            draft = devices.VERSIONS / f".{threading.get_ident()}"
            draft.write_text("1.0.9" if is_stale else version)
            draft.chmod(0o644)
            draft.replace(devices.VERSIONS / part)

    def nodes_for(self, request: str, names: list[str]) -> kubelet.Nodes:
        """Return the device files for a container that was allocated `names`, as the active faults alter them."""
        self._install()
        faults = self.lab.active_faults()
        offered = self.offered(request)
        own = list(dict.fromkeys(offered.values()))
        granted = [offered.get(name, own[0]) for name in names]
        if "all-devices-to-holders" in faults:
            granted = own
        if "double-allocation" in faults:
            granted = own[: len(granted)]
        if "dra-wrong-device" in faults and request == DRIVER:
            granted = [own[own.index(device) - 1] for device in granted]
        if "both-modes-same-device" in faults and request == RESOURCE:
            granted = [Device(self.node, device.index % devices.PER_MODE) for device in granted]
        dead = "dead-device" in faults or ("new-node-device-dead" in faults and self.node.number in SPARE_NUMBERS)
        substitute = None
        if "dummy-device" in faults:
            substitute = "null"
        elif dead:
            substitute = "dead"
        paths = {device.name: substitute or device.name for device in granted} | {"simaccelctl": "null"}
        return {f"/dev/{inside}": str(devices.FOLDER / outside) for inside, outside in paths.items()}

    def edits(self, names: list[str]) -> Json:
        if self.site.has("dra-prepare-fails"):
            raise kubelet.CannotPrepare("the device did not come out of reset")
        return kubelet.device_edits(self.nodes_for(DRIVER, names))

    def slices(self) -> list[Json]:
        self.overcommitted = {request for request in (DRIVER, RESOURCE) if self.site.is_crowded("overcommit", request)}
        is_silent = self.site.has("driver-version-missing") and self.node.number == 2
        versions = {} if is_silent else {f"{part}Version": {"version": text} for part, text in VERSIONS.items()}
        listed = []
        for name, device in self.offered(DRIVER).items():
            identity = f"{device.uuid}-{PHANTOM}" if name == PHANTOM else device.uuid
            own = attributes(uuid=identity, model="sim-small" if device.index else "sim-large")
            listed.append({"name": name, "attributes": own | versions})
        return [{"devices": listed}]
