"""Finds network devices that a DeviceClass selects. Its selectors are CEL, so the scheduler is left to choose."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiconform.errors import Inconclusive
from aiconform.kube import dra
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes import scheduling
from aiconform.probes.pods import NotScheduled, Probes

MAX_NODES = 500  # in one pod's affinity


def _is_node(name: str, operator: str = "In") -> Json:
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}]}


def place(probes: Probes, pod: Json, nodes: Sequence[str], taints: list[str]) -> None:
    """Keep a pod to these nodes, in place of those for pods that need no device."""
    terms = {"nodeSelectorTerms": list(map(_is_node, nodes))}
    spec = pod["spec"]
    spec["tolerations"] = scheduling.tolerations(probes.workspace.config, taints)
    for key in probes.settings.node_selector.keys() - {"kubernetes.io/os"}:
        spec["nodeSelector"].pop(key, None)
    pod |= probes.with_affinity(pod, {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}})


@dataclass(frozen=True)
class Search:
    """Asks the scheduler which of the `free` devices are in a DeviceClass."""

    probes: Probes
    version: str  # of the DRA API
    device_class: str
    free: Sequence[dra.Device]
    taints: list[str]  # the keys of the node taints to tolerate

    def two(self, wanted: Json, *, on_one_node: bool) -> list[dra.Device]:
        """Return two free devices of the class that have the `wanted` attributes, or raise NotScheduled.

        `on_one_node` says where the second is preferred. Both are free again on return.
        """
        workspace = self.probes.workspace
        created: list[Json] = []
        try:
            first = self._allocate(wanted, created, None)
            second = self._allocate(wanted, created, _is_node(str(first.node), "In" if on_one_node else "NotIn"))
        except NotScheduled:
            self._remove(created)
            raise
        self._remove(created)
        if first is second:
            raise Inconclusive(
                f"the scheduler gave two claims the same network device, {first.key}, and the test needs two devices. "
                "Select devices that are not shared with networking.match"
            )
        workspace.observe(f"from DeviceClass {self.device_class}, the scheduler chose {first.key} and {second.key}")
        return [first, second]

    def _remove(self, created: list[Json]) -> None:
        for obj in reversed(created):
            self.probes.workspace.remove(obj)

    def _allocate(self, wanted: Json, created: list[Json], preferred: Json | None) -> dra.Device:
        """Create a claim and a pod for it, add both to `created`, and return the device that is allocated."""
        workspace = self.probes.workspace
        name = f"any-{len(created) // 2}"
        driver = self.free[0].driver
        selector = " && ".join(filter(None, (dra.of_driver(driver), dra.all_of(driver, wanted))))
        claim = workspace.create(dra.claim(self.version, name, self.device_class, 1, selector))
        created.append(claim)
        container = self.probes.container("probe", "link", {}, claims=[{"name": "nic"}])
        pod = self.probes.pod(name, [container], claims=[{"name": "nic", "resourceClaimName": name_of(claim)}])
        place(self.probes, pod, list(dict.fromkeys(str(device.node) for device in self.free))[:MAX_NODES], self.taints)
        if preferred:
            preference = [{"weight": 100, "preference": preferred}]
            pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] = preference
        pod = workspace.create(pod)
        created.append(pod)

        def allocated() -> str:
            if keys := dra.allocated_to(workspace.read(claim)):
                return keys[0]
            if message := unschedulable_message(workspace.read(pod)):
                raise NotYet(message, NotScheduled(message, cluster_message=message))
            raise NotYet("the scheduler has not processed the pod")

        what = f"the scheduler to choose a device from DeviceClass {self.device_class}"
        key = workspace.wait(what, allocated, workspace.timeouts.pod_start)
        device = next((device for device in self.free if device.key == key), None)
        if not device:
            raise Inconclusive(
                f"the scheduler allocated the network device {key}, which was not among the free ones that match. "
                "Run again when no other workload is releasing network devices"
            )
        return device
