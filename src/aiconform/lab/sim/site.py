"""The state that the simulated drivers of one node share."""

import json
import threading

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.lab.layout import Lab, Node
from aiconform.lab.sim import devices
from aiconform.lab.sim.kubelet import Nodes


def attributes(**values: str) -> Json:
    """Return the values as string attributes of a DRA device."""
    return {name: {"string": value} for name, value in values.items()}


class Site:
    """One node as its simulated drivers see it: the cluster, the active faults and the on-demand devices."""

    def __init__(self, lab: Lab, node: Node) -> None:
        self.lab = lab
        self.node = node
        self.cluster = Cluster.connect(lab.inner_kubeconfig, retry_seconds=5)
        self._crowded: set[str] = set()
        self._slots: dict[str, int] = {}  # by device name, the most recently used last
        self._files: dict[int, int] = {}
        self._lock = threading.Lock()

    def has(self, fault: str) -> bool:
        """Return whether the fault is active."""
        return (self.lab.faults / fault).exists()

    def identity(self, name: str) -> str:
        """Return the stable UUID of the named device on this node."""
        return devices.identity(self.node, name)

    def _slot(self, name: str) -> int:
        """Return the loop device slot of the named device. When all are taken, reuse the least recently used."""
        if name in self._slots:
            slot = self._slots.pop(name)
        elif len(self._slots) < devices.ON_DEMAND:
            slot = len(self._slots)
            self._files[slot] = devices.make(f"on-demand-{slot}", devices.on_demand(self.lab, self.node)[slot])
        else:
            slot = self._slots.pop(next(iter(self._slots)))
        devices.label(self._files[slot], self.identity(name))
        self._slots[name] = slot
        return slot

    def nodes(self, names: list[str], *, dead: bool = False) -> Nodes:
        """Return the device files that give a container the named devices. With `dead`, they cannot be opened."""
        with self._lock:
            slots = list(map(self._slot, names))
        return {f"/dev/simaccel{10 + n}": str(devices.FOLDER / ("dead" if dead else f"on-demand-{n}")) for n in slots}

    def is_crowded(self, fault: str, request: str, *, lasting: bool = True) -> bool:
        """Return whether the fault is active and a pod has had to wait on this node for `request`.

        `request` is a resource name or a DeviceClass. The result stays true until no pod requests it, or,
        without `lasting`, only until no pod is waiting for it.
        """
        asking = []
        if self.has(fault):
            claims = self.cluster.list("/apis/resource.k8s.io/v1/resourceclaims", resourceVersion="0")
            words = [request, *(c["metadata"]["name"] for c in claims if f'"{request}"' in json.dumps(c["spec"]))]
            for pod in self.cluster.list("/api/v1/pods", resourceVersion="0"):  # from the API server's cache
                spec = json.dumps(pod["spec"])
                if f'"{self.node.name}"' in spec and any(f'"{word}"' in spec for word in words):
                    asking.append(json.dumps(pod["status"]))
        if any("Unschedulable" in status for status in asking):
            self._crowded.add(request)
        elif not (asking and lasting):
            self._crowded.discard(request)
        return request in self._crowded
