"""Eight A100-like devices, each advertised whole and as every MIG partition that an A100 with 40 GB can have."""

import functools

from aiconform.kube.objects import Json
from aiconform.lab.sim import kubelet
from aiconform.lab.sim.site import Site, attributes

DRIVER = "parts.aiconform.example"
DEVICES = 8
ENGINES = ("multiprocessors", "copy-engines", "decoders", "jpeg-engines", "ofa-engines")
WHOLE = "whole"
# Each profile's first memory slices, how many it takes, and its engines. The figures are from NVIDIA's MIG guide.
PROFILES = {
    WHOLE: ((0,), 8, (108, 7, 5, 1, 1)),
    "1g.5gb": (range(7), 1, (14, 1, 0, 0, 0)),
    "1g.5gb+me": (range(7), 1, (14, 1, 1, 1, 1)),
    "1g.10gb": ((0, 2, 4, 6), 2, (14, 1, 1, 0, 0)),
    "2g.10gb": ((0, 2, 4), 2, (28, 2, 1, 0, 0)),
    "3g.20gb": ((0, 4), 4, (42, 3, 2, 0, 0)),
    "4g.20gb": ((0,), 4, (56, 4, 2, 0, 0)),
    "7g.40gb": ((0,), 8, (98, 7, 5, 1, 1)),
}


def _counters(profile: str, first: int, times: int = 1) -> Json:
    """Return the counters that a profile consumes when it starts at memory slice `first`, multiplied by `times`."""
    _, size, engines = PROFILES[profile]
    amounts = dict(zip(ENGINES, engines, strict=True)) | {f"memory-slice-{first + n}": 1 for n in range(size)}
    return {name: {"value": str(amount * times)} for name, amount in amounts.items() if amount}


@functools.cache
def _slice(site: Site, parent: str, times: int) -> Json:
    """Return the ResourceSlice spec of one device and all its partitions.

    Kubernetes 1.34 requires counters to be in the same slice as the devices that consume them.
    """
    listed = []
    for profile, first in ((profile, first) for profile, (places, *_) in PROFILES.items() for first in places):
        name = f"{parent}-{profile.replace('.', '-').replace('+', '-')}-{first}"
        kind = WHOLE if profile == WHOLE else "partition"
        own = attributes(type=kind, profile=profile, uuid=site.identity(name), parent=site.identity(parent))
        draws = [{"counterSet": parent, "counters": _counters(profile, first)}]
        listed.append({"name": name, "attributes": own, "consumesCounters": draws})
    return {"sharedCounters": [{"name": parent, "counters": _counters(WHOLE, 0, times)}], "devices": listed}


class Partitions:
    """The DRA driver of the partitionable devices."""

    name = DRIVER

    def __init__(self, site: Site) -> None:
        self.site = site

    def slices(self) -> list[Json]:
        times = 2 if self.site.is_crowded("partition-counters-overdrawn", DRIVER, lasting=False) else 1
        slices = [_slice(self.site, f"gpu-{number}", times) for number in range(DEVICES)]
        if self.site.has("partition-pool-incomplete") and self.site.node.number == 2:
            slices.append({})
        return slices

    def edits(self, names: list[str]) -> Json:
        if self.site.has("partition-sees-its-parent"):
            names = [*names, f"{'-'.join(names[0].split('-')[:2])}-{WHOLE}-0"]
        if self.site.has("partitions-collide"):
            names = ["gpu-0-4g-20gb-0"]
        return kubelet.device_edits(self.site.nodes(names))
